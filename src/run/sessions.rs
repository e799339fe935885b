//! What the end of a job means for its task.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::*;
use crate::agent::Trouble;
use crate::handoff::Status;
use crate::job::{Ending, Outcome, Role, SessionOutcome, Yield};
use crate::text;

/// This many sessions in a row that fail at once, over several tasks, point at the set-up and not at the tasks.
const MISFIRES: usize = 8;
const MISFIRING_TASKS: usize = 3;
const AT_ONCE: SignedDuration = SignedDuration::from_secs(30);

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
            Yield::Session(session) => self.session_ended(id, *session, papers),
            Yield::Checks(checks) => self.checks_ended(id, Ok(checks), papers),
            Yield::SetupFailed(output) => self.checks_ended(id, Err(output), papers),
            Yield::Withdrawn => return self.withdrawn(id),
            Yield::Broken(error) => return self.never_ran(id, &error),
            Yield::Interrupted => return self.never_ran(id, "a job was lost before it had a result"),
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

    fn session_ended(&mut self, job: JobId, outcome: SessionOutcome, papers: Papers) {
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
            Ending::Trouble(Trouble::Limit { .. } | Trouble::Outage) | Ending::Cancelled | Ending::Lost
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
            Ending::Trouble(ref trouble) if self.weather(job, &session, trouble, detail) => return,
            Ending::Trouble(_) | Ending::Crashed => with_detail("the session crashed", detail),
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

    /// Deals with trouble that is not the task's fault, and says whether this was such.
    fn weather(&mut self, job: JobId, session: &Session, trouble: &Trouble, detail: &str) -> bool {
        let (id, kind) = (self.jobs[job].task, session.agent.kind);
        let mut halt = |what: String| self.halt(Cause::Provider, with_detail(&what, detail));
        match trouble {
            Trouble::Login => halt(format!("{kind} has lost its login; log in again and resume")),
            Trouble::Credit => halt(format!("{kind}'s account has no credit; add some and resume")),
            Trouble::Limit { resets } => self.park(job, kind, "usage limit reached", *resets),
            Trouble::Outage => self.park(job, kind, "the provider is not answering", None),
            Trouble::Allowance => {}
            Trouble::Model => {
                let model = session.agent.model.clone().unwrap_or_default();
                self.forget_conversation(id);
                if self.specs[id].model.is_some()
                    && !std::mem::replace(&mut self.tasks[id].model_unknown, true)
                {
                    self.note(
                        Tone::Attention,
                        id,
                        format!("{kind} does not know the model `{model}`; using the role's"),
                    );
                } else {
                    self.halt(
                        Cause::Provider,
                        format!("{kind} does not know the model `{model}`; resume with --model"),
                    );
                }
            }
            Trouble::ContextFull | Trouble::ConversationLost => {
                self.forget_conversation(id);
                if session.continues.is_none() {
                    return false;
                }
            }
        }
        self.interrupt(id, trouble_word(trouble));
        true
    }

    /// The task gets another session, and nothing is charged.
    fn interrupt(&mut self, id: TaskId, why: &str) {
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

fn with_detail(what: &str, detail: &str) -> String {
    if detail.is_empty() { what.to_owned() } else { format!("{what} ({})", text::one_line(detail, 300)) }
}

fn trouble_word(trouble: &Trouble) -> &'static str {
    match trouble {
        Trouble::Limit { .. } => "usage limit",
        Trouble::Outage => "provider outage",
        Trouble::Login => "login lost",
        Trouble::Credit => "no credit",
        Trouble::Model => "unknown model",
        Trouble::ContextFull => "context full",
        Trouble::ConversationLost => "conversation lost",
        Trouble::Allowance => "allowance spent",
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
        Yield::Session(session) => session,
        Yield::Checks(checks) => {
            return end(true, if checks.iter().all(|check| check.passed) { "green" } else { "red" });
        }
        Yield::SetupFailed(_) => return end(false, "set-up failed"),
        Yield::Interrupted => return end(false, "interrupted"),
        Yield::Withdrawn => return end(false, "withdrawn"),
        Yield::Broken(_) => return end(false, "could not start"),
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
        Ending::Trouble(trouble) => trouble_word(trouble),
    };
    let turned_away = matches!(
        session.ending,
        Ending::Trouble(Trouble::Limit { .. } | Trouble::Outage | Trouble::Login | Trouble::Credit)
    );
    End {
        counted: !turned_away,
        usage: session.usage,
        work: session.work.as_ref().map(|work| work.commit.clone()),
        ..end(session.ending == Ending::Finished, result)
    }
}
