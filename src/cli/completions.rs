//! `orchestrate completions`.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::exit::Exit;
use super::print;

/// Print the script that makes a shell complete verbs and flags
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  orchestrate completions bash > ~/.local/share/bash-completion/completions/orchestrate"
)]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self, all: &Command) -> Result<Exit> {
        // The generator would offer the hidden verbs too.
        let verbs = all.get_subcommands().filter(|verb| !verb.is_hide_set());
        let mut shown = Command::new("orchestrate").args(all.get_arguments()).subcommands(verbs);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "orchestrate", &mut script);
        print::result(String::from_utf8(script)?);
        Ok(Exit::Done)
    }
}
