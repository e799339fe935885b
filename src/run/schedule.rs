//! Giving sessions to the tasks that want one.

use std::cmp::Reverse;
use std::ops::Bound;

use super::queue::LARGEST_BATCH;
use super::{Duty, Phase, ROOT, Scope, Session, State, TaskId, Tone, Wait};
use crate::agent::{Agent, Kind};
use crate::git::{Oid, Rev};
use crate::job::{Pool, Role};

/// Lower goes first: finishing before starting, and then the longest remaining chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Finish,
    Start(Reverse<u32>),
}

impl State {
    pub(super) fn rank(&self, id: TaskId) -> Rank {
        if self.role(id) != Role::Worker || self.tasks[id].began.is_some() {
            Rank::Finish
        } else {
            // Rounds go in the plan's order.
            Rank::Start(Reverse(if self.in_rounds() { 0 } else { self.links(id).chain }))
        }
    }

    pub(super) fn free_places(&self) -> usize {
        let running = self.open_jobs().filter(|(_, job)| job.session().is_some()).count();
        self.settings().jobs().saturating_sub(running)
    }

    pub(super) fn schedule(&mut self) {
        let mut after = Bound::Unbounded;
        let mut free = self.free_places();
        while free > 0
            && let Some(&(rank, id)) = self.agenda.ready.range((after, Bound::Unbounded)).next()
        {
            after = Bound::Excluded((rank, id));
            if matches!(rank, Rank::Start(Reverse(chain)) if self.about_to_follow(chain, free) == free) {
                break;
            }
            if !self.is_due(id) {
                self.agenda.ready.remove(&(rank, id));
                self.stir(id);
                continue;
            }
            match self.wait(id) {
                None => {
                    self.agenda.ready.remove(&(rank, id));
                    self.start_session(id, self.agent(id));
                    free -= 1;
                }
                Some(Wait::Approval) if !self.tasks[id].announced => {
                    self.tasks[id].announced = true;
                    let (goal, path) = (&self.specs[id].scoped_goal, self.name(id));
                    self.note(
                        Tone::Attention,
                        id,
                        format!("needs your approval (orchestrate approve {path}): {goal}"),
                    );
                }
                Some(Wait::Resource(..)) => self.release_all_but_lane(self.principal(id)),
                Some(Wait::Budget(purse)) if self.is_spent(purse) && !self.is_busy(purse) => {
                    self.run_dry(purse)
                }
                Some(_) => {}
            }
        }
    }

    /// How many tasks, up to `most`, are a moment's git work from letting a longer chain than this go on. A place is
    /// kept for each, since a session that took it would hold it for minutes.
    fn about_to_follow(&self, chain: u32, most: usize) -> usize {
        let landing = self.agenda.errands.iter().flat_map(|&owner| {
            let landing = self.scopes.get(&owner).and_then(|scope| scope.landing.as_ref());
            let queued = self.links(owner).queue.iter().take(LARGEST_BATCH).map(|&(_, task)| task);
            let inspected = (self.tasks[owner].phase == Phase::Inspecting).then_some(owner);
            queued
                .chain(landing.into_iter().flat_map(|landing| landing.tasks.iter().copied()))
                .chain(inspected)
        });
        landing.filter(|&task| self.links(task).chain > chain + 1).take(most).count()
    }

    /// The agent that the task's next session gets.
    pub fn agent(&self, id: TaskId) -> Agent {
        let (agents, task, role) = (&self.settings().agents, &self.tasks[id], self.role(id));
        let is_last = task.attempts > 0 && task.attempts + 1 == self.max_attempts(id);
        let mut agent = agents.for_task(role, &self.specs[id], is_last);
        if task.model_unknown {
            agent.model = agents
                .all()
                .iter()
                .find(|known| known.kind == agent.kind)
                .and_then(|known| known.model.clone());
        }
        let talks_to =
            self.conversations.get(&self.speaker(id)).filter(|talk| talk.open).map(|talk| talk.kind);
        match &agents.fallback {
            Some(fallback) if self.falls_back(agent.kind, fallback.kind, talks_to) => fallback.clone(),
            _ => agent,
        }
    }

    /// A person's session starts whatever the limits say.
    pub(super) fn start_attached(&mut self, id: TaskId) {
        if self.is_quiet(id) {
            self.start_session(
                id,
                Agent { kind: Kind::Manual, model: None, args: Vec::new(), command: None },
            );
        }
    }

    fn start_session(&mut self, id: TaskId, agent: Agent) {
        let (role, principal) = (self.role(id), self.principal(id));
        if self.clash(principal).is_none() {
            self.claim(principal);
        }
        self.open_purse(id);
        let costs = !matches!(agent.kind, Kind::Manual | Kind::Command);
        let reservation = costs.then(|| self.reservation(id)).flatten();
        let (rev, merge) = match role {
            Role::Planner | Role::Subplanner => self.begin_wake(id),
            Role::Worker => self.begin_work(id),
            Role::Verifier => (self.begin_judging(id), None),
        };
        let (slot, continues) =
            self.seat(id, if role == Role::Verifier { Pool::Verify } else { Pool::Work }, agent.kind);
        let letters = self.scopes.get(&id).map_or(0, |scope| scope.posted);
        let (kind, now) = (agent.kind, self.now);
        let duty =
            Duty::Session(Box::new(Session { role, agent, continues, reservation, letters, asked: 0 }));
        let job = self.issue(id, duty, slot, rev, merge);
        self.watch_probe(kind, job);
        let task = &mut self.tasks[id];
        (task.job, task.answered) = (Some(job), false);
        task.began.get_or_insert(now);
        if !role.plans() {
            self.set_phase(id, Phase::Running);
        }
        let who = self.title(id);
        let round =
            self.tasks[principal].round.map(|(_, round)| format!(", round {round}")).unwrap_or_default();
        self.note(Tone::Plain, id, format!("{who} started{round}"));
    }

    /// Where a worker's session starts, and what is merged into that first.
    fn begin_work(&mut self, id: TaskId) -> (Rev, Option<Oid>) {
        let parent = self.tasks[id].parent;
        let is_new = self.tasks[id].work.is_none();
        if is_new && self.scopes[parent].merging {
            self.scopes[parent].behind = Some(self.scopes[self.tasks[parent].parent].tip.commit.clone());
        }
        if self.in_rounds() && self.tasks[id].round.is_none() {
            let done = self.planned(ROOT).filter(|&id| self.tasks[id].round.is_some()).count();
            self.tasks[id].round = Some((self.scopes[ROOT].phases, done as u32 + 1));
        }
        let Scope { tip, behind, .. } = self.scopes[parent].clone();
        let writes = !self.specs[id].read_only;
        let task = &mut self.tasks[id];
        if is_new || task.catch_up {
            task.from = Some(tip.commit.clone());
        }
        match task.work.clone() {
            Some(work) => (work, task.catch_up.then_some(tip.commit)),
            None => {
                task.carries = behind.filter(|_| writes && task.start.is_none());
                (tip, task.start.clone().or(task.carries.clone()))
            }
        }
    }
}
