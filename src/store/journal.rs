//! `events.jsonl`: one line for each step that changed something, with the changed records whole.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Folder, Lock};
use crate::run::{Changes, Note, State};

/// Raised when an older program could no longer read what this one writes.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    /// On the first line only.
    #[serde(skip_serializing_if = "Option::is_none")]
    format_version: Option<u32>,
    at: Timestamp,
    event: &'a str,
    #[serde(skip_serializing_if = "<[Note]>::is_empty")]
    notes: &'a [Note],
    set: &'a Changes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format_version: u32,
}

#[derive(Deserialize)]
struct Stored {
    set: Changes,
}

/// The journal, open for appending. Only the holder of the run's lock has one.
pub struct Journal {
    path: PathBuf,
    file: File,
    /// Of the whole lines in the file.
    length: u64,
    unwritten: Vec<u8>,
}

impl Journal {
    /// Starts a run's journal. It appears whole or not at all, so a folder with a journal always opens.
    pub fn create(folder: &Folder, _: &Lock, state: &mut State) -> Result<()> {
        let (at, set) = (state.charter.created, state.take_changes().unwrap_or_default());
        let line = Line { format_version: Some(FORMAT_VERSION), at, event: "created", notes: &[], set: &set };
        crate::disk::replace_durably(&folder.journal(), serde_json::to_string(&line)? + "\n")
    }

    /// Replays the journal, and cuts off a last line that a crash left torn.
    pub fn open(folder: &Folder, _: &Lock) -> Result<(Journal, State)> {
        let (state, length) = folder.replay()?;
        let path = folder.journal();
        let file = File::options().append(true).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        if file.metadata()?.len() > length {
            file.set_len(length)?;
        }
        Ok((Journal { path, file, length, unwritten: Vec::new() }, state))
    }

    pub fn add(&mut self, at: Timestamp, event: &str, notes: &[Note], set: &Changes) -> Result<()> {
        serde_json::to_writer(&mut self.unwritten, &Line { format_version: None, at, event, notes, set })?;
        self.unwritten.push(b'\n');
        Ok(())
    }

    /// Writes what was added. With `sync`, it and all before it survive a power cut.
    pub fn flush(&mut self, sync: bool) -> Result<()> {
        let lines = std::mem::take(&mut self.unwritten);
        let written =
            self.file.write_all(&lines).and_then(|()| if sync { self.file.sync_data() } else { Ok(()) });
        match written {
            Ok(()) => self.length += lines.len() as u64,
            Err(_) => drop(self.file.set_len(self.length)),
        }
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Folder {
    /// The run as its journal has it. This writes nothing, so it is safe beside a live engine.
    pub fn load(&self) -> Result<State> {
        let (mut state, _) = self.replay()?;
        state.read_at(Timestamp::now());
        Ok(state)
    }

    /// Refuses a run that a newer version wrote.
    pub(super) fn check_format(&self) -> Result<()> {
        let (path, mut first_line) = (self.journal(), Vec::new());
        BufReader::new(File::open(&path)?).read_until(b'\n', &mut first_line)?;
        check_format(&first_line).with_context(|| format!("cannot open {}", path.display()))
    }

    /// The state, and the length of the lines that gave it.
    fn replay(&self) -> Result<(State, u64)> {
        let path = self.journal();
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        let (mut length, mut number) = (0, 0);
        let mut next = || -> Result<Option<Changes>> {
            line.clear();
            reader.read_until(b'\n', &mut line)?;
            number += 1;
            if number == 1 {
                check_format(&line)?;
            }
            // A power cut can leave zeros in place of lines that were not yet synced. Nothing was done on their word.
            let is_torn = !line.ends_with(b"\n") || line.contains(&0);
            match serde_json::from_slice::<Stored>(&line) {
                _ if is_torn => Ok(None),
                Ok(stored) => {
                    length += line.len() as u64;
                    Ok(Some(stored.set))
                }
                Err(error) if !error.is_data() && reader.fill_buf()?.is_empty() => Ok(None),
                Err(error) => {
                    bail!("line {number} is damaged ({error}); the run's work is still under its refs")
                }
            }
        };
        let state = State::replay(std::iter::from_fn(|| next().transpose()));
        let state = state.and_then(|state| state.context("it does not begin with a run"));
        Ok((state.with_context(|| format!("cannot open {}", path.display()))?, length))
    }
}

fn check_format(first_line: &[u8]) -> Result<()> {
    let Header { format_version } =
        serde_json::from_slice(first_line).context("it is not a run's journal")?;
    if format_version > FORMAT_VERSION {
        bail!(
            "it has format version {format_version}, from a newer orchestrate, and this one reads up to \
             {FORMAT_VERSION}. Upgrade orchestrate; nothing was changed"
        );
    }
    Ok(())
}
