//! `orchestrate status`.

use anyhow::Result;

use super::place::Place;
use super::{Exit, print};
use crate::disk;
use crate::view::Snapshot;

/// Show a run's tree: each task's state, time and cost, and why it waits
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  orchestrate status --json | jq '.tasks[] | select(.status == \"failed\")'"
)]
pub struct Args {
    /// Print state.json
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, place: &Place) -> Result<Exit> {
        let snapshot = Snapshot::read(&place.folder)?;
        if self.json {
            print::result(disk::json(&snapshot)?);
        } else {
            snapshot
                .tasks
                .iter()
                .for_each(|task| print::result(format!("{} {} {}", task.path, task.status, task.why)));
        }
        Ok(Exit::Done)
    }
}
