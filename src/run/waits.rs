//! Whether a task wants a session, and why it does not have one. The scheduler and `status` ask the same code.

use super::{Phase, ROOT, Source, State, TaskId};
use crate::agent::Kind;
use crate::job::Role;

/// What a task that wants a session waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Halted,
    /// The first plan's approval.
    Plan,
    /// Its own approval.
    Approval,
    /// A sibling with an overlapping lane, and where they overlap.
    Lane(TaskId, String),
    /// The holder, and the resource's name.
    Resource(TaskId, String),
    /// A sibling that is resolving a conflict.
    Turn(TaskId),
    /// The round before it.
    Round(TaskId),
    Sessions,
    Deadline,
    /// The task whose purse is empty, or reserved by others.
    Budget(TaskId),
    Andon,
    Disk,
    Parked(Kind),
}

impl State {
    /// The task would get a session now, if nothing made it [`State::wait`].
    pub(super) fn is_due(&self, id: TaskId) -> bool {
        let task = &self.tasks[id];
        let wants = match task.phase {
            Phase::Open => self.wants_wake(id),
            Phase::Pending => !task.attached && self.unmet(id).next().is_none() && self.has_turn(id),
            _ => false,
        };
        wants && self.is_quiet(id) && self.is_active(id)
    }

    /// The tasks that must land before this one starts.
    pub fn unmet(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        // A resource is held until landing, so its holder starts only when its verifiers will be able to.
        let holds =
            self.role(id) == Role::Worker && self.tasks[id].began.is_none() && !self.resources(id).is_empty();
        let through = self.verifiers(id).filter(move |_| holds).flat_map(|verifier| self.needs(verifier));
        let through = through.filter(move |&&need| self.target(need) != Some(id));
        self.needs(id).iter().rev().chain(through).copied().filter(move |&need| !self.is_met(need, id))
    }

    fn is_met(&self, need: TaskId, by: TaskId) -> bool {
        let landed = |id: TaskId| self.tasks[id].phase == Phase::Landed;
        landed(need)
            && self.target(need).is_none_or(|target| landed(target) || self.target(by) == Some(target))
    }

    /// A verifier's target is ready for it, and for no other.
    fn has_turn(&self, id: TaskId) -> bool {
        self.target(id).is_none_or(|target| match self.tasks[target].phase {
            Phase::Verifying => self.next_verifier(target) == Some(id) && self.is_quiet(target),
            phase => phase == Phase::Landed && self.tasks[id].implicit.is_none(),
        })
    }

    /// What keeps a due task from a session, other than the job limit. Those that need a person come first.
    pub fn wait(&self, id: TaskId) -> Option<Wait> {
        let (control, task) = (&self.control, &self.tasks[id]);
        let edit_pending =
            self.proposals.values().any(|p| p.source == Source::Edit { before_approval: true });
        let for_root = id == ROOT || task.implicit == Some(ROOT);
        let kind = self.agent(id).kind;
        let when = |holds: bool, wait| holds.then_some(wait);
        when(!for_root && (!control.approved || edit_pending), Wait::Plan)
            .or_else(|| when(self.specs[id].needs_approval && !task.approved, Wait::Approval))
            .or_else(|| when(control.halt.is_some(), Wait::Halted))
            .or_else(|| self.clash(self.principal(id)))
            .or_else(|| when(self.index.sessions >= self.settings().limits.max_sessions, Wait::Sessions))
            .or_else(|| when(self.is_too_late(id), Wait::Deadline))
            .or_else(|| self.empty_purse(id).map(Wait::Budget))
            .or_else(|| when(control.andon.is_some(), Wait::Andon))
            .or_else(|| when(control.low_disk.is_some(), Wait::Disk))
            .or_else(|| when(self.is_parked(kind), Wait::Parked(kind)))
    }

    /// The first plan is there, and waits for a person.
    pub fn awaits_approval(&self) -> bool {
        let root = &self.scopes[ROOT];
        let settled = self.tasks[ROOT].job.is_none() && root.urgent <= root.read && root.faults.is_empty();
        !self.control.approved
            && settled
            && self.tasks[ROOT].phase == Phase::Open
            && self.planned(ROOT).next().is_some()
    }

    /// The task needs a person's approval, and has not had it.
    pub fn lacks_approval(&self, id: TaskId) -> bool {
        self.specs[id].needs_approval && !self.tasks[id].approved && self.tasks[id].phase == Phase::Pending
    }
}
