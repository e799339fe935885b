//! The lock that gives a run one writer. An engine puts its pid in the file; a verb that only visits leaves it empty.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::folder::Folder;

/// A reader holds the lock for an instant, to see whether it is free.
const GLANCE: Duration = Duration::from_millis(300);
const VISIT: Duration = Duration::from_secs(60);

/// Released when dropped, and when its process dies.
pub struct Lock(File);

impl Lock {
    /// Takes the lock if it is free at this moment.
    pub fn try_take(folder: &Folder) -> Result<Option<Lock>> {
        let path = folder.lock();
        let file = File::options().append(true).create(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file.set_len(0).map(|()| file)?))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Waits for a visitor to leave, but refuses to wait for an engine.
    pub fn take(folder: &Folder) -> Result<Lock> {
        let since = Instant::now();
        loop {
            if let Some(lock) = Lock::try_take(folder)? {
                return Ok(lock);
            }
            let slug = &folder.slug;
            match folder.engine() {
                Some(pid) if since.elapsed() > GLANCE => {
                    bail!(
                        "the run {slug} is live already, in process {pid}; see `orchestrate status`, or `orchestrate stop` it"
                    )
                }
                None if since.elapsed() > VISIT => {
                    bail!("another orchestrate command is holding the run {slug}")
                }
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// Makes this process known as the run's engine.
    pub fn sign(&mut self) -> Result<()> {
        Ok(self.0.write_all(format!("{}\n", std::process::id()).as_bytes())?)
    }
}

impl Folder {
    fn lock(&self) -> PathBuf {
        self.path.join("lock")
    }

    /// The pid of the run's live engine.
    pub fn engine(&self) -> Option<u32> {
        File::open(self.lock()).ok()?.try_lock_shared().err()?;
        fs::read_to_string(self.lock()).ok()?.trim().parse().ok()
    }
}
