//! Seeing that each open job has a keeper, and bringing its outcome back to the loop.
//!
//! A new job and one left by an earlier engine are treated alike. A keeper waits for any other keeper of its job, so
//! starting one and waiting for it is all that adoption takes.

use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::errands::Errands;
use super::orders::order;
use super::papers::Collector;
use super::writer::{Input, Sender};
use crate::git::Repo;
use crate::job::{JobDir, Order, Outcome, SessionOutcome, Work, Yield};
use crate::prompt::Brief;
use crate::run::{Event, JobId, State};
use crate::store::Folder;
use crate::{disk, session};

/// How often a job gets a keeper when each dies without an outcome.
const KEEPERS: usize = 4;

pub struct Keepers {
    repo: Repo,
    folder: Folder,
    errands: Arc<Errands>,
    sender: Sender,
    /// Each closes once its job's first keeper has been spawned.
    launches: Vec<oneshot::Receiver<()>>,
}

impl Keepers {
    pub fn new(repo: &Repo, folder: &Folder, errands: Arc<Errands>, sender: Sender) -> Self {
        Self { repo: repo.clone(), folder: folder.clone(), errands, sender, launches: Vec::new() }
    }

    pub fn start(&mut self, state: &State, id: JobId) {
        let (dir, order) = (self.folder.job(&state.jobs[id]), order(&self.repo, state, id));
        let brief = state.jobs[id].session().map(|_| Brief::gather(state, &self.folder, id));
        let collector = Collector::new(&self.repo, &self.folder, state, id);
        let (errands, checks, sender) =
            (self.errands.clone(), state.guarded_checks(state.jobs[id].task), self.sender.clone());
        let (launch, launched) = oneshot::channel();
        self.launches.retain_mut(|launched| launched.try_recv() == Err(oneshot::error::TryRecvError::Empty));
        self.launches.push(launched);
        tokio::spawn(async move {
            let is_session = matches!(order.work, Work::Session(_));
            let papers_dir = dir.clone();
            let kept = async {
                spawn_blocking(move || {
                    write_order(&papers_dir, &order, brief, || errands.protected(&checks))
                })
                .await??;
                keep(&dir, launch).await
            };
            let outcome =
                kept.await.unwrap_or_else(|error| without_keeper(&dir, is_session, format!("{error:#}")));
            if let Ok((papers, outcome)) =
                spawn_blocking(move || (collector.collect(&outcome), outcome)).await
            {
                let _ = sender.send(Input::Event(Event::Ended(id, Box::new(outcome), Box::new(papers))));
            }
        });
    }

    pub fn cancel(&self, state: &State, id: JobId) -> Result<()> {
        disk::replace(&self.folder.job(&state.jobs[id]).cancel(), "")
    }

    /// Waits until the jobs that were started no longer need this process.
    pub async fn launched(&mut self) {
        for launched in self.launches.drain(..) {
            let _ = launched.await;
        }
    }
}

/// The files are not synced, so they are written again until a keeper has relied on them.
fn write_order(
    dir: &JobDir,
    order: &Order,
    brief: Option<Brief>,
    protected: impl Fn() -> Result<Vec<String>>,
) -> Result<()> {
    let is_in_use = dir.started().exists() || dir.exit().exists() || session::keeper_lives(dir);
    if is_in_use && disk::read_json::<Order>(&dir.order()).is_ok() {
        return Ok(());
    }
    if let Some(brief) = brief {
        brief.write(protected()?)?;
    }
    disk::replace(&dir.order(), disk::json(order)?)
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

/// A session that had begun may have left work in its worktree, which must then not be reset.
fn without_keeper(dir: &JobDir, is_session: bool, error: String) -> Outcome {
    let result = match is_session && dir.started().exists() {
        true => {
            Yield::Session(Box::new(SessionOutcome { unsaved: Some(error), ..SessionOutcome::default() }))
        }
        false => Yield::Broken(error),
    };
    Outcome { began: Timestamp::now(), ended: Timestamp::now(), result }
}
