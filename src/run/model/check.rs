//! Checks, their results, and the tips that they guard.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::ids::TaskId;
use super::job::JobOutput;
use crate::git::{Oid, Rev};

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
