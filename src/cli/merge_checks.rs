//! The checks of `merge`, where the base branch has moved. That branch is then the tip whose tests must go on passing.

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use super::trial::Trial;
use crate::disk;
use crate::gate::{self, CheckRun, CheckRuns, Comparison, Leeway, MergeRuns};
use crate::git::Oid;
use crate::job::JobResult;
use crate::run::{ROOT, State};
use crate::store::StoredRuns;

/// How much of a red check's output is shown.
const OUTPUT_TAIL: usize = 3_000;

/// As in the merge queue, a check that is expected to be red blocks nothing until it has once been green.
pub fn required(state: &State) -> Vec<String> {
    let is_required = |command: &String| {
        state.leeway(ROOT, command) != Leeway::ExpectRed
            || state.checks.passed(&state.queue[ROOT].tip.tree, command)
    };
    state.checks.commands().into_iter().filter(is_required).collect()
}

/// One command's runs so far.
struct MergeCheck<'a> {
    command: &'a String,
    base: Vec<CheckRun>,
    result: Vec<CheckRun>,
    branch: Vec<CheckRun>,
    merged: Vec<CheckRun>,
}

/// Says what went wrong, unless all pass.
pub fn check(
    context: &RunContext,
    state: &State,
    trial: &Trial,
    [branch, merged]: [&Oid; 2],
) -> Result<Exit> {
    let commands = required(state);
    let mut checks =
        commands.iter().map(|it| MergeCheck::new(context, state, it)).collect::<Result<Vec<_>>>()?;
    let mut open: Vec<_> = checks.iter_mut().collect();
    let mut exit = Exit::Done;
    // A second round shows which ids change from run to run.
    for is_last in [false, true] {
        let mut with_tests: Vec<_> = open.iter_mut().filter(|check| check.has_tests()).collect();
        if !with_tests.is_empty() {
            let commands: Vec<_> = with_tests.iter().map(|check| check.command.clone()).collect();
            print::aside(format!("Finding the tests that pass on {}.", branch.short()));
            if trial.run(&context.repo, state, branch, &commands)?.is_none() {
                return Ok(Exit::Stopped);
            }
            with_tests
                .iter_mut()
                .zip(runs(trial, commands.len())?)
                .for_each(|(check, run)| check.branch.push(run));
        }
        let commands: Vec<_> = open.iter().map(|check| check.command.clone()).collect();
        match trial.run(&context.repo, state, merged, &commands)? {
            None => return Ok(Exit::Stopped),
            Some(JobResult::SetupFailed(output)) => {
                print::aside(output);
                print::result("The set-up failed on the merged commit.");
                return Ok(Exit::Failed);
            }
            Some(_) => {}
        }
        let mut doubted = Vec::new();
        for (index, (check, run)) in open.into_iter().zip(runs(trial, commands.len())?).enumerate() {
            check.merged.push(run);
            match check.compare(state) {
                Comparison::Green => {}
                Comparison::Red { doubts_tip: true, .. } if !is_last => doubted.push(check),
                Comparison::Red { reason, .. } | Comparison::StillRed(reason) => {
                    let log = trial.dir.check_output(index);
                    print::aside(disk::read_tail(&log, OUTPUT_TAIL));
                    let reason = reason.trim_end_matches(gate::HOW_TO_DECLARE).trim_end_matches("; ");
                    print::result(format!(
                        "The check `{}` failed ({reason}). Its output is {}.",
                        check.command,
                        log.display()
                    ));
                    exit = Exit::Failed;
                }
            }
        }
        open = doubted;
        if open.is_empty() || exit != Exit::Done {
            break;
        }
    }
    Ok(exit)
}

fn runs(trial: &Trial, commands: usize) -> Result<Vec<CheckRun>> {
    StoredRuns((0..commands).map(|index| (trial.dir.clone(), index)).collect()).read()
}

impl<'a> MergeCheck<'a> {
    fn new(context: &RunContext, state: &State, command: &'a String) -> Result<Self> {
        let on = |tree| {
            let result = state.checks.result(tree, command).filter(|result| result.tests > 0);
            context.folder.check_runs(state, result.map_or(&[], |result| &result.runs)).read()
        };
        let (base, result) = (on(&state.config.base.tree)?, on(&state.queue[ROOT].tip.tree)?);
        Ok(Self { command, base, result, branch: Vec::new(), merged: Vec::new() })
    }

    fn has_tests(&self) -> bool {
        !self.base.is_empty() || !self.result.is_empty()
    }

    fn compare(&self, state: &State) -> Comparison {
        let leeway = if state.settings().known_failures { Leeway::KnownFailures } else { Leeway::None };
        let (Self { base, result, branch, merged, .. }, removals) = (self, &state.last_reference().removals);
        let expected = MergeRuns { base, result, branch, merged }.expected(removals);
        gate::compare(CheckRuns { base: &expected, tip: &expected, candidate: merged }, removals, leeway)
    }
}
