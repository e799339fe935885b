//! Sparing git its second look at racily clean files.
//!
//! Git keeps times in whole seconds, so every command reads again each file that is as young as its index. After a
//! checkout that is most of them. The file system's finer times can show that none was edited in that second.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::record::TENANCY;
use super::slot::Worktree;
use crate::git::command::path;
use crate::git::listing::{Entry, entries};

/// A file's change time, in seconds and nanoseconds. No program can set it back.
pub type Changed = (i64, i64);

pub fn changed(file: &Metadata) -> Changed {
    (file.ctime(), file.ctime_nsec())
}

impl Worktree {
    /// When the files were last handed to a job. The record's own change time would move with a `chmod`.
    pub(super) fn moved_in(&self) -> Option<Changed> {
        fs::metadata(self.record.file(TENANCY)).ok().map(|file| (file.mtime(), file.mtime_nsec()))
    }

    /// Dates an index of `listing` a second later, unless a file with its time may have been touched since `moved_in`.
    pub(super) fn vouch_for(&self, index: &Path, listing: &[u8], moved_in: Changed) -> Result<()> {
        let index = File::open(index)?;
        let written = index.metadata()?;
        let is_in_doubt = |entry: Entry| match fs::symlink_metadata(self.path.join(path(entry.path))) {
            Ok(file) => file.mtime() == written.mtime() && changed(&file) >= moved_in,
            Err(error) => error.kind() != ErrorKind::NotFound,
        };
        if !entries(listing).any(is_in_doubt) {
            index.set_modified(written.modified()? + Duration::from_secs(1))?;
        }
        Ok(())
    }
}
