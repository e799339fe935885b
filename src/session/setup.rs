//! Installing a project's dependencies in a slot, again only when that could give a different result.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::clock::Clock;
use super::denial;
use super::edits::Baseline;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::output::Log;
use super::supervisor::Termination;
use crate::agent::Pulse;
use crate::digest::Digest;
use crate::disk;
use crate::ecosystem::{self, Install};
use crate::job::Work;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How much of a failed set-up's output is reported.
const TAIL: usize = 4000;
const GOES_ON: &str = "[orchestrate: the set-up goes on without";

/// One command of a set-up.
struct Part {
    script: String,
    /// For an install that the checks may not need, the file that says that it has worked on the base. Until it has,
    /// its failure does not count.
    proof: Option<PathBuf>,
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
    let parts = parts(job)?;
    if parts.is_empty() {
        return Ok(None);
    }
    let stamp_path = job.spec.home.slot_record(job.spec.slot).join("setup.json");
    let mut stamp: Stamp = disk::read_json(&stamp_path).unwrap_or_default();
    let inputs = Some(inputs(job, &parts)?);
    if stamp.inputs == inputs && stamp.products.iter().all(|path| job.path.join(path).exists()) {
        return job.worktree.reinstall().map(|()| None);
    }
    stamp.inputs = None;
    disk::replace_durably(&stamp_path, disk::json(&stamp)?)?;

    let before = listing(&job.path, |path| !stamp.products.contains(path));
    let baseline = Baseline::of(job);
    let failure = run(job, &parts)?;
    let is_new = |path: &Path| stamp.products.contains(path) || !before.contains(path);
    let products = listing(&job.path, |path| !is_new(path)).into_iter().filter(|path| is_new(path)).collect();
    job.worktree.note_installed()?;
    // A reset undoes edits to tracked files, so a set-up that makes any must run for every tenant.
    let lasts = failure.is_none() && !baseline.tracked_files_changed(job)?;
    disk::replace(&stamp_path, disk::json(&Stamp { inputs: inputs.filter(|_| lasts), products })?)?;
    if matches!(job.spec.work, Work::Session(_)) {
        job.with_options(|options| job.worktree.note_given(options))?;
    }
    Ok(failure)
}

/// The configured command, or else the installs that the worktree's files call for.
fn parts(job: &ActiveJob) -> Result<Vec<Part>> {
    if let Some(script) = &job.spec.workspace.setup {
        return Ok(Vec::from_iter(
            (!script.trim().is_empty()).then(|| Part { script: script.clone(), proof: None }),
        ));
    }
    let mut files = job.worktree.tracked_where(ecosystem::is_install_input)?;
    // A sparse checkout lacks some, and a lockfile that git ignores may have been copied.
    files.retain(|path| job.path.join(path).exists());
    files.extend(fs::read_dir(&job.path)?.flatten().flat_map(|entry| entry.file_name().into_string()));
    let part = |install: Install| {
        let script = install.script();
        let proof = job.spec.home.0.join("installs").join(Digest::default().field(&script).hex());
        Part { script, proof: install.may_be_incidental().then_some(proof) }
    };
    Ok(ecosystem::installs(files.iter().map(String::as_str)).into_iter().map(part).collect())
}

fn run(job: &ActiveJob, parts: &[Part]) -> Result<Option<String>> {
    let (launcher, output) = (Launcher::new(job, None)?, job.dir.setup_output());
    let (mut log, mut clock) = (Log::create(&output)?, Clock::new(TIME_LIMIT, Duration::MAX));
    for Part { script, proof } in parts {
        let end = job.supervisor.run(launcher.shell(script)?, &mut clock, &mut |_, bytes| {
            log.write(bytes);
            Pulse::Alive
        })?;
        if end.is_success() {
            let is_base = job.spec.base.as_ref() == Some(&job.spec.commit) && job.spec.merge.is_none();
            proof.iter().filter(|_| is_base).try_for_each(|proof| disk::replace(proof, script))?;
            continue;
        }
        log.write(denial::explain(job, &launcher, &output).as_bytes());
        let failure = format!("`{script}`: {}", end.describe(&clock));
        if proof.as_ref().is_none_or(|proof| proof.exists()) || !matches!(end, Termination::Exited(_)) {
            return Ok(Some(format!("{failure}\n{}", disk::read_tail(&output, TAIL))));
        }
        log.write(format!("\n{GOES_ON} {failure}]\n").as_bytes());
    }
    Ok(None)
}

/// The installs that failed in a set-up which went on without them, from its output.
pub fn failed_installs(output: &str) -> impl Iterator<Item = &str> {
    output.lines().filter_map(|line| line.strip_prefix(GOES_ON)?.trim().strip_suffix(']'))
}

fn inputs(job: &ActiveJob, parts: &[Part]) -> Result<String> {
    let script = parts.iter().map(|part| &*part.script).collect::<Vec<_>>().join("\n");
    let words = script.split(|c: char| c.is_whitespace() || ";&|()<>='\"".contains(c));
    let named = words.map(Path::new).filter(|path| path.is_relative() && job.path.join(path).is_file());
    let named: Vec<_> = named.filter_map(|path| path.file_name()?.to_str()).collect();
    let is_read = |path: &str| {
        ecosystem::is_install_input(path) || named.iter().any(|name| ecosystem::is_named(path, name))
    };
    // The sandbox decides which package caches the install fills.
    let mut digest = Digest::default().field(&script).field([job.spec.confinement.sandbox.into()]);
    for path in job.worktree.tracked_where(is_read)? {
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
