//! A slot's worktree: made ready for a job, saved after it, and used again.
//!
//! A worktree has two git directories. The job's is a whole one that borrows the repository's objects. It is written
//! afresh for each job, and read back only as data: no git of ours runs with it outside the job. Ours is in the slot's record,
//! where no job can write, and every command that looks at the files runs with that one.

mod borrowed;
mod caches;
mod collect;
mod config;
mod copy;
mod crypt;
mod files;
mod furnish;
mod git_dir;
mod given;
mod ignored;
mod import;
mod installed;
mod lfs;
mod migration;
mod module_store;
mod own_commits;
mod prepare;
mod preview;
mod racy;
mod record;
mod restore;
mod slot;
mod snapshot;
mod staged;
mod submodule;
mod unfit;

pub use copy::files_to_copy;
pub use preview::Preview;
pub use slot::{SaveAs, SlotOptions, Worktree};
pub use snapshot::{Snapshot, abandoned_ref};
