//! What each task that landed has changed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::moment::{Few, Moment};
use crate::git::{Patch, Repo};
use crate::run::{State, TaskId};

/// The most of one diff that the page holds, in bytes; and of all diffs together.
const EACH: usize = 40_000;
const TOGETHER: usize = 1_000_000;

#[derive(Serialize)]
pub struct TaskChange {
    files: Few<ChangedFile>,
    diff: String,
    is_cut: bool,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    /// `+3 -1`, or `binary`.
    lines: String,
}

/// The patches of these tasks. One that changed nothing has landed at another's commit, and has none.
pub fn own_patches(
    repo: &Repo,
    state: &State,
    tasks: &[TaskId],
    room: usize,
) -> anyhow::Result<BTreeMap<TaskId, Patch>> {
    let landed = tasks.iter().filter_map(|&id| Some((id, state.tasks[id].phase.commit()?)));
    let landed: Vec<_> = landed.filter(|&(_, commit)| *commit != state.config.base.commit).collect();
    let mut patches = repo.patches(&Vec::from_iter(landed.iter().map(|&(_, commit)| commit)), room)?;
    let own = landed.into_iter().filter_map(|(id, commit)| {
        // A person's commit has no trailer, and its task has had no session.
        let is_own = match &patches.get(commit)?.task {
            Some(task) => *task == state.tree[id].path,
            None => state.tasks[id].handoff.is_none(),
        };
        Some((id, is_own.then(|| patches.remove(commit))??))
    });
    Ok(own.collect())
}

impl Moment<'_> {
    /// A repository that cannot be read costs the report only this.
    pub(super) fn changes(&self, tasks: &[TaskId]) -> BTreeMap<TaskId, TaskChange> {
        let (repo, room) =
            (Repo::open(&self.state.config.git_dir), (TOGETHER / tasks.len().max(1)).min(EACH));
        let describe = |(id, Patch { files, diff, is_cut, .. })| {
            let files = Few::of(files, 12, |file| ChangedFile {
                path: file.path,
                lines: file.lines.map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}")),
            });
            (id, TaskChange { files, diff, is_cut })
        };
        own_patches(&repo, self.state, tasks, room).into_iter().flatten().map(describe).collect()
    }
}
