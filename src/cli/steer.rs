//! The verbs that only hand the run a request: `tell`, `answer`, `retry`, `drop`, `grant` and `revoke`.

use anyhow::{Result, ensure};

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::run::{Request, RunStatus};
use crate::settings::Config;

/// Wake the root planner with a message, or leave one for a task's next session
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

/// Give a task up, and say what depends on it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate drop api/docs")]
pub struct DropArgs {
    /// The task's path
    task: String,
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
        send(context, Request::Tell { task: self.task, text: said(self.text)? })
    }
}

impl AnswerArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        send(context, Request::Answer { id: self.id, text: said(self.text)? })
    }
}

impl RetryArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        send(context, Request::Retry(self.task))
    }
}

impl DropArgs {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        send(context, Request::Drop(self.task))
    }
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
    print::result(context.request(&request)?);
    if context.folder.engine().is_none() && context.folder.load()?.run.status != RunStatus::Done {
        print::aside(format!("The run is not live. `{}` goes on with it.", context.command("resume")));
    }
    Ok(Exit::Done)
}
