//! Keeping a worktree's protected files as its commit has them, whatever the set-up or an earlier check does.

use anyhow::Result;

use super::edits::{Version, version};
use super::job::ActiveJob;
use crate::gate::Guard;
use crate::git::Repo;
use crate::job::ChecksSpec;

pub struct ProtectedFiles(Vec<ProtectedFile>);

struct ProtectedFile {
    path: String,
    /// `None` if it must stay absent.
    version: Option<Version>,
}

impl ProtectedFiles {
    /// Looks at a worktree in which nothing has run yet. What was copied into it is the person's, and is let be.
    pub fn of(job: &ActiveJob, spec: &ChecksSpec) -> Result<Self> {
        let (repo, setup) = (Repo::open(&job.spec.git_dir), job.spec.workspace.setup.as_deref());
        let mut guard = Guard::new(&repo, &job.spec.commit, setup, &spec.protect)?;
        guard.extend(&repo, &job.spec.workspace.service_commands())?;
        guard.extend(&repo, &spec.commands)?;
        let files = guard.files().into_iter().filter_map(|(path, is_tracked)| {
            let version = version(&job.path.join(path));
            (is_tracked == version.is_some()).then(|| ProtectedFile { path: path.to_owned(), version })
        });
        Ok(Self(files.collect()))
    }

    /// Undoes every change to them, and gives the paths that had one.
    pub fn restore(&mut self, job: &ActiveJob) -> Result<Vec<String>> {
        let now = |file: &ProtectedFile| version(&job.path.join(&file.path));
        let changed: Vec<_> = self.0.iter_mut().filter(|file| now(file) != file.version).collect();
        if !changed.is_empty() {
            let paths = |tracked: bool| -> Vec<&str> {
                let files = changed.iter().filter(|file| file.version.is_some() == tracked);
                files.map(|file| file.path.as_str()).collect()
            };
            job.worktree.restore(&paths(true), &paths(false))?;
        }
        let note = |file: &mut ProtectedFile| {
            file.version = file.version.and(now(file));
            file.path.clone()
        };
        Ok(changed.into_iter().map(note).collect())
    }
}
