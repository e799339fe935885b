//! Seeing that each open job has a keeper, here or on a node, and bringing its outcome back to the loop.
//!
//! A new job and one left by an earlier engine are treated alike. A keeper waits for any other keeper of its job, so
//! starting one and waiting for it is all that adoption takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::sync::oneshot;

use super::git_ops::GitOps;
use super::input::{Input, Sender, on_thread};
use super::outputs::OutputReader;
use super::specs::{remote_job, spec};
use crate::disk;
use crate::git::Repo;
use crate::job::{JobDir, JobSpec, Outcome};
use crate::prompt::Brief;
use crate::run::{Event, JobEnd, JobId, State};
use crate::session::{self, KEEPERS};
use crate::settings::Executor;
use crate::slurm::{Cluster, News, RemoteJob, Route};
use crate::store::Folder;

pub struct Keepers {
    repo: Repo,
    folder: Folder,
    git_ops: Arc<GitOps>,
    sender: Sender,
    /// Each closes once its job's first keeper has been spawned.
    launches: Vec<oneshot::Receiver<()>>,
    cluster: Option<Cluster>,
    /// The jobs that the cluster has been told must not begin.
    withheld: BTreeSet<JobId>,
}

/// Where a job's keeper runs. Either way, the job's directory ends up the same.
enum Site {
    /// Holds what is dropped once the keeper has been spawned.
    Here(oneshot::Sender<()>),
    Node(Box<Cluster>, RemoteJob),
}

impl Keepers {
    pub fn new(
        repo: &Repo,
        folder: &Folder,
        state: &State,
        git_ops: Arc<GitOps>,
        sender: Sender,
    ) -> Result<Self> {
        let cluster = match state.settings().executor {
            Executor::Local => None,
            Executor::Slurm => Some(open_cluster(Route::of(repo, state)?, sender.clone())),
        };
        let (repo, folder) = (repo.clone(), folder.clone());
        Ok(Self { repo, folder, git_ops, sender, launches: Vec::new(), cluster, withheld: BTreeSet::new() })
    }

    pub fn start(&mut self, state: &State, id: JobId) {
        let (dir, spec) = (self.folder.job(&state.jobs[id]), spec(&self.repo, state, id));
        let brief = state.jobs[id].session().map(|_| Brief::gather(state, &self.folder, id));
        let reader = OutputReader::new(&self.repo, &self.folder, state, id);
        let (git_ops, sender, site) = (self.git_ops.clone(), self.sender.clone(), self.site(state, id));
        git_ops.protection.follow(state);
        let same = dir.clone();
        let written = on_thread(move || write_spec(&same, spec, brief, || git_ops.protected()));
        tokio::spawn(async move {
            let kept = async {
                written.await?;
                match site {
                    Site::Here(launch) => keep(&dir, launch).await,
                    Site::Node(cluster, job) => keep_afar(&cluster, job).await,
                }
            };
            let outcome =
                kept.await.unwrap_or_else(|error| session::without_keeper(&dir, format!("{error:#}")));
            let Outcome { began, ended, result } = outcome.clone();
            // If the files cannot be read, the work and the cost still count.
            let end = on_thread(move || Ok(reader.read(outcome))).await;
            let end = end.unwrap_or_else(|_| JobEnd::bare(began, ended, result));
            let _ = sender.send(Input::Event(Event::Ended(id, Box::new(end))));
        });
    }

    fn site(&mut self, state: &State, id: JobId) -> Site {
        if let Some(cluster) = self.cluster.clone().filter(|_| state.is_remote(&state.jobs[id])) {
            return Site::Node(Box::new(cluster), remote_job(&self.folder, state, id));
        }
        let (launch, launched) = oneshot::channel();
        self.launches.retain_mut(|launched| launched.try_recv() == Err(oneshot::error::TryRecvError::Empty));
        self.launches.push(launched);
        Site::Here(launch)
    }

    pub fn cancel(&self, state: &State, id: JobId) -> Result<()> {
        disk::replace(&self.folder.job(&state.jobs[id]).cancel(), "")?;
        self.cluster.iter().for_each(Cluster::hurry);
        Ok(())
    }

    /// Keeps the queued jobs from beginning that the run would not start now.
    pub fn withhold(&mut self, state: &State) {
        let Some(cluster) = &self.cluster else { return };
        let withheld = state.withheld();
        if withheld != self.withheld {
            cluster.withhold(withheld.clone());
            self.withheld = withheld;
        }
    }

    /// A keeper on a node sees no file here, so a visit must pass a stop on before it leaves.
    pub fn recall(&self, state: &State) {
        if let Some(cluster) = &self.cluster {
            cluster.recall(self.withheld.iter().map(|&id| remote_job(&self.folder, state, id)).collect());
        }
    }

    /// Waits until the jobs that were started no longer need this process.
    pub async fn launched(&mut self) {
        for launched in self.launches.drain(..) {
            let _ = launched.await;
        }
    }
}

/// The files are not synced, so they are written again until a keeper has relied on them.
fn write_spec(
    dir: &JobDir,
    spec: JobSpec,
    brief: Option<Brief>,
    protected: impl Fn() -> Result<Vec<String>>,
) -> Result<()> {
    let is_in_use = [dir.started(), dir.sent(), dir.exit()].iter().any(|file| file.exists())
        || session::keeper_lives(dir);
    if let Some(old) = disk::read_json::<JobSpec>(&dir.spec()).ok().filter(|_| is_in_use) {
        // The repository may have moved since.
        let JobSpec { git_dir, checkout, home, .. } = spec;
        if (&old.git_dir, &old.checkout, &old.home) == (&git_dir, &checkout, &home) {
            return Ok(());
        }
        return disk::replace_durably(&dir.spec(), disk::json(&JobSpec { git_dir, checkout, home, ..old })?);
    }
    if let Some(brief) = brief {
        let repo = Repo::open(&spec.git_dir);
        // If the merge cannot be made, the keeper says so.
        let conflicts =
            spec.merge.iter().flat_map(|other| repo.unmarked_conflicts(&spec.commit, other)).flatten();
        brief.write(protected()?, conflicts.map(|conflict| conflict.to_string()).collect())?;
    }
    disk::replace(&dir.spec(), disk::json(&spec)?)
}

/// A keeper that is killed is followed by another, which saves what the first one's session left.
async fn keep(dir: &JobDir, launch: oneshot::Sender<()>) -> Result<Outcome> {
    let mut launch = Some(launch);
    for _ in 0..KEEPERS {
        let mut keeper = tokio::process::Command::from(session::spawn_keeper(dir)).spawn()?;
        drop(launch.take());
        keeper.wait().await?;
        if dir.exit().exists() {
            return disk::read_json(&dir.exit());
        }
    }
    bail!("its keeper died {KEEPERS} times; `orchestrate keep {}` shows why", dir.0.display())
}

async fn keep_afar(cluster: &Cluster, job: RemoteJob) -> Result<Outcome> {
    let (done, outcome) = oneshot::channel();
    cluster.follow(job, move |outcome| drop(done.send(outcome)));
    outcome.await.context("the thread that follows the cluster's jobs has died")
}

fn open_cluster(route: Route, sender: Sender) -> Cluster {
    Cluster::open(route, move |news| {
        let _ = sender.send(Input::Event(match news {
            News::Placed(job) => Event::Placed(job),
            News::Problem(words) => Event::Cluster(words),
        }));
    })
}
