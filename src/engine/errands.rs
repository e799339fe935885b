//! The quick git work that a step asks for. It runs on other threads, so that scheduling never waits for it.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;

use super::papers::read_handoff;
use super::writer::{Input, Sender};
use crate::forge;
use crate::gate::Guard;
use crate::git::{Merge, Oid, Repo, Rev};
use crate::run::{Charter, Errand, Event, Finding, ROOT, State, TaskId};
use crate::store::Folder;

pub struct Errands {
    repo: Repo,
    charter: Charter,
    /// What is protected. It is made when it is first needed.
    guard: RwLock<Option<Guard>>,
}

/// What a landed task's commit is made of.
struct Landing {
    work: Oid,
    subject: String,
    handoff: Option<PathBuf>,
    trailers: String,
    keeps_history: bool,
}

impl Errands {
    pub fn new(repo: &Repo, state: &State) -> Self {
        Self { repo: repo.clone(), charter: state.charter.clone(), guard: RwLock::default() }
    }

    pub fn send(self: &Arc<Self>, folder: &Folder, state: &State, errand: Errand, sender: Sender) {
        let this = self.clone();
        let work: Box<dyn FnOnce() -> Result<Finding> + Send> = match errand.clone() {
            Errand::Inspect { task, against, commit } => {
                let (checks, conflicted) = (state.guarded_checks(), state.tasks[task].conflicted.clone());
                Box::new(move || this.inspect(&checks, &against, &commit, conflicted))
            }
            Errand::Merge { tip, work, .. } => {
                let landings =
                    work.into_iter().map(|(task, work)| Landing::of(folder, state, task, work)).collect();
                Box::new(move || this.merge(tip, landings))
            }
            Errand::MoveRef { scope: ROOT, from, to } => Box::new(move || this.move_result(&from, &to)),
            Errand::MoveRef { scope, to, .. } => {
                let name = state.scope_ref(scope);
                Box::new(move || {
                    this.repo.set_ref(&name, &to).map(|()| Finding::RefMoved { held: None, displaced: None })
                })
            }
        };
        tokio::task::spawn_blocking(move || {
            let finding = work().map_err(|error| format!("{error:#}"));
            let _ = sender.send(Input::Event(Event::Returned(errand, finding)));
        });
    }

    /// The protected paths, as agents are told them.
    pub fn protected(&self, checks: &[String]) -> Result<Vec<String>> {
        self.with_guard(checks, Guard::protected)
    }

    fn with_guard<T>(&self, checks: &[String], ask: impl FnOnce(&Guard) -> T) -> Result<T> {
        let mut known = self.guard.write().unwrap_or_else(PoisonError::into_inner);
        let (base, settings) = (&self.charter.base.commit, &self.charter.settings);
        let guard = match known.take() {
            Some(guard) => guard,
            None => Guard::new(&self.repo, base, settings.workspace.setup.as_deref(), &settings.protect)?,
        };
        known.insert(guard).extend(&self.repo, checks)?;
        drop(known);
        let known = self.guard.read().unwrap_or_else(PoisonError::into_inner);
        Ok(ask(known.as_ref().expect("the guard was made above")))
    }

    fn inspect(
        &self,
        checks: &[String],
        against: &[Oid],
        commit: &Oid,
        conflicted: impl IntoIterator<Item = String>,
    ) -> Result<Finding> {
        let inspection = self.with_guard(checks, |guard| guard.inspect(&self.repo, against, commit))??;
        let mut markers = Vec::new();
        for path in conflicted {
            if self.repo.has_leftover_markers(commit, &path, against)? {
                markers.push(path);
            }
        }
        Ok(Finding::Inspected { inspection, markers })
    }

    fn merge(&self, mut tip: Rev, landings: Vec<Landing>) -> Result<Finding> {
        let mut merges = Vec::new();
        for landing in landings {
            let merge = self.repo.merge(&tip, &landing.work, &landing.message(), landing.keeps_history)?;
            if let Merge::Clean(merged) = &merge {
                tip = merged.clone();
            }
            merges.push(merge);
        }
        Ok(Finding::Merged(merges))
    }

    /// Moves the result branch. A commit that someone else has put on it is first given a ref of its own.
    pub fn move_result(&self, from: &Oid, to: &Oid) -> Result<Finding> {
        let name = self.charter.result_ref();
        let found = self.repo.resolve(&name)?.map(|rev| rev.commit);
        if found.as_ref() == Some(to) {
            return Ok(Finding::RefMoved { held: None, displaced: None });
        }
        let mut displaced = None;
        if let Some(found) = found.filter(|found| found != from)
            && !self.repo.is_ancestor(&found, to)?
        {
            let kept = format!("{}/displaced/{}", self.charter.refs(), found.short());
            self.repo.set_ref(&kept, &found)?;
            displaced = Some(kept);
        }
        let held = self.repo.move_branch(&name, to)?;
        if held.is_some() {
            // The tip needs some ref meanwhile, or a `git gc` could take it.
            self.repo.set_ref(&self.charter.root_ref(), to)?;
        }
        Ok(Finding::RefMoved { displaced: displaced.filter(|_| held.is_none()), held })
    }
}

impl Landing {
    fn of(folder: &Folder, state: &State, id: TaskId, work: Oid) -> Self {
        let task = &state.tasks[id];
        let scope = state.scopes.get(&id);
        let is_whole = scope.is_none_or(|scope| !scope.accepted && scope.early.is_none());
        let verdict =
            state.verdict(id).filter(|_| is_whole).map_or("none".into(), |verdict| verdict.to_string());
        let goal = state.specs[id].scoped_goal.trim();
        let goal = goal
            .lines()
            .next()
            .unwrap_or_default()
            .split(". ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        Self {
            work,
            subject: format!("{}{goal}", if is_whole { "" } else { "Part of: " }),
            handoff: task.handoff.filter(|_| is_whole).map(|paper| folder.paper(state, paper)),
            trailers: format!(
                "Orchestrate-Run: {}\nOrchestrate-Task: {}\nOrchestrate-Verdict: {verdict}",
                state.charter.slug, task.path
            ),
            keeps_history: scope.is_some() || task.carries.is_some(),
        }
    }

    fn message(&self) -> String {
        let handoff = self.handoff.as_deref().and_then(read_handoff);
        let body = handoff.as_ref().map_or("", |handoff| handoff.summary());
        forge::commit_message(&self.subject, body, &self.trailers)
    }
}
