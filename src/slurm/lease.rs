//! Slots and ports on a node. The engine cannot lease them, since it does not know where a job will run.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::job::{JobDir, JobResult, Outcome};
use crate::{disk, session};

/// A locked file that names its tenant's directory. The lock dies with us, but the tenant's keeper and agent may not.
pub struct Lease {
    _lock: File,
}

impl Lease {
    /// Takes the first of `choices` that is free. Each has a file in `dir`, named as it is displayed.
    pub fn take<T: ToString>(
        dir: &Path,
        choices: impl Iterator<Item = T>,
        tenant: &JobDir,
    ) -> Result<(T, Lease)> {
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        for choice in choices {
            let path = dir.join(choice.to_string());
            let taken = try_take(&path, tenant).with_context(|| format!("cannot lock {}", path.display()))?;
            if let Some(lease) = taken {
                return Ok((choice, lease));
            }
        }
        bail!("every lease in {} is taken", dir.display())
    }
}

fn try_take(path: &Path, tenant: &JobDir) -> io::Result<Option<Lease>> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    let last = io::read_to_string(&file)?;
    if !last.is_empty() && !has_left(&JobDir(last.into())) {
        return Ok(None);
    }
    file.set_len(0)?;
    file.write_all(tenant.0.as_os_str().as_bytes())?;
    file.sync_data()?;
    Ok(Some(Lease { _lock: file }))
}

/// Whether no process of a former tenant is left, and all its work is under a ref.
fn has_left(tenant: &JobDir) -> bool {
    if !tenant.lock().exists() {
        return true;
    }
    if session::keeper_lives(tenant) {
        return false;
    }
    // A further keeper ends what a killed one left running, and saves the worktree in the node's clone.
    if !tenant.exit().exists() && disk::replace(&tenant.cancel(), "").is_ok() {
        let _ = session::spawn_keeper(tenant).status();
    }
    disk::read_json(&tenant.exit()).is_ok_and(|outcome| !is_unsaved(&outcome))
}

pub fn is_unsaved(outcome: &Outcome) -> bool {
    matches!(&outcome.result, JobResult::Session(session) if session.unsaved.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_not_free_while_its_holder_or_its_tenants_keeper_lives() {
        let dir = tempfile::tempdir().unwrap();
        let tenant = JobDir(dir.path().join("tenant"));
        let next = || Lease::take(dir.path(), 0.., &JobDir(dir.path().join("next"))).unwrap().0;
        let (_, lease) = Lease::take(dir.path(), 0.., &tenant).unwrap();
        assert_ne!(next(), 0);

        fs::create_dir(&tenant.0).unwrap();
        let keeper = File::create(tenant.lock()).unwrap();
        keeper.lock().unwrap();
        drop(lease);
        assert_ne!(next(), 0);

        fs::remove_dir_all(&tenant.0).unwrap();
        // A child that another test has forked may hold the lock until it execs.
        assert!((0..10_000).any(|_| next() == 0));
    }
}
