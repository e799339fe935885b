//! What a commit does to the protected paths and to the tests.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::manifest;
use super::protected::Protected;
use super::runs::runs;
use super::shell::base_name;
use super::test_files::is_test;
use crate::ecosystem::{self, Install};
use crate::git::{ChangeKind, Oid, Repo};

/// What a commit changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The paths that must be in its lane. A merge has to change those that both sides changed, so they are left out.
    pub changes: Vec<String>,
    /// The protected paths that it changes.
    pub protected: Vec<String>,
    /// For those of them that are protected only in part, the keys that it changes.
    #[serde(default)]
    pub keys: BTreeMap<String, Vec<String>>,
    /// The tests that it weakens or could weaken, as `deleted a.rs`, `modified b.rs` or `moved c.rs → d.rs`.
    pub tests: Vec<String>,
}

/// The protected paths of a run. They grow with its checks.
#[derive(Debug)]
pub struct Guard {
    protected: Protected,
    commands: HashSet<String>,
}

impl Guard {
    /// Protects the `protect` globs, and what the set-up runs.
    pub fn new(repo: &Repo, base: &Oid, setup: Option<&str>, protect: &[String]) -> Result<Self> {
        let mut guard = Self { protected: Protected::new(repo, base, protect)?, commands: HashSet::new() };
        let installs =
            || ecosystem::installs(guard.protected.base.paths()).iter().map(Install::script).collect();
        let scripts: Vec<_> = setup.map_or_else(installs, |setup| vec![setup.to_owned()]);
        guard.extend(repo, &scripts)?;
        Ok(guard)
    }

    /// Protects what these commands run. One that the guard has had before costs nothing.
    pub fn extend(&mut self, repo: &Repo, commands: &[impl AsRef<str>]) -> Result<()> {
        for command in commands.iter().map(AsRef::as_ref) {
            if !self.commands.contains(command) {
                self.protected.follow(repo, runs("", command))?;
                self.commands.insert(command.to_owned());
            }
        }
        Ok(())
    }

    /// The protected paths, as agents are told them.
    pub fn protected(&self) -> Vec<String> {
        self.protected.describe()
    }

    /// Each file that is protected in whole or in part, and whether the base has it.
    pub fn files(&self) -> BTreeMap<&str, bool> {
        self.protected.paths()
    }

    /// What `commit` changes against every one of `against`: its own work, where it merges several commits.
    pub fn inspect(&self, repo: &Repo, against: &[Oid], commit: &Oid) -> Result<Inspection> {
        let Some((first, others)) = against.split_first() else { bail!("nothing to compare {commit} with") };
        let mut changes = repo.changes(first, commit)?;
        let changed = |against, commit| -> Result<HashSet<String>> {
            Ok(repo.changes(against, commit)?.into_iter().map(|change| change.path).collect())
        };
        let mut contested = HashSet::new();
        for other in others {
            let also = changed(other, commit)?;
            changes.retain(|change| also.contains(&change.path));
            contested.extend(&changed(first, other)? & &changed(other, first)?);
        }
        let lacks_a_test = changes.iter().any(|it| it.kind == ChangeKind::Deleted && is_test(&it.path));
        let renames = lacks_a_test.then(|| repo.renames(first, commit)).transpose()?.unwrap_or_default();
        let mut inspection = Inspection::default();
        for change in changes {
            let path = change.path;
            if self.protected.covers(&path) || self.changes_checkout(repo, against, commit, &path)? {
                inspection.protected.push(path.clone());
            } else if let keys @ [_, ..] = &self.changed_keys(repo, against, commit, &path)?[..] {
                inspection.protected.push(path.clone());
                inspection.keys.insert(path.clone(), keys.into());
            }
            match change.kind {
                ChangeKind::Deleted if is_test(&path) => inspection.tests.push(match renames.get(&path) {
                    Some(new) if is_test(new) => format!("moved {path} → {new}"),
                    _ => format!("deleted {path}"),
                }),
                ChangeKind::Modified if is_test(&path) => inspection.tests.push(format!("modified {path}")),
                _ => {}
            }
            if !contested.contains(&path) {
                inspection.changes.push(path);
            }
        }
        Ok(inspection)
    }

    /// The commits from which `commit` may have inherited a protected value.
    fn sources<'a>(&'a self, repo: &Repo, against: &'a [Oid], commit: &Oid) -> Result<Vec<&'a Oid>> {
        let mut sources = Vec::from_iter(against);
        for other in against {
            // A tip that has moved on may hold a permitted change that the commit has not seen yet.
            if !repo.is_ancestor(other, commit)? {
                sources.push(&self.protected.base.commit);
            }
        }
        Ok(sources)
    }

    /// The protected keys in `path` to which `commit` gives a value that it did not inherit.
    fn changed_keys(&self, repo: &Repo, against: &[Oid], commit: &Oid, path: &str) -> Result<Vec<String>> {
        let keys = self.protected.keys(path);
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let read = |commit| Ok(manifest::parse(path, repo.read_file(commit, path)?.as_deref()));
        let inherited =
            self.sources(repo, against, commit)?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let now = read(commit)?;
        let changed =
            keys.iter().filter(|key| inherited.iter().all(|before| key.value(before) != key.value(&now)));
        Ok(changed.map(ToString::to_string).collect())
    }

    /// Whether `path` holds attributes by which a protected file is checked out otherwise than before.
    fn changes_checkout(&self, repo: &Repo, against: &[Oid], commit: &Oid, path: &str) -> Result<bool> {
        let name = base_name(path);
        if name != ".gitattributes" {
            return Ok(false);
        }
        let is_below = |file: &str| file.starts_with(&path[..path.len() - name.len()]);
        let files = self.files().into_iter().filter(|&(file, exists)| exists && is_below(file));
        let files: Vec<_> = files.map(|(file, _)| file).collect();
        let mut new = repo.rewrites(commit, &files)?;
        for source in self.sources(repo, against, commit)? {
            let inherited: HashSet<_> = repo.rewrites(source, &files)?.into_iter().collect();
            new.retain(|rewrite| !inherited.contains(rewrite));
        }
        Ok(!new.is_empty())
    }
}
