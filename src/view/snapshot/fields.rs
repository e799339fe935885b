//! The fields of `state.json`. The doc comments here become `schemas/state.schema.json`.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Kind;
use crate::handoff::Verdict;
use crate::job::Role;
use crate::plan::TaskType;
use crate::run::{RunStatus, TaskStatus};
use crate::settings::Mode;
use crate::view::need::Need;
use crate::view::score::Score;
use crate::{disk, text};

/// A run as it stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Snapshot")]
pub struct RunView {
    pub format_version: u32,
    /// The length of `events.jsonl` when this view was made.
    pub journal_bytes: u64,
    pub root_slug: String,
    pub goal: String,
    pub mode: Mode,
    pub status: RunStatus,
    /// Why the run has stopped or failed.
    pub reason: Option<String>,
    #[schemars(with = "String")]
    pub began: Timestamp,
    /// When it last stopped or ended, unless it is running.
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
    pub result_branch: String,
    /// The commit of all that has landed.
    pub commit: String,
    /// The andon's text, while it is raised.
    pub andon: Option<String>,
    /// The first plan waits for `orchestrate approve`.
    pub awaits_approval: bool,
    /// Why the latest edit of `plan.json` was not taken.
    pub bad_edit: Option<String>,
    pub cost_usd: f64,
    pub budget_usd: Option<f64>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The sessions that count against `--max-sessions`.
    pub sessions_used: usize,
    pub max_sessions: usize,
    /// False under `--no-replan`.
    pub has_planner: bool,
    pub workers: Score,
    /// The root planner, whose path is empty. With none, it stands for the plan as a whole.
    pub planner: TaskView,
    /// Every task of every plan, each after its planner.
    pub tasks: Vec<TaskView>,
    /// The live sessions.
    pub sessions: Vec<SessionView>,
    /// The open questions.
    pub questions: Vec<QuestionView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: TaskType,
    /// The start of its `scopedGoal`.
    pub goal: String,
    pub status: TaskStatus,
    /// Those charged: one for each refusal.
    pub attempts: u32,
    /// The commit that it landed as; until then, its latest work.
    pub commit: Option<String>,
    pub verdict: Option<Verdict>,
    /// What it is doing or waiting for, or why it has failed or is blocked.
    pub why: String,
    /// What it needs from a person.
    pub needs: Option<Need>,
    /// In rounds mode, once it has started.
    pub round: Option<Round>,
    /// The directory of its live job, else of its last session, within the run's folder.
    pub job: Option<PathBuf>,
    /// The node of that job on a cluster, or why the job is still queued.
    pub whereabouts: Option<String>,
    /// That job's worktree is still being filled and set up, so its session or its checks have not begun.
    #[serde(default)]
    pub setting_up: bool,
    /// Its latest handoff, within the run's folder.
    pub handoff: Option<PathBuf>,
    /// With all below it.
    pub cost_usd: f64,
    #[schemars(with = "Option<String>")]
    pub began: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    pub phase: u32,
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    /// Its directory under `sessions/`.
    pub id: String,
    pub role: Role,
    /// In rounds mode: `Planner`, `Developer`, `Test` or `Auditor`.
    pub persona: Option<String>,
    /// The task's path; empty for the root planner.
    pub task: String,
    /// For a verifier, the path of the task that it judges; empty for the whole result.
    pub target: Option<String>,
    pub agent: Kind,
    pub worktree: PathBuf,
    pub outbox: PathBuf,
    pub prompt: PathBuf,
    /// For a manual session, a shell command that starts it.
    pub launch: Option<String>,
    /// Its node on a cluster, or why it is still queued. Its worktree and outbox are then on that node.
    pub whereabouts: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuestionView {
    pub id: String,
    pub task: String,
    pub text: String,
    /// No planner has answered it, so it waits for a person.
    pub for_person: bool,
}

impl RunView {
    /// The root planner, and then every task.
    pub(in crate::view) fn all(&self) -> impl Iterator<Item = &TaskView> {
        [&self.planner].into_iter().chain(&self.tasks)
    }

    /// The task at this position in [`RunView::all`].
    pub(in crate::view) fn at(&self, position: usize) -> &TaskView {
        position.checked_sub(1).map_or(&self.planner, |index| &self.tasks[index])
    }

    /// As JSON in which all that a terminal would obey is escaped, so that it can be printed with nothing lost.
    pub fn json(&self) -> anyhow::Result<String> {
        let mut json = String::new();
        for c in disk::json(self)?.chars() {
            match c > '~' && text::printable(c.encode_utf8(&mut [0; 4])).is_empty() {
                true => json += &format!("\\u{:04x}", u32::from(c)),
                false => json.push(c),
            }
        }
        Ok(json)
    }
}

impl TaskView {
    pub(in crate::view) fn is_under_way(&self) -> bool {
        matches!(self.status, TaskStatus::Running | TaskStatus::HandedOff)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    #[test]
    fn the_committed_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/state.schema.json");
        let schema = schemars::schema_for!(super::RunView).to_value();
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, format!("{schema:#}\n")).unwrap();
        }
        let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(committed == schema, "the schema has drifted; run `UPDATE_SCHEMAS=1 cargo test schema`");
    }
}
