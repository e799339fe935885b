//! `plan.json` and `plans/`: views of each scope's plan, and the way in for a person's edits.
//!
//! `.seen/` has each file as it was last written or taken in. Whatever differs from that is an edit, and is copied to
//! `edits/` before anything else, so that no edit is ever overwritten unsaved.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;

use super::papers::revision;
use crate::disk;
use crate::git::Repo;
use crate::plan::{self, Fault, PLAN_LIMIT};
use crate::run::{Event, ROOT, Revision, State, TaskId};
use crate::store::Folder;

/// An editor may still be writing a file that is younger.
const SETTLED: Duration = Duration::from_millis(200);

pub struct Plans {
    repo: Repo,
    folder: Folder,
    /// When each file had last been changed, the last time that it was compared.
    stamps: BTreeMap<TaskId, SystemTime>,
}

impl Plans {
    pub fn new(repo: &Repo, folder: &Folder) -> Self {
        Self { repo: repo.clone(), folder: folder.clone(), stamps: BTreeMap::new() }
    }

    fn seen(&self, scope: TaskId) -> PathBuf {
        self.folder.path.join(format!(".seen/{scope}.json"))
    }

    pub fn show(&mut self, state: &State, scope: TaskId) -> Result<()> {
        let (path, text) = (self.folder.plan(state, scope), disk::json(&state.plan(scope))?);
        // A person who is mending a refused edit keeps their file until the plan itself changes.
        let is_being_mended = scope == ROOT && state.control.bad_edit.is_some() && path.exists();
        if state.scopes[scope].revisions == 0
            || is_being_mended
            || fs::read(&path).is_ok_and(|old| old == text.as_bytes())
        {
            return Ok(());
        }
        // With no copy to compare with, a crash between these two cannot make the file look edited.
        let _ = fs::remove_file(self.seen(scope));
        disk::replace(&path, &text)?;
        disk::replace(&self.seen(scope), &text)
    }

    /// The edits that have not been taken in. Unless `at_once`, a file that is still changing is left for later.
    pub fn edits(&mut self, state: &State, at_once: bool) -> Vec<Event> {
        let open =
            state.scopes.keys().filter(|&&scope| scope == ROOT || !state.tasks[scope].phase.is_settled());
        open.filter_map(|&scope| Some(Event::Edited(scope, Box::new(self.edit(state, scope, at_once)?))))
            .collect()
    }

    fn edit(&mut self, state: &State, scope: TaskId, at_once: bool) -> Option<Revision> {
        let path = self.folder.plan(state, scope);
        let stamp = fs::metadata(&path).and_then(|file| file.modified()).ok()?;
        let is_settled = stamp.elapsed().map_or(true, |age| age > SETTLED);
        if self.stamps.get(&scope) == Some(&stamp) || !(is_settled || at_once) {
            return None;
        }
        if is_settled {
            self.stamps.insert(scope, stamp);
        }
        let (bytes, seen) = (fs::read(&path).ok()?, fs::read(self.seen(scope)));
        if seen.is_err() {
            let _ = disk::replace(&self.seen(scope), &bytes);
        }
        // A power cut can leave one of the engine's own unsynced files empty.
        if seen.ok()? == bytes || bytes.is_empty() {
            return None;
        }
        let copy = format!(
            "edits/{}-{}.json",
            Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f"),
            state.name(scope).replace('/', ".")
        );
        disk::replace_durably(&self.folder.path.join(copy), &bytes).ok()?;
        disk::replace(&self.seen(scope), &bytes).ok()?;
        Some(match disk::read_text(&bytes[..], PLAN_LIMIT) {
            Ok(text) => revision(&self.repo, plan::read_revision(&text)),
            Err(error) => {
                let fault = Fault::new("plan.json", format!("{error:#}"));
                Revision { faults: vec![fault], ..Revision::default() }
            }
        })
    }
}
