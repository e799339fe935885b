//! Search paths that lead into the person's checkout, turned toward the job's worktree. Otherwise a check would test
//! their files, and pass whatever a task had done to its own.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::job::ActiveJob;
use crate::{disk, text};

/// These list directories of code, as those do that are named like `PYTHONPATH`.
const LISTS: &[&str] = &[
    "DYLD_LIBRARY_PATH",
    "GEM_PATH",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PERL5LIB",
    "PKG_CONFIG_PATH",
    "RUBYLIB",
];
/// Each of these names one place in a project.
const PLACES: &[&str] = &["BUNDLE_GEMFILE", "GOWORK", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT"];
/// A project that can be installed editable has one of these.
const PYTHON_PROJECTS: &[&str] = &["pyproject.toml", "setup.cfg", "setup.py"];

/// These are long, and only `npm link` leaves a link to a project in them.
const SYSTEM_DIRS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// A link would not do, as the shell passes over one whose target is missing.
const RUN_TWIN: &str = r#"[ -e "$twin" ] || echo "orchestrate: ${0##*/} on your PATH is a link into your checkout, and this \
worktree lacks that file. If git ignores it, have \`setup\` make it, or list it in \`copy\`." >&2
exec "$twin" "$@"
"#;

pub struct CheckoutPaths {
    checkout: PathBuf,
    worktree: PathBuf,
}

impl CheckoutPaths {
    /// In a repository that holds the home directory, a path's being in it says nothing.
    pub fn of(job: &ActiveJob) -> Option<Self> {
        let checkout = job.spec.checkout.as_ref()?.canonicalize().ok()?;
        let holds_home = env::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .is_some_and(|home| home.starts_with(&checkout));
        (!holds_home).then(|| Self { checkout, worktree: job.path.clone() })
    }

    /// The worktree's twin of a path in the checkout.
    fn twin(&self, path: &Path) -> Option<PathBuf> {
        let real = path.is_absolute().then(|| path.canonicalize().unwrap_or_else(|_| path.to_owned()))?;
        Some(self.worktree.join(real.strip_prefix(&self.checkout).ok()?).components().collect())
    }

    /// The twin of what a link from elsewhere leads to.
    fn linked_twin(&self, link: &Path) -> Option<PathBuf> {
        self.twin(link).filter(|_| !self.is_tool(link) && !link.starts_with(&self.checkout))
    }

    /// Whether a path in the checkout is that of installed tools, which a job needs and its worktree may lack: a
    /// Python environment, or a hidden directory such as `.direnv`.
    fn is_tool(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut dirs =
            real.ancestors().take_while(|dir| dir.starts_with(&self.checkout) && *dir != self.checkout);
        dirs.any(|dir| {
            dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") && name != ".bin")
                || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| dir.join(mark).exists())
        })
    }

    /// A search path in which each twin stands ahead of its tool, or in the place of anything else.
    pub fn redirect(&self, dirs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let both = |dir: PathBuf| {
            let twin = self.twin(&dir);
            let stays = twin.is_none() || self.is_tool(&dir);
            twin.into_iter().chain(stays.then_some(dir))
        };
        dirs.into_iter().flat_map(both).collect()
    }

    /// A `PATH` on which each link to a program in the checkout has one ahead of it that runs the worktree's.
    pub fn relink(&self, dirs: Vec<PathBuf>, scratch: &Path) -> Result<Vec<PathBuf>> {
        let is_node = self.worktree.join("package.json").exists();
        let mut path = Vec::new();
        for (index, dir) in dirs.into_iter().enumerate() {
            let own = scratch.join(format!("linked-{index}"));
            let is_searched = is_node || !SYSTEM_DIRS.iter().any(|system| dir == Path::new(system));
            let entries = is_searched.then(|| fs::read_dir(&dir)).into_iter().flatten().flatten().flatten();
            for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
                let (program, link) = (own.join(link.file_name()), link.path());
                if let Some(twin) = self.linked_twin(&link) {
                    disk::replace(
                        &program,
                        format!("#!/bin/sh\ntwin={}\n{RUN_TWIN}", text::shell_path(twin)),
                    )?;
                    fs::set_permissions(program, fs::Permissions::from_mode(0o755))?;
                }
            }
            path.extend(own.exists().then_some(own).into_iter().chain([dir]));
        }
        Ok(path)
    }

    /// A `NODE_PATH` on which each directory that links to a package in the checkout is replaced by one that links to
    /// the worktree's. To put that ahead would not do, as Node goes on to the next where the worktree has none.
    pub fn relink_packages(&self, node_path: &str, scratch: &Path) -> Result<OsString> {
        let mut dirs = Vec::from_iter(env::split_paths(node_path));
        for (index, dir) in dirs.iter_mut().enumerate().filter(|(_, dir)| dir.is_absolute()) {
            let (own, packages) = (scratch.join(format!("packages-{index}")), node_packages(dir));
            if !own.exists() && packages.iter().any(|package| self.linked_twin(package).is_some()) {
                for package in packages {
                    let link = own.join(package.strip_prefix(&dir)?);
                    fs::create_dir_all(link.parent().unwrap_or(&own))?;
                    symlink(self.linked_twin(&package).unwrap_or(package), link)?;
                }
            }
            if own.exists() {
                *dir = own;
            }
        }
        Ok(env::join_paths(dirs)?)
    }

    /// The new value of a variable other than `PATH`, if it needs one.
    pub fn variable(&self, name: &str, value: &OsStr) -> Option<OsString> {
        if PLACES.contains(&name) {
            return self.twin(value.as_ref()).map(OsString::from);
        }
        let is_list =
            LISTS.contains(&name) || (name.ends_with("PATH") && !name.contains('_') && name != "PATH");
        let dirs: Vec<_> = is_list.then(|| env::split_paths(value).collect())?;
        let redirected = self.redirect(dirs.clone());
        (redirected != dirs).then(|| env::join_paths(redirected).ok())?
    }

    /// A directory for the front of `PYTHONPATH` that undoes an install of the checkout, if the project could have one.
    pub fn for_python(&self, job: &ActiveJob) -> Result<Option<PathBuf>> {
        let is_activated = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().any(|name| env::var_os(name).is_some());
        if !is_activated && job.worktree.tracked(PYTHON_PROJECTS)?.is_empty() {
            return Ok(None);
        }
        let dir = job.scratch.path.join("python");
        if !dir.exists() {
            fs::create_dir(&dir)?;
            fs::write(dir.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
            symlink(&self.checkout, dir.join("checkout"))?;
            symlink(&self.worktree, dir.join("worktree"))?;
        }
        Ok(Some(dir))
    }
}

/// The packages in a directory like `node_modules`, where those of a scope are one level deeper.
fn node_packages(dir: &Path) -> Vec<PathBuf> {
    let list = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_scope =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    list(dir).flat_map(|path| if is_scope(&path) { list(&path).collect() } else { vec![path] }).collect()
}
