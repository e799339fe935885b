//! `orchestrate andon`: the same as creating or removing the file.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::disk;

/// Pause a run, so that no new session starts, or let it go on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate andon raise \"the staging database is down\"")]
pub struct Args {
    #[command(subcommand)]
    verb: AndonVerb,
}

#[derive(clap::Subcommand)]
enum AndonVerb {
    /// Start no new session; running ones finish
    #[command(after_help = "Example:\n  orchestrate andon raise \"the staging database is down\"")]
    Raise {
        /// Why, for whoever looks at the run
        reason: Vec<String>,
    },
    /// Go on
    #[command(after_help = "Example:\n  orchestrate andon clear")]
    Clear,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        print::result(match self.verb {
            AndonVerb::Raise { reason } => raise(context, &reason.join(" "))?,
            AndonVerb::Clear => clear(context)?,
        });
        Ok(Exit::Done)
    }
}

pub fn raise(context: &RunContext, reason: &str) -> Result<String> {
    disk::replace_durably(&context.folder.andon(), format!("{reason}\n"))?;
    Ok("The andon is raised: running sessions finish, and no new one starts.".into())
}

pub fn clear(context: &RunContext) -> Result<String> {
    let andon = context.folder.andon();
    match fs::remove_file(&andon) {
        Ok(()) => Ok("The andon is cleared.".into()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok("The andon was not raised.".into()),
        Err(error) => Err(error).with_context(|| format!("cannot remove {}", andon.display())),
    }
}
