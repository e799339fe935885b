//! Plans and their revisions: reading, validating, and the lanes that they declare. No I/O.

mod alone;
mod dialect;
mod fault;
mod glob;
mod graph;
mod json;
mod lane;
mod name;
mod overlap;
mod read;
mod review;
mod schema;
#[cfg(test)]
mod tests;
mod types;
mod values;

pub use fault::Fault;
pub use glob::{Globs, glob_fault};
pub use graph::chain_lengths;
pub use lane::{Lane, exact_paths, names_exactly};
pub use name::{is_name, slug_of};
pub use overlap::{Serialised, overlap, serialised};
pub use read::{Draft, PLAN_LIMIT, read_plan, read_revision};
pub use review::{Context, Standing};
pub use schema::schema;
pub use types::{Answer, Decision, Measurement, Parser, Plan, TaskSpec, TaskType};
pub use values::measuring_regex;
