//! `orchestrate attach`: a manual session in the slot of the task's conversation, ended when the person leaves it.

use std::process::Command;

use anyhow::{Context, Result, bail};

use super::context::{POLL, RunContext};
use super::exit::Exit;
use super::print;
use crate::run::{Job, Request, State, TaskId};
use crate::settings::Executor;
use crate::{disk, git};

/// Hold a task, and open its conversation in its worktree. The run takes it back when you leave
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate attach api/routes")]
pub struct Args {
    /// The task's path
    task: String,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (state, id) = context.task(&self.task)?;
        if state.settings().executor == Executor::Slurm {
            bail!(
                "the sessions of {} are remote, so there is no conversation here to open; use `orchestrate tell --task`",
                state.tree.name(id)
            );
        }
        print::aside(context.request(&Request::Attach(self.task))?);
        let (state, job) = await_session(context, id)?;
        let (worktree, outbox) = (state.config.home.worktree(job.slot), state.config.home.outbox(&job.name));
        let talk = job.session().and_then(|session| session.continues.clone());
        let agent = state
            .settings()
            .agents
            .all()
            .into_iter()
            .find(|agent| talk.as_ref().is_some_and(|talk| talk.kind == agent.kind));
        let agent = agent.cloned().unwrap_or_else(|| state.agent(id));
        let argv = agent.kind.adapter().interactive(&agent, talk.as_ref().map(|talk| talk.id.as_str()));
        let argv = argv.unwrap_or_else(|| vec![std::env::var("SHELL").unwrap_or("sh".into())]);
        print::aside(format!(
            "The worktree is {}.\nIf you finish the task, write {}/handoff.md; otherwise its agent goes on from your work.",
            worktree.display(),
            outbox.display()
        ));
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&worktree).env("ORCHESTRATE_OUTBOX", &outbox);
        // These could point the person's git at their own checkout.
        for name in git::INHERITED_ENV {
            command.env_remove(name);
        }
        // Ctrl-C is for the program in the foreground, and must not keep the task from being handed back.
        signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default())?;
        let status = command.env("ORCHESTRATE_PORT", job.port.to_string()).status();
        if outbox.is_dir() {
            disk::replace(&outbox.join("done"), "")?;
        }
        status.with_context(|| format!("cannot start {}", argv[0]))?;
        print::result(format!("{} is handed back, with your changes.", state.tree.name(id)));
        Ok(Exit::Done)
    }
}

/// A running session is ended first, and only an engine can take in its work.
fn await_session(context: &RunContext, id: TaskId) -> Result<(State, Job)> {
    loop {
        let state = context.folder.load()?;
        let manual = state.jobs.own(id).map(|job| state.jobs[job].clone()).filter(Job::is_manual);
        let is_coming = match manual.map(|job| (context.folder.job(&job), job)) {
            Some((dir, _)) if dir.exit().exists() => false,
            Some((dir, job)) if dir.started().exists() => return Ok((state, job)),
            Some(_) => true,
            None => state.tasks[id].is_attached() && context.folder.engine().is_some(),
        };
        if !is_coming {
            let (name, resume) = (state.tree.name(id), context.command("resume --detach"));
            bail!(
                "{name} cannot be opened until its last session is taken in; run `{resume}`, and attach again"
            );
        }
        std::thread::sleep(POLL * 5);
    }
}
