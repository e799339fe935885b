//! `orchestrate pr`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::ci::{self, CiJob};
use super::context::RunContext;
use super::exit::Exit;
use super::github::{self, GitHub, PullRequest};
use super::offer::{self, Offer};
use super::{print, resume};
use crate::git::Oid;
use crate::run::Request;
use crate::settings::Span;
use crate::{text, view};

/// This many failed looks at the CI in a row end the wait.
const ERRORS: usize = 4;

/// Push the result branch, open a pull request with `gh`, and wait for its CI
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate pr --fix")]
pub struct Args {
    #[command(flatten)]
    offer: offer::Flags,
    /// The remote to push to. Left out, it is the base branch's, else origin
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// Give a red result to the root planner, go on with the run, and push again
    #[arg(long, conflicts_with_all = ["partial", "no_wait"])]
    fix: bool,
    /// How often --fix does that
    #[arg(long, value_name = "N", default_value_t = 3, requires = "fix")]
    max_fixes: u32,
    /// Do not wait for the CI
    #[arg(long)]
    no_wait: bool,
    /// The longest wait for the CI of one push
    #[arg(long, value_name = "DUR", default_value = "2h")]
    timeout: Span,
    /// The time between two looks at the CI. After six looks that find none, there is none
    #[arg(long, value_name = "DUR", default_value = "15s")]
    interval: Span,
}

/// Where the result goes.
struct Destination {
    github: GitHub,
    remote: String,
    /// `owner:branch`.
    head: String,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let offer = self.offer.offer(context)?;
        let (repo, config) = (&context.repo, &offer.state.config);
        ensure!(
            offer.result.tree != config.base.tree,
            "the result changes nothing, so it needs no pull request"
        );
        ensure!(
            !self.fix || config.settings.replan,
            "--fix needs a root planner, and this run has none (--no-replan)"
        );
        let (remote, url) = repo.remote(self.remote.as_deref(), &offer.into)?;
        let github = GitHub::find(repo).context("nothing was pushed")?;
        let owner = github::owner(&url).with_context(|| format!("the address of {remote} names no owner"))?;
        let head = format!("{owner}:{}", config.result_branch());
        if let Some(theirs) = repo.resolve(&format!("refs/remotes/{remote}/{}", offer.into))?
            && !repo.is_ancestor(&config.base.commit, &theirs.commit)?
        {
            let into = &offer.into;
            print::aside(format!(
                "warning: the run began from commits that {remote}/{into} lacks. They go with it."
            ));
        }
        Ok(self.deliver(context, offer, &Destination { github, remote, head }).unwrap_or_else(|error| {
            print::error(&error);
            print::aside(format!("`{}` goes on from here.", context.command("pr")));
            Exit::Stopped
        }))
    }

    fn deliver(&self, context: &RunContext, mut offer: Offer, to: &Destination) -> Result<Exit> {
        let branch = offer.state.config.result_branch();
        let mut fixes = 0;
        loop {
            let commit = offer.result.commit.clone();
            context.repo.push(&to.remote, &commit, &branch)?;
            print::aside(format!("Pushed {} to {branch} on {}.", commit.short(), to.remote));
            let pull = self.pull_request(context, &offer, to)?;
            print::result(&pull.url);
            if self.no_wait {
                return Ok(Exit::Done);
            }
            let jobs = self.wait_for_ci(&to.github, &commit)?;
            ci::tell(&commit, &jobs);
            let red = jobs.iter().filter(|job| job.is_red()).collect::<Vec<_>>();
            if to.github.has_conflicts(&pull)? {
                print::result("It conflicts with its base branch, so its CI may not have started.");
                return Ok(Exit::Failed);
            } else if red.is_empty() {
                return Ok(Exit::Done);
            } else if !self.fix {
                return Ok(Exit::Failed);
            } else if fixes == self.max_fixes {
                print::result("That was the last try that --max-fixes allows.");
                return Ok(Exit::Failed);
            }
            fixes += 1;
            print::aside(format!("Giving it to the root planner ({fixes} of {}).", self.max_fixes));
            context.request(&Request::Report(ci::report(&to.github, &commit, &red)))?;
            match resume::Args::detached(false).run(context)? {
                Exit::Done => offer = self.offer.offer(context)?,
                exit => return Ok(exit),
            }
            if offer.result.commit == commit {
                print::result(format!(
                    "The run changed nothing, so the CI stays red. `{}` says why.",
                    context.command("handoff _root")
                ));
                return Ok(Exit::Failed);
            }
        }
    }

    /// The pull request that is open, or else a new one.
    fn pull_request(&self, context: &RunContext, offer: &Offer, to: &Destination) -> Result<PullRequest> {
        if let Some(open) = to.github.open_pull_request(&to.head, &offer.into)? {
            print::aside("Its pull request is open already.");
            return Ok(open);
        }
        let first_line = offer.state.config.goal.trim().lines().next().unwrap_or_default();
        let title = text::one_line(first_line.trim_start_matches('#'), 100);
        let body = view::pull_request(&offer.state, context.folder.engine().is_some())?;
        let created = to.github.create_pull_request(&to.head, &offer.into, &title, &body, self.draft);
        created.context("the pull request could not be opened")
    }

    /// The jobs of a CI that has ended. Jobs appear one by one, so that takes two looks that agree.
    fn wait_for_ci(&self, github: &GitHub, commit: &Oid) -> Result<Vec<CiJob>> {
        let (since, mut errors, mut repeats, mut before) = (Instant::now(), 0, 0, None);
        loop {
            match ci::jobs(github, commit) {
                Ok(jobs) => {
                    let pending = jobs.iter().filter(|job| job.conclusion.is_none()).map(|job| &job.name);
                    let pending = pending.collect::<Vec<_>>();
                    (errors, repeats) = (0, if before.as_ref() == Some(&jobs) { repeats + 1 } else { 1 });
                    if pending.is_empty() && repeats >= if jobs.is_empty() { 6 } else { 2 } {
                        return Ok(jobs);
                    } else if repeats == 1 && jobs.is_empty() {
                        print::aside("Waiting for a CI to start.");
                    } else if repeats == 1 && !pending.is_empty() {
                        print::aside(text::one_line(
                            &format!("Waiting for {}.", text::list(&pending, 5)),
                            300,
                        ));
                    }
                    before = Some(jobs);
                }
                Err(error) if errors + 1 == ERRORS => {
                    return Err(error.context("the state of the CI is not known"));
                }
                Err(error) => {
                    errors += 1;
                    print::aside(format!("warning: {error:#}"));
                }
            }
            ensure!(
                since.elapsed() < self.timeout.0.unsigned_abs(),
                "the CI has not ended in {}",
                text::span(self.timeout.0)
            );
            std::thread::sleep(self.interval.0.unsigned_abs());
        }
    }
}
