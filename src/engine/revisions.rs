//! What only git can add to a plan: the commits that it names, and refs that keep them.

use anyhow::Result;

use super::withheld;
use crate::git::{Oid, Repo};
use crate::plan::{self, Draft, Fault};
use crate::run::{ROOT, Revision, RunConfig, State, TaskId, Ticket};

/// Pins each `startingRef` of a draft to the commit that it names now, and holds its tickets to the run's.
pub fn revision(repo: &Repo, base: &Oid, tickets: &[Ticket], draft: Draft) -> Revision {
    let mut revision = Revision { plan: draft.plan, faults: draft.faults, ..Revision::default() };
    for (index, task) in revision.plan.tasks.iter().enumerate() {
        for number in task.tickets.iter().filter(|&&number| tickets.iter().all(|it| it.number != number)) {
            let place = format!("tasks[{index}].tickets ({})", task.name);
            let fault = format!(
                "the run has no ticket #{number}; leave it out, or start the run with `--issue {number}`"
            );
            revision.faults.push(Fault::new(place, fault));
        }
        let Some(name) = task.starting_ref.as_ref().filter(|name| !revision.starts.contains_key(*name))
        else {
            continue;
        };
        let fault = match repo.resolve(name).ok().flatten() {
            None => format!("this repository has no commit `{name}`"),
            Some(rev) if repo.are_related(base, &rev.commit).is_ok_and(|related| !related) => {
                format!("`{name}` has no history in common with the run's base, so it cannot be merged")
            }
            Some(rev) => {
                revision.starts.insert(name.clone(), rev.commit);
                continue;
            }
        };
        let place = format!("tasks[{index}].startingRef ({})", task.name);
        revision
            .faults
            .push(Fault::new(place, format!("{fault}; leave it out to start from the scope's tip")));
    }
    revision
}

/// Knows all that it takes to read a revision of one scope, so that this can wait for another thread.
pub struct RevisionReader {
    config: RunConfig,
    tip: Oid,
    /// Those under which the plan's own checks run.
    grants: Vec<String>,
}

impl RevisionReader {
    pub fn new(state: &State, scope: TaskId) -> Self {
        let grants = if scope == ROOT { Vec::new() } else { Vec::from_iter(state.grants(scope)) };
        Self { config: state.config.clone(), tip: state.queue[scope].tip.commit.clone(), grants }
    }

    /// The revision, with its commits kept.
    pub fn read(&self, repo: &Repo, text: &str) -> Revision {
        let Self { config, tip, grants } = self;
        let mut revision = revision(repo, &config.base.commit, &config.tickets, plan::read_revision(text));
        if let Err(error) = keep_commits(repo, config, revision.starts.values()) {
            revision.faults.push(Fault::new("startingRef", format!("{error:#}")));
        }
        revision.faults.extend(withheld::faults(repo, tip, &config.settings, &revision.plan, grants));
        revision
    }
}

/// Puts commits from outside the run under refs of the run. That comes before the journal names them.
pub fn keep_commits<'a>(
    repo: &Repo,
    config: &RunConfig,
    commits: impl IntoIterator<Item = &'a Oid>,
) -> Result<()> {
    let commits = commits.into_iter().collect::<std::collections::BTreeSet<_>>();
    let refs =
        commits.into_iter().map(|commit| (config.kept_ref(commit), commit.clone())).collect::<Vec<_>>();
    if refs.is_empty() { Ok(()) } else { repo.set_refs(&refs) }
}
