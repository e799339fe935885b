//! `orchestrate sync`.

use anyhow::{Context, Result, ensure};

use super::context::RunContext;
use super::exit::Exit;
use super::rewind::{self, Alteration};
use super::{offer, print, resume};
use crate::run::RunStatus;

/// Replay the result on the base branch as it is now. A conflict or a red check goes back to its task
#[derive(clap::Args)]
#[command(after_help = "Example:\n  git pull && orchestrate sync")]
pub struct Args {
    /// The branch or commit to replay it on. Left out, it is the branch that the run started from
    #[arg(long, value_name = "REF")]
    onto: Option<String>,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (repo, state) = (&context.repo, context.folder.load()?);
        ensure!(context.folder.engine().is_none(), "the run is live; `{}` it first", context.command("stop"));
        let name = self.onto.as_ref().or(state.config.base_branch.as_ref());
        let name = name.context("the run did not start from a branch; name one with --onto")?;
        let base = repo.branch(name)?.or(repo.resolve(name)?);
        let base = base.with_context(|| format!("this repository has no branch or commit `{name}`"))?;
        let result = offer::result(repo, &state)?;
        let merged =
            offer::once_held(repo, &state, &result)?.map(|held| repo.is_ancestor(&held, &base.commit));
        if base == state.config.base && merged.transpose()?.unwrap_or(true) {
            print::aside(format!("The run is on {name} already."));
        } else if state.run.status == RunStatus::Done
            && repo.are_related(&base.commit, &result.commit)?
            && repo.has_taken(&base, &result.commit)?
        {
            print::result(format!("{name} has the result already."));
            return Ok(Exit::Done);
        } else {
            let what = format!(
                "the base moved from {} to {}",
                state.config.base.commit.short(),
                base.commit.short()
            );
            rewind::request(context, Alteration { base: Some(base), what, ..Alteration::default() })?;
        }
        resume::Args::detached(false).run(context)
    }
}
