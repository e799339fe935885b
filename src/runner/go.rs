//! `go test`. It names the tests that pass only when asked for JSON, so the usual output is made here from that.

use std::collections::HashMap;
use std::env;
use std::process::{Command, ExitStatus};

use anyhow::Result;
use serde::Deserialize;

use super::relay;
use crate::job::{TestOutcome, TestSet};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoEvent {
    action: String,
    #[serde(default)]
    package: String,
    #[serde(default)]
    test: String,
    #[serde(default)]
    output: String,
}

fn has_flag(args: &[&str], names: &[&str]) -> bool {
    let preset = env::var("GOFLAGS").unwrap_or_default();
    let own = args.iter().copied().take_while(|arg| *arg != "-args");
    preset.split_whitespace().chain(own).filter_map(|arg| arg.strip_prefix('-')).any(|flag| {
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        names.contains(&name.trim_start_matches('-').trim_start_matches("test.")) && value != "false"
    })
}

pub(super) fn runs_tests(args: &[&str]) -> bool {
    !has_flag(args, &["c", "n", "h", "help", "list", "bench", "fuzz"])
}

pub(super) fn test(mut command: Command, head: &[&str], args: &[&str]) -> Result<(ExitStatus, TestSet)> {
    // `-C` must be the first flag.
    let moves = args.first().map_or(0, |arg| if *arg == "-C" { 2 } else { arg.starts_with("-C=").into() });
    let (moves, rest) = args.split_at(moves.min(args.len()));
    command.args(head).args(moves).arg("-json").args(rest);
    let (is_json, is_verbose) = (has_flag(args, &["json"]), has_flag(args, &["v"]));
    let lists_packages = rest.iter().any(|arg| !arg.starts_with('-') && (arg.contains('/') || *arg == "."));
    let mut set = TestSet::default();
    let mut packages: HashMap<String, GoPackage> = HashMap::new();
    let status = relay::lines(
        command,
        |command, pipe| Ok(command.stdout(pipe)),
        |line| {
            let Ok(event) = serde_json::from_slice::<GoEvent>(line) else {
                // Older versions of Go give no event for a package that does not build.
                let text = String::from_utf8_lossy(line);
                if let Some((package, _)) = text.strip_prefix("FAIL\t").and_then(|rest| rest.split_once(" ["))
                {
                    set.add(package, "", TestOutcome::Failed);
                }
                return relay::to_stdout(line);
            };
            let package = packages.entry(event.package.clone()).or_default();
            let has_ended = package.read(&event, is_verbose, &mut set);
            if is_json {
                relay::to_stdout(line);
            } else if event.action == "build-output" {
                relay::to_stderr(&event.output);
            } else if has_ended {
                let is_brief = event.action == "pass" && lists_packages && !is_verbose;
                let shown = std::mem::take(package).shown;
                relay::to_stdout(if is_brief {
                    shown.split_inclusive('\n').next_back().unwrap_or("")
                } else {
                    &shown
                });
            }
        },
    )?;
    if !status.success() && lists_packages && !is_json && !set.tests.is_empty() {
        relay::to_stdout("FAIL\n");
    }
    if !status.success() && has_flag(args, &["failfast"]) {
        (set.stopped_early, set.is_unordered) = (Some("take out -failfast".into()), true);
    }
    Ok((status, set))
}

#[derive(Default)]
struct GoPackage {
    shown: String,
    /// What each unfinished test has logged, which is shown only if it fails.
    logs: HashMap<String, String>,
    has_failure: bool,
    /// A test has begun, and the binary has yet to give its verdict on them all.
    is_testing: bool,
}

impl GoPackage {
    /// Says whether the package has ended.
    fn read(&mut self, event: &GoEvent, is_verbose: bool, set: &mut TestSet) -> bool {
        let is_verdict = ["PASS\n", "FAIL\n"].contains(&&*event.output);
        self.is_testing = event.action == "run" || self.is_testing && !is_verdict;
        let outcome = match event.action.as_str() {
            "pass" => TestOutcome::Passed,
            "fail" => TestOutcome::Failed,
            "skip" => TestOutcome::Skipped,
            action => {
                match action {
                    "output" if is_verbose => self.shown += &event.output,
                    "output" => self.show(&event.test, &event.output),
                    "run" => drop(self.logs.insert(event.test.clone(), String::new())),
                    _ => {}
                }
                return false;
            }
        };
        // A package counts by itself only where no test explains its failure.
        if !event.test.is_empty() || outcome == TestOutcome::Failed && !self.has_failure {
            set.add(&event.package, &event.test, outcome);
        }
        if event.test.is_empty() && outcome == TestOutcome::Failed && self.is_testing {
            set.note_crash(&event.package);
        }
        self.has_failure |= outcome == TestOutcome::Failed;
        event.test.is_empty()
    }

    fn show(&mut self, test: &str, line: &str) {
        let (indent, words) = line.split_at(line.len() - line.trim_start().len());
        // Before 1.20, a subtest's verdict is indented already, and comes after its parent's.
        if !indent.is_empty() && words.starts_with(&format!("--- FAIL: {test} ")) {
            let log = self.logs.remove(test).unwrap_or_default();
            self.shown += line;
            self.shown.extend(log.split_inclusive('\n').flat_map(|line| [indent, line]));
        } else if line.starts_with("--- FAIL: ") {
            let report = format!("{line}{}", self.logs.remove(test).unwrap_or_default());
            let parent = test
                .rmatch_indices('/')
                .map(|(at, _)| &test[..at])
                .find(|name| self.logs.contains_key(*name));
            match parent.and_then(|parent| self.logs.get_mut(parent)) {
                Some(log) => log.extend(report.split_inclusive('\n').flat_map(|line| ["    ", line])),
                None => self.shown += &report,
            }
        } else if let Some(log) = self.logs.get_mut(test).filter(|_| line.starts_with("    ")) {
            *log += line;
        } else if line.starts_with("--- PASS: ") || line.starts_with("--- SKIP: ") {
            self.logs.remove(test);
        } else if !["=== RUN", "=== PAUSE", "=== CONT", "=== NAME"].iter().any(|mark| line.starts_with(mark))
        {
            self.shown += line;
        }
    }
}
