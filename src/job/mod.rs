//! The terms between the engine and a keeper: an order goes out, an outcome comes back. Data only.

mod order;
mod outcome;
mod paths;

pub use order::{
    ChecksOrder, Confinement, Grant, Order, PORTS, Pool, Role, SessionOrder, Slot, Work, Workspace,
};
pub use outcome::{CheckOutcome, Ending, Outcome, SessionOutcome, Yield};
pub use paths::{Home, JobDir};
