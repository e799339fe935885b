//! What must hold at every moment of every run, and at its end.

use std::collections::{BTreeMap, BTreeSet};

use orchestrate::job::Role;
use orchestrate::run::*;
use orchestrate::settings::Verifiers;

use crate::history::start_file;
use crate::world::World;

/// Checked as each job is issued.
pub fn may_start(world: &World, id: JobId) {
    let state = &world.state;
    let (job, limits) = (&state.jobs[id], &state.settings().limits);
    for (_, other) in state.jobs.open().filter(|&(other, _)| other != id) {
        assert!(other.slot != job.slot && other.port != job.port, "{} shares with {}", job.name, other.name);
    }
    for grant in &job.grants {
        let lists = |id| id == ROOT || state.tree.spec(id).grants.contains(grant);
        assert!(
            state.run.grants.contains(grant) && state.tree.lineage(job.task).all(lists),
            "{} holds too much",
            job.name
        );
    }
    // A person's own session is theirs to start.
    let by_agents = || state.jobs.open().map(|(_, job)| job).filter(|job| !job.is_manual());
    let mut holders = BTreeMap::new();
    for job in by_agents().filter(|job| uses_resources(state, job)) {
        let names = state.tree.lineage(job.task).flat_map(|id| &state.tree.spec(id).resources);
        for name in names.collect::<BTreeSet<_>>() {
            assert_eq!(holders.insert(name, &job.name), None, "{} shares {name}", job.name);
        }
    }
    if job.session().is_none() || job.is_manual() {
        return;
    }
    let unreplayed = state.tree.target(job.task).and_then(|target| state.tasks[target].replay_from());
    assert_eq!(unreplayed, None, "{} judges work that was never replayed", job.name);
    // People's sessions come on top of the limit.
    let by_people = state.jobs.values().filter(|job| job.is_manual()).count();
    assert!(
        (job.slot.number as usize) < 2 * limits.jobs + by_people,
        "{} takes one worktree too many",
        job.name
    );
    let sessions = by_agents().filter_map(Job::session).collect::<Vec<_>>();
    assert!(sessions.len() <= state.workflow().sessions_at_once(), "too many sessions at once");
    assert!(state.jobs.sessions_used() <= limits.max_sessions, "the session limit is passed");
    assert!(state.run.andon.is_none(), "a session started under the andon");
    assert!(limits.until.is_none_or(|until| world.now < until), "a session started after the deadline");
    assert!(
        limits.max_depth.is_none_or(|most| state.tree.depth(job.task) <= most + 1),
        "the tree is too deep"
    );
    assert!(
        state.run.approved || job.task == ROOT || state.tree.target(job.task) == Some(ROOT),
        "nobody approved the plan"
    );
    assert!(
        state.tasks[job.task].approval == Approval::Given || !state.tree.spec(job.task).needs_approval,
        "nobody approved {}",
        job.name
    );
    let reserved = sessions.iter().filter_map(|session| session.reservation).sum::<f64>();
    assert!(
        limits.budget.is_none_or(|budget| state.budget.spent(ROOT) + reserved <= budget + 1e-6),
        "the budget is passed"
    );
}

/// A job that is being ended was started under an earlier form of its task.
fn uses_resources(state: &State, job: &Job) -> bool {
    let plans = job.session().is_some() && state.tree.role(job.task).plans();
    job.is_own() && !plans && job.cancelled.is_none()
}

/// Checked whenever an engine leaves.
pub fn may_exit(world: &World) {
    let state = &world.state;
    assert!(state.jobs.open().all(|(_, job)| job.is_manual()), "the engine left a job behind");
    assert!(state.run.halt.as_ref().is_none_or(|halt| !halt.text.contains("bug")), "the run is stuck");
    for id in state.tree.ids() {
        let is_within = state.budget.limit(id).is_none_or(|limit| state.budget.spent(id) <= limit + 1e-6);
        assert!(is_within, "{} has overspent", state.tree.name(id));
    }
    if state.run.status == RunStatus::Done {
        done_means_landed(world);
    }
}

fn done_means_landed(world: &World) {
    let state = &world.state;
    let result = world.result_branch.as_ref().expect("there is no result branch");
    assert_eq!(*result, state.queue[ROOT].tip.commit);
    assert!(world.history.is_green(result) && world.proven.contains(&state.queue[ROOT].tip.tree));
    let is_fresh =
        |check: &Check| state.checks.result(&state.queue[ROOT].tip.tree, &check.command).unwrap().fresh;
    assert!(state.checks.iter().all(is_fresh), "the result was not checked from nothing");
    for id in world.history.files(result).keys().filter(|&&id| state.tasks.contains_key(&id)) {
        assert!(
            state.tasks[*id].phase.is_landed(),
            "{} is in the result, and never landed",
            state.tree.name(*id)
        );
    }
    for id in state
        .tree
        .ids()
        .filter(|&id| state.tree[id].implicit.is_none() && state.tasks[id].phase != Phase::Dropped)
    {
        let (name, spec, files) = (state.tree.name(id), state.tree.spec(id), world.history.files(result));
        assert!(state.tasks[id].phase.is_landed(), "{name} is neither landed nor dropped");
        assert!(state.tasks[id].scope().is_some() || !state.inbox[id].told, "{name} never saw its message");
        let start =
            spec.starting_ref.as_deref().filter(|_| !spec.read_only && !state.tasks[id].is_accepted());
        assert!(
            start.is_none_or(|start| files.contains_key(&start_file(start))),
            "{name} lost its startingRef"
        );
        if state.tree.role(id) != Role::Worker || spec.read_only {
            continue;
        }
        let work = state.work(id).unwrap();
        assert_eq!(files.get(&id), world.history.files(&work.commit).get(&id), "{name} is missing");
        let passed = |verifier: &Verifier| {
            verifier.verdict.is_some_and(|it| it.passes()) && verifier.judged.as_ref() == Some(work)
        };
        let was_judged =
            state.tree.edges(id).verifiers.iter().filter_map(|&it| state.tasks[it].verifier()).any(passed);
        assert!(was_judged || state.settings().verifiers == Verifiers::Planned, "{name} landed unverified");
    }
}
