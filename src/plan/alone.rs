//! Judging a revision with no run at hand, as `validate` must.

use std::collections::{BTreeSet, HashSet};

use super::fault::Fault;
use super::read::Draft;
use super::review::{Context, Standing};
use super::types::{Plan, TaskSpec};

impl Draft {
    /// Whether it has no field that only a plan file needs, or one that only a revision can use.
    pub fn reads_as_revision(&self) -> bool {
        let Plan { goal, root_slug, drop, accept, answers, .. } = &self.plan;
        goal.is_none() && root_slug.is_none() || drop.len() + accept.len() + answers.len() > 0
    }

    /// The faults that it would have in any scope, and the names of the tasks that it takes to be there.
    pub fn review_alone(&self) -> (Vec<Fault>, Vec<&str>) {
        let Plan { tasks, drop, accept, answers, .. } = &self.plan;
        let stated: HashSet<_> = tasks.iter().map(|task| &task.name).collect();
        let named = tasks.iter().flat_map(|task| task.depends_on.iter().chain(&task.verifies));
        let assumed: BTreeSet<_> =
            named.chain(drop).chain(accept).filter(|it| !stated.contains(it)).collect();
        let stand_in = |name: &&String| TaskSpec { name: name.to_string(), ..TaskSpec::default() };
        let stand_ins: Vec<_> = assumed.iter().map(stand_in).collect();
        let context = Context {
            // In this standing a task can be waited for, dropped or accepted.
            existing: stand_ins.iter().map(|task| (task.name.as_str(), (task, Standing::Stranded))).collect(),
            questions: answers.iter().map(|answer| answer.id.as_str()).collect(),
            ..Context::default()
        };
        (self.review(&context), assumed.into_iter().map(String::as_str).collect())
    }
}
