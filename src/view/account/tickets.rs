//! What has become of each ticket.

use serde::Serialize;

use crate::run::{Phase, State, TaskId};
use crate::view::score::all_planned;

#[derive(Serialize)]
pub struct TicketFate {
    pub number: u64,
    title: String,
    /// `met`, `met in part`, `not met` or `not planned`.
    standing: &'static str,
    /// The tasks that serve it: those in the result, and those that it still needs.
    #[serde(skip)]
    pub landed: Vec<TaskId>,
    by: String,
    missing: String,
}

impl TicketFate {
    pub fn is_met(&self) -> bool {
        self.standing == "met"
    }
}

pub fn ticket_fates(state: &State) -> Vec<TicketFate> {
    let mut tasks = if state.config.tickets.is_empty() { Vec::new() } else { all_planned(state) };
    tasks.retain(|&id| state.tasks[id].verifier().is_none() && !state.tree.spec(id).read_only);
    let fates = state.config.tickets.iter().map(|ticket| {
        let serving = tasks.iter().copied().filter(|&id| state.tickets(id).contains(&ticket.number));
        let (landed, mut missing): (Vec<_>, Vec<_>) = serving.partition(|&id| state.is_in_result(id));
        missing.retain(|&id| !landed.iter().any(|&other| replaces(state, other, id)));
        TicketFate {
            number: ticket.number,
            title: ticket.title.clone(),
            standing: match (landed.is_empty(), missing.is_empty()) {
                (false, true) => "met",
                (false, false) => "met in part",
                (true, false) => "not met",
                (true, true) => "not planned",
            },
            by: state.tree.names(&landed),
            missing: state.tree.names(&missing),
            landed,
        }
    });
    fates.collect()
}

/// Whether a task was planned after another for the same ticket, and began once that was dropped.
fn replaces(state: &State, new: TaskId, old: TaskId) -> bool {
    let sibling = state.tree.lineage(old).find(|&id| state.tree[id].parent == state.tree[new].parent);
    sibling.is_some_and(|old| state.tree[new].revision > state.tree[old].revision)
        && state.tasks[old].phase == Phase::Dropped
        && state.tasks[new].began >= state.tasks[old].ended
}
