//! The run's protected paths, kept up with its checks. Each command is looked at once, however many jobs there are.

use std::sync::{Mutex, PoisonError, RwLock};

use anyhow::Result;

use crate::gate::{Guard, Inspection};
use crate::git::{Oid, Repo};
use crate::run::{RunConfig, State};

#[derive(Default)]
pub struct Protection {
    commands: Mutex<GuardedCommands>,
    /// It is made when it is first needed, and not on the loop's thread.
    guard: RwLock<Option<Guard>>,
}

#[derive(Default)]
struct GuardedCommands {
    /// The run's checks, and how many of the tasks' commands, have been taken from the state.
    of_run: Vec<String>,
    of_tasks: usize,
    /// Those that the guard does not have yet.
    new: Vec<String>,
    /// A planner has taken a check back, so its script is free again.
    has_shrunk: bool,
}

impl Protection {
    pub fn follow(&self, state: &State) {
        let mut known = self.commands.lock().unwrap_or_else(PoisonError::into_inner);
        let (of_run, of_tasks) = (state.checks.commands(), state.plans.commands());
        if !of_run.starts_with(&known.of_run) {
            *known = GuardedCommands { has_shrunk: true, ..GuardedCommands::default() };
        }
        let new = [&of_run[known.of_run.len()..], &of_tasks[known.of_tasks..]].concat();
        known.new.extend(new);
        (known.of_run, known.of_tasks) = (of_run, of_tasks.len());
    }

    /// What the commit changes, and those of the `conflicted` files that still have markers.
    pub fn inspect(
        &self,
        repo: &Repo,
        config: &RunConfig,
        against: &[Oid],
        commit: &Oid,
        conflicted: impl IntoIterator<Item = String>,
    ) -> Result<(Inspection, Vec<String>)> {
        let inspection = self.ask(repo, config, |guard| guard.inspect(repo, against, commit))?;
        let mut markers = Vec::new();
        for path in conflicted {
            if repo.has_leftover_markers(commit, &path, against)? {
                markers.push(path);
            }
        }
        Ok((inspection, markers))
    }

    pub fn ask<T>(
        &self,
        repo: &Repo,
        config: &RunConfig,
        ask: impl FnOnce(&Guard) -> Result<T>,
    ) -> Result<T> {
        let commands = || self.commands.lock().unwrap_or_else(PoisonError::into_inner);
        let mut slot = self.guard.write().unwrap_or_else(PoisonError::into_inner);
        let (new, has_shrunk) = {
            let mut known = commands();
            (std::mem::take(&mut known.new), std::mem::take(&mut known.has_shrunk))
        };
        let (base, settings) = (&config.base.commit, &config.settings);
        let made = || {
            let mut guard = Guard::new(repo, base, settings.workspace.setup.as_deref(), &settings.protect)?;
            guard.extend(repo, &settings.workspace.service_commands()).map(|()| guard)
        };
        let guard = slot.take().filter(|_| !has_shrunk).map_or_else(made, Ok);
        let extended = guard.and_then(|guard| slot.insert(guard).extend(repo, &new));
        extended.inspect_err(|_| commands().new.extend(new))?;
        drop(slot);
        match &*self.guard.read().unwrap_or_else(PoisonError::into_inner) {
            Some(guard) => ask(guard),
            None => anyhow::bail!("the protected paths could not be worked out"),
        }
    }
}
