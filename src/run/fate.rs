//! Every change of a task's phase: sending back, failing, landing, dropping and reviving.

use super::{
    Action, Cancel, Cause, Letter, Paper, Phase, ROOT, RunStatus, Setback, State, Task, TaskId, Tone,
};
use crate::git::Oid;
use crate::job::Role;
use crate::plan::TaskSpec;

impl State {
    /// The one place where a phase changes. It keeps the indexes, and stirs whoever may care.
    pub(super) fn set_phase(&mut self, id: TaskId, phase: Phase) {
        let (moved, now) = (self.jobs.next_key() - 1, self.now);
        let task = &mut self.tasks[id];
        let (scope, place) = (task.parent, (task.moved, id));
        (task.phase, task.moved, task.ended) = (phase, moved, phase.is_over().then_some(now));
        self.links_mut(scope).queue.remove(&place);
        if phase == Phase::Queued && id != ROOT {
            self.links_mut(scope).queue.insert((moved, id));
        }
        if id == ROOT && phase.is_over() {
            // The result branch is looked at once more before the run ends, whoever has moved it meanwhile.
            self.agenda.refs.remove(&ROOT);
        }
        if phase.is_over() {
            self.index.purses.remove(&id);
            self.close_conversation(id);
            self.withdraw_questions(id);
        } else if self.tasks[id].purse.is_some() {
            self.index.purses.insert(id);
        }
        if phase == Phase::Open {
            self.stir_all(self.descendants(id));
        }
        // Whoever depends on a verifier waits for its target too.
        let judged = self.links(id).verifiers.iter().chain([&id]).copied().collect::<Vec<_>>();
        if phase.is_settled() {
            let waiting = judged.iter().flat_map(|&id| self.dependants(id)).copied().collect::<Vec<_>>();
            self.stir_all(waiting.iter().filter_map(|&id| self.target(id)).collect::<Vec<_>>());
            self.stir_all(waiting);
        }
        self.stir_all(judged.into_iter().chain([scope]).chain(self.target(id)));
    }

    pub(super) fn add_task(&mut self, task: Task, spec: TaskSpec) -> TaskId {
        let id = self.tasks.push(task);
        self.specs.insert(id, spec);
        self.index_task(id);
        self.stir(id);
        id
    }

    /// Refuses the task's work, at the cost of one attempt.
    pub(super) fn refuse(&mut self, id: TaskId, setback: Setback) {
        self.tasks[id].attempts += 1;
        let (attempts, most) = (self.tasks[id].attempts, self.max_attempts(id));
        let nobody_to_mend =
            self.scopes.get(&id).is_some_and(|scope| scope.accepted || scope.leaderless.is_some());
        if attempts >= most || nobody_to_mend {
            return self.give_up(id, Phase::Failed, setback);
        }
        self.note(Tone::Bad, id, format!("sent back ({attempts} of {most}): {}", setback.reason));
        self.send_back(id, setback);
    }

    /// Gives the task another session, on its own work.
    pub(super) fn send_back(&mut self, id: TaskId, setback: Setback) {
        if self.role(id).plans() {
            self.release_all_but_lane(id);
            self.post(id, Letter::Notice(setback.clone()), true);
            self.set_phase(id, Phase::Open);
        } else {
            self.set_phase(id, Phase::Pending);
        }
        self.tasks[id].setback = Some(setback);
    }

    /// Ends the task as `Failed` or `Blocked`, for its planner to decide on.
    pub(super) fn give_up(&mut self, id: TaskId, phase: Phase, setback: Setback) {
        let (scope, reason) = (self.tasks[id].parent, setback.reason.clone());
        self.set_phase(id, phase);
        (self.tasks[id].setback, self.tasks[id].unjudged) = (Some(setback.clone()), false);
        if let Some(target) = self.target(id).filter(|&target| self.tasks[target].phase == Phase::Verifying) {
            return self.unjudged(target, id, setback);
        }
        if let (Phase::Failed, Some(Paper::Handoff(job))) = (phase, self.tasks[id].handoff) {
            self.act(Action::FileFailure(job, reason.clone()));
        }
        if self.scopes.contains_key(&id) {
            (self.scopes[id].accepted, self.scopes[id].merging) = (false, false);
            for below in self.descendants(id) {
                self.release(below);
                self.stir(below);
            }
        }
        if id != ROOT {
            let tone = if self.scopes[scope].leaderless.is_some() { Tone::Attention } else { Tone::Bad };
            self.note(tone, id, format!("{}: {reason}", self.status(id)));
            self.post(scope, Letter::Task(id), true);
        }
    }

    pub(super) fn land(&mut self, id: TaskId, commit: Oid) {
        let scope = self.tasks[id].parent;
        for id in self.verifiers(id).filter(|&id| self.tasks[id].phase == Phase::Landed).collect::<Vec<_>>() {
            self.tasks[id].commit = Some(commit.clone());
        }
        self.set_phase(id, Phase::Landed);
        (self.tasks[id].commit, self.tasks[id].setback) = (Some(commit.clone()), None);
        if id == ROOT {
            return;
        }
        if self.tasks[id].carries.is_some() && self.tasks[id].carries == self.scopes[scope].behind {
            self.scopes[scope].behind = None;
        }
        self.scopes[scope].barren = 0;
        let reports = self.specs[id].read_only;
        self.post(scope, Letter::Task(id), reports);
        let is_work = !reports && self.role(id) != Role::Verifier;
        self.note(
            Tone::Good,
            id,
            if is_work { format!("landed as {}", commit.short()) } else { "reported".into() },
        );
    }

    /// Drops the task, its verifiers and all below it. What had landed in its scope goes with it.
    pub(super) fn drop_task(&mut self, id: TaskId) {
        if self.tasks[id].phase == Phase::Dropped {
            return;
        }
        self.note(Tone::Plain, id, "dropped");
        for id in [vec![id], self.links(id).verifiers.clone(), self.descendants(id)].concat() {
            self.void_jobs(id);
            self.set_phase(id, Phase::Dropped);
            self.tasks[id].attached = false;
            if self.scopes.contains_key(&id) {
                self.scopes[id].job.into_iter().for_each(|job| self.cancel(job, Cancel::Void));
                let scope = &mut self.scopes[id];
                (scope.landing, scope.early, scope.accepted, scope.merging) = (None, None, false, false);
                self.tasks[id].from = None;
                self.forget_proposals(id);
            }
        }
        self.judge_again(id);
    }

    /// Ends whatever runs for the task, its verifiers' sessions too.
    pub(super) fn void_jobs(&mut self, id: TaskId) {
        self.tasks[id].job.into_iter().for_each(|job| self.cancel(job, Cancel::Void));
        for verifier in self.verifiers(id).collect::<Vec<_>>() {
            self.void_jobs(verifier);
            if matches!(self.tasks[verifier].phase, Phase::Running | Phase::Asking) {
                self.withdraw_questions(verifier);
                self.set_phase(verifier, Phase::Pending);
            }
        }
    }

    /// Gives a task fresh attempts, on the work that it has.
    pub(super) fn renew(&mut self, id: TaskId) {
        self.withdraw_questions(id);
        let task = &mut self.tasks[id];
        (task.attempts, task.conflicts, task.purse, task.unjudged) = (0, 0, None, false);
        (task.catch_up, task.verdict, task.commit) = (task.work.is_some(), None, None);
        self.index.purses.remove(&id);
        self.set_phase(id, Phase::Pending);
        self.judge_again(id);
    }

    /// Takes up a task that had failed or was blocked, where it left off, and opens every scope above it.
    pub(super) fn revive(&mut self, id: TaskId) {
        if self.tasks[id].unjudged {
            self.begin_verifying(id);
        } else if id == ROOT {
            self.reopen(ROOT);
        } else {
            self.renew(id);
        }
        self.reopen_above(id);
    }

    pub(super) fn reopen_above(&mut self, id: TaskId) {
        for scope in self.lineage(id).skip(1).collect::<Vec<_>>() {
            if self.tasks[scope].phase != Phase::Open && self.tasks[id].implicit != Some(ROOT) {
                self.reopen(scope);
            }
        }
    }

    /// Opens a scope again, with its planner's patience restored.
    pub(super) fn reopen(&mut self, id: TaskId) {
        if self.tasks[id].phase != Phase::Open {
            self.void_jobs(id);
            self.release_all_but_lane(id);
            let task = &mut self.tasks[id];
            (task.attempts, task.unjudged, task.setback, task.commit) = (0, false, None, None);
            self.set_phase(id, Phase::Open);
        }
        let has_planner = id != ROOT || self.settings().replan;
        let scope = &mut self.scopes[id];
        (scope.strikes, scope.barren, scope.early, scope.accepted) = (0, 0, None, false);
        scope.leaderless.take_if(|_| has_planner);
        self.stir(id);
        if matches!(self.control.status, RunStatus::Done | RunStatus::Failed) {
            self.control.status = RunStatus::Stopped;
            self.halt(Cause::Person, "the run was reopened".into());
        }
    }
}
