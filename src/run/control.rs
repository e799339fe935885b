//! The records that hold for a whole run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::blank;
use super::{JobId, TaskId};
use crate::agent::Kind;
use crate::git::Rev;
use crate::job::{Home, Slot};
use crate::settings::Settings;

/// What a person asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charter {
    pub slug: String,
    /// Word for word.
    pub goal: String,
    pub base: Rev,
    /// The branch that `merge` and `pr` aim at.
    pub base_branch: Option<String>,
    /// The person's checkout.
    pub checkout: Option<PathBuf>,
    pub home: Home,
    pub created: Timestamp,
    pub settings: Settings,
}

impl Charter {
    /// The deliverable, as a person names it.
    pub fn result_branch(&self) -> String {
        format!("orch/{}/result", self.slug)
    }

    pub fn result_ref(&self) -> String {
        format!("refs/heads/{}", self.result_branch())
    }

    /// The prefix of every other ref of the run.
    pub fn refs(&self) -> String {
        format!("refs/orchestrate/{}", self.slug)
    }

    /// The root scope's tip. Unlike the result branch, no checkout can hold it back.
    pub fn root_ref(&self) -> String {
        format!("{}/scopes/{}", self.refs(), super::ROOT_NAME)
    }

    /// The ref that keeps what the session of this name left.
    pub fn work_ref(&self, job: &str) -> String {
        format!("{}/work/{job}", self.refs())
    }
}

/// How the run as a whole stands.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "blank")])]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Control {
    pub status: RunStatus,
    /// Why nothing new starts. The run stops once what is running has ended.
    pub halt: Option<Halt>,
    /// The base could be set up, and the person's checks have run on it.
    pub probed: bool,
    /// A person has approved the first plan, or said beforehand that they would.
    pub approved: bool,
    /// Why the latest edit of `plan.json` was not taken.
    pub bad_edit: Option<String>,
    /// The ratchet: this list only grows.
    pub checks: Vec<Check>,
    /// The grants that the root holds.
    pub grants: BTreeSet<String>,
    /// Raised, with its text.
    pub andon: Option<String>,
    pub low_disk: Option<String>,
    pub parks: BTreeMap<Kind, Park>,
    /// Slots that hold work which could not be saved under a ref. They are neither used again nor removed.
    pub unsaved: BTreeSet<Slot>,
    /// The checkout that has the result branch checked out, and so keeps it from moving.
    pub result_held: Option<PathBuf>,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    #[default]
    Running,
    Stopped,
    Done,
    Failed,
}

/// Why a run stops short of its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub cause: Cause,
    /// What happened, and what to do about it.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// `stop` or Ctrl-C.
    Asked,
    /// An approval or an answer is needed.
    Person,
    Sessions,
    Budget,
    Deadline,
    /// A login, credit, a long usage limit or outage.
    Provider,
    /// Something on this machine keeps failing.
    Machine,
    /// The base or a person's check is bad. No worker has started, and the run cannot be resumed.
    Refused,
}

/// One of the run's checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub command: String,
    pub by_person: bool,
    /// It failed on the base, and a plan said that it would.
    pub expect_red: bool,
}

/// A wait for an agent's provider. It lasts until a session that started after it has ended without trouble.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Park {
    pub why: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// Rejections in a row, for the back-off.
    pub strikes: u32,
    /// The one session that tries first.
    pub probe: Option<JobId>,
}

/// Something that a session asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub task: TaskId,
    pub text: String,
    /// The scope whose planner is to answer. `None` is the person.
    pub desk: Option<TaskId>,
    pub answer: Option<Reply>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub by: Author,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    Person,
    Planner,
    Engine,
}

/// A planner's decision. Its number is its key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ruling {
    pub scope: TaskId,
    pub at: Timestamp,
    pub decision: crate::plan::Decision,
}

/// A line of progress. Those that need a person also go to `attention.log`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub tone: Tone,
    /// A task's path. Empty for the run as a whole.
    #[serde(default, skip_serializing_if = "blank")]
    pub task: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Attention,
}
