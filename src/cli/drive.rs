//! Driving a run: in this terminal, with the approval screen where one is needed, or in a process of its own.

use std::fs::File;
use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::context::{POLL, RunContext};
use super::exit::Exit;
use super::{approve, outcome, print};
use crate::run::Cause;
use crate::store::Lock;
use crate::{disk, engine, text};

pub fn drive(context: &RunContext, mut lock: Lock, detach: bool) -> Result<Exit> {
    if detach {
        drop(lock);
        return launch_daemon(context);
    }
    loop {
        let state = match engine::drive(&context.repo, &context.folder, lock, false) {
            Ok(state) => state,
            Err(error) => return Ok(broke_off(context, &error)),
        };
        let waits = state.run.halt.as_ref().is_some_and(|halt| halt.cause == Cause::Person)
            && state.awaits_approval();
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if !(waits && can_ask) {
            return Ok(outcome::tell(context, &state));
        }
        if !approve::ask(context)? {
            print::aside(format!("The run is stopped. `{}` goes on with it.", context.command("approve")));
            return Ok(Exit::Stopped);
        }
        lock = Lock::take(&context.folder)?;
    }
}

/// The engine itself has failed, most likely for a full disk. The journal is whole, and sessions go on.
fn broke_off(context: &RunContext, error: &anyhow::Error) -> Exit {
    print::error(error);
    print::aside(format!("Nothing is lost. Mend that, and go on with `{}`.", context.command("resume")));
    Exit::Stopped
}

fn launch_daemon(context: &RunContext) -> Result<Exit> {
    let folder = &context.folder;
    let log = File::options().create(true).append(true).open(folder.engine_log())?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["engine", "--slug", &folder.slug])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    let mut daemon = command.spawn().context("cannot start the engine")?;
    while folder.engine() != Some(daemon.id()) {
        match daemon.try_wait()? {
            None => std::thread::sleep(POLL),
            Some(status) if status.code() == Some(Exit::Refused as i32) => {
                bail!("{}", disk::read_tail(&folder.engine_log(), 4000))
            }
            Some(_) => break,
        }
    }
    let shown = context.shown_folder();
    print::result(format!("The run {} goes on in the background (process {}).", folder.slug, daemon.id()));
    print::result(format!("  Watch it:  {}", context.command("watch")));
    print::result(format!("  Pause it:  touch {}", text::shell_path(shown.join("andon"))));
    print::result(format!("  Stop it:   {}", context.command("stop")));
    Ok(Exit::Done)
}

/// In a session of its own, so that closing the terminal does not end it.
pub fn as_daemon(context: &RunContext) -> Result<Exit> {
    let _ = rustix::process::setsid();
    let lock = Lock::take(&context.folder)?;
    Ok(match engine::drive(&context.repo, &context.folder, lock, true) {
        Ok(state) => outcome::tell(context, &state),
        Err(error) => broke_off(context, &error),
    })
}
