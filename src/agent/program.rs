//! Finding an agent's program and its files on this machine, and asking it about itself.

use std::env;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::adapter::{Adapter, Invocation};
use super::choice::Agent;
use crate::{disk, text};

/// How long one of an agent's commands may run: enough for a slow test suite.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(45 * 60);
const PATIENCE: Duration = Duration::from_secs(60);

const SECRET_WORDS: &[&str] = &["CREDENTIALS", "HEADERS", "KEY", "PASSPHRASE", "SECRET", "TOKEN"];

/// An agent CLI as its makers ship it.
pub struct Program {
    pub name: &'static str,
    pub npm_package: &'static str,
}

/// What a program printed, on both streams.
pub struct Printed {
    pub success: bool,
    pub text: String,
}

impl Program {
    pub fn installed(&self) -> bool {
        disk::find_program(self.name).is_some()
    }

    /// The start of a command line: the program, then `words`, then the agent's model.
    pub fn invocation(&self, words: &[&str], agent: &Agent) -> Invocation {
        let mut call = Invocation::default();
        call.args([self.name].iter().chain(words));
        call.option("--model", agent.model.as_ref());
        call
    }

    pub fn require(&self) -> Result<()> {
        let Program { name, npm_package } = self;
        ensure!(self.installed(), "`{name}` is not on PATH; install it with `npm install -g {npm_package}`");
        Ok(())
    }

    /// Runs a subcommand that calls no model. It runs in an empty directory, where no project's settings apply.
    pub fn ask(&self, args: &[&str]) -> Result<Printed> {
        self.ask_with(args, &[])
    }

    pub fn ask_with(&self, args: &[&str], variables: &[(&str, &Path)]) -> Result<Printed> {
        self.require()?;
        let shown = format!("`{} {}`", self.name, args.join(" "));
        let (dir, mut output) = (tempfile::tempdir()?, tempfile::tempfile()?);
        let mut command = Command::new(self.name);
        command.args(args).current_dir(&dir).env("PWD", dir.path()).envs(variables.iter().copied());
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {shown}"))?;
        let began = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
                None => {
                    child.kill()?;
                    child.wait()?;
                    bail!(
                        "{shown} gave no answer in {} seconds; run it yourself to see why",
                        PATIENCE.as_secs()
                    );
                }
            }
        };
        let mut bytes = Vec::new();
        output.rewind()?;
        output.read_to_end(&mut bytes)?;
        Ok(Printed { success: status.success(), text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    /// The error for an answer that a working, recent version would not give.
    pub fn broken(&self, answer: &Printed) -> anyhow::Error {
        let Program { name, npm_package } = self;
        let said = text::one_line(&answer.text, 300);
        anyhow::anyhow!("`{name}` does not work ({said}); reinstall it with `npm install -g {npm_package}`")
    }
}

/// The variables with which an agent logs in, which its commands have no use for.
pub fn secrets(adapter: &dyn Adapter, more: impl IntoIterator<Item = String>) -> Vec<String> {
    let is_secret = |name: &str| name.split('_').any(|word| SECRET_WORDS.contains(&word));
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).chain(more);
    names.filter(|name| adapter.owns_variable(name) && is_secret(name)).collect()
}

/// A file of the user's settings for an agent, or nothing.
pub fn settings(path: &Path) -> String {
    disk::read_text_file(path, 1 << 22).unwrap_or_default()
}

/// A file that a session made, unless it is a link. A pipe does not block.
pub fn open_untrusted(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

/// Merges JSON settings, key by key.
pub fn lay_over(settings: &mut Value, more: Value) {
    match (settings, more) {
        (Value::Object(settings), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, value)| lay_over(settings.entry(key).or_insert(Value::Null), value));
        }
        (setting, value) => *setting = value,
    }
}

/// A variable's value, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The directory that a variable names, or else `usual` in the home directory.
pub fn directory(name: &str, usual: &str) -> PathBuf {
    variable(name).map_or_else(|| env::home_dir().unwrap_or_default().join(usual), PathBuf::from)
}
