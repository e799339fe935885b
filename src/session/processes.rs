//! Finding a job's processes by descent, never by name, and ending them: TERM, a grace period, KILL.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

/// How long a process has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
/// A process that outlasts KILL this long is stuck in the kernel or belongs to another user.
const PATIENCE: Duration = Duration::from_secs(30);
/// The time between looks at a tree that is being ended.
pub const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// Whether orphaned descendants become the keeper's own children.
pub const ADOPTS: bool = cfg!(target_os = "linux");

/// A process id with its start time, which tells it from a later process of the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pid: i32,
    start: String,
}

impl Identity {
    pub fn of(pid: Pid) -> Option<Self> {
        table(Some(pid)).pop().map(|process| process.identity)
    }

    pub fn parse(line: &str) -> Option<Self> {
        let (pid, start) = line.split_once(' ')?;
        Some(Self { pid: pid.parse().ok()?, start: start.to_owned() })
    }

    fn signal(&self, signal: Signal) {
        // It may have gone since we looked.
        let _ = Pid::from_raw(self.pid).map(|pid| kill_process(pid, signal));
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.pid, self.start)
    }
}

struct Process {
    identity: Identity,
    parent: i32,
    group: i32,
    cpu: Duration,
}

/// All that descends from some processes.
#[derive(Default)]
pub struct ProcessTree {
    /// Members stay known, so that losing a parent does not hide a child.
    known: HashSet<Identity>,
    /// The process group of our own child.
    group: Option<i32>,
    /// A `NAME=value` that members have in their environment.
    marker: Option<String>,
    warned: HashSet<Identity>,
    first_signal: Option<Instant>,
}

impl ProcessTree {
    /// The tree of our only child, which leads a process group.
    pub fn below(child: Pid) -> Self {
        Self { group: Some(child.as_raw_pid()), ..Self::default() }
    }

    /// What a dead keeper left.
    pub fn orphaned(marker: String, known: HashSet<Identity>) -> Self {
        Self { known, marker: Some(marker), ..Self::default() }
    }

    /// The processor time that the members have used.
    pub fn cpu(&mut self) -> Duration {
        self.members().iter().map(|process| process.cpu).sum()
    }

    /// Sends each member the signal that is due, and says whether there was any member.
    pub fn signal(&mut self) -> bool {
        let late = self.first_signal.get_or_insert_with(Instant::now).elapsed() >= GRACE;
        let members = self.members();
        for Process { identity, .. } in &members {
            if late {
                identity.signal(Signal::KILL);
            } else if self.warned.insert(identity.clone()) {
                identity.signal(Signal::TERM);
                // A stopped process handles no signal.
                identity.signal(Signal::CONT);
            }
        }
        !members.is_empty()
    }

    pub fn is_hopeless(&self) -> bool {
        self.first_signal.is_some_and(|first| first.elapsed() > PATIENCE)
    }

    /// Ends a tree whose members are not ours to reap.
    pub fn end(mut self) {
        while self.signal() && !self.is_hopeless() {
            thread::sleep(LOOK_AGAIN);
        }
    }

    fn members(&mut self) -> Vec<Process> {
        let us = rustix::process::getpid().as_raw_pid();
        let others = table(None).into_iter().filter(|process| process.identity.pid != us);
        let (mut members, mut rest): (Vec<_>, Vec<_>) = others.partition(|process| {
            self.known.contains(&process.identity)
                || self.group.is_some_and(|group| process.group == group || (ADOPTS && process.parent == us))
                || self.marker.as_ref().is_some_and(|marker| is_marked(process, marker))
        });
        let mut next = 0;
        while let Some(pid) = members.get(next).map(|member| member.identity.pid) {
            members.extend(rest.extract_if(.., |process| process.parent == pid || process.group == pid));
            next += 1;
        }
        self.known = members.iter().map(|member| member.identity.clone()).collect();
        members
    }
}

fn is_marked(process: &Process, marker: &str) -> bool {
    fs::read(format!("/proc/{}/environ", process.identity.pid))
        .is_ok_and(|environment| environment.split(|&byte| byte == 0).any(|entry| entry == marker.as_bytes()))
}

/// The live processes, or just one of them.
#[cfg(target_os = "linux")]
fn table(only: Option<Pid>) -> Vec<Process> {
    // Start times count from the boot, so they mean nothing without its id.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let read = |pid: i32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // Fields are numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).copied();
        let dead = matches!(field(3)?, "Z" | "X") && field(20)? == "1";
        let hundredths: u64 = (14..=17).filter_map(|number| field(number)?.parse::<u64>().ok()).sum();
        (!dead).then_some(Process {
            identity: Identity { pid, start: format!("{}@{}", field(22)?, boot.trim()) },
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            cpu: Duration::from_millis(hundredths * 10),
        })
    };
    match only {
        Some(pid) => read(pid.as_raw_pid()).into_iter().collect(),
        None => {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)).collect()
        }
    }
}

/// The live processes, or just one of them.
#[cfg(not(target_os = "linux"))]
fn table(only: Option<Pid>) -> Vec<Process> {
    let mut ps = std::process::Command::new("/bin/ps");
    ps.arg(only.map_or("-A".to_owned(), |pid| format!("-p{}", pid.as_raw_pid())));
    ps.args(["-o", "pid=,ppid=,pgid=,state=,time=,lstart="]).env("LC_ALL", "C").env("TZ", "UTC");
    let listing = ps.output().map(|output| output.stdout).unwrap_or_default();
    let read = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [pid, parent, group, state, time, start @ ..] = &fields[..] else { return None };
        let seconds = time.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?));
        (!state.starts_with('Z')).then_some(Process {
            identity: Identity { pid: pid.parse().ok()?, start: start.join(" ") },
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            cpu: Duration::from_secs_f64(seconds.unwrap_or(0.0)),
        })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(read).collect()
}
