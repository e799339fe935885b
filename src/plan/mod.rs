//! Plans and their revisions: reading, validating, and the lanes that they declare. No I/O.

mod types;

pub use types::{Answer, Decision, Measurement, Parser, Plan, TaskSpec, TaskType};
