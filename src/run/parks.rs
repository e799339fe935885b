//! Waiting out a provider's usage limit or outage, for the whole tree at once.

use jiff::{SignedDuration, Timestamp};

use super::{JobId, Park, ROOT, State, Tone};
use crate::agent::Kind;
use crate::text;

/// A rejection comes within seconds, so a probe that lives this long has got through.
const PROBATION: SignedDuration = SignedDuration::from_secs(60);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(15);

impl State {
    /// The provider turned a session away.
    pub(super) fn park(&mut self, job: JobId, kind: Kind, why: &str, resets: Option<Timestamp>) {
        let (now, old) = (self.now, self.control.parks.get(&kind).cloned());
        let resets = resets.filter(|&resets| resets > now);
        // Sessions that started before the wait was over only bring the same news again.
        if let Some(old) = old.as_ref().filter(|old| self.jobs[job].issued < old.until) {
            let until = old.until.max(resets.unwrap_or(now));
            self.control.parks.insert(kind, Park { until, ..old.clone() });
            return;
        }
        let strikes = old.as_ref().map_or(0, |old| old.strikes);
        let until = resets.unwrap_or(now + LONGEST_BACKOFF.min(FIRST_BACKOFF * 3_i32.pow(strikes.min(6))));
        let since = old.as_ref().map_or(now, |old| old.since);
        self.control
            .parks
            .insert(kind, Park { why: why.into(), since, until, strikes: strikes + 1, probe: None });
        let tone = if old.is_none() { Tone::Attention } else { Tone::Plain };
        self.note(
            tone,
            ROOT,
            format!("{kind}: {why}; trying again in {}", text::span(until.duration_since(now))),
        );
    }

    /// A session got through.
    pub(super) fn unpark(&mut self, job: JobId, kind: Kind) {
        if self.control.parks.get(&kind).is_some_and(|park| self.jobs[job].issued >= park.until) {
            self.control.parks.remove(&kind);
            self.note(Tone::Good, ROOT, format!("{kind} is answering again"));
        }
    }

    /// Makes the job the probe, if its agent needs one.
    pub(super) fn watch_probe(&mut self, kind: Kind, job: JobId) {
        if let Some(park) =
            self.control.parks.get(&kind).filter(|park| self.probe_age(park).is_none()).cloned()
        {
            self.control.parks.insert(kind, Park { probe: Some(job), ..park });
        }
    }

    fn probe_age(&self, park: &Park) -> Option<SignedDuration> {
        let probe = park.probe.filter(|&probe| self.jobs[probe].end.is_none())?;
        Some(self.now.duration_since(self.running_since(probe).unwrap_or(self.now)))
    }

    pub(super) fn is_parked(&self, kind: Kind) -> bool {
        let on_probation = |park| self.probe_age(park).is_some_and(|age| age < PROBATION);
        self.control.parks.get(&kind).is_some_and(|park| self.now < park.until || on_probation(park))
    }

    /// The wait is longer than the person allows.
    pub(super) fn is_parked_long(&self, kind: Kind) -> bool {
        let is_long = |park: &Park| park.until.duration_since(park.since) > self.settings().limits.max_wait;
        self.control.parks.get(&kind).is_some_and(|park| self.now < park.until && is_long(park))
    }

    /// Whether a task goes to the fallback. One with a conversation stays with its agent, unless the wait is too long.
    pub(super) fn falls_back(&self, first: Kind, fallback: Kind, talks_to: Option<Kind>) -> bool {
        let stays = talks_to == Some(first) && !self.is_parked_long(first);
        let moves = self.is_parked(first) && !stays || talks_to == Some(fallback);
        first != fallback && moves && !self.is_parked(fallback)
    }

    /// A person who resumes the run may have mended the cause, so one session tries.
    pub(super) fn shorten_long_parks(&mut self) {
        let now = self.now;
        for (kind, park) in self.control.parks.clone() {
            let until = if self.is_parked_long(kind) { now } else { park.until };
            self.control.parks.insert(kind, Park { since: now, until, ..park });
        }
    }
}
