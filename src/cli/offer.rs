//! What `merge` and `pr` share: which commit goes outward, to which branch, and whether it may.

use anyhow::{Context, Result, bail, ensure};

use super::context::RunContext;
use super::outgoing::task_of;
use super::print;
use crate::git::{Oid, Repo, Rev};
use crate::run::{ROOT, RunStatus, State};
use crate::view;

#[derive(clap::Args)]
pub struct Flags {
    /// The branch that is to get the result. Left out, it is the one that the run started from
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Take what has landed, although the run is not done
    #[arg(long)]
    partial: bool,
}

pub struct Offer {
    pub state: State,
    pub result: Rev,
    pub into: String,
}

/// The result, with whatever the person has done to its branch. Where the engine has yet to move that, it is the tip.
pub fn result(repo: &Repo, state: &State) -> Result<Rev> {
    let (config, tip, is_over) = (&state.config, &state.queue[ROOT].tip, state.tasks[ROOT].phase.is_over());
    let branch = config.result_branch();
    let Some(at) = repo.branch(&branch)?.filter(|at| at != tip) else { return Ok(tip.clone()) };
    let is_held = state.run.result_held.is_some();
    let is_replaced = (is_held || !is_over) && repo.resolve(&config.replaced_ref(&at.commit))?.is_some();
    if is_replaced || is_held && repo.is_ancestor(&at.commit, &tip.commit)? {
        return Ok(tip.clone());
    }
    ensure!(
        !is_held || repo.is_ancestor(&tip.commit, &at.commit)?,
        "{branch} has commits of yours, but lacks what landed while it was checked out; run `git rebase {}` on it",
        tip.commit.short()
    );
    Ok(at)
}

/// The latest commit of the result that the base branch has ever held.
pub fn once_held(repo: &Repo, state: &State, result: &Rev) -> Result<Option<Oid>> {
    let Some(name) = &state.config.base_branch else { return Ok(None) };
    repo.fork_point(&format!("refs/heads/{name}"), &result.commit)
}

impl Flags {
    pub fn offer(&self, context: &RunContext) -> Result<Offer> {
        context.take_edits()?;
        let state = context.folder.load()?;
        if let Some(why) = &state.run.bad_edit {
            print::aside(format!("warning: {why}"));
        }
        let (slug, branch) = (&state.config.slug, state.config.result_branch());
        let result = result(&context.repo, &state)?;
        let into = self.into.clone().or(state.config.base_branch.clone());
        let into = into.context("the run did not start from a branch; name one with --into")?;
        ensure!(into != branch, "{branch} is the result itself; name another branch with --into");
        if state.run.status != RunStatus::Done {
            let missing = view::missing(&state, context.folder.engine().is_some());
            let missing = format!("the run {slug} is not done:\n  {}", missing.join("\n  "));
            if result == state.config.base {
                bail!("{missing}\nNothing has landed, so there is nothing to take");
            }
            ensure!(self.partial, "{missing}\nTo take what has landed all the same, add --partial");
            print::aside(format!("warning: {missing}"));
        }
        Ok(Offer { state, result, into })
    }
}

impl Offer {
    /// Whether the person has changed the files that the run checked.
    pub fn is_edited(&self) -> bool {
        self.result.tree != self.state.queue[ROOT].tip.tree
    }

    /// Fails if the result would bring into the ref `target` a commit that the base branch once had, and has no more.
    pub fn refuse_dropped_commits(&self, context: &RunContext, target: &str) -> Result<()> {
        let (repo, config, result) = (&context.repo, &self.state.config, &self.result.commit);
        let local = config.base_branch.iter().map(|name| format!("refs/heads/{name}"));
        let theirs = repo.resolve(target)?;
        for name in local.clone().chain([target.to_owned()]) {
            let Some(now) = repo.resolve(&name)? else { continue };
            // A branch's log knows what it held. The base counts even where there is no log, unless the branch is
            // only behind a remote's.
            let logged = repo.fork_point(&name, result)?;
            let is_behind = logged.as_ref() == Some(&now.commit)
                && repo.is_under(&config.base.commit, &["refs/remotes".into()])?;
            let base = (local.clone().any(|it| it == name) && !is_behind)
                .then(|| repo.merge_base(&config.base.commit, result));
            for once in [base.and_then(Result::ok), logged].into_iter().flatten() {
                let has = |tip: &Rev| repo.is_ancestor(&once, &tip.commit);
                // Undoing a merge of the result drops nothing of the base.
                let is_own = repo
                    .commits(&once, [&config.base.commit])?
                    .iter()
                    .any(|it| task_of(&self.state, it).is_some());
                if !is_own && !has(&now)? && !theirs.as_ref().map_or(Ok(false), has)? {
                    let short = name.splitn(3, '/').last().unwrap_or_default();
                    let onto = if name.starts_with("refs/heads/") {
                        String::new()
                    } else {
                        format!(" --onto {short}")
                    };
                    bail!(
                        "the result is built on {}, which {short} no longer has, and would bring it back. `{}` replays \
                         the result on {short} as it is now",
                        once.short(),
                        context.command(&format!("sync{onto}"))
                    );
                }
            }
        }
        Ok(())
    }
}
