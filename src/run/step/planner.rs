//! Opening a scope, waking its planner, and closing it.

use super::effects::notice;
use super::failure::{fail, give_up};
use super::questions::pass_up;
use super::{gates, tasks};
use crate::git::{Oid, Rev};
use crate::handoff::Status;
use crate::run::model::*;
use crate::run::state::State;

/// Closes a scope that has nothing left to run, and no planner to wake for that or no need to.
pub fn close_without_planner(state: &mut State, id: TaskId) {
    let Some(Scope { merging, no_planner, behind, start, closed, .. }) = state.tasks[id].scope().cloned()
    else {
        return;
    };
    let had_closed = merging || closed.is_some();
    let closes_itself = no_planner.is_some() || had_closed && !state.inbox.has_urgent(id);
    if state.jobs.own(id).is_some() || !state.is_active(id) || !state.is_idle(id) {
        return;
    } else if !closes_itself {
        if start.is_none() && behind.is_none() && has_nothing_to_add(state, id) {
            state.note(Tone::Plain, id, "closed: its plan was complete, and all of it has landed");
            gates::enter(state, id, state.queue[id].tip.clone());
        }
        return;
    }
    let (unsettled, by_design) = (state.unsettled(id), id == ROOT && !state.settings().replan);
    state.tasks.edit_scope(id, |scope| {
        scope.merging = false;
        scope.closed.take_if(|it| matches!(it, Closed::GaveUp(_)) || !unsettled.is_empty());
    });
    if let Some(Closed::GaveUp(rejection)) = closed {
        return state.tasks.give_up(id, Phase::Blocked, rejection);
    }
    let reason =
        if by_design { Some(format!("not landed: {}", state.tree.names(&unsettled))) } else { no_planner };
    match reason {
        _ if unsettled.is_empty() && (by_design || had_closed && behind.is_none()) => {
            gates::enter(state, id, state.queue[id].tip.clone());
        }
        Some(reason) => give_up(state, id, Phase::Failed, Rejection::new(reason)),
        None => state.mark_dirty([id]),
    }
}

/// The plan was complete, all of it has landed, and its planner has no news, nor a report or a measurement to give.
fn has_nothing_to_add(state: &State, id: TaskId) -> bool {
    let spec = state.tree.spec(id);
    let has_landed = || {
        state.unsettled(id).is_empty() && state.tree.planned(id).any(|it| state.tasks[it].phase.is_landed())
    };
    let is_silent = || !state.has_news(id) && state.inbox.has_only_landings(id);
    state.plans.is_complete(id)
        && !spec.read_only
        && spec.measurements.is_empty()
        && has_landed()
        && is_silent()
}

/// Counts a wake with nothing running, and says whether the planner may have it. Going over the same ground after a
/// mishap is no new wake.
pub fn may_wake(state: &mut State, id: TaskId) -> bool {
    let task = &state.tasks[id];
    let is_new = task.scope().is_some_and(|scope| scope.faults.is_empty()) && task.interrupted.is_none();
    let is_idle =
        || state.runtime.live(id).all(|child| matches!(state.tasks[child].phase, Phase::Asking { .. }));
    if task.phase == Phase::Open && is_new && state.plans[id].revisions > 0 && is_idle() {
        fail(state, id, Blame::Task(Retry::NoProgress), Rejection::new("nothing landed"));
    }
    !state.tasks[id].phase.is_over()
}

/// Opens the scope if need be, and says where the planner's session starts and what is merged into that.
pub fn begin(state: &mut State, id: TaskId) -> (Rev, Option<Oid>) {
    let Scope { from, merging, .. } = state.tasks[id].scope().cloned().unwrap_or_default();
    let Branch { tip, green, .. } = state.queue[state.tree[id].parent].clone();
    if from.is_none() {
        state.tasks.edit_scope(id, |scope| scope.from = Some(tip.commit.clone()));
        state.queue.open(id, tip, green);
        state.plans.open(id);
    } else if state.tasks[id].phase == Phase::Pending {
        // It was closed and is taken up again, perhaps after new dependencies.
        state
            .tasks
            .edit_scope(id, |scope| scope.behind = Some(tip.commit).filter(|tip| from.as_ref() != Some(tip)));
        notice(state, id, "your scope was opened again; its brief may have changed", true);
        tasks::reopen(state, id);
    }
    state.tasks.edit_scope(id, |scope| scope.closed = None);
    if merging {
        state.tasks.edit_scope(id, |scope| scope.merging = false);
        state.locks.release_all_but_lane(id);
    }
    // The planner that takes over from a solo worker sees that work.
    let solo = state
        .tree
        .planned(id)
        .next()
        .filter(|_| id == ROOT && state.settings().solo && state.plans[id].revisions == 1);
    let rev = solo
        .filter(|&it| state.tasks[it].phase.is_stuck())
        .and_then(|it| state.work(it))
        .unwrap_or(&state.queue[id].tip);
    (rev.clone(), state.tasks[id].scope().and_then(Scope::incoming).cloned())
}

/// The planner's answer was taken, so what its prompt showed is now read.
pub fn answer_taken(state: &mut State, job: JobId, close: Option<Close>) {
    let (id, last) =
        (state.jobs[job].task, state.jobs[job].session().map_or(0, |session| session.notifications));
    for notification in state.inbox.read(id, last) {
        if let Notification::Question(question) = notification {
            pass_up(state, question, id);
        }
    }
    state.tasks.restore(id, Retry::InvalidPlan);
    state.tasks.set_faults(id, Vec::new(), None);
    state.backoff.session_worked(state.tree.role(id));
    tasks::close_conversation(state, id);
    let Some(Close { status, gist }) = close else { return };
    if let Some(void) = why_void(state, id, status) {
        state.note(Tone::Plain, id, format!("its close is void: {void}"));
        notice(state, id, format!("your close as `{status}` was void: {void}"), false);
    } else if status == Status::Success {
        state.note(Tone::Plain, id, format!("closed: {gist}"));
        gates::enter(state, id, state.queue[id].tip.clone());
    } else {
        fail(
            state,
            id,
            Blame::Plan,
            Rejection::new(format!("its planner closed it as `{status}`")).quoting(&gist),
        );
    }
}

fn why_void(state: &State, id: TaskId, status: Status) -> Option<String> {
    let is_running = |&child: &TaskId| {
        let phase = &state.tasks[child].phase;
        state.jobs.own(child).is_some()
            || phase.is_mechanical()
            || matches!(phase, Phase::Open | Phase::Asking { .. })
    };
    let running = state.tree.edges(id).children.iter().copied().filter(is_running).collect::<Vec<_>>();
    let unsettled = state.unsettled(id);
    if state.questions.is_asking(id) {
        Some("a question of yours was still open".into())
    } else if !running.is_empty() {
        Some(format!("these tasks were still running: {}", state.tree.names(&running)))
    } else if state.inbox.has_unread(id) || state.plans.proposal(id).is_some() {
        Some("there was news that you had not seen".into())
    } else if status == Status::Success
        && state.tasks[id].scope().is_some_and(|it| it.start.is_some())
        && !state.tree.spec(id).read_only
    {
        Some(
            "your `startingRef` has not landed in your scope; the next worker that you plan merges it".into(),
        )
    } else {
        let names =
            (status == Status::Success && !unsettled.is_empty()).then(|| state.tree.names(&unsettled));
        names.map(|names| {
            format!("`success` needs every task landed or dropped, and these were neither: {names}")
        })
    }
}
