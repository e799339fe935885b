//! A run's folder: where its files are, its journal, and the lock that makes one process its writer.

mod folder;
mod journal;
mod lock;
mod mailbox;

pub use folder::Folder;
pub use journal::{FORMAT_VERSION, Journal};
pub use lock::Lock;
pub use mailbox::{Envelope, Sent};
