//! A scope's merge queue.
//!
//! All waiting tasks are merged one on top of another, and the last commit is checked. If it is red, the batch is
//! bisected: a green prefix lands at once, until the culprit is first. A ref moves only to a checked tree.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Errand, Landing, Phase, Purpose, ROOT, Setback, State, Task, TaskId, Tone};
use crate::git::{Merge, Oid, Rev};
use crate::job::Role;
use crate::plan::TaskSpec;
use crate::text;

pub const LARGEST_BATCH: usize = 64;
const SHORTEST_GATHERING: SignedDuration = SignedDuration::from_millis(200);
const LONGEST_GATHERING: SignedDuration = SignedDuration::from_secs(30);
const CONFLICT_ROUNDS: u32 = 3;

/// A task in a batch.
#[derive(Clone, Debug)]
pub struct Car {
    task: TaskId,
    work: Oid,
    /// Its work, merged on top of the car before it.
    merged: Rev,
}

impl State {
    pub(super) fn advance_queue(&mut self, id: TaskId) {
        let gathering = self.agenda.gathering.remove(&id);
        if self.sync_ref(id) {
            self.complete_landing(id);
        }
        let scope = &self.scopes[id];
        if scope.job.is_some() || scope.landing.is_some() || self.agenda.errands.contains(&id) {
            return;
        }
        let mut batch = self.agenda.batches.remove(&id).unwrap_or_default();
        let standing = batch.iter().take_while(|car| self.is_queued(car.task, &car.work)).count();
        batch.truncate(standing);
        if self.links(id).queue.is_empty() {
            return;
        }
        if !self.ratchet(id) {
            self.agenda.batches.insert(id, batch);
        } else if let Some(until) = self.gather_until(id, gathering).filter(|_| batch.is_empty()) {
            self.agenda.gathering.insert(id, until);
        } else if batch.is_empty() {
            let waiting = self.links(id).queue.iter().take(LARGEST_BATCH);
            let work = waiting.map(|&(_, task)| (task, self.work(task).commit)).collect();
            self.send(Errand::Merge { scope: id, tip: self.scopes[id].tip.clone(), work });
        } else {
            self.judge_batch(id, batch);
        }
    }

    /// Where checks are slow, a batch waits a little for siblings that are about to finish.
    fn gather_until(&self, id: TaskId, so_far: Option<Timestamp>) -> Option<Timestamp> {
        let pause = (self.pace(None) / 4).min(LONGEST_GATHERING);
        let is_worth_it = pause >= SHORTEST_GATHERING && self.control.halt.is_none() && !self.agenda.winding;
        let is_coming = |task: TaskId| {
            let phase = self.tasks[task].phase;
            phase == Phase::Running || phase.is_mechanical() && phase != Phase::Queued
        };
        let until = so_far.unwrap_or(self.now + pause);
        (is_worth_it && self.now < until && self.live(id).any(is_coming)).then_some(until)
    }

    fn is_queued(&self, id: TaskId, work: &Oid) -> bool {
        self.tasks[id].phase == Phase::Queued && self.work(id).commit == *work
    }

    /// Makes binding every check that is green on the tip. False until each has a result there.
    fn ratchet(&mut self, id: TaskId) -> bool {
        let tip = self.scopes[id].tip.clone();
        let mut loose = self.checks();
        loose.retain(|check| !self.scopes[id].green.contains(check));
        // A check that was never expected red is not let off on the strength of one bad run.
        let unexpected = self.control.checks.iter().filter(|check| !check.expect_red);
        let unexpected = unexpected.map(|check| check.command.clone()).collect::<Vec<_>>();
        let is_known = self.prove(id, Purpose::Scope, &tip, &loose, &unexpected);
        for check in loose {
            if self.result(&tip.tree, &check).is_some_and(|result| result.passed) {
                self.scopes[id].green.insert(check);
            }
        }
        is_known
    }

    pub(super) fn merged(&mut self, id: TaskId, tip: Rev, work: Vec<(TaskId, Oid)>, merges: Vec<Merge>) {
        if self.scopes[id].tip != tip {
            return;
        }
        let mut batch = Vec::<Car>::new();
        for ((task, work), merge) in work.into_iter().zip(merges) {
            match merge {
                Merge::Clean(merged) => batch.push(Car { task, work, merged }),
                // A conflict with a car that may never land is not yet the task's to resolve.
                Merge::Conflict(_) if batch.last().is_some_and(|car| car.merged != tip) => {}
                Merge::Conflict(paths) if self.is_queued(task, &work) => self.conflict(task, &paths),
                Merge::Conflict(_) => {}
            }
        }
        self.agenda.batches.insert(id, batch);
    }

    fn judge_batch(&mut self, id: TaskId, mut batch: Vec<Car>) {
        let (checks, binding) = (self.checks(), self.scopes[id].green.iter().cloned().collect::<Vec<_>>());
        let red = |state: &State, car: &Car| state.red(&car.merged.tree, &binding, "the merged commit");
        let suspect = match batch.iter().position(|car| red(self, car).is_some()) {
            None => batch.len() - 1,
            Some(first_red) => first_red.saturating_sub(1) / 2,
        };
        let car = batch[suspect].clone();
        if self.prove(id, Purpose::Scope, &car.merged, &checks, if suspect == 0 { &binding } else { &[] }) {
            if let Some(setback) = red(self, &car) {
                return self.blame(car.task, setback);
            }
            let mut tasks = Vec::new();
            for car in batch.drain(..=suspect) {
                self.tasks[car.task].commit = Some(car.merged.commit);
                self.set_phase(car.task, Phase::Landing);
                tasks.push(car.task);
            }
            self.scopes[id].landing = Some(Landing { tip: car.merged, tasks });
        }
        self.agenda.batches.insert(id, batch);
    }

    /// The task's work is red on top of the tip. It goes back, with the tip merged in.
    fn blame(&mut self, id: TaskId, setback: Setback) {
        if !self.leave_early(id, &setback.reason) {
            self.catch_up(id);
            self.refuse(id, setback);
        }
    }

    fn catch_up(&mut self, id: TaskId) {
        let tip = Some(self.scopes[self.tasks[id].parent].tip.commit.clone());
        match self.role(id) {
            Role::Worker => self.tasks[id].catch_up = true,
            _ => self.scopes[id].behind = tip.filter(|tip| self.tasks[id].from.as_ref() != Some(tip)),
        }
    }

    fn conflict(&mut self, id: TaskId, paths: &[String]) {
        let reason = format!("it conflicts with work that has landed, in {}", text::list(paths, 20));
        if self.leave_early(id, &reason) {
            return;
        }
        self.catch_up(id);
        self.tasks[id].conflicts += 1;
        if self.tasks[id].conflicts > CONFLICT_ROUNDS {
            return self.give_up(
                id,
                Phase::Failed,
                Setback::new(format!("after {CONFLICT_ROUNDS} merges, {reason}")),
            );
        }
        self.note(Tone::Bad, id, format!("sent back: {reason}"));
        if self.role(id) == Role::Worker {
            self.send_back(id, Setback::new(reason));
        } else {
            self.add_merge_worker(id, paths);
        }
    }

    /// A conflict is a worker's job, so the subplanner's scope opens again for one, with its planner left asleep.
    fn add_merge_worker(&mut self, scope: TaskId, paths: &[String]) {
        let mut names = (1..).map(|number| format!("merge-{number}"));
        let name = names.find(|name| self.child(scope, name).is_none()).unwrap_or_default();
        let owner = &self.specs[scope];
        let spec = TaskSpec {
            scoped_goal: format!(
                "Resolve the conflicts between {} and the work that has landed beside it",
                owner.name
            ),
            brief: Some(format!(
                "A merge is in progress in your worktree, with conflicts in {}. Our side's goal was: {}",
                text::list(paths, 20),
                owner.scoped_goal
            )),
            acceptance: vec![
                "No conflict marker is left, and what each side set out to do still works".into(),
            ],
            paths_allowed: owner.paths_allowed.clone(),
            name: name.clone(),
            ..TaskSpec::default()
        };
        self.add_task(Task { path: self.path_in(scope, &name), parent: scope, ..Task::default() }, spec);
        self.act(Action::ShowPlan(scope));
        self.scopes[scope].merging = true;
        self.release_all_but_lane(scope);
        self.set_phase(scope, Phase::Open);
    }

    /// Takes a scope that was offered early out of the queue, and says whether it was one.
    fn leave_early(&mut self, id: TaskId, outcome: &str) -> bool {
        let Some(phase) = self.scopes.get(&id).and_then(|scope| scope.early) else { return false };
        (self.scopes[id].early, self.tasks[id].commit) = (None, None);
        self.note(Tone::Plain, id, format!("offered its finished tasks early: {outcome}"));
        self.set_phase(id, phase);
        true
    }

    /// Whether the scope's ref is where the journal says. If not, sees to it.
    fn sync_ref(&mut self, id: TaskId) -> bool {
        let (scope, phase) = (&self.scopes[id], self.tasks[id].phase);
        let to = scope.landing.as_ref().map_or(&scope.tip, |landing| &landing.tip).commit.clone();
        // The result branch is made only once work can start, so that a refused run leaves nothing behind.
        let has_begun = self.control.approved && scope.revisions > 0 || phase.is_over();
        let is_kept = if id == ROOT { has_begun } else { phase == Phase::Open };
        let is_synced = self.agenda.refs.get(&id) == Some(&to);
        if !is_synced && (is_kept || scope.landing.is_some()) {
            self.send(Errand::MoveRef { scope: id, from: scope.tip.commit.clone(), to });
        }
        is_synced
    }

    pub(super) fn ref_moved(
        &mut self,
        id: TaskId,
        to: Oid,
        held: Option<PathBuf>,
        displaced: Option<String>,
    ) {
        self.agenda.refs.insert(id, to);
        let branch = self.charter.result_branch();
        if let Some(kept) = displaced {
            self.note(
                Tone::Attention,
                ROOT,
                format!("someone else moved {branch}. It is put right, and their commit is kept as {kept}"),
            );
        }
        if id == ROOT && held != self.control.result_held {
            if let Some(checkout) = &held {
                self.note(
                    Tone::Attention,
                    ROOT,
                    format!("{branch} is checked out in {}, so it will catch up later", checkout.display()),
                );
            }
            self.control.result_held = held;
        }
    }

    fn complete_landing(&mut self, id: TaskId) {
        let Some(Landing { tip, tasks }) = self.scopes[id].landing.clone() else { return };
        (self.scopes[id].landing, self.scopes[id].tip) = (None, tip);
        for task in tasks {
            if self.leave_early(task, "they have landed") {
                self.scopes[task].delivered = Some(self.now);
            } else if let Some(commit) = self.tasks[task].commit.clone() {
                self.land(task, commit);
            }
        }
    }
}
