//! `orchestrate doctor`: what `run` would check first, but all of it, and with no agent started.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, anyhow, bail};

use super::base_checks::{self, Observation};
use super::exit::Exit;
use super::{context, preflight, print};
use crate::agent::Kind;
use crate::engine::withheld;
use crate::git::{self, Repo};
use crate::settings::{self, Config, Executor, Settings, Slurm};
use crate::{disk, session, slurm, text};

/// Check that a run could start here: git, config, agents, logins, sandbox, disk, set-up and checks. It spends nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate doctor --agent codex")]
pub struct Args {
    /// Do not run the set-up and the checks
    #[arg(long)]
    quick: bool,
    /// Try this command too; repeat for more
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// Accept the tests that are red on the base
    #[arg(long)]
    known_failures: bool,
    /// Check for a run with this agent
    #[arg(long)]
    agent: Option<Kind>,
    /// Check for a run with this shell command as the agent
    #[arg(long, value_name = "CMD", conflicts_with = "agent")]
    agent_cmd: Option<String>,
    /// Check for a run with this model
    #[arg(long)]
    model: Option<String>,
    /// Check for a run with this executor
    #[arg(long)]
    executor: Option<Executor>,
    /// For Slurm, a git repository that the nodes can reach
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Check for a run with no sandbox
    #[arg(long)]
    no_sandbox: bool,
}

/// Prints each finding as it is made, since an agent may be slow to answer.
#[derive(Default)]
struct Findings {
    /// The subject of each.
    failures: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let mut findings = Findings::default();
        findings.add("git", git::version());
        let repo = context::repo();
        findings.add("repository", repo.as_ref().map_err(|error| anyhow!("{error:#}")).and_then(base));
        let repo = repo.ok();

        let flags = Config {
            checks: self.checks,
            known_failures: self.known_failures.then_some(true),
            agent: self.agent,
            agent_cmd: self.agent_cmd,
            model: self.model,
            executor: self.executor,
            slurm: Slurm { remote: self.remote, ..Slurm::default() },
            sandbox: self.no_sandbox.then_some(false),
            ..Config::default()
        };
        // With no agent on PATH, it is the first choice whose absence is reported, with its cure.
        let found = Kind::CLIS.into_iter().find(|kind| kind.adapter().installed()).unwrap_or(Kind::CLIS[0]);
        let settle = |config: Config| {
            let config = flags.clone().over(config);
            anyhow::Ok((config.checks.clone(), config.settle(Some(found))?))
        };
        let loaded = Config::load(repo.as_ref().and_then(Repo::checkout));
        let (checks, settings) = match loaded.and_then(settle) {
            Ok((checks, settings)) => {
                findings.add("config", Ok(describe(&checks)));
                (checks, settings)
            }
            Err(error) => {
                findings.add("config", Err(error));
                settle(Config::default())?
            }
        };

        findings.variables(repo.as_ref(), &settings, &checks);
        findings.agents(repo.as_ref(), &settings);
        match settings.sandbox {
            true => {
                findings.add("sandbox", session::probe_sandbox().map(|()| "confines a test command".into()))
            }
            false => note("sandbox", "off: sessions and checks can write whatever you can"),
        }
        findings.add("disk", disk(repo.as_ref(), &settings));
        if let (Executor::Slurm, Some(repo)) = (settings.executor, &repo) {
            let found = slurm::probe(repo, &settings).unwrap_or_else(|error| vec![Err(error)]);
            found.into_iter().for_each(|finding| findings.add("slurm", finding));
        }
        let is_tried = !self.quick && settings.executor == Executor::Local && findings.allows_checks();
        if let Some(repo) = repo.as_ref().filter(|_| is_tried)
            && !findings.try_base(repo, &settings, &checks)?
        {
            print::result("\nThe checks were interrupted.");
            return Ok(Exit::Stopped);
        }

        if !findings.failures.is_empty() {
            print::result(format!(
                "\nA run could not start: {}.",
                text::count(findings.failures.len(), "failure")
            ));
            return Ok(Exit::Refused);
        }
        print::result(match is_tried {
            true => "\nA run could start here.",
            false => "\nA run could start here, if the set-up and the checks pass. They were not tried.",
        });
        Ok(Exit::Done)
    }
}

impl Findings {
    fn add(&mut self, subject: &str, finding: Result<String>) {
        match finding {
            Ok(text) => line("ok", subject, &text),
            Err(error) => {
                self.failures.push(subject.to_owned());
                line("FAIL", subject, &format!("{error:#}"));
            }
        }
    }

    /// Whether all is there that a job of checks needs. An agent is not among that.
    fn allows_checks(&self) -> bool {
        !self
            .failures
            .iter()
            .any(|it| ["git", "repository", "config", "sandbox", "disk"].contains(&it.as_str()))
    }

    /// False if it was interrupted.
    fn try_base(&mut self, repo: &Repo, settings: &Settings, checks: &[String]) -> Result<bool> {
        let head = repo.resolve("HEAD")?.context("this repository has no commits yet; make one")?;
        let state_dir = preflight::state_dir(repo)?;
        let observations = base_checks::try_base(repo, &state_dir, &head.commit, settings, checks)?;
        let is_whole = observations.is_some();
        for observation in observations.into_iter().flatten() {
            match observation {
                Observation::Setup(finding) => self.add("set-up", finding),
                Observation::Check(finding) => self.add("check", finding),
                Observation::Note(text) => note("set-up", &text),
            }
        }
        Ok(is_whole)
    }

    fn variables(&mut self, repo: Option<&Repo>, settings: &Settings, checks: &[String]) {
        let Some(notice) = withheld::notice(settings) else { return };
        note("variables", &format!("withheld from checks: {notice}"));
        if let Some(repo) = repo
            && let Ok(Some(head)) = repo.resolve("HEAD")
            && let Err(error) = withheld::refuse_named(repo, &head.commit, settings, checks, None)
        {
            self.add("variables", Err(error));
        }
    }

    /// An agent that no role uses is worth knowing about, but keeps no run from starting.
    fn agents(&mut self, repo: Option<&Repo>, settings: &Settings) {
        let used: BTreeSet<_> = settings.agents.all().into_iter().map(|agent| agent.kind).collect();
        let probe = |kind: Kind| kind.adapter().preflight(settings.sandbox).map(|billing| billing.text);
        for &kind in &used {
            let found =
                if kind == Kind::Command { preflight::find_agent_cmd(repo, settings) } else { Ok(()) };
            self.add(&kind.to_string(), found.and_then(|()| probe(kind)));
        }
        for kind in Kind::CLIS.into_iter().filter(|kind| !used.contains(kind) && kind.adapter().installed()) {
            let state = probe(kind).unwrap_or_else(|error| format!("{error:#}"));
            note(&kind.to_string(), &format!("not in use. {state}"));
        }
    }
}

fn base(repo: &Repo) -> Result<String> {
    let head = repo.resolve("HEAD")?.context("this repository has no commits yet; make one")?;
    repo.preflight(&head.commit, "NAME")?;
    Ok(format!("{}, at {}", repo.checkout().unwrap_or(repo.git_dir()).display(), head.commit.short()))
}

fn describe(checks: &[String]) -> String {
    match checks {
        [] => "names no check, so the planner will choose; `orchestrate init` finds this project's".into(),
        checks => format!("checks with {}", text::list(checks, 5)),
    }
}

fn disk(repo: Option<&Repo>, settings: &Settings) -> Result<String> {
    let (state, least) = (settings::state_dir()?, settings.limits.min_free_mb);
    fs::create_dir_all(&state).and_then(|()| tempfile::tempfile_in(&state)).with_context(|| {
        format!("cannot write in {}; set XDG_STATE_HOME to a directory that you can write", state.display())
    })?;
    repo.map(preflight::state_dir).transpose()?;
    let mut dirs = [state.as_path()].into_iter().chain(repo.map(Repo::git_dir));
    if let Some(lack) = dirs.find_map(|dir| disk::shortage(dir, least)) {
        bail!("{lack}; make room (`orchestrate clean` removes old worktrees), or lower min_free_mb");
    }
    Ok(format!("worktrees go in {}, with at least {least} MB free", state.display()))
}

fn note(subject: &str, text: &str) {
    line("note", subject, text);
}

fn line(mark: &str, subject: &str, text: &str) {
    print::result(format!("{mark:<5} {subject:<11} {text}"));
}
