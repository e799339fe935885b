//! The quick git work that a step asks for. It runs on other threads, so that scheduling never waits for it.
//!
//! A commit is under a ref before the step hears of it, so no `git gc` can take one that the journal names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};

use super::input::{Input, Sender, on_thread};
use super::machine::panic_point;
use super::message::CommitMessage;
use super::protection::Protection;
use crate::git::{Merge, Oid, Repo, Rev};
use crate::plan::Globs;
use crate::run::{Event, GitOp, GitResult, ROOT, Relanding, ReplayRequest, RunConfig, State, TaskId};
use crate::store::Folder;

pub struct GitOps {
    repo: Repo,
    config: RunConfig,
    pub protection: Protection,
    /// What this engine last put under each scope's queue ref.
    queue_refs: Mutex<HashMap<TaskId, Oid>>,
}

/// A task's work, on its way into a batch.
struct Candidate {
    work: Oid,
    message: CommitMessage,
    keeps_history: bool,
    /// The commit at which its last session began, and the work's tree.
    began_at: Option<(Oid, Oid)>,
    relanding: Option<Relanding>,
}

impl GitOps {
    pub fn new(repo: &Repo, state: &State) -> Self {
        let (protection, queue_refs) = Default::default();
        Self { repo: repo.clone(), config: state.config.clone(), protection, queue_refs }
    }

    pub fn send(self: &Arc<Self>, folder: &Folder, state: &State, op: GitOp, sender: Sender) {
        let this = self.clone();
        let work: Box<dyn FnOnce() -> Result<GitResult> + Send> = match op.clone() {
            GitOp::Inspect { task, against, commit } => {
                self.protection.follow(state);
                let conflicted = state.tasks[task].worker().map(|worker| worker.conflicted.clone());
                Box::new(move || this.inspect(&against, &commit, conflicted.unwrap_or_default()))
            }
            GitOp::Merge { scope, tip, work } => {
                let repo = self.repo_for(state, scope);
                let candidate = |(id, work): (TaskId, Oid)| Candidate {
                    began_at: began_at(state, id, &work),
                    work,
                    relanding: state.tasks[id].relanding().cloned(),
                    message: CommitMessage::of(folder, state, id),
                    keeps_history: state.tasks[id].worker().is_none_or(|worker| worker.carries.is_some()),
                };
                let candidates = work.into_iter().map(candidate).collect();
                Box::new(move || this.merge(&repo, scope, &tip, candidates))
            }
            GitOp::Replay { task, request } => {
                let repo = self.repo_for(state, state.tree[task].parent);
                Box::new(move || this.replay(&repo, &request))
            }
            GitOp::Compare { requests, .. } => {
                let all: Vec<_> =
                    requests.into_iter().map(|it| folder.comparer(&self.repo, state, it)).collect();
                Box::new(|| all.into_iter().map(|it| it()).collect::<Result<_>>().map(GitResult::Compared))
            }
            GitOp::MoveRef { scope, from, to } => {
                let name = if scope == ROOT { self.config.result_ref() } else { state.scope_ref(scope) };
                Box::new(move || this.move_ref(&name, &from, &to))
            }
        };
        let result = on_thread(|| (panic_point("git"), work()).1);
        tokio::spawn(async move {
            let result = result.await.map_err(|error| format!("{error:#}"));
            let _ = sender.send(Input::Event(Event::Git(op, result)));
        });
    }

    /// The repository as the scope merges in it.
    fn repo_for(&self, state: &State, scope: TaskId) -> Repo {
        let shared = Globs::new(state.plans.shared_paths(scope, &state.tree));
        self.repo.sharing(move |path| shared.matches(path))
    }

    /// The protected paths, as agents are told them.
    pub fn protected(&self) -> Result<Vec<String>> {
        self.protection.ask(&self.repo, &self.config, |guard| Ok(guard.protected()))
    }

    fn inspect(
        &self,
        against: &[Oid],
        commit: &Oid,
        conflicted: impl IntoIterator<Item = String>,
    ) -> Result<GitResult> {
        let (inspection, markers) =
            self.protection.inspect(&self.repo, &self.config, against, commit, conflicted)?;
        Ok(GitResult::Inspected { inspection: Box::new(inspection), markers })
    }

    fn merge(&self, repo: &Repo, scope: TaskId, tip: &Rev, candidates: Vec<Candidate>) -> Result<GitResult> {
        let name = format!("{}/queue/{}", self.config.refs(), scope.0);
        let hold = |head: &Rev| -> Result<_> {
            let is_new = head != tip;
            is_new.then(|| self.hold_batch(scope, &name, &tip.commit, &head.commit)).transpose()?;
            Ok(Vec::from_iter(is_new.then(|| (name.clone(), vec![tip.commit.clone()]))))
        };
        let at_once = self.repo.despite_gc(|| {
            let (head, merges) = merge_each(tip, &candidates, |head, it| merge_one(repo, head, it));
            ensure!(merges.iter().all(Result::is_ok), "a merge failed");
            hold(&head).map(|refs| ((head, merges), refs))
        });
        // A batch can be too long to fit between two collections, and a merge may have failed because of one.
        let (head, merges) = at_once.or_else(|_| {
            let (head, merges) = merge_each(tip, &candidates, |head, it| self.merge_and_keep(repo, head, it));
            hold(&head).map(|_| (head, merges))
        })?;
        if head != *tip {
            self.queue_refs().insert(scope, head.commit);
        }
        Ok(GitResult::Merged(merges))
    }

    fn merge_and_keep(&self, repo: &Repo, head: &Rev, candidate: &Candidate) -> Result<Merge> {
        self.repo.despite_gc(|| {
            let merge = merge_one(repo, head, candidate)?;
            let Merge::Clean(Rev { commit, .. }) = &merge else { return Ok((merge, Vec::new())) };
            let name = self.config.kept_ref(commit);
            self.repo.set_ref(&name, commit)?;
            Ok((merge, vec![(name, vec![head.commit.clone()])]))
        })
    }

    fn replay(&self, repo: &Repo, ReplayRequest { work, from, onto }: &ReplayRequest) -> Result<GitResult> {
        self.repo.despite_gc(|| {
            let replayed = repo.replay(work, from.as_ref(), onto, "Replay a task's work")?;
            let name = self.config.kept_ref(&replayed.rev.commit);
            self.repo.set_ref(&name, &replayed.rev.commit)?;
            Ok((GitResult::Replayed(replayed), vec![(name, vec![onto.commit.clone()])]))
        })
    }

    /// One ref a scope holds its latest batch. A batch that has not landed whole gets a ref of its own.
    fn hold_batch(&self, scope: TaskId, name: &str, tip: &Oid, head: &Oid) -> Result<()> {
        let last = self.queue_refs().remove(&scope);
        let last = if last.is_some() { last } else { self.repo.resolve(name)?.map(|rev| rev.commit) };
        let unlanded = last.filter(|last| last != tip).map(|last| (self.config.kept_ref(&last), last));
        self.repo.set_refs(&Vec::from_iter(unlanded.into_iter().chain([(name.to_owned(), head.clone())])))
    }

    fn queue_refs(&self) -> MutexGuard<'_, HashMap<TaskId, Oid>> {
        self.queue_refs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves a scope's ref. A commit that it would let go of is first given a ref of its own.
    pub fn move_ref(&self, name: &str, from: &Oid, to: &Oid) -> Result<GitResult> {
        let is_result = name == self.config.result_ref();
        let is_free = !is_result || self.repo.checkout_on(name)?.is_none();
        if is_free && from != to && self.repo.swap_ref(name, from, to)? {
            return Ok(GitResult::RefMoved { held: None, displaced: None });
        }
        let found = self.repo.resolve(name)?.map(|rev| rev.commit);
        if found.as_ref() == Some(to) {
            return Ok(GitResult::RefMoved { held: None, displaced: None });
        } else if self.repo.resolve(to.as_str())?.is_none() {
            return Ok(GitResult::CommitGone);
        }
        let mut displaced = None;
        if let Some(found) = found.filter(|found| found != from)
            && !self.repo.is_ancestor(&found, to)?
            && self.repo.resolve(&self.config.replaced_ref(&found))?.is_none()
        {
            displaced = is_result.then(|| format!("{}/displaced/{}", self.config.refs(), found.short()));
            self.repo.set_ref(&displaced.clone().unwrap_or(self.config.kept_ref(&found)), &found)?;
        }
        let held = if is_result {
            self.repo.move_branch(name, to)?
        } else {
            self.repo.set_ref(name, to).map(|()| None)?
        };
        if held.is_some() {
            // The tip needs some ref meanwhile, or a `git gc` could take it.
            self.repo.set_ref(&self.config.root_ref(), to)?;
        }
        Ok(GitResult::RefMoved { displaced: displaced.filter(|_| held.is_none()), held })
    }
}

fn began_at(state: &State, id: TaskId, work: &Oid) -> Option<(Oid, Oid)> {
    let (job, rev) = (&state.jobs[state.tasks[id].handoff?.job()], state.work(id)?);
    let is_its_work = job.end.as_ref()?.work.as_ref() == Some(work) && rev.commit == *work;
    is_its_work.then(|| (job.rev.commit.clone(), rev.tree.clone()))
}

fn merge_one(repo: &Repo, head: &Rev, candidate: &Candidate) -> Result<Merge> {
    let Candidate { work, message, keeps_history, began_at, relanding } = candidate;
    if let Some(Relanding { commit, from, .. }) = relanding {
        return repo.pick(&repo.read_commit(&commit.commit)?, from, head);
    }
    match began_at {
        // Nothing has landed since, so there is nothing to merge.
        Some((start, tree)) if *start == head.commit && *tree != head.tree && !keeps_history => {
            repo.commit(tree.clone(), [start], &message.text()).map(Merge::Clean)
        }
        _ => repo.merge(head, work, &message.text(), *keeps_history),
    }
}

/// Merges each candidate on top of the last that was clean. Returns the final commit too.
fn merge_each(
    tip: &Rev,
    candidates: &[Candidate],
    merge: impl Fn(&Rev, &Candidate) -> Result<Merge>,
) -> (Rev, Vec<Result<Merge, String>>) {
    let (mut head, mut merges) = (tip.clone(), Vec::new());
    for candidate in candidates {
        let merged = merge(&head, candidate);
        if let Ok(Merge::Clean(clean)) = &merged {
            head = clean.clone();
        }
        merges.push(merged.map_err(|error| format!("{error:#}")));
    }
    (head, merges)
}
