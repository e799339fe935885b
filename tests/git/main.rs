//! The git module against real git.

mod configuration;
mod conflicts;
mod copies;
mod fingerprint;
mod kills;
mod merging;
mod project;
mod reading;
mod refs;
mod reuse;
mod sessions;
mod snapshots;
mod submodules;
