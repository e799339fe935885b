//! Entries of a tree or an index, as git lists them.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::command::{fields, path};
use super::id::Oid;

/// One line of `ls-files --stage` or `ls-tree`. `update-index --index-info` reads either.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry<'a> {
    pub line: &'a [u8],
    pub path: &'a [u8],
    object: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        // No mode, type or stage is as long as an object's name.
        let object = line[..tab].split(|&byte| byte == b' ').max_by_key(|word| word.len())?;
        Some(Entry { line, path: &line[tab + 1..], object })
    }

    pub fn oid(&self) -> Oid {
        Oid::new(String::from_utf8_lossy(self.object))
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.path).into_owned()
    }

    /// A file or a symbolic link.
    pub fn is_file(&self) -> bool {
        self.line.starts_with(b"10") || self.line.starts_with(b"12")
    }

    pub fn is_submodule(&self) -> bool {
        self.line.starts_with(b"160000")
    }

    /// In a conflict 1 for the base, 2 for our side and 3 for theirs. Otherwise 0.
    pub fn stage(&self) -> u8 {
        match self.line[..self.line.len() - self.path.len()] {
            [.., b' ', stage, b'\t'] => stage - b'0',
            _ => 0,
        }
    }

    pub fn is_named(&self, base_name: &str) -> bool {
        self.path.ends_with(base_name.as_bytes())
            && path(self.path).file_name().is_some_and(|name| name.as_bytes() == base_name.as_bytes())
    }

    /// The line that puts this object in an index, in no conflict.
    pub fn merged(&self) -> Vec<u8> {
        [&self.line[.."100644 ".len()], self.object, b"\t", self.path].concat()
    }

    /// The line that takes this path out of an index, at every stage.
    pub fn removal(&self) -> Vec<u8> {
        [b"0 ", self.object, b"\t", self.path].concat()
    }
}

pub(super) fn entries(listing: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    fields(listing).filter_map(Entry::parse)
}

/// The listing's `.gitattributes` files.
pub(super) fn attribute_files(listing: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    entries(listing).filter(|entry| entry.is_named(".gitattributes"))
}

/// The paths of a listing, by kind.
#[derive(Default)]
pub(super) struct Layout<'a> {
    pub files: HashSet<&'a [u8]>,
    pub submodules: HashSet<&'a [u8]>,
    pub dirs: HashSet<&'a [u8]>,
}

impl<'a> Layout<'a> {
    pub fn of(listing: &'a [u8]) -> Layout<'a> {
        let mut layout = Layout::default();
        for entry in entries(listing) {
            if entry.is_submodule() { &mut layout.submodules } else { &mut layout.files }.insert(entry.path);
            for dir in parents(entry.path) {
                if !layout.dirs.insert(dir) {
                    break;
                }
            }
        }
        layout
    }

    /// Whether a submodule, or else a cache, may stand at `path`.
    pub fn has_place_for(&self, path: &Path, is_cache: bool) -> bool {
        let path = path.as_os_str().as_bytes();
        let in_tracked_dir = parents(path).next().is_none_or(|dir| self.dirs.contains(dir));
        self.submodules.contains(path) || (is_cache && in_tracked_dir && !self.dirs.contains(path))
    }
}

/// The directories above a path, nearest first.
pub(super) fn parents(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..path.len()).rev().filter(|&at| path[at] == b'/').map(|at| &path[..at])
}

/// Whether a path names a place in a worktree, outside any git directory.
pub(super) fn stays_inside(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/')
        .all(|part| !matches!(part, b"" | b"." | b"..") && !part.eq_ignore_ascii_case(b".git"))
}
