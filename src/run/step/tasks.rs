//! A change of phase, with what the other parts and the task's relatives must do about it.

use super::effects::{cancel, halt, notify};
use crate::git::{Oid, Rev};
use crate::plan::{TaskSpec, TaskType};
use crate::run::model::*;
use crate::run::state::State;

/// Has the other parts follow the changes of phase so far, and marks whoever may care.
pub fn follow_moves(state: &mut State) {
    for id in state.tasks.take_moved() {
        if state.tasks[id].phase.is_over() {
            // A verifier goes on in its conversation if its target is sent back.
            let may_return = state.tree.target(id).is_some_and(|it| !state.tasks[it].phase.is_over());
            if !may_return || state.tasks[id].phase == Phase::Dropped {
                for it in state.verifiers(id).chain([id]).collect::<Vec<_>>() {
                    close_conversation(state, it);
                }
            }
            state.runtime.early_bases.remove(&id);
            state.questions.withdraw(id);
            state.backoff.forget(id);
            // The result branch is looked at once more before the run ends, whoever has moved it meanwhile.
            if id == ROOT {
                state.queue.set_ref(ROOT, None);
            }
        }
        let (tree, runtime, phase) = (&state.tree, &mut state.runtime, &state.tasks[id].phase);
        // Whoever depends on a verifier waits for its target too, and may start early while a verifier works.
        let judged = || tree.edges(id).verifiers.iter().copied().chain([id]);
        let waiting = judged().chain(tree.target(id)).flat_map(|id| &tree.edges(id).dependants);
        runtime.dirty.extend(waiting.flat_map(|&id| tree.target(id).into_iter().chain([id])));
        runtime.dirty.extend(judged().chain([tree[id].parent]).chain(tree.target(id)));
        runtime.dirty.extend(if *phase == Phase::Open { tree.descendants(id) } else { Vec::new() });
    }
    state.runtime.dirty.append(&mut state.locks.take_woken());
}

/// The data of a task that has done nothing yet. `start` is the commit of its `startingRef`.
pub fn kind_of(spec: &TaskSpec, start: Option<Oid>) -> TaskKind {
    match spec.kind {
        TaskType::Worker => TaskKind::Worker(Worker { start, ..Worker::default() }),
        TaskType::Verifier => TaskKind::Verifier(Verifier::default()),
        TaskType::Subplanner => TaskKind::Planner(Scope { start, ..Scope::default() }),
    }
}

pub fn add(
    state: &mut State,
    scope: TaskId,
    spec: TaskSpec,
    start: Option<Oid>,
    implicit: Option<TaskId>,
    by_person: bool,
) -> TaskId {
    // A person has seen what they add themselves, so it is no newer than the task before it.
    let before = state.tree.planned(scope).next_back().filter(|_| by_person);
    let revision = before.map_or(state.plans[scope].revisions, |id| state.tree[id].revision);
    let (path, kind) = (state.tree.path_in(scope, &spec.name), kind_of(&spec, start));
    let id = state.tree.add(Node { path, parent: scope, revision, implicit }, spec);
    state.tasks.add(id, kind);
    if implicit.is_none() {
        state.tasks.edit_scope(scope, |scope| scope.closed = None);
    }
    id
}

/// The task's next session starts afresh, unless the conversation is its role's.
pub fn close_conversation(state: &mut State, id: TaskId) {
    if let (key, false) = state.workflow().conversation(id, &state.tree) {
        state.slots.close(&key);
    }
}

pub fn forget_conversation(state: &mut State, id: TaskId) {
    let (key, _) = state.workflow().conversation(id, &state.tree);
    state.slots.forget(&key);
}

/// A session that is being ended may still be using a resource.
pub fn release_when_quiet(state: &mut State, id: TaskId) {
    if state.is_quiet(id) {
        state.locks.release(id);
    }
}

/// The task gets another session, and nothing is charged.
pub fn interrupt(state: &mut State, id: TaskId, why: &str) {
    state.note(Tone::Plain, id, format!("interrupted, with its work kept: {why}"));
    state.tasks.interrupt(id, Some(why));
}

/// Gives the task another session, on its own work.
pub fn send_back(state: &mut State, id: TaskId, rejection: Rejection) {
    if state.tree.role(id).plans() {
        state.locks.release_all_but_lane(id);
        notify(state, id, Notification::Notice(rejection.clone()), true);
    }
    state.tasks.send_back(id, Some(rejection));
}

pub fn land(state: &mut State, id: TaskId, commit: Oid) {
    let (scope, reports) = (state.tree[id].parent, state.tree.spec(id).read_only);
    let passed = state.verifiers(id).filter(|&id| state.tasks[id].phase.is_landed());
    for id in passed.chain([id]).collect::<Vec<_>>() {
        state.tasks.land(id, commit.clone());
    }
    if id == ROOT {
        return;
    }
    if let Some(carried) = state.tasks[id].worker().and_then(|worker| worker.carries.clone()) {
        state.tasks.edit_scope(scope, |scope| {
            for it in [&mut scope.start, &mut scope.behind] {
                _ = it.take_if(|it| *it == carried);
            }
        });
    }
    state.tasks.restore(scope, Retry::NoProgress);
    notify(state, scope, Notification::Task(id), reports);
    let is_work = !reports && state.tasks[id].verifier().is_none();
    state.note(
        Tone::Good,
        id,
        if is_work { format!("landed as {}", commit.short()) } else { "reported".into() },
    );
}

/// Drops the task, its verifiers and all below it.
pub fn drop_task(state: &mut State, id: TaskId) {
    if state.tasks[id].phase == Phase::Dropped {
        return;
    }
    state.note(Tone::Plain, id, "dropped");
    for id in [vec![id], state.tree.edges(id).verifiers.clone(), state.tree.descendants(id)].concat() {
        void_jobs(state, id);
        cancel(state, state.jobs.of_scope(id), Cancel::Void);
        state.tasks.drop(id);
        state.queue.end_landing(id, false);
        state.plans.withdraw_if(|proposal| proposal.scope == id);
    }
    judge_again(state, id);
}

/// Ends whatever runs for the task, its verifiers' sessions too.
pub fn void_jobs(state: &mut State, id: TaskId) {
    cancel(state, state.jobs.own(id), Cancel::Void);
    for verifier in state.verifiers(id).collect::<Vec<_>>() {
        void_jobs(state, verifier);
        state.questions.withdraw(verifier);
        state.tasks.interrupt(verifier, None);
    }
}

/// A verdict is about one commit, so every verifier that has not passed this one starts afresh.
pub fn begin_verifying(state: &mut State, id: TaskId, work: Rev) {
    let is_replayed = state.tasks[id].has_passed();
    let has_passed =
        |&id: &TaskId| state.tasks[id].phase.is_landed() && (is_replayed || state.work(id) == Some(&work));
    for verifier in state.verifiers(id).filter(|id| !has_passed(id)).collect::<Vec<_>>() {
        state.tasks.judge_again(verifier, None);
    }
    state.tasks.verify(id, work);
}

/// More is asked of the task than its verifiers knew, so they judge all of it again, even if its files stay the same.
pub fn void_verdicts(state: &mut State, id: TaskId) {
    state.tasks.edit_scope(id, |scope| _ = scope.closed.take_if(|it| matches!(it, Closed::Passed(_))));
    for verifier in state.verifiers(id).collect::<Vec<_>>() {
        state.tasks.edit_verifier(verifier, |verifier| verifier.earlier = None);
        if state.tasks[verifier].phase.is_landed() {
            state.tasks.judge_again(verifier, None);
        }
    }
}

/// A verifier was added, renewed or dropped, so a target that is past judging may need it again.
pub fn judge_again(state: &mut State, verifier: TaskId) {
    let Some(target) = state.tree.target(verifier).filter(|&it| !state.tasks[it].is_accepted()) else {
        return;
    };
    if let Phase::Queued { work, early: None } | Phase::Unjudged { work } = state.tasks[target].phase.clone()
    {
        begin_verifying(state, target, work);
    }
}

/// Gives a task fresh attempts and a fresh budget, on the work that it has.
pub fn renew(state: &mut State, id: TaskId) {
    state.questions.withdraw(id);
    state.budget.renew(id);
    state.tasks.retry(id);
    judge_again(state, id);
}

/// Takes up a task that had failed or was blocked, where it left off, and opens every scope above it.
pub fn revive(state: &mut State, id: TaskId) {
    match state.tasks[id].phase.clone() {
        Phase::Unjudged { work } => begin_verifying(state, id, work),
        _ if id == ROOT => reopen(state, ROOT),
        _ => renew(state, id),
    }
    reopen_above(state, id);
}

pub fn reopen_above(state: &mut State, id: TaskId) {
    let above = state.tree.lineage(id).skip(1).filter(|_| state.tree[id].implicit != Some(ROOT));
    // One that is pending opens with its planner's next session, once it has waited for what it must.
    let closed = above.filter(|&scope| {
        !matches!(state.tasks[scope].phase, Phase::Open | Phase::Pending | Phase::Waiting { .. })
    });
    for scope in closed.collect::<Vec<_>>() {
        reopen(state, scope);
    }
}

/// Opens a scope again, and with it a run that had ended.
pub fn reopen(state: &mut State, id: TaskId) {
    if state.tasks[id].phase != Phase::Open {
        void_jobs(state, id);
        state.locks.release_all_but_lane(id);
    }
    state.tasks.reopen(id, id != ROOT || state.settings().replan);
    state.mark_dirty([id]);
    if matches!(state.run.status, RunStatus::Done | RunStatus::Failed) {
        state.run.edit().status = RunStatus::Stopped;
        halt(state, Cause::Person.because("the run was reopened"));
    }
}
