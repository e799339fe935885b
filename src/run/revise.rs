//! Vetting a revision, whoever wrote it, and merging it into its scope's plan.

use std::collections::BTreeSet;

use super::*;
use crate::agent::Kind;
use crate::plan::{Context, Draft, Fault, Plan, Standing, TaskSpec};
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

    fn review(&self, Proposal { scope, revision, source }: &Proposal) -> Vec<Fault> {
        let offered = self.settings().cast.all();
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
            let message = "the run has no check yet; list the project's build and test commands".into();
            faults.push(Fault { place: "checks".into(), message, about: None });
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
            faults.push(Fault { place: "checks".into(), message, about: None });
        }
        self.proposals.remove(&key);
        self.stir(scope);
        if faults.is_empty() { self.take(proposal) } else { self.turn_down(proposal, &faults, red) }
    }

    fn turn_down(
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

    fn take(&mut self, Proposal { scope, revision, source }: Proposal) {
        let Revision { mut plan, starts, .. } = revision;
        let by_planner = matches!(source, Source::Planner { .. });
        let author = if by_planner { Author::Planner } else { Author::Person };
        for answer in std::mem::take(&mut plan.answers) {
            // One that a person answered meanwhile keeps that answer, and one that has gone up is no longer the planner's.
            if let Ok(number) = self.open_question(&answer.id)
                && (!by_planner || self.questions[number].desk == Some(scope))
            {
                self.answer(number, author, answer.text);
            }
        }
        for decision in std::mem::take(&mut plan.decisions) {
            self.note(
                Tone::Plain,
                scope,
                format!("decided D-{}: {}", self.decisions.next_key(), decision.decision),
            );
            self.decisions.push(Ruling { scope, at: self.now, decision });
        }
        for id in plan.drop.iter().filter_map(|name| self.child(scope, name)).collect::<Vec<_>>() {
            self.drop_task(id);
        }
        let mut published = Vec::new();
        for spec in std::mem::take(&mut plan.tasks) {
            let start = spec.starting_ref.as_ref().and_then(|name| starts.get(name)).cloned();
            published.extend(self.publish(scope, spec, start, by_planner));
        }
        self.index_plan(scope);
        published.iter().for_each(|&id| self.judge_again(id));
        for id in plan.accept.iter().filter_map(|name| self.child(scope, name)).collect::<Vec<_>>() {
            self.accept(id);
        }
        self.keep_fields(scope, plan, !by_planner);
        self.scopes[scope].revisions += 1;
        self.stir_all(self.links(scope).children.clone());
        self.act(Action::ShowPlan(scope));
        if !published.is_empty() {
            self.scopes[scope].phases += 1;
            self.note(
                Tone::Plain,
                scope,
                format!("planned {}: {}", text::count(published.len(), "task"), self.names(&published)),
            );
            if !self.control.approved {
                self.note(Tone::Attention, ROOT, "the plan needs your approval (orchestrate approve)");
            }
        }
        if self.control.bad_edit.is_some() && scope == ROOT {
            self.control.bad_edit = None;
        }
        if let Source::Planner { job, close } = source {
            self.answer_taken(job, close);
        }
    }

    /// Adds a task, or replaces the one of that name. Saying the same again changes nothing, unless the task had stopped.
    fn publish(
        &mut self,
        scope: TaskId,
        mut spec: TaskSpec,
        start: Option<crate::git::Oid>,
        by_planner: bool,
    ) -> Option<TaskId> {
        spec.read_only |= self.specs[scope].read_only && spec.verifies.is_none();
        let Some(id) = self.child(scope, &spec.name) else {
            let task =
                Task { path: self.path_in(scope, &spec.name), parent: scope, start, ..Task::default() };
            return Some(self.add_task(task, spec));
        };
        // Only a person can lift the need for a person.
        spec.needs_approval |= by_planner && self.specs[id].needs_approval;
        let has_stopped = matches!(self.tasks[id].phase, Phase::Failed | Phase::Blocked | Phase::Dropped);
        if matches!(self.standing(id), Standing::Started | Standing::Landed)
            || spec == self.specs[id] && !has_stopped
        {
            return None;
        }
        let starts_anew =
            spec.starting_ref != self.specs[id].starting_ref || spec.kind != self.specs[id].kind;
        self.release_when_quiet(id);
        self.close_conversation(id);
        self.specs.insert(id, spec);
        let task = &mut self.tasks[id];
        (task.approved, task.announced, task.model_unknown) = (false, false, false);
        if starts_anew {
            (task.work, task.start, task.carries) = (None, start, None);
        }
        self.renew(id);
        Some(id)
    }

    /// Takes a closed scope's tip as it is, and gives up the tasks that had not landed in it.
    fn accept(&mut self, id: TaskId) {
        let unfinished =
            self.planned(id).filter(|&child| !self.tasks[child].phase.is_settled()).collect::<Vec<_>>();
        self.note(Tone::Plain, id, "accepted as it is");
        unfinished.into_iter().for_each(|child| self.drop_task(child));
        for verifier in self.verifiers(id).collect::<Vec<_>>() {
            self.drop_task(verifier);
        }
        (self.scopes[id].accepted, self.tasks[id].conflicts, self.tasks[id].unjudged) = (true, 0, false);
        self.enter_gates(id);
    }

    /// Keeps the fields of a revision that are about the whole scope.
    fn keep_fields(&mut self, scope: TaskId, mut plan: Plan, by_person: bool) {
        let is_free = !self.control.approved || self.scopes[scope].revisions == 0;
        if scope == ROOT {
            self.add_checks(std::mem::take(&mut plan.checks), &plan.expect_red, by_person);
        }
        let kept = &mut self.plans[scope];
        // What a person has approved is what the result is judged against, so a planner can only add to it.
        if scope == ROOT && !is_free && !by_person {
            plan.acceptance_criteria.retain(|criterion| !kept.acceptance_criteria.contains(criterion));
            kept.acceptance_criteria.append(&mut plan.acceptance_criteria);
        }
        kept.summary = plan.summary.or(kept.summary.take());
        let lists = [
            (&mut kept.acceptance_criteria, plan.acceptance_criteria),
            (&mut kept.unknowns, plan.unknowns),
            (&mut kept.shared_paths, plan.shared_paths),
            (&mut kept.checks, plan.checks),
        ];
        lists.into_iter().filter(|(_, new)| !new.is_empty()).for_each(|(kept, new)| *kept = new);
    }

    /// The ratchet starts at approval. Until then, a planner's checks can still be taken back.
    fn add_checks(&mut self, commands: Vec<String>, expect_red: &[String], by_person: bool) {
        let mut checks = self.control.checks.clone();
        if !self.control.approved && !commands.is_empty() {
            checks.retain(|check| check.by_person || commands.contains(&check.command));
        }
        for command in commands {
            if checks.iter().all(|check| check.command != command) {
                checks.push(Check { command, by_person, expect_red: false });
            }
        }
        for check in &mut checks {
            let began_red =
                self.result(&self.charter.base.tree, &check.command).is_some_and(|result| !result.passed);
            check.expect_red |= began_red && expect_red.contains(&check.command);
        }
        if checks != self.control.checks {
            self.control.checks = checks;
        }
    }

    /// A person has saved a scope's plan. What differs from the plan as it stands is their revision.
    pub(super) fn edited(&mut self, scope: TaskId, mut revision: Revision) {
        let plan = &mut revision.plan;
        // A file with a goal is the whole plan, so a task that is missing from it was deleted.
        if plan.goal.is_some() && revision.faults.is_empty() {
            let listed = plan.tasks.iter().map(|task| &task.name).collect::<BTreeSet<_>>();
            let unstarted = self
                .planned(scope)
                .filter(|&id| self.tasks[id].phase == Phase::Pending && self.tasks[id].began.is_none());
            let deleted = unstarted
                .map(|id| &self.specs[id].name)
                .filter(|name| !listed.contains(name) && !plan.drop.contains(name));
            let deleted = deleted.cloned().collect::<Vec<_>>();
            plan.drop.extend(deleted);
        }
        let is_same = |spec: &TaskSpec| {
            self.child(scope, &spec.name)
                .is_some_and(|id| self.specs[id] == *spec && self.tasks[id].phase != Phase::Dropped)
        };
        plan.tasks.retain(|spec| !is_same(spec));
        let changes_work = revision.faults.is_empty() && !(plan.tasks.is_empty() && plan.drop.is_empty());
        let source = Source::Edit { before_approval: !self.control.approved };
        let proposal = Proposal { scope, revision, source };
        let faults = match self.can_steer(scope) {
            Ok(()) => self.review(&proposal),
            Err(message) => vec![Fault { place: "plan".into(), message, about: None }],
        };
        if !faults.is_empty() {
            return self.turn_down(proposal, &faults, None);
        }
        if changes_work {
            self.reopen(scope);
            self.reopen_above(scope);
        }
        self.control.bad_edit = None;
        if self.tasks[scope].phase == Phase::Open {
            self.proposals.push(proposal);
            self.stir(scope);
        }
    }

    pub(super) fn forget_proposals(&mut self, scope: TaskId) {
        let keys = self.proposals.iter().filter(|(_, proposal)| proposal.scope == scope).map(|(&key, _)| key);
        for key in keys.collect::<Vec<_>>() {
            self.proposals.remove(&key);
        }
    }
}
