//! The terms between the engine and a keeper: a spec goes out, an outcome comes back. Data only.

mod outcome;
mod paths;
mod spec;
mod test_set;

pub use outcome::{CheckOutcome, Ending, JobResult, Outcome, SessionOutcome};
pub use paths::{Home, JobDir};
pub use spec::{
    ChecksSpec, Confinement, Grant, JobSpec, PORTS, Pool, Role, SessionSpec, Slot, Work, Workspace,
};
pub use test_set::{TestId, TestOutcome, TestSet};
