//! What the engine holds a task's work to: protected paths, changed tests and measurements.

mod guard;
mod measurement;
mod runs;
mod shell;
mod test_files;
#[cfg(test)]
mod tests;

pub use guard::{Guard, Inspection, REPO_CONFIG};
pub use measurement::judge_measurement;
