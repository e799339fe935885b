//! Tests that have another id than before, since their file, module, class or package was renamed. No I/O.
//!
//! The ids alone tell, so this holds for every runner: one id is gone, and another with the same last name has come.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::comparison::CheckRun;
use super::declared::{Declared, own_name, words};
use crate::handoff::Removal;
use crate::job::{TestId, TestOutcome};

/// The runs of one command around the merge of a run's result into a branch.
#[derive(Clone, Copy)]
pub struct MergeRuns<'a> {
    /// The run's base.
    pub base: &'a [CheckRun],
    pub result: &'a [CheckRun],
    pub branch: &'a [CheckRun],
    pub merged: &'a [CheckRun],
}

type Ids<'a> = BTreeSet<&'a TestId>;

impl MergeRuns<'_> {
    /// The branch's runs as the merged commit should repeat them: with the tests that the result added or mended,
    /// without those that it declared, and each under the id that it has there.
    pub fn expected(&self, removals: &[Removal]) -> Vec<CheckRun> {
        let [base, result, branch, merged] =
            [self.base, self.result, self.branch, self.merged].map(|runs| ids(runs, |_| true));
        // An id that neither side has is one side's test, in a place that the other side renamed.
        let joint = &(&merged - &result) - &branch;
        let [from_result, from_branch] = [&result, &branch].map(|side| pair(&(side - &merged), &joint));
        let [result_origins, branch_origins] =
            [&result, &branch].map(|side| pair(&(side - &base), &(&base - side)));
        let on_branch: BTreeMap<_, _> = branch_origins.iter().map(|(new, old)| (*old, *new)).collect();

        let ran = |runs| ids(runs, |outcome| outcome != TestOutcome::Skipped);
        let passed = |runs| ids(runs, |outcome| outcome == TestOutcome::Passed);
        let (base_passed, branch_passed) = (passed(self.base), passed(self.branch));
        let (branch_ran, merged_ran) = (ran(self.branch), ran(self.merged));
        let steady = self.result.chunks(1).map(passed).reduce(|a, b| &a & &b).unwrap_or_default();
        let mut gained = Ids::new();
        for id in &steady - &base_passed {
            let old = result_origins.get(id).copied().unwrap_or(id);
            let theirs = on_branch.get(old).copied().unwrap_or(old);
            let kept = if base_passed.contains(old) { &branch_passed } else { &branch_ran };
            // What the person has removed, skipped or broken is their own affair.
            if !base.contains(old) || kept.contains(theirs) {
                let same = [id, theirs].into_iter().find(|id| merged.contains(id));
                gained.insert(from_result.get(id).copied().or(same).unwrap_or(id));
            }
        }

        let declared = Declared::new(removals, base.iter().copied());
        let is_excused = |id: &TestId| {
            !merged_ran.contains(id) && branch_origins.get(id).is_some_and(|old| declared.covers(old))
        };
        let expected = |run: &CheckRun| {
            let moved = run.set.tests.iter().filter_map(|(id, outcome)| {
                // One that is skipped there keeps the id under which it may have been declared.
                match from_branch.get(id).filter(|new| merged_ran.contains(*new)) {
                    Some(new) => Some((*new, *outcome)),
                    None => (!is_excused(id)).then_some((id, *outcome)),
                }
            });
            let tests = moved.filter(|(id, _)| !gained.contains(id));
            let tests = tests.chain(gained.iter().map(|id| (*id, TestOutcome::Passed)));
            let mut run = run.clone();
            run.set.tests = tests.map(|(id, outcome)| (id.clone(), outcome)).collect();
            run
        };
        self.branch.iter().map(expected).collect()
    }
}

fn ids(runs: &[CheckRun], counts: impl Fn(TestOutcome) -> bool) -> Ids<'_> {
    let tests = runs.iter().flat_map(|run| &run.set.tests);
    tests.filter(|(_, outcome)| counts(*outcome)).map(|(id, _)| id).collect()
}

/// Gives ids of `from` each its own id of `to` with the same last name, those that are most alike first.
fn pair<'a>(from: &Ids<'a>, to: &Ids<'a>) -> BTreeMap<&'a TestId, &'a TestId> {
    let without_parameters: fn(&TestId) -> &str = |id| own_name(id).split('[').next().unwrap_or_default();
    let all_words = |id: &'a TestId| BTreeSet::from_iter([words(&id.suite), words(&id.name)].concat());
    let (mut pairs, mut free) = (BTreeMap::new(), to.clone());
    for name in [own_name, without_parameters] {
        let mut namesakes = BTreeMap::<_, Vec<_>>::new();
        free.iter().for_each(|&id| namesakes.entry(name(id)).or_default().push((id, all_words(id))));
        let mut candidates = Vec::new();
        for &id in from.iter().filter(|id| !pairs.contains_key(*id)) {
            let (own, others) = (all_words(id), namesakes.get(name(id)).into_iter().flatten());
            candidates
                .extend(others.map(|(other, its)| (Reverse(own.intersection(its).count()), id, *other)));
        }
        candidates.sort_by_key(|(likeness, ..)| *likeness);
        for (_, id, other) in candidates {
            if !pairs.contains_key(id) && free.remove(other) {
                pairs.insert(id, other);
            }
        }
    }
    pairs
}
