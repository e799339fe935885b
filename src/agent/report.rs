//! What an agent's output says about its session.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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

/// Why a session could not do its work, when the cause lies with the provider and not with the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trouble {
    /// A usage or rate limit, with its reset if one was stated.
    Limit { resets: Option<Timestamp> },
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
    Allowance,
}
