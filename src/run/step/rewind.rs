//! Changing a result that has landed. The root's tip goes back, and the tasks that stay enter its queue again, in
//! order. A subplanner opens anew at its turn, and its tasks do the same. What is clean and green keeps its verdict.

use std::collections::BTreeMap;

use super::effects::{notice, notify};
use super::tasks;
use crate::plan::TaskSpec;
use crate::run::event::{Action, Rewind, RewoundCommit};
use crate::run::model::*;
use crate::run::state::State;

const TOLD: &str = "it had landed, and the person wants it changed; see their message below. Your handoff words the commit \
                    that replaces it, so describe the whole task";

pub fn begin(state: &mut State, rewind: Rewind) -> Response {
    let Rewind { moves, onto, base, commits, dropped, told, objections, what } = rewind;
    dropped.iter().try_for_each(|&id| state.can_drop(id))?;
    let is_landing = state.plans.scopes().any(|scope| state.queue[scope].landing.is_some());
    let goes_back = onto != state.queue[ROOT].tip;
    let is_merging = |&id: &TaskId| {
        let merges = |it: &Worker| it.carries.is_some() || it.start.is_some() && it.work.is_some();
        let stays =
            !state.tasks[id].phase.is_settled() && !dropped.iter().any(|&it| state.tree.is_within(id, it));
        stays && state.tasks[id].worker().is_some_and(merges)
    };
    if state.tasks.moves() != moves || is_landing {
        return Err("work is landing just now; let the run go on, and try again".into());
    } else if let Some(id) =
        state.tree.ids().find(is_merging).filter(|_| goes_back || commits.iter().any(|it| it.scope != ROOT))
    {
        return Err(format!("{} is in the middle of a merge; let it land, or drop it", state.tree.name(id)));
    }
    let scopes = commits.iter().filter_map(|it| it.task).filter(|&id| state.tasks[id].scope().is_some());
    let scopes = scopes.chain([ROOT]).map(|id| (id, (how_it_closed(state, id, &what), Vec::new())));
    let mut scopes = BTreeMap::from_iter(scopes);
    for commit in commits {
        let (scope, id) = (commit.scope, take_back(state, commit));
        scopes.entry(scope).or_default().1.push(id);
    }
    for (id, (closed, order)) in scopes {
        rewind_scope(state, id, order, id != ROOT || goes_back);
        state.tasks.edit_scope(id, |scope| scope.closed = closed);
    }
    state.queue.open(ROOT, onto, Default::default());
    if let Some(base) = base {
        state.config.edit().base = base;
    }
    for (id, text) in told {
        state.inbox.tell(id, text.clone());
        send_back(state, id, Notification::Message(text));
    }
    for (id, objection) in objections {
        send_back(state, id, Notification::Notice(Rejection::new(objection)));
    }
    for id in dropped {
        tasks::drop_task(state, id);
        state.plans.strike_out(state.tree.name(id));
        state.act(Action::ShowPlan(state.tree[id].parent));
    }
    notice(state, ROOT, format!("the person has changed the result, and it is replayed: {what}"), false);
    state.note(Tone::Plain, ROOT, format!("replaying the result: {what}"));
    state.mark_dirty(state.tree.ids());
    Ok(String::new())
}

fn how_it_closed(state: &State, id: TaskId, what: &str) -> Option<Closed> {
    let task = &state.tasks[id];
    match (&task.phase, task.scope()?.closed.clone()) {
        (phase, Some(Closed::Passed(since))) if !phase.is_stuck() => {
            Some(Closed::Passed([since, vec![what.into()]].concat()))
        }
        (Phase::Landed { .. }, _) => Some(Closed::Passed(vec![what.into()])),
        // A result that had failed its checks or its audit may now pass, so it is judged again.
        (Phase::Failed, _) if id == ROOT => None,
        (phase, _) if phase.is_stuck() => task.rejection.clone().map(Closed::GaveUp),
        (_, closed) => closed,
    }
}

/// Has the commit's task wait to land again. A commit of no task's becomes one, so that a conflict has an owner.
fn take_back(
    state: &mut State,
    RewoundCommit { scope, task, rev, from, subject, is_persons }: RewoundCommit,
) -> TaskId {
    let name = format!("commit-{}", rev.commit.short());
    let id = task.or(state.tree.child(scope, &name)).unwrap_or_else(|| {
        state.act(Action::ShowPlan(scope));
        tasks::add(
            state,
            scope,
            TaskSpec { name, scoped_goal: subject, ..TaskSpec::default() },
            None,
            None,
            true,
        )
    });
    if state.tasks[id].worker().is_some() {
        state.tasks.wait(id, state.work(id).unwrap_or(&rev).clone(), None);
        let relanding = Relanding { commit: rev, from, is_persons, objection: None };
        state.tasks.edit_worker(id, |worker| (worker.relanding, worker.carries) = (Some(relanding), None));
        for retry in [Retry::Attempt, Retry::Conflict] {
            state.tasks.restore(id, retry);
        }
    }
    id
}

fn rewind_scope(state: &mut State, id: TaskId, mut order: Vec<TaskId>, goes_back: bool) {
    let earlier = state.tasks[id].scope().map(|scope| scope.order.clone()).unwrap_or_default();
    order.retain(|task| !earlier.contains(task));
    order.extend(earlier);
    // Unfinished subplanners come last. Those below this scope have their phases still.
    order.sort_by_key(|&it| {
        state.tasks[it].scope().is_some()
            && !state.tasks[it].has_passed()
            && !state.tasks[it].phase.is_landed()
    });
    state.tasks.edit_scope(id, |scope| scope.order = order);
    if id == ROOT {
        tasks::reopen(state, ROOT);
    } else {
        tasks::void_jobs(state, id);
        state.tasks.wait(id, state.queue[id].tip.clone(), None);
    }
    // Work that has not landed was built on commits that are gone.
    for child in state.tree.planned(id).filter(|_| goes_back).collect::<Vec<_>>() {
        let (task, work) = (&state.tasks[child], state.tasks[child].phase.work().cloned());
        if task.phase.is_landed() || task.worker().is_none() {
            continue;
        } else if task.relanding().is_none() {
            state.tasks.edit_worker(child, |it| it.replay_from = it.replay_from.take().or(it.from.clone()));
        }
        if let Some(work) = work.filter(|_| !matches!(state.tasks[child].phase, Phase::Waiting { .. })) {
            tasks::void_jobs(state, child);
            state.tasks.wait(child, work, None);
        }
    }
}

/// The task hears this at its turn.
fn send_back(state: &mut State, id: TaskId, words: Notification) {
    state.budget.renew(id);
    let objection = if let Notification::Notice(it) = &words { it.reason.clone() } else { TOLD.into() };
    if state.tasks[id].scope().is_some() {
        return notify(state, id, words, true);
    } else if state.tasks[id].phase.is_landed() {
        // It has no commit of its own to go back to, so its new work comes last.
        state.tasks.send_back(id, Some(Rejection::new(objection.clone())));
        state.tasks.edit_worker(id, |worker| (worker.work, worker.carries) = (None, None));
    }
    state.tasks.edit_worker(id, |worker| {
        worker.relanding.iter_mut().for_each(|it| it.objection = Some(objection.clone()))
    });
}

/// A worker that leaves the queue in any other way than by landing has its old commit for its work.
pub fn follow(state: &mut State, id: TaskId) {
    let task = &state.tasks[id];
    let (has_landed, is_in_line) = (task.phase.is_landed(), task.phase.work().is_some());
    let is_held = || {
        let waits = |it: TaskId| it != id && matches!(state.tasks[it].phase, Phase::Waiting { .. });
        state.tree.lineage(id).any(|it| state.is_behind(it) || waits(it))
    };
    if task.relanding().is_some() && !is_in_line {
        state.tasks.edit_worker(id, |worker| {
            if let Some(Relanding { commit, from, .. }) = worker.relanding.take().filter(|_| !has_landed) {
                (worker.work, worker.from, worker.replay_from) =
                    (Some(commit), Some(from.clone()), Some(from));
            }
        });
    } else if matches!(task.phase, Phase::Pending | Phase::Waiting { .. }) && is_held() {
        // The task whose turn it is may need its lane or its resources.
        tasks::release_when_quiet(state, id);
    }
}

/// Lets the open scope's tasks go, as far as the first that needs a session. True while the scope is not at rest.
pub fn advance(state: &mut State, id: TaskId) -> bool {
    let order = state.tasks[id].scope().map(|scope| scope.order.clone()).unwrap_or_default();
    if order.iter().any(|&task| state.tasks[task].phase.is_over()) {
        return take_out(state, id, |state, task| state.tasks[task].phase.is_over());
    }
    let (next, mut is_clear) = (state.next_in_order(id), true);
    for task in order {
        let is_queued =
            |need: TaskId| state.tasks[need].relanding().is_some() && state.tasks[need].phase.is_mechanical();
        let is_stranded = !state.awaited(task).all(|need| is_queued(state.tree.target(need).unwrap_or(need)));
        let relanding = state.tasks[task].relanding().cloned();
        let objection = relanding
            .as_ref()
            .and_then(|it| it.objection.clone())
            .or(state.inbox[task].told.then(|| TOLD.into()));
        let is_plain = relanding.is_some() && objection.is_none();
        match state.tasks[task].phase.clone() {
            Phase::Waiting { work, .. } if is_plain && is_clear && !is_stranded => {
                state.tasks.enqueue(task, work, None)
            }
            Phase::Queued { work, .. } if relanding.is_some() && !(is_plain && is_clear && !is_stranded) => {
                state.tasks.wait(task, work, None)
            }
            Phase::Waiting { .. } if next == Some(task) && relanding.is_some() => {
                state.tasks.send_back(task, objection.map(Rejection::new))
            }
            Phase::Waiting { .. } if next == Some(task) && state.tasks[task].scope().is_some() => {
                open(state, task)
            }
            _ => {}
        }
        is_clear &= is_plain || is_stranded;
    }
    next.is_some()
}

fn take_out(state: &mut State, id: TaskId, leaves: impl Fn(&State, TaskId) -> bool) -> bool {
    let order = state.tasks[id].scope().into_iter().flat_map(|scope| scope.order.iter().copied());
    let order = order.filter(|&task| !leaves(state, task)).collect();
    state.tasks.edit_scope(id, |scope| scope.order = order);
    state.runtime.dirty.extend(state.tree.planned(id).chain([id]));
    true
}

fn open(state: &mut State, id: TaskId) {
    let (parent, was_accepted) = (state.tree[id].parent, state.tasks[id].is_accepted());
    let Branch { tip, green, .. } = state.queue[parent].clone();
    state.tasks.reopen(id, false);
    state.tasks.edit_scope(id, |scope| {
        (scope.from, scope.behind, scope.accepted) = (Some(tip.commit.clone()), None, was_accepted)
    });
    state.queue.open(id, tip, green);
    if !state.tasks[id].has_passed() {
        take_out(state, parent, |_, task| task == id);
    }
}
