//! Telling a broken set-up from bad tasks, so that it does not use up every task's attempts.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Cause, End, JobId, Phase, State, TaskId};

/// This many sessions in a row that fail at once, over several tasks, point at the set-up and not at the tasks.
const MISFIRES: usize = 8;
const MISFIRING_TASKS: usize = 3;
const AT_ONCE: SignedDuration = SignedDuration::from_secs(30);

impl State {
    /// Counts a session that failed at once. A long row of them stops the run, and their tasks get the attempts back.
    pub(super) fn misfired(&mut self, job: JobId, reason: &str) {
        let (id, took) = (self.jobs[job].task, self.jobs[job].end.as_ref().map(End::took));
        let row = self.agenda.misfires.entry(self.role(id)).or_default();
        if took.is_some_and(|took| took < AT_ONCE) {
            row.push(id)
        } else {
            row.clear()
        }
        if row.len() < MISFIRES || row.iter().collect::<BTreeSet<_>>().len() < MISFIRING_TASKS {
            return;
        }
        // Those that fail while the run is stopping are refunded too, so the row stays.
        let refunds = if self.control.halt.is_some() { vec![id] } else { row.clone() };
        for id in refunds {
            let attempts = self.tasks[id].attempts;
            if self.role(id).plans() {
                self.scopes[id].strikes = 0;
                self.scopes[id].leaderless = None;
            }
            if self.tasks[id].phase == Phase::Failed && self.is_active(id) {
                self.revive(id);
            }
            self.tasks[id].attempts = attempts.saturating_sub(1);
        }
        self.halt(
            Cause::Machine,
            format!("{MISFIRES} sessions in a row failed at once, the last because {reason}"),
        );
    }

    /// A session of the task's role has done some good.
    pub(super) fn fired(&mut self, id: TaskId) {
        self.agenda.misfires.remove(&self.role(id));
    }
}
