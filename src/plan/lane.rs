//! The paths that a task may change.

use super::glob::{Globs, alternatives, names};
use super::types::TaskSpec;

/// Lockfiles, each with a manifest that it is generated from.
const LOCKFILES: &[(&str, &str)] = &[
    ("Cargo.lock", "Cargo.toml"),
    ("package-lock.json", "package.json"),
    ("npm-shrinkwrap.json", "package.json"),
    ("pnpm-lock.yaml", "package.json"),
    ("yarn.lock", "package.json"),
    ("bun.lock", "package.json"),
    ("bun.lockb", "package.json"),
    ("deno.lock", "deno.json"),
    ("uv.lock", "pyproject.toml"),
    ("poetry.lock", "pyproject.toml"),
    ("pdm.lock", "pyproject.toml"),
    ("Pipfile.lock", "Pipfile"),
    ("go.sum", "go.mod"),
    ("go.work.sum", "go.mod"),
    ("Gemfile.lock", "Gemfile"),
    ("composer.lock", "composer.json"),
    ("mix.lock", "mix.exs"),
    ("pubspec.lock", "pubspec.yaml"),
    ("Package.resolved", "Package.swift"),
    ("Podfile.lock", "Podfile"),
    ("flake.lock", "flake.nix"),
];

/// The paths that a task may change.
#[derive(Clone, Debug)]
pub struct Lane {
    allowed: Globs,
    forbidden: Globs,
}

impl Lane {
    /// Without `pathsAllowed` the lane holds everything. It always holds `shared`, unless that is forbidden.
    pub fn new(spec: &TaskSpec, shared: &[String]) -> Self {
        let everything = spec.paths_allowed.is_empty().then_some("**");
        let allowed = spec.paths_allowed.iter().chain(shared).map(String::as_str).chain(everything);
        Self { allowed: Globs::new(allowed), forbidden: Globs::new(&spec.paths_forbidden) }
    }

    /// Whether a change to `path` is out of the lane, whatever else changed with it.
    ///
    /// A lockfile is in the lane if a manifest beside it or below it could be, as in a workspace.
    pub fn refuses(&self, path: &str) -> bool {
        let could_hold = |(directory, manifest): (&str, &str)| {
            let directory: String =
                directory.chars().flat_map(|c| (c != '/').then_some('\\').into_iter().chain([c])).collect();
            self.allowed.meets(&Globs::new([format!("{directory}**/{manifest}")]), &self.forbidden)
        };
        self.forbidden.matches(path)
            || !(self.allowed.matches(path) || manifest_of(path).is_some_and(could_hold))
    }

    /// Those of a commit's `changes` that are out of the lane.
    ///
    /// Any directory could hold a manifest, so this is stricter than [`Lane::refuses`] about a workspace's
    /// lockfile: a manifest in the lane must have changed with it.
    pub fn strays<'a>(&self, changes: &'a [String]) -> Vec<&'a str> {
        let holds = |path: &str| self.allowed.matches(path) && !self.forbidden.matches(path);
        let has_manifest = |(directory, manifest): (&str, &str)| {
            let is_member =
                |path: &str| path.starts_with(directory) && path.rsplit('/').next() == Some(manifest);
            holds(&format!("{directory}{manifest}"))
                || changes.iter().any(|path| is_member(path) && holds(path))
        };
        let is_stray =
            |path: &&str| self.refuses(path) || !(holds(path) || manifest_of(path).is_some_and(has_manifest));
        changes.iter().map(String::as_str).filter(is_stray).collect()
    }
}

/// For a lockfile, its directory (empty, or ending with `/`) and the name of its manifest.
fn manifest_of(path: &str) -> Option<(&str, &'static str)> {
    let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    LOCKFILES.iter().find(|(lockfile, _)| *lockfile == name).map(|(_, manifest)| (directory, *manifest))
}

/// Whether `pathsAllowed` names that very file, and not just a directory or glob that covers it.
pub fn names_exactly(spec: &TaskSpec, path: &str) -> bool {
    let mut patterns =
        spec.paths_allowed.iter().flat_map(|pattern| alternatives(pattern).unwrap_or_default());
    patterns.any(|pattern| names(&pattern).eq(path.split('/')))
}
