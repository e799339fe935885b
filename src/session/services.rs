//! A job's test services. They start after its set-up, which may install them, and end with the job.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use rustix::process::Pid;

use super::clock::Clock;
use super::denial;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::output::Log;
use super::supervisor::Termination;
use crate::agent::Pulse;
use crate::job::Service;
use crate::{disk, text};

const PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// How much of a failed service's log is reported, and of what its `ready` printed.
const TAIL: usize = 3000;

/// The services that were started. They end when this is dropped.
pub struct Services<'a> {
    job: &'a ActiveJob<'a>,
    started: Vec<(&'a str, Pid)>,
    /// Why one of them is not ready, with the end of its log. The others are up all the same.
    pub failure: Option<String>,
}

impl<'a> Services<'a> {
    /// Starts them all at once, and waits for each.
    pub fn start(job: &'a ActiveJob<'a>) -> Result<Self> {
        let mut services = Self { job, started: Vec::new(), failure: None };
        let wanted = &job.spec.workspace.services;
        if wanted.is_empty() {
            return Ok(services);
        }
        ensure!(job.ports.are_claimed(), "no ten ports in a row are free for the services");
        let launcher = Launcher::new(job, None)?;
        for (name, service) in wanted {
            let log = Log::create(&job.dir.service_output(name))?;
            services.started.push((name, job.supervisor.start(launcher.shell(&service.run)?, log)?));
        }
        for (&(name, pid), service) in services.started.iter().zip(wanted.values()) {
            if let Some(why) = services.wait_for(&launcher, service, pid)? {
                services.failure = Some(report(job, &launcher, name, &why));
                break;
            }
        }
        Ok(services)
    }

    /// Tells of each that has ended by itself, in the output of a check that may have failed for it.
    pub fn note_casualties(&self, check: usize) {
        let line = |&(name, pid): &(&str, Pid)| {
            let (ending, log) = (self.job.supervisor.ending(pid)?, self.job.dir.service_output(name));
            Some(format!(
                "\n[orchestrate: the service `{name}` has ended ({ending}). Its log is {}]\n",
                log.display()
            ))
        };
        append(&self.job.dir.check_output(check), &String::from_iter(self.started.iter().filter_map(line)));
    }

    /// Says why, if the service does not become ready.
    fn wait_for(&self, launcher: &Launcher, service: &Service, pid: Pid) -> Result<Option<String>> {
        // With no way to ask it, it gets a moment in which to fail.
        let ready = service.ready.as_deref().unwrap_or("sleep 0.3");
        let (supervisor, limit) = (self.job.supervisor, service.timeout.unwrap_or(PATIENCE));
        let (deadline, mut last) = (Instant::now() + limit.unsigned_abs(), String::new());
        loop {
            let mut clock = Clock::new(deadline.saturating_duration_since(Instant::now()), Duration::MAX);
            let mut said = String::new();
            let end = supervisor.run(launcher.shell(ready)?, &mut clock, &mut |_, bytes| {
                said = text::tail(&format!("{said}{}", String::from_utf8_lossy(bytes)), TAIL).to_owned();
                Pulse::Alive
            })?;
            if let Some(ending) = supervisor.ending(pid) {
                let advice = if ending == "exit 0" { ", and must stay in the foreground" } else { "" };
                return Ok(Some(format!("`{}` ended ({ending}){advice}", service.run)));
            }
            if end.is_success() || matches!(end, Termination::Stopped(_)) {
                return Ok(None);
            }
            // The deadline may cut the last try short, before it has said anything.
            if last.is_empty() || Instant::now() < deadline {
                last = format!("{} {said}", end.describe(&clock));
            }
            supervisor.pause();
            if Instant::now() >= deadline {
                let said = text::one_line(&last, 400);
                return Ok(Some(format!("`{ready}` had not passed after {} ({said})", text::span(limit))));
            }
        }
    }
}

impl Drop for Services<'_> {
    fn drop(&mut self) {
        self.job.supervisor.end_background();
    }
}

/// It goes into the set-up's log too, which is what a task is shown when its checks could not begin.
fn report(job: &ActiveJob, launcher: &Launcher, name: &str, why: &str) -> String {
    let log = disk::read_tail(&job.dir.service_output(name), TAIL);
    let denied = denial::explain(job, launcher, &job.dir.service_output(name));
    let report = format!("the service `{name}` did not start: {why}\n{log}{denied}");
    append(&job.dir.setup_output(), &report);
    report
}

fn append(log: &Path, text: &str) {
    let _ = File::options()
        .append(true)
        .create(true)
        .open(log)
        .and_then(|mut log| log.write_all(text.as_bytes()));
}
