//! Which jobs go to a cluster, and what their time in its queue means.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Cancel, Duty, Job, JobId, Phase, State, Tone};
use crate::settings::Executor;

impl State {
    /// Planners need their conversations and people their worktrees. A set-up alone only warms a slot here.
    pub fn is_remote(&self, job: &Job) -> bool {
        self.settings().executor == Executor::Slurm
            && match &job.duty {
                Duty::Session(session) => !session.role.plans() && !job.is_manual(),
                Duty::Checks { commands, .. } => !commands.is_empty(),
            }
    }

    /// The remote jobs that would not be issued now, and so must not begin if they are still queued.
    pub fn withheld(&self) -> BTreeSet<JobId> {
        let is_held = |id: JobId, job: &Job| {
            job.session().map(|session| session.agent.kind).is_some_and(|kind| {
                let is_parked = self.is_parked(kind) && self.control.parks[&kind].probe != Some(id);
                is_parked || self.control.andon.is_some() || self.is_too_late(job.task)
            })
        };
        let remote = self.open_jobs().filter(|(_, job)| self.is_remote(job));
        remote
            .filter(|&(id, job)| job.cancelled.is_some() || self.control.halt.is_some() || is_held(id, job))
            .map(|(id, _)| id)
            .collect()
    }

    /// When an open job began to run. `None` while it is queued.
    pub(super) fn running_since(&self, id: JobId) -> Option<Timestamp> {
        let job = &self.jobs[id];
        if self.is_remote(job) { self.agenda.placed.get(&id).copied() } else { Some(job.issued) }
    }

    /// The task is back where it was before the job was issued, and waits like any other.
    pub(super) fn withdrawn(&mut self, job: JobId) {
        let Job { task, cancelled, .. } = self.jobs[job];
        let is_wanted = self.jobs[job].session().is_some() && cancelled != Some(Cancel::Void);
        if is_wanted && self.tasks[task].phase == Phase::Running {
            self.note(Tone::Plain, task, "taken out of the cluster's queue");
            self.set_phase(task, Phase::Pending);
        }
    }
}
