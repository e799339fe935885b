//! The tests that one check goes through: those that its runners name, and those in its JUnit reports.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::job::{ChecksSpec, TestSet};
use crate::runner::{Recorder, Reports};

pub struct TestResults {
    worktree: PathBuf,
    recorder: Recorder,
    reports: Reports,
}

impl TestResults {
    /// Before the check starts. It must be able to read the first of the new directories, and to write the second.
    pub fn watch(worktree: &Path, spec: &ChecksSpec, [hooks, results]: [PathBuf; 2]) -> Result<Self> {
        let recorder = Recorder::install(hooks, results, &super::scratch::this_program())?;
        Ok(Self {
            worktree: worktree.to_owned(),
            recorder,
            reports: Reports::watch(worktree, &spec.test_reports),
        })
    }

    /// The shell script that runs `command` with its tests recorded.
    pub fn script(&self, command: &str) -> String {
        self.recorder.script(command)
    }

    /// The tests, and why any report could not be read.
    pub fn collect(self) -> Result<(TestSet, Vec<anyhow::Error>)> {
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
        Ok((set, errors))
    }
}
