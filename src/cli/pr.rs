//! `orchestrate pr`.

use anyhow::{Context, Result, ensure};

use super::ci::{self, CiJob};
use super::context::RunContext;
use super::exit::Exit;
use super::feedback::Feedback;
use super::github::{self, GitHub};
use super::merge_checks::Checker;
use super::offer::{self, Offer};
use super::outgoing::Outgoing;
use super::publish::{self, Destination, Head, Published};
use super::stacks::Stacks;
use super::trial::Trial;
use super::{print, resume, rewind};
use crate::git::{Merge, Rev};
use crate::plan::Globs;
use crate::run::{Phase, ROOT, RunStatus};
use crate::settings::Span;

/// Open a pull request for the result, or one for each task, and wait for the CI. Run again, it updates them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate pr --each --fix")]
pub struct Args {
    #[command(flatten)]
    offer: offer::Flags,
    /// The remote to push to. Left out, it is the base branch's, else origin
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// One for each task of the root's plan, stacked on those that it needs
    #[arg(long)]
    each: bool,
    /// Only make and check the branches, with no remote and no `gh`
    #[arg(long, conflicts_with = "fix")]
    dry_run: bool,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// Give review comments and a red CI to the tasks that own them, go on with the run, and push again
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

/// What is ready to go out.
#[derive(Default)]
struct Prepared {
    heads: Vec<Head>,
    /// The branches of tasks that the result no longer has.
    gone: Vec<String>,
    /// A check is red, so something has no head.
    is_short: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let repo = &context.repo;
        // An earlier `--fix` may have been cut short.
        if self.fix && rewind::is_unfinished(context)? {
            match resume::Args::detached(false).run(context)? {
                Exit::Done => {}
                exit => return Ok(exit),
            }
        }
        let offer = self.offer.offer(context)?;
        let (config, into) = (&offer.state.config, offer.into.clone());
        let has_pushed_tasks = !publish::pushed_tasks(repo, config)?.is_empty();
        ensure!(
            offer.result.tree != config.base.tree || has_pushed_tasks,
            "the result changes nothing, so it needs no pull request"
        );
        let this = Self { each: self.each || has_pushed_tasks, ..self };
        let remote = repo.remote(this.remote.as_deref(), &into);
        if this.dry_run {
            let prepared =
                this.prepare(context, &offer, remote.ok().as_ref().map(|(name, _)| name.as_str()))?;
            for Head { branch, commit, remarks, .. } in &prepared.heads {
                print::result(format!(
                    "{branch} would be pushed as {}. {}",
                    commit.short(),
                    remarks.join(" ")
                ));
            }
            return Ok(if prepared.is_short { Exit::Failed } else { Exit::Done });
        }
        let (remote, url) = remote?;
        let github = GitHub::find(repo).context("nothing was pushed")?;
        let owner = github::owner(&url)
            .with_context(|| format!("the address of {remote} names no owner"))?
            .to_owned();
        let known = repo.resolve(&format!("refs/remotes/{remote}/{into}"))?.map(|known| known.commit);
        let now = repo.remote_branch(&remote, &into)?;
        if now.is_some() && now != known && !repo.fetch(&remote, &into) {
            print::aside(format!("warning: {into} could not be fetched from {remote}."));
        }
        let prepared = this.prepare(context, &offer, Some(&remote))?;
        let to = Destination { github, remote, owner, into, is_draft: this.draft };
        Ok(this.deliver(context, offer, prepared, &to).unwrap_or_else(|error| {
            print::error(&error);
            print::aside(format!("`{}` goes on from here.", context.command("pr")));
            Exit::Stopped
        }))
    }

    /// The commit of the branch that is to get the result: the remote's, where that is known.
    fn target(context: &RunContext, offer: &Offer, remote: Option<&str>) -> Result<Option<Rev>> {
        let (repo, into) = (&context.repo, &offer.into);
        let tracking = remote.map(|remote| format!("refs/remotes/{remote}/{into}"));
        let theirs = tracking.as_deref().map(|name| repo.resolve(name)).transpose()?.flatten();
        let name = tracking.filter(|_| theirs.is_some()).unwrap_or(format!("refs/heads/{into}"));
        offer.refuse_dropped_commits(context, &name)?;
        if let Some(theirs) = &theirs
            && !repo.is_ancestor(&offer.state.config.base.commit, &theirs.commit)?
        {
            print::aside(format!(
                "warning: the run began from commits that the remote's {into} lacks. They go with it."
            ));
        }
        repo.resolve(&name)
    }

    fn prepare(&self, context: &RunContext, offer: &Offer, remote: Option<&str>) -> Result<Prepared> {
        let (repo, state, config) = (&context.repo, &offer.state, &offer.state.config);
        let trial =
            Trial::hold(&context.folder)?.context("another `merge` or `pr` of this run is at work")?;
        let (checker, target) =
            (Checker { context, state, trial: &trial }, Self::target(context, offer, remote)?);
        let has = target.as_ref().map(|target| &target.commit);
        let outgoing = Outgoing::new(repo, state, &offer.result, has)?;
        if !self.each {
            if offer.is_edited() {
                let branch = target.as_ref().unwrap_or(&config.base);
                let (branch, merged) =
                    match repo.merge(branch, &offer.result.commit, "Try the result", true)? {
                        Merge::Clean(merged) => (branch, merged),
                        Merge::Conflict(_) => (&config.base, offer.result.clone()),
                    };
                if let Some(fault) =
                    checker.fault("the result with your commits", branch, &offer.result, &merged)?
                {
                    fault.tell();
                    return Ok(Prepared { is_short: true, ..Prepared::default() });
                }
            }
            return Ok(Prepared {
                heads: vec![Head::of_result(context, offer, &outgoing)?],
                ..Prepared::default()
            });
        }
        let shared = Globs::new(offer.state.plans.shared_paths(ROOT, &offer.state.tree));
        let repo = &repo.sharing(move |path| shared.matches(path));
        let stacks = Stacks::build(repo, offer, has, &checker)?;
        let heads = Head::of_tasks(repo, offer, &outgoing, &stacks)?;
        for (name, why) in &stacks.left_out {
            print::result(format!("{name} gets no pull request, alone or on any other: {why}"));
        }
        // Until the run is done, a task may be on its way back into the result.
        let is_gone = |name: &String| {
            let is_dropped =
                state.tree.child(ROOT, name).is_some_and(|id| state.tasks[id].phase == Phase::Dropped);
            (is_dropped || state.run.status == RunStatus::Done)
                && stacks.branches.iter().all(|branch| branch.name() != name)
                && stacks.left_out.iter().all(|(other, _)| other != name)
        };
        let prefix = format!("refs/heads/{}", config.task_branch(""));
        for name in
            repo.refs(&prefix)?.into_iter().map(|(name, _)| name[prefix.len()..].to_owned()).filter(is_gone)
        {
            publish::put_branch(repo, config, &name, None)?;
        }
        let gone = publish::pushed_tasks(repo, config)?
            .into_iter()
            .filter(is_gone)
            .map(|name| config.task_branch(&name));
        Ok(Prepared { heads, gone: gone.collect(), is_short: !stacks.left_out.is_empty() })
    }

    fn deliver(
        &self,
        context: &RunContext,
        mut offer: Offer,
        mut prepared: Prepared,
        to: &Destination,
    ) -> Result<Exit> {
        for fixes in 0.. {
            let mut all = publish(context, &offer, &prepared, to)?;
            let is_green = self.no_wait || self.judge(context, &mut all, &to.github)?;
            let exit = if is_green && !prepared.is_short { Exit::Done } else { Exit::Failed };
            if !self.fix {
                return Ok(exit);
            }
            let mut feedback = Feedback::gather(context, &offer.state, &to.github, &all)?;
            let exit = if feedback.leave_out_unowned() { Exit::Failed } else { exit };
            if feedback.is_empty() {
                return Ok(exit);
            } else if fixes == self.max_fixes {
                print::result("That was the last try that --max-fixes allows.");
                break;
            }
            print::aside(format!("Giving it to {} ({} of {}).", feedback.names(), fixes + 1, self.max_fixes));
            feedback.hand_over()?;
            let before = offer.result.tree;
            match resume::Args::detached(false).run(context)? {
                Exit::Done => offer = self.offer.offer(context)?,
                exit => return Ok(exit),
            }
            if offer.result.tree == before {
                print::result(format!(
                    "The run changed nothing. `{}` has the handoffs that say why.",
                    context.command("report")
                ));
                break;
            }
            prepared = self.prepare(context, &offer, Some(&to.remote))?;
        }
        Ok(Exit::Failed)
    }

    /// Waits for the CI of each, and says whether all are fit to merge.
    fn judge(&self, context: &RunContext, all: &mut [Published], github: &GitHub) -> Result<bool> {
        let commits: Vec<_> = all.iter().map(|it| &it.head.commit).collect();
        let (ended, mut is_green) = (ci::wait(github, &commits, self.timeout.0, self.interval.0)?, true);
        for (it, jobs) in all.iter_mut().zip(ended) {
            ci::tell(&it.head.branch, &jobs);
            it.jobs = jobs.into_iter().filter(CiJob::is_red).collect();
            is_green &= it.jobs.is_empty();
            if github.has_conflicts(&it.pull)? {
                let sync = context.command("sync");
                print::result(format!(
                    "It conflicts with its base, so its CI may not have started. Pull, and run `{sync}`."
                ));
                is_green = false;
            }
        }
        Ok(is_green)
    }
}

fn publish<'a>(
    context: &RunContext,
    offer: &Offer,
    prepared: &'a Prepared,
    to: &Destination,
) -> Result<Vec<Published<'a>>> {
    let mut all = Vec::<Published>::new();
    for head in &prepared.heads {
        // A fork's branch cannot be a pull request's base, and one whose own is closed need not be.
        let can_stack = |parent: &&String| {
            to.github.is_owned_by(&to.owner) && all.iter().any(|it| it.head.branch == **parent)
        };
        let base = head.parent.as_ref().filter(can_stack).unwrap_or(&to.into);
        if let Some(pull) = to.publish(&context.repo, &offer.state.config, head, base)? {
            print::result(if head.branch == offer.state.config.result_branch() {
                pull.url.clone()
            } else {
                format!("{} {} {}", pull.url, head.branch, head.remarks.join(" "))
            });
            all.push(Published { head, pull, jobs: Vec::new() });
        }
    }
    prepared.gone.iter().try_for_each(|branch| to.withdraw(branch))?;
    Ok(all)
}
