//! The files of the commit from which protected paths are worked out. It is listed once, and little of it is read.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::manifest;
use super::shell::resolve;
use crate::git::{Blob, Oid, Repo};

/// Linux's own limit on the links in one path.
const MOST_LINKS: usize = 40;

#[derive(Debug)]
pub(super) struct Base {
    pub(super) commit: Oid,
    files: BTreeMap<String, Blob>,
    /// The links and manifests that have been read.
    contents: BTreeMap<String, Vec<u8>>,
}

impl Base {
    pub(super) fn list(repo: &Repo, commit: &Oid) -> Result<Self> {
        Ok(Self { commit: commit.clone(), files: repo.blobs(commit)?, contents: BTreeMap::new() })
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub(super) fn has_directory(&self, path: &str) -> bool {
        let inside = format!("{path}/");
        self.files.range(inside.clone()..).next().is_some_and(|(first, _)| first.starts_with(&inside))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Reads, with one process, those of the files that exist and have not been read.
    pub(super) fn read(&mut self, repo: &Repo, paths: &[String]) -> Result<()> {
        let unread = paths.iter().filter(|path| !self.contents.contains_key(*path));
        let (paths, blobs): (Vec<_>, Vec<_>) =
            unread.filter_map(|path| Some((path.clone(), self.files.get(path)?))).unzip();
        self.contents.extend(paths.into_iter().zip(repo.contents(&blobs)?));
        Ok(())
    }

    pub(super) fn manifest(&mut self, repo: &Repo, path: &str) -> Result<Value> {
        self.read(repo, &[path.to_owned()])?;
        Ok(manifest::parse(path, self.contents.get(path).map(Vec::as_slice)))
    }

    /// The links that lead from `path` to a file, and that file. Changing any of them changes what is run.
    pub(super) fn route(&mut self, repo: &Repo, path: &str) -> Result<Vec<String>> {
        let (mut route, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next.take().filter(|_| route.len() < MOST_LINKS) {
            let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
            let Some(end) = ends.find(|&end| self.has(&path[..end])) else { break };
            let (file, rest) = path.split_at(end);
            route.push(file.to_owned());
            if self.files[file].is_link {
                self.read(repo, &[file.to_owned()])?;
                let target = String::from_utf8_lossy(&self.contents[file]) + rest;
                next = resolve(file, "..").and_then(|directory| resolve(&directory, &target));
            }
        }
        Ok(route)
    }
}
