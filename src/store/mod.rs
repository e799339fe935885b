//! A run's folder: where its files are, its journal, and the lock that makes one process its writer.

mod check_runs;
mod folder;
mod format;
mod journal;
mod location;
mod lock;
mod mailbox;
mod replay;
mod select;

pub use check_runs::StoredRuns;
pub use folder::Folder;
pub use format::FORMAT_VERSION;
pub use journal::Journal;
pub use location::new_home;
pub use lock::Lock;
pub use mailbox::{Envelope, Sent};
