//! `state.json` and `status --json`. The doc comments here become `schemas/state.schema.json`.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::why::why;
use crate::agent::Kind;
use crate::handoff::Verdict;
use crate::job::Role;
use crate::plan::TaskType;
use crate::run::{Job, JobId, ROOT, RunStatus, State, TaskId, TaskStatus, question_id};
use crate::store::{FORMAT_VERSION, Folder};
use crate::text::shell_word;

/// A run as it stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub format_version: u32,
    pub root_slug: String,
    pub goal: String,
    pub status: RunStatus,
    /// Why the run has stopped or failed.
    pub reason: Option<String>,
    pub result_branch: String,
    /// The commit of all that has landed.
    pub commit: String,
    /// The andon's text, while it is raised.
    pub andon: Option<String>,
    pub awaits_approval: bool,
    pub cost_usd: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The sessions that count against `--max-sessions`.
    pub sessions_used: usize,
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
    pub status: TaskStatus,
    /// Those charged: one for each refusal.
    pub attempts: u32,
    /// The commit that it landed as; until then, its latest work.
    pub commit: Option<String>,
    pub verdict: Option<Verdict>,
    /// What it is waiting for, or why it has failed or is blocked.
    pub why: String,
    /// With all below it.
    pub cost_usd: f64,
    #[schemars(with = "Option<String>")]
    pub began: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    /// Its directory under `sessions/`.
    pub id: String,
    pub role: Role,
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

impl Snapshot {
    pub fn of(folder: &Folder, state: &State) -> Snapshot {
        let usages = || state.jobs.values().filter_map(|job| Some(job.end.as_ref()?.usage));
        let is_live = |job: &Job| folder.job(job).started().exists() && !folder.job(job).exit().exists();
        let sessions = state.open_jobs().filter(|(_, job)| is_live(job));
        let questions = state.open_questions().map(|(number, question)| QuestionView {
            id: question_id(number),
            task: state.tasks[question.task].path.clone(),
            text: question.text.clone(),
            for_person: question.desk.is_none(),
        });
        let failure =
            state.tasks[ROOT].setback.as_ref().filter(|_| state.control.status == RunStatus::Failed);
        let (mut tasks, mut stack) = (Vec::new(), vec![ROOT]);
        while let Some(id) = stack.pop() {
            tasks.extend((id != ROOT).then(|| TaskView::of(state, id)));
            stack.extend(state.planned(id).collect::<Vec<_>>().into_iter().rev());
        }
        Snapshot {
            format_version: FORMAT_VERSION,
            root_slug: state.charter.slug.clone(),
            goal: state.charter.goal.clone(),
            status: state.control.status,
            reason: state
                .control
                .halt
                .as_ref()
                .map(|halt| halt.text.clone())
                .or(failure.map(|setback| setback.reason.clone())),
            result_branch: state.charter.result_branch(),
            commit: state.scopes[ROOT].tip.commit.to_string(),
            andon: folder.andon_reason(),
            awaits_approval: state.awaits_approval(),
            cost_usd: state.tasks[ROOT].spent,
            input_tokens: usages().map(|usage| usage.input_tokens).sum(),
            output_tokens: usages().map(|usage| usage.output_tokens).sum(),
            sessions_used: state.sessions_used(),
            tasks,
            sessions: sessions.filter_map(|(id, _)| SessionView::of(folder, state, id)).collect(),
            questions: questions.collect(),
        }
    }

    /// The run as a reader finds it now. One whose engine has died is stopped, whatever its journal last said.
    pub fn read(folder: &Folder) -> anyhow::Result<Snapshot> {
        let is_live = folder.engine().is_some();
        let mut snapshot = Snapshot::of(folder, &folder.load()?);
        if snapshot.status == RunStatus::Running && !is_live && folder.engine().is_none() {
            snapshot.status = RunStatus::Stopped;
            snapshot.reason.get_or_insert("its engine is gone".into());
        }
        Ok(snapshot)
    }
}

impl TaskView {
    fn of(state: &State, id: TaskId) -> TaskView {
        let task = &state.tasks[id];
        let commit = task.commit.as_ref().or(task.work.as_ref().map(|work| &work.commit));
        TaskView {
            path: task.path.clone(),
            kind: state.specs[id].kind,
            status: state.status(id),
            attempts: task.attempts,
            commit: commit.map(ToString::to_string),
            verdict: state.verdict(id),
            why: why(state, id),
            cost_usd: task.spent,
            began: task.began,
            ended: task.ended,
        }
    }
}

impl SessionView {
    fn of(folder: &Folder, state: &State, id: JobId) -> Option<SessionView> {
        let (job, home) = (&state.jobs[id], &state.charter.home);
        let session = job.session()?;
        Some(SessionView {
            id: job.name.clone(),
            role: session.role,
            task: state.tasks[job.task].path.clone(),
            target: state.target(job.task).map(|target| state.tasks[target].path.clone()),
            agent: session.agent.kind,
            worktree: home.worktree(job.slot),
            outbox: home.outbox(&job.name),
            prompt: folder.job(job).prompt(),
            launch: job.is_manual().then(|| launch(folder, state, job)),
        })
    }
}

/// Opens an agent in the session's worktree, on its prompt.
fn launch(folder: &Folder, state: &State, job: &Job) -> String {
    let word = |path: PathBuf| shell_word(&path.to_string_lossy());
    let (worktree, outbox) =
        (word(state.charter.home.worktree(job.slot)), word(state.charter.home.outbox(&job.name)));
    let (role, port, prompt) = (state.role(job.task), job.port, word(folder.job(job).prompt()));
    let tool = [Kind::Claude, Kind::Codex]
        .into_iter()
        .find(|kind| kind.adapter().installed())
        .unwrap_or(Kind::Claude);
    format!(
        "cd {worktree} && ORCHESTRATE_ROLE={role} ORCHESTRATE_OUTBOX={outbox} ORCHESTRATE_PORT={port} {tool} \"$(cat {prompt})\""
    )
}

/// What a person is told when a manual session is ready for them.
pub fn invitation(folder: &Folder, state: &State, id: JobId) -> String {
    let (job, home) = (&state.jobs[id], &state.charter.home);
    format!(
        "a {} session is yours. Worktree: {}. Prompt: {}. When the handoff is written, create {}/done. To launch: {}",
        state.role(job.task),
        home.worktree(job.slot).display(),
        folder.job(job).prompt().display(),
        home.outbox(&job.name).display(),
        launch(folder, state, job)
    )
}
