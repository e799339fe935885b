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
        let is_fixed = |check: &&String| scope == ROOT && state.run.approved && !plan.checks.contains(check);
        let fixed = current.checks.iter().filter(is_fixed).collect::<Vec<_>>();
        kept.extend(
            (!fixed.is_empty())
                .then(|| format!("{}; an approved check cannot be removed", text::list(&fixed, 5))),
        );
        kept.extend((plan.goal != current.goal).then(|| "the goal; `orchestrate tell` can add to it".into()));
        kept.into_iter().for_each(|it| {
            state.note(Tone::Attention, scope, format!("kept, though not in your file: {it}"))
        });
    }
    let is_same = |spec: &TaskSpec| {
        let known = state.tree.child(scope, &spec.name);
        known.is_some_and(|id| state.tree.spec(id) == spec && state.tasks[id].phase != Phase::Dropped)
    };
    plan.tasks.retain(|spec| !is_same(spec));
    let asks_more = |new: &[String], old: &[String]| new.iter().any(|it| !old.contains(it));
    let changes_work = !(plan.tasks.is_empty() && plan.drop.is_empty() && plan.accept.is_empty())
        || asks_more(&plan.checks, &current.checks)
        || asks_more(&plan.acceptance_criteria, &current.acceptance_criteria);
    let proposal =
        Proposal { scope, revision, source: Source::Edit { before_approval: !state.run.approved } };
    let faults = can_steer(state, scope)
        .map_or_else(|why| vec![Fault::new("plan", why)], |()| review(state, &proposal));
    if !faults.is_empty() {
        return turn_down(state, proposal, &faults, None);
    }
    if changes_work {
        reopen(state, scope);
        reopen_above(state, scope);
    }
    state.run.edit().bad_edit = None;
    state.mark_dirty([scope]);
    if state.tasks[scope].phase == Phase::Open {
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
    let missing = state.unsettled(scope).into_iter().filter(|id| !listed.contains(id));
    let (deleted, kept): (Vec<_>, Vec<_>) =
        missing.partition(|&id| state.tasks[id].began.is_none() && Some(tree[id].revision) <= seen);
    let kept =
        (!kept.is_empty()).then(|| format!("{}; `orchestrate drop` gives a task up", tree.names(&kept)));
    (deleted.into_iter().map(|id| tree.spec(id).name.clone()).collect(), Vec::from_iter(kept))
}
