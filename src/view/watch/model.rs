//! What the screen holds, and how that keeps up with the run.

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::Result;

use crate::disk;
use crate::handoff::HANDOFF_LIMIT;
use crate::job::JobDir;
use crate::store::Folder;
use crate::view::calls::{Call, Spell, calls};
use crate::view::outline::{Row, outline};
use crate::view::screen::{Line, Style};
use crate::view::snapshot::{RunView, TaskView, journal_bytes};
use crate::view::transcript::Transcript;

/// How much of a session's output can be scrolled back to. `logs` has all of it.
const OUTPUT_BYTES: u64 = 1 << 20;
const OUTPUT_LINES: usize = 1_000;

/// Reading the run again may take this part of the time, however large the run.
const SHARE: u32 = 10;

pub struct Watch {
    pub(super) folder: Folder,
    pub(super) snapshot: RunView,
    stamp: Stamp,
    not_before: Instant,
    /// One for each task, in the snapshot's order.
    pub(super) rows: Vec<Row>,
    pub(super) calls: Vec<Call>,
    pub(super) selected: usize,
    /// The first row that is on the screen.
    pub(super) top: usize,
    pub(super) output: Option<OutputPane>,
    pub(super) handoff: Option<(PathBuf, Vec<Line>)>,
    pub(super) tab: Tab,
    /// Lines up from the end of the output, or down from the start of the handoff.
    pub(super) scroll: usize,
    pub(super) dialog: Option<Dialog>,
    /// What came of the last action.
    pub(super) reply: Option<Line>,
}

/// While it stays the same, reading the run again would find nothing new.
type Stamp = (u64, Option<SystemTime>, Option<u32>);

pub(super) struct OutputPane {
    job: PathBuf,
    transcript: Transcript,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Output,
    Handoff,
}

/// A dialog holds what it is about, since the tree may change under it.
pub(super) enum Dialog {
    Drop { path: String },
    Answer { id: String, question: String, typed: String },
}

impl Watch {
    pub fn open(folder: &Folder) -> Result<Watch> {
        let (stamp, snapshot) = (stamp(folder), RunView::read(folder)?);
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
            (self.snapshot, self.stamp) = (RunView::read(&self.folder)?, stamp);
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

    pub(super) fn task(&self) -> &TaskView {
        self.snapshot.at(self.selected)
    }

    fn read_output(&mut self) {
        let job = self.task().job.as_ref().map(|job| self.folder.path.join(job));
        if self.output.as_ref().map(|output| &output.job) != job.as_ref() {
            let open = |job: PathBuf| OutputPane {
                transcript: Transcript::last(JobDir(job.clone()), OUTPUT_BYTES),
                job,
                lines: Vec::new(),
            };
            self.output = job.map(open);
        }
        // Output that a person has scrolled back in holds still.
        let is_followed = self.scroll == 0 || self.tab == Tab::Handoff;
        if let Some(OutputPane { transcript, lines, .. }) = self.output.as_mut().filter(|_| is_followed) {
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
