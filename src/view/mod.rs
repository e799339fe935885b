//! What people see of a run. Everything here only reads its state.

mod account;
mod approval;
mod files;
mod progress;
mod snapshot;
mod why;

pub use account::{Report, missing, pull_request, unlanded_work};
pub use approval::{approval, serialization};
pub use files::Files;
pub use progress::Progress;
pub use snapshot::{Snapshot, invitation};
