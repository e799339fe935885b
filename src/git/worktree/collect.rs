//! Reading a worktree's files into a tree, whatever the session did with git.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs;

use anyhow::{Result, ensure};

use super::caches::Caches;
use super::given::digest;
use super::record::{Access, Tenancy};
use super::{Worktree, files};
use crate::git::Oid;
use crate::git::command::{Git, Output, fields, joined, path};
use crate::git::listing::{Entry, Layout, entries, parents};

/// A name that no file has. An index entry for it makes git look into a nested repository as into any directory.
const WAY_IN: &[u8] = b".orchestrate-way-in";

/// Builds the worktree's scratch index.
pub struct Collector<'a> {
    pub worktree: &'a Worktree,
    pub access: &'a Access,
    pub caches: Caches<'a>,
    /// Files that no commit may hold.
    pub copies: HashSet<&'a [u8]>,
    /// Untracked paths that are not the session's work.
    pub placeholders: &'a [&'a str],
}

pub struct Collected {
    pub tree: Oid,
    /// The tree is known not to be the prepared one, so nobody need ask git.
    pub surely_changed: bool,
    pub has_submodules: bool,
}

impl<'a> Collector<'a> {
    pub fn new(
        worktree: &'a Worktree,
        access: &'a Access,
        tenancy: &Tenancy,
        copies: &'a [u8],
        placeholders: &'a [&'a str],
    ) -> Result<Self> {
        let caches = Caches::new(&worktree.path, &tenancy.caches)?;
        Ok(Collector { worktree, access, caches, copies: fields(copies).collect(), placeholders })
    }

    fn git(&self) -> Result<Git> {
        Ok(self.access.git()?.env("GIT_INDEX_FILE", self.worktree.record.scratch_index()))
    }

    /// The files as they are now.
    pub fn files(&self, head: &Oid) -> Result<Collected> {
        let (record, listing) = (&self.worktree.record, self.worktree.record.listing()?);
        files::copy_index(&record.index(), &record.scratch_index())?;
        let staged = self.staged(head)?;
        let absent =
            staged.as_deref().map(|staged| self.follow(&listing, staged)).transpose()?.unwrap_or_default();
        let mut changed = self.differences(&listing)?;
        let untouched = self.untouched(&listing, staged.as_deref().unwrap_or_default())?;
        changed.retain(|name| !absent.contains(name.as_slice()) && !untouched.contains(name));
        if !changed.is_empty() {
            self.add(&changed)?;
        }
        let tree = self.git()?.arg("write-tree").run()?.oid();
        let has_submodules = [&listing[..], staged.as_deref().unwrap_or_default()].iter().any(|list| {
            fields(list).any(|line| line.starts_with(b"160000") || line.starts_with(b"H 160000"))
        });
        Ok(Collected { tree, surely_changed: staged.is_none() && !changed.is_empty(), has_submodules })
    }

    /// The given files that the session has neither changed nor staged.
    fn untouched(&self, listing: &[u8], staged: &[u8]) -> Result<HashSet<Vec<u8>>> {
        let mut given = self.worktree.given()?;
        if !given.is_empty() {
            let prepared: HashSet<_> = fields(listing).collect();
            let lines = fields(staged).filter_map(|line| line.get("H ".len()..));
            for entry in lines.filter(|line| !prepared.contains(line)).filter_map(Entry::parse) {
                given.remove(&entry.name());
            }
        }
        given.retain(|name, then| digest(&self.worktree.path.join(name)) == Some(*then));
        Ok(given.into_keys().map(String::into_bytes).collect())
    }

    /// The files of a commit, without the copies.
    pub fn commit(&self, commit: &Oid) -> Result<Collected> {
        self.start_from(commit)?;
        self.git()?
            .args(["update-index", "--force-remove", "-z", "--stdin"])
            .input(joined(&self.copies))
            .run()?;
        Ok(Collected {
            tree: self.git()?.arg("write-tree").run()?.oid(),
            surely_changed: false,
            has_submodules: false,
        })
    }

    pub fn start_from(&self, commit: &Oid) -> Result<()> {
        files::remove(&self.worktree.record.scratch_index())?;
        self.git()?.args(["read-tree", commit.as_str()]).run().map(drop)
    }

    /// What the session tracks, each entry after a letter and a space; `None` if it has not touched its index.
    fn staged(&self, head: &Oid) -> Result<Option<Vec<u8>>> {
        let Worktree { admin, record, repo, .. } = self.worktree;
        if let Some(theirs) = fs::symlink_metadata(admin.index()).ok().filter(|found| found.is_file()) {
            let ours = fs::metadata(record.index())?;
            if (theirs.len(), theirs.modified()?) == (ours.len(), ours.modified()?) {
                return Ok(None);
            }
            let listed =
                admin.with_index(self.access.git()?).args(["ls-files", "--stage", "-t", "-z"]).attempt()?;
            if listed.succeeded() && !listed.stdout.is_empty() {
                return Ok(Some(listed.stdout));
            }
        }
        Ok(Some(joined(fields(&repo.listing(head)?).map(|line| [b"H ", line].concat()))))
    }

    /// Tracks the paths that the session tracks, which decides the fate of ignored files. Contents come from the
    /// files. Returns the paths that a sparse checkout hides: they are absent, but not deleted.
    fn follow<'s>(&self, listing: &[u8], staged: &'s [u8]) -> Result<HashSet<&'s [u8]>> {
        let layout = Layout::of(listing);
        let (mut theirs, mut absent, mut additions) = (HashSet::new(), HashSet::new(), Vec::new());
        for line in fields(staged) {
            let Some(entry) = line.get("H ".len()..).and_then(Entry::parse) else { continue };
            if !theirs.insert(entry.path) || self.copies.contains(entry.path) {
                continue;
            }
            let on_disk = || self.worktree.path.join(path(entry.path));
            let wanted = if line.starts_with(b"S") && !files::exists(&on_disk()) {
                absent.insert(entry.path)
            } else if entry.is_submodule() {
                self.is_submodule(entry.path, &layout)?
            } else {
                !layout.files.contains(entry.path) && !self.is_placeholder(entry.path)
            };
            additions.extend(wanted.then(|| entry.merged()));
        }
        let removals = entries(listing).filter(|entry| !theirs.contains(entry.path));
        self.edit_index(joined(removals.map(|entry| entry.removal()).chain(additions)))?;
        Ok(absent)
    }

    /// The paths at which the files differ from the scratch index, tracked ones first. `listing` is what was
    /// prepared.
    ///
    /// Git does not look into a nested repository, so each round opens those that the last one found.
    pub fn differences(&self, listing: &[u8]) -> Result<Vec<Vec<u8>>> {
        let layout = LazyCell::new(|| Layout::of(listing));
        let mut entered = HashSet::new();
        loop {
            let listed = self.list_differences()?;
            let (mut changed, mut new, mut nested) = (Vec::new(), Vec::new(), Vec::new());
            for (tag, name) in listed.fields().filter_map(|line| line.split_at_checked("? ".len())) {
                if tag == b"? " {
                    let mut caches =
                        parents(name).chain([name]).filter(|place| self.caches.is_cache(path(place)));
                    let in_cache =
                        caches.any(|place| !layout.dirs.contains(place) && !layout.files.contains(place));
                    if !in_cache && !self.copies.contains(name) && !self.is_placeholder(name) {
                        if name.ends_with(b"/") { &mut nested } else { &mut new }.push(name.to_vec());
                    }
                } else if files::is_dir(&self.worktree.path.join(path(name)))
                    && !self.is_submodule(name, &layout)?
                {
                    nested.push([name, b"/"].concat());
                } else {
                    changed.push(name.to_vec());
                }
            }
            if nested.is_empty() {
                return Ok([changed, new].concat());
            }
            for dir in &nested {
                ensure!(entered.insert(dir.clone()), "cannot read the repository at {}", path(dir).display());
            }
            let empty = self.git()?.args(["hash-object", "--stdin"]).input("").run()?.text();
            let ways_in =
                nested.iter().map(|dir| [format!("100644 {empty}\t").as_bytes(), dir, WAY_IN].concat());
            self.edit_index(joined(ways_in))?;
        }
    }

    fn list_differences(&self) -> Result<Output> {
        let list = || {
            self.git()?.args(["ls-files", "--modified", "--others", "--exclude-standard", "-t", "-z"]).run()
        };
        // Git only warns about what it cannot read, and then takes it for absent. It names the worktree's paths
        // from their top, and the person's own files in full.
        let missed_some = |listed: &Output| {
            listed.stderr.lines().any(|line| line.ends_with("Permission denied") && !line.contains(" '/"))
        };
        let mut listed = list()?;
        if missed_some(&listed) {
            files::open_up_all(&self.worktree.path)?;
            listed = list()?;
        }
        if missed_some(&listed) { Err(listed.error()) } else { Ok(listed) }
    }

    /// Any other nested repository is read as files, since nobody could fetch what a pointer to it names.
    fn is_submodule(&self, name: &[u8], layout: &Layout) -> Result<bool> {
        Ok(layout.submodules.contains(name)
            || self.worktree.declares_submodule(&String::from_utf8_lossy(name))?)
    }

    /// A file with contents is someone's work, whatever its name.
    fn is_placeholder(&self, name: &[u8]) -> bool {
        self.placeholders
            .iter()
            .any(|placeholder| path(name).starts_with(placeholder.trim_start_matches('/')))
            && !fs::symlink_metadata(self.worktree.path.join(path(name))).is_ok_and(|found| found.len() > 0)
    }

    fn add(&self, names: &[Vec<u8>]) -> Result<()> {
        // Git refuses to look at a path beyond a link, and to store a pipe or a socket.
        let is_gone = |name: &&Vec<u8>| {
            let found = fs::symlink_metadata(self.worktree.path.join(path(name)));
            found.is_ok_and(|found| !found.is_file() && !found.is_dir() && !found.is_symlink())
                || parents(name).any(|dir| self.worktree.path.join(path(dir)).is_symlink())
        };
        let (gone, present): (Vec<_>, Vec<_>) = names.iter().partition(is_gone);
        if !gone.is_empty() {
            self.git()?
                .args(["update-index", "--force-remove", "-z", "--stdin"])
                .input(joined(gone))
                .run()?;
        }
        let update = || -> Result<()> {
            let git = self.git()?.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            let updated = git.input(joined(&present)).run()?;
            if updated.stderr.contains("Ignoring path") { Err(updated.error()) } else { Ok(()) }
        };
        update().or_else(|_| {
            files::open_up_all(&self.worktree.path)?;
            update()
        })
    }

    fn edit_index(&self, lines: Vec<u8>) -> Result<()> {
        if !lines.is_empty() {
            self.git()?.args(["update-index", "-z", "--index-info"]).input(lines).run()?;
        }
        Ok(())
    }
}
