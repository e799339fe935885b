//! Which untracked paths are build caches: they stay in a slot, and out of commits.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet};

/// Names that mean a cache wherever they are.
const WELL_KNOWN: &[&str] = &[
    "node_modules",
    ".venv",
    ".tox",
    ".nox",
    ".gradle",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".turbo",
    ".parcel-cache",
    ".zig-cache",
    BYTECODE,
];

/// Python checks bytecode against whole seconds and sizes, so it may take another commit's for current.
const BYTECODE: &str = "__pycache__";

/// The files beside which `target` is build output. Anywhere else below the top it may be source.
const BUILDS_INTO_TARGET: [&str; 3] = ["Cargo.toml", "pom.xml", "build.sbt"];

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

    /// Whether this path, from the top of the worktree, is a cache. The caller knows that nothing in it is tracked.
    pub fn is_cache(&self, path: &Path) -> bool {
        let full = self.root.join(path);
        let well_known = match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            "target" => {
                path == Path::new("target")
                    || full.join("CACHEDIR.TAG").exists()
                    || BUILDS_INTO_TARGET.iter().any(|manifest| full.with_file_name(manifest).exists())
            }
            "venv" | "env" | ".env" => full.join("pyvenv.cfg").exists(),
            name => WELL_KNOWN.contains(&name),
        };
        self.declared.is_match(path) || (well_known && super::files::is_dir(&full))
    }

    /// Whether a declared cache is further down, so that this untracked directory cannot be deleted whole.
    pub fn may_be_under(&self, dir: &Path) -> bool {
        self.anchored.iter().any(|cache| cache.starts_with(dir))
    }

    pub fn outlives_tenant(&self, path: &Path) -> bool {
        !path.ends_with(BYTECODE) && self.is_cache(path)
    }
}
