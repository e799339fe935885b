//! JUnit XML reports. Only one that a command has written counts, never one that it found.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use junit_parser::{TestStatus, TestSuite};
use walkdir::WalkDir;

use crate::disk;
use crate::job::{TestOutcome, TestSet};
use crate::plan::Globs;

const REPORT_LIMIT: u64 = 256 << 20;

pub struct Reports {
    root: PathBuf,
    globs: Option<Globs>,
    /// Each report's inode and change time, which no program can set back.
    before: BTreeMap<PathBuf, (u64, i64, i64)>,
}

impl Reports {
    /// Notes the reports that are below `root` before a command runs.
    pub fn watch(root: &Path, globs: &[String]) -> Self {
        let globs = (!globs.is_empty()).then(|| Globs::new(globs));
        let unseen = Self { root: root.to_owned(), globs, before: BTreeMap::new() };
        Self { before: unseen.find(), ..unseen }
    }

    fn find(&self) -> BTreeMap<PathBuf, (u64, i64, i64)> {
        let Some(globs) = &self.globs else { return BTreeMap::new() };
        let entries =
            WalkDir::new(&self.root).into_iter().filter_entry(|entry| entry.file_name() != "node_modules");
        let files = entries.flatten().filter(|entry| entry.file_type().is_file());
        let reports = files.filter_map(|entry| {
            let path = entry
                .path()
                .strip_prefix(&self.root)
                .ok()
                .filter(|path| globs.matches(&path.to_string_lossy()))?;
            let file = entry.metadata().ok()?;
            Some((path.to_owned(), (file.ino(), file.ctime(), file.ctime_nsec())))
        });
        reports.collect()
    }

    /// The tests in each report that has been written since.
    pub fn written(&self) -> Vec<Result<TestSet>> {
        let fresh = self.find().into_iter().filter(|(path, version)| self.before.get(path) != Some(version));
        let read = |path: PathBuf| {
            let text = disk::read_text_file(&self.root.join(&path), REPORT_LIMIT)?;
            parse(&text).with_context(|| format!("{} is not JUnit XML", path.display()))
        };
        fresh.map(|(path, _)| read(path)).collect()
    }
}

fn parse(text: &str) -> Result<TestSet> {
    let mut set = TestSet::default();
    let mut open: Vec<TestSuite> = junit_parser::from_reader(text.as_bytes())?.suites;
    while let Some(suite) = open.pop() {
        for case in &suite.cases {
            let outcome = match case.status {
                TestStatus::Success => TestOutcome::Passed,
                TestStatus::Skipped(_) => TestOutcome::Skipped,
                TestStatus::Error(_) | TestStatus::Failure(_) => TestOutcome::Failed,
            };
            let class = case.classname.as_deref().filter(|class| !class.is_empty());
            set.add(class.unwrap_or(&suite.name), &case.original_name, outcome);
        }
        open.extend(suite.suites);
    }
    Ok(set)
}
