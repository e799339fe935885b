//! `orchestrate merge`.

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use super::offer::{self, Offer};
use super::trial::Trial;
use super::{merge_checks, print};
use crate::git::{Merge, Rev};
use crate::text;

/// Bring the result into the base branch. If that has moved, the merged commit is checked first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate wait && orchestrate merge")]
pub struct Args {
    #[command(flatten)]
    offer: offer::Flags,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let repo = &context.repo;
        let trial =
            Trial::hold(&context.folder)?.context("another `orchestrate merge` of this run is at work")?;
        let Offer { state, result, into } = self.offer.offer(context)?;
        let branch = state.config.result_branch();
        let from = repo
            .branch(&into)?
            .with_context(|| format!("there is no local branch `{into}`; name one with --into"))?;
        if repo.has_taken(&from, &result.commit)? {
            print::result(format!("{into} has the result already."));
            return Ok(Exit::Done);
        }
        if repo.is_ancestor(&from.commit, &result.commit)? {
            repo.advance(&into, &from.commit, &result.commit)?;
            return Ok(merged(context, &into, &result, "a fast-forward"));
        }
        let goal = text::one_line(&state.config.goal, 2_000);
        let message =
            format!("Merge {branch} into {into}\n\n{goal}\n\nOrchestrate-Run: {}", state.config.slug);
        let to = match repo.merge(&from, &result.commit, &message, true)? {
            Merge::Clean(to) => to,
            Merge::Conflict(paths) => {
                let (paths, commit) = (text::list(&paths, 10), result.commit.short());
                print::result(format!(
                    "Not merged: {into} has moved, and conflicts with the result in {paths}."
                ));
                print::result(format!("To resolve that yourself, run `git merge {commit}` on {into}."));
                return Ok(Exit::Failed);
            }
        };
        // Checks can take long, so what would stop the merge anyway is found first.
        repo.clear_way(&into, &from.commit, &to.commit)?;
        let checks = merge_checks::required(&state);
        if !checks.is_empty() {
            print::aside(format!("{into} has moved. Checking the merged commit: {}", text::list(&checks, 3)));
            match merge_checks::check(context, &state, &trial, [&from.commit, &to.commit])? {
                Exit::Done => {}
                exit => {
                    print::result(format!(
                        "Not merged: {into} is as it was. The merged commit is {}.",
                        to.commit.short()
                    ));
                    return Ok(exit);
                }
            }
        }
        repo.advance(&into, &from.commit, &to.commit)?;
        let how = if checks.is_empty() {
            "a merge, with no check to run"
        } else {
            "a merge that passed the checks"
        };
        Ok(merged(context, &into, &to, how))
    }
}

fn merged(context: &RunContext, into: &str, to: &Rev, how: &str) -> Exit {
    print::result(format!("Merged: {into} is at {} ({how}).", to.commit.short()));
    print::aside(format!("`{}` frees what the run no longer needs.", context.command("clean")));
    Exit::Done
}
