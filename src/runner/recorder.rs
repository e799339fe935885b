//! The hooks and wrappers of one command, and the results that they leave.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::job::TestSet;
use crate::text;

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

    /// All that the command's runners left. Like all that a check writes, it is data: no link in it is followed.
    pub fn collect(&self) -> TestSet {
        let mut set = TestSet::default();
        let entries = WalkDir::new(&self.results).follow_root_links(false).max_depth(1).sort_by_file_name();
        for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let mut bytes = Vec::new();
            let _ = File::open(entry.path()).and_then(|file| file.take(RESULT_LIMIT).read_to_end(&mut bytes));
            set.extend(serde_json::from_slice(&bytes).unwrap_or_default());
        }
        set
    }
}

/// Leaves one call's tests for [`Recorder::collect`].
pub(super) fn save(hooks: &Path, set: &TestSet) -> Result<()> {
    let (mut file, _) = tempfile::NamedTempFile::new_in(hooks.join("results"))?.keep()?;
    Ok(file.write_all(&serde_json::to_vec(set)?)?)
}
