//! A run's state, and the step from an event to actions. No I/O and no clock.
//!
//! An event only changes records and stirs the tasks that it touches. [`State::step`] then advances each stirred
//! task as far as its records allow. Since nothing depends on how a record came to be, a restart needs no path
//! of its own: it stirs every task.

mod claims;
mod control;
mod deadline;
mod edits;
mod ending;
mod event;
mod fate;
mod gates;
mod index;
mod job;
mod lease;
mod misfires;
mod money;
mod outcomes;
mod parks;
mod placement;
mod planner;
mod proof;
mod questions;
mod queue;
mod requests;
mod revise;
mod schedule;
mod sessions;
mod state;
mod step;
mod table;
mod task;
mod tree;
mod trouble;
mod verify;
mod vet;
mod waits;

pub use control::{
    Author, Cause, Charter, Check, Control, Halt, Note, Park, Question, Reply, Ruling, RunStatus, Tone,
};
pub use event::{Action, Errand, Event, Finding, Papers, Reading, Request, Revision, Step};
pub use job::{Cancel, CheckResult, Conversation, Duty, End, Job, JobId, Paper, Purpose, Session};
pub use questions::question_id;
pub use state::{Changes, State};
pub use task::{
    Close, Landing, Letter, Phase, Proposal, ROOT, Scope, Setback, Source, Task, TaskId, TaskStatus,
};
pub use tree::ROOT_NAME;
pub use vet::review_first_plan;
pub use waits::Wait;
