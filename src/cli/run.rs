//! `orchestrate run`: check everything that can be checked for free, create the run, and drive it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::context::{self, RunContext};
use super::exit::Exit;
use super::limits::LimitFlags;
use super::tickets::{Backlog, TicketFlags};
use super::{drive, init, preflight, print, validate};
use crate::agent::Kind;
use crate::ecosystem::Recipe;
use crate::gate::REPO_CONFIG;
use crate::git::{Oid, Repo, Rev};
use crate::plan::{self, Draft, Plan, TaskSpec};
use crate::run::{self, Changes, Revision, RunConfig, State, Ticket};
use crate::settings::{Config, Executor, Mode, Settings, Verifiers};
use crate::store::{self, Folder, Journal, Lock};
use crate::{disk, engine, text};

const GOAL_LIMIT: u64 = 256 << 10;

/// Start a run
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  orchestrate run \"Add a REST API with tests\" --check \"cargo test\" --until 07:00"
)]
pub struct Args {
    /// What you want, in your own words
    #[arg(conflicts_with = "goal_file")]
    goal: Option<String>,
    /// Read the goal from a file, or from standard input with -
    #[arg(long, value_name = "FILE")]
    goal_file: Option<PathBuf>,
    /// Start from this plan, which counts as approved
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Never start a root planner
    #[arg(long, requires = "plan")]
    no_replan: bool,
    /// Give the whole goal to one worker; a planner starts only if that is not enough
    #[arg(long, conflicts_with = "plan")]
    solo: bool,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// A command that must pass on every merged commit; repeat for more
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// Accept the tests that are red on the base, and hold all the others
    #[arg(long)]
    known_failures: bool,
    /// Approve the first plan unseen
    #[arg(short, long)]
    yes: bool,
    /// Leave the run in the background
    #[arg(long)]
    detach: bool,
    /// Open a tmux pane for each live session
    #[arg(long)]
    panes: bool,
    /// [default: tree]
    #[arg(long)]
    mode: Option<Mode>,
    /// [default: always]
    #[arg(long)]
    verifiers: Option<Verifiers>,
    /// The agent for every role [default: the first found on PATH]
    #[arg(long, help_heading = "Agents")]
    agent: Option<Kind>,
    /// Run this shell command as the agent
    #[arg(long, value_name = "CMD", conflicts_with = "agent", help_heading = "Agents")]
    agent_cmd: Option<String>,
    /// The model for every role
    #[arg(long, help_heading = "Agents")]
    model: Option<String>,
    /// Where sessions and checks run [default: local]
    #[arg(long, help_heading = "Agents")]
    executor: Option<Executor>,
    /// For Slurm, a git repository that the nodes can reach
    #[arg(long, value_name = "URL", help_heading = "Agents")]
    remote: Option<String>,
    /// Give the root planner a grant that the config defines; repeat for more
    #[arg(long = "grant", value_name = "NAME", help_heading = "Authority")]
    grants: Vec<String>,
    /// Imply --yes, and let the root planner answer questions itself
    #[arg(long, help_heading = "Authority")]
    full_authority: bool,
    /// Run sessions and checks with no sandbox
    #[arg(long, help_heading = "Authority")]
    no_sandbox: bool,
    #[command(flatten)]
    tickets: TicketFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

impl Args {
    pub fn run(self, slug: Option<String>) -> Result<Exit> {
        let repo = context::repo()?;
        let draft = self.plan.as_deref().map(validate::read).transpose()?;
        let backlog = self.tickets.read(&repo)?;
        let (goal, tickets) = (self.goal(draft.as_ref(), &backlog)?, backlog.tickets());
        let (base, base_branch) = self.base(&repo, draft.as_ref())?;
        let slug = choose_slug(&repo, slug.or_else(|| draft.as_ref()?.plan.root_slug.clone()), &goal)?;
        repo.preflight(&base.commit, &slug)?;
        let mut config = self.layer().over(Config::load(repo.checkout())?);
        if self.solo && config.checks.is_empty() {
            // No planner will name any.
            let found = Recipe::of(&init::sources(&repo, &base.commit)?).checks;
            config.checks.extend(found.into_iter().map(|check| check.command));
        }
        let (checks, signs_off) = (config.checks.clone(), config.signoff == Some(true));
        let mut settings = self.settings(config)?;
        settings.commits = repo.conventions(&base.commit, signs_off)?;
        let grants = self.grants(&settings)?;
        let revision = self
            .plan
            .as_deref()
            .zip(draft)
            .map(|(path, draft)| first_plan(&repo, &base, &tickets, path, draft, &settings, &grants));
        let revision = revision.transpose()?.or_else(|| self.solo.then(|| solo_plan(&goal, &tickets)));
        let plan = revision.as_ref().map(|revision| &revision.plan);
        crate::engine::withheld::refuse_named(&repo, &base.commit, &settings, &checks, plan)?;
        preflight::find_task_programs(&repo, &base.commit, &settings, plan.map_or(&[], |plan| &plan.tasks))?;
        let billings =
            preflight::check(&repo, &settings, revision.iter().flat_map(|revision| &revision.plan.tasks))?;
        settings.bound_spending(&billings);

        let context = RunContext { folder: Folder::of(&repo, &slug), repo };
        let (git_dir, checkout) =
            (context.repo.git_dir().to_owned(), context.repo.checkout().map(Path::to_owned));
        let created = Timestamp::now();
        let home = store::new_home(&preflight::state_dir(&context.repo)?, &context.folder, created);
        let config =
            RunConfig { slug, goal, base, base_branch, git_dir, checkout, home, created, settings, tickets };
        let is_unchecked =
            checks.is_empty() && revision.as_ref().is_some_and(|revision| revision.plan.checks.is_empty());
        let starts =
            revision.iter().flat_map(|revision| revision.starts.values().cloned()).collect::<Vec<_>>();
        let records =
            Changes::new_run(config.clone(), checks, grants, revision, self.yes || self.full_authority);
        let lock = create(&context, &config, &backlog, &starts, records)?;
        let state = context.folder.load()?;
        announce(&context, &state, is_unchecked)?;
        preflight::announce(state.settings(), &billings);
        drive::drive(&context, lock, self.detach)
    }

    fn goal(&self, draft: Option<&Draft>, backlog: &Backlog) -> Result<String> {
        let goal = match (&self.goal, self.goal_file.as_deref()) {
            (Some(goal), _) => goal.clone(),
            (_, Some(path)) if path == Path::new("-") => disk::read_text(std::io::stdin(), GOAL_LIMIT)
                .context("cannot read the goal from standard input")?,
            (_, Some(path)) => disk::read_text_file(path, GOAL_LIMIT)?,
            (None, None) => {
                draft.and_then(|draft| draft.plan.goal.clone()).or(backlog.goal()).unwrap_or_default()
            }
        };
        let goal = goal.replace("\r\n", "\n").replace('\r', "\n").trim().to_owned();
        ensure!(
            !goal.is_empty(),
            "the goal is empty; say what you want, as in `orchestrate run \"Add a REST API\"`"
        );
        ensure!(
            goal.len() as u64 <= GOAL_LIMIT,
            "the goal is larger than the limit of {} KiB",
            GOAL_LIMIT >> 10
        );
        Ok(goal)
    }

    /// The commit to start from, and the branch that it is the tip of, if it was named by one.
    fn base(&self, repo: &Repo, draft: Option<&Draft>) -> Result<(Rev, Option<String>)> {
        let planned = draft.and_then(|draft| draft.plan.base_branch.as_deref());
        let name = self.base.as_deref().or(planned).unwrap_or("HEAD");
        if name != "HEAD"
            && let Some(rev) = repo.resolve(&format!("refs/heads/{name}"))?
        {
            return Ok((rev, Some(name.to_owned())));
        }
        match (repo.resolve(name)?, name) {
            (Some(rev), "HEAD") => Ok((rev, repo.current_branch()?)),
            (Some(rev), _) => Ok((rev, None)),
            (None, "HEAD") => bail!("this repository has no commits yet; make one, and run this again"),
            (None, _) if self.base.is_some() => {
                bail!("--base: this repository has no branch or commit `{name}`")
            }
            (None, _) => {
                bail!("the plan's baseBranch `{name}` is not in this repository; choose another with --base")
            }
        }
    }

    fn layer(&self) -> Config {
        let mut layer = Config {
            checks: self.checks.clone(),
            known_failures: self.known_failures.then_some(true),
            agent: self.agent,
            agent_cmd: self.agent_cmd.clone(),
            model: self.model.clone(),
            mode: self.mode,
            verifiers: self.verifiers,
            executor: self.executor,
            sandbox: self.no_sandbox.then_some(false),
            ..self.limits.layer()
        };
        layer.slurm.remote = self.remote.clone();
        layer
    }

    fn settings(&self, config: Config) -> Result<Settings> {
        let found = Kind::CLIS.into_iter().find(|kind| kind.adapter().installed());
        let mut settings = config.settle(found)?;
        (settings.replan, settings.full_authority, settings.panes) =
            (!self.no_replan, self.full_authority, self.panes);
        settings.solo = self.solo;
        settings.limits.until = self.limits.until()?;
        Ok(settings)
    }

    fn grants(&self, settings: &Settings) -> Result<BTreeSet<String>> {
        if let Some(name) = self.grants.iter().find(|name| !settings.grants.contains_key(*name)) {
            match text::nearest(name, settings.grants.keys().map(String::as_str)) {
                Some(nearest) => bail!("--grant: no grant `{name}` is defined; did you mean `{nearest}`?"),
                None => bail!(
                    "--grant: no grant `{name}` is defined; define it as [grants.{name}] in orchestrate.toml"
                ),
            }
        }
        Ok(self.grants.iter().cloned().collect())
    }
}

fn first_plan(
    repo: &Repo,
    base: &Rev,
    tickets: &[Ticket],
    path: &Path,
    draft: Draft,
    settings: &Settings,
    grants: &BTreeSet<String>,
) -> Result<Revision> {
    draft.notices.iter().for_each(print::aside);
    let faults = run::review_first_plan(&draft, settings, grants);
    let revision = engine::revision(repo, &base.commit, tickets, Draft { faults, ..draft });
    validate::refuse_faults(path, &revision.faults)?;
    Ok(revision)
}

fn solo_plan(goal: &str, tickets: &[Ticket]) -> Revision {
    let task = TaskSpec {
        name: "solo".into(),
        scoped_goal: text::one_line(goal.lines().next().unwrap_or_default(), 200),
        brief: Some("The person's goal is the task, all of it.".into()),
        tickets: tickets.iter().map(|ticket| ticket.number).collect(),
        ..TaskSpec::default()
    };
    Revision {
        plan: Plan { tasks: vec![task], complete: Some(true), ..Plan::default() },
        ..Revision::default()
    }
}

/// A name that was asked for must be free. One made from the goal gets a number if it is not.
fn choose_slug(repo: &Repo, asked: Option<String>, goal: &str) -> Result<String> {
    let is_free = |slug: &str| -> Result<bool> {
        let folder = Folder::of(repo, slug);
        if folder.holds_a_run() {
            return Ok(folder.load().is_ok_and(|state| state.run.is_refused()));
        }
        Ok(repo.refs(&format!("refs/heads/orch/{slug}/"))?.is_empty()
            && repo
                .refs(&format!("refs/orchestrate/{slug}/"))?
                .iter()
                .all(|(name, _)| name.contains("/kept/")))
    };
    let Some(slug) = asked else {
        let stem = plan::slug_of(goal);
        let mut slug = stem.clone();
        for number in 2.. {
            if is_free(&slug)? {
                break;
            }
            slug = format!("{stem}-{number}");
        }
        return Ok(slug);
    };
    ensure!(plan::is_name(&slug), "`{slug}` cannot name a run; use lower-case letters, digits and hyphens");
    ensure!(
        is_free(&slug)?,
        "the name `{slug}` is in use; choose another with --slug, or go on with `orchestrate resume --slug {slug}`"
    );
    Ok(slug)
}

fn create(
    context: &RunContext,
    config: &RunConfig,
    backlog: &Backlog,
    starts: &[Oid],
    records: Changes,
) -> Result<Lock> {
    let RunContext { repo, folder } = context;
    if folder.holds_a_run() && folder.engine().is_none() && folder.load()?.run.is_refused() {
        let refs = repo.refs(&format!("{}/", config.refs()))?;
        repo.delete_refs(&refs.into_iter().map(|(name, _)| name).collect::<Vec<_>>())?;
        fs::remove_dir_all(&folder.path)?;
    }
    fs::create_dir_all(folder.path.join("handoffs"))
        .with_context(|| format!("cannot create {}", folder.path.display()))?;
    let lock = Lock::take(folder)?;
    ensure!(
        !folder.holds_a_run(),
        "another run has just taken the name `{}`; choose one with --slug",
        folder.slug
    );
    if let Some(checkout) = repo.checkout() {
        folder.mend_link(checkout)?;
    }
    engine::keep_commits(repo, config, starts.iter().chain([&config.base.commit]))?;
    backlog.store(folder)?;
    Journal::create(folder, &lock, records)?;
    Ok(lock)
}

fn announce(context: &RunContext, state: &State, is_unchecked: bool) -> Result<()> {
    let config = &state.config;
    let branch = config.base_branch.as_ref().map(|branch| format!("{branch} at ")).unwrap_or_default();
    print::aside(format!("Run {}, from {branch}{}.", config.slug, config.base.commit.short()));
    config.tickets.iter().for_each(|it| print::aside(format!("  #{} {}", it.number, it.title)));
    let uncommitted = context.repo.uncommitted()?;
    if !uncommitted.is_empty() {
        let has_config = uncommitted.iter().any(|path| path == REPO_CONFIG);
        print::aside(format!(
            "Your uncommitted changes are left alone, and are not included: {}.{}",
            text::list(&uncommitted, 5),
            if has_config { " The settings in orchestrate.toml hold all the same." } else { "" }
        ));
    }
    if context.repo.signs_commits()? {
        print::aside(
            "The run's commits are not signed until `merge` or `pr`, so no key is needed meanwhile.",
        );
    }
    if is_unchecked {
        print::aside("This run has no check, so no command proves its result. Give one with --check.");
    }
    Ok(())
}
