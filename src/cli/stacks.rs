//! The branches of `pr --each`: one for each task of the root's plan, with what that task needs and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::merge_checks::Checker;
use super::offer::Offer;
use super::outgoing::task_of;
use super::print;
use crate::git::{Commit, Merge, Oid, Repo, Rev};
use crate::run::{ROOT, State, TaskId};
use crate::text;

/// A task's commits and the person's edits of its files, or else one commit of the person's.
struct TaskCommits {
    name: String,
    task: Option<TaskId>,
    commits: Vec<Commit>,
    files: BTreeSet<String>,
}

pub struct TaskBranch {
    part: TaskCommits,
    pub tip: Rev,
    /// The branch that it is stacked on, and all those whose parts it holds beside its own. They come before it.
    pub parent: Option<usize>,
    pub holds: BTreeSet<usize>,
    /// Those of them that no plan named, but without which it conflicts or is red.
    pub found: Vec<usize>,
}

impl TaskBranch {
    pub fn name(&self) -> &str {
        &self.part.name
    }

    pub fn task(&self) -> Option<TaskId> {
        self.part.task
    }

    pub fn commits(&self) -> &[Commit] {
        &self.part.commits
    }
}

pub struct Stacks<'a> {
    repo: &'a Repo,
    state: &'a State,
    checker: &'a Checker<'a>,
    start: Rev,
    /// Why each tree that was tried is red.
    faults: BTreeMap<Oid, String>,
    pub branches: Vec<TaskBranch>,
    /// The names of those that got no branch, with the reasons.
    pub left_out: Vec<(String, String)>,
}

impl<'a> Stacks<'a> {
    /// `target` is the branch that is to get them, and may have some already.
    pub fn build(
        repo: &'a Repo,
        offer: &'a Offer,
        target: Option<&Oid>,
        checker: &'a Checker,
    ) -> Result<Self> {
        let (state, base) = (&offer.state, &offer.state.config.base);
        let commits = repo.first_parents(&offer.result.commit, [&base.commit].into_iter().chain(target))?;
        let start = commits.first().and_then(|first| first.parents.first()).unwrap_or(&base.commit);
        let start = repo.read_commit(start)?.rev;
        let (faults, branches, left_out) = Default::default();
        let mut stacks = Self { repo, state, checker, start, faults, branches, left_out };
        let mut parts = divide(repo, state, commits)?;
        // One that is green only with a later task gets another try, once that has its branch.
        loop {
            let (before, waiting) = (parts.len(), Vec::from_iter(parts.iter().filter_map(|part| part.task)));
            stacks.left_out.clear();
            for part in std::mem::take(&mut parts) {
                parts.extend(stacks.add(part, &waiting)?);
            }
            if parts.len() == before {
                return Ok(stacks);
            }
        }
    }

    /// Gives the part back if it can have no branch yet.
    fn add(&mut self, part: TaskCommits, waiting: &[TaskId]) -> Result<Option<TaskCommits>> {
        let mut needs = BTreeSet::new();
        for need in part.task.iter().flat_map(|&id| dependencies(self.state, id)) {
            match self.branches.iter().position(|branch| branch.task() == Some(need)) {
                Some(index) => _ = needs.insert(index),
                None if !waiting.contains(&need) => {}
                None => {
                    let why = format!("it depends on {}, which has no branch", self.state.tree.name(need));
                    self.left_out.push((part.name.clone(), why));
                    return Ok(Some(part));
                }
            }
        }
        let (mut found, mut others) = (Vec::new(), Vec::from_iter(0..self.branches.len()));
        let with = |needs: &BTreeSet<usize>, more: &[usize]| needs.iter().chain(more).copied().collect();
        let (tip, parent, holds) = loop {
            let fault = match self.try_on(&part, &needs)? {
                Ok(built) => break built,
                Err(fault) => fault,
            };
            if others.is_empty() || self.try_on(&part, &with(&needs, &others))?.is_err() {
                self.left_out.push((part.name.clone(), fault));
                return Ok(Some(part));
            }
            // The last of the fewest branches that mend it is one that it needs.
            let (mut red, mut green) = (0, others.len());
            while green - red > 1 {
                let middle = red.midpoint(green);
                let is_green = self.try_on(&part, &with(&needs, &others[..middle]))?.is_ok();
                (red, green) = if is_green { (red, middle) } else { (middle, green) };
            }
            needs.insert(others[red]);
            found.push(others[red]);
            others.truncate(red);
        };
        if tip.tree == parent.map_or(&self.start, |parent| &self.branches[parent].tip).tree {
            print::aside(format!("{} changes nothing any more, so it gets no branch.", part.name));
        } else {
            self.branches.push(TaskBranch { part, tip, parent, holds, found });
        }
        Ok(None)
    }

    /// The part on top of these branches, with its parent and all that it holds; or why that will not do.
    #[expect(clippy::type_complexity)]
    fn try_on(
        &mut self,
        part: &TaskCommits,
        needs: &BTreeSet<usize>,
    ) -> Result<Result<(Rev, Option<usize>, BTreeSet<usize>), String>> {
        let whole = |&index: &usize| self.branches[index].holds.iter().copied().chain([index]);
        let holds: BTreeSet<_> = needs.iter().flat_map(whole).collect();
        let parent = holds.iter().copied().max_by_key(|&index| self.branches[index].holds.len());
        let rest = &holds - &parent.iter().flat_map(whole).collect();
        let mut tip = parent.map_or(&self.start, |parent| &self.branches[parent].tip).clone();
        for commit in rest.iter().flat_map(|&index| self.branches[index].commits()).chain(&part.commits) {
            match self.repo.pick(commit, &commit.parents[0], &tip)? {
                Merge::Clean(next) => tip = next,
                Merge::Conflict(paths) => {
                    return Ok(Err(format!("it conflicts in {}", text::list(&paths, 10))));
                }
            }
        }
        let passed = format!("{}/checked/{}", self.state.config.refs(), tip.tree);
        if !self.faults.contains_key(&tip.tree)
            && tip.tree != self.start.tree
            && self.repo.resolve(&passed)?.is_none()
        {
            let beside = text::list(&Vec::from_iter(holds.iter().map(|&it| self.branches[it].name())), 5);
            let what = if holds.is_empty() {
                format!("{} alone", part.name)
            } else {
                format!("{} with {beside}", part.name)
            };
            match self.checker.fault(&what, &self.start, &tip, &tip)? {
                Some(fault) => _ = self.faults.insert(tip.tree.clone(), fault.reason),
                None => self.repo.set_ref(&passed, &tip.commit)?,
            }
        }
        Ok(self.faults.get(&tip.tree).cloned().map_or(Ok((tip, parent, holds)), Err))
    }
}

/// All that a task depends on, directly or not. Depending on a verifier is depending on what it judges.
fn dependencies(state: &State, id: TaskId) -> BTreeSet<TaskId> {
    let (mut all, mut next) = (BTreeSet::new(), vec![id]);
    while let Some(id) = next.pop() {
        let needs = state.tree.edges(id).needs.iter().copied().chain(state.tree.target(id));
        next.extend(needs.filter(|&need| all.insert(need)));
    }
    all
}

fn divide(repo: &Repo, state: &State, commits: Vec<Commit>) -> Result<Vec<TaskCommits>> {
    let mut patches = repo.patches(&Vec::from_iter(commits.iter().map(|commit| &commit.rev.commit)), 0)?;
    let mut parts = Vec::<TaskCommits>::new();
    for commit in commits {
        ensure!(!commit.parents.is_empty(), "the result has no history in common with the run's base");
        let task = task_of(state, &commit).and_then(|name| state.tree.child(ROOT, name));
        let files = patches.remove(&commit.rev.commit).unwrap_or_default().files;
        let files: BTreeSet<_> = files.into_iter().map(|file| file.path).collect();
        // A revert or a touch-up belongs with the last task that changed those files, so that nobody gets that without it.
        // A file that every task adds to decides only if there is no other.
        let has_own = files.iter().any(|file| !repo.is_shared(file));
        let is_its = |part: &&mut TaskCommits| match task {
            Some(_) => part.task == task,
            None => part.files.intersection(&files).any(|file| !has_own || !repo.is_shared(file)),
        };
        match parts.iter_mut().rfind(is_its) {
            Some(part) => {
                part.files.extend(files);
                part.commits.push(commit);
            }
            None => {
                let name = task.map_or_else(|| name_for(&commit, &parts), |id| state.tree.name(id).into());
                parts.push(TaskCommits { name, task, commits: vec![commit], files });
            }
        }
    }
    Ok(parts)
}

/// A name for a person's commit that outlasts a replay.
fn name_for(commit: &Commit, taken: &[TaskCommits]) -> String {
    let mut name = format!("by-hand-{}", crate::plan::slug_of(commit.subject()));
    while taken.iter().any(|part| part.name == name) {
        name += "-2";
    }
    name
}
