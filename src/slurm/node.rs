//! The node's side: claim the spec, have a keeper carry it out in this node's clone, and push the result.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::SIGTERM;

use super::lease::{Lease, is_unsaved};
use super::route::job_ref;
use super::{commands, payload, probe};
use crate::git::{Oid, Remote, Repo, Swap, abandoned_ref};
use crate::job::{Ending, Home, JobDir, JobResult, JobSpec, Outcome, PORTS, Slot, Work};
use crate::{disk, session, settings};

/// How long a remote that is away is waited for. Before the claim, nothing is lost by giving up.
const TO_CLAIM: Duration = Duration::from_secs(30);
const TO_RETURN: Duration = Duration::from_secs(3600);

/// A run's clone and slots go once no job of it has come to the node for this long.
const FORGOTTEN: Duration = Duration::from_secs(7 * 24 * 3600);

/// All that a job's script says.
#[derive(clap::Args)]
pub struct Assignment {
    pub(super) remote: String,
    pub(super) run: String,
    pub(super) job: String,
    /// The spec's commit. Since it comes by way of Slurm, nobody can swap the spec on the remote.
    pub(super) spec: String,
}

pub fn serve(assignment: &Assignment) -> Result<()> {
    let variable =
        |name| env::var(name).with_context(|| format!("{name} is not set; this runs in a Slurm job"));
    let (name, id) = (variable("SLURMD_NODENAME")?, variable("SLURM_JOB_ID")?);
    let served = ComputeNode::open(assignment, &name).and_then(|node| node.serve(&id));
    served.inspect_err(|error| commands::complain(&id, &format!("on {name}, {error:#}")))
}

struct ComputeNode {
    name: String,
    /// This node's own directory, also where nodes share a home.
    root: PathBuf,
    home: Home,
    dir: JobDir,
    repo: Repo,
    remote: Remote,
    job_ref: String,
    spec: Oid,
}

impl ComputeNode {
    fn open(assignment: &Assignment, name: &str) -> Result<ComputeNode> {
        let root = settings::state_dir()?.join("nodes").join(name);
        let jobs = root.join("runs").join(&assignment.run).join("jobs");
        forget_old_runs(&root.join("runs"), &assignment.run);
        fs::create_dir_all(&jobs).with_context(|| format!("cannot create {}", jobs.display()))?;
        let root = root.canonicalize()?;
        let home = Home(root.join("runs").join(&assignment.run));
        let (remote, spec) = (Remote::parse(&assignment.remote)?, Oid::new(&assignment.spec));
        let repo = in_turn(&home, || Repo::ensure_bare(&home.0.join("clone.git"), remote.url(), &spec))?;
        let dir = JobDir(home.0.join("jobs").join(&assignment.job));
        let job_ref = job_ref(&assignment.run, &assignment.job);
        Ok(ComputeNode { name: name.into(), root, home, dir, repo, remote, job_ref, spec })
    }

    fn serve(&self, id: &str) -> Result<()> {
        if !persist(TO_CLAIM, || self.fetch_order())? {
            return Ok(());
        }
        let terminated = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGTERM, terminated.clone())?;
        let claim = payload::claim(&self.repo, &self.spec, &self.name, id)?;
        if !self.advance(&self.spec, &claim, TO_CLAIM)? {
            return Ok(());
        }
        payload::open_order(&self.repo, &self.spec, &self.dir)?;
        let is_probe = self.dir.0.join(payload::PROBE).exists();
        let mut leases = Vec::new();
        let outcome = match is_probe {
            true => probe::look_around(&self.dir, &self.name),
            false => self.move_in(&mut leases).and_then(|()| self.keep(&terminated)),
        };
        let outcome =
            outcome.unwrap_or_else(|error| session::without_keeper(&self.dir, format!("{error:#}")));
        let outcome = as_seen_from_afar(outcome, &self.name, &self.dir, terminated.load(Ordering::Relaxed));

        drop(leases);
        let give_back = |abandoned: Option<&Oid>| {
            let result = payload::result(&self.repo, &self.dir, &claim, &outcome, abandoned)?;
            self.advance(&claim, &result, TO_RETURN)
        };
        let is_returned = match self.abandoned() {
            // It may hold a file that is too large for the remote, and that must not cost the work.
            Some(abandoned) => give_back(Some(&abandoned)).or_else(|_| give_back(None)),
            None => give_back(None),
        };
        let is_returned =
            is_returned.with_context(|| format!("the result is left in {}", self.home.0.display()))?;
        if is_returned && !is_unsaved(&outcome) {
            let _ = fs::remove_dir_all(if is_probe { &self.home.0 } else { &self.dir.0 });
        }
        Ok(())
    }

    fn abandoned(&self) -> Option<Oid> {
        let Work::Session(session) = disk::read_json::<JobSpec>(&self.dir.spec()).ok()?.work else {
            return None;
        };
        Some(self.repo.resolve(&abandoned_ref(&session.work_ref)).ok()??.commit)
    }

    /// False if the job was claimed by a twin, or taken back.
    fn fetch_order(&self) -> Result<bool> {
        if !self.is_at(&self.spec)? {
            return Ok(false);
        }
        in_turn(&self.home, || {
            self.remote.fetch(&self.repo, std::slice::from_ref(&self.job_ref))?;
            // The next fetch tells the remote of this ref, and so brings only what is new.
            self.repo.set_ref(&self.job_ref, &self.spec)
        })?;
        Ok(true)
    }

    fn is_at(&self, commit: &Oid) -> Result<bool> {
        Ok(self.remote.refs(&self.repo, &self.job_ref)?.get(&self.job_ref) == Some(commit))
    }

    /// False if someone else has moved the ref.
    fn advance(&self, from: &Oid, to: &Oid, patience: Duration) -> Result<bool> {
        let swap = [Swap { name: self.job_ref.clone(), from: Some(from.clone()), to: Some(to.clone()) }];
        match persist(patience, || self.remote.swap(&self.repo, &swap))?.pop_first() {
            None => Ok(true),
            Some((_, why)) if self.is_at(from)? => bail!("the remote refused {}: {why}", self.job_ref),
            Some(_) => Ok(false),
        }
    }

    /// Leases a slot and ports, and puts this node's paths in the spec and the prompt.
    fn move_in(&self, leases: &mut Vec<Lease>) -> Result<()> {
        let sent: JobSpec = disk::read_json(&self.dir.spec())?;
        // The lowest slot that is free is the warmest.
        let slots = (0..).map(|number| Slot { number, ..sent.slot });
        let (slot, slot_lease) = Lease::take(&self.home.0.join("leases"), slots, &self.dir)?;
        // The engine's choice may be in use by a lost job or another run. The ports next to it are its next choices.
        let ports = [sent.port].into_iter().chain(PORTS.step_by(10).rev());
        let (port, port_lease) = Lease::take(&self.root.join("ports"), ports, &self.dir)?;
        leases.extend([slot_lease, port_lease]);
        if let Ok(prompt) = fs::read_to_string(self.dir.prompt()) {
            disk::replace(
                &self.dir.prompt(),
                relocate(&prompt, (&sent.home, sent.slot), (&self.home, slot)),
            )?;
        }
        let (git_dir, home) = (self.repo.git_dir().to_owned(), self.home.clone());
        let spec = JobSpec { git_dir, checkout: None, home, slot, port, ..sent };
        disk::replace_durably(&self.dir.spec(), disk::json(&spec)?)
    }

    /// Unlike a signal, the cancel file also reaches a keeper that has yet to start.
    fn keep(&self, terminated: &AtomicBool) -> Result<Outcome> {
        for _ in 0..session::KEEPERS {
            let mut keeper = session::spawn_keeper(&self.dir).spawn()?;
            while keeper.try_wait()?.is_none() {
                if terminated.load(Ordering::Relaxed) && !self.dir.cancel().exists() {
                    let _ = disk::replace(&self.dir.cancel(), "");
                }
                thread::sleep(Duration::from_millis(50));
            }
            if self.dir.exit().exists() {
                break;
            }
        }
        ensure!(self.dir.exit().exists(), "its keeper died {} times", session::KEEPERS);
        disk::read_json(&self.dir.exit())
    }
}

/// Slurm signals every process of a job that it ends, so a failure at that time is nobody's fault.
fn as_seen_from_afar(mut outcome: Outcome, node: &str, dir: &JobDir, terminated: bool) -> Outcome {
    let here = |words: &str| format!("on {node}, {words}");
    match &mut outcome.result {
        JobResult::Session(session) => {
            // The next session may be on any node, and a conversation stays on this one.
            session.conversation = None;
            session.unsaved = session.unsaved.as_deref().map(here);
            if terminated && !(session.ending == Ending::Finished && dir.handoff().exists()) {
                (session.ending, session.detail) = (Ending::Lost, here("Slurm ended its job"));
            }
        }
        JobResult::Checks(checks) if checks.iter().all(|check| check.passed) => {}
        result if terminated => *result = JobResult::Interrupted,
        JobResult::Broken(error) => *error = here(error),
        _ => {}
    }
    outcome
}

/// Jobs that arrive together take turns, so that the repository is downloaded once.
fn in_turn<T>(home: &Home, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let path = home.0.join("clone.lock");
    let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
    let _lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;
    work()
}

fn persist<T>(patience: Duration, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let since = Instant::now();
    loop {
        match attempt() {
            Err(_) if since.elapsed() < patience => {
                thread::sleep((since.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(30)));
            }
            answer => return answer,
        }
    }
}

fn relocate(prompt: &str, (from, old): (&Home, Slot), (to, new): (&Home, Slot)) -> String {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let (old, new) = (text(&from.worktree(old)), text(&to.worktree(new)));
    prompt.split(&old).map(|part| part.replace(&text(&from.0), &text(&to.0))).collect::<Vec<_>>().join(&new)
}

/// `clean` cannot reach the nodes. A job's directory stays while it runs or has not returned all, and keeps its run's.
fn forget_old_runs(runs: &Path, current: &str) {
    for run in fs::read_dir(runs).into_iter().flatten().flatten().filter(|run| run.file_name() != current) {
        let jobs = run.path().join("jobs");
        let idle = fs::metadata(&jobs).and_then(|jobs| jobs.modified()).ok().and_then(|at| at.elapsed().ok());
        if idle.is_some_and(|idle| idle > FORGOTTEN) && fs::remove_dir(&jobs).is_ok() {
            let _ = fs::remove_dir_all(run.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use jiff::{SignedDuration, Timestamp};

    use super::*;
    use crate::job::{CheckOutcome, SessionOutcome};

    fn seen(result: JobResult, terminated: bool) -> JobResult {
        let outcome = Outcome { began: Timestamp::UNIX_EPOCH, ended: Timestamp::UNIX_EPOCH, result };
        as_seen_from_afar(outcome, "n1", &JobDir(tempfile::tempdir().unwrap().path().into()), terminated)
            .result
    }

    #[test]
    fn no_conversation_comes_back_and_no_failure_counts_once_slurm_ends_the_job() {
        for (terminated, ending) in [(false, Ending::Crashed), (true, Ending::Lost)] {
            let crashed = SessionOutcome {
                ending: Ending::Crashed,
                conversation: Some("c".into()),
                ..Default::default()
            };
            let JobResult::Session(session) = seen(JobResult::Session(Box::new(crashed)), terminated) else {
                panic!()
            };
            assert_eq!((session.ending, session.conversation), (ending, None));

            let red = CheckOutcome {
                tests: 0,
                passed: false,
                ending: "exit 143".into(),
                took: SignedDuration::ZERO,
            };
            assert_eq!(
                matches!(seen(JobResult::Checks(vec![red]), terminated), JobResult::Interrupted),
                terminated
            );
        }
    }

    #[test]
    fn only_runs_that_are_long_idle_and_owe_nothing_are_forgotten() {
        let runs = tempfile::tempdir().unwrap();
        for jobs in ["old/jobs", "current/jobs", "recent/jobs", "owing/jobs/0001-a"] {
            fs::create_dir_all(runs.path().join(jobs)).unwrap();
        }
        for run in ["old", "current", "owing"] {
            let jobs = File::open(runs.path().join(run).join("jobs")).unwrap();
            jobs.set_modified(SystemTime::now() - FORGOTTEN * 2).unwrap();
        }
        forget_old_runs(runs.path(), "current");
        let left = ["old", "current", "recent", "owing"].map(|run| runs.path().join(run).exists());
        assert_eq!(left, [false, true, true, true]);
    }
}
