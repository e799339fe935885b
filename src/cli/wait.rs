//! `orchestrate wait`.

use std::time::Duration;

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::{outcome, print};
use crate::disk;
use crate::view::{self, RunView};

const POLL: Duration = Duration::from_millis(100);

/// Wait until a run stops or ends, and exit as it does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate wait && orchestrate merge")]
pub struct Args {
    /// Return as soon as the first plan is there, and show it
    #[arg(long)]
    plan: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let has_plan = || {
            let snapshot = disk::read_json::<RunView>(&context.folder.state_json());
            snapshot.is_ok_and(|snapshot| snapshot.awaits_approval || !snapshot.tasks.is_empty())
        };
        while context.folder.engine().is_some() {
            // The view may lag behind a comment that has just sent the plan back, so the journal has the last word.
            if self.plan && has_plan() {
                let state = context.folder.load()?;
                if state.awaits_approval() || state.run.approved {
                    print::result(view::approval(&state, &context.repo, &context.shown_folder()));
                    return Ok(Exit::Done);
                }
            }
            std::thread::sleep(POLL);
        }
        context.take_edits()?;
        Ok(outcome::tell(context, &context.folder.load()?))
    }
}
