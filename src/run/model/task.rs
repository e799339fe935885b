//! A task: its place in the tree, its phase, and what its role adds.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failure::{Rejection, Retry};
use super::ids::TaskId;
use super::job::JobOutput;
use crate::git::{Oid, Rev, UnmarkedConflict};
use crate::handoff::{Removal, Verdict};

/// A task's place in the tree. It never changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub path: String,
    /// The scope whose plan holds it. The root is its own parent.
    pub parent: TaskId,
    /// How many revisions its scope had had when it was added.
    pub revision: u32,
    /// For a verifier that no plan lists, the task that the engine made it for.
    pub implicit: Option<TaskId>,
}

/// Where a task is in its life. `work` is a worker's snapshot, or a closed scope's tip.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    /// It needs a session: its first, or one after a send-back.
    #[default]
    Pending,
    /// A worker's or verifier's session is running.
    Running,
    /// A planner's scope is open, whether or not the planner is awake.
    Open,
    /// Its session has ended, with `success` or not, and a question of its own is open.
    Asking {
        succeeded: bool,
    },
    /// Its work is to be replayed: once the dependency on which it started early has landed, or at its turn after a rewind.
    Waiting {
        work: Rev,
        /// It gave up, which stands unless that dependency changes first.
        gave_up: Option<Rejection>,
    },
    /// In the cheap gates. `passed` names those that are behind it.
    Checking {
        work: Rev,
        passed: Vec<String>,
    },
    Verifying {
        work: Rev,
    },
    /// Blocked, but only because a verifier could not judge it.
    Unjudged {
        work: Rev,
    },
    /// In its scope's merge queue.
    Queued {
        work: Rev,
        early: Option<Early>,
    },
    /// The journal has it as landed, and the scope's ref is on its way.
    Landing {
        work: Rev,
        early: Option<Early>,
        commit: Oid,
    },
    /// For a verifier: it passed the commit.
    Landed {
        commit: Oid,
    },
    Failed,
    Blocked,
    Dropped,
}

/// Where a scope goes back to, once its tip has landed early for a deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Early {
    Open,
    Verifying,
}

impl Phase {
    pub fn work(&self) -> Option<&Rev> {
        match self {
            Phase::Checking { work, .. } | Phase::Verifying { work } | Phase::Unjudged { work } => Some(work),
            Phase::Waiting { work, .. } | Phase::Queued { work, .. } | Phase::Landing { work, .. } => {
                Some(work)
            }
            _ => None,
        }
    }

    /// The commit that it lands as.
    pub fn commit(&self) -> Option<&Oid> {
        if let Phase::Landing { commit, .. } | Phase::Landed { commit } = self { Some(commit) } else { None }
    }

    pub fn early(&self) -> Option<Early> {
        if let Phase::Queued { early, .. } | Phase::Landing { early, .. } = self { *early } else { None }
    }

    pub fn is_verifying(&self) -> bool {
        matches!(self, Phase::Verifying { .. })
    }

    pub fn is_landed(&self) -> bool {
        matches!(self, Phase::Landed { .. })
    }

    /// It has failed or is blocked.
    pub fn is_stuck(&self) -> bool {
        matches!(self, Phase::Failed | Phase::Blocked | Phase::Unjudged { .. })
    }

    /// It stands in the way of no success.
    pub fn is_settled(&self) -> bool {
        matches!(self, Phase::Landed { .. } | Phase::Dropped)
    }

    /// It will do no more unless someone decides so.
    pub fn is_over(&self) -> bool {
        self.is_settled() || self.is_stuck()
    }

    /// The engine is working on it, with no session needed.
    pub fn is_mechanical(&self) -> bool {
        matches!(self, Phase::Checking { .. } | Phase::Queued { .. } | Phase::Landing { .. })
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub kind: TaskKind,
    pub phase: Phase,
    /// The number of its last change of phase, among all of the run's.
    pub moved: u64,
    /// Those that it has used.
    pub retries: BTreeMap<Retry, u32>,
    pub handoff: Option<JobOutput>,
    /// Why it was last sent back, or why it failed or is blocked.
    pub rejection: Option<Rejection>,
    /// Why its last session ended early, through no fault of its own.
    pub interrupted: Option<String>,
    pub approval: Approval,
    /// The provider does not know the model that its plan names, so it gets the role's.
    pub model_unknown: bool,
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Approval {
    #[default]
    Unasked,
    Asked,
    Given,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskKind {
    Worker(Worker),
    Verifier(Verifier),
    Planner(Scope),
}

impl Default for TaskKind {
    fn default() -> Self {
        Self::Worker(Worker::default())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Worker {
    /// Its latest snapshot, and the scope's tip that this was last built on.
    pub work: Option<Rev>,
    pub from: Option<Oid>,
    /// What its next session merges: its `startingRef`, or its own work that could not be replayed.
    pub start: Option<Oid>,
    /// It began on this commit, which is not its scope's. Only the change since then is its own.
    pub replay_from: Option<Oid>,
    pub relanding: Option<Relanding>,
    /// Its next session starts by merging the scope's tip.
    pub catch_up: bool,
    /// A commit from outside the scope that its work merges. Such work lands with its history.
    pub carries: Option<Oid>,
    /// Files that a session has left with conflict markers.
    pub conflicted: BTreeSet<String>,
    /// Why its keeper found `work` unfit to land.
    pub refusals: Vec<String>,
    /// Conflicts with no markers that it has yet to decide.
    pub unresolved: Vec<UnmarkedConflict>,
    /// Ignored files that it wrote and its change refers to. They are not in `work`.
    pub left_out: Vec<String>,
    /// A person has taken it over, for one session.
    pub attached: bool,
    /// In rounds mode, the planner's phase and the round that this is.
    pub round: Option<(u32, u32)>,
    pub evidence: Evidence,
}

/// A commit that had landed before a rewind, and is to land again as the change since `from`.
#[derive(Clone, Debug, PartialEq)]
pub struct Relanding {
    pub commit: Rev,
    pub from: Oid,
    /// A person made it, so it is held only to the base's tests.
    pub is_persons: bool,
    /// Why it is sent back instead, at its turn.
    pub objection: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verifier {
    /// The commit that it judges, and its verdict on that.
    pub judged: Option<Rev>,
    pub verdict: Option<Verdict>,
    /// The last commit that it passed or failed. Of a later one, it judges only what has changed.
    pub earlier: Option<Oid>,
    /// It was asked to be the audit too, when the root's plan had had this many revisions.
    pub audits: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// The parent's tip at which it was opened.
    pub from: Option<Oid>,
    /// Its `startingRef`, and a later tip of its parent, each until a worker has merged it and landed.
    pub start: Option<Oid>,
    pub behind: Option<Oid>,
    /// What was wrong with the planner's last answer.
    pub faults: Vec<String>,
    /// Why its planner will not be woken again.
    pub no_planner: Option<String>,
    /// It has closed already, and is open only for its merge worker.
    pub merging: bool,
    /// Its parent took its tip as it is, so it needs only the run's checks.
    pub accepted: bool,
    /// After a rewind, the tasks that have yet to land again, in their order; and how it had closed, as it will again
    /// unless its planner is needed.
    pub order: Vec<TaskId>,
    pub closed: Option<Closed>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Closed {
    /// It had landed, and is not verified again. These are the changes since, in words.
    Passed(Vec<String>),
    GaveUp(Rejection),
}

impl Scope {
    /// The commit from outside that its next worker merges.
    pub fn incoming(&self) -> Option<&Oid> {
        self.start.as_ref().filter(|_| !self.merging).or(self.behind.as_ref())
    }
}

/// What is known of a task's work, for its verifiers and the report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// Its handoff gives a reason for changing nothing.
    pub no_change: bool,
    /// The latest subject that a handoff gave its commit.
    pub subject: Option<String>,
    /// Modified and deleted tests.
    pub changed_tests: Vec<String>,
    pub changed_protected: Vec<String>,
    /// The tests that its handoffs have declared as removed.
    pub removals: Vec<Removal>,
    /// What the engine measured, a line each.
    pub measured: Vec<String>,
}

impl Task {
    pub fn worker(&self) -> Option<&Worker> {
        if let TaskKind::Worker(worker) = &self.kind { Some(worker) } else { None }
    }

    pub fn verifier(&self) -> Option<&Verifier> {
        if let TaskKind::Verifier(verifier) = &self.kind { Some(verifier) } else { None }
    }

    pub fn scope(&self) -> Option<&Scope> {
        if let TaskKind::Planner(scope) = &self.kind { Some(scope) } else { None }
    }

    pub fn evidence(&self) -> Option<&Evidence> {
        self.worker().map(|worker| &worker.evidence).or(self.scope().map(|scope| &scope.evidence))
    }

    pub fn used(&self, retry: Retry) -> u32 {
        self.retries.get(&retry).copied().unwrap_or_default()
    }

    /// For work that is yet to be replayed.
    pub fn replay_from(&self) -> Option<&Oid> {
        self.worker()
            .filter(|worker| worker.work.is_some() || self.phase == Phase::Running)?
            .replay_from
            .as_ref()
    }

    pub fn relanding(&self) -> Option<&Relanding> {
        self.worker()?.relanding.as_ref()
    }

    /// A scope that had landed, and has only been replayed since.
    pub fn has_passed(&self) -> bool {
        self.scope().is_some_and(|scope| matches!(scope.closed, Some(Closed::Passed(_))))
    }

    pub fn is_attached(&self) -> bool {
        self.worker().is_some_and(|worker| worker.attached)
    }

    pub fn is_accepted(&self) -> bool {
        self.scope().is_some_and(|scope| scope.accepted)
    }

    /// Its scope is open, and its planner can be woken.
    pub fn is_led(&self) -> bool {
        self.phase == Phase::Open && self.scope().is_some_and(|scope| scope.no_planner.is_none())
    }
}

/// A task's money, in USD.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spending {
    /// By it and all below it.
    pub spent: f64,
    /// The most that `spent` may come to, by its `budget`.
    pub limit: Option<f64>,
    /// What it has not spent of that is kept from the tasks beside it.
    pub is_set_aside: bool,
    /// Kept from all but its verifiers.
    pub for_verifiers: f64,
}

/// What a task has to itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    /// The scope in which it holds its lane.
    pub lane: Option<TaskId>,
    pub resources: BTreeSet<String>,
    /// The scope in which it is its turn to resolve a conflict.
    pub turn: Option<TaskId>,
}
