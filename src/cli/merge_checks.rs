//! The run's checks on a commit that the run never saw. The branch that is to get it has the tests that must go on passing.

use anyhow::{Context, Result};

use super::context::RunContext;
use super::print;
use super::trial::Trial;
use crate::gate::{self, CheckRun, CheckRuns, Comparison, Leeway, MergeRuns};
use crate::git::Rev;
use crate::job::JobResult;
use crate::run::{ROOT, State};
use crate::store::StoredRuns;
use crate::{disk, text};

/// How much of a red check's output is shown.
const OUTPUT_TAIL: usize = 3_000;

pub struct Checker<'a> {
    pub context: &'a RunContext,
    pub state: &'a State,
    pub trial: &'a Trial,
}

/// Why a commit will not do.
#[derive(Default)]
pub struct CheckFault {
    pub reason: String,
    output: String,
}

/// The error with which Ctrl-C ends the checks.
#[derive(Debug)]
pub struct Interruption;

impl std::fmt::Display for Interruption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("nothing has moved")
    }
}

impl CheckFault {
    pub fn tell(&self) {
        print::aside(&self.output);
        print::result(&self.reason);
    }
}

/// One command's runs so far.
struct MergeCheck {
    command: String,
    leeway: Leeway,
    base: Vec<CheckRun>,
    result: Vec<CheckRun>,
    branch: Vec<CheckRun>,
    merged: Vec<CheckRun>,
}

impl Checker<'_> {
    /// As in the merge queue, a check that is expected to be red blocks nothing until it has once been green.
    pub fn commands(&self) -> Vec<String> {
        let state = self.state;
        let is_required = |command: &String| {
            state.leeway(ROOT, command) != Leeway::ExpectRed
                || state.checks.passed(&state.queue[ROOT].tip.tree, command)
        };
        state.checks.commands().into_iter().filter(is_required).collect()
    }

    /// What is wrong with `merged`, which brings `work` into `branch`. `what` is its name for people.
    pub fn fault(&self, what: &str, branch: &Rev, work: &Rev, merged: &Rev) -> Result<Option<CheckFault>> {
        let commands = self.commands();
        if commands.is_empty() {
            return Ok(None);
        }
        print::aside(format!("Checking {what}: {}", text::list(&commands, 3)));
        let mut open =
            commands.into_iter().map(|it| self.begin(it, branch, work)).collect::<Result<Vec<_>>>()?;
        let mut fault = None::<CheckFault>;
        // A second round shows which ids change from run to run.
        for is_last in [false, true] {
            let lacks_tests =
                |check: &&mut MergeCheck| check.has_tests() && (is_last || check.branch.is_empty());
            let lacking: Vec<_> = open.iter_mut().filter(lacks_tests).collect();
            if !lacking.is_empty() {
                print::aside(format!("Finding the tests that pass on {}.", branch.commit.short()));
                let (_, runs) = self.run(branch, lacking.iter().map(|check| &check.command))?;
                lacking.into_iter().zip(runs).for_each(|(check, run)| check.branch.push(run));
            }
            let (result, runs) = self.run(merged, open.iter().map(|check| &check.command))?;
            if let JobResult::SetupFailed(output) = result {
                return Ok(Some(CheckFault { reason: format!("The set-up failed on {what}."), output }));
            }
            for (index, (mut check, run)) in std::mem::take(&mut open).into_iter().zip(runs).enumerate() {
                check.merged.push(run);
                let comparison = check.compare(self.state);
                if !is_last && matches!(comparison, Comparison::Red { doubts_tip: true, .. }) {
                    open.push(check);
                } else if let Some(reason) = comparison.fault(check.leeway == Leeway::ExpectRed) {
                    let (log, fault) = (self.trial.dir.check_output(index), fault.get_or_insert_default());
                    let reason = reason.trim_end_matches(gate::HOW_TO_DECLARE).trim_end_matches("; ");
                    fault.reason += &format!("The check `{}` failed ({reason}).\n", check.command);
                    fault.output += &format!(
                        "{}\nThe whole output is {}.\n",
                        disk::read_tail(&log, OUTPUT_TAIL),
                        log.display()
                    );
                }
            }
            if open.is_empty() || fault.is_some() {
                break;
            }
        }
        Ok(fault)
    }

    fn run<'c>(
        &self,
        rev: &Rev,
        commands: impl Iterator<Item = &'c String>,
    ) -> Result<(JobResult, Vec<CheckRun>)> {
        let commands: Vec<_> = commands.cloned().collect();
        let result =
            self.trial.run(&self.context.repo, self.state, &rev.commit, &commands)?.context(Interruption)?;
        let ran = if matches!(result, JobResult::Checks(_)) { commands.len() } else { 0 };
        Ok((result, StoredRuns((0..ran).map(|index| (self.trial.dir.clone(), index)).collect()).read()?))
    }

    fn begin(&self, command: String, branch: &Rev, work: &Rev) -> Result<MergeCheck> {
        let state = self.state;
        let on = |rev: &Rev| {
            let result = state.checks.result(&rev.tree, &command).filter(|result| result.tests > 0);
            self.context.folder.check_runs(state, result.map_or(&[], |result| &result.runs)).read()
        };
        // A part of the result may lack the task that mends a check.
        let began_red = state.checks.iter().any(|check| check.command == command && check.expect_red);
        let leeway = match state.settings().known_failures {
            _ if began_red && work.tree != state.queue[ROOT].tip.tree => Leeway::ExpectRed,
            true => Leeway::KnownFailures,
            false => Leeway::None,
        };
        let (base, result, branch) = (on(&state.config.base)?, on(work)?, on(branch)?);
        Ok(MergeCheck { command, leeway, base, result, branch, merged: Vec::new() })
    }
}

impl MergeCheck {
    fn has_tests(&self) -> bool {
        !self.base.is_empty() || !self.result.is_empty()
    }

    fn compare(&self, state: &State) -> Comparison {
        let (Self { base, result, branch, merged, .. }, removals) = (self, &state.last_reference().removals);
        let expected = MergeRuns { base, result, branch, merged }.expected(removals);
        gate::compare(CheckRuns { base: &expected, tip: &expected, candidate: merged }, removals, self.leeway)
    }
}
