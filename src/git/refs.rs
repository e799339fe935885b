//! The run's own refs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{Git, joined, path};
use super::id::Oid;
use super::repo::Repo;

/// A lock on one of our refs that stands for this long was left by a git that was killed.
const STALE_LOCK_MS: &str = "2000";

impl Repo {
    /// Points one of the run's refs at a commit, whatever it held.
    pub fn set_ref(&self, name: &str, to: &Oid) -> Result<()> {
        self.update_refs(&[name], &joined([format!("update {name}\0{to}\0")]))
    }

    /// [`Repo::set_ref`] for several refs, all or none.
    pub fn set_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        let names = refs.iter().map(|(name, _)| name).collect::<Vec<_>>();
        self.update_refs(&names, &joined(refs.iter().map(|(name, to)| format!("update {name}\0{to}\0"))))
    }

    /// Moves one of the run's refs if it is at `from`, and says whether it did.
    pub fn swap_ref(&self, name: &str, from: &Oid, to: &Oid) -> Result<bool> {
        let update = self.git().args(["update-ref", "--no-deref", "-z", "--stdin"]);
        Ok(update.input(format!("update {name}\0{to}\0{from}\0")).attempt()?.succeeded())
    }

    /// Moves the branch with this full name, unless a checkout is on it. Then that checkout is returned.
    pub fn move_branch(&self, name: &str, to: &Oid) -> Result<Option<PathBuf>> {
        match self.checkout_on(name)? {
            None => self.set_ref(name, to).map(|()| None),
            // A branch that is there already has nothing to catch up with.
            Some(_) if self.resolve(name)?.is_some_and(|at| at.commit == *to) => Ok(None),
            checkout => Ok(checkout),
        }
    }

    /// The refs at or under `prefix`, by full name.
    pub fn refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        let list =
            self.git().args(["for-each-ref", "--format=%(refname) %(objectname)", prefix]).run()?.text();
        Ok(list
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, at)| (name.into(), Oid::new(at)))
            .collect())
    }

    /// Deletes refs of the run, all or none. Those that do not exist are no fault.
    pub fn delete_refs(&self, names: &[String]) -> Result<()> {
        self.update_refs(names, &joined(names.iter().map(|name| format!("delete {name}\0"))))
    }

    fn update_refs(&self, names: &[impl AsRef<str>], commands: &[u8]) -> Result<()> {
        // Without `--no-deref`, a symbolic ref left under one of our names would make us move someone's branch.
        let update = || {
            let git = self.git().config("core.filesRefLockTimeout", STALE_LOCK_MS);
            let git = git.config("reftable.lockTimeout", STALE_LOCK_MS);
            git.args(["update-ref", "--no-deref", "-z", "--stdin"]).input(commands)
        };
        let first = update().attempt()?;
        if first.succeeded() {
            return Ok(());
        }
        if first.stderr.contains(".lock': File exists") {
            for name in names {
                let _ = fs::remove_file(self.git_dir().join(format!("{}.lock", name.as_ref())));
            }
        }
        update().run().map(drop)
    }

    /// The checkout that is on a branch, or will return to it after a rebase or a bisection.
    pub fn checkout_on(&self, branch: &str) -> Result<Option<PathBuf>> {
        if self.is_on(self.git_dir(), branch)? {
            let beside = self.git_dir().parent().filter(|_| self.git_dir().ends_with(".git"));
            return Ok(Some(beside.unwrap_or(self.git_dir()).to_owned()));
        }
        for linked in fs::read_dir(self.git_dir().join("worktrees")).into_iter().flatten().flatten() {
            let admin = linked.path();
            if self.is_on(&admin, branch)? {
                let dot_git = admin.join(path(read_line(&admin.join("gitdir")).as_bytes()));
                return Ok(dot_git.parent().map(Path::to_owned));
            }
        }
        Ok(None)
    }

    fn is_on(&self, git_dir: &Path, branch: &str) -> Result<bool> {
        let read = |name| read_line(&git_dir.join(name));
        let head = match self.has_reftable() {
            true => Git::at(git_dir, self.git_dir()).args(["symbolic-ref", "-q", "HEAD"]).attempt()?.text(),
            false => read("HEAD").replace("ref: ", ""),
        };
        Ok(head == branch
            || read("rebase-merge/head-name") == branch
            || read("rebase-apply/head-name") == branch
            || format!("refs/heads/{}", read("BISECT_START")) == branch)
    }
}

/// One of git's one-line files, or nothing. A session may have put anything in its place.
pub(super) fn read_line(file: &Path) -> String {
    let plain = fs::symlink_metadata(file).is_ok_and(|found| found.is_file() && found.len() < 8192);
    let line = plain.then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default();
    line.trim_end_matches(['\r', '\n']).to_owned()
}
