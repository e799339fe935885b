//! `plan.json` and `plans/`: views of each scope's plan, and the way in for a person's edits.
//!
//! `.seen/` has each file as it was last written or taken in. Whatever differs from that is an edit, and is copied to
//! `edits/` before anything else, so that no edit is ever overwritten unsaved.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;

use super::revisions::RevisionReader;
use crate::disk;
use crate::git::Repo;
use crate::plan::{Fault, PLAN_LIMIT};
use crate::run::{ROOT, Revision, State, TaskId};
use crate::store::Folder;

/// An editor may still be writing a file that is younger.
const SETTLED: Duration = Duration::from_millis(200);

/// So that a tick costs the same in a run of any size.
const FILES_A_TICK: usize = 64;

pub struct PlanFiles {
    repo: Repo,
    folder: Folder,
    /// When each file had last been changed, the last time that it was compared.
    stamps: BTreeMap<TaskId, SystemTime>,
    /// The edits that have been read, until the journal has them.
    taken: BTreeMap<TaskId, Vec<u8>>,
    ticks: Cell<usize>,
}

impl PlanFiles {
    pub fn new(repo: &Repo, folder: &Folder) -> Self {
        let (stamps, taken, ticks) = Default::default();
        Self { repo: repo.clone(), folder: folder.clone(), stamps, taken, ticks }
    }

    pub fn has_taken_any(&self) -> bool {
        !self.taken.is_empty()
    }

    /// The journal has the edits so far. An engine that is killed before this reads them again.
    pub fn mark_seen(&mut self) -> Result<()> {
        let taken = std::mem::take(&mut self.taken);
        taken.into_iter().try_for_each(|(scope, bytes)| disk::replace(&self.folder.seen_plan(scope), bytes))
    }

    pub fn show(&mut self, state: &State, scope: TaskId) -> Result<()> {
        let (path, text) = (self.folder.plan(state, scope), disk::json(&state.plan(scope))?);
        // A person keeps their file while its checks are tried, and while they mend an edit that was refused.
        let is_theirs = state.run.bad_edit.is_some() || state.plans.has_waiting_edit();
        if state.plans[scope].revisions == 0
            || scope == ROOT && is_theirs && path.exists()
            || fs::read(&path).is_ok_and(|old| old == text.as_bytes())
        {
            return Ok(());
        }
        // With no copy to compare with, a crash between these two cannot make the file look edited.
        let _ = fs::remove_file(self.folder.seen_plan(scope));
        disk::replace(&path, &text)?;
        disk::replace(&self.folder.seen_plan(scope), &text)
    }

    /// The scopes whose files are looked at on this tick: the root's, and the others in turn, closed ones too.
    pub fn due(&self, state: &State) -> Vec<TaskId> {
        let rounds = state.plans.scopes().count().div_ceil(FILES_A_TICK);
        let round = self.ticks.replace(self.ticks.get() + 1) % rounds;
        state
            .plans
            .scopes()
            .enumerate()
            .filter(|&(at, _)| at == 0 || at % rounds == round)
            .map(|(_, it)| it)
            .collect()
    }

    /// An edit that has not been taken in. Unless `at_once`, a file that is still changing is left for later.
    pub fn edit(&mut self, state: &State, scope: TaskId, at_once: bool) -> Option<Revision> {
        let path = self.folder.plan(state, scope);
        let stamp = fs::metadata(&path).and_then(|file| file.modified()).ok()?;
        let is_settled = stamp.elapsed().map_or(true, |age| age > SETTLED);
        if self.stamps.get(&scope) == Some(&stamp) || !(is_settled || at_once) {
            return None;
        }
        if is_settled {
            self.stamps.insert(scope, stamp);
        }
        let (bytes, seen) = (fs::read(&path).ok()?, fs::read(self.folder.seen_plan(scope)));
        if seen.is_err() {
            let _ = disk::replace(&self.folder.seen_plan(scope), &bytes);
        }
        // A power cut can leave one of the engine's own unsynced files empty.
        if *self.taken.get(&scope).unwrap_or(&seen.ok()?) == bytes || bytes.is_empty() {
            return None;
        }
        let copy = format!(
            "edits/{}-{}.json",
            Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f"),
            state.tree.name(scope).replace('/', ".")
        );
        disk::replace_durably(&self.folder.path.join(copy), &bytes).ok()?;
        self.taken.insert(scope, bytes.clone());
        Some(match disk::read_text(&bytes[..], PLAN_LIMIT) {
            Ok(text) => RevisionReader::new(state, scope).read(&self.repo, &text),
            Err(error) => {
                let fault = Fault::new("plan.json", format!("{error:#}"));
                Revision { faults: vec![fault], ..Revision::default() }
            }
        })
    }
}
