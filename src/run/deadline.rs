//! `--until`: start nothing that will not finish, land what is done, and stop in time.

use jiff::{SignedDuration, Timestamp};

use super::{Cause, Phase, ROOT, State, TaskId, Tone};
use crate::job::Role;
use crate::settings::Verifiers;

impl State {
    /// The mean length of the role's sessions in this run, or of its checks.
    pub(super) fn pace(&self, role: Option<Role>) -> SignedDuration {
        self.index.pace.get(&role).map_or(SignedDuration::ZERO, |&(total, count)| total / count)
    }

    /// When sessions are ended, and when checks are.
    fn cutoffs(&self) -> Option<(Timestamp, Timestamp)> {
        let until = self.settings().limits.until?;
        let window = until.duration_since(self.agenda.since.unwrap_or(self.charter.created));
        let to_stop = (window / 40).clamp(SignedDuration::from_secs(1), SignedDuration::from_secs(30));
        // Each level may have a batch under way, and then one more to check.
        let to_land = to_stop + self.pace(None) * 2 * (self.index.depth as i32 + 1);
        Some((until - to_stop - to_land.min(window / 2), until - to_stop))
    }

    pub(super) fn is_too_late(&self, id: TaskId) -> bool {
        let role = self.role(id);
        let is_judged = role == Role::Worker && self.settings().verifiers == Verifiers::Always;
        let after = if is_judged { self.pace(Some(Role::Verifier)) } else { SignedDuration::ZERO };
        // A verifier is the last step of work that is already paid for, so it is always worth a try.
        let needed =
            if role == Role::Verifier { SignedDuration::ZERO } else { self.pace(Some(role)) + after };
        self.agenda.winding || self.cutoffs().is_some_and(|(sessions, _)| self.now + needed >= sessions)
    }

    pub(super) fn watch_deadline(&mut self) {
        let Some((sessions, checks)) = self.cutoffs() else { return };
        if self.now >= sessions {
            self.wind_down();
        }
        if self.now >= checks {
            self.halt_for_deadline();
            self.pause(|job| !job.is_manual());
        }
    }

    pub(super) fn halt_for_deadline(&mut self) {
        self.halt(Cause::Deadline, "the deadline has come; what was finished has landed".into());
    }

    pub(super) fn wind_down(&mut self) {
        if !std::mem::replace(&mut self.agenda.winding, true) {
            self.note(Tone::Plain, ROOT, "the deadline is near: landing what is finished");
            self.pause(|job| job.session().is_some() && !job.is_manual());
            self.stir_all(self.scopes.keys().copied().collect::<Vec<_>>());
        }
    }

    /// Puts an open scope's tip in its parent's queue, once all below it has landed. The scope stays as it is.
    pub(super) fn offer_early(&mut self, id: TaskId) {
        let (task, scope) = (&self.tasks[id], &self.scopes[id]);
        let tip = Some(&scope.tip.commit);
        let is_open = matches!(task.phase, Phase::Open | Phase::Verifying) && !self.specs[id].read_only;
        let has_news = tip != task.from.as_ref() && tip != scope.offered.as_ref();
        if !self.agenda.winding
            || id == ROOT
            || !is_open
            || !has_news
            || !self.is_quiet(id)
            || self.is_busy(id)
        {
            return;
        }
        let (phase, tip) = (task.phase, scope.tip.clone());
        (self.scopes[id].early, self.scopes[id].offered) = (Some(phase), Some(tip.commit.clone()));
        self.tasks[id].work = Some(tip);
        self.set_phase(id, Phase::Queued);
    }
}
