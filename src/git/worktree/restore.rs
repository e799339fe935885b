//! Undoing what a command did to some of a worktree's files.

use std::path::Path;

use anyhow::{Context, Result};

use super::slot::Worktree;
use crate::disk;
use crate::git::command::joined;

impl Worktree {
    /// Writes these tracked files again as they were prepared, and deletes the `strays`.
    pub fn restore(&self, tracked: &[&str], strays: &[&str]) -> Result<()> {
        let root = self.path.canonicalize()?;
        for path in tracked.iter().chain(strays).map(|path| root.join(path)) {
            // A command may have put a link in place of a directory, and what is behind that is not ours to delete.
            let is_direct = |dir: &Path| dir.canonicalize().is_ok_and(|real| real == dir);
            if path.parent().is_some_and(is_direct) {
                disk::remove_all(&path)?;
            }
        }
        let git = self.record.access(&self.repo, &self.path)?.git()?;
        let restored = git
            .args(["checkout-index", "--force", "--ignore-skip-worktree-bits", "-z", "--stdin"])
            .input(joined(tracked))
            .run();
        restored.map(drop).with_context(|| format!("cannot restore files in {}", self.path.display()))
    }
}
