//! The parts of a run together, and the questions that take more than one of them to answer.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::backoff::Backoff;
use super::budget::Budget;
use super::checks::Checks;
use super::defects::Defects;
use super::event::Action;
use super::inbox::Inbox;
use super::jobs::Jobs;
use super::lifecycle::Lifecycle;
use super::locks::Locks;
use super::model::*;
use super::plans::Plans;
use super::questions::Questions;
use super::queue::Queue;
use super::runtime::Runtime;
use super::slots::Slots;
use super::table::{Rows, Single, Table};
use super::tree::Tree;
use super::workflow::Workflow;
use crate::git::Rev;
use crate::handoff::Verdict;
use crate::plan::{Plan, Standing, TaskSpec, TaskType};
use crate::settings::{Executor, Settings};
use crate::text;

/// Anyone can read a part. Only the step can change one, and only by that part's methods.
#[derive(Debug)]
pub struct State {
    pub config: Single<RunConfig>,
    pub run: Single<RunState>,
    pub tree: Tree,
    pub tasks: Lifecycle,
    pub plans: Plans,
    pub queue: Queue,
    pub checks: Checks,
    pub jobs: Jobs,
    pub slots: Slots,
    pub budget: Budget,
    pub locks: Locks,
    pub backoff: Backoff,
    pub inbox: Inbox,
    pub questions: Questions,
    pub defects: Defects,
    /// The lines of `attention.log`.
    pub attention: Table<u32, Note>,
    /// By the id of each request that has been carried out.
    pub(super) responses: Table<String, Response>,
    pub(super) now: Timestamp,
    pub(super) runtime: Runtime,
}

impl Changes {
    /// The records of a new run. `checks` and `grants` are the person's; so is `plan`, which counts as approved.
    pub fn new_run(
        config: RunConfig,
        checks: Vec<String>,
        grants: BTreeSet<String>,
        plan: Option<Revision>,
        approved: bool,
    ) -> Self {
        let no_planner = (!config.settings.replan).then(|| "the run has no root planner".to_owned());
        let kind = TaskKind::Planner(Scope {
            from: Some(config.base.commit.clone()),
            no_planner,
            ..Scope::default()
        });
        let checks = checks.into_iter().map(|command| Check { command, by_person: true, expect_red: false });
        Changes {
            run: Rows::one(
                (),
                RunState { approved: approved || plan.is_some(), grants, ..RunState::default() },
            ),
            nodes: Rows::one(ROOT, Node::default()),
            specs: Rows::one(
                ROOT,
                TaskSpec {
                    kind: TaskType::Subplanner,
                    scoped_goal: config.goal.clone(),
                    ..TaskSpec::default()
                },
            ),
            tasks: Rows::one(
                ROOT,
                Task { kind, phase: Phase::Open, began: Some(config.created), ..Task::default() },
            ),
            plans: Rows::one(ROOT, ScopePlan::default()),
            proposals: (1..)
                .zip(plan.map(|revision| Proposal { scope: ROOT, revision, source: Source::File }))
                .collect(),
            branches: Rows::one(ROOT, Branch::at(config.base.clone(), BTreeSet::new())),
            checks: (1..).zip(checks).collect(),
            config: Rows::one((), config),
            ..Changes::default()
        }
    }
}

impl State {
    /// The run that these records make up, as it stands at `now`. `None` if they are no run.
    pub fn load(mut all: Changes, now: Timestamp) -> Option<Self> {
        let (config, tree, jobs) =
            (Single::load(&mut all.config)?, Tree::load(&mut all), Jobs::load(&mut all));
        Some(Self {
            run: Single::load(&mut all.run)?,
            tasks: Lifecycle::load(&mut all),
            plans: Plans::load(&mut all, &tree),
            queue: Queue::load(&mut all),
            checks: Checks::load(&mut all),
            slots: Slots::load(&mut all),
            budget: Budget::load(&mut all, config.settings.limits.budget, &tree, &jobs),
            locks: Locks::load(&mut all),
            backoff: Backoff::load(&mut all),
            inbox: Inbox::load(&mut all),
            questions: Questions::load(&mut all),
            defects: Defects::load(&mut all),
            attention: Table::load(&mut all.attention),
            responses: Table::load(&mut all.responses),
            runtime: Runtime::default(),
            config,
            tree,
            jobs,
            now,
        })
    }

    /// What has changed since the last call.
    pub fn take_changes(&mut self) -> Changes {
        let mut changes = Changes::default();
        (changes.config, changes.run) = (self.config.take_changes(), self.run.take_changes());
        (changes.attention, changes.responses) =
            (self.attention.take_changes(), self.responses.take_changes());
        self.tree.save(&mut changes);
        self.tasks.save(&mut changes);
        self.plans.save(&mut changes);
        self.queue.save(&mut changes);
        self.checks.save(&mut changes);
        self.jobs.save(&mut changes);
        self.slots.save(&mut changes);
        self.budget.save(&mut changes);
        self.locks.save(&mut changes);
        self.backoff.save(&mut changes);
        self.inbox.save(&mut changes);
        self.questions.save(&mut changes);
        self.defects.save(&mut changes);
        changes
    }

    pub(super) fn mark_dirty(&mut self, ids: impl IntoIterator<Item = TaskId>) {
        self.runtime.dirty.extend(ids);
    }

    pub(super) fn act(&mut self, action: Action) {
        self.runtime.out.actions.push(action);
    }

    pub(super) fn note(&mut self, tone: Tone, id: TaskId, text: impl AsRef<str>) {
        let note = Note {
            at: self.now,
            tone,
            task: self.tree[id].path.clone(),
            text: text::one_line(text.as_ref(), 2000),
        };
        if tone == Tone::Attention {
            self.attention.push(note.clone());
        }
        self.runtime.out.notes.push(note);
    }

    pub fn settings(&self) -> &Settings {
        &self.config.settings
    }

    pub fn workflow(&self) -> Workflow<'_> {
        Workflow(self.settings())
    }

    pub fn persona(&self, id: TaskId) -> Option<&'static str> {
        self.workflow().persona(id, &self.tree)
    }

    /// What the task's sessions are called: its persona, or else its role.
    pub fn title(&self, id: TaskId) -> String {
        self.persona(id).map_or_else(|| self.tree.role(id).to_string(), String::from)
    }

    /// The ref of a subplanner's tip.
    pub fn scope_ref(&self, id: TaskId) -> String {
        format!("{}/scopes/{}", self.config.refs(), self.tree.label(id.0, id))
    }

    /// The tip of the scope whose plan holds the task.
    pub fn tip_above(&self, id: TaskId) -> &Rev {
        &self.queue[self.tree[id].parent].tip
    }

    /// A worker's latest snapshot, a closed scope's tip, or the commit that a verifier judges.
    pub fn work(&self, id: TaskId) -> Option<&Rev> {
        let task = &self.tasks[id];
        task.phase.work().or(match &task.kind {
            TaskKind::Worker(worker) => worker.work.as_ref(),
            TaskKind::Verifier(verifier) => verifier.judged.as_ref(),
            TaskKind::Planner(_) => {
                self.queue.get(id).filter(|_| task.phase.is_over()).map(|branch| &branch.tip)
            }
        })
    }

    /// The tasks of a scope's plan that have neither landed nor been dropped.
    pub fn unsettled(&self, id: TaskId) -> Vec<TaskId> {
        self.tree.planned(id).filter(|&child| !self.tasks[child].phase.is_settled()).collect()
    }

    /// The task has landed, and since then so has each scope above it, whole or early.
    pub fn is_in_result(&self, id: TaskId) -> bool {
        let landed = |id: TaskId| self.tasks[id].ended.filter(|_| self.tasks[id].phase.is_landed());
        let carried = |since, scope| landed(scope).or(self.queue[scope].delivered.filter(|&at| at >= since));
        let mut above = self.tree.lineage(id).skip(1).filter(|&scope| scope != ROOT);
        id == ROOT || landed(id).and_then(|at| above.try_fold(at, carried)).is_some()
    }

    /// The defects that no verifier has seen mended in the result, by number, the serious ones first.
    pub fn open_defects(&self) -> Vec<(u32, &DefectReport)> {
        let is_mended = |it: &DefectReport| {
            it.mended_by.and_then(|by| self.tree.target(by)).is_some_and(|it| self.is_in_result(it))
        };
        let mut open = Vec::from_iter(
            self.defects.iter().filter(|(_, it)| !is_mended(it)).map(|(&number, it)| (number, it)),
        );
        open.sort_by_key(|(_, it)| !it.is_serious);
        open
    }

    /// What has been said of the task's work. For a scope that the engine closed, its tasks have said it.
    pub fn handoffs(&self, id: TaskId) -> Vec<JobOutput> {
        let (own, landed) =
            (self.tasks[id].handoff, self.tree.planned(id).filter(|&it| self.tasks[it].phase.is_landed()));
        let below = landed.filter(|_| own.is_none() || self.plans.is_complete(id));
        own.into_iter().chain(below.flat_map(|it| self.handoffs(it))).collect()
    }

    /// No scope above the task is closed.
    pub fn is_active(&self, id: TaskId) -> bool {
        let is_audit = self.tree[id].implicit == Some(ROOT);
        is_audit || self.tree.lineage(id).skip(1).all(|scope| self.tasks[scope].phase == Phase::Open)
    }

    /// No job of the task or of its verifiers is running.
    pub(super) fn is_quiet(&self, id: TaskId) -> bool {
        self.tree.edges(id).verifiers.iter().chain([&id]).all(|&id| self.jobs.own(id).is_none())
    }

    /// Something at or below the task is running, or on its way to landing.
    pub(super) fn is_busy(&self, id: TaskId) -> bool {
        let is_at_work = self.jobs.own(id).is_some() || self.tasks[id].phase.is_mechanical();
        is_at_work || self.runtime.live(id).any(|child| self.is_busy(child))
    }

    /// The verifiers of a task that have not been dropped.
    pub fn verifiers(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.tree.edges(id).verifiers.iter().copied().filter(|&id| self.tasks[id].phase != Phase::Dropped)
    }

    pub(super) fn will_be_verified(&self, id: TaskId) -> bool {
        let is_writer = self.tasks[id].verifier().is_none() && !self.tree.spec(id).read_only;
        is_writer
            && (self.verifiers(id).next().is_some()
                || !self.workflow().verifiers(id, false, &self.tree).is_empty())
    }

    /// The only task of a root plan that is complete. Its verifiers stand in for the audit.
    pub(super) fn sole_task(&self) -> Option<TaskId> {
        let is_task = |&id: &TaskId| self.tree.target(id).is_none() && self.tasks[id].phase != Phase::Dropped;
        let mut tasks = self.plans.is_complete(ROOT).then(|| self.tree.planned(ROOT).filter(is_task))?;
        tasks.next().filter(|_| tasks.next().is_none())
    }

    /// The run began with `--solo`, and has had no need of its planner.
    pub fn is_solo(&self) -> bool {
        self.settings().solo && self.plans.is_complete(ROOT) && self.plans[ROOT].revisions == 1
    }

    /// The task that a verifier is judging, and under whose locks it works; for any other, the task itself.
    pub(super) fn principal(&self, id: TaskId) -> TaskId {
        self.tree.target(id).filter(|&target| self.tasks[target].phase.is_verifying()).unwrap_or(id)
    }

    /// A verifier's own verdict, or the latest on the task's work.
    pub fn verdict(&self, id: TaskId) -> Option<Verdict> {
        let verifiers = self.verifiers(id).chain([id]).filter_map(|id| self.tasks[id].verifier());
        verifiers
            .filter(|it| it.judged.as_ref() == self.work(id) || id != ROOT && self.tasks[id].has_passed())
            .filter_map(|it| it.verdict)
            .last()
    }

    /// The tickets that the task serves: those that it lists, or else those of the nearest planner above it.
    pub fn tickets(&self, id: TaskId) -> &[u64] {
        let mut lists = self.tree.lineage(id).map(|id| &self.tree.spec(id).tickets[..]);
        lists.find(|tickets| !tickets.is_empty()).unwrap_or_default()
    }

    /// The grants that the task lists and every planner above it holds.
    pub fn grants(&self, id: TaskId) -> BTreeSet<String> {
        let lists = |id, name| id == ROOT || self.tree.spec(id).grants.contains(name);
        self.run
            .grants
            .iter()
            .filter(|name| self.tree.lineage(id).all(|id| lists(id, name)))
            .cloned()
            .collect()
    }

    /// The commands that must pass on the task's own commit, its verifiers' too. The root's are the run's checks.
    pub fn own_checks(&self, id: TaskId) -> Vec<String> {
        let mut checks = if id == ROOT { self.checks.commands() } else { Vec::new() };
        let listed = [id].into_iter().chain(self.verifiers(id)).flat_map(|id| &self.tree.spec(id).checks);
        for check in listed.chain(self.plans.get(id).into_iter().flat_map(|plan| &plan.fields.checks)) {
            if !checks.contains(check) {
                checks.push(check.clone());
            }
        }
        checks
    }

    /// A scope's plan as it stands, as a plan file would hold it.
    pub fn plan(&self, scope: TaskId) -> Plan {
        let kept = self.tree.planned(scope).filter(|&id| self.tasks[id].phase != Phase::Dropped);
        let mut plan = self.plans[scope].fields.clone();
        (plan.goal, plan.root_slug) =
            (Some(self.tree.spec(scope).scoped_goal.clone()), Some(self.config.slug.clone()));
        plan.tasks = kept.map(|id| self.tree.spec(id).clone()).collect();
        if scope == ROOT {
            plan.expect_red =
                self.checks.iter().filter(|it| it.expect_red).map(|it| it.command.clone()).collect();
            plan.checks = self.checks.commands();
        }
        plan
    }

    pub fn status(&self, id: TaskId) -> TaskStatus {
        match self.tasks[id].phase {
            Phase::Pending => TaskStatus::Pending,
            Phase::Open if self.tree.lineage(id).any(|id| self.tasks[id].phase.is_over()) => {
                TaskStatus::Blocked
            }
            Phase::Running | Phase::Open => TaskStatus::Running,
            Phase::Asking { succeeded: false } | Phase::Unjudged { .. } | Phase::Blocked => {
                TaskStatus::Blocked
            }
            Phase::Landed { .. } => TaskStatus::Landed,
            Phase::Failed => TaskStatus::Failed,
            Phase::Dropped => TaskStatus::Dropped,
            _ => TaskStatus::HandedOff,
        }
    }

    /// What a revision may do to the task.
    pub fn standing(&self, id: TaskId) -> Standing {
        let task = &self.tasks[id];
        let from = task.scope().and_then(|scope| scope.from.as_ref());
        let target_waits = self.tree.target(id).is_some_and(|target| !self.tasks[target].phase.is_landed());
        match &task.phase {
            phase if phase.is_stuck() && from.is_some_and(|from| *from != self.queue[id].tip.commit) => {
                Standing::Stranded
            }
            phase if phase.commit().is_some() && !target_waits && phase.early().is_none() => Standing::Landed,
            _ if task.is_attached() => Standing::Started,
            phase if phase.is_stuck() => Standing::Open,
            Phase::Pending | Phase::Asking { .. } | Phase::Waiting { .. } => Standing::Open,
            Phase::Dropped => Standing::Dropped,
            _ => Standing::Started,
        }
    }

    /// A task can be given up unless that would leave part of its work in the result.
    pub fn can_drop(&self, id: TaskId) -> Result<(), String> {
        let name = self.tree.name(id);
        if id == ROOT || self.tree[id].implicit.is_some() {
            Err(format!("{name} is not in a plan, so it cannot be dropped"))
        } else if self.queue.has_delivered(id) && !self.tasks[id].phase.is_landed() {
            Err(format!("part of {name} has landed for a deadline; drop its unfinished tasks instead"))
        } else {
            Ok(())
        }
    }

    /// The job's files have been set up before, so a failure now is the machine's, until a control says otherwise.
    pub fn can_be_set_up(&self, job: &Job) -> bool {
        let tree = &job.rev.tree;
        let has_worked = *tree == self.config.base.tree || self.checks.any_passed(tree);
        has_worked && job.merge.is_none() && !self.backoff.is_cleared(job.task, tree)
    }

    /// Planners need their conversations and people their worktrees. A probe with no check only warms a slot here.
    pub fn is_remote(&self, job: &Job) -> bool {
        self.settings().executor == Executor::Slurm
            && match &job.kind {
                JobKind::Session(session) => !session.role.plans() && !job.is_manual(),
                JobKind::Checks { purpose, commands, .. } => {
                    *purpose != Purpose::Probe || !commands.is_empty()
                }
            }
    }
}
