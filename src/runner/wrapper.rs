//! What runs in place of `cargo` and `go` in a check.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{cargo, go, nextest, recorder};

/// Runs the tool, records any tests, and gives its exit code.
pub fn run_wrapped(hooks: &Path, tool: &str, args: &[OsString]) -> Result<i32> {
    let words: Option<Vec<&str>> = args.iter().map(|arg| arg.to_str()).collect();
    let words = words.unwrap_or_default();
    // Options of the tool itself may come before its verb.
    let is_verb = |at: &usize| {
        let is_value = *at > 0 && ["-C", "-Z", "--config", "--color"].contains(&words[at - 1]);
        !is_value && !words[*at].starts_with(['-', '+'])
    };
    let (head, rest) = words.split_at((0..words.len()).find(is_verb).map_or(0, |verb| verb + 1));
    let mut command = Command::new(tool);
    command.env("ORCHESTRATE_IN_TEST", "1");
    let ran = match (tool, head.last().copied(), rest) {
        ("cargo", Some("test" | "t"), _) if cargo::runs_tests(rest) => cargo::test(command, &words),
        ("cargo", Some("nextest"), ["run" | "r", ..]) => nextest::run(command, head, rest, hooks),
        ("go", Some("test"), _) if go::runs_tests(rest) => go::test(command, head, rest),
        _ => Err(Command::new(tool).args(args).exec().into()),
    };
    let (status, set) = ran.with_context(|| format!("cannot run {tool}"))?;
    // The check then has no ids, which is no reason to fail it here.
    let _ = recorder::save(hooks, &set);
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(if recorder::hold_back(hooks, &set, code) { 0 } else { code })
}
