//! What an agent's output says about its session.

use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text;

/// Follows one session's standard output. A line that it does not know is a sign of life and no more.
pub trait Reader: Send {
    fn line(&mut self, line: &str) -> Pulse;
    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport;
}

/// What a reader must know of its session.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub worktree: PathBuf,
    /// What the conversation had used. Some agents report running totals.
    pub used_before: Usage,
    /// The most that the session may spend, in USD.
    pub reservation: Option<f64>,
    pub sandboxed: bool,
    /// Whether it may go on into a subscription's paid overage.
    pub may_use_overage: bool,
}

/// What a line means for the running session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pulse {
    Alive,
    /// The last result is in, and the CLI should now exit.
    Final,
    /// It is pointless or unsafe to go on.
    Abort,
}

/// How the agent's process ended.
pub struct ProcessExit<'a> {
    /// `None` after a signal, or when the keeper ended it.
    pub code: Option<i32>,
    /// The end of its standard error.
    pub stderr: &'a str,
    pub outbox: &'a Path,
    pub now: Timestamp,
}

impl ProcessExit<'_> {
    /// Whether the process agrees with a good last result. One that lingered after it, and was ended, does.
    pub(super) fn is_clean(&self) -> bool {
        matches!(self.code, Some(0) | None)
    }

    /// Why the session failed: the error that it reported, or else how it exited.
    pub(super) fn detail(&self, error: &str) -> String {
        const LIMIT: usize = 500;
        if !error.is_empty() {
            return text::one_line(error, LIMIT);
        }
        let ending = self.code.map_or("ended by a signal".to_owned(), |code| format!("exit {code}"));
        match text::one_line(text::tail(self.stderr, LIMIT), LIMIT) {
            words if words.is_empty() => ending,
            words => format!("{ending}: {words}"),
        }
    }
}

/// What a session came to.
#[derive(Debug, Default)]
pub struct SessionReport {
    /// It ended by itself and well, so its outbox counts.
    pub finished: bool,
    pub provider_error: Option<ProviderError>,
    /// Why it did not finish.
    pub detail: String,
    pub conversation: Option<String>,
    /// Of this session alone.
    pub usage: Usage,
    /// How much of a subscription's weekly allowance is used, from 0 to 1.
    pub weekly_use: Option<f64>,
    pub overage: Option<Overage>,
}

/// A session ran past its subscription's limit, on usage that is paid for separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overage {
    /// When the subscription covers sessions again, if that was stated.
    pub resets: Option<Timestamp>,
}

impl Overage {
    /// Why a session that may not use it was ended.
    pub(super) const REFUSAL: &str =
        "the subscription is at its limit, and more would be billed as extra usage; --budget allows that";
}

/// What a session used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// Zero where the agent reports no cost.
    pub cost_usd: f64,
    /// Cached tokens included.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    /// What a running total has gained since `before`.
    pub fn since(self, before: Usage) -> Usage {
        Usage {
            cost_usd: (self.cost_usd - before.cost_usd).max(0.0),
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Usage) {
        self.cost_usd += more.cost_usd;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// Why a session could not do its work, when the cause lies with the provider and not with the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderError {
    /// A usage or rate limit, with its reset if one was stated.
    Limit {
        resets: Option<Timestamp>,
        /// The family of models that it applies to, such as `opus`. `None` is a limit on all of them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
    /// The provider is down or out of reach.
    Outage,
    /// The login is missing or was refused.
    Login,
    /// The account has no credit.
    Credit,
    /// The provider does not know the model.
    Model,
    /// The conversation no longer fits the model's context.
    ContextFull,
    /// The conversation to continue was not found.
    ConversationLost,
    /// The session used up the money reserved for it.
    #[serde(rename = "allowance")]
    Reservation,
}

impl ProviderError {
    /// For a timeline.
    pub fn word(&self) -> &'static str {
        match self {
            ProviderError::Limit { .. } => "usage limit",
            ProviderError::Outage => "provider outage",
            ProviderError::Login => "login lost",
            ProviderError::Credit => "no credit",
            ProviderError::Model => "unknown model",
            ProviderError::ContextFull => "context full",
            ProviderError::ConversationLost => "conversation lost",
            ProviderError::Reservation => "allowance spent",
        }
    }

    /// The provider would take no session now, whatever it asked.
    pub fn turns_away(&self) -> bool {
        matches!(self, Self::Limit { .. } | Self::Outage | Self::Login | Self::Credit)
    }

    /// A limit on all of an agent's models.
    pub const fn limit(resets: Option<Timestamp>) -> ProviderError {
        ProviderError::Limit { resets, model: None }
    }

    /// What an HTTP status from a model's API means.
    pub(super) fn of_status(status: u64) -> Option<ProviderError> {
        match status {
            401 | 403 => Some(ProviderError::Login),
            402 => Some(ProviderError::Credit),
            404 => Some(ProviderError::Model),
            413 => Some(ProviderError::ContextFull),
            429 => Some(ProviderError::limit(None)),
            408 | 500..600 => Some(ProviderError::Outage),
            _ => None,
        }
    }
}
