//! A run's records, as plain data. Each belongs to one part, which alone can change it.

mod changes;
mod check;
mod failure;
mod ids;
mod job;
mod plan;
mod run;
mod task;

pub use self::{changes::*, check::*, failure::*, ids::*, job::*, plan::*, run::*, task::*};
