//! Where build tools keep what they download and build.
//!
//! Sandboxed jobs never write the user's own caches, whose contents the user later runs unconfined. Each
//! pool of slots has its own, so that nothing a worker leaves in one reaches a verifier or a check.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::job::JobSpec;

/// Each of these names a directory of its own in the pool's cache.
const VARIABLES: &[&str] = &[
    "BUN_INSTALL_CACHE_DIR",
    "CCACHE_DIR",
    "COMPOSER_CACHE_DIR",
    "COREPACK_HOME",
    "DENO_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "NUGET_PACKAGES",
    "PIP_CACHE_DIR",
    "PNPM_HOME",
    "POETRY_CACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
    "YARN_GLOBAL_FOLDER",
    "ZIG_GLOBAL_CACHE_DIR",
    "npm_config_cache",
    "npm_package_config_node_gyp_devdir",
];
const CARGO_CONFIGS: [&str; 2] = ["config", "config.toml"];
/// The variables that move cargo's build output, with their keys under `[build]`.
const CARGO_OUTPUTS: [(&str, &str); 3] = [
    ("CARGO_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "build-dir"),
];

pub struct PackageCaches {
    /// The one directory that jobs may write.
    pub writable: PathBuf,
    /// Cargo keeps programs, config, locks and downloads side by side, so its home is a directory of links.
    cargo_home: PathBuf,
}

impl PackageCaches {
    pub fn of(spec: &JobSpec) -> Self {
        let pool = match spec.empty_cache {
            true => spec.home.scratch(&spec.name).join("caches"),
            false => spec.home.0.join("caches").join(format!("{:?}", spec.slot.pool).to_lowercase()),
        };
        Self { writable: pool.join("packages"), cargo_home: pool.join("cargo") }
    }

    /// Several keepers may do this at once.
    pub fn create(&self, worktree: &Path) -> io::Result<()> {
        if self.cargo_home.exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.writable)?;
        let links = tempfile::tempdir_in(self.cargo_home.with_file_name(""))?;
        for name in ["registry", "git"] {
            fs::create_dir_all(self.writable.join(name))?;
        }
        for name in ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"] {
            symlink(self.writable.join(name), links.path().join(name))?;
        }
        let own = users_cargo_home();
        // Cargo finds a config above the worktree by itself, and would apply a second copy twice.
        let found_anyway = worktree.ancestors().any(|dir| dir.join(".cargo") == own);
        for name in CARGO_CONFIGS.iter().filter(|_| !found_anyway).chain(&["bin", "credentials.toml"]) {
            symlink(own.join(name), links.path().join(name))?;
        }
        match fs::rename(links.path(), &self.cargo_home) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            renamed => renamed,
        }
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let own = |name: &'static str| (name, self.writable.join(name.to_lowercase()).into());
        // Go otherwise makes its cache read-only, and nobody could remove it.
        let go_flags = format!("-modcacherw {}", env::var("GOFLAGS").unwrap_or_default());
        let special = [("CARGO_HOME", self.cargo_home.clone().into()), ("GOFLAGS", go_flags.trim().into())];
        VARIABLES.iter().copied().map(own).chain(special).collect()
    }
}

pub fn users_cargo_home() -> PathBuf {
    env::var_os("CARGO_HOME")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".cargo"), PathBuf::from)
}

/// The variables to point at the worktree's `target`, because worktrees would otherwise share one directory
/// and run each other's code.
pub fn shared_cargo_outputs(worktree: &Path) -> Vec<&'static str> {
    let dirs = worktree.ancestors().map(|dir| dir.join(".cargo")).chain([users_cargo_home()]);
    let files = dirs.flat_map(|dir| CARGO_CONFIGS.map(|name| dir.join(name))).filter(|file| file.is_file());
    let configs: Vec<(PathBuf, toml::Table)> =
        files.filter_map(|file| Some((file.clone(), fs::read_to_string(file).ok()?.parse().ok()?))).collect();
    let leaves_worktree = |key: &str| {
        configs.iter().any(|(file, config)| {
            let value = config.get("build").and_then(|build| build.get(key)?.as_str());
            value.is_some_and(|dir| {
                !file.starts_with(worktree) || dir.starts_with(['/', '{']) || dir.contains("..")
            })
        })
    };
    let shared =
        CARGO_OUTPUTS.iter().filter(|(name, key)| env::var_os(name).is_some() || leaves_worktree(key));
    shared.map(|(name, _)| *name).collect()
}
