//! A job from its spec to its exit record. Running it again is always safe, and is how a job is recovered.

use std::io::{self, ErrorKind};
use std::process::{Command, Stdio};

use anyhow::Result;
use jiff::Timestamp;

use super::job::ActiveJob;
use super::lock::{self, JobLock};
use super::outbox::Relay;
use super::scratch::{Scratch, this_program};
use super::secrets::secrets_of;
use super::supervisor::Supervisor;
use super::{agent_run, base_copy, checks, sockets};
use crate::disk;
use crate::job::{JobDir, JobResult, JobSpec, Outcome, SessionOutcome, Work};

/// How often a job gets a keeper when each dies without an outcome.
pub const KEEPERS: usize = 4;

/// The command that keeps a job. The keeper detaches itself.
pub fn spawn_keeper(dir: &JobDir) -> Command {
    let mut command = Command::new(this_program());
    command.arg("keep").arg(&dir.0).env(lock::MARKER, lock::new_marker(dir));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Waits for any other keeper of this job, then does whatever is left of it.
pub fn keep(dir: &JobDir) -> Result<()> {
    // This fails only for a group leader, which is what a shell or a batch system makes of its command.
    let _ = rustix::process::setsid();
    let spec: JobSpec = disk::read_json(&dir.spec())?;
    spec.confinement.sandbox.then(sockets::close_abstract).transpose()?;
    let lock = JobLock::take(dir)?;
    if !dir.exit().exists() {
        lock.succeed()?;
        let secrets = secrets_of(dir, &spec);
        let questions = Relay::new(Scratch::of(&spec).outbox, dir, &secrets);
        let relay = || questions.pass_on();
        let supervisor = Supervisor::new(dir, &lock, &secrets, &relay)?;
        let job = ActiveJob::new(dir, &spec, &supervisor);
        let result = carry_out(&job).unwrap_or_else(|error| JobResult::Broken(format!("{error:#}")));
        let ended = Timestamp::now();
        let began = job.started().map_or(ended, |started| started.at);
        record(&job, &Outcome { began, ended, result: secrets.mask_all(&result)? })?;
    }
    Scratch::of(&spec).remove();
    base_copy::remove_scratch(&spec);
    Ok(())
}

/// Whether a keeper on this machine has taken the job, and has neither begun its work nor ended.
pub fn is_setting_up(dir: &JobDir) -> bool {
    dir.lock().exists() && ![dir.started(), dir.exit(), dir.location()].iter().any(|file| file.exists())
}

/// The outcome of a job that no keeper could finish. A session that had begun may have left work in its worktree,
/// which must then not be reset.
pub fn without_keeper(dir: &JobDir, error: String) -> Outcome {
    let is_checks = matches!(disk::read_json(&dir.spec()), Ok(JobSpec { work: Work::Checks(_), .. }));
    let result = match !is_checks && dir.started().exists() {
        true => {
            JobResult::Session(Box::new(SessionOutcome { unsaved: Some(error), ..SessionOutcome::default() }))
        }
        false => JobResult::Broken(error),
    };
    Outcome { began: Timestamp::now(), ended: Timestamp::now(), result }
}

fn carry_out(job: &ActiveJob) -> Result<JobResult> {
    match (&job.spec.work, job.dir.started().exists()) {
        (Work::Session(session), true) => Ok(agent_run::take_over(job, session)),
        (Work::Checks(_), true) => Ok(JobResult::Interrupted),
        _ if job.supervisor.stop().is_some() => Ok(JobResult::Interrupted),
        (_, false) => begin(job),
    }
}

/// A set-up may trip over what its slot has kept, so one that fails there is tried again from nothing.
fn begin(job: &ActiveJob) -> Result<JobResult> {
    let work = || match &job.spec.work {
        Work::Session(session) => agent_run::run(job, session),
        Work::Checks(spec) => checks::run(job, spec),
    };
    let is_warm = !job.spec.fresh && job.path.exists();
    match work()? {
        JobResult::SetupFailed(_) if is_warm && job.supervisor.stop().is_none() => {
            job.worktree.remove()?;
            work()
        }
        result => Ok(result),
    }
}

/// Waits out a full disk, because the outcome exists nowhere else.
fn record(job: &ActiveJob, outcome: &Outcome) -> Result<()> {
    // If the repository has moved, a keeper in the new place saves the work and records that.
    if !job.dir.spec().exists() {
        return Ok(());
    }
    let text = disk::json(outcome)?;
    let is_full =
        |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    loop {
        match disk::replace_durably(&job.dir.exit(), &text) {
            Err(error) if error.downcast_ref().is_some_and(is_full) && job.supervisor.stop().is_none() => {
                job.supervisor.pause();
            }
            written => return written,
        }
    }
}
