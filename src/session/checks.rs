//! A job of checks: each command in turn, on the tracked files of one commit.

use std::time::Duration;

use anyhow::{Result, bail};

use super::base_copy;
use super::clock::Clock;
use super::edits::Baseline;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::output::Log;
use super::protected::ProtectedFiles;
use super::services::Services;
use super::supervisor::{Stream, Termination};
use super::test_results::TestResults;
use super::{caches, denial, setup};
use crate::agent::Pulse;
use crate::gate::CheckRun;
use crate::job::{CheckOutcome, ChecksSpec, JobResult, TestSet};
use crate::{disk, text};

pub fn run(job: &ActiveJob, spec: &ChecksSpec) -> Result<JobResult> {
    let mut outcomes = Vec::new();
    // What one command builds stays for the next, unless it has edited the commit's files: then all is reset.
    loop {
        if let Some(failure) = job.prepare()? {
            return Ok(JobResult::SetupFailed(failure));
        }
        let mut protected = ProtectedFiles::of(job, spec)?;
        let failure = setup::ensure(job)?;
        base_copy::prepare(job)?;
        let services = failure.is_none().then(|| Services::start(job)).transpose()?;
        if job.supervisor.stop().is_some() {
            return Ok(JobResult::Interrupted);
        }
        if let Some(failure) = failure.or_else(|| services.as_ref()?.failure.clone()) {
            return Ok(JobResult::SetupFailed(failure));
        }
        if outcomes.is_empty() {
            job.start(&[])?;
        }
        let launcher = Launcher::new(job, None)?;
        let mut baseline = None;
        while outcomes.len() < spec.commands.len() {
            let restored = protected.restore(job)?;
            if baseline.is_none() && spec.commands.len() > outcomes.len() + 1 {
                baseline = Some(Baseline::of(job));
            }
            let Some(outcome) = check(job, &launcher, spec, outcomes.len(), &restored)? else {
                return Ok(JobResult::Interrupted);
            };
            services.iter().filter(|_| !outcome.passed).for_each(|it| it.note_casualties(outcomes.len()));
            outcomes.push(outcome);
            if let Some(baseline) = &baseline
                && baseline.tracked_files_changed(job)?
            {
                break;
            }
        }
        if outcomes.len() == spec.commands.len() {
            caches::share(job);
            return Ok(JobResult::Checks(outcomes));
        }
    }
}

/// `None` is no verdict: the job was stopped, its sandbox did not start, or the check failed as the machine slept.
fn check(
    job: &ActiveJob,
    launcher: &Launcher,
    spec: &ChecksSpec,
    index: usize,
    restored: &[String],
) -> Result<Option<CheckOutcome>> {
    disk::remove_all(&job.dir.check_tests(index))?;
    let mut both = Log::create(&job.dir.check_output(index))?;
    if !restored.is_empty() {
        let paths = text::list(restored, 20);
        both.write(
            format!("[orchestrate: changes to these protected files were undone: {paths}]\n").as_bytes(),
        );
    }
    let mut stdout = Log::create(&job.dir.check_stdout(index))?;
    let name = format!("runners-{index}");
    let results = TestResults::watch(
        &job.path,
        spec,
        [&job.scratch.path, &job.scratch.outbox].map(|dir| dir.join(&name)),
    )?;
    let command = launcher.shell(&results.script(&spec.commands[index]))?;
    let mut clock = Clock::new(spec.timeout.unsigned_abs(), Duration::MAX);
    let end = job.supervisor.run(command, &mut clock, &mut |stream, bytes| {
        both.write(bytes);
        if stream == Stream::Out {
            stdout.write(bytes);
        }
        Pulse::Alive
    })?;
    let (CheckRun { passed, ending, set, .. }, errors) =
        results.collect(end.is_success(), end.describe(&clock))?;
    if matches!(end, Termination::Stopped(_) | Termination::SandboxFailed) || !passed && clock.just_woke() {
        return Ok(None);
    }
    if !passed {
        if let Some(shortage) = job.lasting_disk_shortage() {
            bail!("a check failed while {shortage}");
        }
        both.write(denial::explain(job, launcher, &job.dir.check_output(index)).as_bytes());
    }
    for error in errors {
        both.write(job.supervisor.secrets.mask(&format!("\n[orchestrate: {error:#}]\n")).as_bytes());
    }
    let tests = set.tests.len();
    if set != TestSet::default() {
        disk::replace_durably(
            &job.dir.check_tests(index),
            serde_json::to_vec(&job.supervisor.secrets.mask_all(&set)?)?,
        )?;
    }
    Ok(Some(CheckOutcome { passed, ending, took: clock.awake.try_into()?, tests }))
}
