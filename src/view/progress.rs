//! What `run` prints on standard error while it works: a line for each note, and on a terminal a live footer.

use std::collections::BTreeSet;
use std::io::{Write, stderr};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::panes::Panes;
use super::screen::{Line, Screen, Style, takes_colour};
use super::tally::{dotted, tally};
use crate::run::{JobId, Note, ROOT, State, Tone};
use crate::store::Folder;
use crate::{session, text};

/// The footer counts every task, so it is worked out no more often than this.
const PAUSE: Duration = Duration::from_millis(250);

/// A set-up that is over sooner is not worth a line.
const LONG_SETUP: SignedDuration = SignedDuration::from_secs(2);

/// The cursor rests at the footer's start, so this erases the footer even after the terminal has changed its width.
const ERASE: &str = "\r\x1b[J";

pub struct Progress {
    folder: Folder,
    /// The manual sessions whose set-up the person has been told of.
    announced: BTreeSet<JobId>,
    in_colour: bool,
    /// The footer as it is on the screen, and when it was worked out.
    footer: (String, Option<Instant>),
    /// A thread does the writing, so that a full pipe or Ctrl-S does not hold up the run.
    printer: Option<(Sender<String>, JoinHandle<()>)>,
    panes: Option<Panes>,
}

impl Progress {
    pub fn new(folder: &Folder, state: &State) -> Self {
        let (sender, texts) = mpsc::channel::<String>();
        let print = move || texts.iter().for_each(|text| drop(stderr().write_all(text.as_bytes())));
        Self {
            folder: folder.clone(),
            announced: BTreeSet::new(),
            in_colour: takes_colour(&stderr()),
            footer: (String::new(), None),
            printer: thread::Builder::new().spawn(print).ok().map(|thread| (sender, thread)),
            panes: state.settings().panes.then(|| Panes::new(folder)).flatten(),
        }
    }

    /// Called at every turn of the engine, with the notes of that turn. A closed terminal stops nothing.
    pub fn show(&mut self, state: &State, notes: &[Note]) {
        if let Some(panes) = &mut self.panes {
            panes.show(state);
        }
        let screen = own_screen();
        let setups = self.long_setups(state);
        let lines =
            notes.iter().chain(&setups).map(|note| self.note(note, screen).render(self.in_colour) + "\n");
        let (lines, old) = (lines.collect::<String>(), self.footer.0.clone());
        if self.footer.1.is_none_or(|made| made.elapsed() > PAUSE) {
            let footer = screen.map(|screen| self.draw(footer(&self.folder, state), screen));
            self.footer = (footer.unwrap_or_default(), Some(Instant::now()));
        }
        if !lines.is_empty() || self.footer.0 != old {
            self.print(format!("{}{lines}{}", if old.is_empty() { "" } else { ERASE }, self.footer.0));
        }
    }

    /// A person who waits for a manual session learns, once, why it is not theirs yet.
    fn long_setups(&mut self, state: &State) -> Vec<Note> {
        let at = Timestamp::now();
        let slow = state.jobs.open().filter(|(_, job)| {
            job.is_manual()
                && at.duration_since(job.issued) > LONG_SETUP
                && session::is_setting_up(&self.folder.job(job))
        });
        let note = |task: String| Note {
            at,
            task,
            tone: Tone::Plain,
            text: "setting up its worktree; the session is yours when that ends".into(),
        };
        let new = slow.filter(|(id, _)| self.announced.insert(*id));
        new.map(|(_, job)| note(state.tree[job.task].path.clone())).collect()
    }

    fn note(&self, note: &Note, screen: Option<Screen>) -> Line {
        let (style, sign) = match note.tone {
            Tone::Plain => (Style::Plain, "  "),
            Tone::Good => (Style::Good, "✓ "),
            Tone::Bad => (Style::Bad, "✗ "),
            Tone::Attention => (Style::Attention, "! "),
        };
        let at = text::local_time(note.at, "%T ");
        let task = if note.task.is_empty() { String::new() } else { format!("{}: ", note.task) };
        let line = Line::of(Style::Faint, at).and(style, screen.map_or("", |_| sign));
        let line = line.and(Style::Strong, task).and(style, &note.text);
        match (screen, note.tone) {
            (Some(screen), Tone::Plain | Tone::Good) => line.cut(screen.width),
            _ => line,
        }
    }

    fn draw(&self, footer: [Line; 2], screen: Screen) -> String {
        let lines = footer.map(|line| line.cut(screen.width - 1).render(self.in_colour));
        format!("\n{}\x1b[{}A\r", lines.join("\n"), lines.len())
    }

    fn print(&self, text: String) {
        let _ = self.printer.as_ref().map(|(sender, _)| sender.send(text));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if !self.footer.0.is_empty() {
            self.print(ERASE.into());
        }
        if let Some((sender, thread)) = self.printer.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// The terminal, if it can move its cursor and this process is not one of its shell's background jobs.
fn own_screen() -> Option<Screen> {
    let is_ours = || rustix::termios::tcgetpgrp(stderr()) == Ok(rustix::process::getpgrp());
    Screen::of(stderr()).filter(|_| is_ours() && std::env::var_os("TERM").is_some_and(|term| term != "dumb"))
}

fn footer(folder: &Folder, state: &State) -> [Line; 2] {
    let now = Timestamp::now();
    let planned = state.tree.ids().filter(|&id| id != ROOT && state.tree[id].implicit.is_none());
    let figures = [
        text::span(now.duration_since(state.config.created)),
        text::dollars(state.budget.spent(ROOT)).unwrap_or_default(),
    ];
    let figures = figures.map(|figure| Line::of(Style::Strong, figure));
    let andon = state.run.andon.as_ref().map(|_| Line::of(Style::Attention, "the andon is raised"));
    let jobs = state.jobs.open().map(|(_, job)| {
        let who = match (job.session(), state.persona(job.task)) {
            (None, _) => "checks",
            (Some(_), Some(persona)) => persona,
            (Some(_), None) if job.task == ROOT => "root planner",
            (Some(_), None) => state.tree.name(job.task),
        };
        let doing = if session::is_setting_up(&folder.job(job)) { " setting up" } else { "" };
        Line::of(Style::Plain, who)
            .and(Style::Faint, format!("{doing} {}", text::span(now.duration_since(job.issued))))
    });
    [
        dotted(figures.into_iter().chain([tally(planned.map(|id| state.status(id)))])),
        dotted(andon.into_iter().chain(jobs)),
    ]
}
