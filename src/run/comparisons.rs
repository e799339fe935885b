//! What a check's result is held to. The tests stay in their files, so the engine is asked to compare them.

use super::model::{CheckResult, ComparisonRequest, ROOT, Reference, TaskId};
use super::state::State;
use crate::gate::{self, CheckRun, CheckRuns, Comparison, Leeway};
use crate::git::{Oid, Rev};
use crate::handoff::Removal;

impl State {
    /// What the task has declared, and each task that has landed below it.
    pub fn removals(&self, id: TaskId) -> Vec<(TaskId, &Removal)> {
        let own = self.tasks[id].evidence().into_iter().flat_map(|it| &it.removals).map(|it| (id, it));
        let is_in = |&id: &TaskId| self.tasks[id].phase.is_landed() || self.queue.has_delivered(id);
        own.chain(self.tree.planned(id).filter(is_in).flat_map(|id| self.removals(id))).collect()
    }

    /// For the task's work, on top of `tip`. Work that merges another scope's tip brings that scope's removals.
    pub fn reference(&self, id: TaskId, tip: Option<&Rev>) -> Reference {
        let carries = self.tasks[id].worker().is_some_and(|worker| worker.carries.is_some());
        let sources = self.tree.lineage(id).filter(|&source| source == id || carries);
        let removals = sources.flat_map(|id| self.removals(id)).map(|(_, it)| it.clone()).collect();
        let is_persons = self.tasks[id].relanding().is_some_and(|it| it.is_persons);
        let tip = tip.map(|tip| if is_persons { &self.config.base } else { tip });
        Reference { scope: self.tree[id].parent, tip: tip.cloned(), removals, may_stay_red: false }
    }

    /// For the whole result.
    pub fn last_reference(&self) -> Reference {
        self.reference(ROOT, Some(&self.config.base))
    }

    /// A check that a plan proposes for the run counts as the run's.
    pub fn leeway(&self, scope: TaskId, command: &String) -> Leeway {
        let check = self.checks.iter().find(|check| check.command == *command);
        let is_proposed =
            || self.plans.proposal(ROOT).is_some_and(|(_, it)| it.revision.plan.checks.contains(command));
        let began_red = || self.checks.result(&self.config.base.tree, command).is_some_and(|it| !it.passed);
        match check {
            Some(check) if check.expect_red && self.queue[scope].green.contains(command) => Leeway::None,
            Some(check) if check.expect_red => Leeway::ExpectRed,
            None if !is_proposed() => Leeway::OwnCheck,
            _ if self.settings().known_failures && began_red() => Leeway::KnownFailures,
            _ => Leeway::None,
        }
    }

    /// How the command's result on the tree stands, or else what the engine must compare. `None` if it has not run.
    pub fn comparison(
        &self,
        tree: &Oid,
        command: &String,
        reference: &Reference,
    ) -> Option<Result<Comparison, ComparisonRequest>> {
        let (result, leeway) = (self.checks.result(tree, command)?, self.leeway(reference.scope, command));
        let trees = [
            Some(&self.config.base.tree).filter(|_| leeway.allows_red()),
            reference.tip.as_ref().map(|tip| &tip.tree),
            Some(tree),
        ];
        let results = trees.map(|tree| self.checks.result(tree?, command));
        if result.runs.is_empty()
            || leeway != Leeway::ExpectRed && results.iter().flatten().all(|it| it.tests == 0)
        {
            let candidate =
                &[CheckRun { passed: result.passed, ending: result.ending.clone(), ..CheckRun::default() }];
            return Some(Ok(gate::compare(CheckRuns { base: &[], tip: &[], candidate }, &[], leeway)));
        }
        let runs = results.map(|it: Option<&CheckResult>| it.map(|it| it.runs.clone()).unwrap_or_default());
        let request = ComparisonRequest { runs, removals: reference.removals.clone(), leeway };
        Some(self.runtime.comparisons.get(&request).cloned().ok_or(request))
    }
}
