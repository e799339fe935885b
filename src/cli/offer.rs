//! What `merge` and `pr` share: which commit goes outward, to which branch, and whether it may.

use anyhow::{Context, Result, bail, ensure};

use super::context::RunContext;
use super::print;
use crate::git::Rev;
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
    /// The journal's word counts, and not the branch's, because this is the commit that was checked.
    pub result: Rev,
    pub into: String,
}

/// The commit that is the run's result.
pub fn result(_: &RunContext, state: &State) -> Result<Rev> {
    Ok(state.queue[ROOT].tip.clone())
}

impl Flags {
    pub fn offer(&self, context: &RunContext) -> Result<Offer> {
        let state = context.folder.load()?;
        let (slug, branch) = (&state.config.slug, state.config.result_branch());
        let result = result(context, &state)?;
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
        if let Some(at) = context.repo.branch(&branch)?
            && !context.repo.is_ancestor(&at.commit, &result.commit)?
        {
            let ours = result.commit.short();
            print::aside(format!(
                "warning: {branch} has commits that are not the run's. Only {ours} is taken."
            ));
        }
        Ok(Offer { state, result, into })
    }
}
