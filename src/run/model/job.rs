//! Sessions and checks.

use jiff::{SignedDuration, Timestamp};

use super::ids::{JobId, TaskId};
use crate::agent::{Agent, Kind, Usage};
use crate::git::{Oid, Rev};
use crate::job::{Role, Slot};

/// A session or a set of checks. It is in the journal before its keeper starts, and open until its outcome is.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its directory and its ref: `0007-api.routes`.
    pub name: String,
    pub task: TaskId,
    pub kind: JobKind,
    pub slot: Slot,
    pub port: u16,
    pub rev: Rev,
    pub merge: Option<Oid>,
    pub grants: Vec<String>,
    pub issued: Timestamp,
    pub cancelled: Option<Cancel>,
    pub end: Option<JobSummary>,
}

impl Job {
    pub fn session(&self) -> Option<&Session> {
        if let JobKind::Session(session) = &self.kind { Some(session) } else { None }
    }

    /// What its checks are for. `None` is a session.
    pub fn purpose(&self) -> Option<Purpose> {
        if let JobKind::Checks { purpose, .. } = self.kind { Some(purpose) } else { None }
    }

    /// It works on the task's own commit, with the task's grants and resources.
    pub fn is_own(&self) -> bool {
        matches!(self.purpose(), None | Some(Purpose::Task | Purpose::Measure))
    }

    pub fn is_setup(&self) -> bool {
        self.purpose() == Some(Purpose::Setup)
    }

    /// A person runs it, and nothing says when they will be done.
    pub fn is_manual(&self) -> bool {
        self.session().is_some_and(|session| session.agent.kind == Kind::Manual)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobKind {
    Session(Box<Session>),
    Checks { purpose: Purpose, commands: Vec<String>, freshness: Freshness },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The set-up and the person's checks, on the base.
    Probe,
    /// The run's checks, for a scope.
    Scope,
    /// A task's own checks.
    Task,
    Measure,
    /// A step that has failed, on a commit where it once passed.
    Control,
    /// No check: it only sets a slot up, for a session to come.
    Setup,
}

/// What a job of checks starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// The build output and the set-up that its slot has.
    #[default]
    Warm,
    /// Nothing but downloaded packages.
    Fresh,
    /// Not even those.
    EmptyCache,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub role: Role,
    pub agent: Agent,
    pub continues: Option<Conversation>,
    /// The most that it may spend.
    pub reservation: Option<f64>,
    /// The number of the last notification in its prompt, and of the last change of a phase that its prompt shows.
    pub notifications: u32,
    pub moves: u64,
    /// How many of its questions have been taken in.
    pub asked: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cancel {
    /// Its task goes on later. If it finishes first, its outcome counts.
    Pause,
    /// Its task has moved on, so only its work and its cost are kept.
    Void,
}

/// What the journal keeps of a job's end.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSummary {
    pub began: Timestamp,
    pub ended: Timestamp,
    /// It ran to its own end.
    pub finished: bool,
    /// It counts against `--max-sessions`.
    pub counted: bool,
    pub usage: Usage,
    /// What its ref holds.
    pub work: Option<Oid>,
    /// A word or two for a timeline: `success`, `verifier-failed`, `timed out`, `red`.
    pub result: String,
}

impl JobSummary {
    pub fn took(&self) -> SignedDuration {
        self.ended.duration_since(self.began)
    }
}

/// An agent's conversation, which can go on only in the slot where it began.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    pub kind: Kind,
    pub id: String,
    pub slot: Slot,
    pub used: Usage,
    pub last_job: JobId,
    /// The next session continues it, so its slot is kept free.
    pub open: bool,
}

/// A file that a job left. Its text stays on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobOutput {
    Handoff(JobId),
    /// The handoff that the engine wrote for a session.
    Failure(JobId),
    /// The output of the job's command at this index.
    Check(JobId, usize),
    Setup(JobId),
}

impl JobOutput {
    pub fn job(self) -> JobId {
        let (Self::Handoff(job) | Self::Failure(job) | Self::Check(job, _) | Self::Setup(job)) = self;
        job
    }
}
