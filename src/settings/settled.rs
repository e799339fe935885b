//! The settings of one run, with every default filled in.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::agents::Agents;
use super::config::Slurm;
use super::modes::{Executor, Mode, Verifiers};
use crate::agent::Billing;
use crate::git::Conventions;
use crate::job::{ChecksSpec, Confinement, Grant, Workspace};

const DEFAULT_BUDGET_USD: f64 = 100.0;

/// They are stored in its journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub agents: Agents,
    pub mode: Mode,
    pub verifiers: Verifiers,
    pub executor: Executor,
    pub slurm: Slurm,
    /// Whether a root planner is ever started.
    pub replan: bool,
    /// The run began with one worker for the whole goal, and no plan.
    pub solo: bool,
    /// Whether a task may start on a dependency that is still being verified.
    pub early_start: bool,
    pub full_authority: bool,
    pub panes: bool,
    pub limits: Limits,
    pub sandbox: bool,
    pub network: Option<Vec<String>>,
    pub pass_env: Vec<String>,
    pub writable: Vec<String>,
    /// Every grant that is defined. Which of them a person has given is part of the run's state.
    pub grants: BTreeMap<String, Grant>,
    pub workspace: Workspace,
    pub protect: Vec<String>,
    /// Globs of the JUnit XML files that the checks write.
    pub test_reports: Vec<String>,
    /// Whether the tests that are red on the base are accepted.
    pub known_failures: bool,
    pub notify: Option<String>,
    pub commits: Conventions,
}

/// The settings that `resume` can change.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub jobs: usize,
    /// `None` follows `jobs`.
    pub check_jobs: Option<usize>,
    /// In USD.
    pub budget: Option<f64>,
    /// Whether a flag or a config file gave the budget, which is otherwise a default.
    pub budget_given: bool,
    pub max_sessions: usize,
    /// Levels of subplanners.
    pub max_depth: Option<usize>,
    pub until: Option<Timestamp>,
    pub timeout: SignedDuration,
    pub idle_timeout: SignedDuration,
    pub check_timeout: SignedDuration,
    /// The longest that the run waits for a provider.
    pub max_wait: SignedDuration,
    /// The part of a subscription's weekly allowance at which the run stops.
    pub weekly_limit: f64,
    pub min_free_mb: u64,
}

impl Settings {
    /// Where an API key is billed, there is always a budget.
    pub fn bound_spending(&mut self, billings: &[Billing]) {
        if billings.iter().any(|billing| billing.metered) {
            self.limits.budget.get_or_insert(DEFAULT_BUDGET_USD);
        }
    }

    pub fn checks_spec(&self, commands: Vec<String>) -> ChecksSpec {
        let (test_reports, protect) = (self.test_reports.clone(), self.protect.clone());
        ChecksSpec {
            commands,
            timeout: self.limits.check_timeout,
            test_reports,
            protect,
            known_failures: self.known_failures,
        }
    }

    /// What a job that holds the grants `held` may reach.
    pub fn confinement(&self, held: &[String]) -> Confinement {
        let grants = |holds: bool| {
            let chosen = self.grants.iter().filter(|(name, _)| held.contains(name) == holds);
            chosen.map(|(_, grant)| grant.clone()).collect()
        };
        Confinement {
            sandbox: self.sandbox,
            network: self.network.clone(),
            pass_env: self.pass_env.clone(),
            writable: self.writable.clone(),
            granted: grants(true),
            withheld: grants(false),
        }
    }
}
