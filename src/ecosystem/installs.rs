//! The default set-up, from the names of a commit's files alone.

use std::collections::BTreeSet;

use super::entry::Ecosystem;
use super::project::{in_dir, is_named, may_hold_project, split};
use super::table::all;

/// One ecosystem's install in one directory.
pub struct Install {
    pub(super) ecosystem: &'static Ecosystem,
    pub(super) dir: String,
    pub(super) command: &'static str,
}

/// The top of the repository comes first.
pub fn installs<'a>(paths: impl IntoIterator<Item = &'a str>) -> Vec<Install> {
    let picks = |path: &&str| all().flat_map(|it| it.installs).any(|(name, _)| is_named(path, name));
    let files: Vec<_> = paths.into_iter().filter(picks).map(split).collect();
    let dirs: BTreeSet<_> = files.iter().map(|(dir, _)| *dir).filter(|dir| may_hold_project(dir)).collect();
    let install = |dir: &str, ecosystem: &'static Ecosystem| {
        let is_here = |pattern| files.iter().any(|(parent, name)| *parent == dir && is_named(name, pattern));
        let (_, command) = ecosystem.installs.iter().find(|(pattern, _)| is_here(pattern))?;
        Some(Install { ecosystem, dir: dir.to_owned(), command })
    };
    dirs.into_iter().flat_map(|dir| all().filter_map(move |ecosystem| install(dir, ecosystem))).collect()
}

impl Install {
    /// For the top of the repository, in a shell of its own.
    pub fn script(&self) -> String {
        in_dir(&self.dir, self.command)
    }

    /// Whether the person's checks may well have nothing to do with it.
    pub fn may_be_incidental(&self) -> bool {
        !self.dir.is_empty() || self.ecosystem.may_be_incidental
    }
}
