//! Whether a task wants a session, and why it does not have one. The scheduler and `status` ask the same code.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::limits::{self, Limit};
use super::locks::{Clash, LockRequest};
use super::model::*;
use super::state::State;
use crate::agent::Agent;
use crate::job::Role;
use crate::plan::TaskSpec;
use crate::text;

/// A rejection comes within seconds, so a probe that lives this long has got through.
const PROBATION: SignedDuration = SignedDuration::from_secs(60);

/// What a task that wants a session waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Halted,
    /// The first plan's approval, and its own.
    Plan,
    Approval,
    Edit,
    Queue,
    Lock(Clash),
    Limit(Limit),
    Andon,
    Disk,
    Backoff(Unavailable),
    Control,
}

/// What ends a wait when nothing is running.
pub(super) enum Relief {
    /// It passes, or someone ends it, with no need to resume the run.
    Time,
    /// Another task's progress, or the `approve` or `answer` that [`State::needed_from_person`] names.
    Progress,
    Resume(Halt),
}

impl Wait {
    /// For `status`. `clock` gives a time of day.
    pub fn words(&self, state: &State, clock: impl Fn(Timestamp) -> String) -> String {
        let name = |id: &TaskId| state.tree.name(*id);
        let what = match self {
            Wait::Limit(limit) => return limit.words().into(),
            Wait::Halted => "the run to be resumed".into(),
            Wait::Plan => "the plan's approval".into(),
            Wait::Approval => "your approval".into(),
            Wait::Lock(Clash::Lane(other, place)) if place.is_empty() => format!("the round {}", name(other)),
            Wait::Lock(Clash::Lane(other, place)) => {
                format!("{}: their lanes overlap at {place}", name(other))
            }
            Wait::Lock(Clash::Resource(holder, it)) => format!("the resource {it}, held by {}", name(holder)),
            Wait::Lock(Clash::Turn(other)) => format!("{} to resolve its conflict", name(other)),
            Wait::Edit => "the checks of your edit to be tried".into(),
            Wait::Queue => "room in the merge queue".into(),
            Wait::Andon => "the andon to be cleared".into(),
            Wait::Disk => "disk space".into(),
            Wait::Control => "a control on the last green commit".into(),
            Wait::Backoff(what) => {
                let Delay { until, why, .. } = &state.backoff.delays()[what];
                format!("{what} until {}: {why}", clock(*until))
            }
        };
        format!("waits for {what}")
    }

    pub(super) fn relief(&self, state: &State) -> Relief {
        let max_wait = state.settings().limits.max_wait;
        match self {
            Wait::Halted | Wait::Plan | Wait::Approval | Wait::Lock(_) => Relief::Progress,
            Wait::Edit | Wait::Queue | Wait::Control => Relief::Progress,
            Wait::Limit(limit) => Relief::Resume(limit.halt(state)),
            Wait::Backoff(what) if state.backoff.delays()[what].is_too_long(max_wait, state.now) => {
                let Delay { until, why, .. } = &state.backoff.delays()[what];
                let (cause, whose) = match what {
                    Unavailable::Provider(..) => (Cause::Provider, what.to_string()),
                    Unavailable::Machine(id) => {
                        (Cause::Machine, format!("{} keeps failing on this machine", state.tree.name(*id)))
                    }
                };
                let (wait, most) = (text::span(until.duration_since(state.now)), text::span(max_wait));
                let text = format!(
                    "{whose}: {why}. The next try is in {wait}, and the run waits {most} in all at most"
                );
                Relief::Resume(Halt { cause, text })
            }
            Wait::Andon | Wait::Disk | Wait::Backoff(_) => Relief::Time,
        }
    }
}

impl State {
    /// What keeps a due task from a session, other than the job limit. Those that need a person come first.
    pub fn wait(&self, id: TaskId) -> Option<Wait> {
        let for_root = id == ROOT || self.tree[id].implicit == Some(ROOT);
        let when = |holds: bool, wait| holds.then_some(wait);
        let is_new = self.tasks[id].worker().is_some() && self.tasks[id].began.is_none();
        let is_moving = |(scope, _)| self.queue[scope].landing.is_some();
        when(!for_root && !self.run.approved, Wait::Plan)
            .or_else(|| when(!for_root && self.plans.is_being_edited(self.tree.name(id)), Wait::Edit))
            .or_else(|| {
                when(
                    self.tree.spec(id).needs_approval && self.tasks[id].approval != Approval::Given,
                    Wait::Approval,
                )
            })
            .or_else(|| when(self.run.halt.is_some(), Wait::Halted))
            .or_else(|| self.clash(self.principal(id)).map(Wait::Lock))
            .or_else(|| Limit::reached(self, id).map(Wait::Limit))
            .or_else(|| when(self.run.andon.is_some(), Wait::Andon))
            .or_else(|| when(self.run.low_disk.is_some(), Wait::Disk))
            .or_else(|| when(is_new && self.queue.is_full(self.tree[id].parent), Wait::Queue))
            .or_else(|| when(self.lock_request(id).turn.is_some_and(is_moving), Wait::Queue))
            .or_else(|| self.machine_wait(id))
            .or_else(|| {
                self.provider_delay(&self.agent(id), None).map(|(what, _)| Wait::Backoff(what.clone()))
            })
    }

    /// What keeps a task or a scope from any job or git operation, after one has failed.
    pub fn machine_wait(&self, id: TaskId) -> Option<Wait> {
        let what = Unavailable::Machine(id);
        match self.backoff.delays().get(&what) {
            Some(delay) if self.now < delay.until => Some(Wait::Backoff(what)),
            _ => self.backoff.control(id).filter(|control| !control.passed).map(|_| Wait::Control),
        }
    }

    /// The delay that keeps a session of this agent from starting, unless it is the `probe`.
    fn provider_delay(&self, agent: &Agent, probe: Option<JobId>) -> Option<(&Unavailable, &Delay)> {
        let is_on_probation = |job: JobId| {
            let since = if self.is_remote(&self.jobs[job]) {
                self.jobs.placed(job)
            } else {
                Some(self.jobs[job].issued)
            };
            self.jobs[job].end.is_none() && since.is_none_or(|since| self.now < since + PROBATION)
        };
        let others =
            self.backoff.of_agent(agent).filter(|(_, delay)| probe.is_none() || delay.probe != probe);
        let on =
            others.filter(|(_, delay)| self.now < delay.until || delay.probe.is_some_and(is_on_probation));
        on.max_by_key(|(_, delay)| delay.until)
    }

    /// The agent that the task's next session gets.
    pub fn agent(&self, id: TaskId) -> Agent {
        let (settings, task, spec) = (self.settings(), &self.tasks[id], self.tree.spec(id));
        let is_last = task.used(Retry::Attempt) == self.retries(id, Retry::Attempt).max(1);
        let without_model = task.model_unknown.then(|| TaskSpec { model: None, ..spec.clone() });
        let agent =
            settings.agents.for_task(self.tree.role(id), without_model.as_ref().unwrap_or(spec), is_last);
        let Some(fallback) = settings.agents.fallback.as_ref().filter(|it| it.kind != agent.kind) else {
            return agent;
        };
        // One that has a conversation stays with its agent, unless the wait is too long.
        let conversation = self.slots.conversation(&self.workflow().conversation(id, &self.tree).0);
        let talks_to = conversation.filter(|it| it.open).map(|it| it.kind);
        let leaves = |delay: &Delay| {
            talks_to != Some(agent.kind) || delay.is_too_long(settings.limits.max_wait, self.now)
        };
        let moves = talks_to == Some(fallback.kind)
            || self.provider_delay(&agent, None).is_some_and(|(_, it)| leaves(it));
        if moves && self.provider_delay(fallback, None).is_none() { fallback.clone() } else { agent }
    }

    /// The remote jobs that would not be issued now, and so must not begin if they are still queued.
    pub fn withheld(&self) -> BTreeSet<JobId> {
        let is_held = |id: JobId, job: &Job| {
            let waits = |session: &Session| {
                let is_delayed = self.provider_delay(&session.agent, Some(id)).is_some();
                is_delayed || self.run.andon.is_some() || limits::is_too_late(self, job.task)
            };
            job.cancelled.is_some() || self.run.halt.is_some() || job.session().is_some_and(waits)
        };
        self.jobs
            .open()
            .filter(|&(id, job)| self.is_remote(job) && is_held(id, job))
            .map(|(id, _)| id)
            .collect()
    }

    pub(super) fn lock_request(&self, id: TaskId) -> LockRequest {
        let (task, parent) = (&self.tasks[id], self.tree[id].parent);
        let has_lane =
            self.workflow().has_lane(self.tree.spec(id)) && id != ROOT && task.verifier().is_none();
        let turn = task.worker().filter(|_| task.phase == Phase::Pending).and_then(|worker| {
            match worker.work.is_none() && self.tasks[parent].scope().is_some_and(|scope| scope.merging) {
                true => Some((self.tree[parent].parent, parent)),
                false => (worker.catch_up && task.used(Retry::Conflict) > 0).then_some((parent, id)),
            }
        });
        LockRequest { task: id, lane: has_lane.then_some(parent), resources: self.resources(id), turn }
    }

    /// Its own, its planners' and its verifiers'. A planner needs none until its scope has closed.
    pub(super) fn resources(&self, id: TaskId) -> BTreeSet<String> {
        let plans =
            self.tree.role(id).plans() && matches!(self.tasks[id].phase, Phase::Pending | Phase::Open);
        let owners = self.tree.lineage(id).chain(self.verifiers(id)).filter(|_| !plans);
        owners.flat_map(|id| self.tree.spec(id).resources.iter().cloned()).collect()
    }

    pub(super) fn clash(&self, id: TaskId) -> Option<Clash> {
        let shared = self.plans.shared_paths(self.tree[id].parent, &self.tree);
        // A task and its dependency land in that order, so neither keeps the other from its lane.
        let needs = |one, other| self.tree.edges(one).needs.contains(&other);
        let overlap = |other| {
            let place = self.workflow().overlap(self.tree.spec(id), self.tree.spec(other), &shared);
            place.filter(|_| !needs(id, other) && !needs(other, id))
        };
        self.locks.clash(&self.lock_request(id), overlap)
    }

    /// The task would get a session now, if nothing made it [`State::wait`].
    pub(super) fn is_due(&self, id: TaskId) -> bool {
        let task = &self.tasks[id];
        let wants = match task.phase {
            Phase::Open => self.has_news(id) || self.is_idle(id),
            Phase::Pending if task.is_attached() || task.replay_from().is_some() || self.is_behind(id) => {
                false
            }
            Phase::Pending if self.unmet(id).next().is_none() => self.has_turn(id),
            Phase::Pending => matches!(self.early_base(id), Some(Ok(_))),
            _ => false,
        };
        let can_wake = || task.is_led() && self.run.probed && self.plans.proposal(id).is_none();
        wants && (task.phase != Phase::Open || can_wake()) && self.is_quiet(id) && self.is_active(id)
    }

    /// The planner is to be woken, although its tasks may be going on.
    pub fn has_news(&self, id: TaskId) -> bool {
        self.inbox.has_urgent(id) || self.tasks[id].scope().is_some_and(|scope| !scope.faults.is_empty())
    }

    /// The scope has nothing left to run. A wait for a person, the andon or a provider keeps its task live.
    pub(super) fn is_idle(&self, id: TaskId) -> bool {
        self.runtime.live(id).next().is_none() && !self.questions.is_asking(id)
    }

    /// The tasks that must land before this one starts.
    pub fn unmet(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        // A resource is held until landing, so its holder starts only when its verifiers will be able to.
        let holds = self.tree.role(id) == Role::Worker
            && self.tasks[id].began.is_none()
            && !self.resources(id).is_empty();
        let through =
            self.verifiers(id).filter(move |_| holds).flat_map(|verifier| &self.tree.edges(verifier).needs);
        let through = through.filter(move |&&need| self.tree.target(need) != Some(id));
        let landed = |id: TaskId| self.tasks[id].phase.is_landed();
        let is_met = move |need| {
            landed(need)
                && self.tree.target(need).is_none_or(|it| landed(it) || self.tree.target(id) == Some(it))
        };
        self.tree.edges(id).needs.iter().rev().chain(through).copied().filter(move |&need| !is_met(need))
    }

    /// Those of them that may still land.
    pub(super) fn awaited(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.unmet(id).filter(|&need| self.tasks[need].phase != Phase::Dropped)
    }

    /// The task of a rewound scope whose turn it is. One that waits for a task that has stopped is passed over.
    pub(super) fn next_in_order(&self, scope: TaskId) -> Option<TaskId> {
        let mut order = self.tasks[scope].scope()?.order.iter().copied();
        order.find(|&id| !self.tasks[id].phase.is_over() && self.awaited(id).next().is_none())
    }

    /// The task waits for one that had landed before it to land again.
    pub fn is_behind(&self, id: TaskId) -> bool {
        let next = || self.next_in_order(self.tree[id].parent);
        id != ROOT && self.tasks[id].verifier().is_none() && next().is_some_and(|next| next != id)
    }

    /// In rounds, and where they share a resource, verifiers judge one at a time until one fails.
    fn judges_in_turn(&self, id: TaskId) -> bool {
        self.workflow().has_rounds() || !self.resources(id).is_empty()
    }

    /// The task's verifiers that are under way, or may start.
    pub(super) fn next_verifiers(&self, id: TaskId) -> Vec<TaskId> {
        let (phase, in_turn) = (|it: TaskId| &self.tasks[it].phase, self.judges_in_turn(id));
        let is_decided = in_turn && self.verifiers(id).any(|it| phase(it).is_stuck());
        let under_way =
            self.verifiers(id).filter(|&it| matches!(phase(it), Phase::Running | Phase::Asking { .. }));
        let can_start =
            |&it: &TaskId| !is_decided && *phase(it) == Phase::Pending && self.unmet(it).next().is_none();
        under_way
            .chain(self.verifiers(id).filter(can_start))
            .take(if in_turn { 1 } else { usize::MAX })
            .collect()
    }

    /// A verifier's target is ready for it.
    fn has_turn(&self, id: TaskId) -> bool {
        self.tree.target(id).is_none_or(|target| match &self.tasks[target].phase {
            Phase::Verifying { .. } => {
                let is_quiet = if self.judges_in_turn(target) {
                    self.is_quiet(target)
                } else {
                    self.jobs.own(target).is_none()
                };
                is_quiet && self.next_verifiers(target).contains(&id)
            }
            phase => phase.is_landed() && self.tree[id].implicit.is_none(),
        })
    }

    /// The first plan is there, and waits for a person.
    pub fn awaits_approval(&self) -> bool {
        let is_asleep =
            self.tasks[ROOT].phase == Phase::Open && self.jobs.own(ROOT).is_none() && !self.has_news(ROOT);
        !self.run.approved && is_asleep && self.tree.planned(ROOT).next().is_some()
    }

    /// The task needs a person's approval, and has not had it.
    pub fn lacks_approval(&self, id: TaskId) -> bool {
        let task = &self.tasks[id];
        self.tree.spec(id).needs_approval && task.approval != Approval::Given && task.phase == Phase::Pending
    }

    /// The approvals and answers that would let these waiting tasks, and those that have asked, go on.
    pub(super) fn needed_from_person(&self, waits: &[(TaskId, Wait)]) -> Option<String> {
        if waits.iter().any(|(_, wait)| *wait == Wait::Plan) {
            return Some("the plan needs your approval (orchestrate approve)".into());
        }
        let approvals = waits.iter().filter(|(_, wait)| *wait == Wait::Approval);
        let approvals = approvals.map(|&(id, _)| format!("orchestrate approve {}", self.tree.name(id)));
        let asked = self.questions.open().filter(|(_, question)| question.assignee.is_none());
        let commands =
            approvals.chain(asked.map(|(id, _)| format!("orchestrate answer {id} TEXT"))).collect::<Vec<_>>();
        (!commands.is_empty()).then(|| format!("all that is left needs you ({})", text::list(&commands, 5)))
    }
}
