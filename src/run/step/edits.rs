//! Turning a plan file that a person has saved into a revision. All of it binds, or they are told what does not.

use std::collections::BTreeSet;

use super::requests::can_steer;
use super::revisions::{review, take, turn_down};
use super::tasks::{reopen, reopen_above};
use crate::plan::{Fault, Plan, TaskSpec};
use crate::run::model::*;
use crate::run::state::State;
use crate::text;

/// What differs from the plan as it stands is their revision.
pub fn edited(state: &mut State, scope: TaskId, mut revision: Revision) {
    let (plan, current) = (&mut revision.plan, state.plan(scope));
    // A file with a goal is the whole plan, and not a revision of it.
    let is_whole = plan.goal.is_some() && revision.faults.is_empty();
    if is_whole {
        let (deleted, mut kept) = missing_tasks(state, scope, plan);
        plan.drop.extend(deleted);
        let is_fixed = |check: &&Check| state.run.approved || check.by_person || plan.checks.is_empty();
        let fixed = state.checks.iter().filter(is_fixed).map(|check| &check.command);
        let fixed = fixed.filter(|it| scope == ROOT && !plan.checks.contains(it)).collect::<Vec<_>>();
        kept.extend(
            (!fixed.is_empty())
                .then(|| format!("{}; a check that you gave or approved stays", text::list(&fixed, 5))),
        );
        kept.extend((plan.goal != current.goal).then(|| "the goal; `orchestrate tell` can add to it".into()));
        if plan.base_branch.is_some() && plan.base_branch != state.config.base_branch {
            kept.push("the base branch; `orchestrate sync --onto` moves the result to another".into());
        }
        if plan.root_slug.is_some() && plan.root_slug != current.root_slug {
            kept.push("the run's name".into());
        }
        for line in kept {
            state.note(Tone::Attention, scope, format!("kept, though not in your file: {line}"));
        }
    }
    let is_same = |spec: &TaskSpec| {
        let known = state.tree.child(scope, &spec.name);
        known.is_some_and(|id| state.tree.spec(id) == spec && state.tasks[id].phase != Phase::Dropped)
    };
    plan.tasks.retain(|spec| !is_same(spec));
    let asks_more = |new: &[String], old: &[String]| new.iter().any(|it| !old.contains(it));
    let adds_check = asks_more(&plan.checks, &current.checks);
    let changes_work = !(plan.tasks.is_empty() && plan.drop.is_empty() && plan.accept.is_empty())
        || adds_check
        || asks_more(&plan.acceptance_criteria, &current.acceptance_criteria);
    let proposal =
        Proposal { scope, revision, source: Source::Edit { before_approval: !state.run.approved } };
    let faults = match can_steer(state, scope) {
        Ok(()) if state.tasks[scope].scope().is_some_and(|it| it.from.is_some()) => review(state, &proposal),
        refusal => {
            vec![Fault::new("plan", refusal.err().unwrap_or("its planner has yet to begin anew".into()))]
        }
    };
    if !faults.is_empty() {
        return turn_down(state, proposal, &faults, None);
    } else if is_whole && scope == ROOT && state.plans.has_waiting_edit() {
        state.note(Tone::Attention, ROOT, "your edit replaces the one whose checks were still being tried");
        state.plans.withdraw_if(|it| matches!(it.source, Source::Edit { .. }));
    }
    if changes_work {
        if state.tasks[scope].phase != Phase::Pending {
            reopen(state, scope);
        }
        reopen_above(state, scope);
    }
    state.run.edit().bad_edit = None;
    state.mark_dirty([scope]);
    // Only checks that are yet to be tried on the base make an edit wait.
    if scope == ROOT && changes_work && (adds_check || state.plans[ROOT].phases == 0) {
        state.plans.propose(proposal)
    } else {
        take(state, proposal)
    }
}

/// Of the tasks that are not in the file, the names of those to drop, and a line about the others. The person's
/// editor may have opened it before the latest revision.
fn missing_tasks(state: &State, scope: TaskId, plan: &Plan) -> (Vec<String>, Vec<String>) {
    let tree = &state.tree;
    let listed = plan.tasks.iter().map(|task| &task.name).chain(&plan.drop);
    let listed = listed.filter_map(|name| tree.child(scope, name)).collect::<BTreeSet<_>>();
    let seen = listed.iter().copied().chain(tree.planned(scope).next()).map(|id| tree[id].revision).max();
    let missing =
        tree.planned(scope).filter(|&id| state.tasks[id].phase != Phase::Dropped && !listed.contains(&id));
    let (deleted, kept): (Vec<_>, Vec<_>) =
        missing.partition(|&id| state.tasks[id].began.is_none() && Some(tree[id].revision) <= seen);
    let kept =
        (!kept.is_empty()).then(|| format!("{}; `orchestrate drop` gives a task up", tree.names(&kept)));
    (deleted.into_iter().map(|id| tree.spec(id).name.clone()).collect(), Vec::from_iter(kept))
}
