//! What the rules set going or stop: jobs, git operations, a planner's wake, and the run itself.

use crate::git::{Oid, Rev};
use crate::job::Slot;
use crate::run::event::{Action, GitOp};
use crate::run::model::*;
use crate::run::slots::free_port;
use crate::run::state::State;

pub fn issue(
    state: &mut State,
    task: TaskId,
    kind: JobKind,
    slot: Slot,
    rev: Rev,
    merge: Option<Oid>,
) -> JobId {
    let (name, port) =
        (state.tree.label(state.jobs.next_key().0, task), free_port(&state.config.slug, &state.jobs));
    let (grants, issued) = (Vec::new(), state.now);
    let mut job =
        Job { name, task, kind, slot, port, rev, merge, grants, issued, cancelled: None, end: None };
    if job.session().is_some() || job.is_own() && task != ROOT {
        job.grants.extend(state.grants(task));
    }
    let id = state.jobs.issue(job);
    state.act(Action::Start(id));
    id
}

pub fn cancel(state: &mut State, job: Option<JobId>, cancel: Cancel) {
    if let Some(job) = job.filter(|&job| state.jobs.cancel(job, cancel)) {
        state.act(Action::Cancel(job));
    }
}

/// Ends the open jobs that `chosen` picks. Their tasks go on later, at no cost.
pub fn pause(state: &mut State, chosen: impl Fn(&Job) -> bool) {
    let jobs = state.jobs.open().filter(|(_, job)| chosen(job)).map(|(id, _)| id).collect::<Vec<_>>();
    for job in jobs {
        cancel(state, Some(job), Cancel::Pause);
    }
}

/// Asks for the operation, unless its owner has one out or is backing off.
pub fn git(state: &mut State, op: GitOp) {
    if state.machine_wait(op.owner()).is_none() && state.runtime.git_ops.insert(op.owner()) {
        state.act(Action::Git(op));
    }
}

pub fn notify(state: &mut State, scope: TaskId, notification: Notification, is_urgent: bool) {
    // What a planner must decide on at once, a question aside, shows that its plan was not all there is.
    let is_talk = matches!(notification, Notification::Question(_) | Notification::Answer(_));
    if is_urgent && !is_talk && state.plans.is_complete(scope) {
        state.plans.void_complete(scope);
        state.act(Action::ShowPlan(scope));
    }
    state.inbox.notify(scope, notification, is_urgent);
    state.mark_dirty([scope]);
}

/// Tells a planner something in the engine's words.
pub fn notice(state: &mut State, scope: TaskId, text: impl Into<String>, is_urgent: bool) {
    notify(state, scope, Notification::Notice(Rejection::new(text)), is_urgent);
}

/// Starts no new job. The first cause stands.
pub fn halt(state: &mut State, Halt { cause, text }: Halt) {
    if state.run.halt.is_none() {
        if state.jobs.running() != (0, 0) && cause != Cause::Deadline {
            state.note(Tone::Plain, ROOT, format!("stopping once the running jobs have ended: {text}"));
        }
        state.run.edit().halt = Some(Halt { cause, text });
    }
}
