//! `orchestrate ask`, for sessions. It works through the outbox, which is all that a sandbox lets them write.

use std::path::Path;

use anyhow::{Context, Result};

use super::exit::Exit;
use super::print;
use crate::session;

/// For an agent in a session: ask its planner a question
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate ask \"May the old endpoint go?\"")]
pub struct Args {
    /// The question
    #[arg(required = true)]
    text: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let outbox = std::env::var_os("ORCHESTRATE_OUTBOX");
        let outbox = outbox
            .context("`ask` works only inside a session; to speak to the planner, use `orchestrate tell`")?;
        session::ask(Path::new(&outbox), &self.text.join(" "))?;
        print::result(
            "Asked. The answer comes in your next session: go on with what you can, or hand off `blocked`.",
        );
        Ok(Exit::Done)
    }
}
