//! The terms between the engine and a keeper: a spec goes out, an outcome comes back. Data only.

mod outcome;
mod paths;
mod slot;
mod spec;
mod test_set;

pub use outcome::{CheckOutcome, Ending, JobResult, Outcome, SessionOutcome};
pub use paths::{Home, JobDir};
pub use slot::{Pool, Slot};
pub use spec::{
    ChecksSpec, CommitHook, Confinement, Grant, JobSpec, PORTS, Role, Service, SessionSpec, Work, Workspace,
};
pub use test_set::{TestId, TestOutcome, TestSet};
