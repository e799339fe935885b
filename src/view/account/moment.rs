//! What every part of the account is made from.

use jiff::Timestamp;
use serde::Serialize;

use crate::run::{ROOT, RunStatus, State};
use crate::text;

/// The longest list.
pub const LISTED: usize = 1_000;

/// The start of a list that may be long.
#[derive(Serialize)]
pub struct Few<T> {
    pub shown: Vec<T>,
    pub more: usize,
}

impl<T> Few<T> {
    /// Only what is shown gets described.
    pub fn of<S>(all: impl IntoIterator<Item = S>, limit: usize, describe: impl FnMut(S) -> T) -> Self {
        let mut all = all.into_iter();
        Few { shown: all.by_ref().take(limit).map(describe).collect(), more: all.count() }
    }
}

/// A run, as it is read at one moment.
pub struct Moment<'a> {
    pub state: &'a State,
    pub status: RunStatus,
    /// Now, or the last moment at which the run was at work.
    pub until: Timestamp,
}

impl<'a> Moment<'a> {
    /// A run with no live engine is stopped, whatever its journal last said.
    pub fn new(state: &'a State, is_live: bool) -> Self {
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

    pub fn time(&self, at: Timestamp) -> String {
        text::local_time(at, "%b %-d %H:%M:%S")
    }

    /// A report is read days later, when its run may no longer be the latest, so its commands name the run.
    pub fn command(&self, verb: &str) -> String {
        format!("orchestrate {verb} --slug {}", self.state.config.slug)
    }

    pub fn reason(&self) -> Option<String> {
        let halt = self.state.run.halt.as_ref().map(|halt| halt.text.as_str());
        let rejection = self.state.tasks[ROOT].rejection.as_ref().map(|rejection| rejection.reason.as_str());
        let reason = match self.status {
            RunStatus::Running | RunStatus::Done => None,
            RunStatus::Stopped => halt.or(Some("its engine is gone")),
            RunStatus::Failed => halt.or(rejection),
        };
        reason.map(|reason| reason.trim_end_matches('.').to_owned())
    }
}
