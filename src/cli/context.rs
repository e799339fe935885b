//! The run that a verb is about, and asking its writer for something.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::engine;
use crate::git::{Repo, Worktree};
use crate::job::Home;
use crate::run::{Request, State, TaskId};
use crate::store::{Folder, Lock};

/// How often a verb looks for what it waits for.
pub const POLL: Duration = Duration::from_millis(20);

pub struct RunContext {
    pub repo: Repo,
    pub folder: Folder,
}

/// The repository that the current directory is in.
pub fn repo() -> Result<Repo> {
    Repo::discover(&std::env::current_dir().context("the current directory is gone")?)
}

/// The repository whose runs are meant. In one of their worktrees, that is the person's.
pub fn repo_of_runs() -> Result<Repo> {
    let here = std::env::current_dir().context("the current directory is gone")?;
    let outer = Home::slots_above(&here).find_map(|(worktree, record)| {
        let is_nested =
            here.ancestors().take_while(|dir| *dir != worktree).any(|dir| dir.join(".git").is_dir());
        Worktree::repository(&record).filter(|_| !is_nested)
    });
    outer.map_or_else(repo, Ok)
}

impl RunContext {
    pub fn find(slug: Option<&str>) -> Result<RunContext> {
        let repo = repo_of_runs()?;
        let folder = Folder::select(&repo, slug)?;
        if let Some(checkout) = repo.checkout() {
            // The link is a convenience, and a checkout may be read-only.
            let _ = folder.mend_link(checkout);
        }
        Ok(RunContext { repo, folder })
    }

    /// The run's state, and the task in it that a person means.
    pub fn task(&self, path: &str) -> Result<(State, TaskId)> {
        let state = self.folder.load()?;
        let id = state.tree.find(path).map_err(anyhow::Error::msg)?;
        Ok((state, id))
    }

    /// The run's folder, by the shortest path that works from here.
    pub fn shown_folder(&self) -> PathBuf {
        let link =
            self.repo.checkout().map(|checkout| self.folder.link(checkout)).filter(|link| link.exists());
        let path = link.unwrap_or_else(|| self.folder.path.clone());
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).map_or(path.clone(), PathBuf::from)
    }

    /// A verb as a person would type it for this run.
    pub fn command(&self, verb: &str) -> String {
        let is_default = Folder::all(&self.repo).len() == 1;
        if is_default {
            format!("orchestrate {verb}")
        } else {
            format!("orchestrate {verb} --slug {}", self.folder.slug)
        }
    }

    /// With no engine there to take it in, a saved edit of the plan may have reopened a run that looks done.
    pub fn take_edits(&self) -> Result<()> {
        if self.folder.has_unseen_edit()
            && let Some(lock) = Lock::try_take(&self.folder)?
        {
            engine::visit(&self.repo, &self.folder, &lock)?;
        }
        Ok(())
    }

    /// Hands the request to the live engine, or takes the lock and sees to it here.
    pub fn request(&self, request: &Request) -> Result<String> {
        let sent = self.folder.send(request)?;
        loop {
            if let Some(reply) = sent.reply() {
                return reply.map_err(|refusal| anyhow!(refusal));
            }
            match Lock::try_take(&self.folder)? {
                Some(lock) => engine::visit(&self.repo, &self.folder, &lock)?,
                None => std::thread::sleep(POLL),
            }
        }
    }
}
