//! The records of a task, and of the scope that a planner's task has.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::blank;
use super::{JobId, Paper, Revision};
use crate::git::{Oid, Rev};
use crate::handoff::{Status, Verdict};

/// A task's id is higher than its planner's. A scope has the id of its planner's task.
pub type TaskId = u32;

/// The root planner's task, whose path is empty. It passes the same gates as any other.
pub const ROOT: TaskId = 0;

/// Where a task is in its life. `docs/architecture.md` has the diagram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It needs a session: its first, or one after a send-back.
    #[default]
    Pending,
    /// A worker's or verifier's session is running.
    Running,
    /// A planner's scope is open, whether or not the planner is awake.
    Open,
    /// Its session has ended, and a question of its own is open.
    Asking,
    /// Its changes are being compared with its lane and the protected paths.
    Inspecting,
    Checking,
    Measuring,
    Verifying,
    /// In its scope's merge queue.
    Queued,
    /// The journal has it as landed, and the scope's ref is on its way.
    Landing,
    /// For a verifier: it passed the commit.
    Landed,
    Failed,
    Blocked,
    Dropped,
}

impl Phase {
    /// It will do no more unless someone decides so.
    pub fn is_over(self) -> bool {
        matches!(self, Phase::Landed | Phase::Failed | Phase::Blocked | Phase::Dropped)
    }

    /// It stands in the way of no success.
    pub fn is_settled(self) -> bool {
        matches!(self, Phase::Landed | Phase::Dropped)
    }

    /// The engine is working on it, with no session needed.
    pub fn is_mechanical(self) -> bool {
        matches!(
            self,
            Phase::Inspecting | Phase::Checking | Phase::Measuring | Phase::Queued | Phase::Landing
        )
    }
}

/// A task's phase, as people and `state.json` see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskStatus {
    Pending,
    Running,
    HandedOff,
    Landed,
    Failed,
    Blocked,
    Dropped,
}

impl std::fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase().replace("handedoff", "handed-off"))
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "blank")])]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub path: String,
    /// The scope whose plan holds it. The root is its own parent.
    pub parent: TaskId,
    /// How many revisions its scope had had when it was added.
    pub revision: u32,
    /// For a verifier that no plan lists, the task that the engine made it for.
    pub implicit: Option<TaskId>,
    pub phase: Phase,
    /// The latest job issued when the phase last changed. It tells whether events overtook a planner.
    pub moved: JobId,
    /// Its session, or its own checks.
    pub job: Option<JobId>,
    /// Those charged.
    pub attempts: u32,
    pub conflicts: u32,
    /// A worker's latest snapshot, a closed scope's tip, or the commit that a verifier judges.
    pub work: Option<Rev>,
    /// The scope's tip that `work` was last built on.
    pub from: Option<Oid>,
    /// The commit that it landed as.
    pub commit: Option<Oid>,
    pub handoff: Option<Paper>,
    /// Its handoff gives a reason for changing nothing.
    pub no_change: bool,
    /// Why it was last sent back, or why it failed or is blocked.
    pub setback: Option<Setback>,
    /// Why its last session ended early, through no fault of its own.
    pub interrupted: Option<String>,
    /// Its `startingRef`, as it stood when the plan was taken.
    pub start: Option<Oid>,
    /// Its next session starts by merging the scope's tip.
    pub catch_up: bool,
    /// A commit from outside the scope that its work merges. Such work lands with its history.
    pub carries: Option<Oid>,
    /// Files that a session has left with conflict markers.
    pub conflicted: BTreeSet<String>,
    /// Modified and deleted tests, for its verifiers and the report.
    pub changed_tests: Vec<String>,
    pub changed_protected: Vec<String>,
    /// What the engine measured, a line each.
    pub measured: Vec<String>,
    /// A verifier's verdict on `work`.
    pub verdict: Option<Verdict>,
    /// How often an Auditor has found the evidence for `work` incomplete.
    pub incomplete: u32,
    /// It is blocked only because a verifier could not judge it.
    pub unjudged: bool,
    /// It holds its lane against its siblings.
    pub in_lane: bool,
    /// The resources that it holds.
    pub holds: BTreeSet<String>,
    pub approved: bool,
    /// A person has been told that it needs approval.
    pub announced: bool,
    /// A person has taken it over, for one session.
    pub attached: bool,
    /// What a person has told it.
    pub messages: Vec<String>,
    /// An answer has come that its running session has not seen.
    pub answered: bool,
    /// The provider does not know the model that its plan names, so it gets the role's.
    pub model_unknown: bool,
    /// The most that it and all below it may spend: its `budget`, cut to what its planner had left.
    pub purse: Option<f64>,
    /// By it and all below it, in USD.
    pub spent: f64,
    /// In rounds mode, the planner's phase and the round that this is.
    pub round: Option<(u32, u32)>,
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

/// A refusal or a failure, in words for the agent and the person alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub reason: String,
    /// How many bytes at the end of `reason` quote an agent.
    #[serde(default, skip_serializing_if = "blank")]
    pub quoted: usize,
    #[serde(default, skip_serializing_if = "blank")]
    pub evidence: Vec<Paper>,
}

impl Setback {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), quoted: 0, evidence: Vec::new() }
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

    pub fn showing(mut self, evidence: impl IntoIterator<Item = Paper>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "blank")])]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    #[serde_with(skip_apply)]
    pub tip: Rev,
    /// The tip that the journal has promised, until its ref has moved.
    pub landing: Option<Landing>,
    /// The run's checks that have been green here, and so must stay green.
    pub green: BTreeSet<String>,
    /// The checks of its merge queue.
    pub job: Option<JobId>,
    /// The task that is resolving a conflict. Others wait their turn.
    pub resolver: Option<TaskId>,
    /// A commit from outside that the scope's next worker merges.
    pub behind: Option<Oid>,
    /// The revisions taken.
    pub revisions: u32,
    /// Those of them that published work. Rounds mode calls them phases.
    pub phases: u32,
    /// What was wrong with the planner's last answer.
    pub faults: Vec<String>,
    /// Bad answers in a row.
    pub strikes: u32,
    /// Wakes in a row with nothing running and nothing landed in between.
    pub barren: u32,
    /// The numbers of the last letter posted, the last urgent one, and the last that the planner has read.
    pub posted: u32,
    pub urgent: u32,
    pub read: u32,
    /// Why its planner will not be woken again.
    pub leaderless: Option<String>,
    /// It has closed already, and is open only for its merge worker.
    pub merging: bool,
    /// Its parent took its tip as it is, so it needs only the run's checks.
    pub accepted: bool,
    /// While its tip lands early for a deadline, the phase to go back to.
    pub early: Option<Phase>,
    /// The last tip that it offered early.
    pub offered: Option<Oid>,
    /// When its tip last landed early.
    pub delivered: Option<Timestamp>,
}

impl Scope {
    pub(super) fn at(tip: Rev, green: BTreeSet<String>) -> Self {
        Self {
            tip,
            green,
            landing: None,
            job: None,
            resolver: None,
            behind: None,
            revisions: 0,
            phases: 0,
            faults: Vec::new(),
            strikes: 0,
            barren: 0,
            posted: 0,
            urgent: 0,
            read: 0,
            leaderless: None,
            merging: false,
            accepted: false,
            early: None,
            offered: None,
            delivered: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub tip: Rev,
    pub tasks: Vec<TaskId>,
}

/// News for a planner. It is kept until a session of that planner has read it and answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Letter {
    /// A child has landed, failed or is blocked.
    Task(TaskId),
    /// A question is on its desk.
    Question(u32),
    /// A question of its own has been answered.
    Answer(u32),
    /// A person's words.
    Message(String),
    /// The engine's words.
    Notice(Setback),
}

/// A revision that waits for its checks to be tried on the base.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub scope: TaskId,
    pub revision: Revision,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Close {
    pub status: Status,
    pub gist: String,
}
