//! What sessions and checks have in common: a worktree, a desk, and the record that the work has begun.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::desk::Desk;
use super::supervisor::Supervisor;
use crate::disk;
use crate::git::{Repo, Worktree};
use crate::job::{JobDir, Order};

pub struct Job<'a> {
    pub dir: &'a JobDir,
    pub order: &'a Order,
    pub supervisor: &'a Supervisor<'a>,
    pub worktree: Worktree,
    /// Where the worktree is.
    pub path: PathBuf,
    pub desk: Desk,
}

/// The contents of [`JobDir::started`].
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub at: Timestamp,
    /// The files that the agent's own sandbox leaves in the worktree.
    pub placeholders: Vec<String>,
}

impl<'a> Job<'a> {
    pub fn new(dir: &'a JobDir, order: &'a Order, supervisor: &'a Supervisor) -> Self {
        let path = order.home.worktree(order.slot);
        let worktree = Worktree::new(&Repo::open(&order.git_dir), &path, &order.home.slot_record(order.slot));
        Self { dir, order, supervisor, worktree, path, desk: Desk::of(order) }
    }

    /// Gives the job a worktree at its commit and an empty desk.
    pub fn prepare(&self) -> Result<()> {
        let Order { commit, merge, workspace, checkout, .. } = self.order;
        self.worktree.prepare(commit, merge.as_ref(), &workspace.caches)?;
        if let Some(checkout) = checkout {
            self.worktree.copy_ignored(checkout, &workspace.copy)?;
        }
        self.desk.create(self.dir)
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
