//! The pure step, driven through whole runs by a model of git, agents and people. No process is started.

mod chaos;
mod history;
mod invariants;
mod queue;
mod rewinds;
mod scheduling;
mod unaided;
mod world;
