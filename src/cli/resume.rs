//! `orchestrate resume`: go on with a run, whatever stopped it.

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::exit::Exit;
use super::limits::LimitFlags;
use super::{drive, outcome, preflight, rewind};
use crate::engine;
use crate::run::{Cause, RunStatus};
use crate::settings::{Config, Slurm};
use crate::store::Lock;

/// Go on with a stopped run. It remembers its options, and takes new limits
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  orchestrate resume --budget 150")]
pub struct Args {
    /// Leave the run in the background
    #[arg(long)]
    detach: bool,
    /// Open a tmux pane for each live session
    #[arg(long)]
    panes: bool,
    /// Another model for every role
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
}

impl Args {
    pub fn detached(detach: bool) -> Self {
        Self { detach, ..Self::default() }
    }

    pub fn run(self, context: &RunContext) -> Result<Exit> {
        if !rewind::has_ended(&context.folder.load()?) {
            rewind::carry_commits(context)?;
        }
        // An edit of the plan may reopen a run that is done. And its engine may have been killed after its last
        // step, with the report unwritten.
        let lock = Lock::take(&context.folder)?;
        let mut state = context.folder.load()?;
        if state.run.is_refused() || state.run.status == RunStatus::Done {
            engine::visit(&context.repo, &context.folder, &lock)?;
            state = context.folder.load()?;
            if !rewind::has_ended(&state) && !state.run.is_refused() {
                drop(lock);
                return self.run(context);
            }
        }
        if state.run.is_refused() || state.run.status == RunStatus::Done {
            engine::remove_worktrees(&context.repo, &state)?;
            return Ok(outcome::tell(context, &state));
        }
        let mut settings = state.settings().clone();
        // The limits that have no flag are mended in the config.
        let Config { check_jobs, check_timeout, max_wait, weekly_limit, min_free_mb, slurm, .. } =
            Config::load(context.repo.checkout())?;
        // Jobs that are out will answer on the old remote.
        settings.slurm = Slurm { remote: settings.slurm.remote, ..slurm };
        let layer =
            Config { check_jobs, check_timeout, max_wait, weekly_limit, min_free_mb, ..self.limits.layer() };
        settings.limits = layer.limits_over(settings.limits)?;
        let is_spent = state.run.halt.as_ref().is_some_and(|halt| halt.cause == Cause::Deadline);
        let earlier = settings.limits.until.filter(|&until| !is_spent && until > Timestamp::now());
        settings.limits.until = self.limits.until()?.or(earlier);
        settings.panes = self.panes;
        if let Some(model) = self.model {
            let agents = &mut settings.agents;
            for agent in [&mut agents.planner, &mut agents.worker, &mut agents.verifier] {
                agent.model = Some(model.clone());
            }
            agents.last_attempt_model = None;
        }
        let unfinished = state.tree.ids().filter(|&id| !state.tasks[id].phase.is_settled());
        let billings = preflight::check(&context.repo, &settings, unfinished.map(|id| state.tree.spec(id)))?;
        settings.bound_spending(&billings);
        preflight::announce(&settings, &billings);
        if settings != *state.settings() {
            engine::resettle(&context.folder, &lock, settings)?;
        }
        drop(state);
        drive::drive(context, lock, self.detach)
    }
}
