//! `orchestrate handoff`.

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use crate::handoff::HANDOFF_LIMIT;
use crate::{disk, view};

/// Print a task's latest handoff, or the one that the engine wrote when it failed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate handoff api/routes")]
pub struct Args {
    /// The task's path, or _root for the root planner
    task: String,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (state, id) = context.task(&self.task)?;
        let path = view::latest_handoff(&context.folder, &state, id)
            .with_context(|| format!("{} has no handoff; it is {}", state.tree.name(id), state.status(id)))?;
        view::show_verbatim(&disk::read_text_file(&path, HANDOFF_LIMIT)?);
        Ok(Exit::Done)
    }
}
