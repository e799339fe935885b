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
/// Where orphans are not adopted, the time between looks at a tree that is running.
const FOLLOW: Duration = Duration::from_secs(1);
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
    /// Its arguments and environment, where they come with the table.
    words: Option<String>,
}

/// All that descends from some processes.
#[derive(Default)]
pub struct ProcessTree {
    /// Members stay known, so that losing a parent does not hide a child.
    known: HashSet<Identity>,
    /// The process groups of our own children.
    groups: Vec<i32>,
    /// Those of our other children. Nothing that descends from them is a member.
    spared: Vec<i32>,
    /// A `NAME=value` that members have in their environment.
    marker: Option<String>,
    warned: HashSet<Identity>,
    first_signal: Option<Instant>,
    last_look: Option<Instant>,
}

impl ProcessTree {
    /// All that we have started but what is below the `spared`. Each of these children leads a process group.
    pub fn below(children: &[Pid], spared: &[Pid], marker: String) -> Self {
        let [groups, spared] =
            [children, spared].map(|pids| pids.iter().map(|pid| pid.as_raw_pid()).collect());
        Self { groups, spared, marker: (!ADOPTS).then_some(marker), ..Self::default() }
    }

    /// Gets to know the members while they still have their parents, where that is the only way to tell them.
    pub fn follow(&mut self) {
        if !ADOPTS && self.last_look.get_or_insert_with(Instant::now).elapsed() >= FOLLOW {
            self.members();
            self.last_look = None;
        }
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
        let mut others = Vec::from_iter(others);
        take_trees(&mut others, |process| self.spared.contains(&process.group));
        let members = take_trees(&mut others, |process| {
            self.known.contains(&process.identity)
                || self.groups.contains(&process.group)
                || (ADOPTS && !self.groups.is_empty() && process.parent == us)
                || self.marker.as_ref().is_some_and(|marker| is_marked(process, marker))
        });
        self.known = members.iter().map(|member| member.identity.clone()).collect();
        members
    }
}

/// Takes out of `table` the roots and all that descends from them.
fn take_trees(table: &mut Vec<Process>, is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let mut taken = Vec::from_iter(table.extract_if(.., |process| is_root(process)));
    let mut next = 0;
    while let Some(pid) = taken.get(next).map(|member| member.identity.pid) {
        taken.extend(table.extract_if(.., |process| process.parent == pid || process.group == pid));
        next += 1;
    }
    taken
}

fn is_marked(process: &Process, marker: &str) -> bool {
    if let Some(words) = &process.words {
        return words.split(' ').any(|word| word == marker);
    }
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
            words: None,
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
    ps.args(["-E", "-ww", "-o", "pid=,ppid=,pgid=,state=,time=,lstart=,command="]);
    // With our marker, it would find itself.
    ps.env_clear().env("LC_ALL", "C").env("TZ", "UTC");
    let listing = ps.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().filter_map(parse_ps).collect()
}

#[cfg(any(test, not(target_os = "linux")))]
fn parse_ps(line: &str) -> Option<Process> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [pid, parent, group, state, time, rest @ ..] = &fields[..] else { return None };
    let (start, words) = rest.split_at_checked(5)?;
    let seconds = time.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?));
    (!state.starts_with('Z')).then_some(Process {
        identity: Identity { pid: pid.parse().ok()?, start: start.join(" ") },
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        cpu: Duration::from_secs_f64(seconds.unwrap_or(0.0)),
        words: Some(words.join(" ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_ps_shows_the_marker_of_a_process_that_left_its_parent_and_group() {
        let row = "  812     1   812 Ss     1:02.50 Fri Jan  1 05:00:00 2027     node server.js KEEPER=ab-1 HOME=/Users/a b";
        let process = parse_ps(row).unwrap();
        assert_eq!(process.identity.to_string(), "812 Fri Jan 1 05:00:00 2027");
        assert_eq!((process.parent, process.group, process.cpu), (1, 812, Duration::from_millis(62_500)));
        assert!(is_marked(&process, "KEEPER=ab-1") && !is_marked(&process, "KEEPER=ab"));
        assert!(parse_ps(&row.replace("Ss", "Z")).is_none());
    }
}
