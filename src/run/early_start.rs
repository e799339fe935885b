//! When a worker may start on a dependency that has not landed, and when its work is to be replayed.

use super::event::ReplayRequest;
use super::model::{Phase, Scope, TaskId};
use super::state::State;
use crate::git::Rev;

impl State {
    /// The task's one unlanded dependency, if a verifier is at work on that and nothing forbids an early start.
    fn early_dependency(&self, id: TaskId) -> Option<TaskId> {
        let (task, scope) = (&self.tasks[id], self.tasks[self.tree[id].parent].scope());
        let is_new = task.phase == Phase::Pending && task.began.is_none() && task.worker()?.start.is_none();
        let mut unmet = (is_new && self.workflow().starts_early()).then(|| self.unmet(id))?;
        let need =
            unmet.next().filter(|&it| self.tasks[it].phase.is_verifying() && unmet.next().is_none())?;
        let is_free = |it| !self.tree.spec(it).needs_approval && self.tree.spec(it).grants.is_empty();
        let is_plain = |it| self.resources(it).is_empty() && self.verifiers(it).chain([it]).all(is_free);
        let is_hopeful =
            !self.is_quiet(need) && !self.verifiers(need).any(|it| self.tasks[it].phase.is_stuck());
        let builds_on_tip = !self.tree.spec(id).read_only && scope.and_then(Scope::incoming).is_none();
        (is_hopeful && self.is_on_its_way(need) && builds_on_tip && is_plain(id) && is_plain(need))
            .then_some(need)
    }

    /// The commit on which the task may start early, which is that dependency's work on the tip; or else what the
    /// engine must do to make it.
    pub(super) fn early_base(&self, id: TaskId) -> Option<Result<Rev, ReplayRequest>> {
        let (need, tip) = (&self.tasks[self.early_dependency(id)?], self.tip_above(id));
        let work = need.phase.work()?;
        let request = ReplayRequest { work: work.commit.clone(), from: None, onto: tip.clone() };
        match self.runtime.early_bases.get(&id).filter(|(asked, _)| *asked == request) {
            _ if need.worker().is_some_and(|it| it.from.as_ref() == Some(&tip.commit)) => {
                Some(Ok(work.clone()))
            }
            Some((_, base)) => base.clone().map(Ok),
            None => Some(Err(request)),
        }
    }

    /// The replay that the task waits for, now that nothing else holds it up.
    pub(super) fn due_replay(&self, id: TaskId) -> Option<ReplayRequest> {
        let (task, from) = (&self.tasks[id], self.tasks[id].replay_from()?.clone());
        let rests = matches!(task.phase, Phase::Pending | Phase::Waiting { .. }) && self.is_quiet(id);
        let request = ReplayRequest {
            work: self.work(id)?.commit.clone(),
            from: Some(from),
            onto: self.tip_above(id).clone(),
        };
        (rests && self.unmet(id).next().is_none() && self.is_active(id) && !self.is_behind(id))
            .then_some(request)
    }

    /// The task has not stopped, and neither it nor a verifier of it waits for another.
    pub(super) fn is_on_its_way(&self, id: TaskId) -> bool {
        let mut needs = self.verifiers(id).chain([id]).flat_map(|it| self.unmet(it));
        !self.tasks[id].phase.is_over() && needs.all(|need| self.tree.target(need) == Some(id))
    }
}
