//! Runs on a real Slurm with two nodes. Each test has a cluster of its own, and needs root to make it.
#![cfg(target_os = "linux")]

mod cluster;
mod faults;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod nodes;
mod setup;
mod stops;
