//! `orchestrate prompt`.

use std::fs;

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::view;

/// Print the prompt of a task's latest session. For a manual one, its paths and launch line go to stderr
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate prompt api/routes | less")]
pub struct Args {
    /// The task's path, or _root for the root planner. TASK.verifier is the verifier that the engine adds
    task: String,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (state, id) = context.task(&self.task)?;
        let sessions = state.jobs.values().rev().filter(|job| job.task == id && job.session().is_some());
        let (job, prompt) = sessions
            .filter_map(|job| Some((job, fs::read_to_string(context.folder.job(job).prompt()).ok()?)))
            .next()
            .with_context(|| {
                format!("{} has had no session, so it has no prompt yet", state.tree.name(id))
            })?;
        view::show_verbatim(&prompt);
        if job.is_manual() && job.end.is_none() {
            print::aside(view::directions(&context.folder, &state, job));
        }
        Ok(Exit::Done)
    }
}
