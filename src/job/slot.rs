//! The names of worktrees.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A worktree that is reset and used again, so that its build caches stay warm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub pool: Pool,
    pub number: u32,
}

/// Slots never change pool, so nothing that a worker leaves in a cache can sway a verdict or a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pool {
    Work,
    Verify,
    Check,
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", format!("{:?}", self.pool).to_lowercase(), self.number)
    }
}
