//! The account of a run: one set of facts behind the ledger, `report.md` and `report.html`.
//!
//! [`Account`] comes from the state alone, so the ledger is cheap enough for the engine's loop. The reports add what
//! is in the run's files. Every list is cut to a length that a person could read, and says how much it left out.

mod calls;
mod checks;
mod cost;
mod criteria;
mod markup;
mod render;
mod tasks;
mod timeline;

use jiff::Timestamp;
use serde::Serialize;

use crate::run::{Author, ROOT, RunStatus, State};
use crate::text;
pub use render::{Report, ledger, pull_request};
pub use tasks::unlanded_work;

/// The longest list.
const LISTED: usize = 1_000;

/// The start of a list that may be long.
#[derive(Serialize)]
struct Few<T> {
    shown: Vec<T>,
    more: usize,
}

impl<T> Few<T> {
    /// Only what is shown gets described.
    fn of<S>(all: impl IntoIterator<Item = S>, limit: usize, describe: impl FnMut(S) -> T) -> Self {
        let mut all = all.into_iter();
        Few { shown: all.by_ref().take(limit).map(describe).collect(), more: all.count() }
    }
}

#[derive(Serialize)]
struct Account {
    slug: String,
    goal: String,
    status: RunStatus,
    /// Why it has stopped or failed.
    reason: Option<String>,
    branch: String,
    commit: String,
    base: String,
    base_branch: Option<String>,
    began: String,
    ended: Option<String>,
    zone: String,
    took: String,
    needs: Few<calls::Call>,
    /// The command that takes the result, if there is one.
    take: Option<String>,
    checks: checks::Checks,
    tasks: tasks::Tasks,
    full_authority: bool,
    grants: Vec<Granted>,
    decisions: Few<Decided>,
    answers: Few<Answered>,
    cost: cost::Cost,
}

#[derive(Serialize)]
struct Granted {
    name: String,
    meaning: String,
    /// A grant that was revoked is listed if anything ran with it.
    held: bool,
}

#[derive(Serialize)]
struct Decided {
    id: String,
    by: String,
    at: String,
    decision: String,
    reason: String,
    undo: String,
}

#[derive(Serialize)]
struct Answered {
    id: String,
    task: String,
    question: String,
    by: &'static str,
    answer: String,
}

/// A run, as it is read at one moment.
struct Moment<'a> {
    state: &'a State,
    status: RunStatus,
    /// Now, or the last moment at which the run was at work.
    until: Timestamp,
}

impl<'a> Moment<'a> {
    /// A run with no live engine is stopped, whatever its journal last said.
    fn new(state: &'a State, is_live: bool) -> Self {
        let status = match state.run.status {
            RunStatus::Running if !is_live => RunStatus::Stopped,
            status => status,
        };
        let until = if status == RunStatus::Running {
            Timestamp::now()
        } else {
            let jobs = state.jobs.values().map(|job| job.end.as_ref().map_or(job.issued, |end| end.ended));
            jobs.chain(state.run.ended).max().unwrap_or(state.config.created)
        };
        Self { state, status, until }
    }

    fn time(&self, at: Timestamp) -> String {
        text::local_time(at, "%b %-d %H:%M:%S")
    }

    /// A report is read days later, when its run may no longer be the latest, so its commands name the run.
    fn command(&self, verb: &str) -> String {
        format!("orchestrate {verb} --slug {}", self.state.config.slug)
    }

    fn account(&self) -> Account {
        let (state, config) = (self.state, &self.state.config);
        let tasks = self.tasks();
        let has_result = state.queue[ROOT].tip.commit != config.base.commit;
        let merge = if self.status == RunStatus::Done { "merge" } else { "merge --partial" };
        Account {
            slug: config.slug.clone(),
            goal: config.goal.clone(),
            status: self.status,
            reason: self.reason(),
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

    fn reason(&self) -> Option<String> {
        let halt = self.state.run.halt.as_ref().map(|halt| halt.text.as_str());
        let rejection = self.state.tasks[ROOT].rejection.as_ref().map(|rejection| rejection.reason.as_str());
        let reason = match self.status {
            RunStatus::Running | RunStatus::Done => None,
            RunStatus::Stopped => halt.or(Some("its engine is gone")),
            RunStatus::Failed => halt.or(rejection),
        };
        reason.map(|reason| reason.trim_end_matches('.').to_owned())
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
