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
    /// Each is the twin of a verifier's slot, and holds the code as it was before the change.
    Base,
}

impl Pool {
    /// The pool whose package caches it uses.
    pub fn of_caches(self) -> Pool {
        if self == Pool::Base { Pool::Verify } else { self }
    }
}

impl Slot {
    /// The twin of a verifier's slot.
    pub fn base_copy(self) -> Slot {
        Slot { pool: Pool::Base, ..self }
    }

    /// Itself and, if it is a verifier's, its twin.
    pub fn with_base_copy(self) -> impl Iterator<Item = Slot> {
        [self].into_iter().chain((self.pool == Pool::Verify).then(|| self.base_copy()))
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pool {
            // It starts with its twin's name, so a prompt that moves to another slot has both paths changed at once.
            Pool::Base => write!(f, "{}-base", Slot { pool: Pool::Verify, ..*self }),
            pool => write!(f, "{}-{}", format!("{pool:?}").to_lowercase(), self.number),
        }
    }
}
