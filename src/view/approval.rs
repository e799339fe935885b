//! The first plan, as a person is asked to approve it.

use std::path::Path;

use crate::plan::{self, Plan};
use crate::run::{ROOT, State};

/// Which tasks will wait for each other although neither depends on the other, and why.
pub fn serialization(plan: &Plan) -> Vec<String> {
    let pairs = plan::serialised(&plan.tasks, &plan.shared_paths, 50);
    pairs
        .iter()
        .map(|pair| format!("{} and {} will not run together: {}", pair.first, pair.second, pair.why))
        .collect()
}

pub fn approval(state: &State, folder: &Path) -> String {
    let plan = state.plan(ROOT);
    let tasks =
        plan.tasks.iter().map(|task| format!("  {}: {}\n", task.name, task.scoped_goal)).collect::<String>();
    format!(
        "GOAL\n  {}\n\nWORK BREAKDOWN\n{tasks}\nThe plan is {}.",
        state.charter.goal,
        folder.join("plan.json").display()
    )
}
