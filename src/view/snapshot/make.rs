//! Making a snapshot from a run's state.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::fields::{QuestionView, Round, RunView, SessionView, TaskView};
use super::read::journal_bytes;
use crate::run::{Job, JobId, JobOutput, ROOT, Retry, RunStatus, State, TaskId};
use crate::store::{FORMAT_VERSION, Folder};
use crate::text;
use crate::view::manual::launch;
use crate::view::need::Need;
use crate::view::score::{Score, all_planned};
use crate::view::why::why;

impl RunView {
    pub fn of(folder: &Folder, state: &State) -> RunView {
        let usages = || state.jobs.values().filter_map(|job| Some(job.end.as_ref()?.usage));
        let jobs = telling_jobs(state);
        let view = |id| TaskView::of(folder, state, id, jobs.get(&id).copied());
        let questions = state.questions.open().map(|(number, question)| QuestionView {
            id: number.to_string(),
            task: state.tree[question.task].path.clone(),
            text: question.text.clone(),
            for_person: question.assignee.is_none(),
        });
        let failure = state.tasks[ROOT].rejection.as_ref().filter(|_| state.run.status == RunStatus::Failed);
        let mut snapshot = RunView {
            format_version: FORMAT_VERSION,
            journal_bytes: journal_bytes(folder),
            root_slug: state.config.slug.clone(),
            goal: state.config.goal.clone(),
            mode: state.settings().mode,
            status: state.run.status,
            reason: state
                .run
                .halt
                .as_ref()
                .map(|halt| halt.text.clone())
                .or(failure.map(|rejection| rejection.reason.clone())),
            began: state.config.created,
            ended: state.run.ended,
            result_branch: state.config.result_branch(),
            commit: state.queue[ROOT].tip.commit.to_string(),
            andon: None,
            awaits_approval: state.awaits_approval(),
            bad_edit: state.run.bad_edit.clone(),
            cost_usd: state.budget.spent(ROOT),
            budget_usd: state.settings().limits.budget,
            input_tokens: usages().map(|usage| usage.input_tokens).sum(),
            output_tokens: usages().map(|usage| usage.output_tokens).sum(),
            sessions_used: state.jobs.sessions_used(),
            max_sessions: state.settings().limits.max_sessions,
            has_planner: state.settings().replan,
            workers: Score::of(state),
            planner: view(ROOT),
            tasks: all_planned(state).into_iter().map(view).collect(),
            sessions: state.jobs.open().filter_map(|(id, _)| SessionView::of(folder, state, id)).collect(),
            questions: questions.collect(),
        };
        snapshot.freshen(folder);
        snapshot
    }
}

impl TaskView {
    fn of(folder: &Folder, state: &State, id: TaskId, job: Option<&Job>) -> TaskView {
        let task = &state.tasks[id];
        let within = |path: PathBuf| path.strip_prefix(&folder.path).ok().map(Path::to_owned);
        let commit = task.phase.commit().or(state.work(id).map(|work| &work.commit));
        TaskView {
            path: state.tree[id].path.clone(),
            kind: state.tree.spec(id).kind,
            goal: text::one_line(&state.tree.spec(id).scoped_goal, 200),
            status: state.status(id),
            attempts: task.used(Retry::Attempt),
            commit: commit.map(ToString::to_string),
            verdict: state.verdict(id),
            why: why(state, id),
            needs: Need::of(state, state.run.status, id),
            round: task
                .worker()
                .and_then(|worker| worker.round)
                .map(|(phase, number)| Round { phase, number }),
            job: job.and_then(|job| within(folder.job(job).0)),
            whereabouts: None,
            setting_up: false,
            handoff: latest_handoff(folder, state, id).and_then(within),
            cost_usd: state.budget.spent(id),
            began: task.began,
            ended: task.ended,
        }
    }
}

impl SessionView {
    fn of(folder: &Folder, state: &State, id: JobId) -> Option<SessionView> {
        let (job, home) = (&state.jobs[id], &state.config.home);
        let session = job.session()?;
        Some(SessionView {
            id: job.name.clone(),
            role: session.role,
            persona: state.persona(job.task).map(String::from),
            task: state.tree[job.task].path.clone(),
            target: state.tree.target(job.task).map(|target| state.tree[target].path.clone()),
            agent: session.agent.kind,
            worktree: home.worktree(job.slot),
            outbox: home.outbox(&job.name),
            prompt: folder.job(job).prompt(),
            launch: job.is_manual().then(|| launch(folder, state, job)),
            whereabouts: None,
        })
    }
}

/// For each task, the job that a person would look at: one that is open, its verifiers' too, else its last session.
fn telling_jobs(state: &State) -> HashMap<TaskId, &Job> {
    let sessions = || state.jobs.values().filter(|job| job.session().is_some());
    let open = || state.jobs.open().map(|(_, job)| job);
    let judged = open().filter_map(|job| Some((state.tree.target(job.task)?, job)));
    let own = sessions().chain(open()).chain(open().filter(|job| job.session().is_some()));
    own.map(|job| (job.task, job)).chain(judged).collect()
}

/// The task's latest handoff. The engine's failure handoff for a session comes after the agent's own.
pub fn latest_handoff(folder: &Folder, state: &State, id: TaskId) -> Option<PathBuf> {
    let output = state.tasks[id].handoff?;
    let failure = folder.output(state, JobOutput::Failure(output.job()));
    let has_failed = !state.tasks[id].phase.is_landed() && failure.exists();
    Some(if has_failed { failure } else { folder.output(state, output) })
}
