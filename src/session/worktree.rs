//! A job's worktree: filling it, and saving it. What git has to fetch from an agent's address runs in the job's sandbox.

use std::env;
use std::time::Duration;

use anyhow::Result;

use super::clock::Clock;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::siblings;
use crate::agent::Pulse;
use crate::git::{Repo, SaveAs, SlotOptions, Snapshot};
use crate::job::JobSpec;
use crate::text;

const FETCH_LIMIT: Duration = Duration::from_secs(20 * 60);
/// How much of a failed fetch's output is reported.
const TAIL: usize = 2000;

impl ActiveJob<'_> {
    /// Gives the job a worktree at its commit and an empty scratch directory. Says why if the commit cannot be checked
    /// out, which may be the fault of the work.
    pub fn prepare(&self) -> Result<Option<String>> {
        let JobSpec { commit, merge, workspace, checkout, fresh, .. } = self.spec;
        self.scratch.create(self.dir)?;
        if *fresh {
            // With the slot's record goes all memory of a set-up.
            self.worktree.remove()?;
        }
        if let Err(error) =
            self.with_options(|options| self.worktree.prepare(commit, merge.as_ref(), options))
        {
            return Ok(Some(format!("{error:#}")));
        }
        if let Some(checkout) = checkout {
            self.worktree.copy_ignored(checkout, &workspace.copy, *fresh)?;
            siblings::link(self)?;
        }
        Ok(None)
    }

    pub fn snapshot(&self, save: &SaveAs) -> Result<Snapshot> {
        self.with_options(|options| self.worktree.snapshot(save, options))
    }

    pub fn with_options<T>(&self, work: impl FnOnce(&SlotOptions) -> Result<T>) -> Result<T> {
        let JobSpec { slug, base, checkout, workspace, confinement, git_dir, .. } = self.spec;
        // The first release's specs name no base. What the person has checked out is theirs too.
        let base = match base {
            None => Repo::open(git_dir).resolve("HEAD")?.map(|head| head.commit),
            base => base.clone(),
        };
        work(&SlotOptions {
            slug,
            base: base.as_ref(),
            checkout: checkout.as_deref(),
            caches: &workspace.caches,
            may_push: confinement.granted.iter().any(|grant| grant.push),
            confined: &|script| self.run_confined(script),
        })
    }

    pub fn run_confined(&self, script: &str) -> Result<Option<String>> {
        // The job's own `PATH` may have a `git` that a session wrote.
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).filter(|dir| dir.is_absolute()))?;
        let mut command = Launcher::new(self, None)?.shell(script)?;
        command.env("PATH", path);
        let (mut clock, mut said) = (Clock::new(FETCH_LIMIT, Duration::MAX), String::new());
        let end = self.supervisor.run(command, &mut clock, &mut |_, bytes| {
            said = text::tail(&format!("{said}{}", String::from_utf8_lossy(bytes)), TAIL).to_owned();
            Pulse::Alive
        })?;
        Ok((!end.is_success()).then(|| format!("{} ({})", said.trim(), end.describe(&clock))))
    }
}
