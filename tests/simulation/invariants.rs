//! What must hold at every moment of every run, and at its end.

use std::collections::{BTreeMap, BTreeSet};

use orchestrate::job::Role;
use orchestrate::run::*;
use orchestrate::settings::Verifiers;

use crate::world::World;

/// Checked as each job is issued.
pub fn may_start(world: &World, id: JobId) {
    let state = &world.state;
    let (job, limits) = (&state.jobs[id], &state.settings().limits);
    for (_, other) in state.open_jobs().filter(|&(other, _)| other != id) {
        assert!(other.slot != job.slot && other.port != job.port, "{} shares with {}", job.name, other.name);
    }
    for grant in &job.grants {
        let lists = |id| id == ROOT || state.specs[id].grants.contains(grant);
        assert!(
            state.control.grants.contains(grant) && state.lineage(job.task).all(lists),
            "{} holds too much",
            job.name
        );
    }
    // A person's own session is theirs to start.
    let by_agents = || state.open_jobs().map(|(_, job)| job).filter(|job| !job.is_manual());
    let mut holders = BTreeMap::new();
    for job in by_agents().filter(|job| uses_resources(state, job)) {
        let names = state.lineage(job.task).flat_map(|id| &state.specs[id].resources);
        for name in names.collect::<BTreeSet<_>>() {
            assert_eq!(holders.insert(name, &job.name), None, "{} shares {name}", job.name);
        }
    }
    if job.session().is_none() || job.is_manual() {
        return;
    }
    let sessions = by_agents().filter_map(Job::session).collect::<Vec<_>>();
    assert!(sessions.len() <= state.settings().jobs(), "too many sessions at once");
    assert!(state.sessions_used() <= limits.max_sessions, "the session limit is passed");
    assert!(state.control.andon.is_none(), "a session started under the andon");
    assert!(limits.until.is_none_or(|until| world.now < until), "a session started after the deadline");
    assert!(limits.max_depth.is_none_or(|most| state.depth(job.task) <= most + 1), "the tree is too deep");
    assert!(
        state.control.approved || job.task == ROOT || state.target(job.task) == Some(ROOT),
        "nobody approved the plan"
    );
    assert!(
        state.tasks[job.task].approved || !state.specs[job.task].needs_approval,
        "nobody approved {}",
        job.name
    );
    let reserved = sessions.iter().filter_map(|session| session.reservation).sum::<f64>();
    assert!(
        limits.budget.is_none_or(|budget| state.tasks[ROOT].spent + reserved <= budget + 1e-6),
        "the budget is passed"
    );
}

/// A job that is being ended was started under an earlier form of its task.
fn uses_resources(state: &State, job: &Job) -> bool {
    let for_scope = matches!(job.duty, Duty::Checks { purpose: Purpose::Scope | Purpose::Probe, .. });
    let plans = job.session().is_some() && state.role(job.task).plans();
    !for_scope && !plans && job.cancelled.is_none()
}

/// Checked whenever an engine leaves.
pub fn may_exit(world: &World) {
    let state = &world.state;
    assert!(state.open_jobs().all(|(_, job)| job.is_manual()), "the engine left a job behind");
    assert!(state.control.halt.as_ref().is_none_or(|halt| !halt.text.contains("bug")), "the run is stuck");
    for task in state.tasks.values() {
        assert!(task.purse.is_none_or(|purse| task.spent <= purse + 1e-6), "{} has overspent", task.path);
    }
    if state.control.status == RunStatus::Done {
        done_means_landed(world);
    }
}

fn done_means_landed(world: &World) {
    let state = &world.state;
    let result = world.result_branch.as_ref().expect("there is no result branch");
    assert_eq!(*result, state.scopes[ROOT].tip.commit);
    assert!(world.history.is_green(result) && world.proven.contains(&state.scopes[ROOT].tip.tree));
    for (&id, task) in
        state.tasks.iter().filter(|(_, task)| task.implicit.is_none() && task.phase != Phase::Dropped)
    {
        assert_eq!(task.phase, Phase::Landed, "{} is neither landed nor dropped", task.path);
        if state.role(id) != Role::Worker || state.specs[id].read_only {
            continue;
        }
        let work = task.work.as_ref().unwrap();
        assert_eq!(
            world.history.files(result).get(&id),
            world.history.files(&work.commit).get(&id),
            "{} is missing",
            task.path
        );
        let passed = |verifier: TaskId| {
            let verifier = &state.tasks[verifier];
            verifier.verdict.is_some_and(|verdict| verdict.passes()) && verifier.work.as_ref() == Some(work)
        };
        let was_judged = state.tasks.keys().any(|&other| state.target(other) == Some(id) && passed(other));
        assert!(
            was_judged || state.settings().verifiers == Verifiers::Planned,
            "{} landed unverified",
            task.path
        );
    }
}
