//! The tree of tasks: what is in the result, what is not, and where that work is.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::moment::{Few, LISTED, Moment};
use crate::job::Role;
use crate::run::{Phase, ROOT, Retry, State, TaskId, TaskStatus};
use crate::text;
use crate::view::score::{Score, all_planned};
use crate::view::why::why;

const MOST_REMOVALS: usize = 2_000;

#[derive(Serialize)]
pub struct Tasks {
    /// In the order of the tree. Where there are too many, those that landed are the first to be left out.
    pub shown: Vec<TaskItem>,
    more: usize,
    #[serde(flatten)]
    pub score: Score,
    changed: Few<Changed>,
    removals: Few<DeclaredRemoval>,
}

#[derive(Serialize)]
struct DeclaredRemoval {
    line: String,
    by: String,
}

#[derive(Serialize)]
pub struct TaskItem {
    pub id: TaskId,
    path: String,
    name: String,
    depth: usize,
    role: String,
    plans: bool,
    goal: String,
    /// In rounds mode, its phase and round.
    round: Option<(u32, u32)>,
    status: TaskStatus,
    in_result: bool,
    why: String,
    attempts: u32,
    commit: Option<String>,
    verdict: Option<String>,
    measured: Vec<String>,
    /// The ref that keeps work which is not in the result.
    work: Option<String>,
    began: Option<String>,
    ended: Option<String>,
    took: Option<String>,
    usd: Option<String>,
}

/// A test that existed on the base, or a protected file, which the result changes.
#[derive(Serialize)]
struct Changed {
    path: String,
    kind: &'static str,
    by: String,
}

/// For each worker that changed something and is not in the result, the ref that keeps its latest work.
pub fn unlanded_work(state: &State) -> BTreeMap<TaskId, String> {
    let jobs = state.jobs.values().filter(|job| {
        let work = job.end.as_ref().and_then(|end| end.work.as_ref());
        work.is_some_and(|work| *work != job.rev.commit)
            && state.tree.role(job.task) == Role::Worker
            && !state.is_in_result(job.task)
    });
    jobs.map(|job| (job.task, state.config.work_ref(&job.name))).collect()
}

impl Moment<'_> {
    pub(super) fn tasks(&self) -> Tasks {
        let state = self.state;
        let all = all_planned(state);
        let (chosen, mut work) = (self.choose(&all), unlanded_work(state));
        let shown = all.iter().filter(|id| chosen.contains(id)).map(|&id| self.row(id, work.remove(&id)));
        Tasks {
            shown: shown.collect(),
            more: all.len() - chosen.len(),
            score: Score::of(state),
            changed: self.changed(&all),
            removals: Few::of(state.removals(ROOT), MOST_REMOVALS, |(id, removal)| DeclaredRemoval {
                line: text::one_line(&removal.to_string(), 600),
                by: state.tree.name(id).into(),
            }),
        }
    }

    /// The tasks that matter most, each with the planners above it.
    fn choose(&self, all: &[TaskId]) -> BTreeSet<TaskId> {
        let mut ranked = all.to_vec();
        ranked.sort_by_cached_key(|&id| match self.state.tasks[id].phase {
            Phase::Failed | Phase::Blocked | Phase::Unjudged { .. } | Phase::Asking { .. } => 0,
            Phase::Dropped => 2,
            Phase::Pending => 3,
            Phase::Landed { .. } => 4,
            _ => 1,
        });
        let mut chosen = BTreeSet::new();
        for id in ranked {
            if chosen.len() >= LISTED {
                break;
            }
            chosen.extend(self.state.tree.lineage(id).filter(|&id| id != ROOT));
        }
        chosen
    }

    fn row(&self, id: TaskId, work: Option<String>) -> TaskItem {
        let (state, task, spec) = (self.state, &self.state.tasks[id], self.state.tree.spec(id));
        let in_result = state.is_in_result(id);
        TaskItem {
            id,
            path: state.tree[id].path.clone(),
            name: spec.name.clone(),
            depth: state.tree.depth(id),
            role: self.state.title(id),
            plans: state.tree.role(id).plans(),
            goal: spec.scoped_goal.clone(),
            round: task.worker().and_then(|worker| worker.round),
            status: state.status(id),
            in_result,
            why: self.remark(id, in_result),
            attempts: task.used(Retry::Attempt),
            commit: task.phase.commit().map(|commit| commit.short().into()),
            verdict: state.verdict(id).map(|verdict| verdict.to_string()),
            measured: task.evidence().map(|it| it.measured.clone()).unwrap_or_default(),
            work,
            began: task.began.map(|at| self.time(at)),
            ended: task.ended.map(|at| self.time(at)),
            took: task.began.map(|began| text::span(task.ended.unwrap_or(self.until).duration_since(began))),
            usd: text::dollars(state.budget.spent(id)),
        }
    }

    /// What the task's status leaves unsaid.
    fn remark(&self, id: TaskId, in_result: bool) -> String {
        let (state, task) = (self.state, &self.state.tasks[id]);
        let is_accepted = |id: &TaskId| state.tasks[*id].is_accepted();
        match task.phase {
            Phase::Landed { .. } if !in_result => {
                format!(
                    "it landed in `{}`, which is not in the result as a whole",
                    state.tree.name(state.tree[id].parent)
                )
            }
            Phase::Landed { .. } if is_accepted(&id) => {
                "accepted as it was, without its unfinished tasks".into()
            }
            Phase::Landed { .. } if state.tree.spec(id).read_only => "it only reports".into(),
            Phase::Landed { .. } if task.evidence().is_some_and(|it| it.no_change) => {
                "its handoff says that no change was needed".into()
            }
            Phase::Dropped => {
                let accepted = state.tree.lineage(id).skip(1).find(is_accepted);
                let how = accepted
                    .map(|scope| format!("dropped when `{}` was accepted as it was", state.tree.name(scope)));
                let last = task
                    .rejection
                    .as_ref()
                    .map(|rejection| format!("before it was dropped, {}", rejection.reason));
                how.into_iter().chain(last).collect::<Vec<_>>().join("; ")
            }
            _ => why(state, id),
        }
    }

    fn changed(&self, all: &[TaskId]) -> Few<Changed> {
        let state = self.state;
        // A scope that landed early has changed the result, although it is still open.
        let has_reached = |id| {
            let offered = |id| state.queue.get(id).is_some_and(|scope| scope.offered.is_some());
            state.tree.lineage(id).all(|id| id == ROOT || state.tasks[id].phase.is_landed() || offered(id))
        };
        let mut files = BTreeMap::<_, Vec<TaskId>>::new();
        for &id in all.iter().filter(|&&id| has_reached(id)) {
            let Some(evidence) = state.tasks[id].evidence() else { continue };
            let protected = evidence.changed_protected.iter().map(|path| ("protected file", path.as_str()));
            let tests = evidence.changed_tests.iter().filter_map(|test| test.split_once(' '));
            let tests = tests.map(|(how, path)| match how {
                "deleted" => ("deleted test", path),
                "moved" => ("moved test", path),
                _ => ("modified test", path),
            });
            let left_out = state.tasks[id].worker().into_iter().flat_map(|worker| &worker.left_out);
            let left_out =
                left_out.map(|path| ("ignored file (referred to, but not in the result)", path.as_str()));
            for (kind, path) in protected.chain(tests).chain(left_out) {
                let by = files.entry((kind, path)).or_default();
                // A planner's changes are those of its tasks, which come after it.
                by.pop_if(|last| state.tree.is_within(id, *last));
                by.push(id);
            }
        }
        Few::of(files, LISTED, |((kind, path), by)| Changed {
            path: path.into(),
            kind,
            by: state.tree.names(&by),
        })
    }
}
