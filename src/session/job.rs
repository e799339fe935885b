//! What sessions and checks have in common: a worktree, a scratch directory, and the record that the work has begun.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ports::Ports;
use super::scratch::Scratch;
use super::supervisor::Supervisor;
use crate::disk;
use crate::git::{Repo, Worktree};
use crate::job::{JobDir, JobSpec};
use crate::plan::Globs;

pub struct ActiveJob<'a> {
    pub dir: &'a JobDir,
    pub spec: &'a JobSpec,
    pub supervisor: &'a Supervisor<'a>,
    pub worktree: Worktree,
    /// Where the worktree is.
    pub path: PathBuf,
    pub scratch: Scratch,
    pub ports: Ports,
}

/// The contents of [`JobDir::started`].
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub at: Timestamp,
    /// The files that the agent's own sandbox leaves in the worktree.
    pub placeholders: Vec<String>,
}

impl<'a> ActiveJob<'a> {
    pub fn new(dir: &'a JobDir, spec: &'a JobSpec, supervisor: &'a Supervisor) -> Self {
        let path = spec.home.worktree(spec.slot);
        let shared = Globs::new(&spec.shared_paths);
        let repo = Repo::open(&spec.git_dir).sharing(move |path| shared.matches(path));
        let worktree = Worktree::new(&repo, &path, &spec.home.slot_record(spec.slot));
        Self { dir, spec, supervisor, worktree, path, scratch: Scratch::of(spec), ports: Ports::of(spec) }
    }

    /// A verifier's copy of the base: its directory, and its git directory.
    pub fn base_copy(&self) -> Option<[PathBuf; 2]> {
        let JobSpec { before, home, slot, git_dir, .. } = self.spec;
        let slot = before.as_ref().map(|_| slot.base_copy())?;
        let worktree = Worktree::new(&Repo::open(git_dir), &home.worktree(slot), &home.slot_record(slot));
        Some([home.worktree(slot), worktree.git_dir().into()])
    }

    /// What is short on the disks that the job writes.
    pub fn disk_shortage(&self) -> Option<String> {
        let least = self.spec.min_free_mb.max(1);
        [&self.spec.home.0, &self.spec.git_dir].into_iter().find_map(|dir| disk::shortage(dir, least))
    }

    /// A shortage that the job has not made itself, since it outlasts the job's temporary files.
    pub fn lasting_disk_shortage(&self) -> Option<String> {
        self.disk_shortage()?;
        self.scratch.empty_tmp();
        self.disk_shortage()
    }

    /// This must survive a power cut: without it, the next keeper would reset a worktree that holds work.
    pub fn start(&self, placeholders: &[&str]) -> Result<()> {
        let placeholders = placeholders.iter().map(ToString::to_string).collect();
        disk::replace_durably(
            &self.dir.started(),
            disk::json(&Started { at: Timestamp::now(), placeholders })?,
        )
    }

    pub fn started(&self) -> Option<Started> {
        disk::read_json(&self.dir.started()).ok()
    }
}
