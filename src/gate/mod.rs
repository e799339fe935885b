//! What the engine holds a task's work to: protected paths, changed tests and measurements.

mod base;
mod guard;
mod manifest;
mod measurement;
mod protected;
mod runs;
mod shell;
mod test_files;
#[cfg(test)]
mod tests;

pub use guard::{Guard, Inspection};
pub use measurement::judge_measurement;
pub use protected::REPO_CONFIG;
