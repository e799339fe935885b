//! The cheap gates, which a task's work passes before any verifier is paid.

use super::checks::{self, Needed, have_results};
use super::effects::git;
use super::failure::{count_fast_failure, refuse};
use super::tasks::{begin_verifying, land};
use crate::gate::Inspection;
use crate::git::{Oid, Rev};
use crate::handoff::Removal;
use crate::plan::{self, Lane};
use crate::run::event::GitOp;
use crate::run::locks::Clash;
use crate::run::model::*;
use crate::run::state::State;
use crate::text;

/// The gates, in order. The first that a task has not passed is called whenever the task is dirty, and in the end
/// calls [`pass`] or [`refuse`]. The journal has a task's passed gates by these names.
const GATES: [(&str, Gate); 4] =
    [(INSPECTION, inspect), (CHECKS, check), (RUN_CHECKS, run_checks), (MEASUREMENTS, measure)];
const INSPECTION: &str = "inspection";
const CHECKS: &str = "checks";
const RUN_CHECKS: &str = "run-checks";
const MEASUREMENTS: &str = "measurements";
type Gate = fn(&mut State, TaskId, &Rev);

/// How many paths a refusal names.
const NAMED: usize = 20;

const NOTHING_CHANGED: &str = "the handoff says `success`, but nothing was changed. See that the work is done; or, if \
                               none is needed, give the reason under `## No change`";

/// Sends a worker's snapshot or a closed scope's tip on its way to landing.
pub fn enter(state: &mut State, id: TaskId, work: Rev) {
    state.tasks.edit_evidence(id, |evidence| evidence.measured.clear());
    if state.tree.spec(id).read_only {
        state.backoff.session_worked(state.tree.role(id));
        land(state, id, state.tip_above(id).commit.clone());
    } else if state.tasks[id].replay_from().is_some() {
        state.tasks.wait(id, work, None);
    } else if state.tasks[id].is_accepted() {
        state.tasks.enqueue(id, work, None);
    } else {
        // The root's changes were inspected as each of its tasks landed.
        state.tasks.check(id, work, Vec::from_iter((id == ROOT).then(|| INSPECTION.into())));
    }
}

/// Adds to what the task's earlier handoffs declared, or with none takes that back. Its verifiers must see each.
pub fn declare(state: &mut State, id: TaskId, removals: &[Removal]) {
    let known = state.tasks[id].evidence().map(|it| it.removals.clone()).unwrap_or_default();
    let new = removals.iter().filter(|it| !known.contains(it)).cloned().collect::<Vec<_>>();
    for verifier in state.verifiers(id).filter(|_| !new.is_empty()).collect::<Vec<_>>() {
        state.tasks.judge_again(verifier, None);
    }
    state
        .tasks
        .edit_evidence(id, |it| it.removals = if removals.is_empty() { new } else { [known, new].concat() });
}

/// For work that has got more checks since it passed the gates.
pub fn check_again(state: &mut State, id: TaskId, work: Rev) {
    let others = GATES.into_iter().map(|(name, _)| name.to_owned()).filter(|name| name != CHECKS);
    state.tasks.check(id, work, others.collect());
}

pub fn advance(state: &mut State, id: TaskId, work: &Rev, passed: &[String]) {
    match GATES.into_iter().find(|(name, _)| passed.iter().all(|passed| passed != name)) {
        Some((_, gate)) => gate(state, id, work),
        None => begin_verifying(state, id, work.clone()),
    }
}

fn pass(state: &mut State, id: TaskId, gate: &str) {
    if let Phase::Checking { work, passed } = state.tasks[id].phase.clone() {
        state.tasks.check(id, work, [passed, vec![gate.into()]].concat());
    }
}

fn inspect(state: &mut State, id: TaskId, work: &Rev) {
    git(
        state,
        GitOp::Inspect { task: id, against: inspected_against(state, id), commit: work.commit.clone() },
    );
}

/// The commits whose changes are not the task's own. A session may ask before its work has been replayed.
pub fn inspected_against(state: &State, id: TaskId) -> Vec<Oid> {
    let carried = state.tasks[id].worker().and_then(|worker| worker.carries.clone());
    let start = state.tasks[id].replay_from().unwrap_or(&state.tip_above(id).commit);
    [start.clone()].into_iter().chain(carried).collect()
}

pub fn inspected(state: &mut State, id: TaskId, commit: &Oid, inspection: Inspection, markers: Vec<String>) {
    let task = &state.tasks[id];
    if !matches!(&task.phase, Phase::Checking { work, .. } if work.commit == *commit) {
        return;
    }
    // Nothing more is said of work that its keeper refused: the very name of a file may be a secret.
    if let Some(worker) = task.worker().filter(|worker| !worker.refusals.is_empty()) {
        let rejection = Rejection::new(worker.refusals.join("; "));
        state.backoff.session_worked(state.tree.role(id));
        return refuse(state, id, rejection);
    }
    // A planner whose scope has landed work has changed something, even if the parent has come by the same.
    let is_work = |id: TaskId| state.tasks[id].verifier().is_none() && !state.tree.spec(id).read_only;
    let is_excused = task.evidence().is_some_and(|evidence| evidence.no_change)
        || task.worker().is_some_and(|worker| worker.carries.is_some())
        || state.tree.planned(id).any(|child| state.tasks[child].phase.is_landed() && is_work(child));
    if inspection.changes.is_empty() && !is_excused {
        let session = task.handoff.map(JobOutput::job);
        refuse(state, id, Rejection::new(NOTHING_CHANGED));
        if let Some(job) = session {
            count_fast_failure(state, job, "it changed nothing");
        }
        return;
    }
    let faults = inspection_faults(state, id, &inspection, &markers);
    state.backoff.session_worked(state.tree.role(id));
    state.tasks.edit_worker(id, |worker| worker.conflicted = markers.into_iter().collect());
    state.tasks.edit_evidence(id, |it| {
        (it.changed_tests, it.changed_protected) = (inspection.tests, inspection.protected)
    });
    if faults.is_empty() {
        pass(state, id, INSPECTION)
    } else {
        refuse(state, id, Rejection::new(faults.join("; ")))
    }
}

/// The changes that the task's own lane, or that of a planner above it, does not allow, and the markers.
pub fn inspection_faults(
    state: &State,
    id: TaskId,
    inspection: &Inspection,
    markers: &[String],
) -> Vec<String> {
    let tree = &state.tree;
    let bounds = || tree.lineage(id).filter(|&id| id != ROOT);
    let outside = bounds().filter_map(|bound| {
        let lane = Lane::new(tree.spec(bound), &state.plans.shared_paths(tree[bound].parent, tree));
        let whose =
            if bound == id { "the task's lane".into() } else { format!("the lane of {}", tree.name(bound)) };
        naming(
            &format!("these paths are outside {whose}, so undo their changes:"),
            &lane.strays(&inspection.changes),
        )
    });
    let is_unnamed = |path: &&String| bounds().any(|bound| !plan::names_exactly(tree.spec(bound), path));
    let with_keys = |path: &String| match inspection.keys.get(path) {
        Some(keys) => format!("{path} (only {})", text::list(keys, NAMED)),
        None => path.clone(),
    };
    let protected = inspection.protected.iter().filter(is_unnamed).map(with_keys).collect::<Vec<_>>();
    let protected = naming("these paths are protected, so undo their changes:", &protected).map(|fault| {
        format!("{fault}. If the task needs them, hand off `blocked`: only a plan that names each in `pathsAllowed` lifts that")
    });
    outside.chain(protected).chain(naming("conflict markers are left in", markers)).collect()
}

fn naming(fault: &str, paths: &[impl AsRef<str>]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{fault} {}", text::list(paths, NAMED)))
}

fn check(state: &mut State, id: TaskId, work: &Rev) {
    if let Some(clash) = state.clash(id) {
        if matches!(clash, Clash::Resource(..)) {
            state.locks.release_all_but_lane(id);
        }
        return state.locks.wait(id);
    }
    state.locks.take(state.lock_request(id));
    let commands = state.own_checks(id);
    let (reference, place) = match id {
        ROOT => (state.last_reference(), "the result"),
        _ => (state.reference(id, start_of(state, id).filter(|_| !commands.is_empty())), "the task's commit"),
    };
    if have_results(state, id, Needed::all(Purpose::Task, work, &commands, &reference)) {
        match checks::red(state, &work.tree, &commands, &reference, place) {
            Some(rejection) => refuse(state, id, rejection),
            None => pass(state, id, CHECKS),
        }
    }
}

/// The commit that a worker built on, to whose tests its own commit is held.
fn start_of(state: &State, id: TaskId) -> Option<&Rev> {
    let from = state.tasks[id].worker()?.from.as_ref()?;
    let mut known = [state.tip_above(id)].into_iter().chain(state.jobs.values().rev().map(|job| &job.rev));
    known.find(|rev| rev.commit == *from)
}

/// No verifier is paid for red work. A scope's tip has had these checks in its own queue.
fn run_checks(state: &mut State, id: TaskId, work: &Rev) {
    if state.tasks[id].worker().is_none()
        || !state.will_be_verified(id)
        || state.checks.iter().next().is_none()
    {
        return pass(state, id, RUN_CHECKS);
    }
    let (scope, start, commands) = (state.tree[id].parent, start_of(state, id), state.checks.commands());
    // The task is not blamed for what was red at its start, and is only asked to make that no worse.
    let binds =
        |check: &&Check| match start.and_then(|start| state.checks.result(&start.tree, &check.command)) {
            Some(result) => result.passed || state.leeway(scope, &check.command).allows_red(),
            None => start.is_none() && !check.expect_red && state.queue[scope].green.contains(&check.command),
        };
    let decisive = state.checks.iter().filter(binds).map(|it| it.command.clone()).collect::<Vec<_>>();
    let reference = Reference { may_stay_red: true, ..state.reference(id, start) };
    let is_behind = start != Some(state.tip_above(id));
    if have_results(
        state,
        id,
        Needed { decisive: &decisive, ..Needed::all(Purpose::Scope, work, &commands, &reference) },
    ) {
        match checks::red(state, &work.tree, &decisive, &reference, "the task's commit") {
            Some(rejection) => {
                state.tasks.edit_worker(id, |worker| worker.catch_up |= is_behind);
                refuse(state, id, rejection);
            }
            None => pass(state, id, RUN_CHECKS),
        }
    }
}

fn measure(state: &mut State, id: TaskId, work: &Rev) {
    let commands = state.tree.spec(id).measurements.iter().map(|it| it.command.clone()).collect::<Vec<_>>();
    if commands.is_empty() {
        return pass(state, id, MEASUREMENTS);
    }
    let freshness = if state.backoff.is_cleared(id, &work.tree) { Freshness::Fresh } else { Freshness::Warm };
    checks::run(state, id, Purpose::Measure, work, commands, freshness);
}

/// Each of `findings` is a line of evidence or a refusal. `outputs` are those of the commands that failed.
pub fn measured(
    state: &mut State,
    id: TaskId,
    findings: Vec<Result<String, String>>,
    outputs: Vec<JobOutput>,
) {
    let refusals = findings.iter().filter_map(|finding| finding.clone().err()).collect::<Vec<_>>();
    if !refusals.is_empty() {
        return refuse(state, id, Rejection::new(refusals.join("; ")).showing(outputs));
    }
    state.tasks.edit_evidence(id, |evidence| evidence.measured = findings.into_iter().flatten().collect());
    pass(state, id, MEASUREMENTS);
}
