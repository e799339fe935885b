//! The tests that one check goes through: those that its runners name, and those in its JUnit reports.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::gate::CheckRun;
use crate::job::ChecksSpec;
use crate::runner::{Recorder, Reports};

pub struct TestResults {
    worktree: PathBuf,
    recorder: Recorder,
    reports: Reports,
    known_failures: bool,
}

impl TestResults {
    /// Before the check starts. It must be able to read the first of the new directories, and to write the second.
    pub fn watch(worktree: &Path, spec: &ChecksSpec, [hooks, results]: [PathBuf; 2]) -> Result<Self> {
        let recorder = Recorder::install(hooks, results, &super::scratch::this_program())?;
        Ok(Self {
            worktree: worktree.to_owned(),
            recorder,
            known_failures: spec.known_failures,
            reports: Reports::watch(worktree, &spec.test_reports),
        })
    }

    /// The shell script that runs `command` with its tests recorded.
    pub fn script(&self, command: &str) -> String {
        match self.known_failures {
            true => self.recorder.script_past_failures(command),
            false => self.recorder.script(command),
        }
    }

    /// The run of a script that ended so, and why any report could not be read.
    pub fn collect(self, succeeded: bool, ending: String) -> Result<(CheckRun, Vec<anyhow::Error>)> {
        let (mut set, mut errors) = (self.recorder.collect(), Vec::new());
        for report in self.reports.written() {
            match report {
                Ok(report) => set.extend(report),
                Err(error) => errors.push(error),
            }
        }
        // The same test must have the same id in every worktree, also where a parameter is a path.
        if !set.tests.is_empty() {
            let worktree = self.worktree.canonicalize()?.to_string_lossy().into_owned();
            let inside = format!("{worktree}/");
            for part in set.tests.iter_mut().flat_map(|(id, _)| [&mut id.suite, &mut id.name]) {
                *part = part.replace(&inside, "").replace(&worktree, "");
            }
        }
        let held_back = self.recorder.held_back();
        set.fails_otherwise |= held_back.is_some() && !succeeded;
        let ending = held_back.filter(|_| succeeded).map_or(ending, |code| format!("exit {code}"));
        Ok((CheckRun { passed: succeeded && held_back.is_none(), ending, is_fresh: false, set }, errors))
    }
}
