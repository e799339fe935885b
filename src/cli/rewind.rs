//! Asking the run to replay its result. Git knows which commits that takes, and whose each is.

use anyhow::{Context, Result, bail, ensure};

use super::context::{POLL, RunContext};
use super::offer;
use super::outgoing::task_of;
use crate::git::{Commit, Oid, Repo, Rev};
use crate::run::{Phase, ROOT, Request, Rewind, RewoundCommit, RunStatus, State, TaskId};
use crate::{engine, view};

/// What the person wants changed. With nothing, it is only that their own commits are carried.
#[derive(Clone, Default)]
pub struct Alteration {
    pub base: Option<Rev>,
    pub dropped: Vec<TaskId>,
    pub told: Vec<(TaskId, String)>,
    pub objections: Vec<(TaskId, String)>,
    /// For the report, as in `api was dropped`.
    pub what: String,
}

/// Only a replay can change this task: it has landed, or waits to land again.
pub fn is_needed_for(state: &State, id: TaskId) -> bool {
    let task = &state.tasks[id];
    id != ROOT && task.verifier().is_none() && (task.phase.is_landed() || is_waiting(state, id))
}

fn is_waiting(state: &State, id: TaskId) -> bool {
    let task = &state.tasks[id];
    task.relanding().is_some() || task.scope().is_some() && matches!(task.phase, Phase::Waiting { .. })
}

/// A run that had ended has a replay to finish, and no engine.
pub fn is_unfinished(context: &RunContext) -> Result<bool> {
    let state = context.folder.load()?;
    let had_ended = state.tasks[ROOT].scope().is_some_and(|scope| scope.closed.is_some());
    Ok(had_ended && !has_ended(&state) && context.folder.engine().is_none())
}

pub fn has_ended(state: &State) -> bool {
    matches!(state.run.status, RunStatus::Done | RunStatus::Failed)
}

/// Makes the person's changes to the result branch part of the run, before that moves the branch again. Unless its
/// engine left in good order, a crash may be why the branch differs, so only commits that are plainly theirs count.
pub fn carry_commits(context: &RunContext) -> Result<()> {
    let (repo, state) = (&context.repo, context.folder.load()?);
    let tip = &state.queue[ROOT].tip.commit;
    let Some(at) = repo.branch(&state.config.result_branch())?.filter(|at| at.commit != *tip) else {
        return Ok(());
    };
    let is_on_top = || -> Result<bool> {
        let new = repo.commits(&at.commit, [tip])?;
        Ok(repo.is_ancestor(tip, &at.commit)? && new.iter().all(|commit| task_of(&state, commit).is_none()))
    };
    let is_quiet =
        context.folder.engine().is_none() && state.jobs.open().next().is_none() && !is_landing(&state);
    if is_quiet
        && (state.run.status != RunStatus::Running || is_on_top().unwrap_or(false))
        && offer::result(repo, &state)? == at
    {
        request(
            context,
            Alteration { what: "your own commits were taken in".into(), ..Alteration::default() },
        )?;
    }
    Ok(())
}

/// A live run may land work meanwhile, and is then asked again.
pub fn request(context: &RunContext, alteration: Alteration) -> Result<()> {
    let mut state = context.folder.load()?;
    loop {
        let Err(refusal) = request_at(context, &state, alteration.clone()) else { return Ok(()) };
        std::thread::sleep(POLL);
        let before = std::mem::replace(&mut state, context.folder.load()?);
        let has_moved =
            is_landing(&before) || is_landing(&state) || state.tasks.moves() != before.tasks.moves();
        if !has_moved || context.folder.engine().is_none() && !has_ended(&state) {
            return Err(refusal);
        }
    }
}

fn is_landing(state: &State) -> bool {
    state.tree.ids().any(|id| state.queue.get(id).is_some_and(|scope| scope.landing.is_some()))
}

fn request_at(context: &RunContext, state: &State, alteration: Alteration) -> Result<()> {
    let repo = &context.repo;
    let (config, tip, result) = (&state.config, &state.queue[ROOT].tip, offer::result(repo, state)?);
    let Alteration { mut base, mut dropped, told, objections, what } = alteration;
    let targets: Vec<_> = told.iter().chain(&objections).map(|&(id, _)| id).chain(dropped.clone()).collect();
    let holder = repo.checkout_on(&config.result_ref())?.filter(|_| base.is_some() || !targets.is_empty());
    if let Some(holder) = holder {
        bail!(
            "{} must move, but {} has it checked out; switch that to another branch",
            config.result_branch(),
            holder.display()
        );
    }
    // What the base branch has is no longer the run's to change.
    let taken =
        config.base_branch.as_deref().filter(|_| base.is_none()).map(|name| repo.branch(name)).transpose()?;
    let taken = taken.flatten();
    // It may have signed copies, which only their trailers tell.
    for commit in taken
        .iter()
        .map(|it| repo.commits(&it.commit, [&config.base.commit]))
        .collect::<Result<Vec<_>>>()?
        .concat()
    {
        let name =
            task_of(state, &commit).filter(|&name| dropped.iter().any(|&id| state.tree.name(id) == name));
        ensure!(
            name.is_none(),
            "{} is on the base branch already; `git revert {}` takes it out there",
            name.unwrap_or_default(),
            commit.rev.commit.short()
        );
    }
    let known: Vec<_> = [Some(&config.base), base.as_ref(), taken.as_ref()]
        .into_iter()
        .flatten()
        .map(|it| it.commit.clone())
        .collect();
    let (old, mut new) =
        (repo.first_parents(&tip.commit, &known)?, repo.first_parents(&result.commit, &known)?);
    // A new base takes the place of the person's merges of the old one.
    if let Some(held) = offer::once_held(repo, state, &result)?.filter(|_| base.is_some()) {
        let merges_base = |it: &Commit| {
            it.parents.get(1).is_some_and(|side| repo.is_ancestor(side, &held).unwrap_or(false))
        };
        new.retain(|commit| task_of(state, commit).is_some() || !merges_base(commit));
    }
    ensure!(
        new.iter().all(|commit| !commit.parents.is_empty()),
        "the result has no history in common with the run's base"
    );
    let mut history = History { repo, state, commits: Vec::new() };
    let (was, is) = (history.owners(ROOT, &old), history.owners(ROOT, &new));
    // A task whose commit the person has taken off the branch is dropped.
    let is_named = |id: TaskId| new.iter().any(|commit| task_of(state, commit) == Some(state.tree.name(id)));
    dropped.extend(was.into_iter().flatten().filter(|&id| !is.contains(&Some(id)) && !is_named(id)));

    let holds_target = |id: TaskId| targets.iter().any(|&target| state.tree.is_within(target, id));
    let stays =
        |&at: &usize| base.is_none() && old.get(at) == Some(&new[at]) && !is[at].is_some_and(holds_target);
    let kept = (0..new.len()).take_while(stays).count();
    let onto = match (&base, new.get(kept)) {
        (Some(base), _) => base.clone(),
        (None, Some(first)) => repo.read_commit(&first.parents[0])?.rev,
        (None, None) => result.clone(),
    };
    if !repo.is_ancestor(&onto.commit, &tip.commit)? {
        base = Some(onto.clone());
    }
    history.add(ROOT, &new[kept..], &is[kept..])?;
    history.add_unfinished(ROOT, |id| onto != *tip || holds_target(id))?;
    targets.iter().try_for_each(|&id| history.can_change(id, dropped.contains(&id)))?;

    engine::keep_commits(repo, config, [&onto.commit])?;
    let replaced = [&tip.commit, &result.commit].into_iter().filter(|it| **it != onto.commit);
    replaced.into_iter().try_for_each(|commit| repo.set_ref(&config.replaced_ref(commit), commit))?;
    let (moves, commits, to) = (state.tasks.moves(), history.commits, onto.commit.clone());
    context.request(&Request::Rewind(Box::new(Rewind {
        moves,
        onto,
        base,
        commits,
        dropped,
        told,
        objections,
        what,
    })))?;
    // With no engine to move it, the branch would go on showing what is no longer the result.
    if context.folder.engine().is_none() && repo.checkout_on(&config.result_ref())?.is_none() {
        repo.swap_ref(&config.result_ref(), &result.commit, &to)?;
    }
    Ok(())
}

/// The commits to replay, each subplanner's followed by those of its tasks.
struct History<'a> {
    repo: &'a Repo,
    state: &'a State,
    commits: Vec<RewoundCommit>,
}

impl History<'_> {
    /// The landed task of each commit. A subplanner that has landed in several parts owns none of them.
    fn owners(&self, scope: TaskId, commits: &[Commit]) -> Vec<Option<TaskId>> {
        let state = self.state;
        let named = |commit: &Commit| {
            state.tree.find(task_of(state, commit)?).ok().filter(|&id| state.tree[id].parent == scope)
        };
        let names: Vec<_> = commits.iter().map(named).collect();
        let mut carried: Vec<_> =
            state.tree.planned(scope).filter(|&id| state.tasks[id].began.is_none()).collect();
        carried.sort_by_key(|&id| state.tasks[id].moved);
        let owner = |(commit, &name): (&Commit, &Option<TaskId>)| {
            let is_its = |id: &TaskId| state.tasks[*id].phase.commit() == Some(&commit.rev.commit);
            let name = name.filter(|_| names.iter().filter(|other| **other == name).count() == 1);
            let amended =
                name.filter(|&id| state.tasks[id].worker().is_some() && state.tasks[id].phase.is_landed());
            name.filter(is_its).or_else(|| carried.iter().copied().find(is_its)).or(amended)
        };
        commits.iter().zip(&names).map(owner).collect()
    }

    fn add(&mut self, scope: TaskId, commits: &[Commit], owners: &[Option<TaskId>]) -> Result<()> {
        for (commit, &task) in commits.iter().zip(owners) {
            let its = task.map(|id| &self.state.tasks[id]);
            let is_persons =
                its.is_none_or(|it| it.began.is_none() || it.phase.commit() != Some(&commit.rev.commit));
            let subject = Some(commit.subject())
                .filter(|it| !it.is_empty())
                .unwrap_or("A commit of the person's")
                .into();
            let (rev, from) = (commit.rev.clone(), commit.parents[0].clone());
            self.commits.push(RewoundCommit { scope, task, rev, from, subject, is_persons });
            if let Some(id) = task.filter(|&id| self.state.tasks[id].scope().is_some()) {
                self.add_scope(id, &commit.parents[0])?;
            }
        }
        Ok(())
    }

    /// `above` is a tip of its parent that lacks the scope's work.
    fn add_scope(&mut self, id: TaskId, above: &Oid) -> Result<()> {
        let (state, first) = (self.state, self.commits.len());
        let from = state.tasks[id]
            .scope()
            .and_then(|scope| scope.from.as_ref())
            .context("the scope never opened")?;
        let commits = self.repo.first_parents(&state.queue[id].tip.commit, [from])?;
        let owners = self.owners(id, &commits);
        // The last task that merged the parent's tip stands for all before it, since it has resolved their conflicts.
        let merged = |(at, owner): (usize, &Option<TaskId>)| {
            let tip = state.tasks[(*owner)?].worker()?.carries.as_ref()?;
            self.repo.is_ancestor(tip, above).unwrap_or(false).then_some((at, tip))
        };
        let merged = owners.iter().enumerate().rev().find_map(merged);
        let start = merged.map_or(0, |(at, _)| at);
        self.add(id, &commits[start..], &owners[start..])?;
        merged.into_iter().for_each(|(_, tip)| self.commits[first].from = tip.clone());
        self.add_unfinished(id, |_| true)
    }

    /// The subplanners that have opened, and have not landed.
    fn add_unfinished(&mut self, scope: TaskId, is_affected: impl Fn(TaskId) -> bool) -> Result<()> {
        let state = self.state;
        for id in state.tree.planned(scope).filter(|&id| !is_needed_for(state, id) && is_affected(id)) {
            if let Some(from) = state.tasks[id].scope().and_then(|it| it.from.clone()) {
                let (task, rev, subject) = (Some(id), state.queue[id].tip.clone(), String::new());
                self.commits.push(RewoundCommit { scope, task, rev, from, subject, is_persons: false });
                self.add_scope(id, &state.queue[scope].tip.commit)?;
            }
        }
        Ok(())
    }

    /// A task whose commit is not among those replayed cannot be taken out. A worker can still add to it.
    fn can_change(&self, id: TaskId, is_dropped: bool) -> Result<()> {
        let state = self.state;
        let is_replayed =
            |id| id == ROOT || is_waiting(state, id) || self.commits.iter().any(|it| it.task == Some(id));
        let can = match is_dropped {
            _ if is_replayed(id) || !state.tasks[id].phase.is_landed() => true,
            true => view::own_patches(self.repo, state, &[id], 0)?.is_empty(),
            false => state.tasks[id].worker().is_some() && is_replayed(state.tree[id].parent),
        };
        ensure!(
            can,
            "{} has no commit that can be replaced: it is on the base branch already, or was merged with other work. \
             `orchestrate tell` can ask the root planner for a change",
            state.tree.name(id)
        );
        Ok(())
    }
}
