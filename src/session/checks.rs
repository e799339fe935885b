//! A job of checks: each command in turn, on the tracked files of one commit.

use std::time::Duration;

use anyhow::Result;

use super::clock::Clock;
use super::edits::Baseline;
use super::job::Job;
use super::launcher::Launcher;
use super::output::Log;
use super::setup;
use super::supervisor::{End, Stream};
use crate::agent::Pulse;
use crate::job::{CheckOutcome, ChecksOrder, Yield};

pub fn run(job: &Job, order: &ChecksOrder) -> Result<Yield> {
    let mut outcomes = Vec::new();
    // What one command builds stays for the next, unless it has edited the commit's files: then all is reset.
    loop {
        job.prepare()?;
        let failure = setup::ensure(job)?;
        if job.supervisor.stop().is_some() {
            return Ok(Yield::Interrupted);
        }
        if let Some(failure) = failure {
            return Ok(Yield::SetupFailed(failure));
        }
        if outcomes.is_empty() {
            job.start(&[])?;
        }
        let launcher = Launcher::new(job, None)?;
        let baseline = (order.commands.len() > outcomes.len() + 1).then(|| Baseline::of(job));
        while outcomes.len() < order.commands.len() {
            let Some(outcome) = check(job, &launcher, order, outcomes.len())? else {
                return Ok(Yield::Interrupted);
            };
            outcomes.push(outcome);
            if let Some(baseline) = &baseline
                && baseline.tracked_files_changed(job)?
            {
                break;
            }
        }
        if outcomes.len() == order.commands.len() {
            return Ok(Yield::Checks(outcomes));
        }
    }
}

/// `None` is no verdict: the job was stopped, or the machine slept through the check and it failed.
fn check(job: &Job, launcher: &Launcher, order: &ChecksOrder, index: usize) -> Result<Option<CheckOutcome>> {
    let mut both = Log::create(&job.dir.check_output(index))?;
    let mut stdout = Log::create(&job.dir.check_stdout(index))?;
    let mut clock = Clock::new(order.timeout.unsigned_abs(), Duration::MAX);
    let end =
        job.supervisor.run(launcher.shell(&order.commands[index])?, &mut clock, &mut |stream, bytes| {
            both.write(bytes);
            if stream == Stream::Out {
                stdout.write(bytes);
            }
            Pulse::Alive
        })?;
    let passed = end.is_success();
    let counts = !matches!(end, End::Stopped(_)) && (passed || !clock.just_woke());
    Ok(counts.then_some(CheckOutcome { passed, ending: end.describe(&clock), took: clock.awake.try_into()? }))
}
