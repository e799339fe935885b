//! Every limit on a run: how many second chances a task gets, and what keeps a session from starting.

use jiff::{SignedDuration, Timestamp};

use super::model::{Cause, Halt, ROOT, Retry, TaskId};
use super::state::State;
use crate::job::Role;
use crate::settings::Verifiers;
use crate::text;

/// A limit that the task's next session would pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Sessions,
    Deadline,
    /// The task whose money is spent, or kept for others.
    Budget(TaskId),
}

impl Limit {
    pub(super) fn reached(state: &State, id: TaskId) -> Option<Limit> {
        (state.jobs.sessions_used() >= state.settings().limits.max_sessions)
            .then_some(Limit::Sessions)
            .or_else(|| is_too_late(state, id).then_some(Limit::Deadline))
            .or_else(|| state.budget.exhausted(id, &state.tree).map(Limit::Budget))
    }

    /// For `status`, beside the task.
    pub(super) fn words(self) -> &'static str {
        match self {
            Limit::Sessions => "waits for a higher --max-sessions",
            Limit::Deadline => "would not finish by the deadline",
            Limit::Budget(_) => "waits for budget",
        }
    }

    /// How the run stops, once nothing else can go on.
    pub(super) fn halt(self, state: &State) -> Halt {
        let (limits, spent) = (&state.settings().limits, state.budget.spent(ROOT));
        let (sessions, budget) =
            (text::count(limits.max_sessions, "session"), limits.budget.unwrap_or_default());
        let (cause, text) = match self {
            Limit::Sessions => (
                Cause::Sessions,
                format!("the limit of {sessions} is reached; resume with a higher --max-sessions"),
            ),
            Limit::Deadline => {
                (Cause::Deadline, "the deadline has come; what was finished has landed".into())
            }
            Limit::Budget(_) => (
                Cause::Budget,
                format!("${spent:.2} of the budget of ${budget:.2} is spent; resume with a higher --budget"),
            ),
        };
        Halt { cause, text }
    }
}

impl State {
    /// How many retries of a kind the task may use. One failure more, and it is given up.
    pub fn retries(&self, id: TaskId, retry: Retry) -> u32 {
        match retry {
            Retry::Attempt => {
                self.tree.spec(id).max_attempts.unwrap_or(if id == ROOT { 4 } else { 3 }).max(1) - 1
            }
            Retry::Conflict | Retry::InvalidPlan => 3,
            Retry::NoProgress => 4,
            Retry::Incomplete => 1,
        }
    }
}

/// How many more sessions may start now.
pub(super) fn free_sessions(state: &State) -> usize {
    state.workflow().sessions_at_once().saturating_sub(state.jobs.running().0)
}

pub(super) fn may_start_checks(state: &State) -> bool {
    let (limits, run) = (&state.settings().limits, &state.run);
    run.halt.is_none()
        && run.low_disk.is_none()
        && state.jobs.running().1 < limits.check_jobs.unwrap_or(limits.jobs)
}

/// How many worktrees a pool of sessions may have: as many for idle conversations as for running ones.
pub(super) fn slots(state: &State) -> usize {
    2 * state.settings().limits.jobs
}

/// For `--until`: when sessions are ended, and when checks are.
pub(super) fn cutoffs(state: &State) -> Option<(Timestamp, Timestamp)> {
    let until = state.settings().limits.until?;
    let window = until.duration_since(state.runtime.since.unwrap_or(state.config.created));
    let to_stop = (window / 40).clamp(SignedDuration::from_secs(1), SignedDuration::from_secs(30));
    // Each level may have a batch under way, and then one more to check.
    let to_land = to_stop + state.jobs.pace(None) * 2 * (state.tree.deepest() as i32 + 1);
    Some((until - to_stop - to_land.min(window / 2), until - to_stop))
}

pub(super) fn is_too_late(state: &State, id: TaskId) -> bool {
    let pace = |role| state.jobs.pace(Some(role));
    let needed = match state.tree.role(id) {
        // A verifier is the last step of work that is already paid for, so it is always worth a try.
        Role::Verifier => SignedDuration::ZERO,
        Role::Worker if state.settings().verifiers == Verifiers::Always => {
            pace(Role::Worker) + pace(Role::Verifier)
        }
        role => pace(role),
    };
    state.runtime.winding || cutoffs(state).is_some_and(|(sessions, _)| state.now + needed >= sessions)
}
