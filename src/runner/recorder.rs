//! The hooks and wrappers of one command, and the results that they leave.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::job::{TestOutcome, TestSet};
use crate::{disk, gate, text};

macro_rules! hooks {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("hooks/", $path)))),*] };
}

const HOOKS: [(&str, &str); 7] = hooks![
    "enter.sh",
    "variables.sh",
    "node.cjs",
    "jest.cjs",
    "node_test.cjs",
    "vitest.cjs",
    "python/orchestrate_pytest.py"
];
/// These make the plugin an installed one. Unlike one in `PYTEST_PLUGINS`, it is then no error where it is out of reach.
const PYTEST_PACKAGE: [(&str, &str); 2] = [
    ("METADATA", "Metadata-Version: 2.1\nName: orchestrate-pytest\nVersion: 1\n"),
    ("entry_points.txt", "[pytest11]\norchestrate = orchestrate_pytest\n"),
];
const WRAPPED: [&str; 8] = ["cargo", "go", "node", "poetry", "pytest", "python", "python3", "uv"];
/// The most that is read of what one call left, in bytes.
const RESULT_LIMIT: u64 = 256 << 20;

/// Asks a runner whose tests fail to exit with 0, and to leave its exit code in the file [`HELD_BACK`].
const HOLD_BACK: &str = "ORCHESTRATE_HOLD_BACK";
const HELD_BACK: &str = "held-back";
/// This file stands until the command after the last `&&` begins.
const UNFINISHED: &str = "unfinished";

pub struct Recorder {
    hooks: PathBuf,
    results: PathBuf,
}

impl Recorder {
    /// Neither directory exists yet. The command must be able to read the first, and to write the second.
    pub fn install(hooks: PathBuf, results: PathBuf, this_program: &Path) -> Result<Self> {
        let recorder = Self { hooks, results };
        recorder
            .furnish(this_program)
            .with_context(|| format!("cannot prepare {}", recorder.hooks.display()))?;
        Ok(recorder)
    }

    fn furnish(&self, this_program: &Path) -> Result<()> {
        let write = |path: &str, contents: &str| -> Result<()> {
            let path = self.hooks.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&self.hooks))?;
            fs::write(&path, contents)?;
            Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
        };
        for (path, contents) in HOOKS {
            write(path, contents)?;
        }
        for (name, contents) in PYTEST_PACKAGE {
            write(&format!("python/orchestrate_pytest-1.dist-info/{name}"), contents)?;
        }
        for tool in WRAPPED {
            let head = format!("#!/bin/sh\n{} orchestrate_tool={tool}\n", self.variable());
            write(&format!("wrappers/{tool}/{tool}"), &(head + include_str!("hooks/wrapper.sh")))?;
        }
        symlink(this_program, self.hooks.join("orchestrate"))?;
        symlink(&self.results, self.hooks.join("results"))?;
        Ok(fs::create_dir_all(&self.results)?)
    }

    fn variable(&self) -> String {
        format!("orchestrate_hooks={}", text::shell_path(&self.hooks))
    }

    /// The shell script that runs `command` with its tests recorded. The command's lines keep their numbers.
    pub fn script(&self, command: &str) -> String {
        format!("{}; . \"$orchestrate_hooks/enter.sh\"; {command}", self.variable())
    }

    /// The same for a command whose tests may be known failures. Those then keep nothing after them from running, as
    /// they would in `pytest && ruff check`, however deep in a script that is.
    pub fn script_past_failures(&self, command: &str) -> String {
        let mark = format!("\"$orchestrate_hooks/results/{UNFINISHED}\"");
        let command = gate::last_and(command).map_or(command.into(), |at| {
            format!(": >{mark}; {} command -p rm -f {mark} && {}", &command[..at], &command[at..])
        });
        self.script(&format!("export {HOLD_BACK}=1; {command}"))
    }

    /// The exit code that a runner would have had. The check has then failed, whatever it exits with.
    pub fn held_back(&self) -> Option<u8> {
        let file = self.results.join(HELD_BACK);
        file.symlink_metadata().ok()?;
        Some(disk::read_text_file(&file, 8).ok().and_then(|code| code.parse().ok()).unwrap_or(1))
    }

    /// All that the command's runners left. Like all that a check writes, it is data: no link in it is followed.
    pub fn collect(&self) -> TestSet {
        let mut set = TestSet::default();
        let entries = WalkDir::new(&self.results).follow_root_links(false).max_depth(1).sort_by_file_name();
        for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let mut bytes = Vec::new();
            let _ = File::open(entry.path()).and_then(|file| file.take(RESULT_LIMIT).read_to_end(&mut bytes));
            set.extend(serde_json::from_slice(&bytes).unwrap_or_default());
        }
        // A runner with no hook cannot be held back.
        if self.results.join(UNFINISHED).exists() && self.held_back().is_none() {
            set.stopped_early.get_or_insert("give each command around `&&` a check of its own".into());
        }
        set
    }
}

/// Whether the call is to exit with 0, since its own code has been left for [`Recorder::held_back`].
pub(super) fn hold_back(hooks: &Path, set: &TestSet, code: i32) -> bool {
    let has_failures = set.tests.iter().any(|(_, outcome)| *outcome == TestOutcome::Failed);
    let is_explained = code != 0 && set.stopped_early.is_none() && has_failures;
    is_explained
        && env::var_os(HOLD_BACK).is_some()
        && fs::write(hooks.join("results").join(HELD_BACK), code.to_string()).is_ok()
}

/// Leaves one call's tests for [`Recorder::collect`].
pub(super) fn save(hooks: &Path, set: &TestSet) -> Result<()> {
    let (mut file, _) = tempfile::NamedTempFile::new_in(hooks.join("results"))?.keep()?;
    Ok(file.write_all(&serde_json::to_vec(set)?)?)
}
