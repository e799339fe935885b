//! Each part by itself. `tests/simulation` drives them together.

mod backoff;
mod budget;
mod defects;
mod inbox;
mod jobs;
mod lifecycle;
mod locks;
mod plans;
mod questions;
mod queue;
mod records;
mod slots;
mod tree;
mod workflow;
