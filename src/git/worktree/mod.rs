//! A slot's worktree: made ready for a job, saved after it, and used again.
//!
//! A worktree has two git directories. The session's is an ordinary entry under `.git/worktrees`; we write it, and
//! read it back only as data. Ours is in the slot's record, where no session can write, and every command that looks
//! at the files runs with that one.

mod admin;
mod caches;
mod collect;
mod copy;
mod files;
mod given;
mod prepare;
mod record;
mod restore;
mod snapshot;
mod submodule;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::entries;
use super::{Oid, Repo};
use admin::Admin;
pub use copy::files_to_copy;
pub use files::remove as remove_all;
pub use prepare::Prepared;
use record::Record;
pub use snapshot::Snapshot;

#[derive(Clone, Debug)]
pub struct Worktree {
    repo: Repo,
    path: PathBuf,
    admin: Admin,
    record: Record,
}

impl Worktree {
    /// Both paths are absolute. Nothing is made until [`prepare`](Self::prepare).
    pub fn new(repo: &Repo, path: &Path, record: &Path) -> Worktree {
        let repo = Repo::open(repo.git_dir());
        Worktree { admin: Admin::new(&repo, path), repo, path: path.to_owned(), record: Record::new(record) }
    }

    /// What a session must be able to write of the shared git directory. All of it exists.
    pub fn writable(&self) -> Result<Vec<PathBuf>> {
        let git_dir = self.repo.git_dir();
        let mut paths = vec![git_dir.join("objects"), self.admin.dir.clone()];
        paths.extend(Some(git_dir.join("lfs")).filter(|lfs| lfs.is_dir()));
        for path in self.record.tenancy()?.submodules {
            paths.extend(self.submodule(&path).writable()?);
        }
        Ok(paths)
    }

    /// The prepared files that have one of these base names, at any depth.
    pub fn tracked(&self, names: &[&str]) -> Result<Vec<(String, Oid)>> {
        let listing = self.record.listing()?;
        let named = entries(&listing).filter(|entry| names.iter().any(|name| entry.is_named(name)));
        Ok(named.map(|entry| (entry.name(), entry.oid())).collect())
    }

    /// Deletes the worktree, its entry in the repository and its record, with any work that was not saved.
    pub fn remove(&self) -> Result<()> {
        let _lock = self.record.lock()?;
        self.record.forget()?;
        self.admin.unregister()?;
        files::remove(&self.submodule_store())?;
        // This fails, rightly, while another slot has submodules.
        let _ = self.submodule_store().parent().map(fs::remove_dir);
        files::remove(&self.path)?;
        files::remove(&self.record.dir)
    }
}

/// A directory name that stands for a path. The hash is FNV-1a, because it must be the same in every build.
fn name_for(path: &Path) -> String {
    let bytes = path.components().flat_map(|part| part.as_os_str().as_bytes().iter().chain(b"/"));
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("orchestrate-{hash:016x}")
}
