//! What went wrong, and whose it is.

use jiff::Timestamp;

use super::ids::{JobId, TaskId};
use super::job::JobOutput;
use crate::agent::{Kind, ProviderError};
use crate::text;

/// Whose a failure is. `step/failure.rs` has what follows from each.
#[derive(Clone, Debug, PartialEq)]
pub enum Blame {
    /// A red check, a lane, a session that died.
    Task(Retry),
    /// No session could do the task as it is planned.
    Plan,
    /// It turned this session away.
    Provider(JobId, ProviderError),
    /// A full disk, a registry that is away, a killed keeper.
    Machine,
}

/// The kinds of second chance that a task gets. `limits.rs` says how many of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    Attempt,
    Conflict,
    InvalidPlan,
    /// A planner is woken with nothing running, and nothing has landed since its last wake.
    NoProgress,
    /// An Auditor finds the evidence for one commit incomplete.
    Incomplete,
}

/// A refusal or a failure, in words for the agent and the person alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rejection {
    pub reason: String,
    /// How many bytes at the end of `reason` quote an agent.
    pub quoted: usize,
    pub evidence: Vec<JobOutput>,
}

impl Rejection {
    pub fn conflict(paths: &[String]) -> Self {
        Self::new(format!("it conflicts with work that has landed, in {}", text::list(paths, 20)))
    }

    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    /// Adds the gist of an agent's handoff, for people.
    pub fn quoting(self, gist: &str) -> Self {
        let quote = format!(": {gist}");
        Self { reason: self.reason + &quote, quoted: quote.len(), ..self }
    }

    /// The reason for a prompt, where another agent's words appear only in a fenced report.
    pub fn unquoted(&self) -> &str {
        self.reason.get(..self.reason.len().saturating_sub(self.quoted)).unwrap_or_default()
    }

    /// What [`Self::quoting`] added.
    pub fn quote(&self) -> &str {
        self.reason[self.unquoted().len()..].trim_start_matches(": ")
    }

    pub fn showing(mut self, evidence: impl IntoIterator<Item = JobOutput>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}

/// What the run backs off from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unavailable {
    /// For all its models, or for one family of them.
    Provider(Kind, Option<String>),
    /// For one task or scope, so that the others go on.
    Machine(TaskId),
}

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Provider(kind, None) => write!(f, "{kind}"),
            Self::Provider(kind, Some(family)) => write!(f, "{kind} ({family})"),
            Self::Machine(_) => f.write_str("this machine"),
        }
    }
}

/// It lasts until a try that began after it has succeeded.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    pub why: String,
    pub since: Timestamp,
    pub until: Timestamp,
    pub failures: u32,
    /// The one session that tries a provider first.
    pub probe: Option<JobId>,
}
