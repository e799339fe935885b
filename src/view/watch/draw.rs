//! One frame of `watch`: the heading, the tree, the selected task's output or handoff, and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{self, Span, Text};
use ratatui::widgets::{Block, BorderType, Padding};

use super::model::{Dialog, Tab, Watch};
use crate::run::ROOT_NAME;
use crate::view::screen::{Line, Style, takes_colour};
use crate::view::status::heading;
use crate::view::table::TaskTable;

/// How many of the things that need the person are on the screen at once.
const CALLS: usize = 3;

const KEYS: [(&str, &str); 9] = [
    ("↑↓", "select"),
    ("n", "next"),
    ("tab", "output/handoff"),
    ("pgup", "scroll"),
    ("a", "andon"),
    ("r", "retry"),
    ("d", "drop"),
    ("enter", "answer"),
    ("q", "quit"),
];

impl Watch {
    pub fn draw(&mut self, frame: &mut Frame) {
        let width = usize::from(frame.area().width).saturating_sub(2);
        let (above, below) = (self.above(width), self.below(width));
        let [above_area, middle, below_area] = Layout::vertical([
            Constraint::Length(above.len() as u16),
            Constraint::Fill(1),
            Constraint::Length(below.len().min(usize::from(frame.area().height) / 2) as u16),
        ])
        .areas(frame.area());
        let tree_height = (self.rows.len() + 2).min(usize::from(middle.height) * 3 / 5) as u16;
        let [tree, detail] =
            Layout::vertical([Constraint::Length(tree_height), Constraint::Fill(1)]).areas(middle);
        let margin = || Block::new().padding(Padding::horizontal(1));
        put(frame, margin(), above_area, &above);
        self.draw_tree(frame, tree);
        self.draw_detail(frame, detail);
        // What is being typed is at the end, so the start gives way.
        put(frame, margin(), below_area, &below[below.len().saturating_sub(below_area.height.into())..]);
    }

    fn above(&self, width: usize) -> Vec<Line> {
        let mut lines = heading(&self.snapshot, width);
        for call in self.calls.iter().take(CALLS) {
            let line = Line::of(Style::Attention, "! ").and(Style::Attention, &call.text);
            let commands = Line::of(Style::Strong, format!("  {}", call.commands.join(" · ")));
            let fits = line.width() + commands.width() <= width;
            let hint = if fits { commands } else { Line::of(Style::Faint, "  see `status`") };
            lines.push(line.cut(width.saturating_sub(hint.width())).join(hint));
        }
        if self.calls.len() > CALLS {
            lines.push(Line::of(
                Style::Faint,
                format!("  and {} more, which `status` lists", self.calls.len() - CALLS),
            ));
        }
        lines
    }

    fn below(&self, width: usize) -> Vec<Line> {
        match (&self.dialog, &self.reply) {
            (Some(Dialog::Drop { path }), _) => {
                let question = format!("Drop {path}? This ends it for good; its work is kept. [y/N]");
                Line::of(Style::Attention, question).wrap(width)
            }
            (Some(Dialog::Answer { id, question, typed }), _) => [
                Line::of(Style::Attention, format!("{id}: {question}")).wrap(width),
                Line::of(Style::Plain, format!("> {typed}▏")).wrap(width),
                keys(&[("enter", "send"), ("esc", "cancel")], width),
            ]
            .concat(),
            (None, Some(reply)) => reply.wrap(width),
            (None, None) => keys(&KEYS, width),
        }
    }

    fn draw_tree(&mut self, frame: &mut Frame, area: Rect) {
        let (width, height) =
            (usize::from(area.width).saturating_sub(5), usize::from(area.height).saturating_sub(2));
        let lowest = self.selected.min(self.rows.len().saturating_sub(height));
        self.top = self.top.max((self.selected + 1).saturating_sub(height)).min(lowest);
        let table = TaskTable::new(&self.snapshot, &self.rows, width);
        let shown = self.rows.iter().enumerate().skip(self.top).take(height);
        let lines = shown.map(|(position, row)| match position == self.selected {
            true => styled(&Line::of(Style::Strong, "▶ ").join(table.cut(row))).bold(),
            false => styled(&Line::of(Style::Plain, "  ").join(table.cut(row))),
        });
        let mut block = boxed(Line::of(Style::Strong, "Tasks")).padding(Padding::ZERO);
        if self.rows.len() > height {
            let place = Line::of(Style::Faint, format!(" {} of {} ", self.selected + 1, self.rows.len()));
            block = block.title_bottom(styled(&place).right_aligned());
        }
        frame.render_widget(lines.collect::<Text>(), block.inner(area));
        frame.render_widget(block, area);
    }

    fn draw_detail(&mut self, frame: &mut Frame, area: Rect) {
        let (width, height) =
            (usize::from(area.width).saturating_sub(4), usize::from(area.height).saturating_sub(2));
        let task = self.task();
        // The tree may have had to cut the reason short.
        let about = [Line::of(Style::Faint, &task.goal), Line::of(Style::Faint, &task.why)];
        let about = about.iter().filter(|line| line.width() > 0).flat_map(|line| line.wrap(width));
        let mut lines = about.chain([Line::default()]).take(height / 3).collect::<Vec<_>>();
        let room = height - lines.len();
        let body = self.body().iter().flat_map(|line| line.wrap(width)).collect::<Vec<_>>();
        let block = boxed(self.tabs().cut(width));
        let furthest = body.len().saturating_sub(room);
        self.scroll = self.scroll.min(furthest);
        let skipped = if self.tab == Tab::Output { furthest - self.scroll } else { self.scroll };
        if body.is_empty() {
            lines.push(Line::of(
                Style::Faint,
                if self.tab == Tab::Output { "No output." } else { "No handoff yet." },
            ));
        }
        lines.extend(body.into_iter().skip(skipped).take(room));
        put(frame, block, area, &lines);
    }

    fn body(&self) -> &[Line] {
        match self.tab {
            Tab::Output => self.output.as_ref().map_or(&[], |output| &output.lines),
            Tab::Handoff => self.handoff.as_ref().map_or(&[], |(_, lines)| lines),
        }
    }

    fn tabs(&self) -> Line {
        let task = self.task();
        let name = Line::of(Style::Strong, if task.path.is_empty() { ROOT_NAME } else { &task.path });
        let job = task.job.as_ref().and_then(|job| job.file_name()).unwrap_or_default().to_string_lossy();
        match self.tab {
            Tab::Output => name
                .and(Style::Busy, " [output]")
                .and(Style::Faint, format!(" handoff ─ {job}").trim_end_matches(['─', ' '])),
            Tab::Handoff => name.and(Style::Faint, " output ").and(Style::Busy, "[handoff]"),
        }
    }
}

/// As many to a line as fit.
fn keys(keys: &[(&str, &str)], width: usize) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for (key, does) in keys {
        let hint = Line::of(Style::Strong, key).and(Style::Faint, format!(" {does}  "));
        let start = lines.pop_if(|line| line.width() + hint.width() <= width + 2).unwrap_or_default();
        lines.push(start.join(hint));
    }
    lines
}

fn boxed(title: Line) -> Block<'static> {
    let title = styled(&Line::of(Style::Plain, " ").join(title).and(Style::Plain, " ")).not_dim();
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(ratatui::style::Style::new().dim());
    block.title(title).padding(Padding::horizontal(1))
}

fn put(frame: &mut Frame, block: Block, area: Rect, lines: &[Line]) {
    frame.render_widget(lines.iter().map(styled).collect::<Text>(), block.inner(area));
    frame.render_widget(block, area);
}

fn styled(line: &Line) -> text::Line<'static> {
    let in_colour = takes_colour(&std::io::stdout());
    let plain = ratatui::style::Style::new();
    let painted = |style| match style {
        Style::Faint => plain.dim(),
        Style::Strong => plain.bold(),
        Style::Busy if in_colour => plain.cyan(),
        Style::Good if in_colour => plain.green(),
        Style::Bad if in_colour => plain.red(),
        Style::Attention if in_colour => plain.yellow(),
        _ => plain,
    };
    line.pieces().map(|(style, text)| Span::styled(text.to_owned(), painted(style))).collect()
}
