//! Names of git objects.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The full name of a git object, SHA-1 or SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Oid(String);

impl Oid {
    pub fn new(hex: impl Into<String>) -> Self {
        Self(hex.into())
    }

    /// `None` unless this is a whole name, and not the zeros that stand for no object.
    pub fn parse(hex: &str) -> Option<Self> {
        let is_name = matches!(hex.len(), 40 | 64) && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_name && hex.bytes().any(|byte| byte != b'0')).then(|| Self::new(hex.to_ascii_lowercase()))
    }

    /// What git calls the hash that made this name.
    pub fn format(&self) -> &'static str {
        if self.0.len() == 64 { "sha256" } else { "sha1" }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Enough of the name for a person to read.
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A commit with its tree. Verdicts are about commits; check results are about trees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rev {
    pub commit: Oid,
    pub tree: Oid,
}
