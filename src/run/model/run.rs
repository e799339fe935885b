//! The records that hold for a whole run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::ROOT_NAME;
use crate::git::{Oid, Rev};
use crate::job::Home;
use crate::settings::Settings;

/// What a person asked for, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct RunConfig {
    pub slug: String,
    /// Word for word.
    pub goal: String,
    pub base: Rev,
    /// The branch that `merge` and `pr` aim at.
    pub base_branch: Option<String>,
    /// The person's git directory and checkout.
    pub git_dir: PathBuf,
    pub checkout: Option<PathBuf>,
    pub home: Home,
    pub created: Timestamp,
    pub settings: Settings,
    pub tickets: Vec<Ticket>,
}

/// A GitHub issue that the run is to resolve. Its text is in the run's folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    pub number: u64,
    pub title: String,
}

impl RunConfig {
    /// The deliverable, as a person names it.
    pub fn result_branch(&self) -> String {
        format!("orch/{}/result", self.slug)
    }

    pub fn result_ref(&self) -> String {
        format!("refs/heads/{}", self.result_branch())
    }

    /// What `pr --each` makes for a task of the root's plan.
    pub fn task_branch(&self, name: &str) -> String {
        format!("orch/{}/task/{name}", self.slug)
    }

    /// The ref for a result that a replay has replaced.
    pub fn replaced_ref(&self, commit: &Oid) -> String {
        format!("{}/replaced/{commit}", self.refs())
    }

    /// The prefix of every other ref of the run.
    pub fn refs(&self) -> String {
        format!("refs/orchestrate/{}", self.slug)
    }

    /// The root scope's tip. Unlike the result branch, no checkout can hold it back.
    pub fn root_ref(&self) -> String {
        format!("{}/scopes/{ROOT_NAME}", self.refs())
    }

    /// The ref that keeps what the session of this name left.
    pub fn work_ref(&self, job: &str) -> String {
        format!("{}/work/{job}", self.refs())
    }

    /// The ref for a commit that the journal names, and that no other ref of the run need reach.
    pub fn kept_ref(&self, commit: &Oid) -> String {
        format!("{}/kept/{commit}", self.refs())
    }
}

/// How the run as a whole stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunState {
    pub status: RunStatus,
    /// Why nothing new starts. The run stops once what is running has ended.
    pub halt: Option<Halt>,
    /// The base could be set up, and the person's checks have run on it.
    pub probed: bool,
    /// The project has a set-up, so worktrees are worth preparing ahead of time.
    pub has_setup: bool,
    /// A person has approved the first plan, or said beforehand that they would.
    pub approved: bool,
    /// Why the latest edit of `plan.json` was not taken.
    pub bad_edit: Option<String>,
    /// The grants that the root holds.
    pub grants: BTreeSet<String>,
    /// Raised, with its text.
    pub andon: Option<String>,
    pub low_disk: Option<String>,
    /// The checkout that has the result branch checked out, and so keeps it from moving.
    pub result_held: Option<PathBuf>,
    pub ended: Option<Timestamp>,
}

impl RunState {
    pub fn cause(&self) -> Option<Cause> {
        self.halt.as_ref().map(|halt| halt.cause)
    }

    pub fn is_refused(&self) -> bool {
        self.cause() == Some(Cause::Refused)
    }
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
#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    pub cause: Cause,
    /// What happened, and what to do about it.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Cause {
    pub fn because(self, text: impl Into<String>) -> Halt {
        Halt { cause: self, text: text.into() }
    }
}

/// What a person is told of their request, or why it is refused.
pub type Response = Result<String, String>;

/// A line of progress. Those that need a person also go to `attention.log`.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub at: Timestamp,
    pub tone: Tone,
    /// A task's path. Empty for the run as a whole.
    pub task: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Attention,
}
