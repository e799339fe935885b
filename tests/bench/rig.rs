//! Repositories, the instant agent, and clocks for the benchmark.

use std::fs;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::harness::{Project, Running, task};

/// Adds one file, with 20 to a directory, and hands off. It starts no program but `mkdir`.
pub const INSTANT: &str = r#"n=${ORCHESTRATE_TASK##*t}; d=new/$((n / 400))/$((n / 20)); [ -d "$d" ] || mkdir -p "$d"
echo "$n" >"$d/$n.txt"; printf '## Status\nsuccess\n' >"$ORCHESTRATE_OUTBOX/handoff.md""#;

pub fn row(case: &str, target: &str, measured: String) {
    println!("| {case} | {target} | {measured} |");
}

/// A packed repository of files of 4 KB, with 20 to a directory.
pub fn repository(files: usize) -> Project {
    let project = Project::new();
    project.git(&["config", "gc.auto", "0"]);
    for number in 0..files {
        let path = format!("src/{}/{}/{number}.txt", number / 400, number / 20);
        project.write(&path, &format!("line of file {number:08}\n").repeat(180));
    }
    project.commit();
    project.git(&["gc", "-q"]);
    // Otherwise the first sync of the run would pay for writing the repository.
    project.command("sync").status().unwrap();
    project
}

pub fn tasks(count: usize, chained: bool) -> Value {
    let needs = |number: usize| {
        Vec::from_iter(number.checked_sub(1).filter(|_| chained).map(|before| format!("t{before}")))
    };
    (0..count).map(|number| task(&format!("t{number}"), json!({ "dependsOn": needs(number) }))).collect()
}

pub fn start(project: &Project, tasks: Value, agent: &str, more: &[&str]) -> Running {
    start_confined(project, tasks, agent, &[more, &["--no-sandbox"]].concat())
}

pub fn start_confined(project: &Project, tasks: Value, agent: &str, more: &[&str]) -> Running {
    let plan = project.plan_file(json!({ "tasks": tasks }));
    let args = ["run", "--plan", &plan, "--no-replan", "--verifiers", "planned", "--agent-cmd", agent];
    project.start(&[&args, more].concat())
}

/// The seconds from its start until a command exits with `code`.
pub fn seconds(code: i32, start: impl FnOnce() -> Running) -> f64 {
    let since = Instant::now();
    let mut running = start();
    let status = running.child.wait().unwrap();
    assert_eq!(status.code(), Some(code), "{}", running.output().stderr);
    since.elapsed().as_secs_f64()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = values.into_iter().collect::<Vec<_>>();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A shell command that adds the time to a file of the stage.
pub fn stamp(file: &str) -> String {
    format!("date +%s.%N >>\"$STAGE/{file}\"")
}

pub fn stamps(project: &Project, file: &str) -> Vec<f64> {
    fs::read_to_string(project.stage(file))
        .unwrap_or_default()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// A figure of `/proc/PID/status`, in MB.
pub fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?;
    Some(kilobytes.parse::<f64>().ok()? / 1024.0)
}

/// The time that a process's threads have spent on a core.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}
