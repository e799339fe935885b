//! The run's checks, and what each command did on each tree.

use super::model::{Changes, Check, CheckResult};
use super::table::Table;
use crate::git::Oid;

/// A check that has failed this often on a tree is not flaky.
const CONFIRMED: u32 = 2;

#[derive(Debug)]
pub struct Checks {
    list: Table<u32, Check>,
    results: Table<(Oid, String), CheckResult>,
}

impl CheckResult {
    /// It has not had the second run that must come before any blame.
    pub(super) fn is_unconfirmed(&self) -> bool {
        if self.passed { self.runs.len() < CONFIRMED as usize } else { self.reds < CONFIRMED }
    }
}

impl Checks {
    pub(super) fn load(changes: &mut Changes) -> Self {
        Self { list: Table::load(&mut changes.checks), results: Table::load(&mut changes.results) }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        (changes.checks, changes.results) = (self.list.take_changes(), self.results.take_changes());
    }

    pub fn iter(&self) -> impl Iterator<Item = &Check> {
        self.list.values()
    }

    pub fn commands(&self) -> Vec<String> {
        self.iter().map(|check| check.command.clone()).collect()
    }

    /// Adds a plan's checks. Once `is_fixed`, by the approval, none can be taken back; until then a planner's can.
    pub(super) fn add(&mut self, commands: &[String], by_person: bool, is_fixed: bool) {
        if !is_fixed && !commands.is_empty() {
            self.list.retain(|_, check| check.by_person || commands.contains(&check.command));
        }
        for command in commands {
            if self.iter().all(|check| check.command != *command) {
                self.list.push(Check { command: command.clone(), by_person, expect_red: false });
            }
        }
    }

    /// Only a check that is red on the base can be expected to be.
    pub(super) fn expect_red(&mut self, commands: &[String], base: &Oid) {
        let listed = self.list.iter().filter(|(_, check)| commands.contains(&check.command));
        let red = listed.filter(|(_, check)| self.result(base, &check.command).is_some_and(|it| !it.passed));
        for key in red.map(|(&key, _)| key).collect::<Vec<_>>() {
            self.list[key].expect_red = true;
        }
    }

    pub fn result(&self, tree: &Oid, command: &str) -> Option<&CheckResult> {
        self.results.get(&(tree.clone(), command.to_owned()))
    }

    pub fn passed(&self, tree: &Oid, command: &str) -> bool {
        self.result(tree, command).is_some_and(|result| result.passed)
    }

    pub(super) fn any_passed(&self, tree: &Oid) -> bool {
        self.iter().any(|check| self.passed(tree, &check.command))
    }

    /// The command of each result that both failed and passed.
    pub fn flaky(&self) -> impl Iterator<Item = &String> {
        self.results
            .iter()
            .filter(|(_, result)| result.passed && result.reds > 0)
            .map(|((_, command), _)| command)
    }

    /// Takes in one run, whose `reds` are its own, and says whether it shows the check to be flaky.
    ///
    /// A run from nothing outweighs a warm one. Otherwise green stands, since a ref may have moved on its strength.
    pub(super) fn record(&mut self, tree: &Oid, command: &str, mut new: CheckResult) -> bool {
        let Some(old) = self.result(tree, command) else {
            self.results.insert((tree.clone(), command.to_owned()), new);
            return false;
        };
        let stands = old.fresh && !new.fresh || old.fresh == new.fresh && old.passed;
        let is_flaky = old.passed != new.passed && if stands { old.passed } else { new.passed };
        new.reds += if old.passed && !new.passed { 0 } else { old.reds };
        let (runs, tests) = ([&old.runs[..], &new.runs].concat(), old.tests.max(new.tests));
        let standing = if stands { old.clone() } else { new };
        self.results.insert((tree.clone(), command.to_owned()), CheckResult { runs, tests, ..standing });
        is_flaky
    }

    /// Lets the results that `chosen` picks by tree and command run once more before anyone is blamed for them.
    pub(super) fn invalidate(&mut self, chosen: impl IntoIterator<Item = (Oid, String)>) {
        for key in chosen {
            match self.results.get(&key).filter(|result| !result.is_unconfirmed()) {
                Some(result) if !result.passed => self.results[key].reds = CONFIRMED - 1,
                Some(&CheckResult { output, .. }) => self.results[key].runs = vec![output],
                None => {}
            }
        }
    }

    pub(super) fn invalidate_all(&mut self) {
        self.invalidate(self.results.keys().cloned().collect::<Vec<_>>());
    }

    /// The machine has been failing these commands, and all on the `suspect` tree, so a single red run says nothing.
    pub(super) fn forget_unconfirmed(&mut self, commands: &[String], suspect: Option<&Oid>, base: &Oid) {
        self.results.retain(|(tree, command), it| {
            let is_in_doubt = commands.contains(command) || Some(tree) == suspect;
            tree == base || it.passed || !it.is_unconfirmed() || !is_in_doubt
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::model::{JobId, JobOutput};

    fn tree() -> Oid {
        Oid::new("tree")
    }

    /// The checks after these runs of one command, each as whether it passed and whether it was fresh.
    fn after(runs: &[(bool, bool)]) -> Checks {
        let mut checks = Checks::load(&mut Changes::default());
        for (job, &(passed, fresh)) in (0..).zip(runs) {
            let (output, reds, ending) = (JobOutput::Check(JobId(job), 0), u32::from(!passed), String::new());
            checks.record(
                &tree(),
                "c",
                CheckResult { passed, fresh, reds, ending, output, runs: vec![output], tests: 1 },
            );
        }
        checks
    }

    #[test]
    fn a_run_from_nothing_outweighs_a_warm_one_and_otherwise_green_stands() {
        for (runs, passed, flaky) in [
            ([(true, false), (false, false)], true, 0),
            ([(true, false), (false, true)], false, 0),
            ([(false, true), (true, false)], false, 0),
            ([(false, false), (true, true)], true, 1),
        ] {
            let checks = after(&runs);
            assert_eq!((checks.passed(&tree(), "c"), checks.flaky().count()), (passed, flaky), "{runs:?}");
            assert_eq!(checks.result(&tree(), "c").unwrap().runs.len(), 2);
        }
    }

    #[test]
    fn blame_takes_two_runs_and_one_more_after_the_result_is_invalidated() {
        let is_unconfirmed = |checks: &Checks| checks.result(&tree(), "c").unwrap().is_unconfirmed();
        for passed in [false, true] {
            assert!(is_unconfirmed(&after(&[(passed, false)])));
            let mut checks = after(&[(passed, false), (passed, true)]);
            assert!(!is_unconfirmed(&checks));
            checks.invalidate_all();
            assert!(is_unconfirmed(&checks));
        }
    }

    #[test]
    fn the_machines_trouble_takes_back_only_a_single_red_run() {
        for (runs, is_kept) in
            [(&[(false, false)][..], false), (&[(true, false)], true), (&[(false, true); 2], true)]
        {
            let mut checks = after(runs);
            checks.forget_unconfirmed(&["c".into()], None, &Oid::new("base"));
            assert_eq!(checks.result(&tree(), "c").is_some(), is_kept, "{runs:?}");
        }
    }
}
