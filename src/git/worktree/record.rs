//! What is known about a worktree, kept where no session can write: our git directory, and the current tenancy.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files;
use crate::disk;
use crate::git::command::Git;
use crate::git::{Oid, Repo};

/// Settings under which the index tells the truth about every file, and can be copied as one file.
const PLAIN_INDEX: [(&str, &str); 9] = [
    ("core.sparseCheckout", "false"),
    ("index.sparse", "false"),
    ("core.splitIndex", "false"),
    ("core.untrackedCache", "false"),
    ("core.ignoreStat", "false"),
    ("core.trustCtime", "true"),
    ("core.checkStat", "default"),
    ("core.safecrlf", "false"),
    ("submodule.recurse", "false"),
];

/// What a job was given. It is on disk only while the worktree is whole.
#[derive(Serialize, Deserialize)]
pub struct Tenancy {
    pub head: Oid,
    /// The commit whose merge was left in conflict.
    pub merging: Option<Oid>,
    pub conflicts: Vec<String>,
    pub caches: Vec<String>,
    /// The paths of the submodules that were checked out.
    pub submodules: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub dir: PathBuf,
}

/// The right to run git on a worktree's files, with our git directory.
pub struct Access {
    lock: File,
    git_dir: PathBuf,
    work_tree: PathBuf,
    /// Overrides for the repository's config.
    pub settings: Vec<(String, String)>,
}

impl Access {
    pub fn git(&self) -> Result<Git> {
        let git = Git::at(&self.git_dir, &self.work_tree).holding(self.lock.try_clone()?);
        let overrides = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        Ok(overrides.chain(PLAIN_INDEX).fold(git, |git, (key, value)| git.config(key, value)))
    }
}

impl Record {
    pub fn new(dir: &Path) -> Record {
        Record { dir: dir.to_owned() }
    }

    /// Our git directory. Every file of ours is in it, and the rest of the record is the caller's.
    fn file(&self, name: &str) -> PathBuf {
        self.dir.join("git").join(name)
    }

    /// Waits for any git that a killed keeper left at work on these files.
    pub fn lock(&self) -> Result<File> {
        let path = self.file("slot-lock");
        let lock = || {
            fs::create_dir_all(self.file(""))?;
            let file = File::options().read(true).append(true).create(true).open(&path)?;
            file.lock().map(|()| file)
        };
        lock().with_context(|| format!("cannot lock {}", path.display()))
    }

    pub fn access(&self, repo: &Repo, work_tree: &Path) -> Result<Access> {
        let lock = self.lock()?;
        files::ensure_line(&self.file("commondir"), repo.git_dir())?;
        // Git wants a `HEAD` in any git directory, though no command of ours uses this one.
        files::ensure_line(&self.file("HEAD"), "ref: refs/heads/orch/unborn")?;
        if repo.has_reftable() {
            files::ensure_dir(&self.file("reftable"))?;
        }
        for stale in ["index.lock", "scratch-index.lock"] {
            files::remove(&self.file(stale))?;
        }
        Ok(Access { lock, git_dir: self.file(""), work_tree: work_tree.to_owned(), settings: Vec::new() })
    }

    /// The index as it was prepared.
    pub fn index(&self) -> PathBuf {
        self.file("index")
    }

    /// A snapshot's own index, so that taking one changes nothing for the next.
    pub fn scratch_index(&self) -> PathBuf {
        self.file("scratch-index")
    }

    /// Its time is when the last tenant moved in.
    pub fn tenancy_file(&self) -> PathBuf {
        self.file("tenancy.json")
    }

    pub fn tenancy(&self) -> Result<Tenancy> {
        disk::read_json(&self.tenancy_file()).context("the worktree was never made ready")
    }

    /// The prepared index's entries.
    pub fn listing(&self) -> Result<Vec<u8>> {
        fs::read(self.file("listing")).context("the worktree was never made ready")
    }

    /// The names of the files that were copied in, each ended by a NUL.
    pub fn copies(&self) -> Result<Vec<u8>> {
        Ok(if self.file("copies").exists() { fs::read(self.file("copies"))? } else { Vec::new() })
    }

    /// Durable, because a snapshot that knew the tenancy but not its copies could commit a secret.
    pub fn add_copies(&self, names: &[u8]) -> Result<()> {
        disk::replace_durably(&self.file("copies"), [&self.copies()?, names].concat())
    }

    pub fn given_file(&self) -> PathBuf {
        self.file("given.json")
    }

    /// Marks the worktree as not whole.
    pub fn forget(&self) -> Result<()> {
        ["tenancy.json", "copies", "given.json", "listing", "config-then"]
            .iter()
            .try_for_each(|name| files::remove(&self.file(name)))
    }

    /// Marks the worktree as whole. A power cut may undo this, and a snapshot then fails instead of guessing.
    pub fn begin(&self, repo: &Repo, tenancy: &Tenancy, listing: &[u8]) -> Result<()> {
        disk::replace(&self.file("listing"), listing)?;
        disk::replace(&self.file("config-then"), fs::read(repo.git_dir().join("config"))?)?;
        disk::replace(&self.tenancy_file(), disk::json(tenancy)?)
    }

    /// Overrides that undo what a session without a sandbox has done to the settings for reading files.
    pub fn settings_as_prepared(&self, repo: &Repo) -> Result<Vec<(String, String)>> {
        let (then, now) = (self.file("config-then"), repo.git_dir().join("config"));
        if fs::read(&then)? == fs::read(&now)? {
            return Ok(Vec::new());
        }
        let then: BTreeMap<_, _> = repo.settings_in(&then)?.into_iter().collect();
        let changed = repo.settings_in(&now)?.into_iter().filter(|(key, value)| then.get(key) != Some(value));
        let of_files =
            ["filter.", "core.autocrlf", "core.filemode", "core.excludesfile", "core.attributesfile"];
        let changed = changed.filter(|(key, _)| of_files.iter().any(|prefix| key.starts_with(prefix)));
        Ok(changed.map(|(key, _)| (key.clone(), then.get(&key).cloned().unwrap_or_default())).collect())
    }
}
