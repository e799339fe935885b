//! A keeper's exit record.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::{Overage, ProviderError, Usage};
use crate::git::{Rev, UnmarkedConflict};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// When the agent or the first check started, after any queue and set-up.
    pub began: Timestamp,
    pub ended: Timestamp,
    pub result: JobResult,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobResult {
    Session(Box<SessionOutcome>),
    /// One for each command, in order.
    Checks(Vec<CheckOutcome>),
    /// The set-up failed, so no check ran. Holds the command and the end of its output.
    SetupFailed(String),
    /// Checks that were cancelled or lost with their keeper, or a session cancelled before its agent started.
    Interrupted,
    /// It was taken out of a cluster's queue before it began.
    Withdrawn,
    /// The worktree could not be prepared, or nothing could be started in it.
    Broken(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionOutcome {
    pub ending: Ending,
    /// The agent's or the keeper's own words about an ending other than a clean one.
    pub detail: String,
    /// The worktree as the session left it. The spec's commit and merge are among its ancestors.
    pub work: Option<Rev>,
    /// Why there is no `work`. The worktree is then left as it is, and must not be used again.
    pub unsaved: Option<String>,
    /// Files that were in conflict at the start and still hold conflict markers.
    pub markers: Vec<String>,
    /// Conflicts with no markers that the worker has neither changed nor named in its handoff. Each is refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<UnmarkedConflict>,
    /// Ignored files that the task wrote and its change refers to. They are not in `work`, and each is refused once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    pub conversation: Option<String>,
    /// Of this session alone.
    pub usage: Usage,
    /// How much of a subscription's weekly allowance is used, from 0 to 1.
    pub weekly_use: Option<f64>,
    /// All that the session asked with `orchestrate ask`, oldest first.
    pub questions: Vec<String>,
    /// Why a `handoff.md` or `plan.json` in the outbox was not collected.
    pub outbox_faults: Vec<String>,
    /// Why the work is unfit to land, as sentences for the worker that is sent back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overage: Option<Overage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It ended by itself. Only then does its outbox count.
    Finished,
    /// It was killed, or its CLI reported a failure.
    Crashed,
    TimedOut,
    /// It showed no sign of life for the idle limit.
    Idle,
    /// The engine asked for its end.
    Cancelled,
    /// The machine took it: a dead keeper, a reboot, a suspend, a failed node.
    #[default]
    Lost,
    #[serde(rename = "trouble")]
    Provider(ProviderError),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckOutcome {
    pub passed: bool,
    /// `exit 1`, `timed out after 30m`.
    pub ending: String,
    pub took: SignedDuration,
    /// How many tests it named.
    #[serde(default)]
    pub tests: usize,
}

impl Ending {
    /// For a timeline.
    pub fn word(&self) -> &'static str {
        match self {
            Ending::Finished => "finished",
            Ending::Crashed => "crashed",
            Ending::TimedOut => "timed out",
            Ending::Idle => "idle",
            Ending::Cancelled => "ended early",
            Ending::Lost => "lost",
            Ending::Provider(error) => error.word(),
        }
    }
}
