//! `state.json` and `status --json`. The doc comments here become `schemas/state.schema.json`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::manual::launch;
use super::why::why;
use crate::agent::Kind;
use crate::handoff::Verdict;
use crate::job::{JobDir, Role};
use crate::plan::TaskType;
use crate::run::{Job, JobId, Paper, Phase, ROOT, RunStatus, State, TaskId, TaskStatus, question_id};
use crate::settings::Mode;
use crate::store::{FORMAT_VERSION, Folder};
use crate::{disk, text};

/// Beyond this many bytes, replaying a journal is slow enough to notice.
const LONG_JOURNAL: u64 = 2 << 20;

/// A run as it stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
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
    /// Its latest handoff, within the run's folder.
    pub handoff: Option<PathBuf>,
    /// With all below it.
    pub cost_usd: f64,
    #[schemars(with = "Option<String>")]
    pub began: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// `orchestrate approve TASK`.
    Approval,
    /// It has failed or is blocked, and no planner will see to that: `orchestrate retry` or `orchestrate drop`.
    Decision,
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

impl Snapshot {
    pub fn of(folder: &Folder, state: &State) -> Snapshot {
        let usages = || state.jobs.values().filter_map(|job| Some(job.end.as_ref()?.usage));
        let jobs = telling_jobs(state);
        let view = |id| TaskView::of(folder, state, id, jobs.get(&id).copied());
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
            tasks.extend((id != ROOT).then(|| view(id)));
            stack.extend(state.planned(id).collect::<Vec<_>>().into_iter().rev());
        }
        let mut snapshot = Snapshot {
            format_version: FORMAT_VERSION,
            journal_bytes: journal_bytes(folder),
            root_slug: state.charter.slug.clone(),
            goal: state.charter.goal.clone(),
            mode: state.settings().mode,
            status: state.control.status,
            reason: state
                .control
                .halt
                .as_ref()
                .map(|halt| halt.text.clone())
                .or(failure.map(|setback| setback.reason.clone())),
            began: state.charter.created,
            ended: state.control.ended,
            result_branch: state.charter.result_branch(),
            commit: state.scopes[ROOT].tip.commit.to_string(),
            andon: None,
            awaits_approval: state.awaits_approval(),
            bad_edit: state.control.bad_edit.clone(),
            cost_usd: state.tasks[ROOT].spent,
            budget_usd: state.settings().limits.budget,
            input_tokens: usages().map(|usage| usage.input_tokens).sum(),
            output_tokens: usages().map(|usage| usage.output_tokens).sum(),
            sessions_used: state.sessions_used(),
            max_sessions: state.settings().limits.max_sessions,
            has_planner: state.settings().replan,
            planner: view(ROOT),
            tasks,
            sessions: state.open_jobs().filter_map(|(id, _)| SessionView::of(folder, state, id)).collect(),
            questions: questions.collect(),
        };
        snapshot.freshen(folder);
        snapshot
    }

    /// The run as a reader finds it now. One whose engine has died is stopped, whatever its journal last said.
    pub fn read(folder: &Folder) -> anyhow::Result<Snapshot> {
        let is_live = folder.engine().is_some();
        let mut snapshot = match Snapshot::saved(folder, is_live) {
            Some(saved) => saved,
            None => Snapshot::of(folder, &folder.load()?),
        };
        if snapshot.status == RunStatus::Running && !is_live && folder.engine().is_none() {
            snapshot.status = RunStatus::Stopped;
            snapshot.reason.get_or_insert("its engine is gone".into());
            snapshot.ended = folder.journal().metadata()?.modified()?.try_into().ok();
        }
        Ok(snapshot)
    }

    /// `state.json`, if the journal is slow to replay and the file can stand for it.
    fn saved(folder: &Folder, is_live: bool) -> Option<Snapshot> {
        let length = Some(journal_bytes(folder)).filter(|&length| length > LONG_JOURNAL)?;
        let mut saved = disk::read_json::<Snapshot>(&folder.state_json()).ok()?;
        let is_current = is_live && saved.status == RunStatus::Running || saved.journal_bytes == length;
        saved.freshen(folder);
        (is_current && saved.format_version == FORMAT_VERSION).then_some(saved)
    }

    /// Takes in what changes with no line in the journal.
    pub(super) fn freshen(&mut self, folder: &Folder) {
        let dir = |path: &Path| JobDir(folder.path.join(path));
        self.andon = folder.andon_reason();
        self.sessions.retain_mut(|session| {
            let dir = dir(&Path::new("sessions").join(&session.id));
            session.whereabouts = whereabouts(&dir);
            !dir.exit().exists() && (session.whereabouts.is_some() || dir.started().exists())
        });
        for task in self.tasks.iter_mut().chain([&mut self.planner]).filter(|task| task.is_under_way()) {
            task.whereabouts = task.job.as_deref().and_then(|job| whereabouts(&dir(job)));
        }
    }

    /// The root planner, and then every task.
    pub(super) fn all(&self) -> impl Iterator<Item = &TaskView> {
        [&self.planner].into_iter().chain(&self.tasks)
    }

    /// The task at this position in [`Snapshot::all`].
    pub(super) fn at(&self, position: usize) -> &TaskView {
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

pub(super) fn journal_bytes(folder: &Folder) -> u64 {
    folder.journal().metadata().map_or(0, |journal| journal.len())
}

fn whereabouts(dir: &JobDir) -> Option<String> {
    let line = text::one_line(&fs::read_to_string(dir.whereabouts()).ok()?, 200);
    (!dir.exit().exists()).then_some(line)
}

/// For each task, the job that a person would look at: one that is open, its verifiers' too, else its last session.
fn telling_jobs(state: &State) -> HashMap<TaskId, &Job> {
    let sessions = || state.jobs.values().filter(|job| job.session().is_some());
    let open = || state.open_jobs().map(|(_, job)| job);
    let judged = open().filter_map(|job| Some((state.target(job.task)?, job)));
    let own = sessions().chain(open()).chain(open().filter(|job| job.session().is_some()));
    own.map(|job| (job.task, job)).chain(judged).collect()
}

/// The task's latest handoff. The engine's failure handoff for a session comes after the agent's own.
pub fn latest_handoff(folder: &Folder, state: &State, id: TaskId) -> Option<PathBuf> {
    let paper = state.tasks[id].handoff?;
    let failure = folder.paper(state, Paper::Failure(paper.job()));
    let has_failed = state.tasks[id].phase != Phase::Landed && failure.exists();
    Some(if has_failed { failure } else { folder.paper(state, paper) })
}

impl TaskView {
    fn of(folder: &Folder, state: &State, id: TaskId, job: Option<&Job>) -> TaskView {
        let task = &state.tasks[id];
        let within = |path: PathBuf| path.strip_prefix(&folder.path).ok().map(Path::to_owned);
        let commit = task.commit.as_ref().or(task.work.as_ref().map(|work| &work.commit));
        TaskView {
            path: task.path.clone(),
            kind: state.specs[id].kind,
            goal: text::one_line(&state.specs[id].scoped_goal, 200),
            status: state.status(id),
            attempts: task.attempts,
            commit: commit.map(ToString::to_string),
            verdict: state.verdict(id),
            why: why(state, id),
            needs: need(state, id),
            round: task.round.map(|(phase, number)| Round { phase, number }),
            job: job.and_then(|job| within(folder.job(job).0)),
            whereabouts: None,
            handoff: latest_handoff(folder, state, id).and_then(within),
            cost_usd: task.spent,
            began: task.began,
            ended: task.ended,
        }
    }

    pub(super) fn is_under_way(&self) -> bool {
        matches!(self.status, TaskStatus::Running | TaskStatus::HandedOff)
    }
}

fn need(state: &State, id: TaskId) -> Option<Need> {
    let task = &state.tasks[id];
    let has_stopped = matches!(task.phase, Phase::Failed | Phase::Blocked) && state.target(id).is_none();
    let is_unled = state.scopes[ROOT].leaderless.is_some() || state.control.status == RunStatus::Failed;
    if state.lacks_approval(id) && state.control.approved && state.is_active(id) {
        Some(Need::Approval)
    } else {
        (has_stopped && is_unled && id != ROOT && task.parent == ROOT).then_some(Need::Decision)
    }
}

impl SessionView {
    fn of(folder: &Folder, state: &State, id: JobId) -> Option<SessionView> {
        let (job, home) = (&state.jobs[id], &state.charter.home);
        let session = job.session()?;
        Some(SessionView {
            id: job.name.clone(),
            role: session.role,
            persona: state.persona(job.task).map(String::from),
            task: state.tasks[job.task].path.clone(),
            target: state.target(job.task).map(|target| state.tasks[target].path.clone()),
            agent: session.agent.kind,
            worktree: home.worktree(job.slot),
            outbox: home.outbox(&job.name),
            prompt: folder.job(job).prompt(),
            launch: job.is_manual().then(|| launch(folder, state, job)),
            whereabouts: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    #[test]
    fn the_committed_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/state.schema.json");
        let schema = schemars::schema_for!(super::Snapshot).to_value();
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, format!("{schema:#}\n")).unwrap();
        }
        let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(committed == schema, "the schema has drifted; run `UPDATE_SCHEMAS=1 cargo test schema`");
    }
}
