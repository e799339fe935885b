//! `orchestrate diff`.

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::outgoing::task_of;
use super::{offer, print};
use crate::run::{ROOT, State, TaskId, Worker};
use crate::view;

/// Show the result's change, or one task's, through git's pager
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate diff api/routes --stat")]
pub struct Args {
    /// The task's path. Left out, it is the whole result
    task: Option<String>,
    /// Only list the files, with how much each has changed
    #[arg(long)]
    stat: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let (state, id) = context.task(self.task.as_deref().unwrap_or_default())?;
        match range(context, &state, id)? {
            Some(range) => context.repo.show_diff(&range, self.stat)?,
            None if id == ROOT => print::aside("Nothing has landed."),
            None => {
                print::aside(format!("{} has changed nothing ({}).", state.tree.name(id), state.status(id)))
            }
        }
        Ok(Exit::Done)
    }
}

/// A landed task's commit, or the work so far of any other.
fn range(context: &RunContext, state: &State, id: TaskId) -> Result<Option<String>> {
    let task = &state.tasks[id];
    let (from, work) = match task.phase.commit() {
        _ if id == ROOT => (Some(&state.config.base.commit), Some(offer::result(&context.repo, state)?)),
        Some(commit) => {
            let is_own = !view::own_patches(&context.repo, state, &[id], 0)?.is_empty();
            // The person may have amended it on the branch.
            let result = offer::result(&context.repo, state)?;
            let now = context.repo.commits(&result.commit, [&state.queue[ROOT].tip.commit])?;
            let amended = now.iter().find(|it| task_of(state, it) == Some(state.tree.name(id)));
            let commit = amended.map_or(commit, |it| &it.rev.commit);
            return Ok(is_own.then(|| format!("{commit}^..{commit}")));
        }
        None => match task.worker() {
            Some(Worker { relanding: Some(it), .. }) => (Some(&it.from), Some(it.commit.clone())),
            Some(worker) => (worker.from.as_ref(), worker.work.clone()),
            None => (Some(&state.tip_above(id).commit), state.queue.get(id).map(|scope| scope.tip.clone())),
        },
    };
    Ok(from
        .zip(work)
        .filter(|(from, work)| **from != work.commit)
        .map(|(from, to)| format!("{from}...{}", to.commit)))
}
