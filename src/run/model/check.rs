//! Checks, their results, and the tips that they guard.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::ids::TaskId;
use super::job::JobOutput;
use crate::gate::Leeway;
use crate::git::{Oid, Rev};
use crate::handoff::Removal;

/// One of the run's checks.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub command: String,
    pub by_person: bool,
    /// It failed on the base, and a plan said that it would.
    pub expect_red: bool,
}

/// What one command did on one tree.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckResult {
    pub passed: bool,
    /// It ran in a worktree that started from nothing.
    pub fresh: bool,
    /// How often it failed. A check that passed after failing is flaky.
    pub reds: u32,
    /// `exit 1`, `timed out after 30m`.
    pub ending: String,
    pub output: JobOutput,
    /// Every run of it, and the most tests that one of them named.
    pub runs: Vec<JobOutput>,
    pub tests: usize,
}

/// What a result's tests are compared with.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    pub scope: TaskId,
    /// The commit whose passing tests must still pass, but for the `removals`.
    pub tip: Option<Rev>,
    pub removals: Vec<Removal>,
    /// A check that is expected to be red need only be no worse.
    pub may_stay_red: bool,
}

/// The runs on the base, the tip and the candidate, and the terms on which to compare them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ComparisonRequest {
    pub runs: [Vec<JobOutput>; 3],
    pub removals: Vec<Removal>,
    pub leeway: Leeway,
}

/// What has landed in a scope.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub tip: Rev,
    /// The tip that the journal has promised, until its ref has moved.
    pub landing: Option<Landing>,
    /// The run's checks that have been green here, and so must stay green.
    pub green: BTreeSet<String>,
    /// The last tip that was offered to the parent early, for a deadline, and when one last landed so.
    pub offered: Option<Oid>,
    pub delivered: Option<Timestamp>,
}

impl Branch {
    pub fn at(tip: Rev, green: BTreeSet<String>) -> Self {
        Self { tip, green, landing: None, offered: None, delivered: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Landing {
    pub tip: Rev,
    pub tasks: Vec<TaskId>,
}
