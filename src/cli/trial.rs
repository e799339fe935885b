//! Checks on a commit that no engine sees, through a keeper, so that the sandbox and set-up apply.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::context::POLL;
use super::print;
use crate::git::{Oid, Repo, Worktree};
use crate::job::{Home, JobDir, JobResult, JobSpec, Outcome, Pool, Slot, Work};
use crate::run::State;
use crate::settings::Settings;
use crate::store::Folder;
use crate::{disk, session};

const SLOT: Slot = Slot { pool: Pool::Check, number: 0 };

/// The ten ports just below those that the engine leases.
const PORT: u16 = 9_990;

/// The right to merge a run. It is not the run's lock, since an engine may be live.
pub struct Trial {
    pub dir: JobDir,
    _lock: File,
}

impl Trial {
    /// `None` while another process has it.
    pub fn hold(folder: &Folder) -> Result<Option<Trial>> {
        let path = folder.path.join("merge.lock");
        let lock = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Trial { dir: JobDir(folder.path.join("checks/merge")), _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Beside the run's own, which its engine removes whole when it ends.
    pub fn home(state: &State) -> Home {
        Home(state.config.home.0.with_added_extension("merge"))
    }

    /// `None` if it was interrupted. The output stays in the run's folder, until the next.
    pub fn run(
        &self,
        repo: &Repo,
        state: &State,
        commit: &Oid,
        commands: &[String],
    ) -> Result<Option<JobResult>> {
        let (config, settings) = (&state.config, state.settings());
        self.clear(repo, state)?;
        disk::remove_all(&self.dir.0)?;
        let spec = JobSpec {
            slug: config.slug.clone(),
            checkout: config.checkout.clone().filter(|checkout| checkout.is_dir()),
            base: Some(config.base.commit.clone()),
            ..spec("merge", repo, Trial::home(state), commit, settings, commands)
        };
        let kept = keep(&self.dir, &spec, &mut || {});
        self.clear(repo, state)?;
        match kept?.map_or(JobResult::Interrupted, |outcome| outcome.result) {
            JobResult::Broken(error) => bail!("{} could not be checked: {error}", commit.short()),
            result @ (JobResult::Checks(_) | JobResult::SetupFailed(_)) => Ok(Some(result)),
            _ => {
                print::result("The checks were interrupted.");
                Ok(None)
            }
        }
    }

    /// Ends the checks of a `merge` that was killed, and frees the worktree.
    pub fn clear(&self, repo: &Repo, state: &State) -> Result<()> {
        let home = Trial::home(state);
        // In a copy of the repository, the job and the processes that its lock names are the original's.
        let is_ours = disk::read_json::<JobSpec>(&self.dir.spec()).is_ok_and(|spec| spec.home == home);
        is_ours.then(|| cancel(&self.dir)).transpose()?;
        if home.0.exists() {
            Worktree::new(repo, &home.worktree(SLOT), &home.slot_record(SLOT)).remove()?;
        }
        disk::remove_all(&home.0)
    }
}

/// A job of checks that starts from nothing, for no run in particular.
pub fn spec(
    name: &str,
    repo: &Repo,
    home: Home,
    commit: &Oid,
    settings: &Settings,
    commands: &[String],
) -> JobSpec {
    JobSpec {
        name: name.into(),
        slug: name.into(),
        git_dir: repo.git_dir().to_owned(),
        checkout: repo.checkout().map(Path::to_owned),
        home,
        slot: SLOT,
        port: PORT,
        commit: commit.clone(),
        base: None,
        merge: None,
        shared_paths: Vec::new(),
        before: None,
        fresh: true,
        empty_cache: false,
        min_free_mb: 0,
        workspace: settings.workspace.clone(),
        confinement: settings.confinement(&[]),
        work: Work::Checks(settings.checks_spec(commands.to_vec())),
    }
}

/// Ends the job, if the process that started it was killed and left it running.
pub fn cancel(dir: &JobDir) -> Result<()> {
    if dir.spec().exists() && !dir.exit().exists() {
        fs::write(dir.cancel(), "")?;
        session::spawn_keeper(dir).status()?;
    }
    Ok(())
}

/// Has a keeper do the job, and calls `watch` meanwhile. The keeper is out of the terminal's reach, so a Ctrl-C is
/// passed on to it, and then there is no outcome.
pub fn keep(dir: &JobDir, spec: &JobSpec, watch: &mut dyn FnMut()) -> Result<Option<Outcome>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    disk::replace(&dir.spec(), disk::json(spec)?)?;
    let mut keeper = session::spawn_keeper(dir).spawn().context("cannot start a keeper")?;
    while keeper.try_wait()?.is_none() {
        if interrupted.load(Ordering::Relaxed) {
            fs::write(dir.cancel(), "")?;
        }
        std::thread::sleep(POLL);
        watch();
    }
    if interrupted.load(Ordering::Relaxed) {
        return Ok(None);
    }
    disk::read_json(&dir.exit()).map(Some).context("the keeper of the checks died; try again")
}
