//! Each scope's plan beside its tasks, the revisions that wait to be vetted, and the planners' decisions.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;

use super::model::{Changes, PlannerDecision, Proposal, ROOT, Revision, ScopePlan, Source, TaskId};
use super::table::Table;
use super::tree::Tree;
use crate::plan::Plan;

#[derive(Debug)]
pub struct Plans {
    plans: Table<TaskId, ScopePlan>,
    proposals: Table<u32, Proposal>,
    decisions: Table<u32, PlannerDecision>,
    /// The checks and measurements of every task and subplanner, once each, and the same as a set.
    commands: Vec<String>,
    known: HashSet<String>,
}

impl Index<TaskId> for Plans {
    type Output = ScopePlan;

    fn index(&self, scope: TaskId) -> &ScopePlan {
        &self.plans[scope]
    }
}

impl Plans {
    pub(super) fn load(changes: &mut Changes, tree: &Tree) -> Self {
        let mut plans = Self {
            plans: Table::load(&mut changes.plans),
            proposals: Table::load(&mut changes.proposals),
            decisions: Table::load(&mut changes.decisions),
            commands: Vec::new(),
            known: HashSet::new(),
        };
        for scope in plans.scopes().collect::<Vec<_>>() {
            plans.index_commands(scope, tree);
        }
        plans
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.plans = self.plans.take_changes();
        (changes.proposals, changes.decisions) =
            (self.proposals.take_changes(), self.decisions.take_changes());
    }

    /// The scopes that have ever been opened.
    pub fn scopes(&self) -> impl Iterator<Item = TaskId> {
        self.plans.keys().copied()
    }

    pub fn get(&self, scope: TaskId) -> Option<&ScopePlan> {
        self.plans.get(&scope)
    }

    pub fn decisions(&self) -> &BTreeMap<u32, PlannerDecision> {
        &self.decisions
    }

    /// This list only grows, so a reader can go on from where it stopped.
    pub fn commands(&self) -> &[String] {
        &self.commands
    }

    /// The paths that are in the lane of every task of the scope.
    pub fn shared_paths(&self, scope: TaskId, tree: &Tree) -> Vec<String> {
        tree.lineage(scope).flat_map(|scope| self.plans[scope].fields.shared_paths.clone()).collect()
    }

    /// The plan says that its tasks are all there is.
    pub fn is_complete(&self, scope: TaskId) -> bool {
        self.get(scope).is_some_and(|plan| plan.fields.complete == Some(true))
    }

    pub(super) fn void_complete(&mut self, scope: TaskId) {
        self.plans[scope].fields.complete = None;
    }

    pub(super) fn open(&mut self, scope: TaskId) {
        self.plans.insert(scope, ScopePlan::default());
    }

    /// Keeps the fields of a revision that are about the whole scope. Its tasks are in the tree by now.
    pub(super) fn revise(
        &mut self,
        scope: TaskId,
        mut plan: Plan,
        by: Reviser,
        published: bool,
        tree: &Tree,
    ) {
        let ScopePlan { fields: kept, revisions, phases } = &mut self.plans[scope];
        // What a person has approved is what the result is judged against, so a planner can only add to it.
        if scope == ROOT && *revisions > 0 && by == (Reviser::Planner { approved: true }) {
            plan.acceptance_criteria.retain(|criterion| !kept.acceptance_criteria.contains(criterion));
            kept.acceptance_criteria.append(&mut plan.acceptance_criteria);
        }
        // A person's file with a goal is the whole plan, so a list that it lacks was taken out.
        let is_whole = by == Reviser::Person && plan.goal.is_some();
        kept.summary = plan.summary.or(kept.summary.take().filter(|_| !is_whole));
        kept.brief = plan.brief.or(kept.brief.take().filter(|_| !is_whole));
        kept.complete = plan.complete.or(kept.complete.filter(|_| !is_whole));
        let lists = [
            (&mut kept.acceptance_criteria, plan.acceptance_criteria),
            (&mut kept.unknowns, plan.unknowns),
            (&mut kept.shared_paths, plan.shared_paths),
            (&mut kept.checks, plan.checks),
        ];
        for (kept, new) in lists.into_iter().filter(|(_, new)| is_whole || !new.is_empty()) {
            *kept = new;
        }
        kept.complete = plan.complete.or(kept.complete.filter(|_| !published && !is_whole));
        (*revisions, *phases) = (*revisions + 1, *phases + u32::from(published));
        self.index_commands(scope, tree);
    }

    fn index_commands(&mut self, scope: TaskId, tree: &Tree) {
        let specs = tree.planned(scope).map(|id| tree.spec(id));
        let own =
            specs.flat_map(|spec| spec.checks.iter().chain(spec.measurements.iter().map(|it| &it.command)));
        let new = own.chain(&self.plans[scope].fields.checks).filter(|&it| self.known.insert(it.clone()));
        self.commands.extend(new.cloned());
    }

    /// Returns its number.
    pub(super) fn decide(&mut self, decision: PlannerDecision) -> u32 {
        self.decisions.push(decision)
    }

    pub(super) fn propose(&mut self, proposal: Proposal) {
        self.proposals.push(proposal);
    }

    /// The scope's oldest proposal, and its key.
    pub(super) fn proposal(&self, scope: TaskId) -> Option<(u32, &Proposal)> {
        self.proposals.iter().find(|(_, proposal)| proposal.scope == scope).map(|(&key, it)| (key, it))
    }

    pub fn has_waiting_edit(&self) -> bool {
        self.proposals.values().any(|proposal| matches!(proposal.source, Source::Edit { .. }))
    }

    /// An edit that waits may change this task of the root's. One from before the approval may change any.
    pub(super) fn is_being_edited(&self, path: &str) -> bool {
        self.proposals.values().any(|Proposal { source, revision: Revision { plan, .. }, .. }| {
            let mut names = plan.tasks.iter().map(|task| &task.name).chain(&plan.drop);
            matches!(source, Source::Edit { before_approval } if *before_approval || names.any(|it| it == path))
        })
    }

    /// A person has dropped the task since they saved the edits that wait.
    pub(super) fn strike_out(&mut self, path: &str) {
        for key in self.proposals.keys().copied().collect::<Vec<_>>() {
            if matches!(self.proposals[key].source, Source::Edit { .. }) {
                self.proposals[key].revision.plan.tasks.retain(|task| task.name != path);
            }
        }
    }

    pub(super) fn withdraw(&mut self, key: u32) {
        self.proposals.remove(&key);
    }

    pub(super) fn withdraw_if(&mut self, is_void: impl Fn(&Proposal) -> bool) {
        self.proposals.retain(|_, proposal| !is_void(proposal));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reviser {
    Person,
    Planner { approved: bool },
}
