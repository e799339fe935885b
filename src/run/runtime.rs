//! What this engine has in hand. None of it is journalled: a restart works it out again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::event::{ReplayRequest, Step};
use super::model::{ComparisonRequest, TaskId};
use crate::gate::Comparison;
use crate::git::Rev;

/// Lower goes first: finishing before starting, and then the workflow's priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Finish,
    Start(Reverse<u32>),
    /// On a dependency that has not landed.
    Early,
}

#[derive(Debug, Default)]
pub(super) struct Runtime {
    /// When this engine started. `None` while a verb only visits a stopped run, and nothing is set going.
    pub since: Option<Timestamp>,
    pub patient: bool,
    /// The deadline is near: no session runs, and what is finished lands.
    pub winding: bool,
    /// The tasks to look at again.
    pub dirty: BTreeSet<TaskId>,
    /// The tasks that want a session, the most urgent first.
    pub ready: BTreeSet<(Rank, TaskId)>,
    /// By scope, those that are set aside until its merge queue has room.
    pub behind_queue: BTreeMap<TaskId, Vec<(Rank, TaskId)>>,
    /// The tasks and scopes whose checks wait for one of `check_jobs`.
    pub unchecked: BTreeSet<TaskId>,
    /// By scope, the tasks that are running or can run.
    pub live: BTreeSet<(TaskId, TaskId)>,
    /// The owners of the git operations that are out.
    pub git_ops: BTreeSet<TaskId>,
    pub comparisons: BTreeMap<ComparisonRequest, Comparison>,
    /// By task, the last commit that was made for its early start. `None` after a conflict.
    pub early_bases: BTreeMap<TaskId, (ReplayRequest, Option<Rev>)>,
    pub out: Step,
}

impl Runtime {
    pub fn live(&self, scope: TaskId) -> impl Iterator<Item = TaskId> {
        self.live.range((scope, scope)..=(scope, TaskId(u32::MAX))).map(|&(_, id)| id)
    }
}
