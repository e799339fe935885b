//! Early start. A worker begins on a dependency that is still being verified. Once that has landed, its own change
//! is replayed on the tip, and only then meets the gates.

use super::effects::git;
use super::failure::fail;
use super::{gates, tasks};
use crate::git::Replayed;
use crate::run::event::{GitOp, ReplayRequest};
use crate::run::model::*;
use crate::run::state::State;

pub fn advance(state: &mut State, id: TaskId) {
    let task = &state.tasks[id];
    if let Some(Err(request)) = state.early_base(id) {
        return git(state, GitOp::Replay { task: id, request });
    } else if task.replay_from().is_none() || task.phase.is_over() {
        return;
    }
    // Its planner must be free to plan it anew, and its lane may be what the dependency is waiting for.
    if task.phase == Phase::Running
        && !task.is_attached()
        && state.unmet(id).any(|it| state.tasks[it].phase.is_over())
    {
        tasks::void_jobs(state, id);
        tasks::interrupt(state, id, "the task that it had started on has stopped");
    }
    if state.unmet(id).any(|need| !state.is_on_its_way(need)) {
        tasks::release_when_quiet(state, id);
    } else if let Some(request) = state.due_replay(id) {
        git(state, GitOp::Replay { task: id, request });
    }
}

pub fn replayed(
    state: &mut State,
    id: TaskId,
    request: ReplayRequest,
    Replayed { rev, conflicts }: Replayed,
) {
    if request.from.is_none() {
        state.runtime.early_bases.insert(id, (request, conflicts.is_none().then_some(rev)));
        return;
    } else if state.due_replay(id).as_ref() != Some(&request) {
        return;
    }
    let is_empty = conflicts.is_none() && rev.tree == request.onto.tree;
    // After a conflict, its next session starts on the tip's files, and merges its change into them.
    let start = conflicts.is_some().then_some(request.work);
    state.tasks.edit_worker(id, |worker| {
        (worker.work, worker.start, worker.from) = (Some(rev.clone()), start, Some(request.onto.commit));
        (worker.replay_from, worker.catch_up) = (None, false);
    });
    let last = |id: TaskId| state.tasks[id].handoff.map(JobOutput::job);
    let has_changed = state.tree.edges(id).needs.iter().any(|&need| last(need) > last(id));
    match state.tasks[id].phase.clone() {
        Phase::Pending => {}
        Phase::Waiting { gave_up, .. } if has_changed && (gave_up.is_some() || is_empty) => {
            let reason =
                "the task that yours depends on has changed. See whether anything is left for you to do";
            tasks::send_back(state, id, Rejection::new(reason));
        }
        Phase::Waiting { gave_up: Some(rejection), .. } => fail(state, id, Blame::Plan, rejection),
        _ => match conflicts {
            None => gates::enter(state, id, rev),
            Some(paths) => fail(state, id, Blame::Task(Retry::Conflict), Rejection::conflict(&paths)),
        },
    }
}
