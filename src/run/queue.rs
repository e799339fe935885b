//! Each scope's tip and merge queue.
//!
//! All waiting tasks are merged one on top of another, and the last commit is checked. If it is red, the batch is
//! bisected: a green prefix lands at once, until the culprit is first. A tip moves only to a checked tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use jiff::Timestamp;

use super::model::{Branch, Changes, Landing, TaskId};
use super::table::Table;
use crate::git::{Oid, Rev};

const LARGEST_BATCH: usize = 64;

#[derive(Debug)]
pub struct Queue {
    branches: Table<TaskId, Branch>,
    /// By scope, first come first; and the number by which each task is in there.
    waiting: BTreeSet<(TaskId, u64, TaskId)>,
    numbers: BTreeMap<TaskId, u64>,
    batches: BTreeMap<TaskId, Vec<BatchEntry>>,
    /// The scopes whose next batch waits for more tasks, and until when.
    gathering: BTreeMap<TaskId, Timestamp>,
    /// Where each scope's ref is known to be.
    refs: BTreeMap<TaskId, Oid>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct BatchEntry {
    pub task: TaskId,
    pub work: Oid,
    /// Its work, merged on top of the entry before it.
    pub merged: Rev,
}

impl Index<TaskId> for Queue {
    type Output = Branch;

    fn index(&self, scope: TaskId) -> &Branch {
        &self.branches[scope]
    }
}

impl Queue {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let (waiting, numbers, batches, gathering, refs) = Default::default();
        Self { branches: Table::load(&mut changes.branches), waiting, numbers, batches, gathering, refs }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.branches = self.branches.take_changes();
    }

    /// `None` for a task that has never opened a scope.
    pub fn get(&self, scope: TaskId) -> Option<&Branch> {
        self.branches.get(&scope)
    }

    /// Starts a scope at a commit on which these checks are green.
    pub(super) fn open(&mut self, scope: TaskId, tip: Rev, green: BTreeSet<String>) {
        self.batches.remove(&scope);
        self.branches.insert(scope, Branch::at(tip, green));
    }

    /// From now on the check must stay green in the scope.
    pub(super) fn bind(&mut self, scope: TaskId, command: String) {
        self.branches[scope].green.insert(command);
    }

    /// Follows a task's phase. `number` is that of the change which queued it.
    pub(super) fn track(&mut self, scope: TaskId, task: TaskId, number: Option<u64>) {
        self.numbers.remove(&task).inspect(|&old| _ = self.waiting.remove(&(scope, old, task)));
        self.numbers.extend(number.map(|number| (task, number)));
        self.waiting.extend(number.map(|number| (scope, number, task)));
    }

    /// The tasks for the scope's next batch.
    pub(super) fn waiting(&self, scope: TaskId) -> impl Iterator<Item = TaskId> {
        self.waiting
            .range((scope, 0, scope)..(scope, u64::MAX, scope))
            .map(|&(.., task)| task)
            .take(LARGEST_BATCH)
    }

    /// A whole batch waits. New work would start from a tip that is far behind, and be the slower to merge.
    pub(super) fn is_full(&self, scope: TaskId) -> bool {
        self.waiting(scope).count() == LARGEST_BATCH
    }

    pub(super) fn set_batch(&mut self, scope: TaskId, batch: Vec<BatchEntry>) {
        self.batches.insert(scope, batch);
    }

    /// Cuts the batch off at the first entry that no longer `stands`, since the later ones are merged on top of it.
    pub(super) fn trim(&mut self, scope: TaskId, stands: impl Fn(&BatchEntry) -> bool) {
        if let Some(batch) = self.batches.get_mut(&scope) {
            batch.truncate(batch.iter().take_while(|entry| stands(entry)).count());
        }
    }

    /// The entry to check next, and how many come before it: the last, or else the middle one before the first red.
    pub(super) fn bisect(
        &self,
        scope: TaskId,
        is_red: impl Fn(&BatchEntry) -> bool,
    ) -> Option<(usize, BatchEntry)> {
        let batch = self.batches.get(&scope)?;
        let first_red = batch.iter().position(is_red);
        let index =
            first_red.map_or(batch.len().checked_sub(1)?, |first_red| first_red.saturating_sub(1) / 2);
        Some((index, batch[index].clone()))
    }

    /// The batch is green up to this entry. Returns those that will land once the scope's ref has moved.
    pub(super) fn promise(&mut self, scope: TaskId, last: usize) -> Vec<BatchEntry> {
        let entries = self.batches.entry(scope).or_default().drain(..=last).collect::<Vec<_>>();
        let tasks = entries.iter().map(|entry| entry.task).collect();
        self.branches[scope].landing = Some(Landing { tip: entries[last].merged.clone(), tasks });
        entries
    }

    /// Ends the scope's landing, and returns its tasks. The tip moves only if the ref `has_moved`.
    pub(super) fn end_landing(&mut self, scope: TaskId, has_moved: bool) -> Vec<TaskId> {
        let Some(Landing { tip, tasks }) = self.get(scope).and_then(|branch| branch.landing.clone()) else {
            return Vec::new();
        };
        self.branches[scope].landing = None;
        if has_moved {
            self.branches[scope].tip = tip
        } else {
            self.set_batch(scope, Vec::new())
        }
        tasks
    }

    /// Where the scope's ref must go, unless it is known to be there.
    pub(super) fn ref_target(&self, scope: TaskId) -> Option<Oid> {
        let Branch { tip, landing, .. } = &self.branches[scope];
        let to = &landing.as_ref().map_or(tip, |landing| &landing.tip).commit;
        (self.refs.get(&scope) != Some(to)).then(|| to.clone())
    }

    /// `None` says that it is not known where the ref is.
    pub(super) fn set_ref(&mut self, scope: TaskId, at: Option<Oid>) {
        self.refs.remove(&scope);
        self.refs.extend(at.map(|at| (scope, at)));
    }

    /// Notes until when the scope's next batch waits, if it does, and returns what was noted before.
    pub(super) fn gather(&mut self, scope: TaskId, until: Option<Timestamp>) -> Option<Timestamp> {
        let before = self.gathering.remove(&scope);
        self.gathering.extend(until.map(|until| (scope, until)));
        before
    }

    pub(super) fn gathering(&self) -> impl Iterator<Item = TaskId> {
        self.gathering.keys().copied()
    }

    pub(super) fn offer(&mut self, scope: TaskId) -> Rev {
        let branch = &mut self.branches[scope];
        branch.offered = Some(branch.tip.commit.clone());
        branch.tip.clone()
    }

    /// Some of the scope's work has landed above it, ahead of the rest.
    pub(super) fn has_delivered(&self, scope: TaskId) -> bool {
        self.get(scope).is_some_and(|branch| branch.delivered.is_some())
    }

    pub(super) fn deliver(&mut self, scope: TaskId, now: Timestamp) {
        self.branches[scope].delivered = Some(now);
    }
}
