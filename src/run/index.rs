//! What follows from the records, kept at hand so that a step touches only what changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::SignedDuration;

use super::{JobId, Phase, ROOT, State, TaskId};
use crate::job::{Role, Slot};
use crate::plan;

#[derive(Debug, Default)]
pub struct Index {
    pub by_path: HashMap<String, TaskId>,
    /// By task id.
    pub links: Vec<Links>,
    pub open_jobs: BTreeSet<JobId>,
    /// Sessions that count against the limit, the running ones among them.
    pub sessions: usize,
    /// The checks and measurements of every task and subplanner.
    pub commands: BTreeSet<String>,
    /// The holder of each resource.
    pub holders: BTreeMap<String, TaskId>,
    /// Unfinished tasks with money set aside.
    pub purses: BTreeSet<TaskId>,
    pub open_questions: BTreeSet<u32>,
    /// The slot of each open conversation.
    pub reserved: BTreeMap<String, Slot>,
    /// The total time and the number of jobs that ran to their end, by role. `None` is checks.
    pub pace: BTreeMap<Option<Role>, (SignedDuration, i32)>,
    /// The most levels of subplanners so far.
    pub depth: usize,
}

#[derive(Debug, Default)]
pub struct Links {
    pub needs: Vec<TaskId>,
    pub dependants: Vec<TaskId>,
    pub verifiers: Vec<TaskId>,
    pub target: Option<TaskId>,
    /// The longest chain of tasks that cannot start before this one has, itself included.
    pub chain: u32,
    /// Of a scope: all its tasks, the implicit verifiers among them.
    pub children: Vec<TaskId>,
    /// Of a scope: the tasks that hold their lanes.
    pub in_lane: BTreeSet<TaskId>,
    /// Of a scope: its merge queue, first come first.
    pub queue: BTreeSet<(JobId, TaskId)>,
}

impl State {
    pub(super) fn links(&self, id: TaskId) -> &Links {
        &self.index.links[id as usize]
    }

    pub(super) fn links_mut(&mut self, id: TaskId) -> &mut Links {
        &mut self.index.links[id as usize]
    }

    pub(super) fn reindex(&mut self) {
        for id in 0..self.tasks.next_key() {
            self.index_task(id);
        }
        for scope in self.scopes.keys().copied().collect::<Vec<_>>() {
            self.index_plan(scope);
        }
        for id in 1..self.jobs.next_key() {
            self.index_job(id);
            if self.jobs[id].end.is_some() {
                self.index_end(id);
            }
        }
        let open = self.questions.iter().filter(|(_, question)| question.answer.is_none());
        self.index.open_questions = open.map(|(&number, _)| number).collect();
        let open = self.conversations.iter().filter(|(_, conversation)| conversation.open);
        self.index.reserved =
            open.map(|(speaker, conversation)| (speaker.clone(), conversation.slot)).collect();
    }

    /// Takes in the task that comes next by id.
    pub(super) fn index_task(&mut self, id: TaskId) {
        let (task, index) = (&self.tasks[id], &mut self.index);
        index.links.push(Links { target: task.implicit, chain: 1, ..Links::default() });
        index.by_path.insert(task.path.clone(), id);
        index.holders.extend(task.holds.iter().map(|name| (name.clone(), id)));
        if task.purse.is_some() && !task.phase.is_over() {
            index.purses.insert(id);
        }
        if let Some(target) = task.implicit {
            index.links[target as usize].verifiers.push(id);
        }
        if id != ROOT {
            let scope = &mut index.links[task.parent as usize];
            scope.children.push(id);
            if task.in_lane {
                scope.in_lane.insert(id);
            }
            if task.phase == Phase::Queued {
                scope.queue.insert((task.moved, id));
            }
        }
    }

    /// Works out the edges between a scope's tasks, after its plan has changed.
    pub(super) fn index_plan(&mut self, scope: TaskId) {
        self.index.depth = self.index.depth.max(self.depth(scope));
        let planned = self.planned(scope).collect::<Vec<_>>();
        let chains = plan::chain_lengths(&planned.iter().map(|&id| &self.specs[id]).collect::<Vec<_>>());
        let after_scope = self.links(scope).chain.saturating_sub(1);
        for (&id, chain) in planned.iter().zip(chains) {
            let implicit = self.links(id).verifiers.iter().filter(|&&id| self.tasks[id].implicit.is_some());
            let verifiers = implicit.copied().collect();
            let links = self.links_mut(id);
            (links.verifiers, links.dependants, links.chain) = (verifiers, Vec::new(), chain + after_scope);
        }
        self.index.commands.extend(self.plans[scope].checks.iter().cloned());
        for id in planned {
            let spec = &self.specs[id];
            let measures = spec.measurements.iter().map(|measurement| &measurement.command);
            self.index.commands.extend(spec.checks.iter().chain(measures).cloned());
            let needs = spec.depends_on.iter().filter_map(|name| self.child(scope, name)).collect::<Vec<_>>();
            let target = spec.verifies.as_deref().and_then(|name| self.child(scope, name));
            for &need in &needs {
                self.links_mut(need).dependants.push(id);
            }
            if let Some(target) = target {
                self.links_mut(target).verifiers.push(id);
            }
            let links = self.links_mut(id);
            (links.needs, links.target) = (needs, target);
        }
    }

    pub(super) fn index_job(&mut self, id: JobId) {
        self.index.open_jobs.insert(id);
        self.index.sessions += usize::from(self.jobs[id].session().is_some());
    }

    pub(super) fn index_end(&mut self, id: JobId) {
        let job = &self.jobs[id];
        let Some(end) = &job.end else { return };
        self.index.open_jobs.remove(&id);
        self.index.sessions -= usize::from(job.session().is_some() && !end.counted);
        if end.finished && !job.is_manual() {
            let (total, count) =
                self.index.pace.entry(job.session().map(|session| session.role)).or_default();
            (*total, *count) = (*total + end.took(), *count + 1);
        }
    }
}
