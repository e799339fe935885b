//! Merging a revision that has been vetted into its scope's plan.

use super::{
    Action, Author, Check, Phase, Proposal, ROOT, Revision, Ruling, Source, State, Task, TaskId, Tone,
};
use crate::git::Oid;
use crate::plan::{Plan, Standing, TaskSpec};
use crate::text;

impl State {
    pub(super) fn take(&mut self, Proposal { scope, revision, source }: Proposal) {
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
        let accepted = std::mem::take(&mut plan.accept);
        self.keep_fields(scope, plan, !by_planner);
        self.index_plan(scope);
        published.iter().for_each(|&id| self.judge_again(id));
        for id in accepted.iter().filter_map(|name| self.child(scope, name)).collect::<Vec<_>>() {
            self.accept(id);
        }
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
        start: Option<Oid>,
        by_planner: bool,
    ) -> Option<TaskId> {
        spec.read_only |= self.specs[scope].read_only && spec.verifies.is_none();
        let Some(id) = self.child(scope, &spec.name) else {
            let (path, revision) = (self.path_in(scope, &spec.name), self.scopes[scope].revisions);
            let task = Task { path, parent: scope, revision, start, ..Task::default() };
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
        let unfinished = self.unsettled(id);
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
}
