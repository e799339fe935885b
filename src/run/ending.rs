//! Deciding, when nothing is running, whether the run waits, stops or is over.

use super::{Action, Cause, Halt, Job, Park, ROOT, RunStatus, State, TaskId, Tone, Wait, question_id};
use crate::text;

impl State {
    /// Starts no new job. The first cause stands.
    pub(super) fn halt(&mut self, cause: Cause, text: String) {
        if self.control.halt.is_none() {
            if !self.index.open_jobs.is_empty() && cause != Cause::Deadline {
                self.note(Tone::Plain, ROOT, format!("stopping once the running jobs have ended: {text}"));
            }
            self.control.halt = Some(Halt { cause, text });
        }
    }

    pub(super) fn conclude(&mut self) {
        // A person's session outlives the engine, and nobody knows when it will end.
        let leaving = self.control.halt.is_some() || self.agenda.winding;
        let outlives = |job: &Job| leaving && job.is_manual() && job.cancelled.is_none();
        if !self.agenda.errands.is_empty() || self.open_jobs().any(|(_, job)| !outlives(job)) {
            return;
        }
        if !self.agenda.gathering.is_empty() && !leaving {
            return;
        }
        if self.tasks[ROOT].phase.is_over() && self.agenda.refs.contains_key(&ROOT) {
            match &self.control.result_held {
                None => return self.finish(),
                Some(checkout) => {
                    let (branch, checkout) = (self.charter.result_branch(), checkout.display());
                    let text = format!(
                        "{branch} cannot move while {checkout} has it checked out; switch that to another branch"
                    );
                    self.halt(Cause::Person, text);
                }
            }
        }
        if self.control.halt.is_none() {
            self.consider_waits();
        }
        if let Some(Halt { cause, text }) = self.control.halt.clone() {
            match cause {
                Cause::Refused => self.exit(RunStatus::Failed, Tone::Attention, text),
                Cause::Asked => self.exit(RunStatus::Stopped, Tone::Plain, format!("stopped: {text}")),
                _ => self.exit(RunStatus::Stopped, Tone::Attention, format!("stopped: {text}")),
            }
        }
    }

    /// Halts the run, unless time or a person who is expected will get it going again.
    fn consider_waits(&mut self) {
        if self.agenda.winding {
            return self.halt_for_deadline();
        }
        let waits =
            self.agenda.ready.iter().filter_map(|&(_, id)| Some((id, self.wait(id)?))).collect::<Vec<_>>();
        let passes = |(_, wait): &(TaskId, Wait)| match wait {
            Wait::Parked(kind) => !self.is_parked_long(*kind),
            wait => matches!(wait, Wait::Andon | Wait::Disk),
        };
        if waits.iter().any(passes) || self.control.low_disk.is_some() && !self.agenda.starved.is_empty() {
            return;
        }
        let limits = self.settings().limits.clone();
        for (_, wait) in &waits {
            match *wait {
                Wait::Deadline => return self.wind_down(),
                Wait::Budget(purse) if purse != ROOT => return self.run_dry(purse),
                Wait::Budget(_) => {
                    let (spent, budget) = (self.tasks[ROOT].spent, limits.budget.unwrap_or_default());
                    let text = format!(
                        "${spent:.2} of the budget of ${budget:.2} is spent; resume with a higher --budget"
                    );
                    return self.halt(Cause::Budget, text);
                }
                Wait::Sessions => {
                    let limit = text::count(limits.max_sessions, "session");
                    return self.halt(
                        Cause::Sessions,
                        format!("the limit of {limit} is reached; resume with a higher --max-sessions"),
                    );
                }
                Wait::Parked(kind) => {
                    let Park { why, until, .. } = &self.control.parks[&kind];
                    let (wait, most) =
                        (text::span(until.duration_since(self.now)), text::span(limits.max_wait));
                    let text = format!(
                        "{kind}: {why}. The next try is in {wait}, and the run waits {most} in all at most"
                    );
                    return self.halt(Cause::Provider, text);
                }
                _ => {}
            }
        }
        match self.needed_from_person(&waits) {
            Some(_) if self.agenda.patient => {}
            Some(text) => self.halt(Cause::Person, text),
            None => self.halt(
                Cause::Machine,
                "nothing can go on, which is a bug in orchestrate; please report it".into(),
            ),
        }
    }

    fn needed_from_person(&self, waits: &[(TaskId, Wait)]) -> Option<String> {
        let waiting_for =
            |wanted: Wait| waits.iter().filter(move |(_, wait)| *wait == wanted).map(|&(id, _)| id);
        if waiting_for(Wait::Plan).next().is_some() {
            return Some("the plan needs your approval (orchestrate approve)".into());
        }
        let approvals =
            waiting_for(Wait::Approval).map(|id| format!("orchestrate approve {}", self.name(id)));
        let asked = self.open_questions().filter(|(_, question)| question.desk.is_none());
        let answers = asked.map(|(number, _)| format!("orchestrate answer {} TEXT", question_id(number)));
        let commands = approvals.chain(answers).collect::<Vec<_>>();
        (!commands.is_empty()).then(|| format!("all that is left needs you ({})", text::list(&commands, 5)))
    }

    fn finish(&mut self) {
        self.control.halt = None;
        match self.tasks[ROOT].setback.clone() {
            None => self.exit(
                RunStatus::Done,
                Tone::Good,
                format!("done: the result is {}", self.charter.result_branch()),
            ),
            Some(setback) => {
                self.exit(RunStatus::Failed, Tone::Attention, format!("failed: {}", setback.reason))
            }
        }
    }

    fn exit(&mut self, status: RunStatus, tone: Tone, text: String) {
        (self.control.status, self.control.ended) = (status, Some(self.now));
        self.agenda.since = None;
        self.note(tone, ROOT, text);
        self.act(Action::Exit);
    }
}
