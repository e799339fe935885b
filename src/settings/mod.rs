//! What a run may do and spend: flags over `orchestrate.toml` over the user's config file.

mod agents;
mod config;
mod modes;
mod resolve;
mod settled;
mod time;

pub use agents::{Agents, Choice};
pub use config::{Config, Slurm, state_dir};
pub use modes::{Executor, Mode, Verifiers};
pub use settled::{Limits, Settings};
pub use time::{Span, parse_until};
