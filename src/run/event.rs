//! What goes into a step, and what comes out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{JobId, Note, TaskId};
use crate::gate::Inspection;
use crate::git::{Merge, Oid, Rev};
use crate::handoff::{Status, Verdict};
use crate::job::{Grant, Outcome};
use crate::plan::{Fault, Plan};
use crate::settings::{Mode, Settings};

#[derive(Debug)]
pub enum Event {
    /// An engine has taken the run, for the first time or again. A patient one waits for people.
    Started {
        patient: bool,
    },
    /// `resume` has brought new limits.
    Resettled(Box<Settings>),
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
    Ended(JobId, Box<Outcome>, Box<Papers>),
    /// An errand's result, or why it has none.
    Returned(Errand, Result<Finding, String>),
    Request(Request),
    /// `plan.json` or a file under `plans/` was saved by a person.
    Edited(TaskId, Box<Revision>),
    /// Something outside the worktrees has changed that a person should know of.
    Damage(Vec<String>),
}

impl Event {
    /// Its name in the journal.
    pub fn name(&self) -> &'static str {
        match self {
            Event::Started { .. } => "started",
            Event::Resettled(_) => "resettled",
            Event::Tick => "tick",
            Event::Andon(_) => "andon",
            Event::LowDisk(_) => "disk",
            Event::Asked(..) => "asked",
            Event::Invited(..) => "invited",
            Event::Placed(_) => "placed",
            Event::Ended(..) => "ended",
            Event::Returned(Errand::Inspect { .. }, _) => "inspected",
            Event::Returned(Errand::Merge { .. }, _) => "merged",
            Event::Returned(Errand::MoveRef { .. }, _) => "ref-moved",
            Event::Request(_) => "request",
            Event::Edited(..) => "edited",
            Event::Damage(_) => "damage",
        }
    }
}

/// What the engine read in the files that a job left.
#[derive(Debug, Default)]
pub struct Papers {
    pub handoff: Option<Reading>,
    pub revision: Option<Revision>,
    /// For each measurement that ran, a line of evidence or the refusal.
    pub measured: Vec<Result<String, String>>,
}

/// What a handoff says, as far as the engine acts on it.
#[derive(Debug)]
pub struct Reading {
    pub status: Result<Status, String>,
    pub verdict: Result<Verdict, String>,
    pub no_change: bool,
    /// Its point, on one line.
    pub gist: String,
}

/// A plan or a revision as it was read, with what only git can add.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    pub plan: Plan,
    pub faults: Vec<Fault>,
    /// The commit of each `startingRef`.
    pub starts: BTreeMap<String, Oid>,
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
}

/// What to do, to say, and to tell the person whose request this was.
#[derive(Debug, Default)]
#[must_use]
pub struct Step {
    pub actions: Vec<Action>,
    pub notes: Vec<Note>,
    pub reply: Option<Result<String, String>>,
}

/// Each action can be repeated without harm.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// See that the job has a keeper, and report its outcome.
    Start(JobId),
    Cancel(JobId),
    Errand(Errand),
    /// Copy the session's handoff to `handoffs/`. Done before the step is journalled.
    FileHandoff(JobId),
    /// Write a handoff for the session, with this reason. Done before the step is journalled.
    FileFailure(JobId, String),
    /// The scope's plan has changed.
    ShowPlan(TaskId),
    /// Nothing is running, and the run's status is final for this engine.
    Exit,
}

/// Quick work with git. Errands are not journalled: after a restart the state asks for them again.
#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    Inspect {
        task: TaskId,
        against: Vec<Oid>,
        commit: Oid,
    },
    /// Merge each task's work on top of the one before, leaving out those in conflict.
    Merge {
        scope: TaskId,
        tip: Rev,
        work: Vec<(TaskId, Oid)>,
    },
    MoveRef {
        scope: TaskId,
        from: Oid,
        to: Oid,
    },
}

impl Errand {
    /// The task or scope that waits for it.
    pub fn owner(&self) -> TaskId {
        match *self {
            Errand::Inspect { task, .. } => task,
            Errand::Merge { scope, .. } | Errand::MoveRef { scope, .. } => scope,
        }
    }
}

#[derive(Debug)]
pub enum Finding {
    Inspected {
        inspection: Inspection,
        markers: Vec<String>,
    },
    /// One for each task, in order.
    Merged(Vec<Merge>),
    /// `held` is a checkout of the result branch. `displaced` is a ref that keeps what someone else had put there.
    RefMoved {
        held: Option<PathBuf>,
        displaced: Option<String>,
    },
}
