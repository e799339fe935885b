//! The branches that `pr` proposes, and putting each on GitHub: its push, and its pull request.

use anyhow::{Context, Result, ensure};

use super::ci::CiJob;
use super::context::RunContext;
use super::github::{GitHub, PullRequest};
use super::offer::Offer;
use super::outgoing::{Outgoing, closed_by};
use super::print;
use super::stacks::{Stacks, TaskBranch};
use crate::git::{Oid, Repo, Rev};
use crate::handoff::fence;
use crate::run::{RunConfig, TaskId};
use crate::{text, view};

/// Only what stands between these in a description is ours to write again.
const MARKS: [&str; 2] = ["<!-- orchestrate -->", "<!-- /orchestrate -->"];

/// A branch that is to have a pull request.
pub struct Head {
    pub branch: String,
    pub commit: Oid,
    pub task: Option<TaskId>,
    /// The branch that it is stacked on.
    pub parent: Option<String>,
    /// What a reader should know of its stack.
    pub remarks: Vec<String>,
    title: String,
    body: String,
}

/// A head that is on GitHub, with the red jobs of its CI.
pub struct Published<'a> {
    pub head: &'a Head,
    pub pull: PullRequest,
    pub jobs: Vec<CiJob>,
}

/// Where the branches go.
pub struct Destination {
    pub github: GitHub,
    pub remote: String,
    /// Whose repository the remote is.
    pub owner: String,
    pub into: String,
    pub is_draft: bool,
}

impl Head {
    pub fn of_result(context: &RunContext, offer: &Offer, outgoing: &Outgoing) -> Result<Head> {
        let (config, tip) = (&offer.state.config, outgoing.prepare(&offer.result)?);
        let first_line = config.goal.trim().lines().next().unwrap_or_default();
        let body = view::pull_request(&offer.state, context.folder.engine().is_some())?;
        let edited =
            offer.is_edited().then(|| "It also has changes that were made by hand after the run.".into());
        Ok(Head {
            branch: config.result_branch(),
            task: None,
            parent: None,
            remarks: Vec::from_iter(edited),
            title: text::one_line(first_line.trim_start_matches('#'), 100),
            body: body + &closing_lines(&context.repo, &tip, &config.base.commit)?,
            commit: tip.commit,
        })
    }

    /// Makes the local branches too.
    pub fn of_tasks(repo: &Repo, offer: &Offer, outgoing: &Outgoing, stacks: &Stacks) -> Result<Vec<Head>> {
        let (config, mut heads) = (&offer.state.config, Vec::<Head>::new());
        for branch in &stacks.branches {
            let (tip, first) = (outgoing.prepare(&branch.tip)?, &branch.commits()[0]);
            let below = branch.parent.map_or(&config.base.commit, |parent| &heads[parent].commit);
            let messages =
                branch.commits().iter().map(|commit| fence(text::printable(&commit.message).trim()));
            let body = format!(
                "{}\n\nFrom the `orchestrate` run `{}`, whose coding agents wrote what has its trailers.\n{}",
                messages.take(10).collect::<Vec<_>>().join("\n\n"),
                config.slug,
                closing_lines(repo, &tip, below)?
            );
            put_branch(repo, config, branch.name(), Some(&tip.commit))?;
            heads.push(Head {
                branch: config.task_branch(branch.name()),
                commit: tip.commit,
                task: branch.task(),
                parent: branch.parent.map(|parent| heads[parent].branch.clone()),
                remarks: remarks(stacks, branch),
                title: text::one_line(first.subject(), 256),
                body,
            });
        }
        Ok(heads)
    }
}

fn remarks(stacks: &Stacks, branch: &TaskBranch) -> Vec<String> {
    let parent = branch.parent.map(|parent| &stacks.branches[parent]);
    let is_beside =
        |index: &usize| parent.is_some_and(|it| !it.holds.contains(index)) && branch.parent != Some(*index);
    let lists = [
        ("It is stacked on", Vec::from_iter(branch.parent)),
        ("It also holds", branch.holds.iter().copied().filter(is_beside).collect()),
        ("It applies and is green only with", branch.found.clone()),
    ];
    let sentence = |(words, indices): (&str, Vec<usize>)| {
        let names: Vec<_> =
            indices.iter().map(|&index| format!("`{}`", stacks.branches[index].name())).collect();
        (!names.is_empty()).then(|| format!("{words} {}.", text::list(&names, 20)))
    };
    lists.into_iter().filter_map(sentence).collect()
}

fn closing_lines(repo: &Repo, tip: &Rev, below: &Oid) -> Result<String> {
    let commits = repo.first_parents(&tip.commit, [below])?;
    Ok(commits.iter().flat_map(closed_by).map(|number| format!("\nCloses #{number}")).collect())
}

/// Moves a task's local branch, or with no commit deletes it. What it held stays under a ref.
pub fn put_branch(repo: &Repo, config: &RunConfig, name: &str, to: Option<&Oid>) -> Result<()> {
    let (branch, ours) = (config.task_branch(name), |it: &Oid| format!("{}/branches/{it}", config.refs()));
    let (full, at) = (format!("refs/heads/{branch}"), repo.branch(&branch)?.map(|at| at.commit));
    if at.as_ref() == to {
        return Ok(());
    }
    ensure!(
        at.map_or(Ok(true), |at| repo.resolve(&ours(&at)).map(|it| it.is_some()))?,
        "{branch} has commits of yours, and is made anew from the result. Cherry-pick them onto {}, and delete that branch",
        config.result_branch()
    );
    ensure!(
        repo.checkout_on(&full)?.is_none(),
        "{branch} must move, but is checked out; switch to another branch"
    );
    match to {
        Some(to) => repo.set_refs(&[(ours(to), to.clone()), (full, to.clone())]),
        None => repo.delete_refs(&[full]),
    }
}

/// The names of the tasks whose branches have ever been pushed.
pub fn pushed_tasks(repo: &Repo, config: &RunConfig) -> Result<Vec<String>> {
    let prefix = format!("{}/pushed/{}", config.refs(), config.task_branch(""));
    let name = |(name, _): (String, Oid)| Some(name.strip_prefix(&prefix)?.split_once('/')?.0.to_owned());
    let mut names: Vec<_> = repo.refs(&prefix)?.into_iter().filter_map(name).collect();
    names.dedup();
    Ok(names)
}

impl Destination {
    /// Pushes the head, and opens its pull request or brings that up to date. `None` if a task's has been closed.
    pub fn publish(
        &self,
        repo: &Repo,
        config: &RunConfig,
        head: &Head,
        base: &str,
    ) -> Result<Option<PullRequest>> {
        let label = format!("{}:{}", self.owner, head.branch);
        let known = match head.branch == config.result_branch() {
            true => self.github.pull_request(&[("base", base), ("head", &label), ("state", "open")])?,
            false => self.github.pull_request(&[("head", &label), ("state", "all")])?,
        };
        if let Some(closed) = known.as_ref().filter(|pull| !pull.is_open()) {
            print::aside(format!("{} is merged or closed, so {} is left as it is.", closed.url, head.branch));
            return Ok(None);
        }
        self.push(repo, config, head)?;
        let ours = format!("{}\n{}\n\n{}\n{}", MARKS[0], head.remarks.join(" "), head.body.trim(), MARKS[1]);
        let Some(open) = known else {
            let fields = [("head", &*label), ("base", base), ("title", &head.title), ("body", &ours)];
            let opened = self.github.open_pull_request(&fields, self.is_draft);
            return opened.map(Some).context("the pull request could not be opened");
        };
        print::aside("Its pull request is open already.");
        let old = open.body.as_deref().unwrap_or_default();
        let around =
            old.split_once(MARKS[0]).and_then(|(before, rest)| Some((before, rest.rsplit_once(MARKS[1])?.1)));
        let body = around.map(|(before, after)| format!("{before}{ours}{after}")).filter(|new| new != old);
        let base = open.base().is_some_and(|old| old != base).then_some(("base", base));
        let fields = Vec::from_iter(body.as_deref().map(|body| ("body", body)).into_iter().chain(base));
        self.github.edit_pull_request(&open, &fields).context("the pull request could not be updated")?;
        Ok(Some(open))
    }

    /// Closes the pull request of a task that is no longer in the result.
    pub fn withdraw(&self, branch: &str) -> Result<()> {
        let label = format!("{}:{branch}", self.owner);
        if let Some(open) = self.github.pull_request(&[("head", &label), ("state", "open")])? {
            self.github.edit_pull_request(&open, &[("state", "closed")])?;
            print::aside(format!("Closed {}, since the result no longer has that change.", open.url));
        }
        Ok(())
    }

    /// The lease is on a commit that the run pushed, or that its result once held, so nobody else's is overwritten.
    fn push(&self, repo: &Repo, config: &RunConfig, Head { branch, commit, .. }: &Head) -> Result<()> {
        let (remote, theirs) = (&self.remote, repo.remote_branch(&self.remote, branch)?);
        let ours = ["pushed", "replaced"].map(|kind| format!("{}/{kind}", config.refs()));
        if let Some(theirs) = &theirs {
            let is_known = repo.resolve(theirs.as_str())?.is_some();
            ensure!(
                is_known && (repo.is_ancestor(theirs, commit)? || repo.is_under(theirs, &ours)?),
                "{branch} could not be pushed: on {remote} it has someone else's commit {}. Cherry-pick that onto {}, \
                 and take it off {remote}",
                theirs.short(),
                config.result_branch()
            );
        }
        repo.set_ref(&format!("{}/{branch}/{commit}", ours[0]), commit)?;
        if theirs.as_ref() != Some(commit) {
            repo.push(remote, commit, branch, theirs.as_ref())?;
            print::aside(format!("Pushed {} to {branch} on {remote}.", commit.short()));
        }
        Ok(())
    }
}
