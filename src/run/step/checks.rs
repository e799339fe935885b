//! Running checks. Each runs once for a tree. Before anyone is blamed for a red one, a control shows that the machine
//! can pass it, and then it runs once more, from nothing.

use super::effects::{git, issue};
use super::failure::fail;
use crate::gate::{Comparison, Leeway};
use crate::git::{Oid, Rev};
use crate::job::{CheckOutcome, Pool};
use crate::run::backoff::Control;
use crate::run::event::GitOp;
use crate::run::limits;
use crate::run::model::*;
use crate::run::state::State;
use crate::run::waits::Wait;
use crate::text;

/// The results that a task or a scope waits for.
#[derive(Clone, Copy)]
pub struct Needed<'a> {
    pub purpose: Purpose,
    pub rev: &'a Rev,
    pub commands: &'a [String],
    /// Those of them for which someone will be blamed if they are red.
    pub decisive: &'a [String],
    pub freshness: Freshness,
    pub reference: &'a Reference,
}

impl<'a> Needed<'a> {
    pub fn all(purpose: Purpose, rev: &'a Rev, commands: &'a [String], reference: &'a Reference) -> Self {
        Self { purpose, rev, commands, decisive: commands, freshness: Freshness::Warm, reference }
    }
}

/// Whether the results are there, and have been compared. If not, sees to it.
pub fn have_results(state: &mut State, id: TaskId, needed: Needed) -> bool {
    let Needed { purpose, rev, commands, decisive, freshness, reference } = needed;
    let (mut missing, mut requests, mut red, mut on_tip) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let lacks_tip =
        |it: &str| reference.tip.as_ref().is_some_and(|tip| state.checks.result(&tip.tree, it).is_none());
    for (_, command) in commands.iter().enumerate().filter(|&(at, it)| !commands[..at].contains(it)) {
        let is_stale =
            |it: &&CheckResult| !it.fresh && freshness > Freshness::Warm && (it.passed || it.tests > 0);
        let result = state.checks.result(&rev.tree, command).filter(|it| !is_stale(it));
        match result.zip(state.comparison(&rev.tree, command, reference)) {
            None => missing.push(command.clone()),
            Some((it, _)) if it.passed && it.tests > 0 && lacks_tip(command) => on_tip.push(command.clone()),
            Some((_, Err(request))) => requests.push(request),
            Some((_, Ok(it)))
                if !decisive.contains(command) || it.fault(reference.may_stay_red).is_none() => {}
            Some((result, _)) if result.is_unconfirmed() => red.push(command.clone()),
            Some((_, Ok(Comparison::Red { doubts_tip: true, .. }))) => on_tip.push(command.clone()),
            Some(_) => {}
        }
    }
    let failed = red.iter().filter(|it| !state.checks.passed(&rev.tree, it)).cloned().collect::<Vec<_>>();
    if !missing.is_empty() {
        run(state, id, purpose, rev, missing, freshness);
    } else if !requests.is_empty() {
        git(state, GitOp::Compare { task: id, requests });
    } else if !red.is_empty() {
        // A check that has passed nowhere else has only the set-up for its control.
        let mut controls = [Some(&failed[..]), None].into_iter().filter(|_| !failed.is_empty());
        if state.backoff.is_cleared(id, &rev.tree)
            || !controls.any(|red| call_for_control(state, id, purpose, &rev.tree, red))
        {
            run(state, id, purpose, rev, red, Freshness::Fresh);
        }
    } else if let Some(tip) = reference.tip.as_ref().filter(|_| !on_tip.is_empty()) {
        run(state, id, purpose, tip, on_tip, Freshness::Warm);
    } else {
        return true;
    }
    false
}

/// The refusal for those of `commands` that are known to be red on the tree, if any are.
pub fn red(
    state: &State,
    tree: &Oid,
    commands: &[String],
    reference: &Reference,
    place: &str,
) -> Option<Rejection> {
    let line = |command: &String| {
        let comparison = state.comparison(tree, command, reference)?.ok()?;
        let line = format!(
            "the check `{command}` failed on {place} ({})",
            comparison.fault(reference.may_stay_red)?
        );
        Some((line, state.checks.result(tree, command)?.output))
    };
    let (lines, outputs): (Vec<_>, Vec<_>) = commands.iter().filter_map(line).unzip();
    (!lines.is_empty()).then(|| Rejection::new(lines.join("; ")).showing(outputs))
}

/// The set-up and the person's checks on the base, before any agent is paid.
pub fn probe(state: &mut State) {
    run(state, ROOT, Purpose::Probe, &state.config.base.clone(), state.checks.commands(), Freshness::Fresh);
}

/// Issues the job, unless its owner has one or must wait.
pub fn run(
    state: &mut State,
    id: TaskId,
    purpose: Purpose,
    rev: &Rev,
    commands: Vec<String>,
    freshness: Freshness,
) {
    let (running, wait) = match purpose {
        Purpose::Probe | Purpose::Scope | Purpose::Setup => (state.jobs.of_scope(id), None),
        Purpose::Task | Purpose::Measure => (state.jobs.own(id), None),
        Purpose::Control => (state.jobs.control(id), Some(Wait::Control)),
    };
    if running.is_some() || state.machine_wait(id) != wait {
        return;
    } else if !limits::may_start_checks(state) {
        return state.runtime.unchecked.extend([id]);
    }
    let is_base = rev.tree == state.config.base.tree;
    if !commands.is_empty() || purpose == Purpose::Control {
        let (place, what) = (if is_base { "the base" } else { rev.commit.short() }, text::list(&commands, 3));
        let how = match (purpose, freshness) {
            (Purpose::Control, _) => ", as a control",
            (_, Freshness::Fresh) if !is_base => " from nothing",
            _ => "",
        };
        state.note(
            Tone::Plain,
            id,
            format!("checking {place}{how}: {}", if what.is_empty() { "the set-up" } else { &what }),
        );
    }
    // A probe of the set-up alone may as well warm the slot that the first session will get.
    let pool = if purpose == Purpose::Probe && commands.is_empty() { Pool::Work } else { Pool::Check };
    let slot = state.slots.assign(pool, usize::MAX, &state.jobs);
    let freshness = if is_base { freshness.max(Freshness::Fresh) } else { freshness };
    issue(state, id, JobKind::Checks { purpose, commands, freshness }, slot, rev.clone(), None);
}

/// Has the `red` commands, or else the set-up, tried where they have passed before: on the tip, and on the base. Says
/// whether there is such a commit.
pub fn call_for_control(
    state: &mut State,
    id: TaskId,
    purpose: Purpose,
    tree: &Oid,
    red: Option<&[String]>,
) -> bool {
    let tip =
        state.queue.get(id).filter(|_| purpose == Purpose::Scope).map_or(state.tip_above(id), |it| &it.tip);
    let reference = |rev: &Rev| {
        let was_green = |command: &String| {
            red.is_some_and(|red| red.contains(command)) && state.checks.passed(&rev.tree, command)
        };
        let commands = state.checks.commands().into_iter().filter(was_green).collect::<Vec<_>>();
        (rev.tree != *tree && (red.is_none() || !commands.is_empty())).then(|| (rev.clone(), commands))
    };
    let references = [tip, &state.config.base].into_iter().filter_map(reference).collect::<Vec<_>>();
    let is_possible = !references.is_empty();
    if is_possible && state.backoff.control(id).is_none_or(|control| control.passed) {
        state.backoff.set_control(id, Control { tree: tree.clone(), references, passed: false });
        state.mark_dirty([id]);
    }
    is_possible
}

pub fn run_control(state: &mut State, id: TaskId) {
    if let Some((rev, commands)) = state.backoff.control(id).map(|control| control.references[0].clone()) {
        let freshness = if commands.is_empty() { Freshness::EmptyCache } else { Freshness::Fresh };
        run(state, id, Purpose::Control, &rev, commands, freshness);
    }
}

/// `failure` says what went wrong on the commit that had passed.
pub fn control_ended(state: &mut State, job: &Job, commands: &[String], failure: Option<String>) {
    state.backoff.end_control(job.task, failure.is_none());
    if let Some(failure) = failure {
        let suspect = state.backoff.control(job.task).map(|control| &control.tree);
        state.checks.forget_unconfirmed(commands, suspect, &state.config.base.tree);
        let reason = format!("{}, which was green, fails too: {failure}", job.rev.commit.short());
        fail(state, job.task, Blame::Machine, Rejection::new(reason));
    }
}

/// Takes in a job's results. With no `outcomes`, its set-up has failed, and a control has shown the tree to blame.
pub fn record(state: &mut State, id: JobId, outcomes: Option<&[CheckOutcome]>) {
    let Job { task, kind: JobKind::Checks { commands, freshness, .. }, rev, .. } = state.jobs[id].clone()
    else {
        return;
    };
    for (index, command) in commands.iter().enumerate() {
        let outcome = outcomes.and_then(|outcomes| outcomes.get(index));
        let (passed, reds, ending, output) = match outcome {
            Some(it) => (it.passed, u32::from(!it.passed), it.ending.clone(), JobOutput::Check(id, index)),
            None => (false, 2, "the set-up failed".into(), JobOutput::Setup(id)),
        };
        let (runs, tests) = (vec![output], outcome.map_or(0, |it| it.tests));
        let (at, fresh) = (rev.commit.short(), freshness > Freshness::Warm);
        let is_red = format!("`{command}` is red on {at} ({ending})");
        if state.checks.record(
            &rev.tree,
            command,
            CheckResult { passed, fresh, reds, ending, output, runs, tests },
        ) {
            state.note(
                Tone::Attention,
                task,
                format!("the check `{command}` is flaky: it failed and passed on {at}"),
            );
        } else if !passed && state.leeway(ROOT, command) != Leeway::KnownFailures {
            state.note(Tone::Bad, task, is_red);
        }
    }
}
