//! The project's checks on a person's files, run as a run would: in a worktree, with the set-up and the services.

use std::fs::{self, File};

use anyhow::{Context, Result, bail, ensure};

use crate::agent::Kind;
use crate::cli::exit::Exit;
use crate::cli::{context, preflight, print, trial};
use crate::digest::Digest;
use crate::engine::withheld;
use crate::job::{CheckOutcome, Home, JobDir, JobResult, JobSpec};
use crate::settings::Config;
use crate::{disk, session, text};

/// How much of a red check's output is shown.
const OUTPUT_TAIL: usize = 3_000;

pub fn check(no_sandbox: bool) -> Result<Exit> {
    let repo = context::repo()?;
    let checkout = repo.checkout().context("this repository has no checkout; change to one")?;
    let flags = Config { sandbox: no_sandbox.then_some(false), ..Config::default() };
    let config = flags.over(Config::load(Some(checkout))?);
    let commands = config.checks.clone();
    ensure!(!commands.is_empty(), "orchestrate.toml names no check; `orchestrate init` finds this project's");
    let settings = config.settle(Some(Kind::Manual))?;
    settings.sandbox.then(session::probe_sandbox).transpose()?;
    let commit = repo.commit_checkout()?.commit;
    withheld::refuse_named(&repo, &commit, &settings, &commands, None)?;

    // The worktree stays, so that the next time need not build everything again.
    let digest = Digest::default().field(checkout.as_os_str().as_encoded_bytes()).hex();
    let home = Home(preflight::state_dir(&repo)?.join(".check").join(&digest[..8]));
    fs::create_dir_all(&home.0).with_context(|| format!("cannot create {}", home.0.display()))?;
    let lock = File::create(home.0.join("lock"))?;
    ensure!(lock.try_lock().is_ok(), "another `orchestrate check` is running in this checkout; wait for it");
    let dir = JobDir(home.0.join("checks/last"));
    trial::cancel(&dir)?;
    disk::remove_all(&dir.0)?;

    let spec = JobSpec { fresh: false, ..trial::spec("check", &repo, home, &commit, &settings, &commands) };
    let mut begun = 0;
    let outcome = trial::keep(&dir, &spec, &mut || {
        while begun < commands.len() && dir.check_output(begun).exists() {
            print::aside(format!("Running `{}`.", commands[begun]));
            begun += 1;
        }
    })?;
    match outcome.map(|outcome| outcome.result) {
        Some(JobResult::Checks(outcomes)) => Ok(report(&dir, &commands, &outcomes)),
        Some(JobResult::SetupFailed(output)) => {
            print::aside(output);
            print::result("The set-up failed, so no check ran.");
            Ok(Exit::Failed)
        }
        Some(JobResult::Broken(error)) => bail!("the checks could not be run: {error}"),
        _ => {
            print::result("The checks were interrupted.");
            Ok(Exit::Stopped)
        }
    }
}

fn report(dir: &JobDir, commands: &[String], outcomes: &[CheckOutcome]) -> Exit {
    for (index, (command, outcome)) in commands.iter().zip(outcomes).enumerate() {
        let log = dir.check_output(index);
        if outcome.passed {
            print::result(format!("`{command}` passed in {}.", text::span(outcome.took)));
        } else {
            print::aside(disk::read_tail(&log, OUTPUT_TAIL));
            print::result(format!(
                "`{command}` failed ({}). Its output is {}.",
                outcome.ending,
                log.display()
            ));
        }
    }
    if outcomes.iter().all(|outcome| outcome.passed) { Exit::Done } else { Exit::Failed }
}
