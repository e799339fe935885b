//! The checks of `merge`, where the base branch has moved. That branch is then the tip whose tests must go on passing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use super::trial::Trial;
use crate::disk;
use crate::gate::{self, CheckRun, CheckRuns, Comparison, Leeway};
use crate::git::Oid;
use crate::job::{JobResult, TestId, TestOutcome};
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

/// The files of one side that have another path on the merged commit.
struct Renames(BTreeMap<String, String>);

impl Renames {
    fn follow(&self, id: &TestId) -> TestId {
        TestId { suite: self.0.get(&id.suite).unwrap_or(&id.suite).clone(), name: id.name.clone() }
    }
}

/// One command's runs so far.
struct MergeCheck<'a> {
    command: &'a String,
    /// The tests that the run has added or mended, which the branch does not know of.
    gained: BTreeSet<TestId>,
    branch: Vec<CheckRun>,
    merged: Vec<CheckRun>,
    has_tests: bool,
}

/// Says what went wrong, unless all pass.
pub fn check(
    context: &RunContext,
    state: &State,
    trial: &Trial,
    [branch, merged]: [&Oid; 2],
) -> Result<Exit> {
    let commands = required(state);
    let from_branch = Renames(context.repo.renames(branch, merged)?);
    let from_result = Renames(context.repo.renames(&state.queue[ROOT].tip.commit, merged)?);
    let mut checks = commands
        .iter()
        .map(|it| MergeCheck::new(context, state, it, &from_result))
        .collect::<Result<Vec<_>>>()?;
    let mut open: Vec<_> = checks.iter_mut().collect();
    let mut exit = Exit::Done;
    // A second round shows which ids change from run to run.
    for is_last in [false, true] {
        let mut with_tests: Vec<_> = open.iter_mut().filter(|check| check.has_tests).collect();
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
            match check.compare(state, &from_branch) {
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
    fn new(context: &RunContext, state: &State, command: &'a String, from_result: &Renames) -> Result<Self> {
        let on = |tree| {
            let result = state.checks.result(tree, command).filter(|result| result.tests > 0);
            context.folder.check_runs(state, result.map_or(&[], |result| &result.runs)).read()
        };
        let (base, result) = (on(&state.config.base.tree)?, on(&state.queue[ROOT].tip.tree)?);
        let passed =
            |run: &CheckRun| BTreeSet::from_iter(run.set.count(TestOutcome::Passed).into_keys().cloned());
        let steady = result.iter().map(passed).reduce(|a, b| &a & &b).unwrap_or_default();
        let gained = base.iter().map(passed).fold(steady, |gained, old| &gained - &old);
        let gained = gained.iter().map(|id| from_result.follow(id)).collect();
        let has_tests = !base.is_empty() || !result.is_empty();
        Ok(Self { command, gained, branch: Vec::new(), merged: Vec::new(), has_tests })
    }

    /// A run on the branch, as the merged commit should repeat it.
    fn expected(&self, mut run: CheckRun, from_branch: &Renames) -> CheckRun {
        let merged = self.merged.iter().flat_map(|run| &run.set.tests);
        let ran: BTreeSet<_> =
            merged.filter(|(_, it)| *it != TestOutcome::Skipped).map(|(id, _)| id).collect();
        for (id, _) in &mut run.set.tests {
            // A test that is gone or skipped keeps the id under which it was declared.
            let moved = from_branch.follow(id);
            if ran.contains(&moved) {
                *id = moved;
            }
        }
        run.set.tests.retain(|(id, _)| !self.gained.contains(id));
        run.set.tests.extend(self.gained.iter().map(|id| (id.clone(), TestOutcome::Passed)));
        run
    }

    fn compare(&self, state: &State, from_branch: &Renames) -> Comparison {
        let leeway = if state.settings().known_failures { Leeway::KnownFailures } else { Leeway::None };
        let branch: Vec<_> = self.branch.iter().map(|run| self.expected(run.clone(), from_branch)).collect();
        let runs = CheckRuns { base: &branch, tip: &branch, candidate: &self.merged };
        gate::compare(runs, &state.last_reference().removals, leeway)
    }
}
