//! The only writer of phases. Each method is one arrow of the diagram in `docs/architecture.md`.
//!
//! It knows nothing of the other parts. The step reads [`Lifecycle::take_moved`], and has them follow.

use std::collections::BTreeSet;
use std::ops::Deref;

use jiff::Timestamp;

use super::model::{
    Approval, Changes, Early, Evidence, JobOutput, Phase, Rejection, Retry, Scope, Task, TaskId, TaskKind,
    Verifier, Worker,
};
use super::table::Table;
use crate::git::{Oid, Rev};

#[derive(Debug)]
pub struct Lifecycle {
    tasks: Table<TaskId, Task>,
    now: Timestamp,
    /// How many changes of phase there have been, and whose the step has not yet heard of.
    moves: u64,
    moved: BTreeSet<TaskId>,
}

impl Deref for Lifecycle {
    type Target = Table<TaskId, Task>;

    fn deref(&self) -> &Self::Target {
        &self.tasks
    }
}

impl Lifecycle {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let tasks = Table::load(&mut changes.tasks);
        let moves = tasks.values().map(|task| task.moved).max().unwrap_or_default();
        Self { tasks, now: Timestamp::UNIX_EPOCH, moves, moved: BTreeSet::new() }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.tasks = self.tasks.take_changes();
    }

    pub(super) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn moves(&self) -> u64 {
        self.moves
    }

    pub(super) fn take_moved(&mut self) -> BTreeSet<TaskId> {
        std::mem::take(&mut self.moved)
    }

    fn enter(&mut self, id: TaskId, phase: Phase) -> &mut Task {
        self.moves += 1;
        self.moved.insert(id);
        let task = &mut self.tasks[id];
        (task.ended, task.moved, task.phase) = (phase.is_over().then_some(self.now), self.moves, phase);
        task
    }

    /// The phase in which the task gets its sessions.
    fn at_work(&self, id: TaskId, otherwise: Phase) -> Phase {
        if self.tasks[id].scope().is_some() { Phase::Open } else { otherwise }
    }

    pub(super) fn add(&mut self, id: TaskId, kind: TaskKind) {
        self.tasks.insert(id, Task { kind, ..Task::default() });
        self.moved.insert(id);
    }

    /// A plan has stated the task anew. With a `kind`, it starts from nothing.
    pub(super) fn replace(&mut self, id: TaskId, kind: Option<TaskKind>) {
        let task = &mut self.tasks[id];
        (task.approval, task.model_unknown) = (Approval::Unasked, false);
        if let Some(kind) = kind {
            task.kind = kind;
        }
    }

    pub(super) fn start(&mut self, id: TaskId) {
        self.tasks[id].began.get_or_insert(self.now);
        if self.tasks[id].phase == Phase::Pending {
            self.enter(id, self.at_work(id, Phase::Running));
        }
    }

    /// Its session is gone, through no fault of the task's. One that never began needs no reason.
    pub(super) fn interrupt(&mut self, id: TaskId, why: Option<&str>) {
        if let Some(why) = why {
            self.tasks[id].interrupted = Some(why.to_owned());
        }
        if matches!(self.tasks[id].phase, Phase::Running | Phase::Asking { .. }) {
            self.enter(id, Phase::Pending);
        }
    }

    /// A session has come to its own end, well or badly.
    pub(super) fn finish(&mut self, id: TaskId, handoff: Option<JobOutput>) {
        let task = &mut self.tasks[id];
        (task.interrupted, task.handoff) = (None, handoff.or(task.handoff));
    }

    pub(super) fn ask(&mut self, id: TaskId, succeeded: bool) {
        self.enter(id, Phase::Asking { succeeded }).rejection = None;
    }

    pub(super) fn wait(&mut self, id: TaskId, work: Rev, gave_up: Option<Rejection>) {
        self.enter(id, Phase::Waiting { work, gave_up }).rejection = None;
    }

    /// Into the cheap gates, or on past those that are named.
    pub(super) fn check(&mut self, id: TaskId, work: Rev, passed: Vec<String>) {
        self.enter(id, Phase::Checking { work, passed }).rejection = None;
    }

    pub(super) fn verify(&mut self, id: TaskId, work: Rev) {
        self.enter(id, Phase::Verifying { work }).rejection = None;
    }

    pub(super) fn enqueue(&mut self, id: TaskId, work: Rev, early: Option<Early>) {
        self.enter(id, Phase::Queued { work, early }).rejection.take_if(|_| early.is_none());
    }

    /// From the queue to its landing as `commit`; or, with none, back again.
    pub(super) fn promise(&mut self, id: TaskId, commit: Option<Oid>) {
        match (self.tasks[id].phase.clone(), commit) {
            (Phase::Queued { work, early }, Some(commit)) => {
                self.enter(id, Phase::Landing { work, early, commit })
            }
            (Phase::Landing { work, early, .. }, None) => self.enter(id, Phase::Queued { work, early }),
            _ => return,
        };
    }

    /// Takes a scope that was offered early back to where it was, and says whether it was one.
    pub(super) fn return_early(&mut self, id: TaskId) -> bool {
        let phase = &self.tasks[id].phase;
        match phase.early().zip(phase.work().cloned()) {
            Some((Early::Open, _)) => self.enter(id, Phase::Open),
            Some((Early::Verifying, work)) => self.enter(id, Phase::Verifying { work }),
            None => return false,
        };
        true
    }

    pub(super) fn land(&mut self, id: TaskId, commit: Oid) {
        self.enter(id, Phase::Landed { commit }).rejection = None;
    }

    /// Another session, on its own work.
    pub(super) fn send_back(&mut self, id: TaskId, rejection: Option<Rejection>) {
        self.enter(id, self.at_work(id, Phase::Pending)).rejection = rejection;
    }

    /// Ends the task in a phase that [is stuck](Phase::is_stuck).
    pub(super) fn give_up(&mut self, id: TaskId, phase: Phase, rejection: Rejection) {
        assert!(phase.is_stuck());
        self.enter(id, phase).rejection = Some(rejection);
        self.edit_scope(id, |scope| (scope.accepted, scope.merging) = (false, false));
    }

    /// What had landed in its scope goes with it, so a scope that is stated again opens afresh.
    pub(super) fn drop(&mut self, id: TaskId) {
        self.enter(id, Phase::Dropped);
        self.edit_worker(id, |worker| worker.attached = false);
        self.edit_scope(id, |scope| *scope = Scope::default());
    }

    /// Fresh retries, on the work that it has. All else about it stays.
    pub(super) fn retry(&mut self, id: TaskId) {
        self.enter(id, Phase::Pending).retries.clear();
        self.edit_worker(id, |worker| worker.catch_up = worker.work.is_some());
        self.edit_verifier(id, |verifier| verifier.verdict = None);
    }

    /// A verifier starts over, for another commit or with more evidence.
    pub(super) fn judge_again(&mut self, id: TaskId, rejection: Option<Rejection>) {
        self.enter(id, Phase::Pending).rejection = rejection;
        self.restore(id, Retry::Attempt);
        self.edit_verifier(id, |verifier| verifier.verdict = None);
    }

    /// Opens a scope again, with its planner's retries restored.
    pub(super) fn reopen(&mut self, id: TaskId, has_planner: bool) {
        if self.tasks[id].phase != Phase::Open {
            self.enter(id, Phase::Open).rejection = None;
            self.restore(id, Retry::Attempt);
        }
        self.restore(id, Retry::InvalidPlan);
        self.restore(id, Retry::NoProgress);
        self.edit_scope(id, |scope| {
            scope.accepted = false;
            scope.no_planner.take_if(|_| has_planner);
        });
    }

    /// Counts a retry, and returns how many of its kind the task has now used.
    pub(super) fn count(&mut self, id: TaskId, retry: Retry) -> u32 {
        let used = self.tasks[id].used(retry) + 1;
        self.set_used(id, retry, used);
        used
    }

    pub(super) fn set_used(&mut self, id: TaskId, retry: Retry, used: u32) {
        self.tasks[id].retries.insert(retry, used);
    }

    pub(super) fn restore(&mut self, id: TaskId, retry: Retry) {
        if self.tasks[id].retries.contains_key(&retry) {
            self.tasks[id].retries.remove(&retry);
        }
    }

    /// What an open scope's planner is shown about its last answer.
    pub(super) fn set_faults(&mut self, id: TaskId, faults: Vec<String>, evidence: Option<Rejection>) {
        self.tasks[id].rejection = evidence;
        self.edit_scope(id, |scope| scope.faults = faults);
    }

    pub(super) fn set_approval(&mut self, id: TaskId, approval: Approval) {
        self.tasks[id].approval = approval;
    }

    /// Says whether the task was still on the model that its plan names.
    pub(super) fn give_up_model(&mut self, id: TaskId) -> bool {
        !std::mem::replace(&mut self.tasks[id].model_unknown, true)
    }

    /// A role's data holds no phase, so a rule may change it. For a task of another role, nothing happens.
    pub(super) fn edit_worker(&mut self, id: TaskId, edit: impl FnOnce(&mut Worker)) {
        if let TaskKind::Worker(worker) = &mut self.tasks[id].kind {
            edit(worker);
        }
    }

    pub(super) fn edit_verifier(&mut self, id: TaskId, edit: impl FnOnce(&mut Verifier)) {
        if let TaskKind::Verifier(verifier) = &mut self.tasks[id].kind {
            edit(verifier);
        }
    }

    pub(super) fn edit_scope(&mut self, id: TaskId, edit: impl FnOnce(&mut Scope)) {
        if let TaskKind::Planner(scope) = &mut self.tasks[id].kind {
            edit(scope);
        }
    }

    pub(super) fn edit_evidence(&mut self, id: TaskId, edit: impl FnOnce(&mut Evidence)) {
        if let TaskKind::Worker(Worker { evidence, .. }) | TaskKind::Planner(Scope { evidence, .. }) =
            &mut self.tasks[id].kind
        {
            edit(evidence);
        }
    }
}
