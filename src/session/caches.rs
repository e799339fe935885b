//! Where build tools keep what they download and build.
//!
//! Sandboxed jobs never write the user's own caches, whose contents the user later runs unconfined. Each pool of slots
//! has its own, so that nothing a worker leaves in one reaches a verifier or a check. All start as copies of what the
//! base's set-up and checks left, which no agent has had a hand in.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, thread};

use walkdir::WalkDir;

use super::cache_home::{self, BASE_DIRS, CARGO_CONFIGS, users_cargo_home};
use super::credentials::expand;
use super::job::ActiveJob;
use super::mise;
use crate::ecosystem;
use crate::job::{JobSpec, Pool};

const WRITABLE: &str = "packages";
const CARGO_HOME: &str = "cargo";
/// Has a file for each job that has used the pool's caches.
const USERS: &str = "jobs";
/// The variables that move cargo's build output, with their keys under `[build]`.
const CARGO_OUTPUTS: [(&str, &str); 3] = [
    ("CARGO_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "build-dir"),
];

pub struct PackageCaches {
    dir: PathBuf,
    /// The one directory that jobs may write.
    pub writable: PathBuf,
}

impl PackageCaches {
    pub fn of(spec: &JobSpec) -> Self {
        let dir = match spec.empty_cache {
            true => spec.home.scratch(&spec.name).join("caches"),
            false => pool_dir(spec, spec.slot.pool.of_caches()),
        };
        Self { writable: dir.join(WRITABLE), dir }
    }

    /// Several keepers may do this at once.
    pub fn create(&self, job: &ActiveJob) -> io::Result<()> {
        if !self.dir.exists() {
            make_whole(&self.dir, |new| {
                cache_home::furnish(&new.join(WRITABLE), &job.spec.confinement)?;
                cache_home::furnish_cargo(&new.join(CARGO_HOME), WRITABLE, &job.path)?;
                Ok(true)
            })?;
        }
        fs::create_dir_all(self.dir.join(USERS))?;
        File::create(self.dir.join(USERS).join(&job.spec.name)).map(drop)
    }
}

fn pool_dir(spec: &JobSpec, pool: Pool) -> PathBuf {
    spec.home.0.join("caches").join(format!("{pool:?}").to_lowercase())
}

/// Has a directory filled elsewhere, and moves it to `dir` if `fill` says so and no other keeper was quicker.
fn make_whole(dir: &Path, fill: impl FnOnce(&Path) -> io::Result<bool>) -> io::Result<()> {
    fs::create_dir_all(dir.with_file_name(""))?;
    let new = tempfile::tempdir_in(dir.with_file_name(""))?;
    match fill(new.path())?.then(|| fs::rename(new.path(), dir)) {
        Some(Err(error)) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error),
        _ => Ok(()),
    }
}

/// After checks of the base, gives a copy of their caches to each pool that has none yet, provided that no other job
/// has used them. A pool that gets none downloads for itself, so a failure is not reported.
pub fn share(job: &ActiveJob) {
    let (spec, own) = (job.spec, pool_dir(job.spec, job.spec.slot.pool));
    let is_untouched = || fs::read_dir(own.join(USERS)).is_ok_and(|users| users.count() == 1);
    if spec.empty_cache || spec.base.as_ref() != Some(&spec.commit) || spec.merge.is_some() || !is_untouched()
    {
        return;
    }
    let others = [Pool::Work, Pool::Verify, Pool::Check].map(|pool| pool_dir(spec, pool));
    thread::scope(|scope| {
        for other in others.iter().filter(|dir| !dir.exists()) {
            scope.spawn(|| make_whole(other, |new| copy(&own, new, other).map(|()| is_untouched())));
        }
    });
}

/// Copies a pool's directory into `new`, which will be moved to `place`. A hard link would let a worker edit a check's
/// file, but a file system that can share the blocks of a copy does so.
fn copy(from: &Path, new: &Path, place: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let to = new.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(to)?;
        } else if entry.file_type().is_symlink() {
            let target = fs::read_link(entry.path())?;
            symlink(target.strip_prefix(from).map_or(target.clone(), |inside| place.join(inside)), to)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &to)?;
            // Some tools check a file again if its time has changed.
            File::open(to)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

/// What a job's commands need to find its caches. No CLI gets these: it may be outside the sandbox, and run what it finds.
pub fn variables(job: &ActiveJob, inherited: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let (spec, mut variables) = (job.spec, BTreeMap::from(mise::for_commands(&job.path)));
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let before = |name: &str| inherited(name).unwrap_or_default();
    if !spec.confinement.sandbox && !spec.empty_cache {
        return variables;
    }
    let PackageCaches { dir, writable } = PackageCaches::of(spec);
    let mut set = |name: &str, value: String| {
        // npm reads its variables in either case.
        variables.extend(inherited(&name.to_uppercase()).map(|_| (name.to_uppercase(), value.clone())));
        variables.insert(name.to_owned(), value);
    };
    let opened: Vec<_> = spec.confinement.writable.iter().map(|path| expand(path)).collect();
    // `~` is opened for other reasons than to share every cache.
    let is_shared = |theirs: &Path| {
        let is_near = |open: &PathBuf| open.starts_with(theirs) || theirs.starts_with(open);
        !spec.empty_cache && opened.iter().any(|open| is_near(open) && !expand("~").starts_with(open))
    };
    for (name, usual) in BASE_DIRS {
        if spec.empty_cache || !opened.contains(&cache_home::persons_base_dir(name, usual)) {
            set(name, text(&writable.join(usual)));
        }
    }
    let if_set = ["YARN_CACHE_FOLDER"].iter().filter(|name| inherited(name).is_some());
    for name in ecosystem::listed(|it| it.caches).chain(if_set) {
        set(name, text(&writable.join(name.to_lowercase())));
    }
    for relocation in ecosystem::listed(|it| it.relocations) {
        let (theirs, own) = (cache_home::persons_dir(relocation), writable.join(relocation.usual));
        let value_of = |name: &str| match name {
            "own" => text(&own),
            "usual" => text(&theirs),
            name => before(name),
        };
        for (name, template) in relocation.variables.iter().filter(|_| !is_shared(&theirs)) {
            let pieces = template.split(['{', '}']).enumerate();
            let value: String =
                pieces.map(|(at, it)| if at % 2 == 1 { value_of(it) } else { it.into() }).collect();
            set(name, value.trim_start().to_owned());
        }
    }
    set("CARGO_HOME", text(&dir.join(CARGO_HOME)));
    // Go otherwise makes its cache read-only, and nobody could remove it.
    set("GOFLAGS", format!("-modcacherw {}", before("GOFLAGS")).trim().to_owned());
    variables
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
