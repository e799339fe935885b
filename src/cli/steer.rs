//! The verbs that hand the run a request: `tell`, `answer`, `retry`, `drop`, `grant` and `revoke`.

use anyhow::{Error, Result, ensure};

use super::context::RunContext;
use super::exit::Exit;
use super::rewind::{self, Alteration};
use super::{print, resume};
use crate::run::{Phase, Request, RunStatus, State, TaskId};
use crate::settings::Config;

/// Wake the root planner with a message, or send one to a task. One that has landed is amended
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate tell \"Use SQLite, not Postgres\"")]
pub struct TellArgs {
    /// The message
    text: String,
    /// The task that it is for
    #[arg(long)]
    task: Option<String>,
}

/// Answer a question
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate answer Q-1 \"Keep the old endpoint\"")]
pub struct AnswerArgs {
    /// The question, as `status` shows it
    id: String,
    /// Your answer
    text: String,
}

/// Give a failed or blocked task fresh attempts, on the work that it has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate retry api/routes")]
pub struct RetryArgs {
    /// The task's path
    task: String,
}

/// Give a task up. If it has landed, the rest is replayed without it and checked again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate drop api/docs")]
pub struct DropArgs {
    /// The task's path
    task: String,
    /// Drop the tasks that depend on it too
    #[arg(long, alias = "with-dependents")]
    with_dependants: bool,
}

/// Give the root planner a grant that the config defines
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate grant staging-db")]
pub struct GrantArgs {
    /// The grant
    name: String,
}

/// Take a grant back from the whole tree. Sessions that hold it are ended, and go on without it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate revoke staging-db")]
pub struct RevokeArgs {
    /// The grant
    name: String,
}

impl TellArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (text, (state, id)) = (said(self.text)?, context.task(self.task.as_deref().unwrap_or_default())?);
        if !rewind::is_needed_for(&state, id) {
            rewind::carry_commits(context)?;
            return send(context, Request::Tell { task: self.task, text });
        }
        let (name, told) = (state.tree.name(id), vec![(id, text)]);
        rewind::request(
            context,
            Alteration { told, what: format!("{name} amended"), ..Alteration::default() },
        )?;
        answer(
            context,
            format!("{name} is sent back with your message. Its new work will replace its commit."),
        )
    }
}

impl AnswerArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        send(context, Request::Answer { id: self.id, text: said(self.text)? })
    }
}

impl RetryArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        rewind::carry_commits(context)?;
        send(context, Request::Retry(self.task))
    }
}

impl DropArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (state, id) = context.task(&self.task)?;
        let (name, others) = (state.tree.name(id), dependants(&state, id));
        if state.tasks[id].phase == Phase::Dropped && rewind::is_unfinished(context)? {
            return resume::Args::detached(false).run(context);
        }
        for &id in [&id].into_iter().chain(others.iter().filter(|_| self.with_dependants)) {
            state.can_drop(id).map_err(Error::msg)?;
        }
        if !rewind::is_needed_for(&state, id) {
            for &other in others.iter().rev().filter(|_| self.with_dependants) {
                print::result(context.request(&Request::Drop(state.tree.name(other).into()))?);
            }
            return send(context, Request::Drop(self.task));
        }
        ensure!(
            others.is_empty() || self.with_dependants,
            "nothing was dropped. These depend on {name}: {}. To drop them too, add --with-dependants",
            Vec::from_iter(others.iter().map(|&id| state.tree.name(id))).join(", ")
        );
        let mut dropped = [vec![id], others].concat();
        // A subplanner goes with the last of its tasks.
        let scope = state.tree[id].parent;
        let is_left = |it: TaskId| {
            !dropped.contains(&it)
                && state.tasks[it].phase != Phase::Dropped
                && state.tree.target(it).is_none()
        };
        if rewind::is_needed_for(&state, scope) && !state.tree.planned(scope).any(is_left) {
            dropped.push(scope);
        }
        let what = format!("{} dropped", state.tree.names(&dropped));
        let said = format!("{what}. The result as it was stays under {}/replaced/.", state.config.refs());
        rewind::request(context, Alteration { dropped, what, ..Alteration::default() })?;
        if !rewind::has_ended(&state) {
            return answer(context, said);
        }
        print::result(said);
        let exit = resume::Args::detached(false).run(context)?;
        Ok(if exit == Exit::Failed && state.run.status == RunStatus::Failed { Exit::Done } else { exit })
    }
}

/// The tasks that depend on this one or on its verifiers, directly or not, each after one that it needs.
fn dependants(state: &State, id: TaskId) -> Vec<TaskId> {
    let (mut all, mut done) = (vec![id], 0);
    while let Some(&need) = all.get(done) {
        // Whoever built on a scope that has landed built on each task in it.
        let needs = state.tree.lineage(need).filter(|&it| it == need || state.tasks[it].phase.is_landed());
        let needs = needs.flat_map(|it| state.verifiers(it).chain([it]));
        for &other in needs.flat_map(|it| &state.tree.edges(it).dependants) {
            let goes_anyway = state.tree.target(other).is_some_and(|target| all.contains(&target));
            if !all.contains(&other) && !goes_anyway && state.tasks[other].phase != Phase::Dropped {
                all.push(other);
            }
        }
        done += 1;
    }
    all.split_off(1)
}

impl GrantArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let grant = Config::load(context.repo.checkout())?.grants.remove(&self.name);
        send(context, Request::Grant(self.name, grant))
    }
}

impl RevokeArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        send(context, Request::Revoke(self.name))
    }
}

fn said(text: String) -> Result<String> {
    ensure!(!text.trim().is_empty(), "the text is empty");
    Ok(text)
}

fn send(context: &RunContext, request: Request) -> Result<Exit> {
    answer(context, context.request(&request)?)
}

fn answer(context: &RunContext, response: String) -> Result<Exit> {
    print::result(response);
    if context.folder.engine().is_none() && context.folder.load()?.run.status != RunStatus::Done {
        print::aside(format!("The run is not live. `{}` goes on with it.", context.command("resume")));
    }
    Ok(Exit::Done)
}
