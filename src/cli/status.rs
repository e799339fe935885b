//! `orchestrate status`.

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::view::{self, RunView, Screen};

/// Show a run's tree: each task's state, time and cost, and why it waits
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  orchestrate status --json | jq '.tasks[] | select(.status == \"failed\")'"
)]
pub struct Args {
    /// Show every task, even if they do not fit on the screen
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Print state.json
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        context.take_edits()?;
        let snapshot = RunView::read(&context.folder)?;
        if self.json {
            print::result(snapshot.json()?);
            return Ok(Exit::Done);
        }
        let mut screen = Screen::of(std::io::stdout()).unwrap_or(Screen::ENDLESS);
        if self.all {
            screen.height = Screen::ENDLESS.height;
        }
        view::show(&view::status(&snapshot, screen, &speller(context)));
        Ok(Exit::Done)
    }
}

/// [`RunContext::command`] for thousands of commands: it looks at the repository's runs only once.
pub fn speller(context: &RunContext) -> impl Fn(&str) -> String {
    let pattern = context.command("VERB");
    move |verb| pattern.replacen("VERB", verb, 1)
}
