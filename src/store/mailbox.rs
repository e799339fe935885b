//! `requests/`: how a verb asks the run's writer for something, and hears back.
//!
//! The sender keeps its request locked while it waits. A request whose sender has died is void, so a `stop` that
//! was interrupted today cannot stop tomorrow's `resume`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::folder::Folder;
use crate::disk;
use crate::run::Request;

/// A request that waits for its reply.
pub struct Sent {
    path: PathBuf,
    _locked: File,
}

/// A request as the writer finds it.
pub struct Envelope(PathBuf);

impl Folder {
    pub fn requests(&self) -> PathBuf {
        self.path.join("requests")
    }

    pub fn send(&self, request: &Request) -> Result<Sent> {
        let path =
            self.requests().join(format!("{}-{}.json", Timestamp::now().as_nanosecond(), std::process::id()));
        let write = || -> Result<File> {
            fs::create_dir_all(self.requests())?;
            let file = tempfile::NamedTempFile::new_in(self.requests())?;
            serde_json::to_writer(&file, request)?;
            file.as_file().lock()?;
            Ok(file.persist(&path)?)
        };
        Ok(Sent { _locked: write().with_context(|| format!("cannot write {}", path.display()))?, path })
    }

    /// The requests whose senders are waiting, oldest first.
    pub fn receive(&self) -> Vec<(Envelope, Result<Request>)> {
        let paths = fs::read_dir(self.requests()).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths =
            paths.filter(|path| path.extension().is_some_and(|end| end == "json")).collect::<Vec<_>>();
        paths.sort();
        let (awaited, void): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| is_awaited(path));
        for path in void {
            let _ = fs::remove_file(path);
        }
        awaited.into_iter().map(|path| (Envelope(path.clone()), disk::read_json(&path))).collect()
    }
}

fn is_awaited(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

impl Envelope {
    /// No other request has it.
    pub fn id(&self) -> String {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn reply(self, reply: &Result<String, String>) -> Result<()> {
        let replied = disk::replace(&self.0.with_extension("reply"), disk::json(reply)?);
        // The sender removes it too, once it has the reply.
        let _ = fs::remove_file(&self.0);
        replied
    }
}

impl Sent {
    pub fn reply(&self) -> Option<Result<String, String>> {
        disk::read_json(&self.path.with_extension("reply")).ok()
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_file(self.path.with_extension("reply"));
    }
}
