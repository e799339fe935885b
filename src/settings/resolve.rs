//! Laying one source of settings over another, and filling in the defaults.

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;

use super::agents::{Agents, Choice};
use super::config::{Config, Slurm};
use super::settled::{Limits, Settings};
use super::time::Span;
use crate::agent::{Agent, Kind};
use crate::job::{Service, Workspace};
use crate::plan::glob_fault;

/// Each job has ten ports of its own, from a range that holds this many sessions and as many sets of checks.
const MOST_JOBS: usize = 1000;

impl Config {
    /// These settings, with their gaps filled from `wider`. Lists add up, so no layer can remove a check.
    pub fn over(self, wider: Config) -> Config {
        let [planner, worker, verifier] = self.roles();
        let [wider_planner, wider_worker, wider_verifier] = wider.roles();
        let both = |first: Vec<String>, second: Vec<String>| {
            let rest = second.into_iter().filter(|item| !first.contains(item)).collect();
            [first, rest].concat()
        };
        Config {
            checks: both(wider.checks, self.checks),
            test_reports: both(wider.test_reports, self.test_reports),
            early_start: self.early_start.or(wider.early_start),
            known_failures: self.known_failures.or(wider.known_failures),
            signoff: self.signoff.max(wider.signoff),
            setup: self.setup.or(wider.setup),
            copy: both(wider.copy, self.copy),
            caches: both(wider.caches, self.caches),
            env: wider.env.into_iter().chain(self.env).collect(),
            services: wider.services.into_iter().chain(self.services).collect(),
            protect: both(wider.protect, self.protect),
            // The wider layer is the person's own: a repository can neither widen their network nor redefine their grant.
            network: match (wider.network, self.network) {
                (Some(wider), Some(hosts)) => {
                    Some(hosts.into_iter().filter(|host| wider.contains(host)).collect())
                }
                (wider, hosts) => wider.or(hosts),
            },
            grants: self.grants.into_iter().chain(wider.grants).collect(),
            agent: None,
            model: None,
            args: Vec::new(),
            planner: planner.over(wider_planner),
            worker: worker.over(wider_worker),
            verifier: verifier.over(wider_verifier),
            fallback: self.fallback.or(wider.fallback),
            offer: [self.offer, wider.offer].concat(),
            last_attempt_model: self.last_attempt_model.or(wider.last_attempt_model),
            mode: self.mode.or(wider.mode),
            verifiers: self.verifiers.or(wider.verifiers),
            jobs: self.jobs.or(wider.jobs),
            check_jobs: self.check_jobs.or(wider.check_jobs),
            budget: self.budget.or(wider.budget),
            max_sessions: self.max_sessions.or(wider.max_sessions),
            max_depth: self.max_depth.or(wider.max_depth),
            timeout: self.timeout.or(wider.timeout),
            idle_timeout: self.idle_timeout.or(wider.idle_timeout),
            check_timeout: self.check_timeout.or(wider.check_timeout),
            max_wait: self.max_wait.or(wider.max_wait),
            weekly_limit: self.weekly_limit.or(wider.weekly_limit),
            min_free_mb: self.min_free_mb.or(wider.min_free_mb),
            slurm: Slurm {
                remote: self.slurm.remote.or(wider.slurm.remote),
                partition: self.slurm.partition.or(wider.slurm.partition),
                cpus: self.slurm.cpus.or(wider.slurm.cpus),
                memory: self.slurm.memory.or(wider.slurm.memory),
                args: [wider.slurm.args, self.slurm.args].concat(),
                binary: self.slurm.binary.or(wider.slurm.binary),
            },
            executor: self.executor.or(wider.executor),
            sandbox: self.sandbox.or(wider.sandbox),
            agent_cmd: self.agent_cmd.or(wider.agent_cmd),
            notify: self.notify.or(wider.notify),
            pass_env: both(wider.pass_env, self.pass_env),
            writable: both(wider.writable, self.writable),
        }
    }

    /// The choices for the planner, the worker and the verifier, each over this layer's choice for all.
    fn roles(&self) -> [Choice; 3] {
        let agent = self.agent.or(self.agent_cmd.as_ref().map(|_| Kind::Command));
        let all = Choice { agent, model: self.model.clone(), args: self.args.clone() };
        [&self.planner, &self.worker, &self.verifier].map(|role| {
            let own_agent = role.agent.is_some() && all.agent.is_none();
            if own_agent { role.clone() } else { role.clone().over(all.clone()) }
        })
    }

    /// Fills in the defaults. `found` is the agent on PATH, for the roles that name none.
    pub fn settle(self, found: Option<Kind>) -> Result<Settings> {
        let defaults = Limits {
            jobs: 4,
            check_jobs: None,
            budget: None,
            budget_given: false,
            max_sessions: 200,
            max_depth: None,
            until: None,
            timeout: SignedDuration::from_mins(90),
            idle_timeout: SignedDuration::from_mins(20),
            check_timeout: SignedDuration::from_mins(30),
            max_wait: SignedDuration::from_hours(6),
            weekly_limit: 0.8,
            min_free_mb: 500,
        };
        ensure!(
            self.checks.iter().all(|check| !check.trim().is_empty()),
            "a check is empty; give it a command"
        );
        if let Some((name, _)) = self.grants.iter().find(|(_, grant)| grant.meaning.trim().is_empty()) {
            bail!("the grant `{name}` has an empty `meaning`; say in a sentence what its holder may do");
        }
        for (setting, globs) in [("protect", &self.protect), ("test_reports", &self.test_reports)] {
            if let Some(fault) = globs.iter().find_map(|pattern| glob_fault(pattern)) {
                bail!("in the `{setting}` setting, {fault}");
            }
        }
        self.env.iter().try_for_each(|(name, value)| check_variable(name, value))?;
        self.services.iter().try_for_each(|(name, service)| check_service(name, service))?;
        Ok(Settings {
            agents: self.agents(found)?,
            limits: self.limits_over(defaults)?,
            mode: self.mode.unwrap_or_default(),
            verifiers: self.verifiers.unwrap_or_default(),
            executor: self.executor.unwrap_or_default(),
            slurm: self.slurm,
            replan: true,
            full_authority: false,
            panes: false,
            sandbox: self.sandbox.unwrap_or(true),
            network: self.network,
            pass_env: self.pass_env,
            writable: self.writable,
            grants: self.grants,
            workspace: Workspace {
                setup: self.setup,
                copy: self.copy,
                caches: self.caches,
                env: self.env,
                services: self.services,
            },
            protect: self.protect,
            test_reports: self.test_reports,
            solo: false,
            early_start: self.early_start.unwrap_or(true),
            known_failures: self.known_failures.unwrap_or_default(),
            notify: self.notify,
            commits: Default::default(),
        })
    }

    /// `limits`, with those that are set here in place of theirs.
    pub fn limits_over(&self, limits: Limits) -> Result<Limits> {
        let or = |span: Option<Span>, default| span.map_or(default, |span| span.0);
        let limits = Limits {
            jobs: self.jobs.unwrap_or(limits.jobs),
            check_jobs: self.check_jobs.or(limits.check_jobs),
            budget: self.budget.or(limits.budget),
            budget_given: self.budget.is_some() || limits.budget_given,
            max_sessions: self.max_sessions.unwrap_or(limits.max_sessions),
            max_depth: self.max_depth.or(limits.max_depth),
            until: limits.until,
            timeout: or(self.timeout, limits.timeout),
            idle_timeout: or(self.idle_timeout, limits.idle_timeout),
            check_timeout: or(self.check_timeout, limits.check_timeout),
            max_wait: or(self.max_wait, limits.max_wait),
            weekly_limit: self.weekly_limit.unwrap_or(limits.weekly_limit),
            min_free_mb: self.min_free_mb.unwrap_or(limits.min_free_mb),
        };
        let jobs = [limits.jobs, limits.check_jobs.unwrap_or(1)];
        ensure!(jobs.iter().all(|jobs| (1..=MOST_JOBS).contains(jobs)), "jobs must be from 1 to {MOST_JOBS}");
        ensure!(limits.max_sessions > 0, "the session limit must be at least 1");
        let positive = |usd: f64| usd.is_finite() && usd > 0.0;
        ensure!(limits.budget.is_none_or(positive), "the budget must be a number of USD above 0");
        ensure!((0.0..=1.0).contains(&limits.weekly_limit), "weekly_limit must be from 0 to 1, such as 0.8");
        Ok(limits)
    }

    fn agents(&self, found: Option<Kind>) -> Result<Agents> {
        let agent = |choice: &Choice, found: Option<Kind>, strong: bool| -> Result<Agent> {
            let kind = choice.agent.or(found).context(
                "no agent was found on PATH. Install Claude Code (npm install -g @anthropic-ai/claude-code) so \
                 that `claude` runs, or Codex, Gemini CLI or opencode; or use --agent manual or --agent-cmd",
            )?;
            let command = self.agent_cmd.clone().filter(|_| kind == Kind::Command);
            let has_command = command.as_ref().is_some_and(|command| !command.trim().is_empty());
            ensure!(
                kind != Kind::Command || has_command,
                "the agent's command is empty; give it with --agent-cmd"
            );
            let default = kind.adapter().models().map(|models| if strong { models.0 } else { models.1 });
            let model = choice.model.clone().or(default.map(String::from));
            Ok(Agent { kind, model, args: choice.args.clone(), command })
        };
        let [planner, worker_choice, verifier] = self.roles();
        let worker = agent(&worker_choice, found, false)?;
        let strong = worker.kind.adapter().models().filter(|_| worker_choice.model.is_none());
        let other = |choice| agent(choice, Some(worker.kind), false);
        Ok(Agents {
            planner: agent(&planner, found, true)?,
            verifier: agent(&verifier, found, true)?,
            fallback: self.fallback.as_ref().map(other).transpose()?,
            offer: self.offer.iter().map(other).collect::<Result<_>>()?,
            last_attempt_model: self.last_attempt_model.clone().or(strong.map(|models| models.0.to_owned())),
            worker,
        })
    }
}

fn check_variable(name: &str, value: &str) -> Result<()> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(
        is_word && name.starts_with(|first: char| !first.is_ascii_digit()),
        "under [env], {name:?} cannot name a variable; use letters, digits and `_`, with no digit first"
    );
    ensure!(
        !name.starts_with("ORCHESTRATE_"),
        "under [env], `{name}` is taken: each job gets its own ORCHESTRATE_* variables. Choose another name"
    );
    ensure!(
        !value.contains('\0'),
        "under [env], `{name}` holds a NUL character, which no variable can; remove it"
    );
    Ok(())
}

fn check_service(name: &str, service: &Service) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    ensure!(
        is_plain && (1..=64).contains(&name.len()),
        "{name:?} cannot name a service; use up to 64 letters, digits, `-` and `_`"
    );
    for (key, command) in [("run", Some(&service.run)), ("ready", service.ready.as_ref())] {
        ensure!(
            command.is_none_or(|command| !command.trim().is_empty() && !command.contains('\0')),
            "under [services.{name}], `{key}` is no command; give it one"
        );
    }
    ensure!(
        service.timeout.is_none_or(|it| it.is_positive() && it <= SignedDuration::from_hours(24)),
        "under [services.{name}], `timeout` must be above 0 and at most a day, such as \"90s\""
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(source: &str) -> Config {
        toml::from_str(source).unwrap()
    }

    fn agents(layers: [&str; 2]) -> [String; 3] {
        let agents = config(layers[0]).over(config(layers[1])).settle(Some(Kind::Claude)).unwrap().agents;
        [agents.planner, agents.worker, agents.verifier]
            .map(|agent| format!("{} {}", agent.kind, agent.model.unwrap_or_default()))
    }

    #[test]
    fn with_no_settings_only_workers_get_the_fast_model() {
        assert_eq!(agents(["", ""]), ["claude opus", "claude sonnet", "claude opus"]);
    }

    #[test]
    fn a_model_never_carries_over_to_another_agent() {
        let file = "model = 'haiku'\n[verifier]\nagent = 'codex'";
        assert_eq!(agents(["", file]), ["claude haiku", "claude haiku", "codex "]);
        assert_eq!(agents(["agent = 'gemini'", "agent = 'claude'\nmodel = 'haiku'"]), ["gemini "; 3]);
    }

    #[test]
    fn a_narrower_layer_beats_a_wider_layers_role() {
        assert_eq!(agents(["model = 'haiku'", "[worker]\nmodel = 'opus'"]), ["claude haiku"; 3]);
    }

    #[test]
    fn a_glob_that_could_protect_nothing_is_refused_before_the_run() {
        let refusal = config("protect = ['/etc']").settle(Some(Kind::Claude)).unwrap_err();
        assert!(refusal.to_string().contains("`protect`"));
    }

    #[test]
    fn a_variable_that_no_job_could_get_is_refused_by_name() {
        let settle = |line: &str| config(&format!("[env]\n{line}")).settle(Some(Kind::Claude));
        for (line, name) in [
            ("'A=B' = ''", "A=B"),
            ("'' = ''", "\"\""),
            ("1ST = ''", "1ST"),
            ("ORCHESTRATE_PORT = '1'", "ORCHESTRATE_PORT"),
            ("CUT = \"a\\u0000\"", "CUT"),
        ] {
            assert!(settle(line).unwrap_err().to_string().contains(name), "{line}");
        }
        assert_eq!(settle("_db2 = '$HOME'").unwrap().workspace.env["_db2"], "$HOME");
    }

    #[test]
    fn a_service_that_could_not_start_is_refused_by_name() {
        for (table, fault) in [
            ("[services.'../db']\nrun = 'db'", "\"../db\" cannot name"),
            ("[services.db]\nrun = ' '", "[services.db], `run`"),
            ("[services.db]\nrun = 'db'\nready = ''", "[services.db], `ready`"),
            ("[services.db]\nrun = 'db'\ntimeout = '0s'", "[services.db], `timeout`"),
        ] {
            assert!(
                config(table).settle(Some(Kind::Claude)).unwrap_err().to_string().contains(fault),
                "{table}"
            );
        }
    }

    #[test]
    fn only_a_budget_that_the_person_wrote_counts_as_given() {
        let mut settings = config("").settle(Some(Kind::Claude)).unwrap();
        settings.limits.budget = Some(100.0);
        let resumed = config("").limits_over(settings.limits).unwrap();
        assert!(!resumed.budget_given);
        let raised = config("budget = 150").limits_over(resumed).unwrap();
        assert!(config("").limits_over(raised).unwrap().budget_given);
    }

    #[test]
    fn a_repository_cannot_widen_what_the_person_set() {
        let repo = config("network = ['a', 'b']\nchecks = ['two']\n[grants.db]\nmeaning = 'theirs'");
        let both = repo.over(config("network = ['a']\nchecks = ['one']\n[grants.db]\nmeaning = 'mine'"));
        assert_eq!(both.network.unwrap(), ["a"]);
        assert_eq!(both.checks, ["one", "two"]);
        assert_eq!(both.grants["db"].meaning, "mine");
    }
}
