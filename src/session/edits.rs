//! Noticing that a command has edited tracked files, as a formatter does.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::job::ActiveJob;

/// A worktree's files at one moment.
pub struct Baseline(Vec<(PathBuf, Option<Version>)>);

/// An inode, a size and a change time, which no program can set back.
pub type Version = (u64, u64, i64, i64);

impl Baseline {
    pub fn of(job: &ActiveJob) -> Self {
        let entries = WalkDir::new(&job.path).into_iter().filter_entry(|entry| !is_cache(entry)).flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path);
        Self(files.map(|path| (path.clone(), version(&path))).collect())
    }

    pub fn tracked_files_changed(&self, job: &ActiveJob) -> Result<bool> {
        let changed: Vec<_> = self.0.iter().filter(|(path, then)| version(path) != *then).collect();
        let names: Vec<_> = changed.iter().filter_map(|(path, _)| path.file_name()?.to_str()).collect();
        let tracked = job.worktree.tracked(&names)?;
        Ok(tracked.iter().any(|(name, _)| changed.iter().any(|(path, _)| *path == job.path.join(name))))
    }
}

/// These are large and untracked, so skipping them saves time and changes no answer.
fn is_cache(entry: &DirEntry) -> bool {
    let holds = |name: &&str| entry.path().join(name).exists();
    entry.depth() > 0 && entry.file_type().is_dir() && crate::ecosystem::listed(|it| it.tags).any(holds)
}

pub fn version(path: &Path) -> Option<Version> {
    path.symlink_metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
