//! Vetting a revision, whoever wrote it, and merging it into its scope's plan.

use std::collections::BTreeSet;

use super::checks::{self, Needed, have_results};
use super::effects::halt;
use super::failure::fail;
use super::{gates, planner, questions, tasks};
use crate::git::Oid;
use crate::handoff::{Defect, Verdict};
use crate::plan::{Context, Draft, Fault, Standing, TaskSpec};
use crate::run::event::Action;
use crate::run::model::*;
use crate::run::plans::Reviser;
use crate::run::state::State;
use crate::run::workflow::Workflow;
use crate::settings::Settings;
use crate::text;

/// The faults that a person's first plan would have in a run with these settings.
pub fn review_first_plan(draft: &Draft, settings: &Settings, grants: &BTreeSet<String>) -> Vec<Fault> {
    draft.review(&Context {
        grants: Some(grants),
        budget_left: settings.limits.budget,
        ..Workflow(settings).shape(0)
    })
}

pub fn review(state: &State, Proposal { scope, revision, source }: &Proposal) -> Vec<Fault> {
    let (tree, offered) = (&state.tree, state.settings().agents.all());
    let agents = offered.iter().map(|agent| agent.kind).collect::<Vec<_>>();
    let args = offered.iter().flat_map(|agent| agent.args.clone()).collect::<Vec<_>>();
    let below = state.questions.iter().filter(|(_, it)| it.task != *scope && tree.is_within(it.task, *scope));
    let (asked, grants) = (below.map(|(id, _)| id.to_string()).collect::<Vec<_>>(), state.grants(*scope));
    let existing =
        tree.planned(*scope).map(|id| (tree.spec(id).name.as_str(), (tree.spec(id), state.standing(id))));
    let delivered = tree.planned(*scope).filter(|&id| state.queue.has_delivered(id));
    let by_planner = matches!(source, Source::Planner { .. });
    let context = Context {
        existing: existing.collect(),
        partly_landed: delivered.map(|id| tree.spec(id).name.as_str()).collect(),
        grants: Some(&grants),
        budget_left: state.budget.left(*scope, tree),
        agents: by_planner.then_some(&agents),
        args: by_planner.then_some(&args),
        questions: asked.iter().map(String::as_str).collect(),
        ..state.workflow().shape(tree.depth(*scope))
    };
    let draft = Draft { plan: revision.plan.clone(), faults: revision.faults.clone(), notices: Vec::new() };
    let mut faults = draft.review(&context);
    let lacks_check = *scope == ROOT && state.checks.iter().next().is_none() && draft.plan.checks.is_empty();
    if by_planner && lacks_check && draft.plan.tasks.iter().any(|task| !task.read_only) {
        faults.push(Fault::new(
            "checks",
            "the run has no check yet; list the project's build and test commands",
        ));
    }
    faults
}

/// Takes or refuses the scope's oldest proposal, once its checks have been tried on the base.
pub fn vet(state: &mut State, scope: TaskId) {
    let oldest = state.plans.proposal(scope).filter(|_| scope != ROOT || state.jobs.of_scope(ROOT).is_none());
    let Some((key, proposal)) = oldest.map(|(key, proposal)| (key, proposal.clone())) else { return };
    let (mut faults, mut red, plan) = (review(state, &proposal), None, &proposal.revision.plan);
    if faults.is_empty() && scope == ROOT {
        // The person's checks are held against the first plan. A planner that has only asked has not written that yet.
        let only_asks =
            plan.tasks.is_empty() && (state.questions.is_asking(ROOT) || state.inbox[ROOT].answered);
        let is_first = state.plans[ROOT].phases == 0 && !only_asks;
        let persons =
            state.checks.iter().filter(|check| is_first && !check.expect_red).map(|it| it.command.clone());
        let (persons, known) = (persons.collect::<Vec<_>>(), state.checks.commands());
        let new = plan.checks.iter().filter(|check| !known.contains(check)).cloned().collect::<Vec<_>>();
        let unlisted = |all: &[String]| {
            all.iter().filter(|it| !plan.expect_red.contains(it)).cloned().collect::<Vec<_>>()
        };
        let (base, all) = (state.config.base.clone(), [&persons[..], &new].concat());
        let none = &Reference::default();
        if !have_results(
            state,
            ROOT,
            Needed { decisive: &unlisted(&all), ..Needed::all(Purpose::Scope, &base, &all, none) },
        ) {
            return;
        }
        let persons = if proposal.source == Source::File { all } else { persons };
        if let Some(red) = checks::red(state, &base.tree, &unlisted(&persons), none, "the base") {
            let hint =
                "Mend the command; or, if the goal is to make it pass, list it in the plan's `expectRed`";
            let known = match state.settings().known_failures {
                true => {
                    "--known-failures accepts only tests that are named: see `test_reports` in the manual"
                }
                false => {
                    "To accept the tests that are red already, and hold all the others, add --known-failures"
                }
            };
            let bare =
                "There is no `setup`, so nothing was installed for it; `orchestrate init` looks for one. ";
            let bare = if state.run.has_setup { "" } else { bare };
            halt(state, Cause::Refused.because(format!("{}. {bare}{hint}. {known}", red.reason)));
            return state.tasks.set_faults(ROOT, Vec::new(), Some(red));
        }
        red = checks::red(state, &base.tree, &unlisted(&new), none, "the base");
    }
    // A refused check is not the run's, so its result binds nobody. If it comes again, it runs again.
    let refused = plan.checks.iter().filter(|it| red.is_some() && !state.checks.commands().contains(it));
    state
        .checks
        .invalidate(refused.map(|it| (state.config.base.tree.clone(), it.clone())).collect::<Vec<_>>());
    let hint = "Correct it, or list it in `expectRed` if the goal is to make it pass";
    faults.extend(red.iter().map(|red| Fault::new("checks", format!("{}. {hint}", red.reason))));
    state.plans.withdraw(key);
    state.mark_dirty([scope]);
    if faults.is_empty() { take(state, proposal) } else { turn_down(state, proposal, &faults, red) }
}

pub fn turn_down(
    state: &mut State,
    Proposal { scope, source, .. }: Proposal,
    faults: &[Fault],
    red: Option<Rejection>,
) {
    let lines = faults.iter().map(Fault::to_string).collect::<Vec<_>>();
    match source {
        Source::File => {
            halt(state, Cause::Refused.because(format!("the plan has faults: {}", lines.join("; "))))
        }
        Source::Edit { before_approval } => {
            let text = format!("your edit of the plan was not taken: {}", text::list(&lines, 10));
            state.note(Tone::Attention, scope, &text);
            let run = state.run.edit();
            (run.bad_edit, run.approved) = (Some(text), run.approved && !before_approval);
        }
        Source::Planner { job, .. } => {
            let seen = state.jobs[job].session().map_or(0, |session| session.moves);
            let about = |fault: &Fault| state.tree.child(scope, fault.about.as_deref()?);
            let is_overtaken =
                faults.iter().all(|fault| about(fault).is_some_and(|task| state.tasks[task].moved > seen));
            let rejection = Rejection::new(text::list(&lines, 3));
            state.tasks.set_faults(scope, lines, red);
            match is_overtaken {
                true => state.note(Tone::Plain, scope, "events have overtaken the planner's answer"),
                false => fail(state, scope, Blame::Task(Retry::InvalidPlan), rejection),
            }
        }
    }
}

pub fn take(state: &mut State, Proposal { scope, revision, source }: Proposal) {
    let (Revision { mut plan, starts, .. }, approved) = (revision, state.run.approved);
    let by_planner = matches!(source, Source::Planner { .. });
    for answer in std::mem::take(&mut plan.answers) {
        // One that a person answered meanwhile keeps that answer, and one that has gone up is no longer the planner's.
        if let Ok(id) = state.questions.find(&answer.id)
            && (!by_planner || state.questions[id].assignee == Some(scope))
        {
            questions::answer(
                state,
                id,
                if by_planner { Author::Planner } else { Author::Person },
                answer.text,
            );
        }
    }
    for decision in std::mem::take(&mut plan.decisions) {
        let number = state.plans.decide(PlannerDecision { scope, at: state.now, decision: decision.clone() });
        state.note(Tone::Plain, scope, format!("decided D-{number}: {}", decision.decision));
    }
    let named = |state: &State, names: &[String]| {
        names.iter().filter_map(|it| state.tree.child(scope, it)).collect::<Vec<_>>()
    };
    for id in named(state, &plan.drop) {
        tasks::drop_task(state, id);
    }
    let published = std::mem::take(&mut plan.tasks).into_iter().filter_map(|spec| {
        let start = spec.starting_ref.as_ref().and_then(|name| starts.get(name)).cloned();
        publish(state, scope, spec, start, by_planner)
    });
    let (published, accepted) = (published.collect::<Vec<_>>(), named(state, &plan.accept));
    if scope == ROOT {
        let is_fixed = approved && source != (Source::Edit { before_approval: true });
        state.checks.add(&std::mem::take(&mut plan.checks), !by_planner, is_fixed);
        state.checks.expect_red(&plan.expect_red, &state.config.base.tree);
        state.run.edit().bad_edit.take_if(|_| !published.is_empty());
    }
    state.tree.link(scope);
    if plan.acceptance_criteria.iter().any(|it| !state.plans[scope].fields.acceptance_criteria.contains(it)) {
        tasks::void_verdicts(state, scope);
    }
    let by = if by_planner { Reviser::Planner { approved } } else { Reviser::Person };
    state.plans.revise(scope, plan, by, !published.is_empty(), &state.tree);
    for &id in &published {
        tasks::judge_again(state, id);
    }
    for id in accepted {
        accept(state, id);
    }
    state.mark_dirty(state.tree.edges(scope).children.clone());
    state.act(Action::ShowPlan(scope));
    if !published.is_empty() {
        let (count, names) = (text::count(published.len(), "task"), state.tree.names(&published));
        state.note(Tone::Plain, scope, format!("planned {count}: {names}"));
        if !approved {
            state.note(Tone::Attention, ROOT, "the plan needs your approval (orchestrate approve)");
        }
    }
    if let Source::Planner { job, close } = source {
        planner::answer_taken(state, job, close);
    }
}

/// Adds a task, or replaces the one of that name. Saying the same again changes nothing, unless the task had stopped.
fn publish(
    state: &mut State,
    scope: TaskId,
    mut spec: TaskSpec,
    start: Option<Oid>,
    by_planner: bool,
) -> Option<TaskId> {
    spec.read_only |= state.tree.spec(scope).read_only && spec.verifies.is_none();
    let Some(id) = state.tree.child(scope, &spec.name) else {
        return Some(tasks::add(state, scope, spec, start, None, !by_planner));
    };
    let (old, task) = (state.tree.spec(id), &state.tasks[id]);
    // Only a person can lift the need for a person.
    spec.needs_approval |= by_planner && old.needs_approval;
    if matches!(state.standing(id), Standing::Started | Standing::Landed)
        || spec == *old && !task.phase.is_over()
    {
        return None;
    }
    let has_new_start = spec.starting_ref != old.starting_ref;
    let keeps_scope = spec.kind == old.kind && task.scope().is_some_and(|scope| scope.from.is_some());
    let starts_anew = !keeps_scope && (has_new_start || spec.kind != old.kind || task.scope().is_some());
    if starts_anew {
        for child in state.tree.planned(id).collect::<Vec<_>>() {
            tasks::drop_task(state, child);
        }
    } else if has_new_start {
        state.tasks.edit_scope(id, |scope| scope.start = start.clone());
    }
    tasks::release_when_quiet(state, id);
    for judge in state.verifiers(id).chain([id]).collect::<Vec<_>>() {
        tasks::close_conversation(state, judge);
        state.tasks.edit_verifier(judge, |verifier| verifier.earlier = None);
    }
    state.tasks.replace(id, starts_anew.then(|| tasks::kind_of(&spec, start)));
    state.tree.replace(id, spec);
    tasks::renew(state, id);
    Some(id)
}

/// Takes a closed scope's tip as it is, and gives up the tasks that had not landed in it.
fn accept(state: &mut State, id: TaskId) {
    state.note(Tone::Plain, id, "accepted as it is");
    state.tasks.edit_scope(id, |scope| scope.accepted = true);
    state.tasks.restore(id, Retry::Conflict);
    // What a verifier has failed it for is not mended by that.
    for verifier in state
        .verifiers(id)
        .filter(|&it| state.verdict(it) == Some(Verdict::VerifierFailed))
        .collect::<Vec<_>>()
    {
        let text =
            state.tasks[verifier].rejection.as_ref().map_or("see its handoff", Rejection::quote).into();
        state.defects.report(verifier, Defect { is_serious: true, text });
    }
    let unwanted = state.unsettled(id).into_iter().chain(state.verifiers(id)).collect::<Vec<_>>();
    for task in unwanted {
        tasks::drop_task(state, task);
    }
    gates::enter(state, id, state.queue[id].tip.clone());
}
