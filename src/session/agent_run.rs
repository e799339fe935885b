//! A job with an agent or a person in it: the session, how it ended, and saving what it left.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::clock::{Clock, Expiry};
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::output::{Lines, Log};
use super::services::Services;
use super::supervisor::{Stop, Stream, Termination};
use super::{base_copy, bridge, commit_hook, outbox, screening, setup};
use crate::agent::{GUIDES, Kind, Launch, ProcessExit, Pulse, Reader, SessionReport, Terms};
use crate::git::{SaveAs, Snapshot};
use crate::job::{Ending, JobResult, SessionOutcome, SessionSpec};
use crate::{disk, text};

/// How much of the agent's standard error its adapter sees.
const STDERR_TAIL: usize = 8 * 1024;

pub fn run(job: &ActiveJob, session: &SessionSpec) -> Result<JobResult> {
    if let Some(failure) = job.prepare()? {
        return Ok(JobResult::SetupFailed(failure));
    }
    // The task may be to mend the very thing that makes the set-up or a service fail, so it starts, and is told.
    let (mut services, mut failures) = (None, Vec::new());
    if !session.role.plans() {
        match setup::ensure(job)? {
            Some(failure) if session.needs_setup => return Ok(JobResult::SetupFailed(failure)),
            failure => failures.extend(failure.map(|failure| format!("the set-up failed: {failure}"))),
        }
        base_copy::prepare(job)?;
        failures.extend(services.insert(Services::start(job)?).failure.clone());
    }
    if job.supervisor.stop().is_some() {
        return Ok(JobResult::Interrupted);
    }
    let (ending, report) = if session.agent.kind == Kind::Manual {
        // A person's git has no sandbox, and the set-up ran what an agent wrote.
        job.with_options(|options| job.worktree.renew_git_dir(options))?;
        job.worktree.exclude(job.worktree.given()?.keys().map(String::as_str))?;
        job.start(&[])?;
        wait_for_person(job)
    } else {
        run_agent(job, session, &failures)?
    };
    drop(services);
    Ok(conclude(job, session, ending, report))
}

/// Finishes a session whose first keeper died. A person has not noticed, and works on.
pub fn take_over(job: &ActiveJob, session: &SessionSpec) -> JobResult {
    let (ending, report) = if session.agent.kind == Kind::Manual {
        wait_for_person(job)
    } else {
        let mut listener = Listener::new(job, session);
        listener.replay(job);
        (Ending::Lost, SessionReport { detail: "its keeper died".into(), ..listener.finish(job, None) })
    };
    conclude(job, session, ending, report)
}

fn wait_for_person(job: &ActiveJob) -> (Ending, SessionReport) {
    while job.scratch.outbox.join("done").symlink_metadata().is_err() {
        if let Some(stop) = job.supervisor.stop() {
            return (stopped(stop), SessionReport { detail: stop.to_string(), ..SessionReport::default() });
        }
        job.supervisor.pause();
    }
    (Ending::Finished, SessionReport::default())
}

fn run_agent(job: &ActiveJob, session: &SessionSpec, failures: &[String]) -> Result<(Ending, SessionReport)> {
    let adapter = session.agent.kind.adapter();
    let mut launcher = Launcher::new(job, Some(session.agent.kind))?;
    launcher.set("ORCHESTRATE_ROLE", session.role.to_string());
    launcher.set("ORCHESTRATE_TASK", &session.task);
    launcher.set("ORCHESTRATE_TARGET", session.target.clone().unwrap_or_default());
    launcher.set("ORCHESTRATE_OUTBOX", &job.scratch.outbox);
    let has_services = !session.role.plans() && !job.spec.workspace.services.is_empty();
    let is_cut_off = launcher.policy.as_ref().is_some_and(|policy| adapter.isolates_network(policy));
    let bridge = (has_services && is_cut_off).then(|| bridge::open(job)).transpose()?;
    let guides = Vec::from_iter(job.worktree.tracked(&GUIDES)?.into_iter().map(|(path, _)| path));
    let servers = Vec::from_iter(job.spec.confinement.granted.iter().flat_map(|grant| grant.mcp.clone()));
    let invocation = adapter.invocation(&Launch {
        agent: &session.agent,
        worktree: &job.path,
        guides: &guides,
        checkout: job.spec.checkout.as_deref(),
        outbox: &job.scratch.outbox,
        scratch: &job.scratch.path,
        conversation: session.conversation.as_deref(),
        reservation: session.reservation,
        policy: launcher.policy.as_ref(),
        command_env: &launcher.command_env()?,
        before_command: bridge.as_deref(),
        servers: &servers,
        confine: &|argv| Launcher::new(job, None)?.confined(argv),
    })?;
    let mut command = launcher.command(&invocation)?;
    // A file needs no writer, so an agent that never reads its prompt blocks nothing.
    let mut prompt = fs::read_to_string(job.dir.prompt()).context("cannot read the prompt")?;
    for failure in failures {
        prompt += &format!("\nIn this worktree, {}\n", failure.trim_end().replace('\n', "\n    "));
    }
    let mut input = tempfile::tempfile_in(&job.scratch.path)?;
    input.write_all(adapter.prompt(prompt).as_bytes())?;
    input.rewind()?;
    command.stdin(input);

    let (mut output, mut errors) = (Log::create(&job.dir.output())?, Log::create(&job.dir.errors())?);
    let mut listener = Listener::new(job, session);
    let mut clock = Clock::new(session.timeout.unsigned_abs(), session.idle_timeout.unsigned_abs());
    job.start(invocation.placeholders)?;
    let end = job.supervisor.run(command, &mut clock, &mut |stream, bytes| match stream {
        Stream::Out => {
            output.write(bytes);
            listener.feed(bytes)
        }
        Stream::Err => {
            errors.write(bytes);
            Pulse::Alive
        }
    })?;
    let code = match end {
        Termination::Exited(status) => status.code(),
        _ => None,
    };
    let mut report = listener.finish(job, code);
    let mut ending = judge(end, &report);
    // A command has "finished" with any exit code, so its failure shows only in what it did not write.
    let is_empty_handed = ending == Ending::Finished && outbox::is_empty_handed(&job.scratch.outbox);
    let has_died = matches!(ending, Ending::Crashed | Ending::Idle | Ending::TimedOut);
    if (has_died || is_empty_handed)
        && let Some(shortage) = job.lasting_disk_shortage()
    {
        (ending, report.detail) = (Ending::Lost, shortage);
    } else if (has_died || is_empty_handed && code != Some(0)) && clock.just_woke() {
        (ending, report.detail) = (Ending::Lost, "it did not survive a suspend".into());
    } else if code.is_none()
        && end != Termination::Aborted
        && !matches!(ending, Ending::Finished | Ending::Provider(_))
    {
        report.detail = end.describe(&clock);
    }
    Ok((ending, report))
}

fn judge(end: Termination, report: &SessionReport) -> Ending {
    match (end, &report.provider_error) {
        (Termination::Stopped(stop), _) => stopped(stop),
        (Termination::SandboxFailed, _) => Ending::Lost,
        (_, Some(provider_error)) => Ending::Provider(provider_error.clone()),
        (Termination::Expired(Expiry::Total), _) => Ending::TimedOut,
        (Termination::Expired(Expiry::Idle), _) => Ending::Idle,
        (Termination::Expired(Expiry::Linger) | Termination::Aborted, _) if report.finished => {
            Ending::Finished
        }
        (Termination::Exited(status), _) if report.finished && status.code().is_some() => Ending::Finished,
        _ => Ending::Crashed,
    }
}

fn stopped(stop: Stop) -> Ending {
    match stop {
        Stop::Cancelled => Ending::Cancelled,
        Stop::Terminated => Ending::Lost,
    }
}

/// Saves the worktree and takes what counts from the outbox. No process of the session is left by now.
fn conclude(job: &ActiveJob, session: &SessionSpec, ending: Ending, report: SessionReport) -> JobResult {
    let SessionReport { detail, conversation, usage, weekly_use, overage, .. } = report;
    let questions = outbox::asked(&job.scratch.outbox);
    let mut outcome = SessionOutcome {
        ending,
        detail,
        conversation,
        usage,
        weekly_use,
        overage,
        questions,
        ..SessionOutcome::default()
    };
    let saved = save(job, session);
    if !job.dir.spec().exists() {
        // The repository has moved, and nothing may be written where it was.
    } else if outcome.ending == Ending::Finished {
        outcome.outbox_faults = outbox::collect(&job.scratch.outbox, job.dir, job.supervisor.secrets);
    } else {
        outbox::keep_draft(&job.scratch.outbox, job.dir, job.supervisor.secrets);
    }
    match saved {
        Ok(snapshot) => judge_work(job, session, snapshot, &mut outcome),
        Err(error) => outcome.unsaved = Some(format!("{error:#}")),
    }
    JobResult::Session(Box::new(outcome))
}

fn judge_work(job: &ActiveJob, session: &SessionSpec, snapshot: Snapshot, outcome: &mut SessionOutcome) {
    let Snapshot { work, markers, mut unresolved, left_out, mut refusals, stayed } = snapshot;
    // Only a session that finished has a handoff, and only such a one is sent back with the refusals.
    let handoff = fs::read_to_string(job.dir.handoff()).unwrap_or_default();
    outcome.left_out = if outcome.ending == Ending::Finished { left_out } else { session.left_out.clone() };
    unresolved.retain(|conflict| session.from.is_some() && !conflict.is_named_in(&handoff));
    if !unresolved.is_empty() {
        refusals.push(format!(
            "these conflicts have no markers, and you have not decided them. Change each path, or name it in your \
             handoff and say why it is right as it is: {}",
            text::list(&Vec::from_iter(unresolved.iter().map(ToString::to_string)), 20)
        ));
    }
    refusals.extend(session.commit_hook.iter().filter_map(|hook| commit_hook::refusal(job, hook, &handoff)));
    (outcome.work, outcome.markers) = (Some(work), markers);
    (outcome.unresolved, outcome.refusals) = (unresolved, refusals);
    if !stayed || !job.supervisor.secrets.is_empty() {
        screening::screen(job.dir, job.spec, session, job.supervisor.secrets, outcome);
    }
}

/// Tries again, since git may have been killed, and waits out a full disk. The work exists nowhere else.
fn save(job: &ActiveJob, session: &SessionSpec) -> Result<Snapshot> {
    let placeholders = job.started().map(|started| started.placeholders).unwrap_or_default();
    let placeholders: Vec<&str> = placeholders.iter().map(String::as_str).collect();
    let message = format!("Save what session {} left", job.spec.name);
    let SessionSpec { work_ref, from, lane_files, left_out, unresolved, .. } = session;
    let (message, placeholders, from) = (&message, &placeholders, from.as_ref());
    let snapshot =
        || job.snapshot(&SaveAs { work_ref, message, placeholders, from, lane_files, left_out, unresolved });
    let again = |_| {
        while job.disk_shortage().is_some() && job.supervisor.stop().is_none() {
            job.supervisor.pause();
        }
        snapshot()
    };
    snapshot().or_else(again).or_else(again)
}

/// The agent's standard output on its way to its adapter.
struct Listener {
    lines: Lines,
    reader: Box<dyn Reader>,
}

impl Listener {
    fn new(job: &ActiveJob, session: &SessionSpec) -> Self {
        let SessionSpec { used_before, reservation, may_use_overage, .. } = *session;
        let terms = Terms {
            worktree: job.path.clone(),
            used_before,
            reservation,
            may_use_overage,
            sandboxed: job.spec.confinement.sandbox,
        };
        Self { lines: Lines::default(), reader: session.agent.kind.adapter().reader(terms) }
    }

    /// The most urgent pulse among the lines that these bytes complete.
    fn feed(&mut self, bytes: &[u8]) -> Pulse {
        let mut pulse = Pulse::Alive;
        self.lines.feed(bytes, |line| match (self.reader.line(line), &pulse) {
            (Pulse::Alive, _) | (_, Pulse::Abort) => {}
            (urgent, _) => pulse = urgent,
        });
        pulse
    }

    /// Reads the log again, which still names the conversation and what it cost.
    fn replay(&mut self, job: &ActiveJob) {
        let Ok(mut log) = File::open(job.dir.output()) else { return };
        let mut chunk = [0; 8192];
        while let Ok(length @ 1..) = log.read(&mut chunk) {
            self.feed(&chunk[..length]);
        }
    }

    fn finish(mut self, job: &ActiveJob, code: Option<i32>) -> SessionReport {
        self.feed(b"\n");
        let stderr = disk::read_tail(&job.dir.errors(), STDERR_TAIL);
        self.reader.finish(&ProcessExit {
            code,
            stderr: &stderr,
            outbox: &job.scratch.outbox,
            now: Timestamp::now(),
        })
    }
}
