//! Turning a plan file that a person has saved into a revision.

use std::collections::BTreeSet;

use super::{Phase, Proposal, Revision, Source, State, TaskId, Tone};
use crate::plan::{Fault, Plan, TaskSpec};

impl State {
    /// A person has saved a scope's plan. What differs from the plan as it stands is their revision.
    pub(super) fn edited(&mut self, scope: TaskId, mut revision: Revision) {
        let plan = &mut revision.plan;
        // A file with a goal is the whole plan, and not a revision of it.
        if plan.goal.is_some() && revision.faults.is_empty() {
            let deleted = self.deleted(scope, plan);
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
            Err(message) => vec![Fault::new("plan", message)],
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

    /// The tasks that a person has taken out of the file. Their editor may have opened it before the latest revision.
    fn deleted(&mut self, scope: TaskId, plan: &Plan) -> Vec<String> {
        let listed = plan.tasks.iter().map(|task| &task.name).chain(&plan.drop);
        let listed = listed.filter_map(|name| self.child(scope, name)).collect::<BTreeSet<_>>();
        let first = self.planned(scope).next();
        let seen = listed.iter().chain(&first).map(|&id| self.tasks[id].revision).max();
        let missing =
            self.planned(scope).filter(|id| !listed.contains(id) && !self.tasks[*id].phase.is_settled());
        let (deleted, kept): (Vec<_>, Vec<_>) =
            missing.partition(|&id| self.tasks[id].began.is_none() && Some(self.tasks[id].revision) <= seen);
        if !kept.is_empty() {
            let text = format!(
                "kept, though not in your file: {}; `orchestrate drop` gives a task up",
                self.names(&kept)
            );
            self.note(Tone::Attention, scope, text);
        }
        deleted.into_iter().map(|id| self.specs[id].name.clone()).collect()
    }
}
