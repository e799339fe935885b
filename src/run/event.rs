//! What goes into a step, and what comes out.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::model::{ComparisonRequest, JobId, Note, Response, Revision, TaskId};
use crate::gate::{Comparison, Inspection};
use crate::git::{Merge, Oid, Replayed, Rev};
use crate::handoff::{Defect, Removal, Status, Verdict};
use crate::job::{Grant, Home, JobResult};
use crate::settings::{Mode, Settings};

#[derive(Debug)]
pub enum Event {
    /// An engine has taken the run, for the first time or again. A patient one waits for people.
    Started {
        patient: bool,
    },
    /// `resume` has brought new limits.
    Resettled(Box<Settings>),
    /// The repository is somewhere else. In a copy, the open jobs and the worktrees are the original's.
    Relocated {
        git_dir: PathBuf,
        checkout: Option<PathBuf>,
        home: Home,
        is_copy: bool,
    },
    /// Only time has passed.
    Tick,
    /// The andon's text, or `None` when it is gone.
    Andon(Option<String>),
    LowDisk(Option<String>),
    /// All that a running session has asked so far.
    Asked(JobId, Vec<String>),
    /// A manual session's worktree is ready. Holds the words for the person.
    Invited(JobId, String),
    /// A job has left a cluster's queue for a node.
    Placed(JobId),
    /// The cluster or its remote is in a state that a person should know of.
    Cluster(String),
    Ended(JobId, Box<JobEnd>),
    /// A git operation's result, or why it has none.
    Git(GitOp, Result<GitResult, String>),
    /// One that has an id is carried out once, however often it comes.
    Request(Option<String>, Request),
    /// `plan.json` or a file under `plans/` was saved by a person.
    Edited(TaskId, Box<Revision>),
    /// Something outside the worktrees has changed that a person should know of.
    OutsideChange(Vec<String>),
}

/// A keeper's outcome, with what the engine read in the files that the job left.
#[derive(Debug)]
pub struct JobEnd {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub result: JobResult,
    pub handoff: Option<HandoffSummary>,
    pub revision: Option<Revision>,
    /// For each measurement that ran, a line of evidence or the refusal.
    pub measured: Vec<Result<String, String>>,
    /// Those that its handoff lists, however the session ended.
    pub defects: Vec<Defect>,
    /// A set-up ran.
    pub was_set_up: bool,
}

impl JobEnd {
    /// The end of a job that left no file.
    pub fn bare(began: Timestamp, ended: Timestamp, result: JobResult) -> Self {
        Self {
            began,
            ended,
            result,
            handoff: None,
            revision: None,
            measured: Vec::new(),
            defects: Vec::new(),
            was_set_up: false,
        }
    }
}

/// What a handoff says, as far as the engine acts on it.
#[derive(Debug)]
pub struct HandoffSummary {
    pub status: Result<Status, String>,
    pub verdict: Result<Verdict, String>,
    pub no_change: bool,
    /// `None` without that section.
    pub removals: Option<Vec<Removal>>,
    /// The subject that it gives its commit.
    pub subject: Option<String>,
    /// The numbers of the defects that it has seen mended.
    pub mended: Vec<u32>,
    /// Its point, on one line.
    pub gist: String,
}

/// What a person asks of a run. Tasks go by their paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Stop {
        now: bool,
    },
    ApprovePlan {
        mode: Option<Mode>,
    },
    ApproveTask(String),
    Tell {
        task: Option<String>,
        text: String,
    },
    /// A program's words for the root planner, such as a failed CI run. They carry no consent.
    Report(String),
    Answer {
        id: String,
        text: String,
    },
    Retry(String),
    Drop(String),
    Attach(String),
    /// The name, and its definition if the config has one now.
    Grant(String, Option<Grant>),
    Revoke(String),
    Rewind(Box<Rewind>),
}

/// The root's tip goes back to `onto`, and the `commits` are replayed there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewind {
    /// How many changes of phase the run had had when git was read.
    pub moves: u64,
    pub onto: Rev,
    /// The run's new base.
    pub base: Option<Rev>,
    pub commits: Vec<RewoundCommit>,
    pub dropped: Vec<TaskId>,
    /// The tasks to send back: with a person's message, and with other people's words.
    pub told: Vec<(TaskId, String)>,
    pub objections: Vec<(TaskId, String)>,
    /// All that, in a few words.
    pub what: String,
}

/// The change from `from` to `rev`, in a scope's history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RewoundCommit {
    pub scope: TaskId,
    pub task: Option<TaskId>,
    pub rev: Rev,
    pub from: Oid,
    pub subject: String,
    pub is_persons: bool,
}

/// What to do, to say, and to tell the person whose request this was.
#[derive(Debug, Default)]
#[must_use]
pub struct Step {
    pub actions: Vec<Action>,
    pub notes: Vec<Note>,
    pub response: Option<Response>,
}

/// Each action can be repeated without harm.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// See that the job has a keeper, and report its outcome.
    Start(JobId),
    Cancel(JobId),
    Git(GitOp),
    /// Copy the session's handoff to `handoffs/`. Done before the step is journalled.
    FileHandoff(JobId),
    /// Write a handoff for the session, with this reason. Done before the step is journalled.
    FileFailure(JobId, String),
    /// The scope's plan has changed.
    ShowPlan(TaskId),
    /// Nothing is running, and the run's status is final for this engine.
    Exit,
}

/// Quick work with git, or with files. It is not journalled: after a restart the state asks for it again.
#[derive(Clone, Debug, PartialEq)]
pub enum GitOp {
    Inspect {
        task: TaskId,
        against: Vec<Oid>,
        commit: Oid,
    },
    /// Merge each task's work on top of the one before, leaving out those that cannot be merged.
    Merge {
        scope: TaskId,
        tip: Rev,
        work: Vec<(TaskId, Oid)>,
    },
    Replay {
        task: TaskId,
        request: ReplayRequest,
    },
    Compare {
        task: TaskId,
        requests: Vec<ComparisonRequest>,
    },
    MoveRef {
        scope: TaskId,
        from: Oid,
        to: Oid,
    },
}

/// The change from `from` to `work`, to be put on `onto`. Without `from`, it is all that `onto` lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplayRequest {
    pub work: Oid,
    pub from: Option<Oid>,
    pub onto: Rev,
}

impl GitOp {
    /// The task or scope that waits for it.
    pub fn owner(&self) -> TaskId {
        let (Self::Inspect { task: id, .. }
        | Self::Replay { task: id, .. }
        | Self::Compare { task: id, .. }
        | Self::Merge { scope: id, .. }
        | Self::MoveRef { scope: id, .. }) = self;
        *id
    }
}

#[derive(Debug)]
pub enum GitResult {
    Inspected {
        inspection: Box<Inspection>,
        markers: Vec<String>,
    },
    /// One for each task, in order.
    Merged(Vec<Result<Merge, String>>),
    Replayed(Replayed),
    Compared(Vec<Comparison>),
    /// `held` is a checkout of the result branch. `displaced` is a ref that keeps what someone else had put there.
    RefMoved {
        held: Option<PathBuf>,
        displaced: Option<String>,
    },
    /// The repository no longer has the commit that the ref was to move to.
    CommitGone,
}
