//! `orchestrate check`.

mod checkout;
mod in_session;

use std::env;

use anyhow::{Result, ensure};

use super::exit::Exit;

/// Run the project's checks on your files as they stand. In a session, say which gate would refuse the work
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate check")]
pub struct Args {
    /// In a checkout, run them with no sandbox
    #[arg(long)]
    no_sandbox: bool,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let role = env::var("ORCHESTRATE_ROLE").unwrap_or_default();
        ensure!(role != "check", "a check cannot run `orchestrate check`, which would run it again");
        if role.is_empty() { checkout::check(self.no_sandbox) } else { in_session::check() }
    }
}
