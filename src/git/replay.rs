//! Putting a change on another commit than the one that it was made on.

use anyhow::Result;

use super::id::{Oid, Rev};
use super::insertions::Insertions;
use super::repo::Repo;

/// A change, on its new commit. With `conflicts`, `rev` is the [bridge](Repo::bridge) into which to merge the work.
#[derive(Clone, Debug, PartialEq)]
pub struct Replayed {
    pub rev: Rev,
    pub conflicts: Option<Vec<String>>,
}

impl Repo {
    /// A commit with the files of `onto` that also descends from `from`. Merging work into it takes only the change
    /// since `from`, in a worktree as well as here, and with a git that has no `merge-tree --merge-base`.
    pub fn bridge(&self, from: &Oid, onto: &Rev) -> Result<Rev> {
        self.commit(onto.tree.clone(), [&onto.commit, from], "Prepare a replay")
    }

    /// The change from `from` to `work`, as one commit on `onto`. Without `from`, it is all that `onto` lacks.
    pub fn replay(&self, work: &Oid, from: Option<&Oid>, onto: &Rev, message: &str) -> Result<Replayed> {
        let ours = from.map_or(Ok(onto.clone()), |from| self.bridge(from, onto))?;
        let kept = if from.is_some() { Insertions::OfTheirs } else { Insertions::OfBoth };
        let merged = self.merge_keeping(&ours.commit, work, kept)?;
        let conflicts = merged.conflicts();
        Ok(match merged.clean {
            true => Replayed { rev: self.commit(merged.tree, [&onto.commit], message)?, conflicts: None },
            false => Replayed { rev: ours, conflicts: Some(conflicts) },
        })
    }
}
