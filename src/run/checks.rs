//! The run's checks, and what each command did on each tree.

use super::model::{Changes, Check, CheckResult, Rejection};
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
    /// It is red, but has not had its second run.
    pub(super) fn is_unconfirmed(&self) -> bool {
        !self.passed && self.reds < CONFIRMED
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
        red.map(|(&key, _)| key)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.list[key].expect_red = true);
    }

    pub fn result(&self, tree: &Oid, command: &str) -> Option<&CheckResult> {
        self.results.get(&(tree.clone(), command.to_owned()))
    }

    pub fn passed(&self, tree: &Oid, command: &str) -> bool {
        self.result(tree, command).is_some_and(|result| result.passed)
    }

    /// The command of each result that both failed and passed.
    pub fn flaky(&self) -> impl Iterator<Item = &String> {
        self.results
            .iter()
            .filter(|(_, result)| result.passed && result.reds > 0)
            .map(|((_, command), _)| command)
    }

    /// The refusal for those of `commands` that failed on the tree, if any did.
    pub(super) fn red(&self, tree: &Oid, commands: &[String], place: &str) -> Option<Rejection> {
        let results = commands.iter().filter_map(|command| Some((command, self.result(tree, command)?)));
        let line = |(command, result): (_, &CheckResult)| {
            (format!("the check `{command}` failed on {place} ({})", result.ending), result.output)
        };
        let (lines, outputs): (Vec<_>, Vec<_>) =
            results.filter(|(_, result)| !result.passed).map(line).unzip();
        (!lines.is_empty()).then(|| Rejection::new(lines.join("; ")).showing(outputs))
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
        if !stands {
            new.reds += if old.passed && !new.passed { 0 } else { old.reds };
            self.results.insert((tree.clone(), command.to_owned()), new);
        }
        is_flaky
    }

    /// Lets the red results that `chosen` picks by tree and command run once more.
    pub(super) fn invalidate(&mut self, chosen: impl IntoIterator<Item = (Oid, String)>) {
        for key in chosen {
            if self.results.get(&key).is_some_and(|result| !result.passed && result.reds >= CONFIRMED) {
                self.results[key].reds = CONFIRMED - 1;
            }
        }
    }

    pub(super) fn invalidate_all(&mut self) {
        self.invalidate(self.results.keys().cloned().collect::<Vec<_>>());
    }

    /// The machine has been failing these commands, so a single red run of one says nothing about its tree.
    pub(super) fn forget_unconfirmed(&mut self, commands: &[String], base: &Oid) {
        self.results.retain(|(tree, command), it| {
            tree == base || !it.is_unconfirmed() || !commands.contains(command)
        });
    }
}
