//! `orchestrate clean`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::exit::Exit;
use super::trial::Trial;
use super::{context, print};
use crate::git::{Oid, Repo, Worktree};
use crate::job::{Home, JobDir, Slot};
use crate::run::{ROOT, RunStatus, State};
use crate::settings::Executor;
use crate::store::{Folder, Lock};
use crate::{disk, engine, session, slurm, text, view};

/// Free worktrees, and remove runs that are finished and merged. With no --slug it covers every run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate clean --dry-run")]
pub struct Args {
    /// Remove stopped runs and work that is not merged too. A live run is never touched
    #[arg(long)]
    force: bool,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, slug: Option<&str>) -> Result<Exit> {
        let repo = context::repo_of_runs()?;
        let folders = if slug.is_some() { vec![Folder::select(&repo, slug)?] } else { Folder::all(&repo) };
        if folders.is_empty() {
            print::result("This repository has no run.");
        }
        let mut exit = Exit::Done;
        for folder in folders {
            match self.clean(&repo, &folder) {
                Ok(lines) => print::result(format!("{}: {}", folder.slug, lines.join("\n  "))),
                Err(error) => {
                    print::error(&error.context(format!("cannot clean the run {}", folder.slug)));
                    exit = Exit::Failed;
                }
            }
        }
        Ok(exit)
    }

    /// Returns what to say of it.
    fn clean(&self, repo: &Repo, folder: &Folder) -> Result<Vec<String>> {
        let untouched = |why: &str| Ok(vec![format!("not touched, because {why}")]);
        if folder.engine().is_some() {
            return untouched("it is live");
        }
        let _lock = Lock::take(folder)?;
        let Some(trial) = Trial::hold(folder)? else { return untouched("it is being merged") };
        let state = folder.load()?;
        // Sessions outlive an engine that was killed.
        let is_out = |dir: JobDir| session::keeper_lives(&dir) || dir.sent().exists() && !dir.exit().exists();
        if state.jobs.open().any(|(_, job)| is_out(folder.job(job))) {
            let stop = format!("orchestrate stop --now --slug {}", folder.slug);
            return untouched(&format!("its jobs are still running; `{stop}` ends them"));
        }
        if !self.dry_run {
            trial.clear(repo, &state)?;
        }
        // A run whose commits are gone cannot be judged, but must still be removable.
        let unmerged =
            unmerged(repo, &state).or_else(|error| if self.force { Ok(Vec::new()) } else { Err(error) })?;
        if unmerged.is_empty() || self.force {
            let mut lines = self.remove(repo, folder, &state)?;
            lines.extend(unmerged.iter().map(|what| format!("by force, although {what}")));
            return Ok(lines);
        }
        let mut lines = vec![self.free_worktrees(repo, &state)?];
        lines.extend(unmerged.iter().map(|what| format!("kept, because {what}")));
        lines.push(format!("`orchestrate clean --force --slug {}` removes it for good", folder.slug));
        Ok(lines)
    }

    fn free_worktrees(&self, repo: &Repo, state: &State) -> Result<String> {
        let (home, in_use) = (&state.config.home, slots_with_work(state));
        let idle = worktrees(state).into_iter().filter(|slot| !in_use.contains(slot)).collect::<Vec<_>>();
        let bytes = match in_use.is_empty() {
            true => size(&home.0),
            false => idle
                .iter()
                .flat_map(|slot| slot.with_base_copy())
                .map(|slot| slot_size(repo, home, slot))
                .sum(),
        };
        if bytes == 0 {
            return Ok("no worktree to free".into());
        }
        if !self.dry_run {
            engine::remove_worktrees(repo, state)?;
        }
        let verb = if self.dry_run { "would free" } else { "freed" };
        Ok(format!("{verb} {} ({})", text::count(idle.len(), "worktree"), amount(bytes)))
    }

    /// The journal goes last, so that a `clean` which is interrupted can be run again.
    fn remove(&self, repo: &Repo, folder: &Folder, state: &State) -> Result<Vec<String>> {
        let (config, home) = (&state.config, &state.config.home);
        let (branch, bytes) = (config.result_branch(), size(&home.0) + size(&folder.path));
        let mut refs = repo.refs(&config.refs())?.into_iter().map(|(name, _)| name).collect::<Vec<_>>();
        let mut gone = vec![
            "its folder".into(),
            text::count(worktrees(state).len(), "worktree"),
            text::count(refs.len(), "ref"),
        ];
        let holder = repo.checkout_on(&config.result_ref())?;
        if let (None, Some(at)) = (&holder, repo.branch(&branch)?) {
            refs.push(config.result_ref());
            gone.push(format!("{branch}, which was at {}", at.commit.short()));
        }
        for (name, _) in repo.refs(&format!("refs/heads/{}", config.task_branch("")))? {
            if repo.checkout_on(&name)?.is_none() {
                gone.push(name.replacen("refs/heads/", "", 1));
                refs.push(name);
            }
        }
        let mut stranded = None;
        if state.settings().executor == Executor::Slurm {
            match if self.dry_run { Ok(()) } else { slurm::clean_remote(repo, state) } {
                Ok(()) => gone.push("its refs on the remote".into()),
                // A remote that is gone for good must not keep the run here for good.
                Err(error) if self.force => {
                    stranded = Some(format!("its refs on the remote stay: {error:#}"))
                }
                Err(error) => {
                    return Err(error.context("its refs on the remote stay; --force removes the rest"));
                }
            }
        }
        if !self.dry_run {
            for slot in slots(state) {
                Worktree::new(repo, &home.worktree(slot), &home.slot_record(slot)).remove()?;
            }
            disk::remove_all(&home.0)?;
            repo.delete_refs(&refs)?;
            for checkout in config.checkout.as_deref().into_iter().chain(repo.checkout()) {
                remove_link(folder, checkout)?;
            }
            for entry in fs::read_dir(&folder.path)?.flatten().filter(|entry| entry.path().is_dir()) {
                disk::remove_all(&entry.path())?;
            }
            disk::remove_all(&folder.path)?;
        }
        let verb = if self.dry_run { "would remove" } else { "removed" };
        let held = holder.map(|checkout| format!("{branch} stays, because {} is on it", checkout.display()));
        Ok([format!("{verb} {} ({})", gone.join(", "), amount(bytes))]
            .into_iter()
            .chain(held)
            .chain(stranded)
            .collect())
    }
}

/// What would be lost with the run, a line each.
fn unmerged(repo: &Repo, state: &State) -> Result<Vec<String>> {
    let (config, mut found) = (&state.config, Vec::new());
    if matches!(state.run.status, RunStatus::Running | RunStatus::Stopped) {
        found.push("it is stopped, and could be resumed".into());
    }
    let (branch, tip) = (config.result_branch(), &state.queue[ROOT].tip.commit);
    let at = repo.branch(&branch)?.map(|at| at.commit).filter(|at| at != tip);
    // The person may have taken the result with a task reverted.
    let has_edits = at.as_ref().map_or(Ok(false), |at| repo.is_ancestor(tip, at))?;
    let is_at_merged = at.map_or(Ok(true), |at| is_merged(repo, state, &at))?;
    if !(is_merged(repo, state, tip)? || has_edits && is_at_merged) {
        found.push(format!("its result, {branch}, is not merged"));
    } else if !is_at_merged {
        found.push(format!("{branch} has other commits that are not merged"));
    }
    for (name, at) in repo.refs(&format!("refs/heads/{}", config.task_branch("")))? {
        if !repo.is_under(&at, &[config.refs()])? && !is_merged(repo, state, &at)? {
            found.push(format!("{name} has commits of yours that are not merged"));
        }
    }
    if *tip == config.base.commit && state.tree.planned(ROOT).any(|id| state.tasks[id].phase.is_landed()) {
        found.push("it changed no file, so its handoffs are its only result".into());
    }
    let tasks = view::unlanded_work(state).into_keys().collect::<Vec<_>>();
    if !tasks.is_empty() {
        found.push(format!("work that never landed is under its refs: {}", state.tree.names(&tasks)));
    }
    for (name, commit) in repo.refs(&format!("{}/displaced", config.refs()))? {
        if !is_merged(repo, state, &commit)? {
            found.push(format!("{name} has commits that are not merged"));
        }
    }
    let unsaved = slots_with_work(state)
        .into_iter()
        .map(|slot| config.home.worktree(slot))
        .filter(|path| path.exists());
    found.extend(unsaved.map(|path| format!("{} may hold work that is under no ref", path.display())));
    Ok(found)
}

/// A person's branch has the commit, or the base branch has its changes. A remote's copy of the base counts too.
fn is_merged(repo: &Repo, state: &State, commit: &Oid) -> Result<bool> {
    if *commit == state.config.base.commit
        || repo.branches_with(commit)?.iter().any(|name| !name.starts_with("orch/"))
    {
        return Ok(true);
    }
    let Some(base) = &state.config.base_branch else { return Ok(false) };
    for name in [format!("refs/heads/{base}"), format!("refs/remotes/origin/{base}")] {
        if let Some(tip) = repo.resolve(&name)?
            && repo.has_taken(&tip, commit)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn slots(state: &State) -> BTreeSet<Slot> {
    state.jobs.values().map(|job| job.slot).collect()
}

fn worktrees(state: &State) -> Vec<Slot> {
    slots(state).into_iter().filter(|&slot| state.config.home.worktree(slot).exists()).collect()
}

fn slots_with_work(state: &State) -> BTreeSet<Slot> {
    state.jobs.open().map(|(_, job)| job.slot).chain(state.slots.unsaved()).collect()
}

/// With the last link goes `.orchestrate` itself.
fn remove_link(folder: &Folder, checkout: &Path) -> Result<()> {
    let link = folder.link(checkout);
    let Some(dir) = link.parent().filter(|_| link.is_symlink()) else { return Ok(()) };
    fs::remove_file(&link)?;
    if fs::read_dir(dir)?.flatten().all(|entry| entry.file_name() == ".gitignore") {
        disk::remove_all(dir)?;
    }
    Ok(())
}

fn slot_size(repo: &Repo, home: &Home, slot: Slot) -> u64 {
    let (path, record) = (home.worktree(slot), home.slot_record(slot));
    size(Worktree::new(repo, &path, &record).git_dir()) + size(&path) + size(&record)
}

/// The bytes that it takes on disk.
fn size(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}

fn amount(bytes: u64) -> String {
    match bytes as f64 / 1e6 {
        megabytes @ ..1000.0 => format!("{megabytes:.1} MB"),
        megabytes => format!("{:.1} GB", megabytes / 1e3),
    }
}
