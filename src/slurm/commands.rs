//! Slurm's own programs: `sbatch`, `squeue`, `scancel` and `scontrol`, and the script that a job runs.

use std::collections::BTreeMap;
use std::env;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Assignment;
use crate::settings::Slurm;
use crate::text::{self, shell_word};

/// What `--version` prints. Orders and outcomes are only ever read by the version that wrote them.
const VERSION: &str = concat!("orchestrate ", env!("CARGO_PKG_VERSION"));

/// Begins a job's comment when it holds the reason why the job could not use the remote to say so.
const COMPLAINT: &str = "orchestrate: ";

/// The states from which a job that is never requeued does not return.
const FINAL_STATES: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

/// Words in `sbatch`'s errors that mean "not now": the controller is away, or the user has too many jobs.
const PASSING: [&str; 8] = [
    "unable to contact",
    "timed out",
    "zero bytes",
    "connect",
    "communication",
    "temporarily",
    "standby",
    "maxsubmit",
];

/// A job as `squeue` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuedJob {
    pub id: u64,
    pub state: String,
    pub reason: String,
    pub complaint: Option<String>,
}

impl QueuedJob {
    pub fn is_over(&self) -> bool {
        FINAL_STATES.contains(&self.state.as_str())
    }
}

/// The user's jobs that the controller remembers, by name. One name may have been submitted more than once.
pub fn queue() -> Result<BTreeMap<String, Vec<QueuedJob>>> {
    let args = ["--me", "--all", "--noheader", "--states=all", "--format=%i|%j|%T|%r|%k"];
    Ok(parse_queue(&run(program("squeue").args(args))?))
}

fn parse_queue(listing: &str) -> BTreeMap<String, Vec<QueuedJob>> {
    let mut queue = BTreeMap::<_, Vec<_>>::new();
    for line in listing.lines() {
        if let [id, name, state, reason, comment] = line.splitn(5, '|').collect::<Vec<_>>()[..]
            && let Ok(id) = id.parse()
        {
            let complaint = comment.strip_prefix(COMPLAINT).map(String::from);
            let entry = QueuedJob { id, state: state.into(), reason: reason.into(), complaint };
            queue.entry(name.into()).or_default().push(entry);
        }
    }
    queue
}

/// Returns the job's id.
pub fn submit(settings: &Slurm, name: &str, assignment: &Assignment) -> Result<u64> {
    let mut script = tempfile::tempfile()?;
    script.write_all(self::script(&binary(settings)?, assignment).as_bytes())?;
    script.rewind()?;
    let answer = run(sbatch(settings).arg(format!("--job-name={name}")).stdin(script))?;
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.with_context(|| format!("sbatch gave no job id: {}", text::one_line(&answer, 300)))
}

/// Asks whether a job with these settings would be taken, and submits none.
pub fn rehearse(settings: &Slurm) -> Result<()> {
    match run(sbatch(settings).args(["--test-only", "--wrap=true"])) {
        Err(error) if !is_passing(&error) => {
            Err(error.context("Slurm takes no job; check [slurm] in the config"))
        }
        _ => Ok(()),
    }
}

pub fn is_passing(error: &anyhow::Error) -> bool {
    let words = error.to_string().to_lowercase();
    PASSING.iter().any(|passing| words.contains(passing))
}

/// Ours come after the person's arguments, and so win.
fn sbatch(settings: &Slurm) -> Command {
    let mut command = program("sbatch");
    // Neither this directory nor a place for a log need exist on a node.
    command.args(["--chdir=/", "--output=/dev/null"]);
    command.args(settings.partition.iter().map(|partition| format!("--partition={partition}")));
    command.args(settings.cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
    command.args(settings.memory.iter().map(|memory| format!("--mem={memory}")));
    command.args(&settings.args).args(["--parsable", "--no-requeue", "--export=NONE"]);
    command
}

fn binary(settings: &Slurm) -> Result<String> {
    let here = || Ok(env::current_exe()?.to_string_lossy().into_owned());
    settings.binary.clone().map_or_else(here, Ok)
}

/// The version is checked by the shell, since another version may take other arguments.
fn script(binary: &str, assignment: &Assignment) -> String {
    let Assignment { remote, run, job, spec } = assignment;
    let [binary, remote, run, job, spec] = [binary, remote, run, job, spec].map(shell_word);
    format!(
        r#"#!/bin/sh
binary={binary}
fail() {{
    scontrol update JobId="$SLURM_JOB_ID" Comment="{COMPLAINT}on $SLURMD_NODENAME, $1"
    exit 1
}}
found=$("$binary" --version) ||
    fail "$binary does not run; install {VERSION} there, or set binary under [slurm] in your config"
[ "$found" = "{VERSION}" ] || fail "$binary is $found, but the run needs {VERSION}; install that there"
exec "$binary" node -- {remote} {run} {job} {spec}
"#
    )
}

/// From inside a job, leaves the reason for its failure where `squeue` shows it.
pub fn complain(id: &str, words: &str) {
    let comment = format!("Comment={COMPLAINT}{}", text::one_line(words, 800));
    let _ = run(program("scontrol").args(["update", &format!("JobId={id}"), &comment]));
}

/// Asks running jobs to save their work and end. Unlike [`cancel`], this starts no countdown to `KILL`.
pub fn terminate(ids: &[u64]) {
    scancel(&["--batch", "--signal=TERM"], ids);
}

pub fn cancel(ids: &[u64]) {
    scancel(&[], ids);
}

/// It fails for a job that has just ended. Nothing relies on it: a job whose ref is closed ends by itself.
fn scancel(args: &[&str], ids: &[u64]) {
    if !ids.is_empty() {
        let _ = run(program("scancel").args(args).args(ids.iter().map(u64::to_string)));
    }
}

/// A Ctrl-C is for the engine, and the person's default filters would hide our jobs.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.process_group(0).stdin(Stdio::null());
    for (variable, _) in env::vars_os() {
        if ["SQUEUE_", "SCANCEL_"].iter().any(|prefix| variable.to_string_lossy().starts_with(prefix)) {
            command.env_remove(variable);
        }
    }
    command
}

fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}; use a machine that submits to Slurm"))?;
    let words = text::one_line(&String::from_utf8_lossy(&output.stderr), 500);
    ensure!(output.status.success(), "{name} failed: {words}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_keeps_twins_and_only_our_own_comments() {
        let queue = parse_queue(
            "7|a@r|FAILED|NonZeroExitCode|orchestrate: on n1, x | y\n8|a@r|PENDING|Resources|project=4\n9_[1-3]|b|PENDING|None|(null)\n",
        );
        let seen = queue["a@r"].iter().map(|entry| (entry.id, entry.is_over(), entry.complaint.as_deref()));
        assert_eq!(seen.collect::<Vec<_>>(), [(7, true, Some("on n1, x | y")), (8, false, None)]);
        assert_eq!(queue.len(), 1);
    }
}
