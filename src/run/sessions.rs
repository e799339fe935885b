//! What the end of a session means for its task.

use super::{Action, Cancel, Cause, Job, JobId, Paper, Papers, Phase, Session, Setback, State, TaskId, Tone};
use crate::agent::ProviderError;
use crate::handoff::Status;
use crate::job::{Ending, Role, SessionOutcome};
use crate::text;

impl State {
    pub(super) fn session_ended(&mut self, job: JobId, outcome: SessionOutcome, papers: Papers) {
        let Job { task: id, cancelled, .. } = self.jobs[job];
        let Some(session) = self.jobs[job].session().cloned() else { return };
        self.keep_what_it_left(job, &session, &outcome);
        if cancelled == Some(Cancel::Void) {
            return;
        }
        self.take_questions(job, outcome.questions);
        let was_attached = self.jobs[job].is_manual() && self.tasks[id].attached;
        self.tasks[id].attached &= !was_attached;
        if !matches!(
            outcome.ending,
            Ending::Provider(ProviderError::Limit { .. } | ProviderError::Outage)
                | Ending::Cancelled
                | Ending::Lost
        ) {
            self.unpark(job, session.agent.kind);
        }
        let (limits, detail) = (self.settings().limits.clone(), &outcome.detail);
        let death = match outcome.ending {
            _ if outcome.unsaved.is_some() && session.role == Role::Worker => {
                "its work could not be saved".into()
            }
            Ending::Finished if was_attached && papers.handoff.is_none() => {
                return self.interrupt(id, "a person took over for a while, and may have changed the work");
            }
            Ending::Finished if !outcome.outbox_faults.is_empty() => outcome.outbox_faults.join("; "),
            Ending::Finished => return self.finished(job, papers, detail),
            Ending::Cancelled => return self.interrupt(id, "the run ended it early"),
            Ending::Lost => return self.interrupt(id, "it was lost to the machine"),
            Ending::Provider(ref trouble) if self.troubled(job, &session, trouble, detail) => return,
            Ending::Provider(_) | Ending::Crashed => with_detail("the session crashed", detail),
            Ending::TimedOut => format!("the session timed out after {}", text::span(limits.timeout)),
            Ending::Idle => format!("the session was idle for {}", text::span(limits.idle_timeout)),
        };
        self.died(job, death);
    }

    /// Records a session's cost, conversation and work, however it ended.
    fn keep_what_it_left(&mut self, job: JobId, session: &Session, outcome: &SessionOutcome) {
        let Job { task: id, slot, .. } = self.jobs[job];
        self.charge(id, outcome.usage.cost_usd);
        if let Some(conversation) = &outcome.conversation {
            self.keep_conversation(job, conversation.clone(), outcome.usage);
        }
        if let Some(used) = outcome.weekly_use.filter(|&used| used >= self.settings().limits.weekly_limit) {
            let (kind, percent) = (session.agent.kind, used * 100.0);
            self.halt(
                Cause::Provider,
                format!("{percent:.0}% of {kind}'s weekly allowance is used (see weekly_limit)"),
            );
        }
        if let Some(why) = outcome.unsaved.as_ref().filter(|_| self.is_remote(&self.jobs[job])) {
            self.note(Tone::Attention, id, format!("its work could not be saved, and is left there: {why}"));
        } else if let Some(why) = &outcome.unsaved {
            self.control.unsaved.insert(slot);
            let worktree = self.charter.home.worktree(slot);
            self.note(
                Tone::Attention,
                id,
                format!("its work could not be saved, and is left in {}: {why}", worktree.display()),
            );
        }
        if let (Role::Worker, Some(work)) = (session.role, &outcome.work) {
            let merged = self.jobs[job].merge.is_some();
            let task = &mut self.tasks[id];
            (task.work, task.start, task.catch_up) = (Some(work.clone()), None, task.catch_up && !merged);
            task.conflicted.extend(outcome.markers.iter().cloned());
        }
    }

    /// The task gets another session, and nothing is charged.
    pub(super) fn interrupt(&mut self, id: TaskId, why: &str) {
        self.note(Tone::Plain, id, format!("interrupted, with its work kept: {why}"));
        self.tasks[id].interrupted = Some(why.to_owned());
        if self.tasks[id].phase == Phase::Running {
            self.set_phase(id, Phase::Pending);
        }
    }

    fn finished(&mut self, job: JobId, papers: Papers, detail: &str) {
        let id = self.jobs[job].task;
        let must_wait = self.is_asking(id) || self.tasks[id].answered;
        self.tasks[id].interrupted = None;
        if papers.handoff.is_some() {
            self.tasks[id].handoff = Some(Paper::Handoff(job));
            self.act(Action::FileHandoff(job));
        }
        match (self.role(id), papers) {
            (role, papers)
                if role.plans() && (must_wait || papers.handoff.is_some() || papers.revision.is_some()) =>
            {
                self.planner_answered(job, papers);
            }
            (role, _) if role.plans() => {
                self.died(
                    job,
                    with_detail("the session wrote neither plan.json nor handoff.md to its outbox", detail),
                );
            }
            (_, papers) if must_wait => {
                let succeeded = papers.handoff.is_some_and(|handoff| handoff.status == Ok(Status::Success));
                self.tasks[id].setback = (!succeeded).then(|| Setback::new("it needs an answer to go on"));
                self.set_phase(id, Phase::Asking);
            }
            (Role::Verifier, Papers { handoff: Some(handoff), .. }) => self.judged(job, handoff),
            (_, Papers { handoff: Some(handoff), .. }) => self.handed_off(job, handoff),
            _ => self
                .died(job, with_detail("the session ended without writing handoff.md to its outbox", detail)),
        }
    }

    /// The session left nothing that counts, and that costs its task.
    fn died(&mut self, job: JobId, reason: String) {
        let id = self.jobs[job].task;
        self.act(Action::FileFailure(job, reason.clone()));
        (self.tasks[id].handoff, self.tasks[id].interrupted) = (Some(Paper::Failure(job)), None);
        if self.role(id).plans() {
            self.strike(id, vec![reason.clone()]);
        } else {
            // The next session must still hear why this one had been sent back.
            let earlier = self.tasks[id].setback.take().map(|setback| setback.evidence).unwrap_or_default();
            let earlier = earlier.into_iter().filter(|paper| !matches!(paper, Paper::Failure(_)));
            self.refuse(id, Setback::new(&reason).showing(earlier).showing([Paper::Failure(job)]));
        }
        self.misfired(job, &reason);
    }
}

pub(super) fn with_detail(what: &str, detail: &str) -> String {
    if detail.is_empty() { what.to_owned() } else { format!("{what} ({})", text::one_line(detail, 300)) }
}
