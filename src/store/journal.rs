//! `events.jsonl`: one line for each step that changed something, with the changed records whole.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::folder::Folder;
use super::format::FORMAT_VERSION;
use super::format::v2::{JournalLine, event_name};
use super::location;
use super::lock::Lock;
use super::replay::{ReadJournal, replay};
use crate::disk;
use crate::run::{Changes, Event, Note, State, Step};

/// The journal, open for appending. Only the holder of the run's lock has one.
pub struct Journal {
    path: PathBuf,
    file: File,
    /// Of the whole lines in the file.
    length: u64,
    /// How much of it is known to be on disk, and how much of that a line has said so of.
    synced: u64,
    vouched: u64,
    unwritten: Vec<u8>,
}

impl Journal {
    /// Writes a journal of these records. It appears whole or not at all, so a folder with a journal always opens.
    pub fn create(folder: &Folder, _: &Lock, mut records: Changes) -> Result<()> {
        let first = Changes { config: std::mem::take(&mut records.config), ..Changes::default() };
        let at = first.config.0.values().flatten().next().context("a run needs its config")?.created;
        let line = |format_version, synced, event, set| {
            serde_json::to_string(&JournalLine { format_version, at, event, synced, notes: &[], set })
                .map(|it| it + "\n")
        };
        // Every verb reads the first line, so that stays short.
        let text =
            line(Some(FORMAT_VERSION), None, "created", &first)? + &line(None, None, "created", &records)?;
        disk::replace_durably(
            &folder.journal(),
            [&*text, &line(None, Some(text.len() as u64), "synced", &Changes::default())?].concat(),
        )
    }

    /// Replays the journal, and makes it fit to go on with: in this format, with no torn tail, and for this place.
    pub fn open(folder: &Folder, lock: &Lock) -> Result<(Journal, State)> {
        let (path, mut replayed) = (folder.journal(), folder.replay()?);
        if replayed.format_version < FORMAT_VERSION {
            // Killed between these two, it does both again.
            disk::replace_durably(
                &folder.path.join(format!("events.v{}.jsonl", replayed.format_version)),
                fs::read(&path)?,
            )?;
            Journal::create(folder, lock, replayed.records)?;
            replayed = folder.replay()?;
        }
        let ReadJournal { records, length, .. } = replayed;
        let file = File::options().read(true).append(true).open(&path);
        let mut file = file.with_context(|| format!("cannot write {}", path.display()))?;
        if file.metadata()?.len() > length {
            let mut tail = Vec::new();
            file.seek(SeekFrom::Start(length)).and_then(|_| file.read_to_end(&mut tail))?;
            disk::replace_durably(&folder.path.join(format!("events.cut-at-{length}")), tail)?;
            file.set_len(length)?;
        }
        let mut journal = Journal { path, file, length, synced: 0, vouched: 0, unwritten: Vec::new() };
        let mut state = folder.state(records)?;
        if let Some(event) = location::relocation(folder, &state.config)? {
            let _ = journal.step(&mut state, event)?;
            location::claim(folder, &state.config)?;
            journal.flush(true)?;
        }
        Ok((journal, state))
    }

    /// Steps the state, and adds what that changed. Says also whether it changed anything.
    pub fn step(&mut self, state: &mut State, event: Event) -> Result<(Step, bool)> {
        let (now, name) = (Timestamp::now(), event_name(&event));
        let (step, changes) = (state.step(now, event), state.take_changes());
        let has_changed = !(changes.is_empty() && step.notes.is_empty());
        has_changed.then(|| self.add(now, name, &step.notes, &changes)).transpose()?;
        Ok((step, has_changed))
    }

    fn add(&mut self, at: Timestamp, event: &str, notes: &[Note], set: &Changes) -> Result<()> {
        let synced = (std::mem::replace(&mut self.vouched, self.synced) < self.synced).then_some(self.synced);
        serde_json::to_writer(
            &mut self.unwritten,
            &JournalLine { format_version: None, at, event, synced, notes, set },
        )?;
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
        // A writer that has added nothing has nothing to vouch for.
        if sync && written.is_ok() && (self.synced > 0 || !lines.is_empty()) {
            self.synced = self.length;
        }
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A writer's last line says that the others are on disk, so that damage in them is not taken for a torn tail.
    pub fn close(&mut self) -> Result<()> {
        (self.synced > self.vouched)
            .then(|| self.add(Timestamp::now(), "synced", &[], &Changes::default()))
            .transpose()?;
        self.flush(false)
    }
}

impl Folder {
    /// The run as its journal has it. This writes nothing, so it is safe beside a live engine.
    pub fn load(&self) -> Result<State> {
        let mut state = self.state(self.replay()?.records)?;
        if let Some(event) = location::relocation(self, &state.config)? {
            let _ = state.step(Timestamp::now(), event);
        }
        Ok(state)
    }

    fn replay(&self) -> Result<ReadJournal> {
        let mut replayed = replay(&self.journal())?;
        if replayed.format_version == 1 {
            let git_dir = location::git_dir_of_jobs(self);
            replayed
                .records
                .config
                .0
                .values_mut()
                .flatten()
                .for_each(|config| config.git_dir = git_dir.clone());
        }
        Ok(replayed)
    }

    fn state(&self, records: Changes) -> Result<State> {
        let state = State::load(records, Timestamp::now());
        state.with_context(|| {
            format!("cannot open {}: it does not begin with a run", self.journal().display())
        })
    }
}
