//! Where a run's jobs go, and what they are called there.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{commands, payload};
use crate::git::{Remote, Repo, Swap};
use crate::run::State;
use crate::settings::Slurm;

#[derive(Clone)]
pub struct Route {
    pub(super) repo: Repo,
    pub(super) remote: Remote,
    pub(super) settings: Slurm,
    /// Tells the run from every other, whichever repository it is in and whatever had its slug before.
    pub(super) run: String,
}

impl Route {
    pub fn of(repo: &Repo, state: &State) -> Result<Route> {
        // The home's name is the slug and a hash of the repository's path.
        let home = state.config.home.0.file_name().unwrap_or_default();
        Route::new(repo, &state.settings().slurm, &home.to_string_lossy(), state.config.created)
    }

    pub(super) fn new(repo: &Repo, settings: &Slurm, stem: &str, created: Timestamp) -> Result<Route> {
        let url = settings.remote.as_deref().context(
            "--executor slurm needs a git repository that this machine and the nodes can push to; \
             name it with --remote, or as `remote` under [slurm] in the config",
        )?;
        let run = format!("{stem}-{:x}", created.as_microsecond());
        Ok(Route { repo: repo.clone(), remote: Remote::parse(url)?, settings: settings.clone(), run })
    }

    pub(super) fn job_name(&self, job: &str) -> String {
        format!("{job}@{}", self.run)
    }

    /// Deletes the run's refs from the remote.
    pub(super) fn clear(&self) -> Result<()> {
        let refs = self.remote.refs(&self.repo, &job_ref(&self.run, "*"))?;
        let swaps = refs.into_iter().map(|(name, at)| Swap { name, from: Some(at), to: None });
        let swaps = swaps.collect::<Vec<_>>();
        if let Some((name, why)) = self.remote.swap(&self.repo, &swaps)?.pop_first() {
            bail!("the remote {} did not delete {name}: {why}", self.remote.url());
        }
        Ok(())
    }
}

pub(super) fn job_ref(run: &str, job: &str) -> String {
    format!("refs/orchestrate/_slurm/{run}/{job}")
}

/// Proves what can be proved without a job: the remote takes our refs, and Slurm would take a job.
pub fn preflight(repo: &Repo, settings: &Slurm) -> Result<()> {
    let route = Route::new(repo, settings, "preflight", Timestamp::now())?;
    if let Some(head) = repo.resolve("HEAD")? {
        ensure!(
            !repo.uses_filter(&head.commit, "lfs")?,
            "this repository uses Git LFS, whose files would not come back from the nodes; use --executor local"
        );
        ensure!(
            !repo.uses_filter(&head.commit, "git-crypt")?,
            "this repository uses git-crypt, and a node has no key to encrypt its files with; use --executor local"
        );
    }
    // Listing comes first because it gives up soon, where a push would wait long for a password.
    route.clear()?;
    let trial = Swap { name: job_ref(&route.run, "trial"), from: None, to: Some(payload::closed(repo)?) };
    if let Some((name, why)) = route.remote.swap(repo, &[trial])?.pop_first() {
        bail!("the remote refused {name}: {why}; use a repository that takes refs under refs/orchestrate/");
    }
    route.clear()?;
    commands::rehearse(settings)
}

/// Deletes all that a run on Slurm pushed. A job that is still out can then push nothing.
pub fn clean_remote(repo: &Repo, state: &State) -> Result<()> {
    Route::of(repo, state)?.clear()
}
