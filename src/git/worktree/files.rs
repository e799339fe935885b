//! File operations in directories that a session may have left in any state. None follows a link.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::digest::Digest;
use crate::disk;
use crate::git::command::path;
use crate::git::listing::{parents, stays_inside};
use crate::git::refs::read_line;

pub fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

pub fn is_dir(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

pub fn is_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file())
}

/// The place of a worktree's path, unless it leads out, or a link or a file is on the way to it.
pub fn within(root: &Path, name: &[u8]) -> Option<PathBuf> {
    let is_direct = stays_inside(name) && parents(name).all(|dir| is_dir(&root.join(path(dir))));
    is_direct.then(|| root.join(path(name)))
}

/// Whether `path` is a directory with something in it.
pub fn is_populated(path: &Path) -> bool {
    is_dir(path) && fs::read_dir(path).map_or(true, |mut entries| entries.next().is_some())
}

/// Makes `path` a real directory that we can use, whatever was there.
pub fn ensure_dir(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => disk::open_up(path, &found),
        _ => {
            disk::remove_all(path)?;
            fs::create_dir_all(path)
        }
    }
    .with_context(|| format!("cannot make the directory {}", path.display()))
}

/// Makes `path` a file of one line, unless it is that already. A reader sees the old line or the new one.
pub fn ensure_line(path: &Path, line: impl AsRef<std::ffi::OsStr>) -> Result<()> {
    let line = line.as_ref().as_bytes();
    if read_line(path).as_bytes() == line {
        return Ok(());
    }
    if is_dir(path) {
        disk::remove_all(path)?;
    }
    disk::replace(path, [line, b"\n"].concat())
}

/// Copies an index with its time. Git trusts no entry as young as its index, so a later time would hide edits.
pub fn copy_index(from: &Path, to: &Path) -> Result<()> {
    disk::remove_all(to)?;
    let copy = || {
        let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?)
    };
    copy().with_context(|| format!("cannot write {}", to.display()))
}

/// The text of a regular file that is no larger than `limit`.
pub fn read_small(path: &Path, limit: u64) -> Option<String> {
    let is_small = fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() <= limit);
    Some(String::from_utf8_lossy(&is_small.then(|| fs::read(path))?.ok()?).into_owned())
}

/// Waits for a lock, which lasts until the file is closed.
pub fn lock(path: &Path) -> Result<File> {
    let lock = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::options().read(true).append(true).create(true).open(path)?;
        file.lock().map(|()| file)
    };
    lock().with_context(|| format!("cannot lock {}", path.display()))
}

/// A gitignore pattern that matches this one name.
pub fn as_pattern(name: &str) -> String {
    let escaped = name.chars().map(|c| match c {
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{c}"),
        '\n' | '\r' => "?".into(),
        c => c.into(),
    });
    escaped.collect()
}

/// Contents count and times do not, because a build tool may write a lockfile again as it was.
pub fn digest(path: &Path) -> Option<String> {
    let mut digest = Digest::default();
    if is_file(path) {
        io::copy(&mut File::open(path).ok()?, &mut digest).ok()?;
    } else {
        digest = digest.field(fs::read_link(path).ok()?.as_os_str().as_bytes());
    }
    Some(digest.hex())
}
