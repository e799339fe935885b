//! What an engine puts in order before it leaves: the run's refs, and the worktrees of a run that is over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::git_ops::GitOps;
use crate::disk;
use crate::git::{Repo, Worktree};
use crate::run::{GitResult, Phase, ROOT, RunStatus, State};

/// Returns what a person should know of it.
pub fn tidy(repo: &Repo, git_ops: &GitOps, state: &State) -> Vec<String> {
    let mut news = mend_refs(repo, git_ops, state).unwrap_or_else(|error| vec![format!("{error:#}")]);
    if matches!(state.run.status, RunStatus::Done | RunStatus::Failed) {
        news.extend(remove_worktrees(repo, state).err().map(|error| format!("{error:#}")));
    }
    news
}

/// The journal says where each ref belongs, whatever an agent with no sandbox did to it.
fn mend_refs(repo: &Repo, git_ops: &GitOps, state: &State) -> Result<Vec<String>> {
    let found = repo.refs(&state.config.refs())?.into_iter().collect::<BTreeMap<_, _>>();
    let work = state
        .jobs
        .values()
        .filter_map(|job| Some((state.config.work_ref(&job.name), job.end.as_ref()?.work.as_ref()?)));
    let scopes = state.plans.scopes().filter(|&id| id != ROOT && state.tasks[id].phase != Phase::Dropped);
    let mut news = Vec::new();
    for (name, commit) in work.chain(scopes.map(|id| (state.scope_ref(id), &state.queue[id].tip.commit))) {
        if found.get(&name) != Some(commit) {
            repo.set_ref(&name, commit)?;
            news.push(format!("{name} had been moved or deleted, and is put back"));
        }
    }
    let tip = &state.queue[ROOT].tip.commit;
    match state.run.is_refused() {
        true => repo.delete_refs(
            &found.keys().filter(|name| !name.contains("/work/")).cloned().collect::<Vec<_>>(),
        )?,
        false => repo.set_ref(&state.config.root_ref(), tip)?,
    }
    if *tip != state.config.base.commit
        && let GitResult::RefMoved { displaced: Some(kept), .. } =
            git_ops.move_ref(&state.config.result_ref(), tip, tip)?
    {
        news.push(format!(
            "{} had been moved, and is put back; what was there is kept as {kept}",
            state.config.result_branch()
        ));
    }
    Ok(news)
}

/// Frees the run's worktrees. One that a job is using, or that holds work with no ref, stays.
pub fn remove_worktrees(repo: &Repo, state: &State) -> Result<()> {
    let home = &state.config.home;
    let busy = state.jobs.open().map(|(_, job)| job.slot);
    let kept = busy.chain(state.slots.unsaved()).collect::<BTreeSet<_>>();
    let trash = home.0.with_file_name(".trash");
    if kept.is_empty() && home.0.exists() {
        // Whatever cannot be moved aside is deleted in place, below.
        let bin = fs::create_dir_all(&trash).and_then(|()| tempfile::tempdir_in(&trash));
        let _ = bin.and_then(|bin| fs::rename(&home.0, bin.keep().join("home")));
    }
    for slot in state.jobs.values().map(|job| job.slot).collect::<BTreeSet<_>>().difference(&kept) {
        for slot in slot.with_base_copy() {
            Worktree::new(repo, &home.worktree(slot), &home.slot_record(slot)).remove()?;
        }
    }
    if kept.is_empty() {
        disk::remove_all(&home.0)?;
    }
    empty(&trash)
}

/// Build output can take minutes to delete, and nobody should wait for that. What a reboot leaves goes next time.
fn empty(trash: &Path) -> Result<()> {
    let mut rm = Command::new("sh");
    rm.args(["-c", r#"rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }"#]).arg(trash).current_dir("/");
    let mut rm =
        rm.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    let (done, ended) = mpsc::channel();
    std::thread::spawn(move || done.send(rm.wait().is_ok()));
    let _ = ended.recv_timeout(Duration::from_millis(500));
    Ok(())
}
