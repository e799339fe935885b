//! `orchestrate watch`: the terminal, the loop, and carrying out what the keys ask for.

use std::io::{IsTerminal, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::andon;
use super::context::RunContext;
use super::exit::Exit;
use super::status::speller;
use crate::view::{KeyAction, Watch};

const FRAME: Duration = Duration::from_millis(250);

/// Watch a run on a live screen: the tree, each session's output and handoff, and keys to steer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate watch --slug rest-api")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        ensure!(
            stdin().is_terminal() && stdout().is_terminal(),
            "watch needs a terminal; without one, use `{}` or `{}`",
            context.command("status"),
            context.command("logs TASK -f")
        );
        let watch = Watch::open(&context.folder)?;
        let must_leave = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, must_leave.clone())?;
        }
        let watched = ratatui::try_init().map_err(Into::into).and_then(|mut terminal| {
            execute!(stdout(), EnableBracketedPaste)?;
            attend(context, watch, &mut terminal, &must_leave)
        });
        let _ = execute!(stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
        watched.map(|()| Exit::Done)
    }
}

fn attend(
    context: &RunContext,
    mut watch: Watch,
    terminal: &mut DefaultTerminal,
    must_leave: &AtomicBool,
) -> Result<()> {
    while !must_leave.load(Ordering::Relaxed) {
        watch.refresh(&speller(context))?;
        terminal.draw(|frame| watch.draw(frame))?;
        if !event::poll(FRAME)? {
            continue;
        }
        match watch.handle(event::read()?) {
            Some(KeyAction::Quit) => break,
            Some(KeyAction::Andon { raised: true }) => watch.report(
                andon::raise(context, "").map(|_| "The andon is raised. The same key clears it.".into()),
            ),
            Some(KeyAction::Andon { raised: false }) => watch.report(andon::clear(context)),
            Some(KeyAction::Request(request)) => watch.report(context.request(&request)),
            None => {}
        }
    }
    Ok(())
}
