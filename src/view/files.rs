//! The views that are files in the run's folder. All can be made again, so a failure to write one stops nothing.

use std::time::{Duration, Instant};

use super::account::ledger;
use super::{Report, RunView};
use crate::disk;
use crate::run::State;
use crate::store::Folder;

const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// Writing views may take this part of the engine's time, however large the run.
const SHARE: u32 = 20;

pub struct Files {
    folder: Folder,
    is_stale: bool,
    not_before: Instant,
}

impl Files {
    pub fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), is_stale: true, not_before: Instant::now() }
    }

    /// Keeps the live views current. Changes that come close together share one write, unless someone is `waiting`.
    pub fn refresh(&mut self, state: &State, changed: bool, waiting: bool) {
        self.is_stale |= changed;
        if self.is_stale && (waiting || Instant::now() >= self.not_before) {
            self.write_live(state, true);
        }
    }

    /// Writes every view, for a run that has stopped.
    pub fn write_all(&mut self, state: &State) {
        self.write_live(state, false);
        let _ = Report::of(&self.folder, state, false).and_then(|report| report.write(&self.folder));
    }

    fn write_live(&mut self, state: &State, is_live: bool) {
        let began = Instant::now();
        let snapshot = RunView::of(&self.folder, state);
        self.is_stale =
            disk::json(&snapshot).and_then(|json| disk::replace(&self.folder.state_json(), json)).is_err();
        let path = self.folder.path.join("ORCHESTRATION.md");
        self.is_stale |= ledger(state, is_live).and_then(|ledger| disk::replace(&path, ledger)).is_err();
        self.not_before = Instant::now() + LEAST_PAUSE.max(began.elapsed() * SHARE);
    }
}
