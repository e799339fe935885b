//! Making a worktree hold exactly one commit, and nothing of the last tenant's but its caches.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::caches::Caches;
use super::record::{Access, Tenancy};
use super::{Worktree, files};
use crate::git::Oid;
use crate::git::command::joined;
use crate::git::listing::{Layout, attribute_files, entries};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    pub head: Oid,
    /// The paths of a merge that was left in progress.
    pub conflicts: Vec<String>,
}

/// A file's change time, in seconds and nanoseconds. No program can set it back.
type Changed = (i64, i64);

const NEVER: Changed = (i64::MAX, 0);

impl Worktree {
    /// Creates, repairs or resets the worktree. A clean `merge` is committed, and a conflict is left in progress.
    pub fn prepare(&self, commit: &Oid, merge: Option<&Oid>, caches: &[String]) -> Result<Prepared> {
        self.make_ready(commit, merge, caches)
            .with_context(|| format!("cannot prepare the worktree {}", self.path.display()))
    }

    fn make_ready(&self, commit: &Oid, merge: Option<&Oid>, caches: &[String]) -> Result<Prepared> {
        let access = self.record.access(&self.repo, &self.path)?;
        let moved_in = fs::metadata(self.record.tenancy_file()).map(|file| (file.ctime(), file.ctime_nsec()));
        let last = self.record.listing().ok().zip(moved_in.ok());
        self.record.forget()?;

        let mut head = commit.clone();
        let mut conflict = None;
        if let Some(other) = merge.filter(|other| *other != commit) {
            let merged = self.repo.merge_trees(commit, other)?;
            match merged.clean {
                true => head = self.repo.commit(merged.tree, [commit, other], &merge_message(other))?.commit,
                false => conflict = Some((other, merged)),
            }
        }

        files::ensure_dir(&self.path)?;
        self.admin.reset(&head)?;
        let tree = conflict.as_ref().map_or(&head, |(_, merged)| &merged.tree);
        let listing = self.check_out(&access, tree, last, &Caches::new(&self.path, caches)?)?;
        files::copy_index(&self.record.index(), &self.admin.index())?;
        if let Some((other, merged)) = &conflict {
            let mut unmerged = joined(entries(&merged.stages).map(|entry| entry.removal()));
            unmerged.extend(&merged.stages);
            self.admin
                .with_index(access.git()?)
                .args(["update-index", "-z", "--index-info"])
                .input(unmerged)
                .run()?;
            self.admin.begin_merge(other, &merge_message(other))?;
        }

        let tenancy = Tenancy {
            submodules: self.prepare_submodules(&listing, caches)?,
            merging: conflict.as_ref().map(|(other, _)| Oid::clone(other)),
            conflicts: conflict.map(|(_, merged)| merged.conflicts()).unwrap_or_default(),
            caches: caches.to_vec(),
            head,
        };
        self.record.begin(&self.repo, &tenancy, &listing)?;
        Ok(Prepared { head: tenancy.head, conflicts: tenancy.conflicts })
    }

    /// Returns the new listing. Files that are right already are not written, so builds stay warm.
    fn check_out(
        &self,
        access: &Access,
        tree: &Oid,
        last: Option<(Vec<u8>, Changed)>,
        caches: &Caches,
    ) -> Result<Vec<u8>> {
        let read_tree = || -> Result<Vec<u8>> {
            let git = access
                .git()?
                .config("checkout.workers", "0")
                .config("checkout.thresholdForParallelism", "1000");
            git.args(["read-tree", "--reset", "-u", tree.as_str()]).run()?;
            Ok(access.git()?.args(["ls-files", "--stage", "-z"]).run()?.stdout)
        };
        if let Some((before, moved_in)) = last {
            let kept = self.sweep(&Layout::of(&before), moved_in, caches)?;
            // Git does not write a file again because its attributes changed; and a power cut may have torn the index.
            if let Ok(listing) = read_tree()
                && attribute_files(&listing).eq(attribute_files(&before))
            {
                // A cache or a submodule has no place where the new commit lacks its directory, or has files in it.
                let in_place = |layout: Layout| {
                    kept.iter().all(|path| layout.has_place_for(path, caches.is_cache(path)))
                };
                if !kept.is_empty() && !in_place(Layout::of(&listing)) {
                    self.sweep(&Layout::of(&listing), NEVER, caches)?;
                }
                return Ok(listing);
            }
        }
        files::remove(&self.record.index())?;
        // A new worktree holds only `.git`. In any other, the new commit's directories may have caches.
        let wanted =
            if fs::read_dir(&self.path)?.count() > 1 { self.repo.listing(tree)? } else { Vec::new() };
        self.sweep(&Layout { dirs: Layout::of(&wanted).dirs, ..Layout::default() }, NEVER, caches)?;
        read_tree()
    }

    /// Deletes all but caches, submodules and the files of `layout` that nobody has touched since `moved_in`.
    /// Returns the caches and submodules.
    ///
    /// `git clean` would leave nested repositories, sockets, changed permissions, and files put back with an old
    /// time, which a build tool would take for built.
    fn sweep(&self, layout: &Layout, moved_in: Changed, caches: &Caches) -> Result<Vec<PathBuf>> {
        let mut kept = Vec::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(self.path.join(&dir))? {
                let entry = entry?;
                let (path, found) = (dir.join(entry.file_name()), entry.metadata()?);
                let name = path.as_os_str().as_bytes();
                if found.is_dir() && layout.dirs.contains(name) {
                    files::open_up(&entry.path(), &found)?;
                    pending.push(path);
                } else if layout.files.contains(name) {
                    // Within one tick of the file clock git notices an edit, but not a `chmod`.
                    let closed = found.mode() & 0o600 != 0o600;
                    if found.is_dir() || closed || (found.ctime(), found.ctime_nsec()) > moved_in {
                        files::remove(&entry.path())?;
                    }
                } else if (found.is_dir() && layout.submodules.contains(name))
                    || caches.outlives_tenant(&path)
                {
                    kept.push(path);
                } else if found.is_dir() && caches.may_be_under(&path) {
                    files::open_up(&entry.path(), &found)?;
                    pending.push(path);
                } else if name != b".git" {
                    files::remove(&entry.path())?;
                }
            }
        }
        Ok(kept)
    }
}

pub(super) fn merge_message(other: &Oid) -> String {
    format!("Merge {}", other.short())
}
