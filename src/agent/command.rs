//! `--agent-cmd`: any shell command, on the terms that every session gets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::SignedDuration;

use super::adapter::{Adapter, Billing, Invocation, Launch};
use super::choice::{Agent, Kind};
use super::program;
use super::report::{ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms};
use crate::{disk, text};

/// `EX_TEMPFAIL`, with which the command reports a usage limit.
const LIMIT: i32 = 75;

pub struct ShellCommand;

impl Adapter for ShellCommand {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let command =
            launch.agent.command.as_deref().context("no agent command is set; give one with --agent-cmd")?;
        let mut call = Invocation { confine: launch.policy.is_some(), ..Invocation::default() };
        call.command_env = launch.command_env.clone();
        call.args(["sh", "-c", command, "sh"]);
        call.args(&launch.agent.args);
        Ok(call)
    }

    /// The command may call any provider.
    fn owns_variable(&self, name: &str) -> bool {
        Kind::CLIS.iter().any(|kind| kind.adapter().owns_variable(name))
    }

    fn logins(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn reader(&self, _: Terms) -> Box<dyn Reader> {
        Box::new(ShellCommand)
    }

    fn readable(&self, line: &str) -> Option<String> {
        Some(text::printable(line))
    }

    fn installed(&self) -> bool {
        true
    }

    fn preflight(&self, _: bool) -> Result<Billing> {
        Ok(Billing {
            text: "This agent reports no cost, so only the session limit bounds it".into(),
            ..Billing::default()
        })
    }

    fn continues(&self) -> bool {
        false
    }

    fn interactive(&self, _: &Agent, _: Option<&str>) -> Option<Vec<String>> {
        None
    }
}

impl Reader for ShellCommand {
    fn line(&mut self, _: &str) -> Pulse {
        Pulse::Alive
    }

    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let provider_error = (exit.code == Some(LIMIT)).then(|| {
            ProviderError::limit(retry_after(exit.outbox).and_then(|wait| exit.now.checked_add(wait).ok()))
        });
        // A shell reports a death by signal as a code above 128. Below that, the handoff decides.
        let finished = provider_error.is_none() && matches!(exit.code, Some(0..=128));
        let detail = if exit.code == Some(0) { String::new() } else { exit.detail("") };
        SessionReport { finished, provider_error, detail, ..SessionReport::default() }
    }
}

fn retry_after(outbox: &Path) -> Option<SignedDuration> {
    let file = program::open_untrusted(&outbox.join("retry-after"))?;
    let seconds: f64 = disk::read_text(file, 100).ok()?.trim().parse().ok()?;
    SignedDuration::try_from_secs_f64(seconds).ok().filter(|wait| !wait.is_negative())
}
