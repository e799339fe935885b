//! Statuses in a terminal: the sign and ink of each, and how many tasks have which.

use std::collections::BTreeMap;

use super::screen::{Ink, Line};
use crate::run::{RunStatus, TaskStatus};

pub fn sign(status: TaskStatus) -> (Ink, &'static str) {
    match status {
        TaskStatus::Pending => (Ink::Faint, "○"),
        TaskStatus::Running => (Ink::Busy, "●"),
        TaskStatus::HandedOff => (Ink::Busy, "◐"),
        TaskStatus::Landed => (Ink::Good, "✓"),
        TaskStatus::Failed => (Ink::Bad, "✗"),
        TaskStatus::Blocked => (Ink::Attention, "!"),
        TaskStatus::Dropped => (Ink::Faint, "-"),
    }
}

pub fn run_status(status: RunStatus) -> Line {
    match status {
        RunStatus::Running => Line::of(Ink::Busy, "running"),
        RunStatus::Stopped => Line::of(Ink::Attention, "stopped"),
        RunStatus::Done => Line::of(Ink::Good, "done"),
        RunStatus::Failed => Line::of(Ink::Bad, "failed"),
    }
}

/// The parts that are not empty, with a dot between them.
pub fn dotted(parts: impl IntoIterator<Item = Line>) -> Line {
    let parts = parts.into_iter().filter(|part| part.width() > 0);
    parts.reduce(|line, part| line.and(Ink::Faint, " · ").join(part)).unwrap_or_default()
}

/// `3 landed · 2 running · 4 pending`.
pub fn tally(statuses: impl IntoIterator<Item = TaskStatus>) -> Line {
    use TaskStatus::{Blocked, Dropped, Failed, HandedOff, Landed, Pending, Running};
    let mut counts = BTreeMap::<_, usize>::new();
    statuses.into_iter().for_each(|status| *counts.entry(status).or_default() += 1);
    let part = |status| Some(Line::of(sign(status).0, format!("{} {status}", counts.get(&status)?)));
    dotted([Landed, Failed, Blocked, Running, HandedOff, Pending, Dropped].into_iter().filter_map(part))
}
