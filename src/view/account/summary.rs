//! The part of the account that the state alone gives.

use serde::Serialize;

use super::moment::{Few, LISTED, Moment};
use super::{calls, checks, cost, defects, tasks};
use crate::run::{Author, Closed, JobOutput, ROOT, RunStatus, State, TaskId};
use crate::text;

#[derive(Serialize)]
pub struct Account {
    pub slug: String,
    pub goal: String,
    pub status: RunStatus,
    /// Why it has stopped or failed.
    pub reason: Option<String>,
    /// What replays have changed since the run ended, as a sentence.
    pub replayed: Option<String>,
    pub branch: String,
    pub commit: String,
    pub base: String,
    pub base_branch: Option<String>,
    pub began: String,
    pub ended: Option<String>,
    pub zone: String,
    pub took: String,
    pub needs: Few<calls::CallItem>,
    pub defects: Few<defects::OpenDefect>,
    /// The command that takes the result, if there is one.
    pub take: Option<String>,
    pub checks: checks::CheckList,
    pub tasks: tasks::Tasks,
    pub full_authority: bool,
    pub grants: Vec<Granted>,
    pub decisions: Few<Decided>,
    pub answers: Few<Answered>,
    pub cost: cost::Cost,
}

#[derive(Serialize)]
pub struct Granted {
    name: String,
    meaning: String,
    /// A grant that was revoked is listed if anything ran with it.
    held: bool,
}

#[derive(Serialize)]
pub struct Decided {
    id: String,
    by: String,
    at: String,
    decision: String,
    reason: String,
    undo: String,
}

#[derive(Serialize)]
pub struct Answered {
    id: String,
    task: String,
    question: String,
    by: &'static str,
    answer: String,
}

impl Moment<'_> {
    pub fn account(&self) -> Account {
        let (state, config) = (self.state, &self.state.config);
        let tasks = self.tasks();
        let has_result = state.queue[ROOT].tip.commit != config.base.commit;
        let merge = if self.status == RunStatus::Done { "merge" } else { "merge --partial" };
        Account {
            slug: config.slug.clone(),
            goal: config.goal.clone(),
            status: self.status,
            reason: self.reason(),
            replayed: self.replayed(),
            branch: config.result_branch(),
            commit: state.queue[ROOT].tip.commit.short().into(),
            base: config.base.commit.short().into(),
            base_branch: config.base_branch.clone(),
            began: text::local_time(config.created, "%Y-%m-%d %H:%M"),
            ended: (self.status != RunStatus::Running)
                .then(|| text::local_time(self.until, "%Y-%m-%d %H:%M")),
            zone: text::local_time(self.until, "%Z"),
            took: text::span(self.until.duration_since(config.created)),
            needs: Few::of(self.calls(), 50, |call| call),
            defects: self.defects(),
            take: has_result.then(|| self.command(merge)),
            checks: self.checks(),
            full_authority: state.settings().full_authority,
            grants: self.grants(),
            decisions: self.decisions(),
            answers: self.answers(),
            cost: self.cost(tasks.score.landed),
            tasks,
        }
    }

    fn replayed(&self) -> Option<String> {
        let state = self.state;
        let Closed::Passed(changes) = state.tasks[ROOT].scope()?.closed.as_ref()? else { return None };
        let last_job = |id: TaskId| state.tasks[id].handoff.map(JobOutput::job);
        let audits = |&id: &TaskId| {
            state.tree.target(id) == Some(ROOT)
                || state.tasks[id].verifier().is_some_and(|it| it.audits.is_some())
        };
        let Some(audit) = state.tree.ids().filter(audits).filter_map(last_job).max() else {
            return Some(format!("Since the run first ended: {}.", changes.join("; ")));
        };
        let reworked =
            state.tree.ids().filter(|&id| state.tasks[id].worker().is_some() && last_job(id) > Some(audit));
        let reworked =
            Some(state.tree.names(&reworked.collect::<Vec<_>>())).filter(|names| !names.is_empty());
        let unseen = changes.iter().cloned().chain(reworked.map(|names| format!("the new work of {names}")));
        Some(format!("The audit did not see this: {}.", unseen.collect::<Vec<_>>().join("; ")))
    }

    fn grants(&self) -> Vec<Granted> {
        let grants = self.state.settings().grants.iter().filter_map(|(name, grant)| {
            let held = self.state.run.grants.contains(name);
            let was_given = held || self.state.jobs.values().any(|job| job.grants.contains(name));
            was_given.then(|| Granted { name: name.clone(), meaning: grant.meaning.clone(), held })
        });
        grants.collect()
    }

    fn decisions(&self) -> Few<Decided> {
        Few::of(self.state.plans.decisions().iter(), LISTED, |(number, record)| Decided {
            id: format!("D-{number}"),
            by: match record.scope {
                ROOT => format!("the {}", self.state.persona(ROOT).unwrap_or("root planner")),
                scope => format!("the planner of {}", self.state.tree.name(scope)),
            },
            at: self.time(record.at),
            decision: record.decision.decision.clone(),
            reason: record.decision.reason.clone(),
            undo: record.decision.undo.clone(),
        })
    }

    fn answers(&self) -> Few<Answered> {
        let questions = self.state.questions.iter();
        let closed = questions.filter_map(|(&number, asked)| Some((number, asked, asked.answer.as_ref()?)));
        Few::of(closed, LISTED, |(number, asked, reply)| Answered {
            id: number.to_string(),
            task: self.state.tree.name(asked.task).into(),
            question: asked.text.clone(),
            by: match reply.by {
                Author::Person => "you",
                Author::Planner => "a planner",
                Author::Engine => "the engine",
            },
            answer: reply.text.clone(),
        })
    }
}

/// What keeps a run from being done, a line each.
pub fn missing(state: &State, is_live: bool) -> Vec<String> {
    let moment = Moment::new(state, is_live);
    let unfinished = state.unsettled(ROOT);
    let tasks = Few::of(unfinished, 20, |id| {
        format!("{} has not landed ({})", state.tree.name(id), state.status(id))
    });
    let more = (tasks.more > 0).then(|| format!("{} more tasks have not landed", tasks.more));
    let checks = moment.checks().all.into_iter().filter(|check| check.result != "passed");
    let checks = checks.map(|check| format!("the check `{}` has not passed on the result", check.command));
    let reason = moment.reason().unwrap_or_else(|| "it is still running".into());
    let lines = [reason].into_iter().chain(tasks.shown).chain(more).chain(checks);
    lines.map(|line| text::one_line(&line, 300)).collect()
}
