//! `watch`: what its screen holds, and how that keeps up with the run. It changes nothing; a key only yields a [`KeyAction`].

mod draw;
mod keys;

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::Result;

pub use keys::KeyAction;

use super::calls::{Call, Spell, calls};
use super::outline::{Row, outline};
use super::screen::{Line, Style};
use super::snapshot::{Snapshot, TaskView, journal_bytes};
use super::transcript::Transcript;
use crate::disk;
use crate::handoff::HANDOFF_LIMIT;
use crate::job::JobDir;
use crate::store::Folder;

/// How much of a session's output can be scrolled back to. `logs` has all of it.
const OUTPUT_BYTES: u64 = 1 << 20;
const OUTPUT_LINES: usize = 1_000;

/// Reading the run again may take this part of the time, however large the run.
const SHARE: u32 = 10;

pub struct Watch {
    folder: Folder,
    snapshot: Snapshot,
    stamp: Stamp,
    not_before: Instant,
    /// One for each task, in the snapshot's order.
    rows: Vec<Row>,
    calls: Vec<Call>,
    selected: usize,
    /// The first row that is on the screen.
    top: usize,
    output: Option<Output>,
    handoff: Option<(PathBuf, Vec<Line>)>,
    tab: Tab,
    /// Lines up from the end of the output, or down from the start of the handoff.
    scroll: usize,
    dialog: Option<Dialog>,
    /// What came of the last action.
    reply: Option<Line>,
}

/// While it stays the same, reading the run again would find nothing new.
type Stamp = (u64, Option<SystemTime>, Option<u32>);

struct Output {
    job: PathBuf,
    transcript: Transcript,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Output,
    Handoff,
}

/// A dialog holds what it is about, since the tree may change under it.
enum Dialog {
    Drop { path: String },
    Answer { id: String, question: String, typed: String },
}

impl Watch {
    pub fn open(folder: &Folder) -> Result<Watch> {
        let (stamp, snapshot) = (stamp(folder), Snapshot::read(folder)?);
        let at_work = snapshot.sessions.first().map(|session| &session.task);
        let selected = snapshot.all().position(|task| Some(&task.path) == at_work).unwrap_or(0);
        Ok(Watch {
            folder: folder.clone(),
            stamp,
            not_before: Instant::now(),
            rows: outline(&snapshot, usize::MAX),
            calls: Vec::new(),
            selected,
            top: 0,
            output: None,
            handoff: None,
            tab: Tab::Output,
            scroll: 0,
            dialog: None,
            reply: None,
            snapshot,
        })
    }

    /// Called before each frame.
    pub fn refresh(&mut self, spell: Spell) -> Result<()> {
        let (began, stamp) = (Instant::now(), stamp(&self.folder));
        if stamp != self.stamp && began >= self.not_before {
            let path = self.task().path.clone();
            (self.snapshot, self.stamp) = (Snapshot::read(&self.folder)?, stamp);
            self.rows = outline(&self.snapshot, usize::MAX);
            self.selected = self.snapshot.all().position(|task| task.path == path).unwrap_or(0);
            self.not_before = Instant::now() + began.elapsed() * SHARE;
        }
        self.snapshot.freshen(&self.folder);
        self.calls = calls(&self.snapshot, spell);
        self.read_output();
        self.read_handoff();
        Ok(())
    }

    /// Shows what came of an action, until the next key.
    pub fn report(&mut self, reply: Result<String>) {
        self.reply = Some(match reply {
            Ok(text) => Line::of(Style::Good, text),
            Err(error) => Line::of(Style::Bad, format!("{error:#}")),
        });
    }

    fn task(&self) -> &TaskView {
        self.snapshot.at(self.selected)
    }

    fn read_output(&mut self) {
        let job = self.task().job.as_ref().map(|job| self.folder.path.join(job));
        if self.output.as_ref().map(|output| &output.job) != job.as_ref() {
            let open = |job: PathBuf| Output {
                transcript: Transcript::last(JobDir(job.clone()), OUTPUT_BYTES),
                job,
                lines: Vec::new(),
            };
            self.output = job.map(open);
        }
        // Output that a person has scrolled back in holds still.
        let is_followed = self.scroll == 0 || self.tab == Tab::Handoff;
        if let Some(Output { transcript, lines, .. }) = self.output.as_mut().filter(|_| is_followed) {
            lines.extend(transcript.read());
            lines.drain(..lines.len().saturating_sub(OUTPUT_LINES));
        }
    }

    fn read_handoff(&mut self) {
        let path = self.task().handoff.as_ref().map(|path| self.folder.path.join(path));
        if self.handoff.as_ref().map(|(path, _)| path) != path.as_ref() {
            self.handoff = path.map(|path| {
                let text =
                    disk::read_text_file(&path, HANDOFF_LIMIT).unwrap_or_else(|error| format!("{error:#}"));
                let line = |line: &str| {
                    Line::of(if line.starts_with('#') { Style::Strong } else { Style::Plain }, line)
                };
                (path, text.lines().map(line).collect())
            });
        }
    }
}

fn stamp(folder: &Folder) -> Stamp {
    (
        journal_bytes(folder),
        folder.state_json().metadata().and_then(|file| file.modified()).ok(),
        folder.engine(),
    )
}
