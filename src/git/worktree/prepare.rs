//! Making a worktree hold exactly one commit, and nothing of the last tenant's but its caches.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::caches::Caches;
use super::config::PersonsConfig;
use super::furnish::merge_message;
use super::git_dir::GitDir;
use super::racy::{Changed, changed};
use super::record::{SPARSE_PATTERNS, STAGES, Tenancy};
use super::slot::{SlotOptions, Worktree};
use super::{crypt, files, lfs};
use crate::disk;
use crate::git::command::{Git, joined};
use crate::git::id::Oid;
use crate::git::listing::{Layout, attribute_files, entries, parents};
use crate::git::merge::MergedTree;
use crate::threads::both;

const NEVER: Changed = (i64::MAX, 0);

impl Worktree {
    /// Creates, repairs or resets the worktree. A clean `merge` is committed, and a conflict is left in progress.
    pub fn prepare(&self, commit: &Oid, merge: Option<&Oid>, options: &SlotOptions) -> Result<()> {
        self.make_ready(commit, merge.filter(|other| *other != commit), options)
            .with_context(|| format!("cannot prepare the worktree {}", self.path.display()))
    }

    /// Makes the job's git directories anew, and leaves the files. Whatever a set-up put there is then gone, so a
    /// person can run git in the worktree with no sandbox.
    pub fn renew_git_dir(&self, options: &SlotOptions) -> Result<()> {
        let (access, tenancy) = (self.record.access(&self.repo, &self.path)?, self.record.tenancy()?);
        self.furnish(&tenancy.head, &self.persons_config(options)?, options)?;
        self.attach(&access, &tenancy)?;
        self.renew_submodules(&tenancy, options)
    }

    fn make_ready(&self, commit: &Oid, merge: Option<&Oid>, options: &SlotOptions) -> Result<()> {
        let access = self.record.access(&self.repo, &self.path)?;
        let last = self.record.listing().ok().zip(self.moved_in());
        self.record.forget()?;
        self.unlink()?;

        let mut tenancy = Tenancy::at(commit.clone(), options.caches);
        let mut tree = commit.clone();
        if let Some(other) = merge {
            let (merged, held) = self.merge_and_hold(commit, other, options)?;
            tree = held;
            if merged.clean {
                tenancy.head = tree.clone();
            } else {
                (tenancy.merging, tenancy.conflicts) = (Some(other.clone()), merged.conflicts());
                tenancy.unmarked = self.repo.unmarked_in(&merged)?;
                self.record.write(STAGES, merged.stages)?;
            }
        }

        let dir = options.persons_git_dir(&self.repo);
        let (listing, person) = both(|| self.repo.listing(&tree), || PersonsConfig::read(dir));
        let (listing, person) = (listing?, person?);
        let is_alike = self.take_checkout_settings(&person)?;
        let last = last.filter(|(before, _)| is_alike && is_read_alike(before, &listing));
        let may_download = self.trusts_lfs_address(&listing, options)?;
        // A large file that a task has lost must not keep the session from starting that could mend it.
        let is_lenient = (options.base != Some(commit)).to_string();
        let git = || -> Result<Git> {
            let git = match may_download {
                true => access.git_with_login()?.config("lfs.skipdownloaderrors", &is_lenient),
                false => access.git()?,
            };
            Ok(git.config("core.sparseCheckoutCone", &person.has_cone().to_string()))
        };
        files::ensure_dir(&self.path)?;
        let (furnished, checked_out) = both(
            || self.furnish(&tenancy.head, &person, options),
            || self.check_out(&git, &tree, &listing, last, &Caches::new(&self.path, &tenancy.caches)?),
        );
        checked_out.and(furnished)?;
        if access.is_sparse() {
            self.show_changes(git()?, options.base.unwrap_or(commit), &tree, &listing, &tenancy.conflicts)?;
        }
        self.attach(&access, &tenancy)?;
        tenancy.modules = self.prepare_submodules(&tree, &listing, options)?;
        if !may_download {
            self.pull_lfs_confined(&listing, options)?;
        }
        tenancy.plaintexts = person.decrypts().then(|| crypt::plaintexts(&access, &listing)).transpose()?;
        self.record.begin(&tenancy, &listing)
    }

    /// The merge, and a commit of its files under a ref, since the job borrows them. It has any conflict's markers.
    fn merge_and_hold(&self, ours: &Oid, theirs: &Oid, options: &SlotOptions) -> Result<(MergedTree, Oid)> {
        let slot = self.path.file_name().unwrap_or_default().to_string_lossy();
        let name = options.run_ref(&format!("slots/{slot}"));
        self.repo.despite_gc(|| {
            let merged = self.repo.merge_trees(ours, theirs)?;
            let commit =
                self.repo.commit(merged.tree.clone(), [ours, theirs], &merge_message(theirs))?.commit;
            self.repo.set_ref(&name, &commit)?;
            Ok(((merged, commit), vec![(name.clone(), vec![ours.clone(), theirs.clone()])]))
        })
    }

    /// Gives our git directory the checkout's sparse patterns and keys. False if the files were written under others.
    fn take_checkout_settings(&self, person: &PersonsConfig) -> Result<bool> {
        let (ours, patterns) = (GitDir(self.record.file("")), person.sparse_patterns());
        let had_keys = ours.0.join(crypt::KEYS).exists();
        let is_alike =
            fs::read(ours.0.join(SPARSE_PATTERNS)).ok() == patterns && had_keys == person.decrypts();
        match patterns {
            Some(patterns) => ours.write(SPARSE_PATTERNS, patterns)?,
            None => disk::remove_all(&ours.0.join(SPARSE_PATTERNS))?,
        }
        disk::remove_all(&ours.0.join(crypt::KEYS))?;
        if person.decrypts() {
            [self.repo.git_dir(), &person.git_dir].iter().try_for_each(|dir| ours.copy(dir, crypt::KEYS))?;
        }
        Ok(is_alike)
    }

    /// Files that are right already are not written, so builds stay warm.
    fn check_out(
        &self,
        git: &dyn Fn() -> Result<Git>,
        tree: &Oid,
        listing: &[u8],
        last: Option<(Vec<u8>, Changed)>,
        caches: &Caches,
    ) -> Result<()> {
        let read_tree = || {
            self.write_lfs_address(listing)?;
            let git =
                git()?.config("checkout.workers", "0").config("checkout.thresholdForParallelism", "1000");
            git.args(["read-tree", "--reset", "-u", tree.as_str()]).run().map(drop)
        };
        if let Some((before, moved_in)) = last {
            let mut kept = self.sweep(&Layout::of(&before), moved_in, caches)?;
            // A power cut may have torn the index.
            if self.vouch_for(&self.record.index(), &before, moved_in).and_then(|()| read_tree()).is_ok() {
                // A cache or a submodule has no place where the new commit lacks its directory, or has files in it.
                let in_place = |layout: Layout| {
                    kept.iter().all(|path| layout.has_place_for(path, caches.is_cache(path)))
                };
                if !kept.is_empty() && !in_place(Layout::of(listing)) {
                    kept = self.sweep(&Layout::of(listing), NEVER, caches)?;
                }
                return self.remove_lookalikes(git, &kept, listing, caches);
            }
        }
        disk::remove_all(&self.record.index())?;
        // The new commit's directories may have caches.
        let kept =
            self.sweep(&Layout { dirs: Layout::of(listing).dirs, ..Layout::default() }, NEVER, caches)?;
        read_tree()?;
        self.remove_lookalikes(git, &kept, listing, caches)
    }

    /// Deletes the `kept` directories that have only the name of a cache. Git does not ignore them, so they were the
    /// last tenant's work, and would be taken for this one's.
    fn remove_lookalikes(
        &self,
        git: &dyn Fn() -> Result<Git>,
        kept: &[PathBuf],
        listing: &[u8],
        caches: &Caches,
    ) -> Result<()> {
        for dir in kept.iter().filter(|dir| caches.is_cache(dir) && !caches.is_generated(dir)) {
            let is_tracked = Layout::of(listing).submodules.contains(dir.as_os_str().as_bytes());
            if !is_tracked && git()?.args(["check-ignore", "--quiet", "--"]).arg(dir).ask()?.is_none() {
                disk::remove_all(&self.path.join(dir))?;
            }
        }
        Ok(())
    }

    /// What the run has changed must be seen and checked, even outside the sparse patterns.
    fn show_changes(
        &self,
        git: Git,
        base: &Oid,
        tree: &Oid,
        listing: &[u8],
        conflicts: &[String],
    ) -> Result<()> {
        let diff = self.repo.git().args(["diff-tree", "-r", "-z", "--name-only", "--no-renames"]);
        let diff = diff.args([base.as_str(), tree.as_str()]).run()?;
        let changed: HashSet<_> = diff.fields().chain(conflicts.iter().map(String::as_bytes)).collect();
        let names = entries(listing).map(|entry| entry.path).filter(|name| changed.contains(name));
        let show = git.args(["checkout-index", "--force", "--index", "--ignore-skip-worktree-bits"]);
        show.args(["-z", "--stdin"]).input(joined(names)).run().map(drop)
    }

    /// Deletes all but caches, submodules and the files of `layout` that nobody has touched since `moved_in`.
    /// Returns the caches and submodules.
    ///
    /// `git clean` would leave nested repositories, sockets, changed permissions, and files put back with an old
    /// time, which a build tool would take for built.
    fn sweep(&self, layout: &Layout, moved_in: Changed, caches: &Caches) -> Result<Vec<PathBuf>> {
        let (mut kept, mut thinned) = (Vec::new(), Vec::new());
        let mut pending = vec![PathBuf::new()];
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(self.path.join(&dir))? {
                let entry = entry?;
                let (path, found) = (dir.join(entry.file_name()), entry.metadata()?);
                let name = path.as_os_str().as_bytes();
                if found.is_dir() && layout.dirs.contains(name) {
                    disk::open_up(&entry.path(), &found)?;
                    pending.push(path);
                } else if layout.files.contains(name) {
                    // Within one tick of the file clock git notices an edit, but not a `chmod`.
                    let closed = found.mode() & 0o600 != 0o600;
                    if found.is_dir() || closed || changed(&found) > moved_in {
                        disk::remove_all(&entry.path())?;
                        thinned.push(path);
                    }
                } else if found.is_dir() && layout.submodules.contains(name) {
                    // Our git would follow it.
                    disk::open_up(&entry.path(), &found)?;
                    disk::remove_all(&entry.path().join(".git"))?;
                    kept.push(path);
                } else if caches.outlives_tenant(&path) {
                    kept.push(path);
                } else if found.is_dir() && caches.may_be_under(&path) {
                    disk::open_up(&entry.path(), &found)?;
                    pending.push(path);
                } else if name != b".git" {
                    disk::remove_all(&entry.path())?;
                    thinned.push(path);
                }
            }
        }
        // Git makes an emptied directory again, unless it is outside the sparse patterns.
        for path in &thinned {
            let mut above = parents(path.as_os_str().as_bytes());
            above.any(|dir| fs::remove_dir(self.path.join(OsStr::from_bytes(dir))).is_err());
        }
        Ok(kept)
    }
}

/// Git does not write a file again because its attributes changed, and LFS may read its address from the old files.
fn is_read_alike(before: &[u8], now: &[u8]) -> bool {
    attribute_files(before).eq(attribute_files(now)) && lfs::address_files(before).eq(lfs::address_files(now))
}
