//! File operations in directories that a session may have left in any state. None follows a link.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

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

/// Whether `path` is a directory with something in it.
pub fn is_populated(path: &Path) -> bool {
    is_dir(path) && fs::read_dir(path).map_or(true, |mut entries| entries.next().is_some())
}

/// Removes whatever is at `path`, read-only directories included.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match is_dir(path) {
        true => {
            fs::remove_dir_all(path).or_else(|_| open_up_all(path).and_then(|()| fs::remove_dir_all(path)))
        }
        false => fs::remove_file(path),
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Makes `path` a real directory that we can use, whatever was there.
pub fn ensure_dir(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => open_up(path, &found),
        _ => {
            remove(path)?;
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
        remove(path)?;
    }
    crate::disk::replace(path, [line, b"\n"].concat())
}

/// Copies an index with its time. Git trusts no entry as young as its index, so a later time would hide edits.
pub fn copy_index(from: &Path, to: &Path) -> Result<()> {
    remove(to)?;
    let copy = || {
        let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?)
    };
    copy().with_context(|| format!("cannot write {}", to.display()))
}

/// Gives the owner back the right to read a file, or to use a directory.
pub fn open_up(path: &Path, found: &Metadata) -> io::Result<()> {
    let (mode, needed) = (found.permissions().mode(), if found.is_dir() { 0o700 } else { 0o400 });
    if found.is_symlink() || mode & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode | needed))
}

/// [`open_up`] for a whole tree. `walkdir` will not do, as it opens a directory before it yields it.
pub fn open_up_all(path: &Path) -> io::Result<()> {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let found = fs::symlink_metadata(&path)?;
        // What belongs to another user stays closed, and fails whoever needs it.
        if open_up(&path, &found).is_ok() && found.is_dir() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    Ok(())
}
