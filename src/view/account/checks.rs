//! How the run's checks stand on the result, and which of them were red at first or are flaky.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::moment::{Few, LISTED, Moment};
use crate::gate::Leeway;
use crate::git::Oid;
use crate::job::{TestId, TestOutcome};
use crate::run::ROOT;
use crate::store::Folder;
use crate::text;

/// How many skipped tests the report names.
const SKIPPED: usize = 10;

#[derive(Serialize)]
pub struct CheckList {
    pub all: Vec<CheckItem>,
    passed: usize,
    /// A task's own checks are among them.
    flaky: Few<Flaky>,
}

#[derive(Serialize)]
pub struct CheckItem {
    pub command: String,
    /// On the result: `passed`, `failed` or `not run`.
    pub result: &'static str,
    /// How it failed there.
    ending: Option<String>,
    began_red: bool,
    /// What more there is to say, after a comma.
    remark: Option<String>,
}

/// A test that was red on the base, under `--known-failures`.
#[derive(Serialize)]
pub struct KnownFailure {
    id: String,
    /// On the result: `still red`, `mended` or `no longer run`.
    fate: &'static str,
}

#[derive(Serialize)]
struct Flaky {
    command: String,
    /// The trees on which it both failed and passed.
    times: usize,
}

impl Moment<'_> {
    pub(super) fn checks(&self) -> CheckList {
        let state = self.state;
        let all = state.checks.iter().map(|check| {
            let on_result = state.checks.result(&state.queue[ROOT].tip.tree, &check.command);
            let on_base = state.checks.result(&state.config.base.tree, &check.command);
            // The merge queue lets only known failures into the result, and the last check refuses any other.
            let has_known = state.leeway(ROOT, &check.command) == Leeway::KnownFailures;
            let is_refused =
                |output| state.tasks[ROOT].rejection.iter().any(|it| it.evidence.contains(output));
            let failed =
                on_result.filter(|result| !result.passed && (!has_known || is_refused(&result.output)));
            let remark = on_result.map(|result| match (on_base.map_or(0, |base| base.tests), result.tests) {
                (0, 0) => "which names no test, so its exit code decides".into(),
                (before, now) => {
                    let known = if has_known && !result.passed { ", apart from known failures" } else { "" };
                    format!("with {} on the base, {now} on the result{known}", text::count(before, "test"))
                }
            });
            CheckItem {
                command: check.command.clone(),
                result: on_result.map_or("not run", |_| if failed.is_some() { "failed" } else { "passed" }),
                ending: failed.map(|result| result.ending.clone()),
                began_red: on_base.is_some_and(|result| !result.passed),
                remark,
            }
        });
        let all = all.collect::<Vec<_>>();
        let mut flaky = BTreeMap::<&String, usize>::new();
        for command in state.checks.flaky() {
            *flaky.entry(command).or_default() += 1;
        }
        CheckList {
            passed: all.iter().filter(|check| check.result == "passed").count(),
            flaky: Few::of(flaky, 50, |(command, times)| Flaky { command: command.clone(), times }),
            all,
        }
    }

    fn tests(&self, folder: &Folder, tree: &Oid, command: &str, outcome: TestOutcome) -> BTreeSet<TestId> {
        let output = self.state.checks.result(tree, command).map(|result| result.output);
        let runs = folder.check_runs(self.state, output.as_slice()).read().unwrap_or_default();
        runs.into_iter()
            .flat_map(|run| run.set.tests)
            .filter(|(_, had)| *had == outcome)
            .map(|(id, _)| id)
            .collect()
    }

    /// The tests that no check ran on the result. One may have missed a variable that was withheld.
    pub(super) fn skipped_tests(&self, folder: &Folder) -> Few<String> {
        let (tree, commands) = (&self.state.queue[ROOT].tip.tree, self.state.checks.commands());
        let all = |outcome| {
            BTreeSet::from_iter(commands.iter().flat_map(|it| self.tests(folder, tree, it, outcome)))
        };
        let skipped = &all(TestOutcome::Skipped) - &all(TestOutcome::Passed);
        Few::of(skipped, SKIPPED, |id| text::one_line(&id.to_string(), 300))
    }

    pub(super) fn known_failures(&self, folder: &Folder) -> Few<KnownFailure> {
        let state = self.state;
        let having = |tree, command: &String, outcome| self.tests(folder, tree, command, outcome);
        let mut known = BTreeSet::new();
        for command in
            state.checks.commands().iter().filter(|it| state.leeway(ROOT, it) == Leeway::KnownFailures)
        {
            let [red, green] = [TestOutcome::Failed, TestOutcome::Passed]
                .map(|it| having(&state.queue[ROOT].tip.tree, command, it));
            for id in having(&state.config.base.tree, command, TestOutcome::Failed) {
                let is_in = |set: &BTreeSet<TestId>| {
                    set.contains(&id) || id.name.is_empty() && set.iter().any(|test| test.suite == id.suite)
                };
                known.insert((
                    if is_in(&red) {
                        "still red"
                    } else if is_in(&green) {
                        "mended"
                    } else {
                        "no longer run"
                    },
                    id,
                ));
            }
        }
        Few::of(known, LISTED, |(fate, id)| KnownFailure { id: text::one_line(&id.to_string(), 300), fate })
    }
}
