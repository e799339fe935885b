//! The records of sessions and checks.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::TaskId;
use super::table::blank;
use crate::agent::{Agent, Kind, Usage};
use crate::git::{Oid, Rev};
use crate::job::{Role, Slot};

pub type JobId = u32;

/// A session or a set of checks. It is in the journal before its keeper starts, and open until its outcome is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Its directory and its ref: `0007-api.routes`.
    pub name: String,
    pub task: TaskId,
    pub duty: Duty,
    pub slot: Slot,
    pub port: u16,
    pub rev: Rev,
    #[serde(default, skip_serializing_if = "blank")]
    pub merge: Option<Oid>,
    #[serde(default, skip_serializing_if = "blank")]
    pub grants: Vec<String>,
    pub issued: Timestamp,
    #[serde(default, skip_serializing_if = "blank")]
    pub cancelled: Option<Cancel>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

impl Job {
    pub fn session(&self) -> Option<&Session> {
        match &self.duty {
            Duty::Session(session) => Some(session),
            Duty::Checks { .. } => None,
        }
    }

    /// A person runs it, and nothing says when they will be done.
    pub fn is_manual(&self) -> bool {
        self.session().is_some_and(|session| session.agent.kind == Kind::Manual)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Duty {
    Session(Box<Session>),
    Checks { purpose: Purpose, commands: Vec<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// The set-up and the person's checks, on the base.
    Probe,
    /// The run's checks, for a scope.
    Scope,
    /// A task's own checks.
    Task,
    Measure,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub role: Role,
    pub agent: Agent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<Conversation>,
    /// The money reserved for it.
    #[serde(rename = "allowance", default, skip_serializing_if = "blank")]
    pub reservation: Option<f64>,
    /// For a planner, the number of the last letter in its prompt.
    #[serde(default, skip_serializing_if = "blank")]
    pub letters: u32,
    /// How many of its questions have been taken in.
    #[serde(default, skip_serializing_if = "blank")]
    pub asked: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cancel {
    /// Its task goes on later. If it finishes first, its outcome counts.
    Pause,
    /// Its task has moved on, so only its work and its cost are kept.
    Void,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct End {
    pub began: Timestamp,
    pub ended: Timestamp,
    /// It ran to its own end.
    pub finished: bool,
    /// It counts against `--max-sessions`.
    pub counted: bool,
    #[serde(default, skip_serializing_if = "blank")]
    pub usage: Usage,
    /// What its ref holds.
    #[serde(default, skip_serializing_if = "blank")]
    pub work: Option<Oid>,
    /// A word or two for a timeline: `success`, `verifier-failed`, `timed out`, `red`.
    pub result: String,
}

impl End {
    pub fn took(&self) -> SignedDuration {
        self.ended.duration_since(self.began)
    }
}

/// An agent's conversation, which can go on only in the slot where it began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub kind: Kind,
    pub id: String,
    pub slot: Slot,
    pub used: Usage,
    /// The next session continues it, so its slot is kept free.
    pub open: bool,
}

/// What one command did on one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckResult {
    pub passed: bool,
    /// How often it failed. A check that passed after failing is flaky.
    pub reds: u32,
    /// `exit 1`, `timed out after 30m`.
    pub ending: String,
    pub output: Paper,
}

/// A file that a job left. Its text stays on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Paper {
    Handoff(JobId),
    /// The handoff that the engine wrote for a session.
    Failure(JobId),
    /// The output of the job's command at this index.
    Check(JobId, usize),
    Setup(JobId),
}

impl Paper {
    pub fn job(self) -> JobId {
        match self {
            Paper::Handoff(job) | Paper::Failure(job) | Paper::Check(job, _) | Paper::Setup(job) => job,
        }
    }
}
