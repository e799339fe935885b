//! Installing a project's dependencies in a slot, again only when that could give a different result.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::clock::Clock;
use super::edits::Baseline;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::output::Log;
use crate::agent::Pulse;
use crate::digest::Digest;
use crate::disk;
use crate::job::Work;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How much of a failed set-up's output is reported.
const TAIL: usize = 4000;

/// For each ecosystem, the first of its files that is present picks the command.
const INSTALLS: &[&[(&str, &str)]] = &[
    &[("Cargo.lock", "cargo fetch --locked")],
    &[
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn install --frozen-lockfile"),
        ("bun.lock", "bun install --frozen-lockfile"),
        ("package-lock.json", "npm ci --no-audit --no-fund"),
        ("npm-shrinkwrap.json", "npm ci --no-audit --no-fund"),
    ],
    &[
        ("uv.lock", "uv sync --frozen"),
        ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"),
        (
            "requirements.txt",
            "rm -rf .venv && python3 -m venv .venv && echo '*' > .venv/.gitignore \
             && .venv/bin/pip install -r requirements.txt",
        ),
    ],
    &[("go.mod", "go mod download")],
];
/// What installs read, beside the files above.
const MANIFESTS: &[&str] = &[
    ".npmrc",
    ".python-version",
    ".yarnrc.yml",
    "Cargo.toml",
    "Gemfile",
    "Gemfile.lock",
    "Makefile",
    "composer.lock",
    "constraints.txt",
    "go.sum",
    "package.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "requirements-dev.txt",
    "requirements-test.txt",
    "setup.cfg",
    "setup.py",
];

/// The install that these top-level files call for.
pub fn default_setup(files: &[&str]) -> Option<String> {
    let chosen = INSTALLS.iter().filter_map(|choices| choices.iter().find(|(file, _)| files.contains(file)));
    let commands: Vec<_> = chosen.map(|(_, command)| *command).collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}

fn lockfiles() -> impl Iterator<Item = &'static str> {
    INSTALLS.iter().flat_map(|choices| choices.iter().map(|(file, _)| *file))
}

/// A slot's last set-up.
#[derive(Default, Serialize, Deserialize)]
struct Stamp {
    /// A digest of the command and all that it reads. `None` while it has not succeeded.
    inputs: Option<String>,
    /// What it made in the worktree. A reset or a tenant may remove these, and then it must run again.
    products: BTreeSet<PathBuf>,
}

/// Runs the set-up if the slot needs it. Gives the command and the end of its output if it failed.
pub fn ensure(job: &ActiveJob) -> Result<Option<String>> {
    let present: Vec<_> = lockfiles().filter(|name| job.path.join(name).exists()).collect();
    let script = job.spec.workspace.setup.clone().or_else(|| default_setup(&present));
    let Some(script) = script.filter(|script| !script.trim().is_empty()) else { return Ok(None) };
    let stamp_path = job.spec.home.slot_record(job.spec.slot).join("setup.json");
    let mut stamp: Stamp = disk::read_json(&stamp_path).unwrap_or_default();
    let inputs = Some(inputs(job, &script)?);
    if stamp.inputs == inputs && stamp.products.iter().all(|path| job.path.join(path).exists()) {
        return job.worktree.reinstall().map(|()| None);
    }
    stamp.inputs = None;
    disk::replace_durably(&stamp_path, disk::json(&stamp)?)?;

    let before = listing(&job.path, |path| !stamp.products.contains(path));
    let baseline = Baseline::of(job);
    let mut log = Log::create(&job.dir.setup_output())?;
    let mut clock = Clock::new(TIME_LIMIT, Duration::MAX);
    let end =
        job.supervisor.run(Launcher::new(job, None)?.shell(&script)?, &mut clock, &mut |_, bytes| {
            log.write(bytes);
            Pulse::Alive
        })?;
    let is_new = |path: &Path| stamp.products.contains(path) || !before.contains(path);
    let products = listing(&job.path, |path| !is_new(path)).into_iter().filter(|path| is_new(path)).collect();
    job.worktree.note_installed()?;
    // A reset undoes edits to tracked files, so a set-up that makes any must run for every tenant.
    let lasts = end.is_success() && !baseline.tracked_files_changed(job)?;
    disk::replace(&stamp_path, disk::json(&Stamp { inputs: inputs.filter(|_| lasts), products })?)?;
    if matches!(job.spec.work, Work::Session(_)) {
        job.with_options(|options| job.worktree.note_given(options))?;
    }
    Ok((!end.is_success()).then(|| {
        format!("`{script}`: {}\n{}", end.describe(&clock), disk::read_tail(&job.dir.setup_output(), TAIL))
    }))
}

fn inputs(job: &ActiveJob, script: &str) -> Result<String> {
    let words = script.split(|c: char| c.is_whitespace() || ";&|()<>='\"".contains(c));
    let named = words.map(Path::new).filter(|path| path.is_relative() && job.path.join(path).is_file());
    let named = named.filter_map(|path| path.file_name()?.to_str());
    let mut names: Vec<&str> = MANIFESTS.to_vec();
    names.extend(lockfiles().collect::<Vec<_>>());
    names.extend(named);
    // The sandbox decides which package caches the install fills.
    let mut digest = Digest::default().field(script).field([job.spec.confinement.sandbox.into()]);
    for (path, _) in job.worktree.tracked(&names)? {
        // The files are read as they stand, because a merge in progress may have changed them.
        let file = job.path.join(&path);
        digest = digest
            .field(path)
            .field(file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default());
    }
    Ok(digest.hex())
}

/// The paths in a worktree, without the contents of directories that are not to be entered.
fn listing(root: &Path, enter: impl Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    // Python makes its byte code again by itself.
    let mut walk =
        WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| entry.file_name() != "__pycache__");
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
        if entry.file_type().is_dir() && !enter(path) {
            walk.skip_current_dir();
        }
        // The stamp is JSON, which holds only text.
        paths.extend(path.to_str().map(PathBuf::from));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ecosystem_gets_one_install() {
        let files = ["package-lock.json", "pnpm-lock.yaml", "Cargo.lock", "README.md"];
        assert_eq!(default_setup(&files).unwrap(), "cargo fetch --locked && pnpm install --frozen-lockfile");
        assert_eq!(default_setup(&["requirements.txt", "uv.lock"]).unwrap(), "uv sync --frozen");
        assert_eq!(default_setup(&["Cargo.toml", "package.json"]), None);
    }
}
