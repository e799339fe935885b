//! A job's lock. The file also says what its holder started, so that a successor can end it.
//!
//! Its first line is the holder's marker, and each further line names a process. Nothing is synced: a
//! power cut that loses the lines ends the processes too.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use anyhow::{Context, Result};

use super::processes::{Identity, ProcessTree};
use crate::digest::Digest;
use crate::job::JobDir;

/// The variable by which a keeper's descendants are known after its death.
pub const MARKER: &str = "ORCHESTRATE_KEEPER";

/// Whether a keeper holds the job's lock.
pub fn keeper_lives(dir: &JobDir) -> bool {
    File::open(dir.lock()).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// A value of [`MARKER`] that no other keeper has.
pub fn new_marker(dir: &JobDir) -> String {
    format!("{}{:016x}", marker_prefix(dir), RandomState::new().hash_one(std::process::id()))
}

fn marker_prefix(dir: &JobDir) -> String {
    Digest::default().field(dir.0.as_os_str().as_encoded_bytes()).hex() + "-"
}

/// The standard library opens files close-on-exec, so no child keeps the lock alive.
pub struct JobLock {
    file: File,
    pub marker: String,
}

impl JobLock {
    /// Blocks while another keeper lives.
    pub fn take(dir: &JobDir) -> Result<Self> {
        let path = dir.lock();
        let opened = File::options().read(true).append(true).create(true).open(&path);
        let file = opened.and_then(|file| file.lock().map(|()| file));
        // A marker given at the spawn covers our git commands too. One from an enclosing job is not ours.
        let given = std::env::var(MARKER).ok().filter(|marker| marker.starts_with(&marker_prefix(dir)));
        Ok(Self {
            file: file.with_context(|| format!("cannot lock {}", path.display()))?,
            marker: given.unwrap_or_else(|| new_marker(dir)),
        })
    }

    /// Ends what an earlier holder left running, and takes its place in the file.
    pub fn succeed(&self) -> Result<()> {
        let record = io::read_to_string(&self.file)?;
        let mut lines = record.lines();
        if let Some(marker) = lines.next() {
            ProcessTree::orphaned(format!("{MARKER}={marker}"), lines.filter_map(Identity::parse).collect())
                .end();
            self.file.set_len(0)?;
        }
        self.note(&self.marker);
        Ok(())
    }

    /// The marker as its holder's descendants have it in their environment.
    pub fn marker_entry(&self) -> String {
        format!("{MARKER}={}", self.marker)
    }

    /// A full disk must not stop a keeper from saving work, so a line may be lost.
    pub fn note(&self, line: impl ToString) {
        let _ = (&self.file).write_all((line.to_string() + "\n").as_bytes());
    }
}
