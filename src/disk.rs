//! Finding, reading and removing files, and replacing them so that a reader never sees half of one.

use std::env;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Replaces a file in one step. A power cut may lose it, so this is for what can be made again.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write(path, contents.as_ref(), false).with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file in one step that survives a power cut.
pub fn replace_durably(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write(path, contents.as_ref(), true).with_context(|| format!("cannot write {}", path.display()))
}

fn write(path: &Path, contents: &[u8], durable: bool) -> io::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(dir)?;
    let mut file =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(dir)?;
    file.write_all(contents)?;
    if durable {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    if durable {
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

/// A value as indented JSON, with a final newline.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Reads a JSON file that this program wrote.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads at most `limit` bytes of text that a person or an agent saved. A byte-order mark picks the encoding.
pub fn read_text(source: impl Read, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {} KiB", limit / 1024);
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!malformed, "it is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

/// [`read_text`] of a file, with its name in any error.
pub fn read_text_file(path: &Path, limit: u64) -> Result<String> {
    let read = File::open(path).map_err(anyhow::Error::from).and_then(|file| read_text(file, limit));
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// A program on this process's `PATH`. A relative entry could lead into a worktree, and is skipped.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    env::split_paths(&env::var_os("PATH")?)
        .filter(|dir| dir.is_absolute())
        .map(|dir| dir.join(name))
        .find(runs)
}

/// The end of a program's output, or nothing if there is none.
pub fn read_tail(path: &Path, limit: usize) -> String {
    let mut bytes = Vec::new();
    if let Ok(mut file) = File::open(path) {
        // One byte more than the limit lets `tail` see that the text was cut. A shorter file is read whole.
        let _ = file.seek(SeekFrom::End(-(limit as i64) - 1));
        let _ = file.read_to_end(&mut bytes);
    }
    crate::text::tail(&String::from_utf8_lossy(&bytes), limit).to_owned()
}

/// Removes whatever is at `path`, read-only directories included. No link is followed.
pub fn remove_all(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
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

const FEWEST_INODES: u64 = 10_000;

/// What is short on the disk that holds `dir`, or will hold it.
pub fn shortage(dir: &Path, least_mb: u64) -> Option<String> {
    let disk = dir.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok())?;
    let free_mb = disk.f_bavail.saturating_mul(disk.f_frsize) >> 20;
    if free_mb < least_mb {
        return Some(format!("only {free_mb} MB of disk space is free for {}", dir.display()));
    }
    // Some file systems have no fixed number of inodes, and report none.
    let lacks_inodes = least_mb > 0 && disk.f_files > 0 && disk.f_favail < FEWEST_INODES;
    lacks_inodes.then(|| format!("only {} inodes are free on the disk of {}", disk.f_favail, dir.display()))
}
