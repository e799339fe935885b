//! The settings that are one of a few words.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Planners, parallel workers and verifiers, to any depth
    #[default]
    Tree,
    /// A Planner, a Developer, a Test and an Auditor, one at a time
    Rounds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Verifiers {
    /// Every task gets a verifier, and so does the result
    #[default]
    Always,
    /// Only the verifiers that a plan lists
    Planned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Executor {
    /// This machine
    #[default]
    Local,
    /// The nodes of a Slurm cluster
    Slurm,
}

impl Mode {
    pub fn other(self) -> Mode {
        if self == Mode::Tree { Mode::Rounds } else { Mode::Tree }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Mode::Tree { "tree" } else { "rounds" })
    }
}
