//! Every session and set of checks, and which of them are open.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use jiff::{SignedDuration, Timestamp};

use super::model::{Cancel, Changes, Job, JobId, JobKind, JobOutput, JobSummary, Purpose, TaskId};
use super::table::Table;
use crate::git::Oid;
use crate::job::{Role, Slot};

#[derive(Debug)]
pub struct Jobs {
    jobs: Table<JobId, Job>,
    open: BTreeSet<(TaskId, JobId)>,
    /// Sessions that count against the limit, the running ones among them.
    sessions: usize,
    /// The total time and the number of jobs that ran to their end, by role. `None` is checks.
    pace: BTreeMap<Option<Role>, (SignedDuration, i32)>,
    /// The slots that a job has set up. A planner's does not.
    used: BTreeSet<Slot>,
    /// When each open job on a cluster was first seen on a node.
    placed: BTreeMap<JobId, Timestamp>,
}

impl Deref for Jobs {
    type Target = Table<JobId, Job>;

    fn deref(&self) -> &Self::Target {
        &self.jobs
    }
}

impl Jobs {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let jobs = Table::load(&mut changes.jobs);
        let (open, sessions, pace, used, placed) = Default::default();
        let mut all = Self { jobs, open, sessions, pace, used, placed };
        for id in (1..all.next_key().0).map(JobId) {
            all.index_start(id);
            all.index_end(id);
        }
        all
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.jobs = self.jobs.take_changes();
    }

    pub(super) fn issue(&mut self, job: Job) -> JobId {
        let id = self.jobs.push(job);
        self.index_start(id);
        id
    }

    pub(super) fn end(&mut self, id: JobId, summary: JobSummary) {
        self.jobs[id].end = Some(summary);
        self.placed.remove(&id);
        self.index_end(id);
    }

    /// The tree and the command of each check whose result this output shows.
    pub(super) fn results_in(&self, output: JobOutput) -> Vec<(Oid, String)> {
        let Job { kind, rev, .. } = &self.jobs[output.job()];
        let commands = match (output, kind) {
            (JobOutput::Check(_, index), JobKind::Checks { commands, .. }) => &commands[index..=index],
            (JobOutput::Setup(_), JobKind::Checks { commands, .. }) => commands,
            _ => &[],
        };
        commands.iter().map(|command| (rev.tree.clone(), command.clone())).collect()
    }

    fn index_start(&mut self, id: JobId) {
        self.open.insert((self.jobs[id].task, id));
        let plans = self.jobs[id].session().is_some_and(|session| session.role.plans());
        self.used.extend((!plans).then_some(self.jobs[id].slot));
        self.sessions += usize::from(self.jobs[id].session().is_some());
    }

    fn index_end(&mut self, id: JobId) {
        let job = &self.jobs[id];
        let Some(end) = &job.end else { return };
        self.open.remove(&(job.task, id));
        self.sessions -= usize::from(job.session().is_some() && !end.counted);
        if end.finished && !job.is_manual() && !job.is_setup() {
            let (total, count) = self.pace.entry(job.session().map(|session| session.role)).or_default();
            (*total, *count) = (*total + end.took(), *count + 1);
        }
    }

    /// Says whether that is news. A cancel only escalates.
    pub(super) fn cancel(&mut self, id: JobId, cancel: Cancel) -> bool {
        let is_news = self.jobs[id].cancelled < Some(cancel);
        if is_news {
            self.jobs[id].cancelled = Some(cancel);
        }
        is_news
    }

    /// Of all that a session has asked, those that have not been taken in before.
    pub(super) fn new_questions(&mut self, id: JobId, mut all: Vec<String>) -> Vec<String> {
        let known = self.jobs[id].session().map_or(usize::MAX, |session| session.asked);
        if all.len() > known
            && let JobKind::Session(session) = &mut self.jobs[id].kind
        {
            session.asked = all.len();
        }
        all.split_off(known.min(all.len()))
    }

    pub(super) fn place(&mut self, id: JobId, now: Timestamp) {
        self.placed.insert(id, now);
    }

    pub(super) fn placed(&self, id: JobId) -> Option<Timestamp> {
        self.placed.get(&id).copied()
    }

    /// Oldest first.
    pub fn open(&self) -> impl Iterator<Item = (JobId, &Job)> {
        let ids = self.open.iter().map(|&(_, id)| id).collect::<BTreeSet<_>>();
        ids.into_iter().map(|id| (id, &self.jobs[id]))
    }

    /// How many sessions are open, and how many jobs of checks.
    pub(super) fn running(&self) -> (usize, usize) {
        let count =
            |fits: fn(&Job) -> bool| self.open.iter().filter(|&&(_, id)| fits(&self.jobs[id])).count();
        (count(|job| job.session().is_some()), count(|job| job.session().is_none() && !job.is_setup()))
    }

    pub(super) fn set_up(&self) -> &BTreeSet<Slot> {
        &self.used
    }

    fn find(&self, task: TaskId, fits: impl Fn(&Job) -> bool) -> Option<JobId> {
        let owned = self.open.range((task, JobId(0))..=(task, JobId(u32::MAX)));
        owned.map(|&(_, id)| id).find(|&id| fits(&self.jobs[id]))
    }

    /// The task's session, or its own checks.
    pub fn own(&self, task: TaskId) -> Option<JobId> {
        self.find(task, Job::is_own)
    }

    /// The run's checks for a scope.
    pub fn of_scope(&self, scope: TaskId) -> Option<JobId> {
        self.find(scope, |job| matches!(job.purpose(), Some(Purpose::Probe | Purpose::Scope)))
    }

    pub fn control(&self, task: TaskId) -> Option<JobId> {
        self.find(task, |job| job.purpose() == Some(Purpose::Control))
    }

    /// The sessions that count against the limit.
    pub fn sessions_used(&self) -> usize {
        self.sessions
    }

    /// The mean length of the role's sessions in this run, or of its checks.
    pub(super) fn pace(&self, role: Option<Role>) -> SignedDuration {
        self.pace.get(&role).map_or(SignedDuration::ZERO, |&(total, count)| total / count)
    }
}
