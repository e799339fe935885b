//! The run's checks on a commit that the engine never saw, through a keeper, so that the sandbox and set-up apply.

use std::fs::{self, File, TryLockError};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::context::POLL;
use super::{Exit, print};
use crate::git::{Oid, Repo, Worktree};
use crate::job::{ChecksSpec, Home, JobDir, JobResult, JobSpec, Outcome, Pool, Slot, Work};
use crate::run::State;
use crate::store::Folder;
use crate::{disk, session};

const SLOT: Slot = Slot { pool: Pool::Check, number: 0 };

/// The ten ports just below those that the engine leases.
const PORT: u16 = 9_990;

/// How much of a red check's output is shown.
const OUTPUT_TAIL: usize = 3_000;

/// The right to merge a run. It is not the run's lock, since an engine may be live.
pub struct Trial {
    dir: JobDir,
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

    /// Says what went wrong, unless all pass. The output stays in the run's folder.
    pub fn run(&self, repo: &Repo, state: &State, commit: &Oid, commands: &[String]) -> Result<Exit> {
        let (config, settings) = (&state.config, state.settings());
        self.clear(repo, state)?;
        disk::remove_all(&self.dir.0)?;
        let spec = JobSpec {
            name: "merge".into(),
            slug: config.slug.clone(),
            git_dir: repo.git_dir().to_owned(),
            checkout: config.checkout.clone().filter(|checkout| checkout.is_dir()),
            home: Trial::home(state),
            slot: SLOT,
            port: PORT,
            commit: commit.clone(),
            base: Some(config.base.commit.clone()),
            merge: None,
            fresh: false,
            empty_cache: false,
            workspace: settings.workspace.clone(),
            confinement: settings.confinement(&[]),
            work: Work::Checks(ChecksSpec {
                commands: commands.to_vec(),
                timeout: settings.limits.check_timeout,
                test_reports: settings.test_reports.clone(),
                protect: settings.protect.clone(),
            }),
        };
        disk::replace(&self.dir.spec(), disk::json(&spec)?)?;
        let kept = self.keep();
        self.clear(repo, state)?;
        self.tell(kept?, commands)
    }

    /// Ends the checks of a `merge` that was killed, and frees the worktree.
    pub fn clear(&self, repo: &Repo, state: &State) -> Result<()> {
        let home = Trial::home(state);
        // In a copy of the repository, the job and the processes that its lock names are the original's.
        let is_ours = disk::read_json::<JobSpec>(&self.dir.spec()).is_ok_and(|spec| spec.home == home);
        if is_ours && !self.dir.exit().exists() {
            fs::write(self.dir.cancel(), "")?;
            session::spawn_keeper(&self.dir).status()?;
        }
        if home.0.exists() {
            Worktree::new(repo, &home.worktree(SLOT), &home.slot_record(SLOT)).remove()?;
        }
        disk::remove_all(&home.0)
    }

    /// A keeper is out of the terminal's reach, so a Ctrl-C is passed on to it.
    fn keep(&self) -> Result<JobResult> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let mut keeper = session::spawn_keeper(&self.dir).spawn().context("cannot start a keeper")?;
        while keeper.try_wait()?.is_none() {
            if interrupted.load(Ordering::Relaxed) {
                fs::write(self.dir.cancel(), "")?;
            }
            std::thread::sleep(POLL);
        }
        if interrupted.load(Ordering::Relaxed) {
            return Ok(JobResult::Interrupted);
        }
        let outcome = disk::read_json::<Outcome>(&self.dir.exit());
        Ok(outcome.context("the keeper of the checks died; merge again")?.result)
    }

    fn tell(&self, result: JobResult, commands: &[String]) -> Result<Exit> {
        match result {
            JobResult::Checks(outcomes) => {
                for (index, outcome) in outcomes.iter().enumerate().filter(|(_, outcome)| !outcome.passed) {
                    let (command, ending, log) =
                        (&commands[index], &outcome.ending, self.dir.check_output(index));
                    print::aside(disk::read_tail(&log, OUTPUT_TAIL));
                    print::result(format!(
                        "The check `{command}` failed ({ending}). Its output is {}.",
                        log.display()
                    ));
                }
                Ok(if outcomes.iter().all(|outcome| outcome.passed) { Exit::Done } else { Exit::Failed })
            }
            JobResult::SetupFailed(output) => {
                print::aside(output);
                print::result("The set-up failed on the merged commit.");
                Ok(Exit::Failed)
            }
            JobResult::Interrupted | JobResult::Withdrawn | JobResult::Session(_) => {
                print::result("The checks were interrupted.");
                Ok(Exit::Stopped)
            }
            JobResult::Broken(error) => bail!("the merged commit could not be checked: {error}"),
        }
    }
}
