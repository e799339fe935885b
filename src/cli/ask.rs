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
        let meanwhile = match std::env::var("ORCHESTRATE_ROLE").as_deref() {
            Ok("planner" | "subplanner") => {
                r#"write plan.json with what can go ahead, or with {"tasks": []}"#
            }
            Ok("worker") => "go on with what you can, or hand off `blocked`",
            _ => "go on with what you can, and end this one as your prompt says",
        };
        print::result(format!("Asked. The answer comes in your next session: {meanwhile}."));
        Ok(Exit::Done)
    }
}
