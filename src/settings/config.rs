//! The config files. The doc comments here become `schemas/config.schema.json`.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::Choice;
use super::modes::{Executor, Mode, Verifiers};
use super::time::Span;
use crate::agent::Kind;
use crate::gate::REPO_CONFIG;
use crate::job::{Grant, Service};
use crate::{disk, text};

const CONFIG_LIMIT: u64 = 1 << 20;

/// Agent arguments that only tune the model. Any other may run something outside the sandbox.
const TUNING_ARGS: &[&str] = &[
    "--append-system-prompt",
    "--effort",
    "--fallback-model",
    "--max-turns",
    "--name",
    "--thinking",
    "--variant",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
];

/// `orchestrate.toml` at a repository's root, or the user's `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Shell commands that must pass on every merged commit.
    pub checks: Vec<String>,
    /// Globs of the JUnit XML files that the checks write, for test runners that are not read by default.
    pub test_reports: Vec<String>,
    /// Accept the tests that are red on the base, and hold all the others.
    pub known_failures: Option<bool>,
    /// Add your `Signed-off-by` to each commit.
    pub signoff: Option<bool>,
    /// Whether a task may start on a dependency that is still being verified. The default is true.
    pub early_start: Option<bool>,
    /// Makes a fresh worktree ready to build. The default is the lockfile's own install; "" is nothing.
    pub setup: Option<String>,
    /// Ignored files to copy into each worktree, as gitignore patterns.
    pub copy: Vec<String>,
    /// Ignored directories that stay in a worktree between tasks, beside the well-known ones.
    pub caches: Vec<String>,
    /// Variables for the set-up, checks and sessions' commands. Only `$ORCHESTRATE_*` expands in a value.
    pub env: BTreeMap<String, String>,
    /// Servers that the tests need, by name. Each job has its own.
    pub services: BTreeMap<String, Service>,
    /// Globs of files that a task may change only if its lane names the exact file.
    pub protect: Vec<String>,
    /// The only hosts that sessions may reach, where the agent can narrow its network.
    pub network: Option<Vec<String>>,
    /// Named pieces of authority. Only `--grant` or `orchestrate grant` gives one.
    pub grants: BTreeMap<String, Grant>,

    /// The agent for every role. The default is the first one found on PATH.
    pub agent: Option<Kind>,
    /// The model for every role.
    pub model: Option<String>,
    /// Extra arguments for the agent's CLI.
    pub args: Vec<String>,
    /// The choice for planners and subplanners.
    pub planner: Choice,
    /// The choice for workers.
    pub worker: Choice,
    /// The choice for verifiers.
    pub verifier: Choice,
    /// Takes over new work while another agent waits for its usage limit to reset.
    pub fallback: Option<Choice>,
    /// More choices that planners may make for a task.
    pub offer: Vec<Choice>,
    /// The workers' model for a task's last attempt.
    pub last_attempt_model: Option<String>,

    /// A tree of planners, or fixed roles in rounds.
    pub mode: Option<Mode>,
    /// Whether every task gets a verifier.
    pub verifiers: Option<Verifiers>,
    /// Sessions at once. The default is 4.
    pub jobs: Option<usize>,
    /// Sets of checks at once. The default is `jobs`. Use 1 if your tests listen on a fixed port.
    pub check_jobs: Option<usize>,
    /// The most that a run may spend, in USD. The default is 100 where an API key is billed.
    pub budget: Option<f64>,
    /// The most sessions in a run. The default is 200.
    pub max_sessions: Option<usize>,
    /// The most levels of subplanners.
    pub max_depth: Option<usize>,
    /// The limit for one session. The default is "90m".
    pub timeout: Option<Span>,
    /// The limit for a session that shows no sign of life. The default is "20m".
    pub idle_timeout: Option<Span>,
    /// The limit for one check. The default is "30m".
    pub check_timeout: Option<Span>,
    /// The run stops when a usage limit or an outage would keep it waiting longer. The default is "6h".
    pub max_wait: Option<Span>,
    /// The run stops at this part of a subscription's weekly allowance. The default is 0.8.
    pub weekly_limit: Option<f64>,
    /// No session starts with less free disk space, in MB. The default is 500.
    pub min_free_mb: Option<u64>,
    /// Where jobs run with `--executor slurm`.
    pub slurm: Slurm,

    /// User config only: where sessions and checks run.
    pub executor: Option<Executor>,
    /// User config only: false runs sessions and checks with no sandbox.
    pub sandbox: Option<bool>,
    /// User config only: a shell command to run as the agent.
    pub agent_cmd: Option<String>,
    /// User config only: a shell command that gets each event that needs a person, as JSON on standard input.
    pub notify: Option<String>,
    /// User config only: variables that every job gets, although they look like credentials.
    pub pass_env: Vec<String>,
    /// User config only: more paths that every job may write.
    pub writable: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// A git repository that this machine and the nodes can push to.
    pub remote: Option<String>,
    /// The partition.
    pub partition: Option<String>,
    /// CPUs for each job.
    pub cpus: Option<u32>,
    /// Memory for each job, such as "8G".
    pub memory: Option<String>,
    /// User config only: extra arguments for `sbatch`.
    pub args: Vec<String>,
    /// User config only: where `orchestrate` is on the nodes. The default is its path here.
    pub binary: Option<String>,
}

impl Config {
    /// The repository's file laid over the user's. Neither needs to exist.
    pub fn load(checkout: Option<&Path>) -> Result<Config> {
        let user = Config::read(&user_config_path()?)?;
        let Some(path) = checkout.map(|checkout| checkout.join(REPO_CONFIG)) else { return Ok(user) };
        Ok(Config::read_repo(&path)?.over(user))
    }

    /// Reads a repository's file, which anyone who can commit may have written.
    pub fn read_repo(path: &Path) -> Result<Config> {
        let config = Config::read(path)?;
        let unsafe_keys = config.keys_that_leave_the_sandbox();
        if !unsafe_keys.is_empty() {
            bail!(
                "{} cannot set {}: a repository's file may not reach outside the sandbox. Move that to {}",
                path.display(),
                unsafe_keys.join(", "),
                user_config_path()?.display()
            );
        }
        Ok(config)
    }

    /// Reads one file. A missing file sets nothing.
    pub fn read(path: &Path) -> Result<Config> {
        if !path.exists() {
            return Ok(Config::default());
        }
        let source = disk::read_text_file(path, CONFIG_LIMIT)?.replace("\r\n", "\n");
        toml::from_str(&source).map_err(|error: toml::de::Error| {
            let before = &source[..source.floor_char_boundary(error.span().map_or(0, |span| span.start))];
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
            anyhow::anyhow!("{}:{line}:{column}: {}", path.display(), with_suggestion(error.message()))
        })
    }

    /// The JSON Schema that gives editors completion.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Config).to_value()
    }

    fn keys_that_leave_the_sandbox(&self) -> Vec<String> {
        let set = [
            ("sandbox", self.sandbox == Some(false)),
            ("executor", self.executor.is_some()),
            ("agent_cmd", self.agent_cmd.is_some()),
            ("notify", self.notify.is_some()),
            ("pass_env", !self.pass_env.is_empty()),
            ("writable", !self.writable.is_empty()),
            ("slurm.args", !self.slurm.args.is_empty()),
            ("slurm.binary", self.slurm.binary.is_some()),
        ];
        let keys = set.iter().filter(|(_, set)| *set).map(|(key, _)| format!("`{key}`"));
        let choices = [&self.planner, &self.worker, &self.verifier].into_iter();
        let lists = choices.chain(&self.fallback).chain(&self.offer).map(|choice| &choice.args);
        let args = lists.chain([&self.args]).filter_map(|args| first_untrusted(args));
        keys.chain(args.map(|arg| format!("the agent argument `{arg}`"))).collect()
    }
}

/// The first argument that is neither one of [`TUNING_ARGS`] nor the value of one.
fn first_untrusted(args: &[String]) -> Option<&String> {
    let mut value_may_follow = false;
    args.iter().filter(|arg| !matches!(arg.as_str(), "-c" | "--config")).find(|arg| {
        let tunes = TUNING_ARGS.contains(&arg.split_once('=').map_or(arg.as_str(), |(name, _)| name));
        let is_value = value_may_follow && !arg.starts_with('-') && !arg.contains('=');
        value_may_follow = tunes && !arg.contains('=');
        !tunes && !is_value
    })
}

/// Serde lists every field that it expected. The nearest one is more use.
fn with_suggestion(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    match names.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) => match text::nearest(key, names) {
            Some(nearest) => format!("unknown setting `{key}`; did you mean `{nearest}`?"),
            None => message.replacen("field", "setting", 1),
        },
        None => message
            .replace("expected f64", "expected a number")
            .replace("expected usize", "expected a whole number"),
    }
}

fn xdg(variable: &str, in_home: &str) -> Result<PathBuf> {
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let dir = set.or_else(|| Some(env::home_dir()?.join(in_home)));
    Ok(dir.with_context(|| format!("there is no home directory; set {variable}"))?.join("orchestrate"))
}

fn user_config_path() -> Result<PathBuf> {
    Ok(xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}

/// Where worktrees and outboxes live.
pub fn state_dir() -> Result<PathBuf> {
    xdg("XDG_STATE_HOME", ".local/state")
}
