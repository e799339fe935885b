//! The flags that `run` and `resume` share.

use anyhow::{Result, anyhow};
use jiff::{Timestamp, ZonedDateTime};

use crate::settings::{self, Config, Span};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// Sessions at once [default: 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// The most to spend, for the whole run [default: 100 where an API key is billed]
    #[arg(long, value_name = "USD")]
    budget: Option<f64>,
    /// The most sessions, for the whole run [default: 200]
    #[arg(long, value_name = "N")]
    max_sessions: Option<usize>,
    /// The most levels of subplanners [default: no limit]
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// Land what is finished and stop by then: 07:00, 7am, 8h or a timestamp
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The limit for one session [default: 90m]
    #[arg(long, value_name = "DUR")]
    timeout: Option<Span>,
    /// The limit for a session that shows no sign of life [default: 20m]
    #[arg(long, value_name = "DUR")]
    idle_timeout: Option<Span>,
}

impl LimitFlags {
    /// The flags, as the narrowest layer of settings.
    pub fn layer(&self) -> Config {
        Config {
            jobs: self.jobs,
            budget: self.budget,
            max_sessions: self.max_sessions,
            max_depth: self.max_depth,
            timeout: self.timeout,
            idle_timeout: self.idle_timeout,
            ..Config::default()
        }
    }

    pub fn until(&self) -> Result<Option<Timestamp>> {
        let until = self.until.as_deref().map(|text| settings::parse_until(text, &ZonedDateTime::now()));
        until.transpose().map_err(|fault| anyhow!("--until: {fault}"))
    }
}
