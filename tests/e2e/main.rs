//! End-to-end tests: the real binary, real git, and a scripted agent. One file for each behaviour.

mod harness;

mod clean;
mod demo;
mod main_job;
mod merge;
mod pr;
mod report;
