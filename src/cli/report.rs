//! `orchestrate report`.

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::view::Report;

/// Print the report: the outcome, what needs you, and the evidence. It also writes report.md and report.html
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate report | less")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let folder = &context.folder;
        let was_live = folder.engine().is_some();
        let state = folder.load()?;
        let report = Report::of(folder, &state, was_live)?;
        let written = report.write(folder);
        // An engine that has stopped meanwhile wrote its last report, which ours must not replace.
        if was_live && folder.load()?.run.status != state.run.status {
            return self.run(context);
        }
        print::result(&report.markdown);
        match written {
            Ok(()) => print::aside(format!(
                "\nThe page is {}.",
                context.shown_folder().join("report.html").display()
            )),
            Err(error) => print::error(&error),
        }
        Ok(Exit::Done)
    }
}
