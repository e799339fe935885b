//! When each session and check ran, where the run waited, and which of them set its length.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::moment::Moment;
use crate::job::Role;
use crate::run::{Job, ROOT, State, TaskId};
use crate::text;

/// The most bars in the overview, and in one task's row.
const BARS: usize = 3_000;
const BARS_OF_A_TASK: usize = 20;

/// Between one job's end and the next one's start, the engine may merge and move a ref.
const BOOKKEEPING: SignedDuration = SignedDuration::from_secs(2);

/// How many jobs that ended at about the same time are considered as the cause of the next.
const RIVALS: usize = 64;

#[derive(Serialize)]
pub struct Timeline {
    ticks: Vec<String>,
    /// The jobs on the critical path, and the waits between them.
    critical: Vec<Bar>,
    /// The time on that path in which nothing of it ran.
    waited: String,
    /// All jobs, packed so that those in a lane do not overlap.
    lanes: Vec<Vec<Bar>>,
    left_out: usize,
    /// By task id. A task's row has its verifiers' sessions too.
    rows: BTreeMap<TaskId, Vec<Bar>>,
    on_path: BTreeSet<TaskId>,
}

#[derive(Serialize)]
struct Bar {
    /// `plan`, `work`, `verify`, `check` or `wait`.
    kind: &'static str,
    /// In per cent of the run's length.
    left: String,
    width: String,
    label: String,
    is_bad: bool,
}

/// A job's time, from when its work began.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    job: &'a Job,
    /// The task in whose row it is shown.
    owner: TaskId,
    began: Timestamp,
    ended: Timestamp,
}

impl Moment<'_> {
    pub(super) fn timeline(&self, shown: &BTreeSet<TaskId>) -> Timeline {
        let state = self.state;
        let stretches = state.jobs.values().map(|job| {
            let (began, ended) =
                job.end.as_ref().map_or((job.issued, self.until), |end| (end.began, end.ended));
            let owner = state.tree[job.task].implicit.unwrap_or(job.task);
            Stretch { job, owner, began, ended }
        });
        let mut stretches = stretches.collect::<Vec<_>>();
        stretches.sort_by_key(|stretch| stretch.ended);
        let path = critical_path(state, &stretches);
        let worked = path.iter().fold(SignedDuration::ZERO, |sum, stretch| sum + stretch.length());
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for &stretch in stretches.iter().filter(|stretch| shown.contains(&stretch.owner)) {
            rows.entry(stretch.owner).or_default().push(stretch);
        }
        let planned = self.planning_ends(&stretches);
        let rows = rows.into_iter().map(|(id, own)| {
            let bars = self.with_waits(self.ready(id, own[0].job.issued, &planned), &own, BARS_OF_A_TASK);
            (id, bars)
        });
        let length = self.length();
        let clock = if length > SignedDuration::from_hours(24) { "%b %-d %H:%M" } else { "%H:%M:%S" };
        let tick = |quarter| text::local_time(state.config.created + length * quarter / 4, clock);
        Timeline {
            ticks: (0..=4).map(tick).collect(),
            critical: self.with_waits(state.config.created, &path, BARS),
            waited: text::span(length - worked),
            lanes: self.lanes(longest(&stretches, BARS)),
            left_out: stretches.len().saturating_sub(BARS),
            rows: rows.collect(),
            on_path: path.iter().map(|stretch| stretch.owner).filter(|id| shown.contains(id)).collect(),
        }
    }

    fn length(&self) -> SignedDuration {
        self.until.duration_since(self.state.config.created).max(SignedDuration::from_millis(1))
    }

    /// When each planner's sessions ended, in order.
    fn planning_ends(&self, stretches: &[Stretch]) -> BTreeMap<TaskId, Vec<Timestamp>> {
        let mut ends = BTreeMap::<_, Vec<_>>::new();
        for stretch in
            stretches.iter().filter(|it| it.job.session().is_some_and(|session| session.role.plans()))
        {
            ends.entry(stretch.job.task).or_default().push(stretch.ended);
        }
        ends
    }

    /// The last thing before its first job that the task could not have started without: a plan, or a landing.
    fn ready(&self, id: TaskId, first: Timestamp, planned: &BTreeMap<TaskId, Vec<Timestamp>>) -> Timestamp {
        let state = self.state;
        let plans = planned.get(&state.tree[id].parent).into_iter().flatten().copied();
        let landings = state.tree.edges(id).needs.iter().filter_map(|&need| state.tasks[need].ended);
        plans.chain(landings).filter(|&at| at <= first).max().unwrap_or(state.config.created)
    }

    /// One wait lies behind all the bars, and shows wherever they do not cover it.
    fn with_waits(&self, ready: Timestamp, stretches: &[Stretch], limit: usize) -> Vec<Bar> {
        let last = stretches.iter().map(|stretch| stretch.ended).max();
        let wait = last.map(|last| self.bar("wait", ready, last, "waiting".into(), false));
        wait.into_iter()
            .chain(longest(stretches, limit).iter().map(|stretch| self.job_bar(stretch)))
            .collect()
    }

    fn lanes(&self, stretches: Vec<Stretch>) -> Vec<Vec<Bar>> {
        let mut lanes = Vec::<(Timestamp, Vec<Bar>)>::new();
        for stretch in stretches {
            let bar = self.job_bar(&stretch);
            match lanes.iter_mut().find(|(free, _)| *free <= stretch.began) {
                Some((free, bars)) => {
                    *free = stretch.ended;
                    bars.push(bar);
                }
                None => lanes.push((stretch.ended, vec![bar])),
            }
        }
        lanes.into_iter().map(|(_, bars)| bars).collect()
    }

    fn job_bar(&self, stretch: &Stretch) -> Bar {
        let job = stretch.job;
        let (kind, who) = match job.session().map(|session| session.role) {
            None => ("check", "checks".into()),
            Some(Role::Worker) => ("work", self.state.title(job.task)),
            Some(Role::Verifier) => ("verify", self.state.title(job.task)),
            Some(Role::Planner | Role::Subplanner) => ("plan", self.state.title(job.task)),
        };
        let result = job.end.as_ref().map_or("not ended", |end| &end.result);
        let is_bad = job.end.as_ref().is_some_and(|end| !end.finished)
            || ["red", "partial", "blocked", "no handoff", "verifier-failed", "verifier-blocked"]
                .contains(&result);
        let whose = if stretch.owner == ROOT { "the run" } else { self.state.tree.name(stretch.owner) };
        let label = format!("{whose}: {who}, {}, {result}", text::span(stretch.length()));
        self.bar(kind, stretch.began, stretch.ended, label, is_bad)
    }

    fn bar(
        &self,
        kind: &'static str,
        began: Timestamp,
        ended: Timestamp,
        label: String,
        is_bad: bool,
    ) -> Bar {
        let at = |time: Timestamp| {
            let since = time.duration_since(self.state.config.created);
            (100.0 * since.as_secs_f64() / self.length().as_secs_f64()).clamp(0.0, 100.0)
        };
        let (left, width) = (at(began), (at(ended) - at(began)).max(0.0));
        Bar { kind, left: format!("{left:.2}"), width: format!("{width:.2}"), label, is_bad }
    }
}

impl Stretch<'_> {
    fn length(&self) -> SignedDuration {
        self.ended.duration_since(self.began)
    }
}

/// The longest few, in the order in which they began.
fn longest<'a>(stretches: &[Stretch<'a>], limit: usize) -> Vec<Stretch<'a>> {
    let mut kept = stretches.to_vec();
    kept.sort_by_key(|stretch| std::cmp::Reverse(stretch.length()));
    kept.truncate(limit);
    kept.sort_by_key(|stretch| stretch.began);
    kept
}

/// From the last job back to the first, each with the job whose end let it start. `stretches` are in order of their end.
///
/// The engine issues a job as soon as it can, so the cause is the last job that ended before: a dependency, a planner, or
/// whatever held its slot. Of several that ended together, one that is related to it is the likelier.
fn critical_path<'a>(state: &State, stretches: &[Stretch<'a>]) -> Vec<Stretch<'a>> {
    let mut path = Vec::new();
    let mut at = stretches.len().checked_sub(1);
    while let Some(index) = at {
        let this = stretches[index];
        path.push(this);
        let earlier = stretches[..index].partition_point(|other| other.ended <= this.job.issued);
        let is_related = |other: TaskId| {
            state.tree.is_within(other, this.owner)
                || state.tree.is_within(this.owner, other)
                || state.tree.edges(this.owner).needs.contains(&other)
                || state.tree.target(this.owner) == Some(other)
        };
        let is_recent =
            |&other: &usize| this.job.issued.duration_since(stretches[other].ended) <= BOOKKEEPING;
        let mut rivals = (0..earlier).rev().take(RIVALS).take_while(is_recent);
        at = rivals.find(|&other| is_related(stretches[other].owner)).or(earlier.checked_sub(1));
    }
    path
}
