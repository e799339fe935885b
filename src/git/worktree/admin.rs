//! The session's own git directory: the worktree's entry under `.git/worktrees`.
//!
//! `git worktree add` writes an entry piece by piece. A half-made one fails other git commands, and if it was killed
//! it does so for good. Ours comes and goes by one rename, so it needs no lock among keepers either.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{files, name_for};
use crate::disk;
use crate::git::command::Git;
use crate::git::refs::read_line;
use crate::git::{Oid, Repo};

/// The files without which an entry is not whole.
const SKELETON: [&str; 4] = ["commondir", "gitdir", "locked", "HEAD"];

#[derive(Clone, Debug)]
pub struct Admin {
    pub dir: PathBuf,
    name: String,
    repo: Repo,
    worktree: PathBuf,
}

impl Admin {
    pub fn new(repo: &Repo, worktree: &Path) -> Admin {
        let name = name_for(worktree);
        Admin {
            dir: repo.git_dir().join("worktrees").join(&name),
            name,
            repo: repo.clone(),
            worktree: worktree.into(),
        }
    }

    /// Leaves a fresh entry, detached at `head`: no rebase, lock, sparse pattern or setting of the last tenant's.
    pub fn reset(&self, head: &Oid) -> Result<()> {
        self.mend(head)?;
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            if !SKELETON.iter().any(|name| entry.file_name() == *name) {
                files::remove(&entry.path())?;
            }
        }
        self.detach(head)?;
        let mut link = OsString::from("gitdir: ");
        link.push(&self.dir);
        files::ensure_line(&self.worktree.join(".git"), link)
    }

    /// Makes the entry whole, if it is missing or damaged. A new one is at `head`.
    pub fn mend(&self, head: &Oid) -> Result<()> {
        if files::is_dir(&self.dir) {
            files::ensure_dir(&self.dir)?;
            return self.write_links(&self.dir);
        }
        let staged = self.out_of_sight();
        files::remove(&staged)?;
        files::remove(&self.dir)?;
        // An empty `commondir` breaks the whole repository, so not even a power cut may leave one.
        disk::replace_durably(&staged.join("commondir"), "../..\n")?;
        self.write_links(&staged)?;
        files::ensure_line(&staged.join("HEAD"), head.as_str())?;
        // `git worktree prune` removes `worktrees` whenever it finds it empty.
        let register =
            || fs::create_dir_all(self.repo.git_dir().join("worktrees")).and(fs::rename(&staged, &self.dir));
        let registered = register().or_else(|_| register()).or_else(|_| register());
        registered.with_context(|| format!("cannot make {}", self.dir.display()))
    }

    fn write_links(&self, dir: &Path) -> Result<()> {
        files::ensure_line(&dir.join("commondir"), "../..")?;
        files::ensure_line(&dir.join("gitdir"), self.worktree.join(".git"))?;
        files::ensure_line(&dir.join("locked"), "in use by a run; `orchestrate clean` removes it")
    }

    pub fn detach(&self, head: &Oid) -> Result<()> {
        if !self.repo.has_reftable() {
            return files::ensure_line(&self.dir.join("HEAD"), head.as_str());
        }
        files::ensure_line(&self.dir.join("HEAD"), "ref: refs/heads/.invalid")?;
        files::ensure_dir(&self.dir.join("reftable"))?;
        self.repo.git().args(["update-ref", "--no-deref", &self.head_ref(), head.as_str()]).run().map(drop)
    }

    /// The commit that the session is on; `None` on an unborn branch, or if `HEAD` is garbage.
    pub fn head(&self, expected: &Oid) -> Result<Option<Oid>> {
        let file = self.dir.join("HEAD");
        if read_line(&file) == expected.as_str() {
            return Ok(Some(expected.clone()));
        }
        if files::is_file(&file) { self.commit_named(&self.head_ref()) } else { Ok(None) }
    }

    /// Where an unfinished rebase began. The commits that it has not replayed are reachable from nowhere else.
    pub fn head_before_rebase(&self) -> Result<Option<Oid>> {
        let lines =
            ["rebase-merge", "rebase-apply"].map(|dir| read_line(&self.dir.join(dir).join("orig-head")));
        lines.iter().find(|line| !line.is_empty()).map_or(Ok(None), |line| self.commit_named(line))
    }

    /// The latest commits that `HEAD` has been on. A log that the session spoiled has none.
    pub fn visited(&self) -> Result<Vec<Oid>> {
        if !self.repo.has_reftable() && !files::is_file(&self.dir.join("logs/HEAD")) {
            return Ok(Vec::new());
        }
        let log =
            self.repo.git().args(["rev-list", "--walk-reflogs", "--max-count=1000", &self.head_ref(), "--"]);
        Ok(log.attempt()?.text().lines().map(Oid::new).collect())
    }

    pub fn is_merging(&self, commit: &Oid) -> bool {
        read_line(&self.dir.join("MERGE_HEAD")) == commit.as_str()
    }

    pub fn begin_merge(&self, commit: &Oid, message: &str) -> Result<()> {
        files::ensure_line(&self.dir.join("MERGE_HEAD"), commit.as_str())?;
        files::ensure_line(&self.dir.join("MERGE_MSG"), message)
    }

    pub fn index(&self) -> PathBuf {
        self.dir.join("index")
    }

    /// Points one of our commands at the session's index.
    pub fn with_index(&self, git: Git) -> Git {
        git.env("GIT_INDEX_FILE", self.index())
    }

    pub fn unregister(&self) -> Result<()> {
        let staged = self.out_of_sight();
        files::remove(&staged)?;
        if files::exists(&self.dir) {
            files::ensure_dir(&self.dir)?;
            fs::rename(&self.dir, &staged)
                .with_context(|| format!("cannot remove {}", self.dir.display()))?;
        }
        files::remove(&staged)
    }

    fn commit_named(&self, name: &str) -> Result<Option<Oid>> {
        Ok(self.repo.resolve(name)?.map(|rev| rev.commit))
    }

    fn head_ref(&self) -> String {
        format!("worktrees/{}/HEAD", self.name)
    }

    /// On the same file system as the entry, but where git does not look.
    fn out_of_sight(&self) -> PathBuf {
        self.repo.git_dir().join(format!("{}.tmp", self.name))
    }
}
