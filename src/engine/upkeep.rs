//! What an engine puts in order before it leaves: the run's refs, and the worktrees of a run that is over.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::errands::Errands;
use crate::git::{self, Repo, Worktree};
use crate::run::{Finding, Phase, ROOT, RunStatus, State};

/// Returns what a person should know of it.
pub fn tidy(repo: &Repo, errands: &Errands, state: &State) -> Vec<String> {
    let mut troubles = mend_refs(repo, errands, state).unwrap_or_else(|error| vec![format!("{error:#}")]);
    if matches!(state.control.status, RunStatus::Done | RunStatus::Failed) {
        troubles.extend(remove_worktrees(repo, state).err().map(|error| format!("{error:#}")));
    }
    troubles
}

/// The journal says where each ref belongs, whatever an agent with no sandbox did to it.
fn mend_refs(repo: &Repo, errands: &Errands, state: &State) -> Result<Vec<String>> {
    let found = repo.refs(&state.charter.refs())?.into_iter().collect::<BTreeMap<_, _>>();
    let work = state
        .jobs
        .values()
        .filter_map(|job| Some((state.charter.work_ref(&job.name), job.end.as_ref()?.work.as_ref()?)));
    let scopes =
        state.scopes.iter().filter(|&(&id, _)| id != ROOT && state.tasks[id].phase != Phase::Dropped);
    let mut troubles = Vec::new();
    for (name, commit) in work.chain(scopes.map(|(&id, scope)| (state.scope_ref(id), &scope.tip.commit))) {
        if found.get(&name) != Some(commit) {
            repo.set_ref(&name, commit)?;
            troubles.push(format!("{name} had been moved or deleted, and is put back"));
        }
    }
    let tip = &state.scopes[ROOT].tip.commit;
    if !state.is_refused() {
        repo.set_ref(&state.charter.root_ref(), tip)?;
    }
    if *tip != state.charter.base.commit
        && let Finding::RefMoved { displaced: Some(kept), .. } = errands.move_result(tip, tip)?
    {
        troubles.push(format!(
            "{} had been moved, and is put back; what was there is kept as {kept}",
            state.charter.result_branch()
        ));
    }
    Ok(troubles)
}

/// Frees the run's worktrees. One that a job is using, or that holds work with no ref, stays.
pub fn remove_worktrees(repo: &Repo, state: &State) -> Result<()> {
    let home = &state.charter.home;
    let kept = state
        .open_jobs()
        .map(|(_, job)| job.slot)
        .chain(state.control.unsaved.iter().copied())
        .collect::<BTreeSet<_>>();
    let slots =
        state.jobs.values().map(|job| job.slot).filter(|slot| !kept.contains(slot)).collect::<BTreeSet<_>>();
    let remove = |slot| Worktree::new(repo, &home.worktree(slot), &home.slot_record(slot)).remove();
    std::thread::scope(|threads| {
        let removals = slots.into_iter().map(|slot| threads.spawn(move || remove(slot))).collect::<Vec<_>>();
        removals
            .into_iter()
            .try_for_each(|removal| removal.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    if kept.is_empty() {
        git::remove_all(&home.0)?;
    }
    Ok(())
}
