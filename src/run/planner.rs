//! When a planner is woken, and what its answer does to its scope.

use super::{
    Close, JobId, Letter, Papers, Phase, Proposal, Purpose, ROOT, Scope, Setback, Source, State, TaskId, Tone,
};
use crate::git::{Oid, Rev};
use crate::handoff::Status;
use crate::plan::{Fault, Plan};
use crate::text;

/// How often a bad answer goes back to its planner.
const STRIKES: u32 = 3;
const BARREN_WAKES: u32 = 4;

impl State {
    pub(super) fn post(&mut self, id: TaskId, letter: Letter, is_urgent: bool) {
        let scope = &mut self.scopes[id];
        scope.posted += 1;
        if is_urgent {
            scope.urgent = scope.posted;
        }
        self.letters.insert((id, scope.posted), letter);
        self.stir(id);
    }

    /// The letters that a planner has not read, up to this number.
    pub fn unread(&self, id: TaskId, last: u32) -> impl Iterator<Item = &Letter> {
        self.letters.range((id, 0)..=(id, last)).map(|(_, letter)| letter)
    }

    /// The scope has nothing left to run. A wait for a person, the andon or a provider keeps its task live.
    fn is_idle(&self, id: TaskId) -> bool {
        self.live(id).next().is_none() && !self.is_asking(id)
    }

    fn is_vetting(&self, id: TaskId) -> bool {
        !self.control.probed || self.proposals.values().any(|proposal| proposal.scope == id)
    }

    pub(super) fn wants_wake(&self, id: TaskId) -> bool {
        let scope = &self.scopes[id];
        let has_cause = !scope.faults.is_empty() || scope.urgent > scope.read || self.is_idle(id);
        has_cause && scope.leaderless.is_none() && !self.is_vetting(id)
    }

    /// A wake now would be one with nothing running. Going over the same ground after a mishap is no new wake.
    fn is_barren(&self, id: TaskId) -> bool {
        let scope = &self.scopes[id];
        let is_new = scope.revisions > 0 && scope.faults.is_empty() && self.tasks[id].interrupted.is_none();
        is_new && self.live(id).all(|child| self.tasks[child].phase == Phase::Asking)
    }

    pub(super) fn advance_planner(&mut self, id: TaskId) {
        if !self.control.probed {
            return self.run_checks(ROOT, Purpose::Probe, &self.charter.base.clone(), self.checks());
        }
        if self.is_vetting(id) {
            return self.vet(id);
        }
        if self.tasks[id].job.is_some() || !self.is_active(id) {
            return;
        }
        let scope = &self.scopes[id];
        let closes_itself = scope.leaderless.is_some() || scope.merging && scope.urgent <= scope.read;
        if closes_itself && self.is_idle(id) {
            self.close_unled(id);
        } else if scope.barren >= BARREN_WAKES && self.wants_wake(id) && self.is_barren(id) {
            let reason = format!("its planner was woken {BARREN_WAKES} times in a row, and nothing landed");
            self.close_short(id, Phase::Blocked, Setback::new(reason));
        }
    }

    /// Closes a scope that has nothing left to run, and no planner to wake.
    fn close_unled(&mut self, id: TaskId) {
        let unsettled = self.unsettled(id);
        let Scope { merging, leaderless, behind, .. } = self.scopes[id].clone();
        let by_design = id == ROOT && !self.settings().replan;
        self.scopes[id].merging = false;
        match leaderless {
            _ if unsettled.is_empty() && (by_design || merging && behind.is_none()) => self.enter_gates(id),
            Some(_) if by_design => {
                self.close_short(
                    id,
                    Phase::Failed,
                    Setback::new(format!("not landed: {}", self.names(&unsettled))),
                );
            }
            Some(reason) => self.close_short(id, Phase::Failed, Setback::new(reason)),
            None => self.stir(id),
        }
    }

    fn close_short(&mut self, id: TaskId, phase: Phase, setback: Setback) {
        self.tasks[id].work = Some(self.scopes[id].tip.clone());
        self.give_up(id, phase, setback);
    }

    /// Opens the scope if need be, and says where the planner's session starts and what is merged into that.
    pub(super) fn begin_wake(&mut self, id: TaskId) -> (Rev, Option<Oid>) {
        if self.tasks[id].phase == Phase::Pending {
            self.open_scope(id);
        } else if self.is_barren(id) {
            self.scopes[id].barren += 1;
        }
        if std::mem::take(&mut self.scopes[id].merging) {
            self.release_all_but_lane(id);
        }
        (self.scopes[id].tip.clone(), self.scopes[id].behind.clone())
    }

    fn open_scope(&mut self, id: TaskId) {
        let Scope { tip, green, .. } = self.scopes[self.tasks[id].parent].clone();
        let (from, start) = (self.tasks[id].from.clone(), self.tasks[id].start.take());
        if from.is_some() {
            // It was closed and is taken up again, perhaps after new dependencies.
            self.scopes[id].behind = start.or(Some(tip.commit).filter(|tip| from.as_ref() != Some(tip)));
            self.post(
                id,
                Letter::Notice(Setback::new("your scope was opened again; its brief may have changed")),
                true,
            );
            return self.reopen(id);
        }
        let (posted, job) = self.scopes.get(&id).map_or((0, None), |dropped| (dropped.posted, dropped.job));
        self.tasks[id].from = Some(tip.commit.clone());
        self.scopes.insert(id, Scope { behind: start, posted, job, ..Scope::at(tip, green) });
        self.plans.insert(id, Plan::default());
        self.index_plan(id);
        self.set_phase(id, Phase::Open);
    }

    /// A planner's session has finished with a revision, a handoff, or a question.
    pub(super) fn planner_answered(&mut self, job: JobId, papers: Papers) {
        let id = self.jobs[job].task;
        let mut revision = papers.revision.unwrap_or_default();
        let mut close = None;
        if let Some(handoff) = papers.handoff {
            self.tasks[id].no_change = handoff.no_change;
            match handoff.status {
                Ok(status) => close = Some(Close { status, gist: handoff.gist }),
                Err(message) => revision.faults.push(Fault::new("handoff.md", message)),
            }
        }
        self.proposals.push(Proposal { scope: id, revision, source: Source::Planner { job, close } });
    }

    /// The planner's answer was taken, so what its prompt showed is now read.
    pub(super) fn answer_taken(&mut self, job: JobId, close: Option<Close>) {
        let id = self.jobs[job].task;
        let last = self.jobs[job].session().map_or(0, |session| session.letters);
        for key in self.letters.range((id, 0)..=(id, last)).map(|(&key, _)| key).collect::<Vec<_>>() {
            if let Some(Letter::Question(number)) = self.letters.remove(&key) {
                self.pass_up(number, id);
            }
        }
        let scope = &mut self.scopes[id];
        (scope.read, scope.strikes, scope.faults) = (last, 0, Vec::new());
        self.tasks[id].setback = None;
        self.fired(id);
        self.close_conversation(id);
        close.into_iter().for_each(|close| self.close(id, close));
    }

    fn close(&mut self, id: TaskId, Close { status, gist }: Close) {
        let is_running = |&child: &TaskId| {
            let task = &self.tasks[child];
            task.job.is_some()
                || task.phase.is_mechanical()
                || matches!(task.phase, Phase::Open | Phase::Asking)
        };
        let running = self.links(id).children.iter().copied().filter(is_running).collect::<Vec<_>>();
        let unsettled = self.unsettled(id);
        let void = if self.is_asking(id) {
            "a question of yours was still open".to_owned()
        } else if !running.is_empty() {
            format!("these tasks were still running: {}", self.names(&running))
        } else if self.scopes[id].posted > self.scopes[id].read {
            "there was news that you had not seen".to_owned()
        } else if status == Status::Success && !unsettled.is_empty() {
            format!(
                "`success` needs every task landed or dropped, and these were neither: {}",
                self.names(&unsettled)
            )
        } else if status == Status::Success {
            self.note(Tone::Plain, id, format!("closed: {gist}"));
            return self.enter_gates(id);
        } else {
            return self.close_short(
                id,
                Phase::Blocked,
                Setback::new(format!("its planner closed it as `{status}`")).quoting(&gist),
            );
        };
        self.note(Tone::Plain, id, format!("its close is void: {void}"));
        self.post(
            id,
            Letter::Notice(Setback::new(format!("your close as `{status}` was void: {void}"))),
            false,
        );
    }

    /// Sends a bad answer back to its planner, or gives the planner up.
    pub(super) fn strike(&mut self, id: TaskId, faults: Vec<String>) {
        self.note(Tone::Bad, id, format!("the planner's answer was refused: {}", text::list(&faults, 2)));
        let reason =
            format!("its planner gave no valid plan in {} tries: {}", STRIKES + 1, text::list(&faults, 3));
        let scope = &mut self.scopes[id];
        (scope.faults, scope.strikes) = (faults, scope.strikes + 1);
        if scope.strikes > STRIKES {
            scope.leaderless = Some(reason);
            self.withdraw_questions(id);
            for number in self.index.open_questions.clone() {
                self.pass_up(number, id);
            }
        }
        self.stir(id);
    }
}
