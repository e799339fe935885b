//! What `pr --fix` takes back to the run: red CI and review comments, each to the task that owns it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::ci::{self, CiJob};
use super::context::RunContext;
use super::github::GitHub;
use super::print;
use super::publish::Published;
use super::reviews::{Reviews, Thread};
use super::rewind::{self, Alteration};
use crate::run::{ROOT, Request, State, TaskId};
use crate::view;

pub struct Feedback<'a> {
    context: &'a RunContext,
    state: &'a State,
    reviews: Reviews<'a>,
    /// By owner. What belongs to no one task is the root planner's.
    reports: BTreeMap<TaskId, Vec<String>>,
    threads: Vec<(TaskId, Thread)>,
}

impl<'a> Feedback<'a> {
    pub fn gather(
        context: &'a RunContext,
        state: &'a State,
        github: &'a GitHub,
        all: &[Published],
    ) -> Result<Self> {
        let (mut reviews, mut threads) = (Reviews::new(context, github), Vec::new());
        let mut reports = BTreeMap::<_, Vec<_>>::new();
        for Published { head, pull, jobs } in all {
            let task = head.task.unwrap_or(ROOT);
            // What is red below it in the stack is most likely red here for that reason.
            let below = all.iter().find(|it| Some(&it.head.branch) == head.parent.as_ref());
            let is_own =
                |job: &&CiJob| below.is_none_or(|it| it.jobs.iter().all(|other| other.name != job.name));
            let red: Vec<_> = jobs.iter().filter(is_own).collect();
            if !red.is_empty() {
                reports.entry(task).or_default().push(ci::report(github, &head.commit, &red));
            }
            let owners = owners(context, state, task)?;
            for thread in reviews.read(pull)? {
                let owner = thread.path.as_ref().and_then(|path| owners.get(path)).copied().unwrap_or(task);
                reports.entry(owner).or_default().push(thread.report());
                threads.push((owner, thread));
            }
        }
        Ok(Self { context, state, reviews, reports, threads })
    }

    /// Without a root planner, nobody can take what is no one task's. Says whether there was any.
    pub fn leave_out_unowned(&mut self) -> bool {
        let is_unowned = !self.state.settings().replan && self.reports.remove(&ROOT).is_some();
        if is_unowned {
            print::result(
                "Some of that is no one task's, and needs a root planner. This run has none (--no-replan).",
            );
            self.threads.retain(|(owner, _)| *owner != ROOT);
        }
        is_unowned
    }

    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    pub fn names(&self) -> String {
        self.state.tree.names(&Vec::from_iter(self.reports.keys().copied()))
    }

    pub fn hand_over(mut self) -> Result<()> {
        let for_planner = self.reports.remove(&ROOT);
        if self.is_empty() {
            rewind::carry_commits(self.context)?;
        } else {
            let objection = |(&id, reports): (&TaskId, &Vec<String>)| {
                let reports = reports.join("\n\n");
                (
                    id,
                    format!(
                        "its pull request needs more work.\n\n{reports}\nYour handoff is for the whole task"
                    ),
                )
            };
            let objections = self.reports.iter().map(objection).collect();
            let what = format!("{} changed for a review or the CI", self.names());
            rewind::request(self.context, Alteration { objections, what, ..Alteration::default() })?;
        }
        for_planner
            .map(|reports| self.context.request(&Request::Report(reports.join("\n\n"))))
            .transpose()?;
        self.reviews.note_given(self.threads.iter().map(|(_, thread)| thread))
    }
}

/// For each file, the worker that changed it last, among those below `scope`.
fn owners(context: &RunContext, state: &State, scope: TaskId) -> Result<BTreeMap<String, TaskId>> {
    let mut workers = state.tree.descendants(scope);
    workers.retain(|&id| state.tasks[id].worker().is_some() && state.is_in_result(id));
    let mut patches = Vec::from_iter(view::own_patches(&context.repo, state, &workers, 0)?);
    patches.sort_by_key(|(id, _)| state.tasks[*id].moved);
    Ok(patches
        .into_iter()
        .flat_map(|(id, patch)| patch.files.into_iter().map(move |file| (file.path, id)))
        .collect())
}
