//! A run's state, and the step from an event to actions. No I/O and no clock.
//!
//! `model` has the records. Each of the parts beside it owns some of them, and keeps their rules. `state` holds the
//! parts together, and `step` has the rules that span several.

mod backoff;
mod budget;
mod checks;
mod comparisons;
mod defects;
mod early_start;
mod event;
mod inbox;
mod jobs;
mod lifecycle;
mod limits;
mod locks;
mod model;
mod plans;
mod questions;
mod queue;
mod runtime;
mod slots;
mod state;
mod step;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod waits;
mod workflow;

pub use event::{
    Action, Event, GitOp, GitResult, HandoffSummary, JobEnd, ReplayRequest, Request, Rewind, RewoundCommit,
    Step,
};
pub use model::*;
pub use state::State;
pub use step::{inspected_against, inspection_faults, review_first_plan};
pub use table::Rows;
pub use waits::Wait;
pub use workflow::Workflow;
