//! Running one command to its end: its output, its deadlines, and the end of all that it started.

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM};

use super::background::Background;
use super::bubblewrap;
use super::clock::{Clock, Expiry};
use super::lock::{JobLock, MARKER};
use super::output::{CHUNK, Log};
use super::processes::{ADOPTS, Identity, LOOK_AGAIN, ProcessTree};
use super::secrets::{Masking, Secrets};
use crate::agent::Pulse;
use crate::job::JobDir;
use crate::text;

/// How often files are looked at. Output, exits and signals wake the keeper at once.
const TICK: Duration = Duration::from_millis(150);
/// In chunks.
const LARGEST_PIPE: usize = 16;
/// A silent tree that uses more than one part in this many of a processor is at work.
const BUSY_SHARE: u32 = 10;

/// A reason from outside to end the job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Cancelled,
    /// The keeper itself was told to end, as at a shutdown.
    Terminated,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Stop::Cancelled => "cancelled",
            Stop::Terminated => "its keeper was terminated",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Termination {
    Exited(ExitStatus),
    Expired(Expiry),
    Aborted,
    Stopped(Stop),
    /// The command never ran, through no fault of its own.
    SandboxFailed,
}

impl Termination {
    pub fn is_success(self) -> bool {
        matches!(self, Termination::Exited(status) if status.success())
    }

    pub fn describe(self, clock: &Clock) -> String {
        let span = |limit: Duration| text::span(limit.try_into().unwrap_or_default());
        match self {
            Termination::Exited(status) => describe_exit(status),
            Termination::Expired(Expiry::Total) => format!("timed out after {}", span(clock.total)),
            Termination::Expired(Expiry::Idle) => format!("no sign of life for {}", span(clock.idle)),
            Termination::Expired(Expiry::Linger) => "it did not exit after its final result".into(),
            Termination::Aborted => "it could not go on".into(),
            Termination::Stopped(stop) => stop.to_string(),
            Termination::SandboxFailed => "its sandbox did not start".into(),
        }
    }
}

fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("killed by signal {signal}"),
        None => format!("exit {}", status.code().unwrap_or_default()),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Takes a command's output as it comes, with secrets masked.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> Pulse;

pub struct Supervisor<'a> {
    dir: &'a JobDir,
    lock: &'a JobLock,
    pub secrets: &'a Secrets,
    /// What the keeper does besides, whenever it waits.
    routine: &'a dyn Fn(),
    /// Readable after a signal.
    alarm: UnixStream,
    terminated: Arc<AtomicBool>,
    continued: Arc<AtomicBool>,
    background: RefCell<Vec<Background>>,
}

impl<'a> Supervisor<'a> {
    /// Takes over the process's signals and orphans, so a process has only one.
    pub fn new(
        dir: &'a JobDir,
        lock: &'a JobLock,
        secrets: &'a Secrets,
        routine: &'a dyn Fn(),
    ) -> Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let (alarm, notifier) = UnixStream::pair()?;
        alarm.set_nonblocking(true)?;
        let (terminated, continued) = (Arc::default(), Arc::default());
        signal_hook::flag::register(SIGCONT, Arc::clone(&continued))?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&terminated))?;
        }
        for signal in [SIGTERM, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, notifier.try_clone()?)?;
        }
        Ok(Self { dir, lock, secrets, routine, alarm, terminated, continued, background: RefCell::default() })
    }

    pub fn stop(&self) -> Option<Stop> {
        // Once the run's folder is deleted, nobody could cancel the job or take its outcome.
        if self.dir.cancel().exists() || matches!(self.dir.spec().try_exists(), Ok(false)) {
            return Some(Stop::Cancelled);
        }
        self.terminated.load(Ordering::Relaxed).then_some(Stop::Terminated)
    }

    /// Waits for one tick, or less if a signal comes.
    pub fn pause(&self) {
        self.wait_for(&[], TICK);
    }

    /// Starts a command that stays up until [`Supervisor::end_background`]. Its output is read whenever the keeper waits.
    pub fn start(&self, mut command: Command, log: Log) -> Result<Pid> {
        let (pipe, writer) = io::pipe()?;
        let pid = Pid::from_child(&self.spawn(command.stdout(writer.try_clone()?).stderr(writer))?);
        self.background.borrow_mut().push(Background::new(pid, pipe, log));
        Ok(pid)
    }

    /// How a command in the background has ended, if it has. Its log is then whole.
    pub fn ending(&self, pid: Pid) -> Option<String> {
        self.reap(None);
        let status = self.background.borrow().iter().find(|it| it.pid == pid)?.status?;
        (0..LARGEST_PIPE).for_each(|_| drop(self.wait_for(&[], Duration::ZERO)));
        Some(describe_exit(status))
    }

    pub fn end_background(&self) {
        let leaders = Vec::from_iter(self.background.borrow().iter().map(|it| it.pid));
        if leaders.is_empty() {
            return;
        }
        let mut tree = ProcessTree::below(&leaders, &[], self.lock.marker_entry());
        while (tree.signal() | !self.reap(None)) && !tree.is_hopeless() {
            self.wait_for(&[], LOOK_AGAIN);
        }
        (0..LARGEST_PIPE).for_each(|_| drop(self.wait_for(&[], Duration::ZERO)));
        self.background.take();
    }

    fn spawn(&self, command: &mut Command) -> Result<Child> {
        let spawned = command.env(MARKER, &self.lock.marker).process_group(0).spawn();
        let child = spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        if let Some(identity) = Identity::of(Pid::from_child(&child)) {
            self.lock.note(identity);
        }
        Ok(child)
    }

    /// Returns once no process of the command is left. Nothing else may have a child meanwhile.
    pub fn run(&self, mut command: Command, clock: &mut Clock, sink: Sink) -> Result<Termination> {
        let mut child = self.spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let pid = Pid::from_child(&child);
        let out = child.stdout.take().map(|pipe| (Stream::Out, File::from(OwnedFd::from(pipe))));
        let err = child.stderr.take().map(|pipe| (Stream::Err, File::from(OwnedFd::from(pipe))));
        let pipes = out.into_iter().chain(err).collect();
        let mut streams = [Stream::Out, Stream::Err].map(|stream| (stream, Masking::default()));
        let mut first_words = Vec::new();
        let masked = &mut |stream: Stream, bytes: &[u8]| {
            first_words.extend(bytes.iter().take(CHUNK - first_words.len()));
            sink(stream, &streams[stream as usize].1.feed(self.secrets, bytes))
        };
        let tree = ProcessTree::below(&[pid], &self.live_in_background(), self.lock.marker_entry());
        let mut running = Running { pid, status: None, tree, pipes, sink: masked, aborted: false };
        let end = self.watch(&mut running, clock);
        self.clear(&mut running, clock);
        for (stream, masking) in streams {
            sink(stream, &masking.finish(self.secrets));
        }
        let has_failed = matches!(end, Termination::Exited(status) if !status.success());
        let never_ran = has_failed && bubblewrap::has_lost_a_path(&command, &first_words);
        Ok(if never_ran { Termination::SandboxFailed } else { end })
    }

    fn watch(&self, running: &mut Running, clock: &mut Clock) -> Termination {
        self.continued.store(false, Ordering::Relaxed);
        // The monotonic clock may stand still in a suspend, and the wall clock may be set back.
        let mut last = (Instant::now(), SystemTime::now());
        let mut cpu_in_silence = None;
        loop {
            let ready = self.wait_for(&running.pipes, TICK);
            let step = last.0.elapsed().max(last.1.elapsed().unwrap_or_default());
            last = (Instant::now(), SystemTime::now());
            clock.advance(step, self.continued.swap(false, Ordering::Relaxed));
            running.pump(&ready, clock);
            self.reap(Some(running));
            running.tree.follow();
            // A shutdown signals the command too, and its exit is then not its own.
            match (self.stop(), running.status) {
                (Some(stop @ Stop::Terminated), _) | (Some(stop), None) => return Termination::Stopped(stop),
                (_, Some(status)) => return Termination::Exited(status),
                (None, None) if running.aborted => return Termination::Aborted,
                (None, None) => {}
            }
            let Some(half) = clock.long_silence() else {
                cpu_in_silence = None;
                match clock.expiry() {
                    Some(expiry) => return Termination::Expired(expiry),
                    None => continue,
                }
            };
            // Some CLIs print nothing during a long build.
            let before = *cpu_in_silence.get_or_insert_with(|| running.tree.cpu());
            match clock.expiry() {
                Some(Expiry::Idle) if running.tree.cpu() > before + half / BUSY_SHARE => clock.saw_life(),
                Some(expiry) => return Termination::Expired(expiry),
                None => {}
            }
        }
    }

    /// Ends the tree, reading on meanwhile so that nothing blocks on a full pipe while it tidies up.
    fn clear(&self, running: &mut Running, clock: &mut Clock) {
        loop {
            let childless = self.reap(Some(running));
            // An adopter with no child has no descendant, so the usual case needs no search.
            let found = !(ADOPTS && childless) && running.tree.signal();
            let has_ended = childless || (running.status.is_some() && !self.background.borrow().is_empty());
            if (has_ended && !found) || running.tree.is_hopeless() {
                break;
            }
            running.pump(&self.wait_for(&running.pipes, LOOK_AGAIN), clock);
        }
        // One may have died between the last collection and the search.
        self.reap(Some(running));
        // Something beyond our reach may hold a pipe, so only what the largest pipe can hold is read.
        for _ in 0..LARGEST_PIPE {
            running.pump(&self.wait_for(&running.pipes, Duration::ZERO), clock);
        }
    }

    /// The streams that can be read without blocking.
    fn wait_for(&self, pipes: &[(Stream, File)], limit: Duration) -> Vec<Stream> {
        (self.routine)();
        let mut sources: Vec<_> = pipes.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)).collect();
        let mut background = self.background.borrow_mut();
        sources
            .extend(background.iter().flat_map(|it| &it.pipe).map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        sources.push(PollFd::new(&self.alarm, PollFlags::IN));
        // An interrupted wait is a wake like any other.
        let _ = poll(&mut sources, Timespec::try_from(limit).ok().as_ref());
        let _ = (&self.alarm).read(&mut [0; 256]);
        let ready = Vec::from_iter(sources.iter().map(|source| !source.revents().is_empty()));
        let open = background.iter_mut().filter(|it| it.pipe.is_some()).zip(&ready[pipes.len()..]);
        open.filter(|(_, is_ready)| **is_ready).for_each(|(it, _)| it.pump(self.secrets));
        pipes.iter().zip(ready).filter(|(_, is_ready)| *is_ready).map(|((stream, _), _)| *stream).collect()
    }

    fn live_in_background(&self) -> Vec<Pid> {
        self.background.borrow().iter().filter(|it| it.status.is_none()).map(|it| it.pid).collect()
    }

    /// Collects every child that has exited, adopted ones too, and says whether none is left.
    fn reap(&self, mut running: Option<&mut Running>) -> bool {
        loop {
            let (pid, status) = match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => (pid, ExitStatus::from_raw(status.as_raw())),
                Err(Errno::INTR) => continue,
                Ok(None) => return false,
                Err(_) => return true,
            };
            let mut background = self.background.borrow_mut();
            let others = background.iter_mut().map(|it| (it.pid, &mut it.status));
            let mut known = running.as_mut().map(|it| (it.pid, &mut it.status)).into_iter().chain(others);
            if let Some((_, ending)) = known.find(|(known, _)| *known == pid) {
                ending.get_or_insert(status);
            }
        }
    }
}

struct Running<'a> {
    pid: Pid,
    status: Option<ExitStatus>,
    tree: ProcessTree,
    pipes: Vec<(Stream, File)>,
    sink: Sink<'a>,
    aborted: bool,
}

impl Running<'_> {
    /// Reads once from each ready stream, so that a flood cannot keep the deadlines waiting.
    fn pump(&mut self, ready: &[Stream], clock: &mut Clock) {
        self.pipes.retain_mut(|(stream, pipe)| {
            if !ready.contains(stream) {
                return true;
            }
            let mut chunk = [0; CHUNK];
            let length = match pipe.read(&mut chunk) {
                Ok(0) => return false,
                Ok(length) => length,
                Err(error) => return error.kind() == ErrorKind::Interrupted,
            };
            clock.saw_life();
            match (self.sink)(*stream, &chunk[..length]) {
                Pulse::Alive => {}
                Pulse::Final => clock.saw_final_result(),
                Pulse::Abort => self.aborted = true,
            }
            true
        });
    }
}
