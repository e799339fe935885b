//! What people see of a run. Everything here only reads its state.

mod approval;
mod files;
mod progress;
mod snapshot;
mod why;

pub use approval::{approval, serialization};
pub use files::Files;
pub use progress::Progress;
pub use snapshot::{Snapshot, invitation};
