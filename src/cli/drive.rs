//! Driving a run: in this terminal, with the approval screen where one is needed, or in a process of its own.

use std::fs::File;
use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::place::{POLL, Place};
use super::{Exit, approve, outcome, print};
use crate::run::Cause;
use crate::store::Lock;
use crate::{disk, engine, text};

pub fn drive(place: &Place, mut lock: Lock, detach: bool) -> Result<Exit> {
    if detach {
        drop(lock);
        return launch_daemon(place);
    }
    loop {
        let state = match engine::drive(&place.repo, &place.folder, lock, false) {
            Ok(state) => state,
            Err(error) => return Ok(broke_off(place, &error)),
        };
        let waits = state.control.halt.as_ref().is_some_and(|halt| halt.cause == Cause::Person)
            && state.awaits_approval();
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if !(waits && can_ask) {
            return Ok(outcome::tell(place, &state));
        }
        if !approve::ask(place)? {
            print::aside(format!("The run is stopped. `{}` goes on with it.", place.command("approve")));
            return Ok(Exit::Stopped);
        }
        lock = Lock::take(&place.folder)?;
    }
}

/// The engine itself has failed, most likely for a full disk. The journal is whole, and sessions go on.
fn broke_off(place: &Place, error: &anyhow::Error) -> Exit {
    print::error(error);
    print::aside(format!("Nothing is lost. Mend that, and go on with `{}`.", place.command("resume")));
    Exit::Stopped
}

fn launch_daemon(place: &Place) -> Result<Exit> {
    let folder = &place.folder;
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
    let shown = place.shown_folder();
    print::result(format!("The run {} goes on in the background (process {}).", folder.slug, daemon.id()));
    print::result(format!("  Watch it:  {}", place.command("watch")));
    print::result(format!("  Pause it:  touch {}", text::shell_path(shown.join("andon"))));
    print::result(format!("  Stop it:   {}", place.command("stop")));
    Ok(Exit::Done)
}

/// In a session of its own, so that closing the terminal does not end it.
pub fn as_daemon(place: &Place) -> Result<Exit> {
    let _ = rustix::process::setsid();
    let lock = Lock::take(&place.folder)?;
    Ok(match engine::drive(&place.repo, &place.folder, lock, true) {
        Ok(state) => outcome::tell(place, &state),
        Err(error) => broke_off(place, &error),
    })
}
