//! How much of a run's work is in its result. Every view that says "3 of 4 tasks landed" asks here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::Role;
use crate::run::{Phase, ROOT, State, TaskId};

/// The workers at every depth. Tasks that plan or verify their work are not counted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// Those that have landed, as has every planner above them.
    pub landed: usize,
    pub dropped: usize,
    pub unfinished: usize,
}

impl Score {
    pub fn of(state: &State) -> Score {
        let mut score = Score::default();
        for (&id, task) in state.tasks.iter().filter(|&(&id, _)| state.tree.role(id) == Role::Worker) {
            match task.phase {
                Phase::Dropped => score.dropped += 1,
                _ if state.is_in_result(id) => score.landed += 1,
                _ => score.unfinished += 1,
            }
        }
        score
    }

    /// Those that have not been dropped.
    pub fn kept(self) -> usize {
        self.landed + self.unfinished
    }
}

/// Every task of every plan, each followed by those below it.
pub fn all_planned(state: &State) -> Vec<TaskId> {
    state.tree.descendants(ROOT).into_iter().filter(|&id| state.tree[id].implicit.is_none()).collect()
}
