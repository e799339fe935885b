//! A snapshot for a reader beside the engine: from `state.json` or the journal, with what neither of them holds.

use std::fs;
use std::path::Path;

use super::fields::RunView;
use crate::job::JobDir;
use crate::run::RunStatus;
use crate::store::{FORMAT_VERSION, Folder};
use crate::{disk, session, text};

/// Beyond this many bytes, replaying a journal is slow enough to notice.
const LONG_JOURNAL: u64 = 2 << 20;

impl RunView {
    /// The run as a reader finds it now. One whose engine has died is stopped, whatever its journal last said.
    pub fn read(folder: &Folder) -> anyhow::Result<RunView> {
        let is_live = folder.engine().is_some();
        let mut snapshot = match RunView::saved(folder, is_live) {
            Some(saved) => saved,
            None => RunView::of(folder, &folder.load()?),
        };
        if snapshot.status == RunStatus::Running && !is_live && folder.engine().is_none() {
            snapshot.status = RunStatus::Stopped;
            snapshot.reason.get_or_insert("its engine is gone".into());
            snapshot.ended = folder.journal().metadata()?.modified()?.try_into().ok();
        }
        Ok(snapshot)
    }

    /// `state.json`, if the journal is slow to replay and the file can stand for it.
    fn saved(folder: &Folder, is_live: bool) -> Option<RunView> {
        let length = Some(journal_bytes(folder)).filter(|&length| length > LONG_JOURNAL)?;
        let mut saved = disk::read_json::<RunView>(&folder.state_json()).ok()?;
        let is_current = is_live && saved.status == RunStatus::Running || saved.journal_bytes == length;
        saved.freshen(folder);
        (is_current && saved.format_version == FORMAT_VERSION).then_some(saved)
    }

    /// Takes in what changes with no line in the journal.
    pub(in crate::view) fn freshen(&mut self, folder: &Folder) {
        let dir = |path: &Path| JobDir(folder.path.join(path));
        self.andon = folder.andon_reason();
        self.sessions.retain_mut(|session| {
            let dir = dir(&Path::new("sessions").join(&session.id));
            session.whereabouts = whereabouts(&dir);
            !dir.exit().exists() && (session.whereabouts.is_some() || dir.started().exists())
        });
        for task in self.tasks.iter_mut().chain([&mut self.planner]).filter(|task| task.is_under_way()) {
            task.whereabouts = task.job.as_deref().and_then(|job| whereabouts(&dir(job)));
            task.setting_up = task.job.as_deref().is_some_and(|job| session::is_setting_up(&dir(job)));
        }
    }
}

pub fn journal_bytes(folder: &Folder) -> u64 {
    folder.journal().metadata().map_or(0, |journal| journal.len())
}

fn whereabouts(dir: &JobDir) -> Option<String> {
    let line = text::one_line(&fs::read_to_string(dir.location()).ok()?, 200);
    (!dir.exit().exists()).then_some(line)
}
