//! Telling a person who is not watching: `attention.log`, and their `notify` command.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;

use crate::run::{Note, RunStatus, State, Tone};
use crate::store::Folder;
use crate::text;

const NOTIFY_LIMIT: Duration = Duration::from_secs(20);

pub struct Notifier {
    folder: Folder,
    /// How many lines `attention.log` has. After a crash, the journal may have more.
    logged: u32,
    /// The note with which the run ended, held back until the report is written.
    last_word: Option<Note>,
    commands: JoinSet<()>,
}

impl Notifier {
    pub fn new(folder: &Folder) -> Self {
        let logged = fs::read_to_string(folder.attention()).map_or(0, |log| log.lines().count() as u32);
        Self { folder: folder.clone(), logged, last_word: None, commands: JoinSet::new() }
    }

    pub fn notify(&mut self, state: &State, mut notes: &[Note], has_exited: bool) {
        let _ = self.log(state);
        if has_exited
            && self.last_word.is_none()
            && let Some((last, before)) = notes.split_last()
        {
            (self.last_word, notes) = (Some(last.clone()), before);
        }
        for note in notes.iter().filter(|note| note.tone == Tone::Attention) {
            let _ = self.run(state, "attention", state.run.status, note);
        }
    }

    /// An engine that leaves on an `error` has stopped the run, whatever the journal could still be told.
    pub async fn notify_end(mut self, state: &State, error: Option<&anyhow::Error>) {
        let text = |error| text::one_line(&format!("stopped: {error:#}. Mend that, and resume"), 2000);
        let broke = |error| Note {
            at: Timestamp::now(),
            tone: Tone::Attention,
            task: String::new(),
            text: text(error),
        };
        let last = error.map(|error| (RunStatus::Stopped, broke(error)));
        if let Some((status, note)) = last.or(self.last_word.take().map(|note| (state.run.status, note))) {
            let _ = self.run(state, "end", status, &note);
        }
        self.commands.join_all().await;
    }

    fn log(&mut self, state: &State) -> Result<()> {
        for (&number, note) in state.attention.range(self.logged + 1..) {
            let task = if note.task.is_empty() { String::new() } else { format!("{}: ", note.task) };
            let line = format!("{} {task}{}\n", text::local_time(note.at, "%F %T"), note.text);
            File::options()
                .create(true)
                .append(true)
                .open(self.folder.attention())?
                .write_all(line.as_bytes())?;
            self.logged = number;
        }
        Ok(())
    }

    /// Runs the command beside the loop. Whether it fails, hangs or never reads is its own affair.
    fn run(&mut self, state: &State, event: &str, status: RunStatus, note: &Note) -> Result<()> {
        let Some(command) = &state.settings().notify else { return Ok(()) };
        let event = json!({
            "event": event,
            "slug": state.config.slug,
            "status": status,
            "task": note.task,
            "text": note.text,
            "at": note.at,
            "folder": self.folder.path,
        });
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{event}")?;
        input.rewind()?;
        let mut shell = tokio::process::Command::new("sh");
        shell.arg("-c").arg(command).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = shell.process_group(0).spawn()?;
        let group = child.id().and_then(|pid| rustix::process::Pid::from_raw(pid as i32));
        while self.commands.try_join_next().is_some() {}
        self.commands.spawn(async move {
            if let (Err(_), Some(group)) = (tokio::time::timeout(NOTIFY_LIMIT, child.wait()).await, group) {
                let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            }
        });
        Ok(())
    }
}
