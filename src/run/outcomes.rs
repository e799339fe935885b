//! Taking in a job's outcome: closing its record, and passing it on to what the job was for.

use super::trouble::trouble_word;
use super::{Cancel, End, Job, JobId, Papers, State};
use crate::agent::ProviderError;
use crate::handoff::Status;
use crate::job::{Ending, JobResult, Outcome};

impl State {
    pub(super) fn job_ended(&mut self, id: JobId, outcome: Outcome, papers: Papers) {
        if self.jobs[id].end.is_some() {
            return;
        }
        let task = self.jobs[id].task;
        self.jobs[id].end = Some(end_of(&outcome, &papers));
        self.index_end(id);
        self.agenda.placed.remove(&id);
        if self.tasks[task].job == Some(id) {
            self.tasks[task].job = None;
        } else {
            self.scopes[task].job = None;
        }
        // Its verifiers may have waited for it to be quiet, and its target to let go of its claims.
        let kin = self.verifiers(task).chain(self.target(task)).chain([task, self.tasks[task].parent]);
        self.stir_all(kin.collect::<Vec<_>>());
        self.feed_starved();
        match outcome.result {
            JobResult::Session(session) => self.session_ended(id, *session, papers),
            JobResult::Checks(checks) => self.checks_ended(id, Ok(checks), papers),
            JobResult::SetupFailed(output) => self.checks_ended(id, Err(output), papers),
            JobResult::Withdrawn => return self.withdrawn(id),
            JobResult::Broken(error) => return self.never_ran(id, &error),
            JobResult::Interrupted => return self.never_ran(id, "a job was lost before it had a result"),
        }
        self.agenda.stumbles.remove(&task);
    }

    fn never_ran(&mut self, job: JobId, error: &str) {
        let Job { task, cancelled, .. } = self.jobs[job];
        if cancelled.is_none() {
            self.stumble(task, error);
        }
        if self.jobs[job].session().is_some() && cancelled != Some(Cancel::Void) {
            self.tasks[task].attached &= !self.jobs[job].is_manual();
            self.interrupt(task, "it could not start");
        }
    }
}

fn end_of(outcome: &Outcome, papers: &Papers) -> End {
    let Outcome { began, ended, .. } = *outcome;
    let end = |finished, result: &str| End {
        began,
        ended,
        finished,
        counted: false,
        usage: Default::default(),
        work: None,
        result: result.to_owned(),
    };
    let session = match &outcome.result {
        JobResult::Session(session) => session,
        JobResult::Checks(checks) => {
            return end(true, if checks.iter().all(|check| check.passed) { "green" } else { "red" });
        }
        JobResult::SetupFailed(_) => return end(false, "set-up failed"),
        JobResult::Interrupted => return end(false, "interrupted"),
        JobResult::Withdrawn => return end(false, "withdrawn"),
        JobResult::Broken(_) => return end(false, "could not start"),
    };
    let said = papers.handoff.as_ref().and_then(|handoff| {
        let status = handoff.status.as_ref().ok().map(Status::to_string);
        let failing = handoff.verdict.as_ref().ok().filter(|verdict| status.is_none() || !verdict.passes());
        failing.map(|verdict| verdict.to_string()).or(status)
    });
    let result = match &session.ending {
        Ending::Finished => {
            said.as_deref().unwrap_or(if papers.revision.is_some() { "planned" } else { "no handoff" })
        }
        Ending::Crashed => "crashed",
        Ending::TimedOut => "timed out",
        Ending::Idle => "idle",
        Ending::Cancelled => "ended early",
        Ending::Lost => "lost",
        Ending::Provider(trouble) => trouble_word(trouble),
    };
    let turned_away = matches!(
        session.ending,
        Ending::Provider(
            ProviderError::Limit { .. }
                | ProviderError::Outage
                | ProviderError::Login
                | ProviderError::Credit
        )
    );
    End {
        counted: !turned_away,
        usage: session.usage,
        work: session.work.as_ref().map(|work| work.commit.clone()),
        ..end(session.ending == Ending::Finished, result)
    }
}
