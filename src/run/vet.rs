//! Vetting a revision, whoever wrote it: its faults, and its checks on the base.

use std::collections::BTreeSet;

use super::{Cause, Phase, Proposal, Purpose, ROOT, Setback, Source, State, TaskId, Tone, question_id};
use crate::agent::Kind;
use crate::plan::{Context, Draft, Fault, Standing};
use crate::settings::{Mode, Settings};
use crate::text;

const IN_ROUNDS: &str = "in rounds mode every task is a worker, and Test and the Auditor judge each one";

/// The faults that a person's first plan would have in a run with these settings.
pub fn review_first_plan(draft: &Draft, settings: &Settings, grants: &BTreeSet<String>) -> Vec<Fault> {
    draft.review(&Context { grants: Some(grants), budget_left: settings.limits.budget, ..shape(settings, 0) })
}

/// Which types of task a plan at this depth may hold.
fn shape(settings: &Settings, depth: usize) -> Context<'static> {
    let rounds = (settings.mode == Mode::Rounds).then_some(IN_ROUNDS);
    let too_deep = settings.limits.max_depth.is_some_and(|most| depth >= most);
    let no_subplanners =
        rounds.or(too_deep.then_some("--max-depth allows no deeper subplanner; use workers"));
    Context { no_subplanners, no_verifiers: rounds, ..Context::default() }
}

impl State {
    pub fn allows_subplanners(&self, scope: TaskId) -> bool {
        shape(self.settings(), self.depth(scope)).no_subplanners.is_none()
    }

    pub fn standing(&self, id: TaskId) -> Standing {
        let task = &self.tasks[id];
        let has_tip = self.scopes.get(&id).is_some_and(|scope| task.from.as_ref() != Some(&scope.tip.commit));
        let is_early = self.scopes.get(&id).is_some_and(|scope| scope.early.is_some());
        let target_waits = self.target(id).is_some_and(|target| self.tasks[target].phase != Phase::Landed);
        match task.phase {
            Phase::Failed | Phase::Blocked if has_tip => Standing::Stranded,
            Phase::Pending | Phase::Asking | Phase::Failed | Phase::Blocked if !task.attached => {
                Standing::Open
            }
            Phase::Landed | Phase::Landing if !target_waits && !is_early => Standing::Landed,
            Phase::Dropped => Standing::Dropped,
            _ => Standing::Started,
        }
    }

    pub(super) fn review(&self, Proposal { scope, revision, source }: &Proposal) -> Vec<Fault> {
        let offered = self.settings().agents.all();
        let agents = offered.iter().map(|agent| agent.kind).collect::<Vec<Kind>>();
        let args = offered.iter().flat_map(|agent| agent.args.clone()).collect::<Vec<_>>();
        let by_planner = matches!(source, Source::Planner { .. });
        let within = self.questions.iter().filter(|(_, question)| self.is_within(question.task, *scope));
        let asked =
            within.filter(|(_, question)| question.task != *scope).map(|(&number, _)| question_id(number));
        let (asked, grants) = (asked.collect::<Vec<_>>(), self.grants(*scope));
        let existing = self
            .planned(*scope)
            .map(|id| (self.specs[id].name.as_str(), (&self.specs[id], self.standing(id))));
        let context = Context {
            existing: existing.collect(),
            grants: Some(&grants),
            budget_left: self.budget_left(*scope),
            agents: by_planner.then_some(&agents),
            args: by_planner.then_some(&args),
            questions: asked.iter().map(String::as_str).collect(),
            ..shape(self.settings(), self.depth(*scope))
        };
        let draft =
            Draft { plan: revision.plan.clone(), faults: revision.faults.clone(), notices: Vec::new() };
        let mut faults = draft.review(&context);
        let lacks_check = *scope == ROOT && self.control.checks.is_empty() && draft.plan.checks.is_empty();
        if by_planner && lacks_check && draft.plan.tasks.iter().any(|task| !task.read_only) {
            let message = "the run has no check yet; list the project's build and test commands";
            faults.push(Fault::new("checks", message));
        }
        faults
    }

    /// Takes or refuses the scope's oldest proposal, once its checks have been tried on the base.
    pub(super) fn vet(&mut self, scope: TaskId) {
        let oldest = self.proposals.iter().find(|(_, proposal)| proposal.scope == scope);
        let Some((&key, proposal)) = oldest.filter(|_| scope != ROOT || self.scopes[ROOT].job.is_none())
        else {
            return;
        };
        let (proposal, mut faults) = (proposal.clone(), self.review(proposal));
        let mut red = None;
        if faults.is_empty() && scope == ROOT {
            let plan = &proposal.revision.plan;
            let is_first = self.scopes[ROOT].revisions == 0;
            let (persons, known) = (if is_first { self.checks() } else { Vec::new() }, self.checks());
            let new = plan.checks.iter().filter(|check| !known.contains(check)).cloned().collect::<Vec<_>>();
            let unlisted = |checks: &[String]| {
                checks.iter().filter(|check| !plan.expect_red.contains(check)).cloned().collect::<Vec<_>>()
            };
            let (base, all) = (self.charter.base.clone(), [persons.clone(), new.clone()].concat());
            if !self.prove(ROOT, Purpose::Scope, &base, &all, &unlisted(&all)) {
                return;
            }
            let persons = if proposal.source == Source::File { all } else { persons };
            if let Some(setback) = self.red(&base.tree, &unlisted(&persons), "the base") {
                let hint =
                    "Mend the command; or, if the goal is to make it pass, list it in the plan's `expectRed`";
                self.halt(Cause::Refused, format!("{}. {hint}", setback.reason));
                self.tasks[ROOT].setback = Some(setback);
                return;
            }
            red = self.red(&base.tree, &unlisted(&new), "the base");
        }
        if let Some(red) = &red {
            let message = format!(
                "{}. Correct it, or list it in `expectRed` if the goal is to make it pass",
                red.reason
            );
            faults.push(Fault::new("checks", message));
        }
        self.proposals.remove(&key);
        self.stir(scope);
        if faults.is_empty() { self.take(proposal) } else { self.turn_down(proposal, &faults, red) }
    }

    pub(super) fn turn_down(
        &mut self,
        Proposal { scope, source, .. }: Proposal,
        faults: &[Fault],
        red: Option<Setback>,
    ) {
        let lines = faults.iter().map(Fault::to_string).collect::<Vec<_>>();
        match source {
            Source::File => self.halt(Cause::Refused, format!("the plan has faults: {}", lines.join("; "))),
            Source::Edit { before_approval } => {
                let text = format!("your edit of the plan was not taken: {}", text::list(&lines, 10));
                self.note(Tone::Attention, scope, &text);
                self.control.bad_edit = Some(text);
                self.control.approved &= !before_approval;
            }
            Source::Planner { job, .. } => {
                self.tasks[scope].setback = red;
                let about = |fault: &Fault| self.child(scope, fault.about.as_deref()?);
                if faults.iter().all(|fault| about(fault).is_some_and(|task| self.tasks[task].moved >= job)) {
                    self.note(Tone::Plain, scope, "events have overtaken the planner's answer");
                    self.scopes[scope].faults = lines;
                } else {
                    self.strike(scope, lines);
                }
            }
        }
    }

    pub(super) fn forget_proposals(&mut self, scope: TaskId) {
        let keys = self.proposals.iter().filter(|(_, proposal)| proposal.scope == scope).map(|(&key, _)| key);
        for key in keys.collect::<Vec<_>>() {
            self.proposals.remove(&key);
        }
    }
}
