//! Whether a task needs a person. `status`, `watch` and the report all ask here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::run::{ROOT, RunStatus, State, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// `orchestrate approve TASK`.
    Approval,
    /// It has failed or is blocked, and no planner is at work on that: `orchestrate retry` or `orchestrate drop`.
    Decision,
}

impl Need {
    pub fn of(state: &State, status: RunStatus, id: TaskId) -> Option<Need> {
        if state.lacks_approval(id) && state.run.approved && state.is_active(id) {
            return Some(Need::Approval);
        }
        // A verifier's failure is its target's, and a planner that is still at work decides for itself.
        let is_stuck = state.tasks[id].phase.is_stuck() && state.tree.target(id).is_none();
        let is_led = |scope| state.tasks[scope].is_led();
        let has_planner = || status == RunStatus::Running && state.tree.lineage(id).skip(1).any(is_led);
        (id != ROOT && is_stuck && !has_planner()).then_some(Need::Decision)
    }
}
