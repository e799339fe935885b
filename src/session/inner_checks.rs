//! Checks that a session runs for itself. It is in its sandbox already, with its services and variables.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use super::clock::{Clock, Expiry};
use super::launcher::SESSION_VARIABLES;
use super::processes::{Identity, LOOK_AGAIN, ProcessTree};
use super::supervisor::Termination;
use super::test_results::TestResults;
use crate::gate::CheckRun;
use crate::job::ChecksSpec;

/// The variable by which a check's descendants are known.
const MARKER: &str = "ORCHESTRATE_CHECK";

pub struct InnerCheck {
    pub run: CheckRun,
    /// Its standard output, and its standard error.
    pub outputs: [PathBuf; 2],
}

/// Runs the command at `index` as a keeper would, and ends all that it leaves running. Its files go in `scratch`.
pub fn run_inner_check(
    worktree: &Path,
    spec: &ChecksSpec,
    index: usize,
    scratch: &Path,
) -> Result<InnerCheck> {
    let file = |ending: &str| scratch.join(format!("check-{index}.{ending}"));
    let results = TestResults::watch(worktree, spec, [file("hooks"), file("results")])?;
    let outputs = [file("out"), file("err")];
    let marker = file("").display().to_string().replace(' ', "_");
    let mut command = Command::new("sh");
    command.args(["-c", &results.script(&spec.commands[index])]).current_dir(worktree);
    for name in SESSION_VARIABLES {
        command.env_remove(name);
    }
    command.env("PWD", worktree).env("ORCHESTRATE_ROLE", "check").env(MARKER, &marker);
    command.stdin(Stdio::null()).stdout(File::create(&outputs[0])?).stderr(File::create(&outputs[1])?);
    let mut child = command.spawn().context("cannot start sh")?;
    let known = Identity::of(rustix::process::Pid::from_child(&child)).into_iter().collect();
    let (began, limit) = (Instant::now(), spec.timeout.unsigned_abs());
    let end = loop {
        match child.try_wait()? {
            Some(status) => break Termination::Exited(status),
            None if began.elapsed() >= limit => break Termination::Expired(Expiry::Total),
            None => thread::sleep(LOOK_AGAIN),
        }
    };
    ProcessTree::orphaned(format!("{MARKER}={marker}"), known).end();
    child.wait()?;
    let (run, _) = results.collect(end.is_success(), end.describe(&Clock::new(limit, limit)))?;
    Ok(InnerCheck { run, outputs })
}
