//! What the engine holds a task's work to: protected paths, the tests that passed before, and measurements.

mod base;
mod comparison;
mod declared;
mod guard;
mod manifest;
mod measurement;
mod moved;
mod protected;
mod refusal;
mod runs;
mod scripts;
mod shell;
mod test_files;
#[cfg(test)]
mod tests;
mod written;

pub use comparison::{CheckRun, CheckRuns, Comparison, Leeway, compare};
pub use guard::{Guard, Inspection};
pub use measurement::judge_measurement;
pub use moved::MergeRuns;
pub use protected::REPO_CONFIG;
pub use refusal::HOW_TO_DECLARE;
pub use scripts::scripts;
pub use shell::last_and;
pub use written::{dropped_tests, hold_unreached};
