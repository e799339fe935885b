//! The job's own git directory. It is written as plain files, and what comes back in it is data.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::files;
use crate::disk;
use crate::git::id::Oid;
use crate::git::refs::read_line;
use crate::git::repo::Repo;

/// What makes git run a program, or look for its settings or objects elsewhere. `config` is written again.
const ORDERS: [&str; 4] = ["hooks", "commondir", "config.worktree", "objects/info"];

/// No more than this is read of a list of refs or a log.
const READ_LIMIT: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct GitDir(pub PathBuf);

impl GitDir {
    /// Makes it anew, detached at `head`. Refs are files here, however the repository keeps its own.
    pub fn create(&self, repo: &Repo, config: &str, head: &Oid) -> Result<()> {
        disk::remove_all(&self.0)?;
        self.write("HEAD", format!("{head}\n"))?;
        self.connect(repo, config)
    }

    /// Takes out all that could direct a git that is not confined, and leaves the work. No process of the job may be
    /// left. Afterwards it holds only directories and regular files, so reading it follows no link and never blocks.
    pub fn disarm(&self, repo: &Repo, config: &str) -> Result<()> {
        files::ensure_dir(&self.0)?;
        let mut pending = vec![self.0.clone()];
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(&dir).with_context(|| format!("cannot read {}", dir.display()))? {
                let entry = entry?;
                let found = entry.metadata()?;
                disk::open_up(&entry.path(), &found)?;
                if found.is_dir() {
                    pending.push(entry.path());
                } else if !found.is_file() {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        files::ensure_dir(&self.0.join("objects"))?;
        ORDERS.iter().chain(&["config"]).try_for_each(|name| disk::remove_all(&self.0.join(name)))?;
        self.connect(repo, config)
    }

    /// Ties it to the repository, wherever that is now.
    fn connect(&self, repo: &Repo, config: &str) -> Result<()> {
        ["refs", "hooks"].iter().try_for_each(|name| files::ensure_dir(&self.0.join(name)))?;
        self.write("config", config)?;
        let objects = repo.git_dir().join("objects");
        self.write("objects/info/alternates", [objects.as_os_str().as_bytes(), b"\n"].concat())
    }

    /// Makes git find this directory from the worktree.
    pub fn attach(&self, worktree: &Path) -> Result<()> {
        let mut link = OsString::from("gitdir: ");
        link.push(&self.0);
        files::ensure_line(&worktree.join(".git"), link)
    }

    /// Only for a directory that no job has had since it was made or disarmed.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.0.join(name);
        let write = || fs::write(&path, &contents);
        write()
            .or_else(|_| fs::create_dir_all(path.parent().unwrap_or(&self.0)).and_then(|()| write()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Copies a file or a directory of another git directory, if it has one of that name. Links in it are left out.
    pub fn copy(&self, from: &Path, name: &str) -> Result<()> {
        let Ok(source) = from.join(name).canonicalize() else { return Ok(()) };
        for entry in WalkDir::new(&source).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let copy =
                PathBuf::from_iter(self.0.join(name).iter().chain(entry.path().strip_prefix(&source)?));
            fs::create_dir_all(copy.parent().unwrap_or(&self.0))?;
            disk::remove_all(&copy)?;
            fs::copy(entry.path(), copy)
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
        Ok(())
    }

    pub fn exclude<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let lines: Vec<_> = paths.into_iter().map(|path| format!("/{}", files::as_pattern(path))).collect();
        if lines.is_empty() {
            return Ok(());
        }
        // A set-up may have been here.
        files::ensure_dir(&self.0)?;
        files::ensure_dir(&self.0.join("info"))?;
        let known = self.read("info/exclude");
        let known: Vec<_> = known.lines().collect();
        let new = lines.iter().map(String::as_str).filter(|line| !known.contains(line));
        let all: Vec<_> = known.iter().copied().chain(new).collect();
        disk::remove_all(&self.0.join("info/exclude"))?;
        self.write("info/exclude", all.join("\n") + "\n")
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    /// The repository with this directory's objects added. They are not checked, and nothing may keep them.
    pub fn objects_over(&self, repo: &Repo) -> Repo {
        repo.with_objects(&self.0.join("objects"))
    }

    /// The commit that the job says it is on; `None` on an unborn branch, or if `HEAD` is garbage.
    pub fn head(&self) -> Option<Oid> {
        let head = read_line(&self.0.join("HEAD"));
        let Some(branch) = head.strip_prefix("ref: ") else { return Oid::parse(&head) };
        if !branch.starts_with("refs/") || branch.contains("..") {
            return None;
        }
        let packed = || {
            let refs = self.read("packed-refs");
            refs.lines().find_map(|line| Oid::parse(line.strip_suffix(branch)?.strip_suffix(' ')?))
        };
        Oid::parse(&read_line(&self.0.join(branch))).or_else(packed)
    }

    /// Where an unfinished rebase began. The commits that it has not replayed are part of the work.
    pub fn head_before_rebase(&self) -> Option<Oid> {
        let begun = |dir: &&str| Oid::parse(&read_line(&self.0.join(dir).join("orig-head")));
        ["rebase-merge", "rebase-apply"].iter().find_map(begun)
    }

    pub fn is_merging(&self, commit: &Oid) -> bool {
        read_line(&self.0.join("MERGE_HEAD")) == commit.as_str()
    }

    /// All that its branches, tags, stash and logs name, beside the `packed` refs that it was given. What it has
    /// fetched from a remote is no work of its own.
    pub fn tips(&self, packed: &str) -> BTreeSet<Oid> {
        let is_fetched = |name: &str| name.contains("refs/remotes");
        let mut lists = vec![self.read("HEAD"), self.read("ORIG_HEAD")];
        for dir in ["refs", "logs", "worktrees"] {
            for entry in WalkDir::new(self.0.join(dir)).into_iter().flatten() {
                let name = entry.path().strip_prefix(&self.0).unwrap_or(entry.path());
                let is_list = dir != "worktrees" || name.ends_with("HEAD");
                if is_list && !is_fetched(&name.to_string_lossy()) {
                    lists.push(self.read(name));
                }
            }
        }
        let now = self.read("packed-refs");
        let (now, packed) = if now == packed { ("", "") } else { (now.as_str(), packed) };
        let given: HashSet<_> = packed.lines().collect();
        let own = now.lines().filter(|line| !given.contains(line) && !is_fetched(line));
        // A log's line begins with two commits, and any other with one.
        let lines = lists.iter().flat_map(|list| list.lines()).chain(own);
        lines.flat_map(|line| line.split(' ').take(2)).filter_map(Oid::parse).collect()
    }

    fn read(&self, name: impl AsRef<Path>) -> String {
        let (path, mut bytes) = (self.0.join(name), Vec::new());
        if files::is_file(&path) {
            let _ = File::open(path).and_then(|file| file.take(READ_LIMIT).read_to_end(&mut bytes));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
