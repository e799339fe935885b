//! Copying ignored files, such as `.env`, from the person's checkout.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::caches::Caches;
use super::files;
use super::slot::Worktree;
use crate::disk;
use crate::git::command::{Git, joined, path};
use crate::git::listing::{Layout, parents};

const INCLUDE_FILE: &str = ".worktreeinclude";
const INCLUDE_LIMIT: u64 = 1 << 20;

/// The checkout's ignored files that match `patterns` or `.worktreeinclude`, by their paths in it.
pub fn files_to_copy(checkout: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    let include = checkout.join(INCLUDE_FILE);
    let include =
        if include.is_file() { disk::read_text_file(&include, INCLUDE_LIMIT)? } else { String::new() };
    let listed = include.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let patterns: Vec<_> = listed.chain(patterns.iter().map(String::as_str)).collect();
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let matching = Git::new(checkout).args(["ls-files", "--others", "--ignored", "-z"]);
    let matching = matching.args(patterns.iter().map(|pattern| format!("--exclude={pattern}"))).run()?;
    let ignored = Git::new(checkout).args(["check-ignore", "--stdin", "-z"]).input(matching.stdout).ask()?;
    let names = ignored.iter().flat_map(|output| output.fields()).map(|name| path(name).to_owned());
    Ok(names.filter(|name| checkout.join(name).is_file()).collect())
}

impl Worktree {
    /// Copies the ignored files that match `patterns` or `.worktreeinclude`, and returns their names. A `fresh` worktree
    /// gets no dependency and no build output.
    pub fn copy_ignored(&self, checkout: &Path, patterns: &[String], fresh: bool) -> Result<Vec<String>> {
        let mut files = files_to_copy(checkout, patterns)?;
        if fresh && !files.is_empty() {
            let (declared, listing) = (self.record.tenancy()?.caches, self.record.listing()?);
            let (caches, layout) = (Caches::new(checkout, &declared)?, Layout::of(&listing));
            let is_tracked = |dir: &Path| layout.dirs.contains(dir.as_os_str().as_bytes());
            files.retain(|file| {
                !file.ancestors().any(|place| !is_tracked(place) && caches.is_installed(place))
            });
        }
        let names: Vec<_> =
            files.iter().map(|file| file.as_os_str().as_bytes()).filter(|name| self.is_free(name)).collect();
        if !names.is_empty() {
            self.record.add_copies(&joined(&names))?;
        }
        for name in &names {
            let (from, to) = (checkout.join(path(name)), self.path.join(path(name)));
            fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
            fs::copy(&from, &to)
                .with_context(|| format!("cannot copy {} into the worktree", from.display()))?;
        }
        Ok(names.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    /// Whether a copy would neither replace a file of the commit nor go through one of its links.
    fn is_free(&self, name: &[u8]) -> bool {
        let mut above = parents(name).map(|dir| self.path.join(path(dir)));
        !files::exists(&self.path.join(path(name)))
            && above.all(|dir| files::is_dir(&dir) || !files::exists(&dir))
    }
}
