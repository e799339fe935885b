//! The hooks and settings that a set-up installed. It does not run for every job, but each job's git directory is new.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::config::config_line;
use super::files;
use super::git_dir::GitDir;
use super::record::CONFIG;
use super::slot::Worktree;
use crate::disk;

impl Worktree {
    /// Notes them, just after a set-up.
    pub fn note_installed(&self) -> Result<()> {
        let (noted, config) = (self.installed(), self.git_dir.0.join("config"));
        disk::remove_all(&noted.0)?;
        if files::is_dir(&self.git_dir.0.join("hooks")) {
            noted.copy(&self.git_dir.0, "hooks")?;
        }
        if files::is_file(&config) && fs::read(&config)? != self.record.read(CONFIG)? {
            let settings = |file: &Path| self.repo.settings_in(file).unwrap_or_default();
            let given = settings(&self.record.file(CONFIG));
            let added = settings(&config).into_iter().filter(|setting| !given.contains(setting));
            noted.write("config", added.map(|(key, value)| config_line(&key, &value)).collect::<String>())?;
        }
        Ok(())
    }

    /// Gives them to a job that has just been prepared, and whose set-up need not run.
    pub fn reinstall(&self) -> Result<()> {
        self.git_dir.copy(&self.installed().0, "hooks")?;
        match fs::read(self.installed().0.join("config")) {
            Ok(added) => self.git_dir.write("config", [self.record.read(CONFIG)?, added].concat()),
            Err(_) => Ok(()),
        }
    }

    fn installed(&self) -> GitDir {
        GitDir(self.record.dir.join("installed"))
    }
}
