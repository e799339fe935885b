//! The agent CLIs: how each is started, and what its output means.

mod choice;
mod report;

pub use choice::{Agent, Kind};
pub use report::{Trouble, Usage};
