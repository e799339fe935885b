//! What planners and people have said, and what waits to be read.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::failure::Rejection;
use super::ids::{JobId, QuestionId, TaskId};
use crate::git::Oid;
use crate::handoff::Status;
use crate::plan::{Decision, Fault, Plan};

/// A scope's plan, without its tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScopePlan {
    pub fields: Plan,
    /// The revisions taken, and those of them that published work. Rounds mode calls the second phases.
    pub revisions: u32,
    pub phases: u32,
}

/// A plan or a revision as it was read, with what only git can add.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub plan: Plan,
    pub faults: Vec<Fault>,
    /// The commit of each `startingRef`.
    pub starts: BTreeMap<String, Oid>,
}

/// A revision that waits for its checks to be tried on the base.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub scope: TaskId,
    pub revision: Revision,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// `--plan`.
    File,
    /// A person's edit of `plan.json`.
    Edit {
        before_approval: bool,
    },
    Planner {
        job: JobId,
        close: Option<Close>,
    },
}

/// A planner's handoff.
#[derive(Clone, Debug, PartialEq)]
pub struct Close {
    pub status: Status,
    pub gist: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannerDecision {
    pub scope: TaskId,
    pub at: Timestamp,
    pub decision: Decision,
}

/// A defect that a session of the task saw and left.
#[derive(Clone, Debug, PartialEq)]
pub struct DefectReport {
    pub task: TaskId,
    pub is_serious: bool,
    pub text: String,
    /// The verifier that has seen it mended. That counts once the work which it judged is in the result.
    pub mended_by: Option<TaskId>,
}

impl DefectReport {
    pub fn severity(&self) -> &'static str {
        if self.is_serious { "serious" } else { "minor" }
    }
}

/// Something that a session asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub task: TaskId,
    pub text: String,
    /// The scope whose planner is to answer. `None` is the person.
    pub assignee: Option<TaskId>,
    pub answer: Option<Reply>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub by: Author,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Person,
    Planner,
    Engine,
}

/// News for a planner. It is kept until a session of that planner has read it and answered.
#[derive(Clone, Debug, PartialEq)]
pub enum Notification {
    /// A child has landed, failed or is blocked.
    Task(TaskId),
    /// A question is assigned to it.
    Question(QuestionId),
    /// A question of its own has been answered.
    Answer(QuestionId),
    /// A person's words.
    Message(String),
    /// The engine's words.
    Notice(Rejection),
}

/// What has come for one task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mailbox {
    /// The numbers of the last notification, the last urgent one, and the last that was read.
    pub posted: u32,
    pub urgent: u32,
    pub read: u32,
    /// All that a person has told it.
    pub messages: Vec<String>,
    /// An answer, or a message, has come since its last session began.
    pub answered: bool,
    pub told: bool,
}
