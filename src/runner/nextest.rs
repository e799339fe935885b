//! `cargo nextest run`, which is asked for JUnit XML.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs};

use anyhow::Result;

use super::junit::Reports;
use super::relay;
use crate::job::TestSet;

/// `args` starts with `run`.
pub(super) fn run(
    mut command: Command,
    head: &[&str],
    args: &[&str],
    hooks: &Path,
) -> Result<(ExitStatus, TestSet)> {
    let own = tempfile::tempdir_in(hooks.join("results"))?;
    let (config, report) = (own.path().join("config.toml"), own.path().join("report.xml"));
    let path = toml::Value::from(report.to_string_lossy().into_owned());
    fs::write(&config, format!("profile.default.junit.path = {path}"))?;
    command.args(head).arg(args[0]).arg(format!("--tool-config-file=orchestrate:{}", config.display()));
    // It refuses a second word on when to stop.
    let says_when = |arg: &&str| {
        ["fail-fast", "--max-fail", "--ff", "--nff", "--no-run"].iter().any(|it| arg.contains(it))
    };
    command.args((!args.iter().any(says_when)).then_some("--no-fail-fast")).args(&args[1..]);

    // A project's own path for the report beats a tool's, and is below the workspace's `target/nextest`.
    let stores = env::current_dir()?.ancestors().map(|dir| dir.join("target/nextest")).collect::<Vec<_>>();
    let dirs = stores.iter().map(|store| store.as_path()).chain([own.path()]);
    let reports: Vec<_> = dirs.map(|dir| Reports::watch(dir, &["**/*.xml".into()])).collect();
    let mut set = TestSet::default();
    let status = relay::lines(
        command,
        |command, pipe| Ok(command.stderr(pipe)),
        |line| {
            if relay::plain(line).starts_with("  Cancelling due to test failure") {
                (set.stopped_early, set.is_unordered) =
                    (Some("take out --fail-fast and --max-fail".into()), true);
            }
            relay::to_stderr(line);
        },
    )?;
    for report in reports.iter().flat_map(Reports::written).flatten() {
        set.extend(report);
    }
    Ok((status, set))
}
