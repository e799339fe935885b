//! `status` and `list` as text. They are made from snapshots alone, so neither needs a long journal replayed.

use jiff::Timestamp;

use super::calls::{Spell, calls};
use super::outline::outline;
use super::screen::{Line, Screen, Style};
use super::snapshot::RunView;
use super::table::TaskTable;
use super::tally::{dotted, run_status, tally};
use crate::run::RunStatus;
use crate::settings::Mode;
use crate::text;

const PERSONAS: [&str; 4] = ["Planner", "Developer", "Test", "Auditor"];

/// The tree keeps this many rows, however much else there is to say.
const LEAST_ROWS: usize = 6;

pub fn status(snapshot: &RunView, screen: Screen, spell: Spell) -> Vec<Line> {
    let mut lines = heading(snapshot, screen.width);
    lines.push(Line::default());
    let below = advice(snapshot, screen, spell);
    // A command is never cut, so the terminal may give it several lines. The shell's prompt needs one too.
    let below_height = below.iter().map(|line| line.width().div_ceil(screen.width).max(1)).sum::<usize>();
    let room = screen.height.saturating_sub(lines.len() + below_height + 1).max(LEAST_ROWS);
    let is_folded = snapshot.tasks.len() >= room;
    let rows = outline(snapshot, room - usize::from(is_folded));
    let table = TaskTable::new(snapshot, &rows, screen.width);
    let whole = rows.iter().flat_map(|row| table.whole(row)).collect::<Vec<_>>();
    let is_cut = whole.len() + usize::from(is_folded) > room;
    lines.extend(if is_cut { rows.iter().map(|row| table.cut(row)).collect() } else { whole });
    if is_folded {
        lines.push(Line::of(Style::Faint, format!("`{}` shows every task.", spell("status --all"))));
    }
    lines.extend(below);
    lines
}

/// How the run stands, its goal, and its tally.
pub fn heading(snapshot: &RunView, width: usize) -> Vec<Line> {
    let time = text::span(snapshot.ended.unwrap_or_else(Timestamp::now).duration_since(snapshot.began));
    let cost = match snapshot.budget_usd {
        Some(budget) => format!("${:.2} of ${budget:.2}", snapshot.cost_usd),
        None => text::dollars(snapshot.cost_usd).unwrap_or_default(),
    };
    let sessions = format!("{} of {}", snapshot.sessions_used, text::count(snapshot.max_sessions, "session"));
    let standing = [Line::of(Style::Strong, &snapshot.root_slug), run_status(snapshot.status)];
    let lines = [
        dotted(
            standing.into_iter().chain([time, cost, sessions].map(|figure| Line::of(Style::Plain, figure))),
        ),
        Line::of(Style::Plain, text::one_line(&snapshot.goal, 400)),
        tally(snapshot.tasks.iter().map(|task| task.status)),
        if snapshot.mode == Mode::Rounds { personas(snapshot) } else { Line::default() },
    ];
    lines.into_iter().filter(|line| line.width() > 0).map(|line| line.cut(width)).collect()
}

/// The latest round, and which of the four is at work.
fn personas(snapshot: &RunView) -> Line {
    let round = match snapshot.tasks.iter().filter_map(|task| task.round).max() {
        Some(round) => format!("Phase {}, round {}:", round.phase, round.number),
        None => "Before round 1:".into(),
    };
    PERSONAS.into_iter().fold(Line::of(Style::Plain, round), |line, persona| {
        match snapshot.sessions.iter().any(|session| session.persona.as_deref() == Some(persona)) {
            true => line.and(Style::Busy, format!(" [{persona}]")),
            false => line.and(Style::Faint, format!(" {persona}")),
        }
    })
}

/// What the person should do next. On a screen it takes about half the lines at most.
fn advice(snapshot: &RunView, screen: Screen, spell: Spell) -> Vec<Line> {
    let (calls, mut lines) = (calls(snapshot, spell), Vec::new());
    if !calls.is_empty() {
        lines.extend([Line::default(), Line::of(Style::Strong, "NEEDS YOU")]);
    }
    for (shown, call) in calls.iter().enumerate() {
        if shown > 0 && lines.len() + 3 > screen.height / 2 {
            let rest = format!("  and {} more: {}", calls.len() - shown, spell("status --all"));
            lines.push(Line::of(Style::Faint, rest));
            break;
        }
        // The bar keeps a line of an agent's question from passing for a command.
        for (index, line) in call.text.trim_end().lines().enumerate() {
            let lead = Line::of(Style::Faint, if index == 0 { "  " } else { "  │ " });
            let parts = Line::of(Style::Attention, line).wrap(screen.width.saturating_sub(lead.width()));
            lines.extend(parts.into_iter().map(|part| lead.clone().join(part)));
        }
        lines.extend(call.commands.iter().map(|command| Line::of(Style::Strong, format!("    {command}"))));
    }
    let (branch, reason) = (&snapshot.result_branch, snapshot.reason.as_deref());
    let closing = match (snapshot.status, reason) {
        (RunStatus::Done, _) => {
            Line::of(Style::Plain, format!("The result is {branch}. Take it with `{}`.", spell("merge")))
        }
        (RunStatus::Failed, Some(reason)) => Line::of(Style::Bad, format!("The run has failed: {reason}")),
        (RunStatus::Running, Some(reason)) => {
            Line::of(Style::Attention, format!("The run is stopping: {reason}"))
        }
        _ => return lines,
    };
    lines.push(Line::default());
    lines.extend(closing.wrap(screen.width));
    lines
}

/// A line for each run, by its name. One that cannot be read says why.
pub fn list(runs: &[(String, anyhow::Result<RunView>)], width: usize) -> Vec<Line> {
    let cells = |(slug, snapshot): &(String, anyhow::Result<RunView>)| {
        let mut cells = vec![Line::of(Style::Strong, slug)];
        let snapshot = match snapshot {
            Ok(snapshot) => snapshot,
            Err(error) => return [cells, vec![Line::of(Style::Bad, format!("{error:#}"))]].concat(),
        };
        let facts = [
            format!("{}/{}", snapshot.workers.landed, snapshot.workers.kept()),
            text::dollars(snapshot.cost_usd).unwrap_or_default(),
            text::local_time(snapshot.began, "%b %d %H:%M"),
            text::one_line(&snapshot.goal, 200),
        ];
        cells.push(run_status(snapshot.status));
        cells.extend(facts.map(|fact| Line::of(Style::Plain, fact)));
        cells
    };
    let titles =
        ["RUN", "STATUS", "LANDED", "COST", "BEGAN", "GOAL"].map(|title| Line::of(Style::Faint, title));
    let rows = [titles.to_vec()].into_iter().chain(runs.iter().map(cells)).collect::<Vec<_>>();
    // A row's last cell runs on to the edge, and so sets no column's width.
    let column =
        |index: usize| rows.iter().filter_map(|row| row[..row.len() - 1].get(index)).map(Line::width).max();
    let padded =
        |(index, cell): (usize, &Line)| cell.clone().column(column(index).unwrap_or(0).max(cell.width()) + 2);
    let line = |row: &Vec<Line>| {
        let start = row[..row.len() - 1].iter().enumerate().map(padded).fold(Line::default(), Line::join);
        start.join(row[row.len() - 1].clone()).cut(width)
    };
    rows.iter().map(line).collect()
}
