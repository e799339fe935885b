//! Everything a keeper needs to run one session or one set of checks, on this machine or another.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paths::Home;
use super::slot::Slot;
use crate::agent::{Agent, Usage};
use crate::git::{Oid, UnmarkedConflict};

/// Ports are leased in tens, below the range from which systems pick their own.
pub const PORTS: Range<u16> = 10_000..32_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    /// Unique in the run, and fit for a file name and a ref: `0007-api.routes`.
    pub name: String,
    pub slug: String,
    /// The repository's shared git directory.
    pub git_dir: PathBuf,
    /// The person's checkout, from which ignored files are copied.
    pub checkout: Option<PathBuf>,
    pub home: Home,
    /// The worktree, leased to this job alone.
    pub slot: Slot,
    /// The first of this job's ten ports.
    pub port: u16,
    /// What the worktree holds at the start.
    pub commit: Oid,
    /// The run's base. Only the submodule and LFS addresses that it has are fetched with the person's login.
    #[serde(default)]
    pub base: Option<Oid>,
    /// Merged into `commit` first. A conflict is left in progress for the agent.
    pub merge: Option<Oid>,
    /// Globs of the files in which a merge keeps the lines that both sides insert.
    #[serde(default)]
    pub shared_paths: Vec<String>,
    /// For a verifier's slot: the merge base of this and `commit` is set up beside the worktree.
    #[serde(default)]
    pub before: Option<Oid>,
    /// Whether the job starts from nothing: a new worktree, no build output, and the set-up run afresh.
    #[serde(default)]
    pub fresh: bool,
    /// Its package caches start empty, so that its set-up must reach the registries.
    #[serde(default)]
    pub empty_cache: bool,
    /// With less free space than this, a failure is put down to the disk.
    #[serde(default)]
    pub min_free_mb: u64,
    pub workspace: Workspace,
    pub confinement: Confinement,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Session(Box<SessionSpec>),
    Checks(ChecksSpec),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionSpec {
    pub role: Role,
    /// The task's path; empty for the root planner.
    pub task: String,
    /// For a verifier, the path of the task that it judges; empty for the whole result.
    pub target: Option<String>,
    pub agent: Agent,
    /// The conversation to continue.
    pub conversation: Option<String>,
    /// What that conversation has used so far. Some agents report running totals.
    pub used_before: Usage,
    /// The most that the session may spend, in USD.
    #[serde(rename = "allowance")]
    pub reservation: Option<f64>,
    /// Whether the session may go on into a subscription's paid extra usage: the person gave a budget.
    #[serde(default)]
    pub may_use_overage: bool,
    /// The set-up has worked on these files. If it fails, no agent is paid for working without it.
    #[serde(default)]
    pub needs_setup: bool,
    pub timeout: SignedDuration,
    pub idle_timeout: SignedDuration,
    /// The full name of the ref that keeps whatever the session leaves in its worktree.
    pub work_ref: String,
    /// For a worker, the landed commit that its task builds on.
    #[serde(default)]
    pub from: Option<Oid>,
    /// For a worker, the paths that its lane names exactly. A file there is work even if git ignores it.
    #[serde(default)]
    pub lane_files: Vec<String>,
    /// For a worker, these two as its last session's outcome had them.
    #[serde(default)]
    pub left_out: Vec<String>,
    #[serde(default)]
    pub unresolved: Vec<UnmarkedConflict>,
    #[serde(default)]
    pub commit_hook: Option<CommitHook>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChecksSpec {
    /// Run in order, each to its end, whatever the ones before it did. With none, only the set-up is tried.
    pub commands: Vec<String>,
    /// The limit for each command.
    pub timeout: SignedDuration,
    /// Globs of the JUnit XML files that the commands write.
    #[serde(default)]
    pub test_reports: Vec<String>,
    /// Globs of files that are kept as the commit has them, beside those that run the commands.
    #[serde(default)]
    pub protect: Vec<String>,
    /// Whether failed tests may be known ones, and so must not end a command.
    #[serde(default)]
    pub known_failures: bool,
}

/// The project's `commit-msg` hook, and the parts of a worker's commit message that its handoff need not give.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitHook {
    pub program: PathBuf,
    pub subject: String,
    pub trailers: String,
}

/// What a session is there to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Planner,
    Subplanner,
    Worker,
    Verifier,
}

impl Role {
    pub fn plans(self) -> bool {
        matches!(self, Role::Planner | Role::Subplanner)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What turns a checkout into a place where the project builds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workspace {
    /// `None` means the install that the worktree's lockfiles call for; an empty command means nothing.
    pub setup: Option<String>,
    /// Ignored files to copy from the checkout, as gitignore patterns, beside those in `.worktreeinclude`.
    pub copy: Vec<String>,
    /// Ignored directories that outlive a slot's tenant, beside the well-known ones.
    pub caches: Vec<String>,
    /// Variables for the set-up, checks and sessions' commands. `$ORCHESTRATE_*` in a value is not yet expanded.
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, Service>,
}

impl Workspace {
    /// The services' shell commands. What they run is protected, as what the set-up runs is.
    pub fn service_commands(&self) -> Vec<&String> {
        self.services.values().flat_map(|service| [&service.run].into_iter().chain(&service.ready)).collect()
    }
}

/// A server that the tests need. Each job has its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// A shell command that runs it in the foreground, on `$ORCHESTRATE_PORT` or `$ORCHESTRATE_PORT_1` to `_9`.
    pub run: String,
    /// A shell command that passes once it can be used. It is tried again and again.
    pub ready: Option<String>,
    /// How long it may take to be ready. The default is "60s".
    #[schemars(with = "Option<String>")]
    pub timeout: Option<SignedDuration>,
}

/// What a job may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Confinement {
    pub sandbox: bool,
    /// The only hosts to reach, where the agent can narrow its network. `None` leaves it open.
    pub network: Option<Vec<String>>,
    /// Variables that every job gets, although they look like credentials.
    pub pass_env: Vec<String>,
    /// More paths that every job may write.
    pub writable: Vec<String>,
    pub granted: Vec<Grant>,
    /// The grants that the job does not hold. What only they name is hidden from it.
    pub withheld: Vec<Grant>,
}

/// A named piece of authority.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// One sentence that says what the holder may do. Agents read it.
    pub meaning: String,
    /// Environment variables that only holders get.
    #[serde(default)]
    pub env: Vec<String>,
    /// Paths that only holders can read and write. `~` is the home directory.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Hosts that holders may reach, where `network` narrows it.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// MCP servers that holders get, by their names in your own settings for the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp: Vec<String>,
    /// Whether holders may `git push`. The remote's credentials still need `env` or `paths`.
    #[serde(default)]
    pub push: bool,
}
