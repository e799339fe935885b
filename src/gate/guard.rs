//! The paths that decide what the checks mean, and what a commit does to them and to the tests.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::runs::{Run, runs};
use super::shell::resolve;
use super::test_files::is_test;
use crate::git::{ChangeKind, Oid, Repo};
use crate::plan::Globs;

/// The repository's settings, which hold its checks.
pub const REPO_CONFIG: &str = "orchestrate.toml";
/// Linux's own limits on the links in one path, and on the length of a link's target.
const MOST_LINKS: usize = 40;
const LONGEST_TARGET: usize = 4096;

/// What a commit changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The paths that must be in its lane. A merge has to change those that both sides changed, so they are left out.
    pub changes: Vec<String>,
    /// The protected paths that it changes.
    pub protected: Vec<String>,
    /// The tests that it weakens or could weaken, as `deleted tests/a.rs` or `modified tests/b.rs`.
    pub tests: Vec<String>,
}

/// The protected paths of a run, worked out from its base.
#[derive(Clone, Debug)]
pub struct Guard {
    base: Oid,
    globs: Globs,
    /// The same, as the person wrote them.
    patterns: Vec<String>,
    /// The scripts that the checks run.
    files: BTreeSet<String>,
    /// Files that would be run in place of one of those if they were added, as `GNUmakefile` for `Makefile`.
    shadows: BTreeSet<String>,
    /// For each `package.json`, the entries under `scripts` that the checks run.
    entries: BTreeMap<String, BTreeSet<String>>,
}

impl Guard {
    pub fn new(repo: &Repo, base: &Oid, checks: &[String], protect: &[String]) -> Result<Self> {
        let mut guard = Self {
            base: base.clone(),
            globs: Globs::new(protect),
            patterns: protect.to_vec(),
            files: BTreeSet::from([REPO_CONFIG.to_owned()]),
            shadows: BTreeSet::new(),
            entries: BTreeMap::new(),
        };
        let mut open: Vec<_> = checks.iter().flat_map(|check| runs("", check)).collect();
        while let Some(run) = open.pop() {
            match run {
                Run::File(candidates) => guard.protect_first(repo, &candidates)?,
                Run::Script { directory, name } => open.extend(guard.protect_entry(repo, &directory, &name)?),
            }
        }
        Ok(guard)
    }

    /// The protected paths, as agents are told them.
    pub fn protected(&self) -> Vec<String> {
        let entries = self.entries.iter().map(|(path, names)| {
            format!(
                "{path} (only these entries under `scripts`: {})",
                Vec::from_iter(names.clone()).join(", ")
            )
        });
        let paths: BTreeSet<_> = self.files.iter().chain(&self.patterns).cloned().chain(entries).collect();
        Vec::from_iter(paths)
    }

    fn protect_first(&mut self, repo: &Repo, candidates: &[String]) -> Result<()> {
        for (index, path) in candidates.iter().enumerate() {
            let route = route(repo, &self.base, path)?;
            if !route.is_empty() {
                self.files.extend(route);
                self.shadows.extend(candidates[..index].iter().cloned());
                break;
            }
        }
        Ok(())
    }

    /// Protects the entry in the nearest `package.json`, and returns what that entry runs in turn.
    fn protect_entry(&mut self, repo: &Repo, directory: &str, name: &str) -> Result<Vec<Run>> {
        for directory in std::iter::successors(Some(directory.to_owned()), |below| resolve(below, "..")) {
            let Some(path) = resolve(&directory, "package.json") else { break };
            let Some(scripts) = scripts(repo, &self.base, &path)? else { continue };
            let prefix = name.ends_with('*').then(|| name.trim_end_matches('*'));
            let called =
                scripts.keys().filter(|key| prefix.map_or(*key == name, |prefix| key.starts_with(prefix)));
            let mut further = Vec::new();
            // The hooks are protected even where they are absent, since a new one would run too.
            for entry in called.flat_map(|name| [format!("pre{name}"), name.clone(), format!("post{name}")]) {
                let line = scripts.get(&entry).and_then(Value::as_str).unwrap_or_default();
                if self.entries.entry(path.clone()).or_default().insert(entry) {
                    further.extend(runs(&directory, line));
                }
            }
            return Ok(further);
        }
        Ok(Vec::new())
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
        let mut inspection = Inspection::default();
        for change in changes {
            let path = change.path;
            let is_script = self.files.contains(&path) || self.shadows.contains(&path);
            if is_script || self.globs.matches(&path) || self.changes_entry(repo, against, commit, &path)? {
                inspection.protected.push(path.clone());
            }
            match change.kind {
                ChangeKind::Deleted if is_test(&path) => inspection.tests.push(format!("deleted {path}")),
                ChangeKind::Modified if is_test(&path) => inspection.tests.push(format!("modified {path}")),
                _ => {}
            }
            if !contested.contains(&path) {
                inspection.changes.push(path);
            }
        }
        Ok(inspection)
    }

    /// Whether `commit` gives a protected entry in `path` a value that it did not inherit.
    fn changes_entry(&self, repo: &Repo, against: &[Oid], commit: &Oid, path: &str) -> Result<bool> {
        let Some(names) = self.entries.get(path) else { return Ok(false) };
        let mut inherited = Vec::new();
        for other in against {
            inherited.push(scripts(repo, other, path)?.unwrap_or_default());
            // A tip that has moved on may hold a permitted change that the commit has not seen yet.
            if !repo.is_ancestor(other, commit)? {
                inherited.push(scripts(repo, &self.base, path)?.unwrap_or_default());
            }
        }
        let now = scripts(repo, commit, path)?.unwrap_or_default();
        Ok(names.iter().any(|name| inherited.iter().all(|before| before.get(name) != now.get(name))))
    }
}

/// The links that lead from `path` to a file, and that file. Changing any of them changes what is run.
///
/// Git stores a link as a file that holds its target, with no line break. A script that holds only a path runs
/// that path too, so the two need not be told apart.
fn route(repo: &Repo, commit: &Oid, path: &str) -> Result<Vec<String>> {
    let (mut route, mut next) = (Vec::new(), Some(path.to_owned()));
    while let Some(path) = next.take().filter(|_| route.len() < MOST_LINKS) {
        for end in path.match_indices('/').map(|(at, _)| at).chain([path.len()]) {
            let (file, rest) = path.split_at(end);
            let Some(contents) = repo.read_file(commit, file)? else { continue };
            route.push(file.to_owned());
            let is_target = |text: &String| text.len() < LONGEST_TARGET && !text.contains(['\n', '\0']);
            let target = String::from_utf8(contents).ok().filter(is_target);
            next = target.and_then(|target| resolve(&resolve(file, "..")?, &(target + rest)));
            break;
        }
    }
    Ok(route)
}

/// The `scripts` of a `package.json`, or `None` without that file. A broken file has no entries.
fn scripts(repo: &Repo, commit: &Oid, path: &str) -> Result<Option<Map<String, Value>>> {
    Ok(repo.read_file(commit, path)?.map(|bytes| {
        let package: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).unwrap_or_default();
        package["scripts"].as_object().cloned().unwrap_or_default()
    }))
}
