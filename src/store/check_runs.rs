//! Reading back what a check's runs left in their jobs' directories.

use anyhow::Result;

use super::folder::Folder;
use crate::disk;
use crate::gate::{self, CheckRun, CheckRuns, Comparison, Leeway};
use crate::git::Repo;
use crate::job::{JobDir, JobResult, JobSpec, Outcome};
use crate::run::{ComparisonRequest, JobOutput, State};

/// Runs of a check, none of them read yet: each job's directory, and the command's place in it.
pub struct StoredRuns(pub Vec<(JobDir, usize)>);

impl StoredRuns {
    pub fn read(&self) -> Result<Vec<CheckRun>> {
        let read = |(dir, index): &(JobDir, usize)| {
            let is_fresh = disk::read_json::<JobSpec>(&dir.spec())?.fresh;
            let JobResult::Checks(mut outcomes) = disk::read_json::<Outcome>(&dir.exit())?.result else {
                return Ok(CheckRun { is_fresh, ending: "the set-up failed".into(), ..CheckRun::default() });
            };
            anyhow::ensure!(*index < outcomes.len(), "{} lacks a check", dir.exit().display());
            let (outcome, path) = (outcomes.swap_remove(*index), dir.check_tests(*index));
            let set =
                if outcome.tests > 0 || path.exists() { disk::read_json(&path)? } else { Default::default() };
            Ok(CheckRun { passed: outcome.passed, ending: outcome.ending, is_fresh, set })
        };
        self.0.iter().map(read).collect()
    }
}

impl Folder {
    pub fn check_runs(&self, state: &State, runs: &[JobOutput]) -> StoredRuns {
        let index = |run| if let JobOutput::Check(_, index) = run { index } else { 0 };
        StoredRuns(runs.iter().map(|&run| (self.job(&state.jobs[run.job()]), index(run))).collect())
    }

    /// The work of answering the request, which needs no state and so may be done on another thread.
    pub fn comparer(
        &self,
        repo: &Repo,
        state: &State,
        request: ComparisonRequest,
    ) -> impl FnOnce() -> Result<Comparison> + use<> {
        let tree = |runs: &[JobOutput]| Some(state.jobs[runs.first()?.job()].rev.tree.clone());
        let (repo, trees) = (repo.clone(), tree(&request.runs[1]).zip(tree(&request.runs[2])));
        let [base, tip, candidate] = request.runs.map(|runs| self.check_runs(state, &runs));
        move || {
            let runs = CheckRuns { base: &base.read()?, tip: &tip.read()?, candidate: &candidate.read()? };
            let found = gate::compare(runs, &request.removals, request.leeway);
            match trees.filter(|_| request.leeway == Leeway::ExpectRed) {
                Some((before, after)) => {
                    let dropped = gate::dropped_tests(&repo, [&before, &after])?;
                    Ok(gate::hold_unreached(found, runs, &dropped, &request.removals))
                }
                None => Ok(found),
            }
        }
    }
}
