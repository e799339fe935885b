//! Making commits fit to leave the run: they close the tickets that they meet, and are signed. No tree changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::git::{Commit, Oid, Repo, Rev};
use crate::run::{ROOT, State};
use crate::view;

const CLOSES: &str = "Closes: #";

pub struct Outgoing<'a> {
    repo: &'a Repo,
    state: &'a State,
    /// The commits that the receiving branch has stay as they are.
    target: Option<&'a Oid>,
    signs: bool,
    /// Each ticket that is met, with the tasks of the root's plan that it takes.
    tickets: Vec<(u64, BTreeSet<&'a str>)>,
}

/// The task of this run that a commit's trailers name.
pub fn task_of<'a>(state: &State, commit: &'a Commit) -> Option<&'a str> {
    commit
        .trailer("Orchestrate-Task")
        .filter(|_| commit.trailer("Orchestrate-Run") == Some(&state.config.slug))
}

/// The tickets that a commit closes.
pub fn closed_by(commit: &Commit) -> impl Iterator<Item = &str> {
    commit.message.lines().filter_map(|line| line.strip_prefix(CLOSES))
}

impl<'a> Outgoing<'a> {
    pub fn new(repo: &'a Repo, state: &'a State, result: &Rev, target: Option<&'a Oid>) -> Result<Self> {
        let (mut tickets, mut fates) = (Vec::new(), view::ticket_fates(state));
        fates.retain(|fate| fate.is_met());
        let commits = if fates.is_empty() {
            Vec::new()
        } else {
            repo.commits(&result.commit, [&state.config.base.commit])?
        };
        let is_reverted = |commit: &Commit| {
            let mut others = commits.iter().filter(|other| task_of(state, other).is_none());
            let subject = format!("Revert \"{}\"", commit.subject());
            others
                .any(|other| other.message.contains(commit.rev.commit.as_str()) || other.subject() == subject)
        };
        for fate in fates {
            let patches = view::own_patches(repo, state, &fate.landed, 0)?;
            let paths: Vec<_> = patches.keys().map(|&id| state.tree.name(id)).collect();
            if !commits
                .iter()
                .any(|it| task_of(state, it).is_some_and(|task| paths.contains(&task)) && is_reverted(it))
            {
                let tops = patches
                    .keys()
                    .filter_map(|&id| state.tree.lineage(id).find(|&it| state.tree[it].parent == ROOT));
                tickets.push((fate.number, tops.map(|id| state.tree.name(id)).collect()));
            }
        }
        Ok(Self { repo, state, target, signs: repo.signs_commits()?, tickets })
    }

    /// `head` as it goes out. What becomes of a commit depends only on its history, so branches that share commits
    /// still do.
    pub fn prepare(&self, head: &Rev) -> Result<Rev> {
        if !self.signs && self.state.config.tickets.is_empty() {
            return Ok(head.clone());
        }
        let base = &self.state.config.base.commit;
        let new = self.repo.commits(&head.commit, [base].into_iter().chain(self.target))?;
        let new: BTreeSet<_> = new.into_iter().map(|commit| commit.rev.commit).collect();
        let (mut tickets, mut copies) = (self.tickets.clone(), BTreeMap::<Oid, Oid>::new());
        for old in self.repo.commits(&head.commit, [base])? {
            let mut commit = old.clone();
            commit.parents =
                old.parents.iter().map(|parent| copies.get(parent).unwrap_or(parent).clone()).collect();
            if let Some(task) = task_of(self.state, &old) {
                let lines = old.message.lines().filter(|line| !line.starts_with(CLOSES)).map(String::from);
                let met = tickets.iter_mut().filter_map(|(number, needed)| {
                    (needed.remove(task) && needed.is_empty()).then(|| format!("{CLOSES}{number}"))
                });
                commit.message = lines.chain(met).collect::<Vec<_>>().join("\n");
            }
            if new.contains(&old.rev.commit) {
                copies.insert(old.rev.commit.clone(), self.write(&commit, commit == old)?);
            }
        }
        Ok(Rev {
            commit: copies.remove(&head.commit).unwrap_or(head.commit.clone()),
            tree: head.tree.clone(),
        })
    }

    /// A merge commit that was made just now.
    pub fn prepare_merge(&self, merge: &Rev) -> Result<Rev> {
        Ok(Rev {
            commit: self.write(&self.repo.read_commit(&merge.commit)?, true)?,
            tree: merge.tree.clone(),
        })
    }

    fn write(&self, commit: &Commit, is_unchanged: bool) -> Result<Oid> {
        let (repo, was_signed) = (self.repo, self.repo.is_signed(&commit.rev.commit)?);
        if is_unchanged && (was_signed || !self.signs) {
            return Ok(commit.rev.commit.clone());
        }
        let plain = repo.copy_commit(commit)?.commit;
        if !self.signs {
            return Ok(plain);
        }
        // No two signatures are the same, so each is kept under the name of what it signs.
        let name = format!("{}/signed/{plain}", self.state.config.refs());
        let signed = repo.resolve(&name)?.map_or_else(|| repo.sign_commit(commit), Ok)?.commit;
        repo.set_ref(&name, &signed)?;
        Ok(signed)
    }
}
