//! For `doctor`: the set-up and the checks on the base, through a keeper, as a run begins.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};

use super::print;
use super::trial;
use crate::gate::{self, CheckRuns, Leeway};
use crate::git::{Oid, Repo};
use crate::job::{CheckOutcome, Home, JobDir, JobResult, JobSpec, Outcome};
use crate::settings::Settings;
use crate::store::{Folder, StoredRuns};
use crate::{disk, session, text};

/// How much of a failed command's output is shown.
const TAIL: usize = 2000;

pub enum Observation {
    Setup(Result<String>),
    Check(Result<String>),
    Note(String),
}

/// Runs them in a home of their own below `state_dir`, and leaves nothing behind. `None` if it was interrupted.
pub fn try_base(
    repo: &Repo,
    state_dir: &Path,
    base: &Oid,
    settings: &Settings,
    checks: &[String],
) -> Result<Option<Vec<Observation>>> {
    let root = tempfile::Builder::new().prefix("_doctor-").tempdir_in(state_dir)?.keep();
    let (dir, slug) =
        (JobDir(root.join("checks/doctor")), root.file_name().unwrap_or_default().to_string_lossy());
    let spec = trial::spec(&slug, repo, Home(root.join("home")), base, settings, checks);
    let observations = observe(&dir, &spec, settings, checks);
    disk::remove_all(&Folder::of(repo, &slug).path)?;
    disk::remove_all(&root)?;
    observations
}

fn observe(
    dir: &JobDir,
    spec: &JobSpec,
    settings: &Settings,
    checks: &[String],
) -> Result<Option<Vec<Observation>>> {
    let (start, clock, mut begun) = (Timestamp::now(), Instant::now(), 0);
    let progress = |what: &str| {
        let so_far = text::span(SignedDuration::try_from(clock.elapsed()).unwrap_or_default());
        print::aside(format!("{so_far:>5} {what}"));
    };
    progress(&format!("setting up a new worktree of {}; --quick skips this", spec.commit.short()));
    let outcome = trial::keep(dir, spec, &mut || {
        while begun < checks.len() && dir.check_output(begun).exists() {
            progress(&format!("running {}", text::one_line(&checks[begun], 200)));
            begun += 1;
        }
    })?;
    let Some(Outcome { began, result, .. }) = outcome else { return Ok(None) };
    let took = text::span(began.duration_since(start));
    let outcomes = match result {
        JobResult::Checks(outcomes) => outcomes,
        JobResult::SetupFailed(output) | JobResult::Broken(output) => {
            let (first, rest) = output.split_once('\n').unwrap_or((&output, ""));
            let cure = "Mend that, or change it in orchestrate.toml. It must work in a fresh checkout";
            let error = anyhow!("{first}, after {took}{}\n    {cure}", quoted(text::tail(rest, TAIL)));
            return Ok(Some(vec![Observation::Setup(Err(error))]));
        }
        _ => return Ok(None),
    };
    let ready =
        if dir.setup_output().exists() { format!("took {took}") } else { "nothing to install".into() };
    let mut observations = vec![Observation::Setup(Ok(ready))];
    let output = disk::read_tail(&dir.setup_output(), 1 << 20);
    let failed = session::failed_installs(&output);
    observations.extend(failed.map(|it| Observation::Note(format!("a run would go on without {it}"))));
    for (index, (command, outcome)) in checks.iter().zip(&outcomes).enumerate() {
        observations.push(Observation::Check(judge(dir, index, command, outcome, settings)));
    }
    Ok(Some(observations))
}

/// By the rule that a run holds its base to.
fn judge(
    dir: &JobDir,
    index: usize,
    command: &str,
    outcome: &CheckOutcome,
    settings: &Settings,
) -> Result<String> {
    let runs = StoredRuns(vec![(dir.clone(), index)]).read()?;
    let fault = |leeway| {
        let comparison = gate::compare(CheckRuns { base: &runs, tip: &runs, candidate: &runs }, &[], leeway);
        comparison.fault(false).map(String::from)
    };
    let tests = if outcome.tests > 0 { text::count(outcome.tests, "test") } else { "no test ids".into() };
    let (command, took) = (text::one_line(command, 200), text::span(outcome.took));
    let Some(reason) = fault(if settings.known_failures { Leeway::KnownFailures } else { Leeway::None })
    else {
        let how = if outcome.passed { "passed" } else { "has only known failures," };
        return Ok(format!("`{command}` {how} in {took}, with {tests}"));
    };
    let cure = match (outcome.ending.as_str(), fault(Leeway::KnownFailures)) {
        ("exit 127", _) => "A program that it runs is missing: install it, or have `setup` do so",
        (_, None) => "Mend it, or accept the tests that are red now with `known_failures = true`",
        _ => {
            "Mend it, or change `checks` in orchestrate.toml. A worktree has only what is committed, copied or set up"
        }
    };
    let output = quoted(&disk::read_tail(&dir.check_output(index), TAIL));
    Err(anyhow!("`{command}` failed in {took} ({reason}){output}\n    {cure}"))
}

fn quoted(output: &str) -> String {
    output.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n    | {line}")).collect()
}
