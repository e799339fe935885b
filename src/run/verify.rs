//! Verifiers: who judges a commit, in what order, and what a verdict binds.

use super::{Cause, JobId, Paper, Phase, ROOT, Reading, Setback, State, Task, TaskId, Tone};
use crate::git::Rev;
use crate::handoff::Verdict;
use crate::plan::{TaskSpec, TaskType};
use crate::settings::Verifiers;

impl State {
    /// A verdict is about one commit, so every verifier that has not passed this one starts afresh.
    pub(super) fn begin_verifying(&mut self, id: TaskId) {
        for verifier in self.verifiers(id).collect::<Vec<_>>() {
            let task = &self.tasks[verifier];
            if task.phase != Phase::Landed || task.work != self.tasks[id].work {
                self.reset_verifier(verifier);
            }
        }
        (self.tasks[id].unjudged, self.tasks[id].setback) = (false, None);
        self.set_phase(id, Phase::Verifying);
    }

    fn reset_verifier(&mut self, id: TaskId) {
        let task = &mut self.tasks[id];
        (task.attempts, task.verdict, task.setback) = (0, None, None);
        self.set_phase(id, Phase::Pending);
    }

    /// A verifier was added, renewed or dropped, so a target that is past judging may need it again.
    pub(super) fn judge_again(&mut self, verifier: TaskId) {
        let Some(target) = self.target(verifier) else { return };
        let is_waived = self.scopes.get(&target).is_some_and(|scope| scope.accepted || scope.early.is_some());
        let task = &self.tasks[target];
        if task.phase == Phase::Queued && !is_waived || task.phase == Phase::Blocked && task.unjudged {
            self.begin_verifying(target);
        }
    }

    pub(super) fn verify(&mut self, id: TaskId) {
        self.add_implicit_verifiers(id);
        if self.verifiers(id).all(|verifier| self.tasks[verifier].phase == Phase::Landed) {
            // A verifier that was added late may have brought checks of its own.
            let tree = self.work(id).tree;
            let is_checked = self
                .own_checks(id)
                .iter()
                .all(|check| self.result(&tree, check).is_some_and(|result| result.passed));
            return self.set_phase(id, if is_checked { Phase::Queued } else { Phase::Checking });
        }
        if self.next_verifier(id).is_none() {
            // What its verifiers wait for may be waiting for its lane.
            self.release_when_quiet(id);
        }
        self.stir_all(self.verifiers(id).collect::<Vec<_>>());
    }

    fn add_implicit_verifiers(&mut self, id: TaskId) {
        let (settings, path) = (self.settings(), &self.tasks[id].path);
        let wanted = settings.verifiers == Verifiers::Always && self.verifiers(id).next().is_none();
        let paths = match id {
            ROOT if wanted && settings.replan => vec!["_audit".to_owned()],
            ROOT => Vec::new(),
            _ if self.in_rounds() => vec![format!("{path}.test"), format!("{path}.auditor")],
            _ if wanted => vec![format!("{path}.verifier")],
            _ => Vec::new(),
        };
        for path in paths {
            match self.index.by_path.get(&path) {
                Some(&known) if self.tasks[known].phase == Phase::Dropped => self.reset_verifier(known),
                Some(_) => {}
                None => {
                    let scoped_goal =
                        format!("Verify {}", if id == ROOT { "the result" } else { self.name(id) });
                    let spec = TaskSpec {
                        name: path.clone(),
                        kind: TaskType::Verifier,
                        scoped_goal,
                        ..TaskSpec::default()
                    };
                    self.add_task(
                        Task { path, parent: self.tasks[id].parent, implicit: Some(id), ..Task::default() },
                        spec,
                    );
                }
            }
        }
    }

    /// They judge one at a time, so that a failure saves the cost of the rest.
    pub(super) fn next_verifier(&self, id: TaskId) -> Option<TaskId> {
        let in_phase = |phases: &'static [Phase]| {
            self.verifiers(id).filter(move |&id| phases.contains(&self.tasks[id].phase))
        };
        let under_way = in_phase(&[Phase::Running, Phase::Asking]).next();
        under_way.or_else(|| in_phase(&[Phase::Pending]).find(|&id| self.unmet(id).next().is_none()))
    }

    /// The commit for a verifier's session: its target's work, or the tip if that has landed.
    pub(super) fn begin_judging(&mut self, id: TaskId) -> Rev {
        let principal = self.principal(id);
        let rev = if principal == id {
            self.scopes[self.tasks[id].parent].tip.clone()
        } else {
            self.work(principal)
        };
        if self.tasks[id].work.as_ref() != Some(&rev) {
            (self.tasks[id].work, self.tasks[id].incomplete) = (Some(rev.clone()), 0);
        }
        rev
    }

    /// A verifier has finished with a handoff.
    pub(super) fn judged(&mut self, job: JobId, handoff: Reading) {
        let id = self.jobs[job].task;
        let verdict = match handoff.verdict {
            Ok(verdict) => verdict,
            Err(fault) => {
                let reason = format!("the handoff gives no verdict: {fault}");
                self.refuse(id, Setback::new(&reason));
                return self.misfired(job, &reason);
            }
        };
        self.fired(id);
        self.tasks[id].verdict = Some(verdict);
        let target = self.principal(id);
        let setback = Setback::new(verdict.to_string()).quoting(&handoff.gist).showing([Paper::Handoff(job)]);
        match verdict {
            Verdict::VerifierBlocked if self.persona(id) == Some("Auditor") && target != ROOT => {
                self.audit_incomplete(id, target, setback);
            }
            Verdict::VerifierBlocked => self.give_up(id, Phase::Blocked, setback),
            Verdict::VerifierFailed if target == id => self.give_up(id, Phase::Failed, setback),
            Verdict::VerifierFailed => {
                self.set_phase(id, Phase::Failed);
                self.tasks[id].setback = Some(setback.clone());
                self.refuse(target, setback);
            }
            _ if target == id => self.land(id, self.work(id).commit),
            _ => {
                self.note(Tone::Good, target, format!("verified: {verdict}"));
                self.tasks[id].setback = None;
                self.set_phase(id, Phase::Landed);
            }
        }
    }

    /// A verifier has given up without a verdict for or against its target.
    pub(super) fn unjudged(&mut self, target: TaskId, verifier: TaskId, why: Setback) {
        let reason = format!("its verifier {} could not judge it: {}", self.name(verifier), why.reason);
        let setback = Setback { reason, evidence: Vec::from_iter(self.tasks[verifier].handoff), ..why };
        if target == ROOT {
            return self.refuse(ROOT, setback);
        }
        self.give_up(target, Phase::Blocked, setback);
        self.tasks[target].unjudged = true;
    }

    /// In rounds, the Auditor found evidence missing. Test supplies it; the second time, a person is needed.
    fn audit_incomplete(&mut self, auditor: TaskId, target: TaskId, setback: Setback) {
        self.tasks[auditor].incomplete += 1;
        if self.tasks[auditor].incomplete >= 2 {
            let text = format!(
                "the Auditor has twice found the evidence for {} incomplete: {}",
                self.name(target),
                setback.reason
            );
            self.halt(Cause::Person, text);
        }
        self.note(Tone::Bad, target, format!("the audit is incomplete: {}", setback.reason));
        for verifier in self.verifiers(target).collect::<Vec<_>>() {
            self.reset_verifier(verifier);
            self.tasks[verifier].setback = (verifier != auditor).then(|| Setback {
                reason: format!("the Auditor needs more evidence: {}", setback.reason),
                ..setback.clone()
            });
        }
    }
}
