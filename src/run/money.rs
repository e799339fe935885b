//! Budgets. The run has a purse, and so has each task with a `budget`. A session draws on every purse above it,
//! and what it may spend is set aside before it starts.

use super::{Phase, ROOT, Setback, State, TaskId};

/// Less than this buys nothing.
const DUST: f64 = 0.01;

/// Thinner shares than this would only start sessions that are cut off at their first reply.
const SMALLEST_SHARE: f64 = 0.25;

impl State {
    fn cap(&self, id: TaskId) -> Option<f64> {
        if id == ROOT { self.settings().limits.budget } else { self.tasks[id].purse }
    }

    /// The purses that the task draws on, its own first, with what each has not spent.
    fn purses(&self, id: TaskId) -> impl Iterator<Item = (TaskId, f64)> {
        self.lineage(id).filter_map(|id| Some((id, self.cap(id)? - self.tasks[id].spent)))
    }

    /// Set aside for the running sessions below a purse.
    fn reserved(&self, purse: TaskId) -> f64 {
        let below = self.open_jobs().filter(|(_, job)| self.is_within(job.task, purse));
        below.filter_map(|(_, job)| job.session()?.reservation).sum()
    }

    /// What a purse has promised to other tasks than `asking` and its planners, beyond their running sessions.
    fn earmarked(&self, purse: TaskId, asking: TaskId) -> f64 {
        let others = self.index.purses.iter().copied().filter(|&other| {
            let outer = self.purses(self.tasks[other].parent).next().map_or(ROOT, |(outer, _)| outer);
            self.is_within(other, purse) && !self.is_within(asking, other) && self.is_within(asking, outer)
        });
        let unspent = others.filter_map(|other| self.purses(other).next());
        unspent.map(|(other, left)| (left - self.reserved(other)).max(0.0)).sum()
    }

    /// What the task and all below it can still spend, if there is a limit.
    pub fn budget_left(&self, id: TaskId) -> Option<f64> {
        let left = self.purses(id).map(|(purse, left)| (left - self.earmarked(purse, id)).max(0.0));
        left.min_by(f64::total_cmp)
    }

    /// The first purse that has nothing for the task's next session.
    pub(super) fn empty_purse(&self, id: TaskId) -> Option<TaskId> {
        self.rooms(id).find(|&(_, room)| room < DUST).map(|(purse, _)| purse)
    }

    fn rooms(&self, id: TaskId) -> impl Iterator<Item = (TaskId, f64)> {
        self.purses(id)
            .map(move |(purse, left)| (purse, left - self.reserved(purse) - self.earmarked(purse, id)))
    }

    /// The most that the task's next session may spend: of each purse, an even share with those that may start beside it.
    pub(super) fn reservation(&self, id: TaskId) -> Option<f64> {
        let may_start =
            |&below: &TaskId| !self.tasks[below].phase.is_over() && self.tasks[below].job.is_none();
        let shares = self.rooms(id).map(|(purse, room)| {
            let takers =
                self.descendants(purse).into_iter().filter(may_start).take(self.free_places()).count();
            (room / takers.max(1) as f64).max(room.min(SMALLEST_SHARE))
        });
        shares.min_by(f64::total_cmp)
    }

    /// Sets a task's `budget` aside, at its first session.
    pub(super) fn open_purse(&mut self, id: TaskId) {
        if let (Some(budget), None) = (self.specs[id].budget, self.tasks[id].purse) {
            let budget = self.budget_left(id).map_or(budget, |left| left.min(budget));
            self.tasks[id].purse = Some(self.tasks[id].spent + budget);
            self.index.purses.insert(id);
        }
    }

    pub(super) fn charge(&mut self, id: TaskId, usd: f64) {
        if usd > 0.0 {
            for id in self.lineage(id).collect::<Vec<_>>() {
                self.tasks[id].spent += usd;
            }
        }
    }

    /// A task's own purse is empty. The run's is the person's to refill.
    pub(super) fn is_spent(&self, purse: TaskId) -> bool {
        purse != ROOT && self.purses(purse).next().is_some_and(|(_, left)| left < DUST)
    }

    /// Something in the task's subtree is running, or on its way to landing.
    pub(super) fn is_busy(&self, id: TaskId) -> bool {
        let task = &self.tasks[id];
        task.job.is_some() || task.phase.is_mechanical() || self.live(id).any(|child| self.is_busy(child))
    }

    pub(super) fn run_dry(&mut self, purse: TaskId) {
        let reason = format!("it has spent its budget (${:.2})", self.tasks[purse].spent);
        self.give_up(purse, Phase::Blocked, Setback::new(reason));
    }
}
