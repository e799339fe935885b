//! Which untracked paths are generated, and so stay out of commits; and which are caches, and stay in a slot.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet};

use super::files::is_dir;
use crate::ecosystem::{self, Ecosystem};

/// Python checks bytecode against whole seconds and sizes, so it may take another commit's for current.
const BYTECODE: &str = "__pycache__";

/// A test's data may look like anything.
const FIXTURES: [&str; 5] = ["fixtures", "__fixtures__", "testdata", "test_data", "test-data"];

pub struct Caches<'a> {
    root: &'a Path,
    declared: GlobSet,
    /// The declared patterns that name a place, such as `build/cache`.
    anchored: Vec<PathBuf>,
}

impl<'a> Caches<'a> {
    /// As in `.gitignore`, a declared pattern with no slash inside it matches at any depth.
    pub fn new(root: &'a Path, declared: &[String]) -> Result<Caches<'a>> {
        let mut set = GlobSet::builder();
        let mut anchored = Vec::new();
        for pattern in declared {
            let name = pattern.trim_end_matches("/**").trim_end_matches('/');
            let place = name.contains('/').then(|| name.trim_start_matches("./").trim_start_matches('/'));
            anchored.extend(place.map(PathBuf::from));
            let glob = place.map_or_else(|| format!("**/{name}"), String::from);
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            set.add(glob.with_context(|| format!("the cache {pattern:?} is not a valid pattern"))?);
        }
        Ok(Caches { root, declared: set.build()?, anchored })
    }

    /// Whether a tool surely made this path, from the top of the worktree. The caller knows that nothing in it is tracked.
    pub fn is_generated(&self, path: &Path) -> bool {
        let (full, name) = (self.root.join(path), path.file_name().unwrap_or_default().to_string_lossy());
        let is_output = |it: &Ecosystem| {
            it.outputs.contains(&&*name) && it.manifests.iter().any(|name| full.with_file_name(name).exists())
        };
        // Further down, tests of tools keep a `node_modules` among their fixtures.
        let by_name = || {
            path == Path::new("node_modules")
                || ecosystem::all().any(|it| it.generated.contains(&&*name) || is_output(it))
        };
        let is_tagged = || ecosystem::listed(|it| it.tags).any(|tag| full.join(tag).exists());
        let is_fixture = || FIXTURES.iter().any(|name| path.iter().any(|part| part == *name));
        self.declared.is_match(path)
            || match is_dir(&full) {
                true => by_name() || is_tagged() && !is_fixture(),
                false => name.ends_with(".pyc") && !is_fixture(),
            }
    }

    /// Whether it is generated, or has a name that makes it a cache if git ignores it.
    pub fn is_cache(&self, path: &Path) -> bool {
        let is_likely = path == Path::new("target") || path.ends_with("node_modules");
        self.is_generated(path) || (is_likely && is_dir(&self.root.join(path)))
    }

    /// Whether an install made this ignored path.
    pub fn holds_dependencies(&self, path: &Path) -> bool {
        ecosystem::listed(|it| it.dependencies).any(|name| path.ends_with(name))
            && is_dir(&self.root.join(path))
    }

    /// Whether a declared cache is further down, so that this untracked directory cannot be deleted whole.
    pub fn may_be_under(&self, dir: &Path) -> bool {
        self.anchored.iter().any(|cache| cache.starts_with(dir))
    }

    pub fn outlives_tenant(&self, path: &Path) -> bool {
        !path.ends_with(BYTECODE) && path.extension().is_none_or(|end| end != "pyc") && self.is_cache(path)
    }
}
