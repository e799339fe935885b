//! What the rest of the program asks of an agent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::choice::Agent;
use super::instructions::Origin;
use super::policy::Policy;
use super::report::{Reader, Terms};
use crate::{disk, text};

/// The names of the files of instructions that CLIs have to be given.
pub const GUIDES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// All that is particular to one agent CLI.
pub trait Adapter: Sync {
    /// How to start one session. It runs in the worktree, with the prompt on standard input.
    fn invocation(&self, launch: &Launch) -> Result<Invocation>;

    /// Defuses what this CLI would interpret in a prompt.
    fn prompt(&self, text: String) -> String {
        text
    }

    /// Whether a variable is one of its own credentials, which its sessions must therefore get.
    fn owns_variable(&self, name: &str) -> bool;

    /// Its login files, which are hidden from checks and from other agents.
    fn logins(&self) -> Vec<PathBuf>;

    /// The MCP servers in the person's own settings for it.
    fn mcp_servers(&self, _checkout: Option<&Path>) -> Vec<String> {
        Vec::new()
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader>;

    /// One line of its output as text for a person, or nothing if the line is only bookkeeping.
    fn readable(&self, line: &str) -> Option<String>;

    fn installed(&self) -> bool;

    /// Finds what would stop a session, and names the command that mends it. It spends nothing.
    fn preflight(&self, sandbox: bool) -> Result<Billing>;

    /// Its strong model and its fast one, where it has names for them that do not go stale.
    fn models(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Whether each of its commands has a network of its own, from which the machine's loopback is out of reach.
    fn isolates_network(&self, _: &Policy) -> bool {
        false
    }

    /// Whether it can continue a conversation.
    fn continues(&self) -> bool {
        true
    }

    /// The command line with which a person opens it.
    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>>;
}

/// One session, about to start.
pub struct Launch<'a> {
    pub agent: &'a Agent,
    pub worktree: &'a Path,
    /// The worktree's tracked files that have one of the names in [`GUIDES`].
    pub guides: &'a [String],
    /// The person's.
    pub checkout: Option<&'a Path>,
    pub outbox: &'a Path,
    /// Holds `bin/`, `reports/` and `tmp/`, and goes when the session ends. An adapter may write its settings here.
    pub scratch: &'a Path,
    pub conversation: Option<&'a str>,
    /// The most that it may spend, in USD.
    pub reservation: Option<f64>,
    /// `None` under `--no-sandbox`.
    pub policy: Option<&'a Policy>,
    /// Variables for the commands that the agent runs. Its CLI must not get them.
    pub command_env: &'a BTreeMap<String, String>,
    /// A line of shell to run before each of those commands, in its sandbox.
    pub before_command: Option<&'a str>,
    /// The MCP servers that its grants name.
    pub servers: &'a [String],
    /// Gives a command line the job's sandbox and variables, for a program that the CLI starts outside its own.
    pub confine: &'a dyn Fn(Vec<String>) -> Result<Vec<String>>,
}

impl Launch<'_> {
    /// The repository's top file of instructions, which CLIs drop along with its settings. The first name wins.
    pub(super) fn guide(&self, names: &[&str]) -> Option<PathBuf> {
        self.guide_in(self.worktree, names)
    }

    /// The same for each directory below.
    pub(super) fn nested_guides(&self, names: &[&str]) -> Vec<PathBuf> {
        let dirs = BTreeSet::from_iter(self.guides.iter().filter_map(|file| Some(file.rsplit_once('/')?.0)));
        dirs.into_iter().filter_map(|dir| self.guide_in(&self.worktree.join(dir), names)).collect()
    }

    fn guide_in(&self, dir: &Path, names: &[&str]) -> Option<PathBuf> {
        names
            .iter()
            .map(|name| dir.join(name))
            .find(|file| Origin::Repository(self.worktree).admit(file).is_some())
    }

    /// Whether the network is open. A CLI's tools for the web keep to no list of hosts, so with one they are off.
    pub(super) fn may_browse(&self) -> bool {
        let hosts = self.policy.and_then(|policy| policy.hosts.as_ref());
        hosts.is_none_or(|hosts| hosts.iter().any(|host| host == "*"))
    }

    /// Has the shell of each command read [`Launch::command_env`] from a file that `variable` names, after any such
    /// file of the user's own. A script that starts the CLI, as a version manager's does, is no command.
    pub(super) fn export_by(&self, variable: &str, call: &mut Invocation) -> Result<()> {
        if self.command_env.is_empty() && self.before_command.is_none() {
            return Ok(());
        }
        let own = match std::env::var_os(variable).filter(|own| !own.is_empty()) {
            Some(own) => format!("export {variable}={}; . \"${variable}\"", text::shell_path(own)),
            None => format!("unset {variable}"),
        };
        let export =
            |(name, value): (&String, &String)| format!("export {name}={}\n", text::shell_word(value));
        let before = self.before_command.map(|line| format!("{line}\n"));
        let exports: String = before.into_iter().chain(self.command_env.iter().map(export)).collect();
        let file = self.scratch.join("env.sh");
        let is_command = r#"[ -n "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}" ]"#;
        disk::replace(&file, format!("if {is_command}; then\n{own}\n{exports}fi\n"))?;
        call.set(variable, file.display());
        Ok(())
    }

    /// Gives a CLI that is outside its own sandbox a `git` that does nothing. The real one would run whatever a job has
    /// put in the worktree's config, hooks or filters. Hide the file from commands, and they find the real one.
    pub(super) fn withhold_git(&self, call: &mut Invocation) -> Result<PathBuf> {
        let dir = self.scratch.canonicalize()?.join("bin/unconfined");
        let git = dir.join("git");
        disk::replace(&git, "#!/bin/sh\necho 'fatal: not a git repository' >&2\nexit 128\n")?;
        fs::set_permissions(&git, fs::Permissions::from_mode(0o755))?;
        call.first_on_path = Some(dir);
        Ok(git)
    }

    /// A directory below `root` for this worktree alone, which outlasts the session.
    pub(super) fn store(&self, root: &Path) -> Result<PathBuf> {
        let store = store_of(root, self.worktree)?;
        fs::create_dir_all(&store).with_context(|| format!("cannot create {}", store.display()))?;
        Ok(store)
    }
}

pub(super) fn store_of(root: &Path, worktree: &Path) -> Result<PathBuf> {
    Ok(root.join(worktree.canonicalize()?.strip_prefix("/")?))
}

/// A command line and its surroundings.
#[derive(Debug, Default)]
pub struct Invocation {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// More variables, which are set inside the sandbox if there is one.
    pub command_env: BTreeMap<String, String>,
    pub first_on_path: Option<PathBuf>,
    /// Inherited variables to remove.
    pub unset: Vec<String>,
    /// The CLI does not enforce the policy itself, so the keeper must.
    pub confine: bool,
    /// Its own login and state, which it can read and write when confined.
    pub state: Vec<PathBuf>,
    /// Untracked files that its sandbox leaves in the worktree.
    pub placeholders: &'static [&'static str],
}

impl Invocation {
    pub(super) fn args(&mut self, words: impl IntoIterator<Item = impl ToString>) {
        self.argv.extend(words.into_iter().map(|word| word.to_string()));
    }

    /// Adds a flag with its value, if there is a value.
    pub(super) fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        self.argv.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
    }

    pub(super) fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }
}

/// Who pays for an agent's sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Billing {
    /// It reports cost and bills an API key, so a budget in USD means something.
    pub metered: bool,
    pub subscription: bool,
    /// The same for a person, as a sentence without its full stop.
    pub text: String,
}
