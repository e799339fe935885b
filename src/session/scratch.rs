//! The directories that exist only while a job runs. A session can write only its outbox and `tmp`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::disk;
use crate::job::{JobDir, JobSpec};

const TMP_PREFIX: &str = "orchestrate-";
/// A socket's whole path has about 100 bytes, and tools put theirs a directory or two below `TMPDIR`.
const LONGEST_TMP_PARENT: usize = 24;

pub struct Scratch {
    pub path: PathBuf,
    pub outbox: PathBuf,
    reports: PathBuf,
}

impl Scratch {
    pub fn of(spec: &JobSpec) -> Self {
        let (home, name) = (&spec.home, &spec.name);
        Self { path: home.scratch(name), outbox: home.outbox(name), reports: home.reports(name) }
    }

    /// Programs that go first on the job's `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.path.join("bin")
    }

    /// The job's `TMPDIR`. It needs a short path, so the scratch directory holds only a link to it.
    pub fn tmp(&self) -> Result<PathBuf> {
        Ok(fs::read_link(self.path.join("tmp"))?)
    }

    pub fn create(&self, dir: &JobDir) -> Result<()> {
        self.remove();
        self.furnish(dir).with_context(|| format!("cannot prepare {}", self.path.display()))
    }

    fn furnish(&self, dir: &JobDir) -> Result<()> {
        for path in [&self.outbox, &self.reports, &self.bin()] {
            fs::create_dir_all(path)?;
        }
        symlink(this_program(), self.bin().join("orchestrate"))?;
        let usual = std::env::temp_dir();
        let fits = usual.is_absolute() && usual.is_dir() && usual.as_os_str().len() <= LONGEST_TMP_PARENT;
        let mut private = tempfile::Builder::new();
        private.prefix(TMP_PREFIX).permissions(fs::Permissions::from_mode(0o700));
        let tmp = private.tempdir_in(if fits { &usual } else { Path::new("/tmp") })?;
        symlink(tmp.keep(), self.path.join("tmp"))?;
        for entry in WalkDir::new(dir.reports()).min_depth(1).into_iter().flatten() {
            let copy = self.reports.join(entry.path().strip_prefix(dir.reports())?);
            if entry.file_type().is_dir() {
                fs::create_dir(copy)?;
            } else {
                fs::copy(entry.path(), copy)?;
            }
        }
        Ok(())
    }

    pub fn remove(&self) {
        for path in self.own_tmp().iter().chain([&self.path]) {
            let _ = disk::remove_all(path);
        }
    }

    pub fn empty_tmp(&self) {
        let tmp = self.own_tmp().filter(|tmp| !tmp.is_symlink());
        for entry in tmp.iter().flat_map(fs::read_dir).flatten().flatten() {
            let _ = disk::remove_all(&entry.path());
        }
    }

    /// Without a sandbox, a session could have pointed the link at anything.
    fn own_tmp(&self) -> Option<PathBuf> {
        let tmp = self.tmp().ok()?;
        (tmp.file_name()?.to_str()?.strip_prefix(TMP_PREFIX)?.len() == 6).then_some(tmp)
    }
}

/// After an upgrade has replaced the binary under a live run, the one on `PATH` takes over.
pub fn this_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "orchestrate".into())
}
