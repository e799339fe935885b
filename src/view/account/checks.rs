//! How the run's checks stand on the result, and which of them were red at first or are flaky.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Few, Moment};
use crate::run::ROOT;

#[derive(Serialize)]
pub struct Checks {
    pub all: Vec<Check>,
    passed: usize,
    /// A task's own checks are among them.
    flaky: Few<Flaky>,
}

#[derive(Serialize)]
pub struct Check {
    pub command: String,
    /// On the result: `passed`, `failed` or `not run`.
    pub result: &'static str,
    /// How it failed there.
    ending: Option<String>,
    began_red: bool,
}

#[derive(Serialize)]
struct Flaky {
    command: String,
    /// The trees on which it both failed and passed.
    times: usize,
}

impl Moment<'_> {
    pub(super) fn checks(&self) -> Checks {
        let state = self.state;
        let all = state.checks.iter().map(|check| {
            let on_result = state.checks.result(&state.queue[ROOT].tip.tree, &check.command);
            let on_base = state.checks.result(&state.config.base.tree, &check.command);
            Check {
                command: check.command.clone(),
                result: on_result.map_or("not run", |result| if result.passed { "passed" } else { "failed" }),
                ending: on_result.filter(|result| !result.passed).map(|result| result.ending.clone()),
                began_red: on_base.is_some_and(|result| !result.passed),
            }
        });
        let all = all.collect::<Vec<_>>();
        let mut flaky = BTreeMap::<&String, usize>::new();
        for command in state.checks.flaky() {
            *flaky.entry(command).or_default() += 1;
        }
        Checks {
            passed: all.iter().filter(|check| check.result == "passed").count(),
            flaky: Few::of(flaky, 50, |(command, times)| Flaky { command: command.clone(), times }),
            all,
        }
    }
}
