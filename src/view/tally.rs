//! Statuses in a terminal: the sign and style of each, and how many tasks have which.

use std::collections::BTreeMap;

use super::screen::{Line, Style};
use crate::run::{RunStatus, TaskStatus};

pub fn sign(status: TaskStatus) -> (Style, &'static str) {
    match status {
        TaskStatus::Pending => (Style::Faint, "○"),
        TaskStatus::Running => (Style::Busy, "●"),
        TaskStatus::HandedOff => (Style::Busy, "◐"),
        TaskStatus::Landed => (Style::Good, "✓"),
        TaskStatus::Failed => (Style::Bad, "✗"),
        TaskStatus::Blocked => (Style::Attention, "!"),
        TaskStatus::Dropped => (Style::Faint, "-"),
    }
}

pub fn run_status(status: RunStatus) -> Line {
    match status {
        RunStatus::Running => Line::of(Style::Busy, "running"),
        RunStatus::Stopped => Line::of(Style::Attention, "stopped"),
        RunStatus::Done => Line::of(Style::Good, "done"),
        RunStatus::Failed => Line::of(Style::Bad, "failed"),
    }
}

/// The parts that are not empty, with a dot between them.
pub fn dotted(parts: impl IntoIterator<Item = Line>) -> Line {
    let parts = parts.into_iter().filter(|part| part.width() > 0);
    parts.reduce(|line, part| line.and(Style::Faint, " · ").join(part)).unwrap_or_default()
}

/// `3 landed · 2 running · 4 pending`.
pub fn tally(statuses: impl IntoIterator<Item = TaskStatus>) -> Line {
    use TaskStatus::{Blocked, Dropped, Failed, HandedOff, Landed, Pending, Running};
    let mut counts = BTreeMap::<_, usize>::new();
    statuses.into_iter().for_each(|status| *counts.entry(status).or_default() += 1);
    let part = |status| Some(Line::of(sign(status).0, format!("{} {status}", counts.get(&status)?)));
    dotted([Landed, Failed, Blocked, Running, HandedOff, Pending, Dropped].into_iter().filter_map(part))
}
