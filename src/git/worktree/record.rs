//! What is known about a worktree, kept where no job can write: our git directory, and the current tenancy.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files;
use crate::disk;
use crate::git::command::Git;
use crate::git::id::Oid;
use crate::git::repo::Repo;
use crate::git::unmarked::UnmarkedConflict;

/// Settings under which the index tells the truth about every file, and can be copied as one file.
const PLAIN_INDEX: [(&str, &str); 9] = [
    ("index.sparse", "false"),
    ("sparse.expectFilesOutsideOfPatterns", "false"),
    ("core.splitIndex", "false"),
    ("core.untrackedCache", "false"),
    ("core.ignoreStat", "false"),
    ("core.trustCtime", "true"),
    ("core.checkStat", "default"),
    ("core.safecrlf", "false"),
    ("submodule.recurse", "false"),
];

/// The record's files that belong to one tenancy.
pub const TENANCY: &str = "tenancy.json";
/// The prepared files, as git lists them.
pub const LISTING: &str = "listing";
/// The index entries of the paths in conflict.
pub const STAGES: &str = "stages";
/// The names of the files that were copied in, each ended by a NUL.
pub const COPIES: &str = "copies";
pub const GIVEN: &str = "given.json";
/// The job's `config` and `packed-refs`, as it got them.
pub const CONFIG: &str = "given-config";
pub const REFS: &str = "given-refs";

/// Exists if the checkout is sparse. It outlasts a tenancy, as the files do.
pub const SPARSE_PATTERNS: &str = "info/sparse-checkout";

/// A digest of each file that a set-up wrote, by its path.
pub type Given = BTreeMap<String, String>;

/// What a job was given. It is on disk only while the worktree is whole.
#[derive(Serialize, Deserialize)]
pub struct Tenancy {
    pub head: Oid,
    /// The commit whose merge was left in conflict.
    pub merging: Option<Oid>,
    pub conflicts: Vec<String>,
    /// Those of the conflicts that have no markers.
    #[serde(default)]
    pub unmarked: Vec<UnmarkedConflict>,
    pub caches: Vec<String>,
    /// The submodules that were checked out.
    #[serde(default)]
    pub modules: Vec<Submodule>,
    /// Where git-crypt is unlocked, the id that each of its files would have in the clear, with its filter.
    #[serde(default)]
    pub plaintexts: Option<BTreeMap<Oid, String>>,
}

/// A submodule as `.gitmodules` declares it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Submodule {
    pub name: String,
    pub path: String,
    pub url: String,
    /// `update = none`: it is not checked out unless someone asks.
    pub skipped: bool,
}

impl Tenancy {
    pub fn at(head: Oid, caches: &[String]) -> Tenancy {
        let (conflicts, unmarked, modules) = Default::default();
        Tenancy {
            head,
            merging: None,
            conflicts,
            unmarked,
            caches: caches.to_vec(),
            modules,
            plaintexts: None,
        }
    }

    /// The commits that the job started from, which the run holds.
    pub fn known(&self) -> Vec<&Oid> {
        [&self.head].into_iter().chain(&self.merging).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub dir: PathBuf,
    scratch_index: PathBuf,
}

/// The right to run git on a worktree's files, with our git directory.
pub struct Access {
    lock: File,
    git_dir: PathBuf,
    pub work_tree: PathBuf,
    /// The person's `core.excludesFile`, which git would not find from here if an `includeIf` gives it.
    excludes_file: Option<String>,
}

impl Access {
    /// What a job has anyway, with its own git directory. It needs no lock, so any file will do for one.
    pub fn as_job(git_dir: &Path, work_tree: &Path, lock: File) -> Access {
        Access { lock, git_dir: git_dir.to_owned(), work_tree: work_tree.to_owned(), excludes_file: None }
    }

    /// Large files come from the store alone, since a job may have written their address. One that is not there stays
    /// a pointer.
    pub fn git(&self) -> Result<Git> {
        let git = self.git_with_login()?.config("lfs.url", "file:///dev/null");
        Ok(git.config("lfs.skipdownloaderrors", "true"))
    }

    pub fn git_with_login(&self) -> Result<Git> {
        let git = Git::at(&self.git_dir, &self.work_tree).holding(self.lock.try_clone()?);
        let git = git.config("core.sparseCheckout", &self.is_sparse().to_string());
        let git = self.excludes_file.iter().fold(git, |git, file| git.config("core.excludesFile", file));
        Ok(PLAIN_INDEX.iter().fold(git, |git, (key, value)| git.config(key, value)))
    }

    pub fn is_sparse(&self) -> bool {
        self.git_dir.join(SPARSE_PATTERNS).exists()
    }

    /// A path at which git finds an empty index.
    pub fn no_index(&self) -> PathBuf {
        self.git_dir.join("no-index")
    }
}

impl Record {
    pub fn new(dir: &Path) -> Record {
        Record { dir: dir.to_owned(), scratch_index: dir.join("git/scratch-index") }
    }

    /// For a job, which can read the record and write only `scratch`.
    pub fn with_scratch(&self, scratch: &Path) -> Record {
        Record { scratch_index: scratch.join("index"), ..self.clone() }
    }

    /// Our git directory. Every file of ours is in it, and the rest of the record is the caller's.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join("git").join(name)
    }

    /// Waits for any git that a killed keeper left at work on these files.
    pub fn lock(&self) -> Result<File> {
        files::lock(&self.file("slot-lock"))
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
            disk::remove_all(&self.file(stale))?;
        }
        let excludes_file = self.excludes_file(repo)?;
        Ok(Access { lock, git_dir: self.file(""), work_tree: work_tree.to_owned(), excludes_file })
    }

    /// It starts no process unless the slot's config names one.
    fn excludes_file(&self, repo: &Repo) -> Result<Option<String>> {
        if !self.text(CONFIG)?.contains("excludesfile") {
            return Ok(None);
        }
        let get = repo.git().args(["config", "--file"]).arg(self.file(CONFIG)).arg("core.excludesfile");
        Ok(get.ask()?.map(|said| said.text()))
    }

    /// The index as it was prepared.
    pub fn index(&self) -> PathBuf {
        self.file("index")
    }

    /// A snapshot's own index, so that taking one changes nothing for the next.
    pub fn scratch_index(&self) -> PathBuf {
        self.scratch_index.clone()
    }

    pub fn tenancy(&self) -> Result<Tenancy> {
        disk::read_json(&self.file(TENANCY)).context("the worktree was never made ready")
    }

    pub fn listing(&self) -> Result<Vec<u8>> {
        fs::read(self.file(LISTING)).context("the worktree was never made ready")
    }

    /// One of the files that a tenancy may lack.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(if self.file(name).exists() { fs::read(self.file(name))? } else { Vec::new() })
    }

    pub fn text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }

    /// For a file that nobody reads until the tenancy has begun.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.file(name), contents)
            .with_context(|| format!("cannot write {}", self.file(name).display()))
    }

    /// Durable, because a snapshot that knew the tenancy but not its copies could commit a secret.
    pub fn add_copies(&self, names: &[u8]) -> Result<()> {
        disk::replace_durably(&self.file(COPIES), [&self.read(COPIES)?, names].concat())
    }

    /// Marks the worktree as not whole.
    pub fn forget(&self) -> Result<()> {
        let of_tenancy = [TENANCY, LISTING, STAGES, COPIES, GIVEN, CONFIG, REFS];
        of_tenancy.iter().try_for_each(|name| disk::remove_all(&self.file(name)))
    }

    /// Marks the worktree as whole. A power cut may undo this, and a snapshot then fails instead of guessing.
    pub fn begin(&self, tenancy: &Tenancy, listing: &[u8]) -> Result<()> {
        self.write(LISTING, listing)?;
        disk::replace(&self.file(TENANCY), disk::json(tenancy)?)
    }
}
