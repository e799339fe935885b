//! The only module that runs git.

mod command;
mod conventions;
mod environment;
mod fingerprint;
mod gc;
mod history;
mod id;
mod listing;
mod markers;
mod merge;
mod outward;
mod patch;
mod preflight;
mod refs;
mod remote;
mod replay;
mod repo;
mod tree;
mod uncommitted;
mod unmarked;
mod worktree;

pub use command::INHERITED_ENV;
pub use conventions::Conventions;
pub use environment::session_env;
pub use fingerprint::Fingerprint;
pub use history::Commit;
pub use id::{Oid, Rev};
pub use merge::Merge;
pub use patch::Patch;
pub use preflight::version;
pub use remote::{Remote, Swap};
pub use replay::Replayed;
pub use repo::{Change, ChangeKind, Repo};
pub use tree::Blob;
pub use unmarked::UnmarkedConflict;
pub use worktree::{Preview, SaveAs, SlotOptions, Snapshot, Worktree, abandoned_ref, files_to_copy};
