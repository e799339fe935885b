//! Looking things up in the tree of tasks. Nothing here changes it.

use std::collections::BTreeSet;

use super::{Job, JobId, Phase, ROOT, State, TaskId, TaskStatus};
use crate::handoff::Verdict;
use crate::job::Role;
use crate::plan::{Plan, TaskType};
use crate::settings::{Mode, Settings};
use crate::text;

/// What stands for the root's empty path, in file names and on the command line.
pub const ROOT_NAME: &str = "_root";

impl State {
    pub fn settings(&self) -> &Settings {
        &self.charter.settings
    }

    pub fn in_rounds(&self) -> bool {
        self.settings().mode == Mode::Rounds
    }

    /// The task that a person means: by its path, or by its name where only one task has it.
    pub fn find(&self, path: &str) -> Result<TaskId, String> {
        let path = path.trim().trim_matches('/');
        let exact = self.index.by_path.get(if path == ROOT_NAME { "" } else { path });
        let named = self.specs.iter().filter(|(_, spec)| spec.name == path).map(|(&id, _)| id);
        match exact.map_or_else(|| named.collect(), |&id| vec![id])[..] {
            [id] => Ok(id),
            [] if path == "root" => Ok(ROOT),
            [] => Err(match text::nearest(path, self.tasks.keys().map(|&id| self.name(id))) {
                Some(nearest) => format!("there is no task `{path}`; did you mean `{nearest}`?"),
                None => format!("there is no task `{path}`; `orchestrate status` lists them"),
            }),
            ref several => Err(format!("`{path}` could be {}; give the whole path", self.names(several))),
        }
    }

    /// The task's path, or [`ROOT_NAME`].
    pub fn name(&self, id: TaskId) -> &str {
        if id == ROOT { ROOT_NAME } else { &self.tasks[id].path }
    }

    /// The first few names, with commas between them.
    pub fn names(&self, ids: &[TaskId]) -> String {
        text::list(&ids.iter().map(|&id| self.name(id)).collect::<Vec<_>>(), 8)
    }

    /// The task's path as one component of a file name or a ref, at any depth. It may be cut, so it needs a number.
    pub(super) fn flat_name(&self, id: TaskId) -> String {
        // Git refuses a ref that ends in `.lock`.
        let name = self.name(id).replace('/', ".").replace(".lock", "_lock");
        name[name.len().saturating_sub(120)..].trim_start_matches('.').to_owned()
    }

    /// The ref of a subplanner's tip.
    pub fn scope_ref(&self, id: TaskId) -> String {
        format!("{}/scopes/{id:04}-{}", self.charter.refs(), self.flat_name(id))
    }

    pub fn path_in(&self, scope: TaskId, name: &str) -> String {
        if scope == ROOT { name.to_owned() } else { format!("{}/{name}", self.tasks[scope].path) }
    }

    pub fn child(&self, scope: TaskId, name: &str) -> Option<TaskId> {
        self.index.by_path.get(&self.path_in(scope, name)).copied()
    }

    /// The tasks of a scope's plan, in the order in which they were added.
    pub fn planned(&self, scope: TaskId) -> impl Iterator<Item = TaskId> {
        self.links(scope).children.iter().copied().filter(|&id| self.tasks[id].implicit.is_none())
    }

    /// The tasks of a scope's plan that have neither landed nor been dropped.
    pub fn unsettled(&self, id: TaskId) -> Vec<TaskId> {
        self.planned(id).filter(|&child| !self.tasks[child].phase.is_settled()).collect()
    }

    /// Every task of every plan, each followed by those below it.
    pub fn all_planned(&self) -> Vec<TaskId> {
        let (mut all, mut stack) = (Vec::new(), vec![ROOT]);
        while let Some(id) = stack.pop() {
            all.extend((id != ROOT).then_some(id));
            stack.extend(self.planned(id).collect::<Vec<_>>().into_iter().rev());
        }
        all
    }

    /// The task has landed, and since then so has each scope above it, whole or early.
    pub fn is_in_result(&self, id: TaskId) -> bool {
        let landed = |id: TaskId| self.tasks[id].ended.filter(|_| self.tasks[id].phase == Phase::Landed);
        let carried = |since, scope| landed(scope).or(self.scopes[scope].delivered.filter(|&at| at >= since));
        let mut above = self.lineage(id).skip(1).filter(|&scope| scope != ROOT);
        id == ROOT || landed(id).and_then(|at| above.try_fold(at, carried)).is_some()
    }

    /// Everything below a task, parents first.
    pub fn descendants(&self, id: TaskId) -> Vec<TaskId> {
        let mut found = self.links(id).children.clone();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            found.extend(&self.links(id).children);
            next += 1;
        }
        found
    }

    /// The task, then each planner above it, and last the root.
    pub fn lineage(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        std::iter::successors(Some(id), |&id| (id != ROOT).then(|| self.tasks[id].parent))
    }

    pub fn is_within(&self, id: TaskId, ancestor: TaskId) -> bool {
        self.lineage(id).any(|id| id == ancestor)
    }

    pub fn depth(&self, id: TaskId) -> usize {
        self.lineage(id).count() - 1
    }

    pub fn role(&self, id: TaskId) -> Role {
        match self.specs[id].kind {
            _ if id == ROOT => Role::Planner,
            TaskType::Subplanner => Role::Subplanner,
            TaskType::Worker => Role::Worker,
            TaskType::Verifier => Role::Verifier,
        }
    }

    /// In rounds mode, which of the four fixed roles does the task.
    pub fn persona(&self, id: TaskId) -> Option<&'static str> {
        self.in_rounds().then(|| match self.role(id) {
            Role::Planner | Role::Subplanner => "Planner",
            Role::Worker => "Developer",
            Role::Verifier if self.tasks[id].path.ends_with(".test") => "Test",
            Role::Verifier => "Auditor",
        })
    }

    /// What the task's sessions are called: its persona, or else its role.
    pub fn title(&self, id: TaskId) -> String {
        self.persona(id).map_or_else(|| self.role(id).to_string(), String::from)
    }

    /// Whose conversation the task's sessions are.
    pub fn speaker(&self, id: TaskId) -> String {
        self.persona(id).unwrap_or(self.name(id)).to_owned()
    }

    pub fn needs(&self, id: TaskId) -> &[TaskId] {
        &self.links(id).needs
    }

    pub fn dependants(&self, id: TaskId) -> &[TaskId] {
        &self.links(id).dependants
    }

    /// What a verifier judges.
    pub fn target(&self, id: TaskId) -> Option<TaskId> {
        self.links(id).target
    }

    /// The verifiers of a task that have not been dropped.
    pub fn verifiers(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.links(id).verifiers.iter().copied().filter(|&id| self.tasks[id].phase != Phase::Dropped)
    }

    /// The latest verdict on the task's own work.
    pub fn verdict(&self, id: TaskId) -> Option<Verdict> {
        let task = &self.tasks[id];
        let on_work =
            self.verifiers(id).map(|id| &self.tasks[id]).filter(|verifier| verifier.work == task.work);
        task.verdict.or(on_work.filter_map(|verifier| verifier.verdict).last())
    }

    pub fn max_attempts(&self, id: TaskId) -> u32 {
        // A refused result wakes the root three times.
        self.specs[id].max_attempts.unwrap_or(if id == ROOT { 4 } else { 3 })
    }

    /// The grants that the task lists and every planner above it holds.
    pub fn grants(&self, id: TaskId) -> BTreeSet<String> {
        let listed =
            |name: &&String| self.lineage(id).all(|id| id == ROOT || self.specs[id].grants.contains(name));
        self.control.grants.iter().filter(listed).cloned().collect()
    }

    /// The paths that are in the lane of every task of the scope.
    pub fn shared_paths(&self, scope: TaskId) -> Vec<String> {
        self.lineage(scope).flat_map(|scope| self.plans[scope].shared_paths.clone()).collect()
    }

    /// The commands of the run's checks.
    pub fn checks(&self) -> Vec<String> {
        self.control.checks.iter().map(|check| check.command.clone()).collect()
    }

    /// A scope's plan as it stands, as a plan file would hold it.
    pub fn plan(&self, scope: TaskId) -> Plan {
        let kept = self.planned(scope).filter(|&id| self.tasks[id].phase != Phase::Dropped);
        let mut plan = self.plans[scope].clone();
        plan.goal = Some(self.specs[scope].scoped_goal.clone());
        plan.root_slug = Some(self.charter.slug.clone());
        plan.tasks = kept.map(|id| self.specs[id].clone()).collect();
        if scope == ROOT {
            let expected = self.control.checks.iter().filter(|check| check.expect_red);
            plan.expect_red = expected.map(|check| check.command.clone()).collect();
            plan.checks = self.checks();
        }
        plan
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = (JobId, &Job)> {
        self.index.open_jobs.iter().map(|&id| (id, &self.jobs[id]))
    }

    /// The sessions that count against the limit.
    pub fn sessions_used(&self) -> usize {
        self.index.sessions
    }

    /// No scope above the task is closed.
    pub fn is_active(&self, id: TaskId) -> bool {
        let is_audit = self.tasks[id].implicit == Some(ROOT);
        is_audit || self.lineage(id).skip(1).all(|scope| self.tasks[scope].phase == Phase::Open)
    }

    pub fn status(&self, id: TaskId) -> TaskStatus {
        match self.tasks[id].phase {
            Phase::Pending => TaskStatus::Pending,
            Phase::Open if self.lineage(id).any(|id| self.tasks[id].phase.is_over()) => TaskStatus::Blocked,
            Phase::Running | Phase::Open => TaskStatus::Running,
            Phase::Asking if self.tasks[id].setback.is_none() => TaskStatus::HandedOff,
            Phase::Asking | Phase::Blocked => TaskStatus::Blocked,
            Phase::Landed => TaskStatus::Landed,
            Phase::Failed => TaskStatus::Failed,
            Phase::Dropped => TaskStatus::Dropped,
            Phase::Inspecting
            | Phase::Checking
            | Phase::Measuring
            | Phase::Verifying
            | Phase::Queued
            | Phase::Landing => TaskStatus::HandedOff,
        }
    }
}
