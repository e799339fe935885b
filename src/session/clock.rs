//! A command's deadlines, counted in the time during which the machine and the keeper were awake. Pure.

use std::time::Duration;

/// How long a CLI may stay after its final result.
const LINGER: Duration = Duration::from_secs(60);
/// The keeper looks several times a second, so a longer step is time in which it did not run.
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// A step this long is a suspend, and not just a busy machine.
const SUSPEND: Duration = Duration::from_secs(15);
/// How long after a suspend a failure is blamed on it.
const AFTERMATH: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expiry {
    Total,
    Idle,
    Linger,
}

pub struct Clock {
    pub total: Duration,
    pub idle: Duration,
    pub awake: Duration,
    last_life: Duration,
    final_result: Option<Duration>,
    woke: Option<Duration>,
}

impl Clock {
    pub fn new(total: Duration, idle: Duration) -> Self {
        Self { total, idle, awake: Duration::ZERO, last_life: Duration::ZERO, final_result: None, woke: None }
    }

    /// `step` is the wall-clock time since the last call, and `continued` says that SIGCONT came in it.
    pub fn advance(&mut self, step: Duration, continued: bool) {
        if continued || step >= SUSPEND {
            self.woke = Some(self.awake);
        } else {
            self.awake += step.min(LONGEST_STEP);
        }
    }

    pub fn saw_life(&mut self) {
        self.last_life = self.awake;
    }

    pub fn saw_final_result(&mut self) {
        self.final_result = Some(self.awake);
    }

    /// Once half the idle limit has passed in silence, this is that half.
    pub fn long_silence(&self) -> Option<Duration> {
        Some(self.idle / 2).filter(|half| self.awake - self.last_life >= *half)
    }

    pub fn expiry(&self) -> Option<Expiry> {
        let limit = if self.awake >= self.total {
            Some(Expiry::Total)
        } else {
            (self.awake - self.last_life >= self.idle).then_some(Expiry::Idle)
        };
        match self.final_result {
            // The work is done, so no limit can turn it into a failure.
            Some(at) => (limit.is_some() || self.awake - at >= LINGER).then_some(Expiry::Linger),
            None => limit,
        }
    }

    /// Whether the command never really got going again after a suspend.
    pub fn just_woke(&self) -> bool {
        let failed_at = if self.expiry() == Some(Expiry::Idle) { self.last_life } else { self.awake };
        self.woke.is_some_and(|woke| failed_at < woke + AFTERMATH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> Clock {
        Clock::new(Duration::from_secs(5400), Duration::from_secs(1200))
    }

    fn seconds_to_expiry(clock: &mut Clock, talking: bool) -> (u32, Expiry) {
        let mut tick = |second| {
            clock.advance(Duration::from_secs(1), false);
            if talking {
                clock.saw_life();
            }
            clock.expiry().map(|expiry| (second, expiry))
        };
        (1..10_000).find_map(&mut tick).unwrap()
    }

    #[test]
    fn silence_meets_the_idle_limit_and_talk_the_total() {
        assert_eq!(seconds_to_expiry(&mut clock(), false), (1200, Expiry::Idle));
        assert_eq!(seconds_to_expiry(&mut clock(), true), (5400, Expiry::Total));
    }

    #[test]
    fn a_cli_has_a_minute_after_its_result_however_much_it_talks() {
        let mut clock = clock();
        clock.saw_final_result();
        assert_eq!(seconds_to_expiry(&mut clock, true), (60, Expiry::Linger));
    }

    #[test]
    fn a_suspend_costs_no_time_and_is_blamed_only_until_the_session_recovers() {
        for (talking, expected, blamed) in [(false, 1200, true), (true, 5400, false)] {
            let mut clock = clock();
            clock.advance(Duration::from_secs(8 * 3600), false);
            assert!(clock.just_woke());
            assert_eq!(seconds_to_expiry(&mut clock, talking).0, expected);
            assert_eq!(clock.just_woke(), blamed);
        }
    }
}
