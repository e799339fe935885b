//! Copying ignored files, such as `.env`, from the person's checkout.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::caches::Caches;
use super::files;
use super::slot::Worktree;
use crate::disk;
use crate::git::command::{Git, joined, path};
use crate::git::listing::{Layout, parents};

const INCLUDE_FILE: &str = ".worktreeinclude";
const INCLUDE_LIMIT: u64 = 1 << 20;

/// The checkout's ignored files and links that match `patterns` or `.worktreeinclude`, by their paths in it.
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
    Ok(names.filter(|name| checkout.join(name).is_file() || checkout.join(name).is_symlink()).collect())
}

impl Worktree {
    /// Copies the ignored files that match `patterns` or `.worktreeinclude`, and returns their names. A `fresh` worktree
    /// gets no dependency and no build output.
    pub fn copy_ignored(&self, checkout: &Path, patterns: &[String], fresh: bool) -> Result<Vec<String>> {
        let mut files = files_to_copy(checkout, patterns)?;
        if fresh && !files.is_empty() {
            let (declared, listing) = (self.record.tenancy()?.caches, self.record.listing()?);
            let (caches, layout) = (Caches::new(checkout, &declared)?, Layout::of(&listing));
            let is_untracked =
                |dir: &&Path| dir.parent().is_some() && !layout.dirs.contains(dir.as_os_str().as_bytes());
            let is_made = |place: &Path| caches.holds_dependencies(place) || caches.is_cache(place);
            files.retain(|file| !file.ancestors().filter(is_untracked).any(is_made));
        }
        let names: Vec<_> =
            files.iter().map(|file| file.as_os_str().as_bytes()).filter(|name| self.is_free(name)).collect();
        if !names.is_empty() {
            self.record.add_copies(&joined(&names))?;
        }
        let checkout = checkout.canonicalize()?;
        let cannot =
            |name: &[u8]| format!("cannot copy {} into the worktree", checkout.join(path(name)).display());
        for name in &names {
            self.copy_one(&checkout, path(name)).with_context(|| cannot(name))?;
        }
        for name in &names {
            let (from, to) = (checkout.join(path(name)), self.path.join(path(name)));
            // A link to a file that was not copied, as from `.env` to `.env.local`, would lead nowhere.
            if from.is_file() && !to.exists() {
                fs::remove_file(&to).and_then(|()| fs::copy(&from, &to)).with_context(|| cannot(name))?;
            }
        }
        Ok(names.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    fn copy_one(&self, checkout: &Path, name: &Path) -> io::Result<()> {
        let missing: Vec<_> =
            name.ancestors().skip(1).take_while(|dir| !self.path.join(dir).exists()).collect();
        for dir in missing.into_iter().rev() {
            let mode = checkout.join(dir).metadata()?.permissions().mode();
            fs::create_dir(self.path.join(dir))?;
            fs::set_permissions(self.path.join(dir), fs::Permissions::from_mode(mode | 0o700))?;
        }
        let (from, to) = (checkout.join(name), self.path.join(name));
        let Ok(target) = fs::read_link(&from) else { return fs::copy(from, to).map(drop) };
        if stays_inside(name, &target) {
            return symlink(target, to);
        }
        let real = from.canonicalize().unwrap_or_else(|_| from.with_file_name(target));
        let is_data = real.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 == 0);
        match real.strip_prefix(checkout) {
            // No path may lead back to the person's files.
            Ok(inside) => symlink(self.path.join(inside), to),
            // It may be kept where the sandbox hides it.
            Err(_) if is_data => fs::copy(from, to).map(drop),
            Err(_) => symlink(real, to),
        }
    }

    /// Whether a copy would neither replace a file of the commit nor go through one of its links.
    fn is_free(&self, name: &[u8]) -> bool {
        let mut above = parents(name).map(|dir| self.path.join(path(dir)));
        !files::exists(&self.path.join(path(name)))
            && above.all(|dir| files::is_dir(&dir) || !files::exists(&dir))
    }
}

/// Whether the target of the link at `name` is spelled without leaving the checkout.
fn stays_inside(name: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    target.components().try_fold(name.components().count() - 1, step).is_some()
}
