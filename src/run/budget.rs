//! Money. The run has a limit, and so has each task with a `budget`. A session draws on every limit above it, and
//! what it may spend is reserved before it starts, with a part kept back for its verifiers.

use std::collections::{BTreeMap, BTreeSet};

use super::jobs::Jobs;
use super::model::{Changes, ROOT, Spending, TaskId};
use super::table::Table;
use super::tree::Tree;

/// Less than this buys nothing.
const DUST: f64 = 0.01;

/// Thinner shares than this would only start sessions that are cut off at their first reply.
const SMALLEST_SHARE: f64 = 0.25;

/// What is kept for a task's verifiers, for each dollar that one of its sessions may spend.
const VERIFIERS_PART: f64 = 0.25;

#[derive(Debug)]
pub struct Budget {
    run_limit: Option<f64>,
    spending: Table<TaskId, Spending>,
    /// The tasks for which, or for whose verifiers, money is kept.
    keeping: BTreeSet<TaskId>,
    /// For each task, the sum and the number of the reservations of the open sessions at or below it.
    reserved: BTreeMap<TaskId, (f64, usize)>,
    /// The tasks that are not over, and how many of them are below each task.
    unfinished: BTreeSet<TaskId>,
    unfinished_below: BTreeMap<TaskId, usize>,
}

/// A session that is about to start.
pub(super) struct Spender {
    pub task: TaskId,
    /// How many sessions may start now, itself included.
    pub free: usize,
    /// Verifiers that cost money will judge its task.
    pub is_verified: bool,
    /// For a verifier, how many must still judge its target, itself included.
    pub verifiers_left: usize,
}

impl Budget {
    pub(super) fn load(changes: &mut Changes, run_limit: Option<f64>, tree: &Tree, jobs: &Jobs) -> Self {
        let spending = Table::load(&mut changes.spending);
        let keeps = spending.iter().filter(|(_, it)| it.is_set_aside || it.for_verifiers > 0.0);
        let (keeping, (reserved, unfinished, unfinished_below)) =
            (keeps.map(|(&id, _)| id).collect(), Default::default());
        let mut budget = Self { run_limit, spending, keeping, reserved, unfinished, unfinished_below };
        for (task, usd) in jobs.open().filter_map(|(_, job)| Some((job.task, job.session()?.reservation?))) {
            budget.add_reservation(task, usd, tree);
        }
        budget
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.spending = self.spending.take_changes();
    }

    pub(super) fn set_run_limit(&mut self, limit: Option<f64>) {
        self.run_limit = limit;
    }

    /// By the task and all below it.
    pub fn spent(&self, id: TaskId) -> f64 {
        self.spending.get(&id).map_or(0.0, |it| it.spent)
    }

    pub fn limit(&self, id: TaskId) -> Option<f64> {
        if id == ROOT { self.run_limit } else { self.spending.get(&id)?.limit }
    }

    fn for_verifiers(&self, id: TaskId) -> f64 {
        self.spending.get(&id).map_or(0.0, |it| it.for_verifiers)
    }

    fn reserved(&self, id: TaskId) -> f64 {
        self.reserved.get(&id).map_or(0.0, |&(usd, _)| usd)
    }

    /// The tasks whose limits bind this one, its own first, with what each has not spent.
    fn limits(&self, id: TaskId, tree: &Tree) -> impl Iterator<Item = (TaskId, f64)> {
        tree.lineage(id).filter_map(|id| Some((id, self.limit(id)? - self.spent(id))))
    }

    /// What `payer` keeps from the task `id`, beyond running sessions: the budgets of the tasks beside it, and if
    /// asked, the parts for verifiers other than itself.
    fn kept(&self, payer: TaskId, id: TaskId, with_verifiers: bool, tree: &Tree) -> f64 {
        let others = self.keeping.iter().copied().filter(|&other| {
            let nearest = self.limits(tree[other].parent, tree).next().map_or(ROOT, |(nearest, _)| nearest);
            tree.is_within(tree[other].parent, payer)
                && tree.is_within(id, nearest)
                && tree.target(id) != Some(other)
        });
        let kept = |other: TaskId| {
            let Spending { spent, limit, is_set_aside, for_verifiers } = self.spending[other];
            let own = limit.filter(|_| is_set_aside && !tree.is_within(id, other));
            let own = own.map_or(0.0, |limit| limit - spent - self.reserved(other));
            own.max(if with_verifiers { for_verifiers } else { 0.0 })
        };
        others.map(kept).sum()
    }

    /// What the task and all below it can still spend, if there is a limit.
    pub fn left(&self, id: TaskId, tree: &Tree) -> Option<f64> {
        let left =
            self.limits(id, tree).map(|(payer, left)| (left - self.kept(payer, id, false, tree)).max(0.0));
        left.min_by(f64::total_cmp)
    }

    /// What each limit has for the task's next session. A verifier always has the part that was kept for it.
    fn rooms(&self, id: TaskId, tree: &Tree) -> impl Iterator<Item = (TaskId, f64)> {
        let own_part = tree.target(id).map_or(0.0, |target| self.for_verifiers(target));
        self.limits(id, tree).map(move |(payer, left)| {
            let unreserved = left - self.reserved(payer);
            (payer, (unreserved - self.kept(payer, id, true, tree)).max(own_part.min(unreserved)))
        })
    }

    /// The first task whose limit has nothing for this one's next session.
    pub(super) fn exhausted(&self, id: TaskId, tree: &Tree) -> Option<TaskId> {
        self.rooms(id, tree).find(|&(_, room)| room < DUST).map(|(payer, _)| payer)
    }

    pub(super) fn is_spent(&self, id: TaskId) -> bool {
        self.limit(id).is_some_and(|limit| limit - self.spent(id) < DUST)
    }

    /// Sets the task's `budget` aside, at its first session.
    pub(super) fn set_aside(&mut self, id: TaskId, tree: &Tree) {
        if let (Some(budget), None) = (tree.spec(id).budget, self.limit(id)) {
            let spending = self.spending.entry(id);
            (spending.limit, spending.is_set_aside) = (Some(spending.spent + budget), true);
            self.keeping.insert(id);
        }
    }

    /// The most that the session may spend: of each limit, an even share with those that may start beside it.
    pub(super) fn reserve(&mut self, spender: &Spender, tree: &Tree) -> Option<f64> {
        let id = spender.task;
        let own_part = tree.target(id).map_or(0.0, |target| self.for_verifiers(target));
        let pays_verifiers = |payer| spender.is_verified && tree.is_within(tree[id].parent, payer);
        let shares = self.rooms(id, tree).map(|(payer, room)| {
            let running = self.reserved.get(&payer).map_or(0, |&(_, count)| count);
            let below = self.unfinished_below.get(&payer).map_or(0, |below| below.saturating_sub(running));
            let least = SMALLEST_SHARE.max(own_part / spender.verifiers_left.max(1) as f64);
            let share = (room / below.min(spender.free).max(1) as f64).max(room.min(least));
            let with_verifiers = (share + self.for_verifiers(id)) / (1.0 + VERIFIERS_PART);
            if pays_verifiers(payer) { share.min(with_verifiers) } else { share }
        });
        let usd = shares.min_by(f64::total_cmp)?;
        if spender.is_verified && usd * VERIFIERS_PART > self.for_verifiers(id) {
            self.spending.entry(id).for_verifiers = usd * VERIFIERS_PART;
            self.keeping.insert(id);
        }
        self.add_reservation(id, usd, tree);
        Some(usd)
    }

    fn add_reservation(&mut self, id: TaskId, usd: f64, tree: &Tree) {
        for id in tree.lineage(id) {
            let (sum, count) = self.reserved.entry(id).or_default();
            (*sum, *count) = (*sum + usd, *count + 1);
        }
    }

    /// A session has ended: its reservation is free again, and its cost is spent.
    pub(super) fn settle(&mut self, id: TaskId, reservation: Option<f64>, cost: f64, tree: &Tree) {
        for id in tree.lineage(id) {
            if let Some((usd, (sum, count))) =
                reservation.and_then(|usd| Some((usd, self.reserved.remove(&id)?)))
            {
                self.reserved.extend((count > 1).then_some((id, (sum - usd, count - 1))));
            }
            if cost > 0.0 {
                self.spending.entry(id).spent += cost;
            }
        }
        if let Some(target) = tree.target(id).filter(|target| cost > 0.0 && self.keeping.contains(target)) {
            self.spending[target].for_verifiers = (self.for_verifiers(target) - cost).max(0.0);
        }
    }

    /// Follows the task's phase. What was kept for one that is over returns.
    pub(super) fn track(&mut self, id: TaskId, is_over: bool, tree: &Tree) {
        if is_over {
            self.release(id);
        }
        if if is_over { self.unfinished.remove(&id) } else { self.unfinished.insert(id) } {
            for above in tree.lineage(id).skip(1) {
                let count = self.unfinished_below.entry(above).or_default();
                *count = if is_over { *count - 1 } else { *count + 1 };
            }
        }
    }

    fn release(&mut self, id: TaskId) {
        if self.keeping.remove(&id) {
            (self.spending[id].is_set_aside, self.spending[id].for_verifiers) = (false, 0.0);
        }
    }

    pub(super) fn keeps_any(&self) -> bool {
        !self.keeping.is_empty()
    }

    /// For a run that would otherwise stop with money kept for tasks that cannot use it. Says whether there was any.
    pub(super) fn release_all(&mut self) -> bool {
        let keeping = self.keeping.clone();
        for &id in &keeping {
            self.release(id);
        }
        !keeping.is_empty()
    }

    /// The task's next session sets its `budget` aside again.
    pub(super) fn renew(&mut self, id: TaskId) {
        self.release(id);
        if self.spending.get(&id).is_some_and(|it| it.limit.is_some()) {
            self.spending[id].limit = None;
        }
    }
}
