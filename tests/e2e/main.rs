//! End-to-end tests: the real binary, real git, and a scripted agent. One file for each behaviour.

mod harness;

mod andon;
mod approval_screen;
mod audit;
mod checks;
mod clean;
mod conflicts;
mod demo;
mod lanes;
mod main_job;
mod manual;
mod merge;
mod merge_queue;
mod pr;
mod prompts;
mod protected;
mod questions;
mod refusals;
mod replanning;
mod report;
mod seeing;
mod steering;
mod subplanners;
mod terminal;
mod verifiers;
mod workers;
mod worktrees;
