//! The paths that a task may change.

use super::glob::{Globs, alternatives, names};
use super::types::TaskSpec;
use crate::ecosystem;

/// The paths that a task may change.
#[derive(Clone, Debug)]
pub struct Lane {
    allowed: Globs,
    forbidden: Globs,
    /// Where no manifest is supposed. A name with a dot in it, such as `notes.txt`, is taken for a file's.
    no_manifests: Globs,
}

impl Lane {
    /// Without `pathsAllowed` the lane holds everything. It always holds `shared`, unless that is forbidden.
    pub fn new(spec: &TaskSpec, shared: &[String]) -> Self {
        let everything = spec.paths_allowed.is_empty().then_some("**");
        let allowed = spec.paths_allowed.iter().chain(shared).map(String::as_str).chain(everything);
        let no_manifests = spec.paths_forbidden.iter().map(String::as_str).chain(["**/*.*/**"]);
        Self {
            allowed: Globs::new(allowed),
            forbidden: Globs::new(&spec.paths_forbidden),
            no_manifests: Globs::new(no_manifests),
        }
    }

    /// Whether a change to `path` is out of the lane, as far as the path alone can tell.
    ///
    /// A workspace's lockfile is in the lane if a directory of the lane could hold one of its manifests.
    pub fn refuses(&self, path: &str) -> bool {
        !self.admits(path, |directory, manifest| {
            let escape = |c| (c != '/').then_some('\\').into_iter().chain([c]);
            let directory: String = directory.chars().flat_map(escape).collect();
            self.allowed.meets(&Globs::new([format!("{directory}**/{manifest}")]), &self.no_manifests)
        })
    }

    /// Those of a commit's `changes` that are out of the lane.
    ///
    /// A workspace's lockfile is in the lane if one of its manifests in the lane changed with it.
    pub fn strays<'a>(&self, changes: &'a [String]) -> Vec<&'a str> {
        let changed_below = |directory: &str, manifest: &str| {
            let mut manifests = changes.iter().filter(|path| ecosystem::is_named(path, manifest));
            manifests.any(|path| path.starts_with(directory) && self.holds(path))
        };
        changes.iter().map(String::as_str).filter(|path| !self.admits(path, changed_below)).collect()
    }

    fn holds(&self, path: &str) -> bool {
        self.allowed.matches(path) && !self.forbidden.matches(path)
    }

    /// Whether the lane holds `path`, or `path` is the lockfile of a manifest beside it or below it that it holds.
    fn admits(&self, path: &str, holds_below: impl Fn(&str, &str) -> bool) -> bool {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let is_held = |manifest: &&str| {
            self.holds(&format!("{directory}{manifest}")) || holds_below(directory, manifest)
        };
        !self.forbidden.matches(path)
            && (self.allowed.matches(path) || ecosystem::manifests_of(name).iter().any(is_held))
    }
}

/// The paths that `pathsAllowed` spells out. A glob among them is the name of no file.
pub fn exact_paths(spec: &TaskSpec) -> Vec<String> {
    let patterns = spec.paths_allowed.iter().flat_map(|pattern| alternatives(pattern).unwrap_or_default());
    patterns.map(|pattern| names(&pattern).collect::<Vec<_>>().join("/")).collect()
}

/// Whether `pathsAllowed` names that very file, and not just a directory or glob that covers it.
pub fn names_exactly(spec: &TaskSpec, path: &str) -> bool {
    exact_paths(spec).iter().any(|exact| exact == path)
}
