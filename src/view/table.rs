//! The tree's rows in columns: name, state, time, cost, and why.

use jiff::Timestamp;

use super::outline::Row;
use super::screen::{Line, Style};
use super::snapshot::{RunView, TaskView};
use super::tally::{dotted, sign, tally};
use crate::run::{RunStatus, TaskStatus};
use crate::settings::Mode;
use crate::text;

/// Under this width, a row that must stay on one line gives the room of its state's word to the reason.
const NARROW: usize = 72;

pub struct TaskTable<'a> {
    snapshot: &'a RunView,
    width: usize,
    name_width: usize,
    cost_width: usize,
    now: Timestamp,
}

impl<'a> TaskTable<'a> {
    pub fn new(snapshot: &'a RunView, rows: &[Row], width: usize) -> Self {
        // Names are ASCII, and each character of a guide takes one column.
        let name_width = |row: &Row| row.guide.chars().count() + 2 + label(snapshot, row).len();
        TaskTable {
            snapshot,
            width,
            name_width: rows.iter().map(name_width).max().unwrap_or(0).min(width / 5 * 2),
            cost_width: text::dollars(snapshot.cost_usd).map_or(0, |cost| cost.len() + 2),
            now: snapshot.ended.unwrap_or_else(Timestamp::now),
        }
    }

    /// The row on one line.
    pub fn cut(&self, row: &Row) -> Line {
        self.facts(row, self.width >= NARROW).join(self.why(row)).cut(self.width)
    }

    /// The row with all of its reason, which goes on below where it is long.
    pub fn whole(&self, row: &Row) -> Vec<Line> {
        let (facts, why) = (self.facts(row, true), self.why(row));
        if facts.width() + why.width() <= self.width {
            return vec![facts.join(why)];
        }
        let stem = Line::of(Style::Faint, row.guide.replace('├', "│").replace('└', " ") + "    ");
        let below = why.wrap(self.width.saturating_sub(stem.width())).into_iter();
        [facts]
            .into_iter()
            .chain(below.map(|part| stem.clone().join(part)))
            .map(|line| line.cut(self.width))
            .collect()
    }

    fn facts(&self, row: &Row, with_state: bool) -> Line {
        let (guide, label) = (Line::of(Style::Faint, &row.guide), label(self.snapshot, row));
        let Some(task) = row.task.map(|task| self.snapshot.at(task)) else {
            return guide
                .and(Style::Faint, format!("… {label}"))
                .column(self.name_width)
                .and(Style::Plain, "  ");
        };
        let (style, sign, state) = self.state(task);
        let name = guide.and(style, sign).and(Style::Plain, format!(" {label}"));
        let state = if with_state { format!("  {state:10}") } else { String::new() };
        let until = task.ended.filter(|_| !task.is_under_way()).unwrap_or(self.now);
        let time = task.began.map(|began| text::span(until.duration_since(began))).unwrap_or_default();
        let figures =
            format!(" {time:>5}{:>1$}  ", text::dollars(task.cost_usd).unwrap_or_default(), self.cost_width);
        name.column(self.name_width).and(style, state).and(Style::Faint, figures)
    }

    fn state(&self, task: &TaskView) -> (Style, &'static str, String) {
        if task.path.is_empty() && task.is_under_way() && self.snapshot.status != RunStatus::Running {
            return (Style::Attention, "■", "stopped".into());
        }
        let (style, sign) = sign(task.status);
        (style, sign, task.status.to_string())
    }

    fn why(&self, row: &Row) -> Line {
        let folded = tally(row.folded.iter().map(|&task| self.snapshot.at(task).status));
        let Some(task) = row.task.map(|task| self.snapshot.at(task)) else { return folded };
        let style = match task.status {
            TaskStatus::Failed | TaskStatus::Blocked => sign(task.status).0,
            _ if task.needs.is_some() => Style::Attention,
            TaskStatus::Running | TaskStatus::HandedOff => Style::Plain,
            _ => Style::Faint,
        };
        let round = task.round.map(|round| format!("phase {}, round {}", round.phase, round.number));
        let verdict = task.verdict.filter(|_| task.status == TaskStatus::Landed);
        let why = match task.status {
            _ if !task.setting_up => &task.why,
            TaskStatus::HandedOff => "setting up a worktree to judge it in",
            _ => "setting up a worktree",
        };
        dotted([
            Line::of(Style::Faint, round.unwrap_or_default()),
            Line::of(Style::Busy, task.whereabouts.as_deref().unwrap_or_default()),
            folded,
            Line::of(Style::Faint, verdict.map(|verdict| verdict.to_string()).unwrap_or_default()),
            Line::of(style, why),
        ])
    }
}

fn label(snapshot: &RunView, row: &Row) -> String {
    match row.task {
        None => format!("{} more", row.folded.len()),
        Some(0) if !snapshot.has_planner => "plan".into(),
        Some(0) if snapshot.mode == Mode::Rounds => "Planner".into(),
        Some(0) => "root planner".into(),
        Some(task) => snapshot.at(task).path.rsplit('/').next().unwrap_or_default().into(),
    }
}
