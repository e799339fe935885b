//! `orchestrate stop`.

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::run::{Request, RunStatus};

/// Stop a run once its sessions have finished. Their work is kept, and `resume` goes on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate stop --now && orchestrate wait")]
pub struct Args {
    /// End the running sessions too
    #[arg(long)]
    now: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        if context.folder.engine().is_none() {
            // Sessions outlive an engine that was killed, so a run with none may still have something to stop.
            let state = context.folder.load()?;
            if state.run.status != RunStatus::Running && state.jobs.open().next().is_none() {
                print::result(format!("The run {} is not running.", context.folder.slug));
                return Ok(Exit::Done);
            }
        }
        print::result(context.request(&Request::Stop { now: self.now })?);
        Ok(Exit::Done)
    }
}
