//! The session's index, read as data. It says which paths are tracked; contents come from the files.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;

use super::record::Access;
use super::slot::Worktree;
use crate::git::command::{Git, fields, joined};
use crate::git::id::Oid;
use crate::git::listing::{Entry, entries, stays_inside};

/// What a session tracks, once it has touched its index: each entry after a letter and a space. `S` marks one that
/// its sparse patterns hide.
pub struct Staged(Vec<u8>);

impl Staged {
    /// `head` stands in for an index that is gone or unreadable.
    pub fn read(worktree: &Worktree, access: &Access, head: &Oid) -> Result<Option<Staged>> {
        let Worktree { git_dir, record, repo, .. } = worktree;
        let source = git_dir.objects_over(repo);
        let list = |git: Git| git.args(["ls-files", "--stage", "-t", "-z"]).attempt();
        if let Some(theirs) = fs::symlink_metadata(git_dir.index()).ok().filter(|found| found.is_file()) {
            let ours = fs::metadata(record.index())?;
            if (theirs.len(), theirs.modified()?) == (ours.len(), ours.modified()?) {
                return Ok(None);
            }
            let listed = list(source.lend_objects(access.git()?).env("GIT_INDEX_FILE", git_dir.index()))?;
            if listed.succeeded() && !listed.stdout.is_empty() {
                return Ok(Some(Staged(listed.stdout)));
            }
        }
        let prepared = Staged(list(access.git()?)?.stdout);
        let hidden: HashSet<_> = prepared.entries().filter(|it| it.1).map(|(entry, _)| entry.path).collect();
        let listing = source.listing(head).or_else(|_| record.listing())?;
        let letter = |entry: &Entry| if hidden.contains(entry.path) { b"S " } else { b"H " };
        Ok(Some(Staged(joined(entries(&listing).map(|entry| [letter(&entry), entry.line].concat())))))
    }

    /// Each with whether it is hidden. Git does not check the paths of an index that it reads.
    pub fn entries(&self) -> impl Iterator<Item = (Entry<'_>, bool)> {
        let all = fields(&self.0)
            .filter_map(|line| Some((Entry::parse(line.get("H ".len()..)?)?, line.starts_with(b"S"))));
        all.filter(|(entry, _)| stays_inside(entry.path))
    }
}
