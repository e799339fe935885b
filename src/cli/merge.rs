//! `orchestrate merge`.

use anyhow::{Context, Result};

use super::context::RunContext;
use super::exit::Exit;
use super::merge_checks::Checker;
use super::offer;
use super::outgoing::Outgoing;
use super::print;
use super::trial::Trial;
use crate::git::{Merge, Rev};
use crate::text;

/// Bring the result into the base branch. What the run has not checked is checked first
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
            Trial::hold(&context.folder)?.context("another `merge` or `pr` of this run is at work")?;
        let offer = self.offer.offer(context)?;
        let (state, into, branch) = (&offer.state, &offer.into, offer.state.config.result_branch());
        let from = repo
            .branch(into)?
            .with_context(|| format!("there is no local branch `{into}`; name one with --into"))?;
        if repo.has_taken(&from, &offer.result.commit)? {
            print::result(format!("{into} has the result already."));
            return Ok(Exit::Done);
        }
        offer.refuse_dropped_commits(context, &format!("refs/heads/{into}"))?;
        let outgoing = Outgoing::new(repo, state, &offer.result, Some(&from.commit))?;
        let result = outgoing.prepare(&offer.result)?;
        let has_moved = !repo.is_ancestor(&from.commit, &result.commit)?;
        let goal = text::one_line(&state.config.goal, 2_000);
        let signoff =
            state.settings().commits.signoff.iter().map(|person| format!("\nSigned-off-by: {person}"));
        let trailers = format!("Orchestrate-Run: {}{}", state.config.slug, String::from_iter(signoff));
        let message = format!("Merge {branch} into {into}\n\n{goal}\n\n{trailers}");
        let to = match has_moved.then(|| repo.merge(&from, &result.commit, &message, true)).transpose()? {
            None => result,
            Some(Merge::Clean(to)) => outgoing.prepare_merge(&to)?,
            Some(Merge::Conflict(paths)) => {
                let (paths, commit) = (text::list(&paths, 10), result.commit.short());
                print::result(format!(
                    "Not merged: {into} has moved, and conflicts with the result in {paths}."
                ));
                let sync = context.command("sync");
                print::result(format!(
                    "`{sync}` has the tasks resolve that. Or run `git merge {commit}` on {into}."
                ));
                return Ok(Exit::Failed);
            }
        };
        let (checker, is_new) = (Checker { context, state, trial: &trial }, has_moved || offer.is_edited());
        if is_new {
            // Checks can take long, so what would stop the merge anyway is found first.
            repo.clear_way(into, &from.commit, &to.commit)?;
            let what = if has_moved {
                format!("the merge, since {into} has moved")
            } else {
                "the result with your commits".into()
            };
            if let Some(fault) = checker.fault(&what, &from, &offer.result, &to)? {
                fault.tell();
                print::result(format!(
                    "Not merged: {into} is as it was. The merged commit is {}.",
                    to.commit.short()
                ));
                return Ok(Exit::Failed);
            }
        }
        repo.advance(into, &from.commit, &to.commit)?;
        let proof = match checker.commands().is_empty() {
            _ if !is_new => "",
            true => ", with no check to run",
            false => " that passed the checks",
        };
        Ok(merged(
            context,
            into,
            &to,
            &format!("{}{proof}", if has_moved { "a merge" } else { "a fast-forward" }),
        ))
    }
}

fn merged(context: &RunContext, into: &str, to: &Rev, how: &str) -> Exit {
    print::result(format!("Merged: {into} is at {} ({how}).", to.commit.short()));
    print::aside(format!("`{}` frees what the run no longer needs.", context.command("clean")));
    Exit::Done
}
