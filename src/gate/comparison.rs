//! The rule for a check: a test that passed on the tip must pass on the merged commit. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::declared::{Declared, own_name};
use super::refusal::{TestFaults, names};
use crate::handoff::Removal;
use crate::job::{TestId, TestOutcome, TestSet};

/// One run of a command on one tree.
#[derive(Clone, Debug, Default)]
pub struct CheckRun {
    /// Whether it exited with 0.
    pub passed: bool,
    /// `exit 1`, `timed out after 30m`.
    pub ending: String,
    /// Whether it started from nothing.
    pub is_fresh: bool,
    pub set: TestSet,
}

/// The runs of one command on three trees. A tree on which it has not run holds the candidate to nothing.
#[derive(Clone, Copy)]
pub struct CheckRuns<'a> {
    pub base: &'a [CheckRun],
    pub tip: &'a [CheckRun],
    pub candidate: &'a [CheckRun],
}

/// How a check may be red.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Leeway {
    None,
    /// A task's own check must exit with 0, but may mean a new test to fail, as `! pytest bug.py` does.
    OwnCheck,
    /// The goal is to make it pass, and it has not passed yet.
    ExpectRed,
    /// The tests that are red on the base are accepted.
    KnownFailures,
}

impl Leeway {
    /// Whether the check may exit with another code than 0. It is then held to its runs on the base too.
    pub fn allows_red(self) -> bool {
        matches!(self, Leeway::ExpectRed | Leeway::KnownFailures)
    }
}

/// Each reason starts with how the command ended. The variants go from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Green,
    /// It was expected to be red, and is no worse than on the tip.
    StillRed(String),
    Red {
        /// A second run on the tip may show that the tests in question come and go by themselves.
        doubts_tip: bool,
        reason: String,
    },
}

impl Comparison {
    /// Why it will not do.
    pub fn fault(&self, may_stay_red: bool) -> Option<&str> {
        match self {
            Comparison::Red { reason, .. } => Some(reason),
            Comparison::StillRed(reason) if !may_stay_red => Some(reason),
            _ => None,
        }
    }
}

/// The best that any of the candidate's runs shows. A run from nothing outweighs those that are not.
pub fn compare(runs: CheckRuns, removals: &[Removal], leeway: Leeway) -> Comparison {
    let rule = Rule::new(runs, removals, leeway);
    let has_fresh = runs.candidate.iter().any(|run| run.is_fresh);
    let best = runs.candidate.iter().filter(|run| run.is_fresh == has_fresh).map(|run| rule.judge(run)).min();
    best.unwrap_or(Comparison::Red { doubts_tip: false, reason: "it has not run".into() })
}

type Counts<'a> = BTreeMap<&'a TestId, usize>;

struct Rule<'a> {
    leeway: Leeway,
    declared: Declared<'a>,
    /// The tip's runs that say the most.
    tip: Vec<Outcomes<'a>>,
    has_one_tip_run: bool,
    base: Vec<Outcomes<'a>>,
    /// The families of the ids that one run of a tree had, and another lacked.
    unstable: BTreeSet<TestId>,
}

impl<'a> Rule<'a> {
    fn new(runs: CheckRuns<'a>, removals: &'a [Removal], leeway: Leeway) -> Self {
        let rank = |run: &CheckRun| (run.passed, !run.is_cut_short());
        let best = runs.tip.iter().map(rank).max();
        let mut unstable = BTreeSet::new();
        for tree in [runs.base, runs.tip, runs.candidate].into_iter().filter(|tree| tree.len() > 1) {
            let whole = tree.iter().filter(|run| !run.is_cut_short());
            let ids: Vec<BTreeSet<_>> =
                whole.map(|run| run.set.tests.iter().map(|(id, _)| id).collect()).collect();
            unstable.extend(
                ids.windows(2).flat_map(|pair| pair[0].symmetric_difference(&pair[1])).map(|id| family(id)),
            );
        }
        let earlier = runs.base.iter().chain(runs.tip).flat_map(|run| &run.set.tests).map(|(id, _)| id);
        Self {
            leeway,
            declared: Declared::new(removals, earlier),
            tip: runs.tip.iter().filter(|run| Some(rank(run)) == best).map(Outcomes::of).collect(),
            has_one_tip_run: runs.tip.len() == 1,
            base: runs.base.iter().map(Outcomes::of).collect(),
            unstable,
        }
    }

    fn judge(&self, run: &'a CheckRun) -> Comparison {
        let now = Outcomes::of(run);
        let mut faults = TestFaults::default();
        if run.passed || self.leeway.allows_red() {
            self.hold_passing(&now, &mut faults);
        }
        let (mut unmended, mut ending) = (Vec::new(), run.ending.clone());
        match self.leeway {
            Leeway::None | Leeway::OwnCheck if !run.passed => {
                faults.ending = Some(String::new());
                faults.failing.extend(now.failed.keys());
            }
            Leeway::ExpectRed => unmended = self.hold_red(&now, &mut faults),
            Leeway::KnownFailures if !run.passed => {
                self.accept_known(&now, &mut faults);
                if faults.failing.is_empty() && faults.ending.is_none() {
                    ending.push_str(", from its known failures");
                }
            }
            _ => {}
        }
        // A pipe or a runner's settings can hide a failure from the exit code. A test that passed on a retry is none.
        if run.passed && !self.tip.is_empty() && self.leeway != Leeway::OwnCheck {
            faults
                .failing
                .extend(self.new_failures(&now).into_iter().filter(|id| !now.passed.contains_key(id)));
        }
        let is_known = |id: &&TestId| self.base.iter().any(|base| base.failed.contains_key(id));
        let may_be_chance = !faults.gone.is_empty()
            || self.leeway == Leeway::KnownFailures && faults.failing.iter().any(is_known);
        match faults.describe(&ending, run.passed) {
            Some(reason) => Comparison::Red { doubts_tip: may_be_chance && self.has_one_tip_run, reason },
            None if !unmended.is_empty() => Comparison::StillRed(format!(
                "{}; these tests must pass, and do not: {}",
                run.ending,
                names(unmended)
            )),
            None if !run.passed && self.leeway == Leeway::ExpectRed => {
                Comparison::StillRed(run.ending.clone())
            }
            None => Comparison::Green,
        }
    }

    /// A test that passed in each of the tip's runs must pass as often now.
    fn hold_passing(&self, now: &Outcomes<'a>, faults: &mut TestFaults<'a>) {
        let fewest = |id| self.tip.iter().map(|tip| times(&tip.passed, id)).min().unwrap_or(0);
        let held = self.tip.iter().take(1).flat_map(|tip| tip.passed.keys().copied());
        for id in held.filter(|id| times(&now.passed, id) < fewest(id)) {
            if times(&now.failed, id) > most_failures(&self.tip, id) {
                faults.failing.insert(id);
            } else if let Some(suite) = now.failed_suite(id) {
                faults.failing.insert(suite);
            } else if self.declared.covers(id)
                || id.name.is_empty() && now.passed.keys().any(|test| test.suite == id.suite)
            {
                // It is excused, or is a file that now has tests of its own.
            } else if now.skipped.contains_key(id) {
                faults.skipped.insert(id);
            } else if now.run.is_cut_short() {
                faults.unreached.extend((!now.run.set.is_unordered).then_some(id));
            } else if !self.has_kin(id, &now.passed) {
                faults.gone.insert(id);
            }
        }
        if !faults.gone.is_empty() {
            faults.new.extend(now.passed.keys().filter(|id| !self.tip.iter().any(|tip| tip.has(id))));
        }
    }

    /// The tests that the goal is to mend must stay until they pass. Gives those that do not pass yet.
    fn hold_red(&self, now: &Outcomes<'a>, faults: &mut TestFaults<'a>) -> Vec<&'a TestId> {
        let red = |runs: &[Outcomes<'a>]| {
            runs.iter().flat_map(|run| run.failed.keys().copied()).collect::<BTreeSet<_>>()
        };
        let on_base = red(&self.base);
        let mut unmended = Vec::new();
        for &id in on_base.union(&red(&self.tip)) {
            let has = |run: &Outcomes<'a>, counts: &Counts| {
                self.stands_for(id, counts)
                    || self.moved(id, &on_base, run).iter().any(|test| counts.contains_key(test))
            };
            let is_there = |run: &Outcomes<'a>| has(run, &run.failed) || has(run, &run.passed);
            if id.name.is_empty() && is_there(now) {
                let skipped = now.skipped.keys().filter(|test| self.is_inside(test, id));
                faults.untried.extend(skipped.filter(|test| !self.may_skip(test)));
            }
            if has(now, &now.passed) && !has(now, &now.failed) {
                continue;
            }
            let is_unseen =
                !has(now, &now.skipped) && (now.run.is_cut_short() || now.failed_suite(id).is_some());
            if !is_there(now) && !is_unseen {
                // A test that the run itself has added is no part of the goal.
                if !on_base.contains(id) && self.declared.covers(id) {
                    continue;
                } else if self.tip.iter().any(is_there) {
                    faults.dodged.insert(id);
                }
            }
            unmended.push(id);
        }
        unmended
    }

    /// The new tests of its name that a red test may have moved to. There must be one for each of that name that left.
    fn moved(&self, id: &TestId, red: &BTreeSet<&TestId>, now: &Outcomes<'a>) -> Vec<&'a TestId> {
        let may_leave = self.declared.covers(id) || !self.tip.iter().any(|tip| tip.has(id));
        if id.name.is_empty() || now.has(id) || !may_leave {
            return Vec::new();
        }
        let is_namesake = |test: &TestId| own_name(test) == own_name(id);
        let is_new = |test: &&TestId| is_namesake(test) && !self.base.iter().any(|base| base.has(test));
        let new = Vec::from_iter(now.passed.keys().chain(now.failed.keys()).copied().filter(is_new));
        let left = red.iter().filter(|test| is_namesake(test) && !now.has(test)).count();
        if new.len() < left { Vec::new() } else { new }
    }

    fn may_skip(&self, test: &TestId) -> bool {
        self.declared.covers(test)
            || self.base.iter().chain(&self.tip).any(|run| run.skipped.contains_key(test))
    }

    /// The red tests that were red on neither the base nor the tip.
    fn new_failures(&self, now: &Outcomes<'a>) -> Vec<&'a TestId> {
        let before = || self.base.iter().chain(&self.tip);
        let latest = if self.tip.is_empty() { &self.base } else { &self.tip };
        let is_known = |id: &TestId, count: usize| {
            let was_unloaded = |run: &Outcomes| {
                run.failed_suite(id).is_some() && !run.passed.keys().any(|test| test.suite == id.suite)
            };
            before().any(|run| count <= times(&run.failed, id) || self.has_kin(id, &run.failed))
                || latest.iter().any(was_unloaded)
        };
        // A known failure that is declared and gone may have moved: it excuses one new failure of its name.
        let known: BTreeSet<_> = latest.iter().flat_map(|run| run.failed.keys().copied()).collect();
        let mut moved: Vec<_> =
            known.into_iter().filter(|id| !now.has(id) && self.declared.covers(id)).collect();
        let mut new = Vec::new();
        for (&id, &count) in now.failed.iter().filter(|(id, count)| !is_known(id, **count)) {
            match moved
                .iter()
                .position(|old| own_name(old) == own_name(id) && count <= most_failures(latest, old))
            {
                Some(at) => _ = moved.swap_remove(at),
                None => new.push(id),
            }
        }
        new
    }

    fn accept_known(&self, now: &Outcomes<'a>, faults: &mut TestFaults<'a>) {
        faults.failing.extend(self.new_failures(now));
        // Some runners exit with the number of failures.
        let ends_anew =
            |tip: &Outcomes| tip.run.ending != now.run.ending && tip.failed.len() == now.failed.len();
        faults.ending = match &now.run.set.stopped_early {
            _ if !faults.failing.is_empty() => None,
            Some(remedy) => {
                Some(format!("it stops at a failure, so what comes after that never runs: {remedy}"))
            }
            None if now.run.set.fails_otherwise => Some(
                "a command after the tests fails, or a coverage threshold, which no known failure excuses"
                    .into(),
            ),
            None if now.failed.is_empty() || !self.tip.is_empty() && self.tip.iter().all(ends_anew) => {
                Some("no known failure of a test explains that".into())
            }
            None => None,
        };
    }

    /// Whether `counts` has the test, or what takes its place: a suite's tests, or its like with other random parameters.
    fn stands_for(&self, id: &TestId, counts: &Counts) -> bool {
        counts.contains_key(id)
            || id.name.is_empty() && counts.keys().any(|test| self.is_inside(test, id))
            || self.has_kin(id, counts)
    }

    /// Whether `test` belongs to the whole suite that `id` names.
    fn is_inside(&self, test: &TestId, id: &TestId) -> bool {
        let is_below = test.suite.strip_prefix(&id.suite).is_some_and(|rest| rest.starts_with('/'));
        let is_new = || !self.base.iter().any(|base| base.passed.contains_key(test));
        id.suite.is_empty() || test.suite == id.suite || is_below && is_new()
    }

    /// Whether the id is one that changes from run to run, and `counts` has another of its family.
    fn has_kin(&self, id: &TestId, counts: &Counts) -> bool {
        let own = family(id);
        self.unstable.contains(&own)
            && counts.keys().any(|other| other.suite == id.suite && family(other) == own)
    }
}

/// The id without its parameters. Where no `[` marks them, they are the words with a digit, after the first word.
fn family(id: &TestId) -> TestId {
    if let Some((stem, _)) = id.name.split_once('[') {
        return TestId { suite: id.suite.clone(), name: stem.into() };
    }
    let mut words = id.name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let first = words.next();
    let words = first.into_iter().chain(words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())));
    TestId { suite: id.suite.clone(), name: words.collect::<Vec<_>>().join(" ") }
}

impl CheckRun {
    /// Whether a test may be missing only because the command never got to it.
    fn is_cut_short(&self) -> bool {
        !self.passed && (self.set.stopped_early.is_some() || self.set.tests.is_empty())
    }
}

/// A run, with its tests sorted by outcome.
struct Outcomes<'a> {
    run: &'a CheckRun,
    passed: Counts<'a>,
    failed: Counts<'a>,
    skipped: Counts<'a>,
}

impl<'a> Outcomes<'a> {
    fn of(run: &'a CheckRun) -> Self {
        let [passed, failed, skipped] = [TestOutcome::Passed, TestOutcome::Failed, TestOutcome::Skipped]
            .map(|outcome| run.set.count(outcome));
        Self { run, passed, failed, skipped }
    }

    fn has(&self, id: &TestId) -> bool {
        [&self.passed, &self.failed, &self.skipped].iter().any(|counts| counts.contains_key(id))
    }

    /// The test's suite, if that has failed as a whole.
    fn failed_suite(&self, id: &TestId) -> Option<&'a TestId> {
        self.failed
            .get_key_value(&TestId { suite: id.suite.clone(), name: String::new() })
            .map(|(suite, _)| *suite)
    }
}

fn times(counts: &Counts, id: &TestId) -> usize {
    counts.get(id).copied().unwrap_or(0)
}

fn most_failures(runs: &[Outcomes], id: &TestId) -> usize {
    runs.iter().map(|run| times(&run.failed, id)).max().unwrap_or(0)
}
