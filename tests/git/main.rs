//! The git module against real git.

mod configuration;
mod conflicts;
mod copies;
mod encryption;
mod fingerprint;
mod kills;
mod large_files;
mod left_out;
mod merging;
mod migration;
mod own_git_dir;
mod project;
mod reading;
mod refs;
mod reuse;
mod sessions;
mod snapshots;
mod submodules;
