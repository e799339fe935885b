//! Where a slot's parts are, and what a job says about how to fill it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git_dir::GitDir;
use super::record::Record;
use crate::disk;
use crate::git::id::Oid;
use crate::git::listing::entries;
use crate::git::refs::read_line;
use crate::git::repo::Repo;
use crate::git::unmarked::UnmarkedConflict;

#[derive(Clone, Debug)]
pub struct Worktree {
    pub(super) repo: Repo,
    pub(super) path: PathBuf,
    pub(super) git_dir: GitDir,
    pub(super) record: Record,
    /// For a submodule, the places where the person may have its git directory.
    pub(super) persons_copies: Option<Vec<PathBuf>>,
}

/// What stays the same from a job's start to its end.
#[derive(Clone, Copy)]
pub struct SlotOptions<'a> {
    pub slug: &'a str,
    /// Only the submodule and LFS addresses of this commit are fetched with the person's login.
    pub base: Option<&'a Oid>,
    /// The person's checkout, whose settings and sparse patterns the slot takes.
    pub checkout: Option<&'a Path>,
    /// Ignored directories that outlive a tenant, beside the well-known ones.
    pub caches: &'a [String],
    pub may_push: bool,
    /// Runs a shell script with the job's own rights and no more. Gives the end of its output if it failed.
    pub confined: &'a dyn Fn(&str) -> Result<Option<String>>,
}

/// How a session's work is to be saved.
#[derive(Clone, Copy, Default)]
pub struct SaveAs<'a> {
    /// The full name of its ref.
    pub work_ref: &'a str,
    pub message: &'a str,
    /// The empty files that a sandbox leaves behind.
    pub placeholders: &'a [&'a str],
    /// For a worker, the landed commit that its task builds on. A move of `HEAD` does not undo that, and what is
    /// refused is judged against it.
    pub from: Option<&'a Oid>,
    /// The paths that its lane names exactly. A file there is work even if git ignores it.
    pub lane_files: &'a [String],
    /// What the task's last session ended with; see [`Snapshot`](super::Snapshot).
    pub left_out: &'a [String],
    pub unresolved: &'a [UnmarkedConflict],
}

impl Worktree {
    /// Both paths are absolute. Nothing is made until [`prepare`](Self::prepare).
    pub fn new(repo: &Repo, path: &Path, record: &Path) -> Worktree {
        Worktree {
            repo: repo.without_checkout(),
            path: path.to_owned(),
            git_dir: GitDir(path.with_added_extension("git")),
            record: Record::new(record),
            persons_copies: None,
        }
    }

    /// The repository that the worktree with this record was made from.
    pub fn repository(record: &Path) -> Option<Repo> {
        let git_dir = PathBuf::from(read_line(&Record::new(record).file("commondir")));
        git_dir.is_dir().then(|| Repo::open(&git_dir))
    }

    /// The job's own git directory, which holds those of its submodules too.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir.0
    }

    /// Keeps these paths out of the job's `git status` and `git add -A`.
    pub fn exclude<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.git_dir.exclude(paths)
    }

    /// The prepared files that have one of these base names, at any depth.
    pub fn tracked(&self, names: &[&str]) -> Result<Vec<(String, Oid)>> {
        let listing = self.record.listing()?;
        let named = entries(&listing).filter(|entry| names.iter().any(|name| entry.is_named(name)));
        Ok(named.map(|entry| (entry.name(), entry.oid())).collect())
    }

    /// The paths of the prepared files that are `wanted`.
    pub fn tracked_where(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let listing = self.record.listing()?;
        let paths = entries(&listing).filter_map(|entry| str::from_utf8(entry.path).ok());
        Ok(paths.filter(|path| wanted(path)).map(String::from).collect())
    }

    /// The paths of the prepared symbolic links.
    pub fn tracked_links(&self) -> Result<Vec<String>> {
        let listing = self.record.listing()?;
        Ok(entries(&listing)
            .filter(|entry| entry.line.starts_with(b"12"))
            .map(|entry| entry.name())
            .collect())
    }

    /// Deletes the worktree, its git directory and its record, with any work that was not saved.
    pub fn remove(&self) -> Result<()> {
        let _lock = self.record.lock()?;
        self.record.forget()?;
        self.unlink()?;
        [&self.git_dir.0, &self.path, &self.record.dir].into_iter().try_for_each(|dir| disk::remove_all(dir))
    }
}

impl SlotOptions<'_> {
    /// The full name of one of the run's refs.
    pub(super) fn run_ref(&self, name: &str) -> String {
        format!("refs/orchestrate/{}/{name}", self.slug)
    }

    /// What the run's slots share. It is in the run's folder, so it outlasts them and moves with the repository.
    pub(super) fn shared_dir(&self, repo: &Repo) -> PathBuf {
        repo.git_dir().join("orchestrate").join(self.slug).join("git")
    }

    /// The git directory of the person's checkout. A linked checkout has its own.
    pub(super) fn persons_git_dir(&self, repo: &Repo) -> PathBuf {
        let linked = self.checkout.and_then(|checkout| {
            Some(checkout.join(read_line(&checkout.join(".git")).strip_prefix("gitdir: ")?))
        });
        linked.filter(|dir| dir.is_dir()).unwrap_or_else(|| repo.git_dir().to_owned())
    }
}
