//! `orchestrate approve`, and the same question asked at the terminal.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use super::{print, resume};
use crate::run::{ROOT, Request};
use crate::settings::Mode;
use crate::store::Lock;
use crate::{engine, view};

/// Approve the first plan, or a task that needs it. A run with no live engine goes on here
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate approve deploy-staging")]
pub struct Args {
    /// The task; left out, the plan
    task: Option<String>,
    /// Switch the run to this mode
    #[arg(long, conflicts_with = "task")]
    mode: Option<Mode>,
    /// If no engine is live, go on in the background
    #[arg(long)]
    detach: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let was_live = context.folder.engine().is_some();
        print::result(
            context
                .request(&self.task.map_or(Request::ApprovePlan { mode: self.mode }, Request::ApproveTask))?,
        );
        if was_live { Ok(Exit::Done) } else { resume::Args::detached(self.detach).run(context) }
    }
}

/// Shows the plan until the person approves it, sends it back or leaves. Says whether the run is to go on.
pub fn ask(context: &RunContext) -> Result<bool> {
    loop {
        let state = context.folder.load()?;
        print::aside(format!("\n{}", view::approval(&state, &context.repo, &context.shown_folder())));
        let other = state.settings().mode.other();
        let question =
            format!("\n[y] approve  [m] approve in {other} mode  [e] edit  [c] comment  [n] not now: ");
        let Some(choice) = read_line(&question)? else { return Ok(false) };
        let request = match choice.to_lowercase().as_str() {
            "y" | "yes" | "a" | "approve" => Request::ApprovePlan { mode: None },
            "m" => Request::ApprovePlan { mode: Some(other) },
            "n" | "no" | "q" => return Ok(false),
            "c" | "comment" => {
                match read_line("Your comment for the planner: ")?.filter(|text| !text.is_empty()) {
                    Some(text) => Request::Tell { task: None, text },
                    None => continue,
                }
            }
            "e" | "edit" => {
                edit(&context.folder.plan(&state, ROOT))?;
                engine::visit(&context.repo, &context.folder, &Lock::take(&context.folder)?)?;
                // A good edit may have checks to be tried on the base, which takes the engine.
                if context.folder.load()?.run.bad_edit.is_none() {
                    return Ok(true);
                }
                continue;
            }
            _ => continue,
        };
        match context.request(&request) {
            Ok(_) => return Ok(true),
            Err(error) => print::error(&error),
        }
    }
}

/// As in git, the editor's variable holds a shell command.
fn edit(path: &Path) -> Result<()> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let editor = editor.as_deref().unwrap_or("vi");
    let status = Command::new("sh").arg("-c").arg(format!("{editor} \"$0\"")).arg(path).status();
    if !status.context("cannot start your editor")?.success() {
        read_line(&format!(
            "`{editor}` failed. You can also edit {} elsewhere. Press Enter to go on: ",
            path.display()
        ))?;
    }
    Ok(())
}

/// `None` at the end of input.
fn read_line(question: &str) -> Result<Option<String>> {
    std::io::stderr().write_all(question.as_bytes())?;
    let mut line = String::new();
    Ok((std::io::stdin().read_line(&mut line)? > 0).then(|| line.trim().to_owned()))
}
