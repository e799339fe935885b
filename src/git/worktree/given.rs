//! Files that were written between the checkout and the session, as by a set-up. They are not the session's work.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::collect::Collector;
use super::{Worktree, files};
use crate::disk;

/// A hash of each file's contents, by its path.
pub type Given = BTreeMap<String, u64>;

impl Worktree {
    /// Notes how the files differ from the prepared commit. A snapshot leaves out each one that the session has
    /// neither changed nor staged.
    pub fn note_given(&self) -> Result<()> {
        let access = self.record.access(&self.repo, &self.path)?;
        let (tenancy, copies) = (self.record.tenancy()?, self.record.copies()?);
        files::copy_index(&self.record.index(), &self.record.scratch_index())?;
        let collector = Collector::new(self, &access, &tenancy, &copies, &[])?;
        let names = collector.differences(&self.record.listing()?)?.into_iter().flat_map(String::from_utf8);
        let given: Given =
            names.filter_map(|name| Some((name.clone(), digest(&self.path.join(name))?))).collect();
        disk::replace_durably(&self.record.given_file(), disk::json(&given)?)
    }

    pub fn given(&self) -> Result<Given> {
        let file = self.record.given_file();
        if file.exists() { disk::read_json(&file) } else { Ok(Given::new()) }
    }
}

/// Contents count and times do not, because a build tool may write a lockfile again as it was.
pub fn digest(path: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    if files::is_file(path) {
        let mut file = BufReader::new(File::open(path).ok()?);
        while let chunk @ [_, ..] = file.fill_buf().ok()? {
            hasher.write(chunk);
            let length = chunk.len();
            file.consume(length);
        }
    } else {
        hasher.write(fs::read_link(path).ok()?.as_os_str().as_bytes());
    }
    Some(hasher.finish())
}
