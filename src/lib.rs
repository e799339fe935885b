//! `orchestrate` turns one large goal into a tree of coding-agent sessions and leaves one checked branch.
//!
//! `docs/architecture.md` has the data flow and the reasons.

pub mod agent;
pub mod cli;
pub mod digest;
pub mod disk;
pub mod ecosystem;
pub mod engine;
pub mod forge;
pub mod gate;
pub mod git;
pub mod handoff;
pub mod job;
pub mod plan;
pub mod prompt;
pub mod run;
pub mod runner;
pub mod session;
pub mod settings;
pub mod slurm;
pub mod store;
pub mod text;
pub mod threads;
pub mod view;
