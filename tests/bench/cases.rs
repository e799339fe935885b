//! The cases of the benchmark. Each prints its rows.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::expect::subplanner;
use crate::harness::{Project, Running, revise, task, wait_until};
use crate::rig::*;

pub const ALL: [(&str, fn()); 19] = [
    ("independent", || against_baseline(INDEPENDENT, "0.6", || (repository(200), tasks(40, false)), start)),
    ("sandbox", || {
        against_baseline(
            "The same, with the sandbox on",
            "",
            || (repository(200), tasks(40, false)),
            start_confined,
        )
    }),
    ("chain", || against_baseline("A chain of 20", "1.2", || (repository(200), tasks(20, true)), start)),
    ("large", || against_baseline(LARGE, "0.2", || (repository(20_000), tasks(24, false)), start)),
    ("handover", handover),
    ("andon", andon),
    ("growth-adds", || growth("each adds a file", INSTANT, &[], |count| tasks(count, false))),
    ("growth-rewrites", || growth("each rewrites a file", REWRITES, &[], |count| tasks(count, false))),
    ("growth-directory", || {
        growth("16 jobs, all files in one directory", ONE_DIRECTORY, &["-j16"], |count| tasks(count, false))
    }),
    ("growth-checks", || {
        growth("each has its own check", REWRITES, &[], |count| {
            with_own(count, "checks", |it| json!([format!(": {it}")]))
        })
    }),
    ("growth-budgets", || {
        growth("each has a budget", REWRITES, &["--budget=9000"], |count| {
            with_own(count, "budget", |_| json!(1))
        })
    }),
    ("growth-subplanners", growth_of_subplanners),
    ("tree", tree),
    ("waiting", waiting),
    ("warm", warm),
    ("scheduling", scheduling),
    ("tokens", tokens),
    ("changelog", changelog),
    ("verified-chain", verified_chain),
];

const INDEPENDENT: &str = "40 independent tasks, 200 files, 4 jobs";
const LARGE: &str = "24 tasks, 20,000 files, 4 jobs";

/// Leaves the repository's size alone.
const REWRITES: &str = r#"n=$((${ORCHESTRATE_TASK##*t} % 200)); echo "$ORCHESTRATE_TASK" >"src/0/$((n / 20))/$n.txt"
printf '## Status\nsuccess\n' >"$ORCHESTRATE_OUTBOX/handoff.md""#;
const ONE_DIRECTORY: &str = r#"echo "$ORCHESTRATE_TASK" >"$ORCHESTRATE_TASK.txt"
printf '## Status\nsuccess\n' >"$ORCHESTRATE_OUTBOX/handoff.md""#;

type Start = fn(&Project, Value, &str, &[&str]) -> Running;

fn against_baseline(case: &str, target: &str, prepare: fn() -> (Project, Value), start: Start) {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..if case == LARGE { 3 } else { 7 } {
        let (project, tasks) = prepare();
        let count = tasks.as_array().unwrap().len();
        ours.push(seconds(0, || start(&project, tasks, INSTANT, &[])));
        let (project, _) = prepare();
        let script = ["-c", include_str!("baseline.sh"), "baseline", &count.to_string(), INSTANT];
        theirs.push(seconds(0, || Running::start(project.command("sh").args(script))));
    }
    let (ours, theirs) = (median(ours), median(theirs));
    row(
        case,
        &if target.is_empty() { String::new() } else { format!("{target} of the baseline") },
        format!("{:.2} ({ours:.2} s against {theirs:.2} s)", ours / theirs),
    );
}

fn handover() {
    let project = repository(200);
    let agent = format!("{}\n{INSTANT}\n{}", stamp("starts"), stamp("exits"));
    seconds(0, || start(&project, tasks(30, true), &agent, &[]));
    let gaps = stamps(&project, "exits")
        .into_iter()
        .zip(&stamps(&project, "starts")[1..])
        .map(|(exit, start)| start - exit)
        .collect::<Vec<_>>();
    row("An agent's exit to its dependant's start", "100 ms", format!("{:.0} ms", median(gaps) * 1e3));
}

fn andon() {
    let (project, count) = (repository(200), 12);
    let agent = format!("{}\n: >'{}'\n{INSTANT}", stamp("starts"), project.file("andon").display());
    let run = start(&project, tasks(count, true), &agent, &[]);
    let mut removals = Vec::new();
    for number in 0..count - 1 {
        project.wait_for_status(&format!("t{number}"), "landed");
        removals.push(now());
        fs::remove_file(project.file("andon")).unwrap();
    }
    run.finish().exits(0);
    let gaps = removals
        .into_iter()
        .zip(&stamps(&project, "starts")[1..])
        .map(|(removal, start)| start - removal)
        .collect::<Vec<_>>();
    row("Andon removed to the next start", "100 ms", format!("{:.0} ms", median(gaps) * 1e3));
}

/// `plan` gives a plan that comes to so many workers.
fn growth(what: &str, agent: &str, args: &[&str], plan: fn(usize) -> Value) {
    let each = |count: usize| {
        let (project, args) = (repository(200), [args, &["--max-sessions=9000"]].concat());
        seconds(0, || start(&project, plan(count), agent, &args)) / count as f64 * 1e3
    };
    let (small, large) = (median((0..3).map(|_| each(200))), each(2_000));
    let case = format!("Time per task at 2,000 tasks over that at 200; {what}");
    row(&case, "1.2", format!("{:.2} ({large:.0} ms against {small:.0} ms)", large / small));
}

fn with_own(count: usize, field: &str, value: fn(usize) -> Value) -> Value {
    (0..count).map(|number| task(&format!("t{number}"), json!({ field: value(number) }))).collect()
}

/// Subplanner `s7` plans the workers `t70` to `t79`, and closes when it is woken. Each adds a file, so that no
/// two scopes conflict.
fn growth_of_subplanners() {
    let workers = (0..10).map(|digit| task(&format!("t%s{digit}"), json!({}))).collect::<Value>();
    let agent = format!(
        r#"[ "$ORCHESTRATE_ROLE" != worker ] || {{ mkdir -p "${{ORCHESTRATE_TASK%/*}}"; {ONE_DIRECTORY}; exit; }}
        n=${{ORCHESTRATE_TASK#s}} out=$ORCHESTRATE_OUTBOX
        [ ! -e "$STAGE/$n" ] || exec printf '## Status\nsuccess\n' >"$out/handoff.md"
        : >"$STAGE/$n"; printf '{}' $n $n $n $n $n $n $n $n $n $n >"$out/plan.json""#,
        json!({ "tasks": workers }).to_string().replace("Do t%s", "Do ")
    );
    let plan = |count| (1..=count / 10).map(|number| subplanner(&format!("s{number}"))).collect();
    growth("each adds a file, ten to a subplanner", &agent, &[], plan);
}

/// 20 subplanners, each with 25 subplanners, each with 20 workers; and one last task, at which the session cap stops it.
fn tree() {
    let project = repository(200);
    let subplanners = |count| {
        (0..count)
            .map(|number| task(&format!("s{number}"), json!({ "type": "subplanner" })))
            .collect::<Vec<_>>()
    };
    fs::write(project.stage("middle.json"), json!({ "tasks": subplanners(25) }).to_string()).unwrap();
    fs::write(project.stage("leaves.json"), json!({ "tasks": tasks(20, false) }).to_string()).unwrap();
    let agent = format!(
        r#"case $ORCHESTRATE_ROLE.$ORCHESTRATE_TASK in
        worker.last) {}; echo >last.txt ;;
        worker.*) mkdir -p "${{ORCHESTRATE_TASK%/*}}"; echo >"$ORCHESTRATE_TASK.txt" ;;
        *) case $ORCHESTRATE_TASK in */*) plan=leaves ;; *) plan=middle ;; esac
           [ -d "$ORCHESTRATE_TASK" ] || exec cp "$STAGE/$plan.json" "$ORCHESTRATE_OUTBOX/plan.json" ;;
        esac
        printf '## Status\nsuccess\n' >"$ORCHESTRATE_OUTBOX/handoff.md""#,
        stamp("last")
    );
    let mut top = subplanners(20);
    top.push(task("last", json!({ "dependsOn": top.iter().map(|task| &task["name"]).collect::<Vec<_>>() })));
    let since = Instant::now();
    let mut run = start(&project, Value::from(top), &agent, &["-j", "64", "--max-sessions", "11040"]);
    let mut peak = 0.0;
    while run.child.try_wait().unwrap().is_none() {
        peak = memory(run.child.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(50));
    }
    let took = since.elapsed().as_secs_f64();
    run.finish().exits(3);
    let status = median((0..5).map(|_| seconds(0, || project.start(&["status"]))));
    let resumed = now();
    seconds(0, || project.start(&["resume", "--max-sessions", "11041"]));
    assert_eq!(project.landed().len(), 10_202);
    row("10,000 tasks over three levels, 64 jobs", "finishes", format!("{took:.0} s"));
    row("The engine's peak memory there", "150 MB", format!("{peak:.0} MB"));
    row("`status` there", "0.2 s", format!("{status:.2} s"));
    let first = project
        .read("events.jsonl")
        .lines()
        .rev()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .find(|line| line["event"] == "started");
    let issued = first.unwrap()["at"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_duration()
        .as_secs_f64();
    let agent = stamps(&project, "last")[0] - resumed;
    row(
        "`resume` there, until it issues a session",
        "2 s",
        format!("{:.2} s ({agent:.2} s until the agent runs)", issued - resumed),
    );
}

fn waiting() {
    let project = repository(200);
    let agent = format!("echo $PPID >>\"$STAGE/keepers\"; sleep 22\n{INSTANT}");
    let run = start(&project, tasks(4, false), &agent, &[]);
    wait_until("all four run", || stamps(&project, "keepers").len() == 4);
    let (before, window) = (cpu_seconds(run.child.id()), Duration::from_secs(20));
    std::thread::sleep(window);
    let share = (cpu_seconds(run.child.id()) - before) / window.as_secs_f64();
    let keeper =
        median(stamps(&project, "keepers").into_iter().filter_map(|pid| memory(pid as u32, "RssAnon")));
    run.finish().exits(0);
    row("The engine while four sessions run", "0.5% of a core", format!("{:.2}%", share * 100.0));
    row("A keeper's own memory", "5 MB", format!("{keeper:.1} MB"));
}

fn warm() {
    let mut project = Project::new();
    for name in ["CARGO_HOME", "RUSTUP_HOME"] {
        project.env.extend(std::env::var(name).map(|value| (name.to_owned(), value)));
    }
    let manifest =
        "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nregex = '1'\nserde_json = '1'\n";
    project.write("Cargo.toml", manifest);
    project
        .write("src/main.rs", "fn main() { println!(\"{}\", serde_json::json!(regex::escape(\"a.b\"))); }\n");
    project.write(".gitignore", "target\n");
    Running::start(project.command("cargo").arg("fetch")).finish().exits(0);
    project.commit();
    let build = format!(
        "echo \"// $ORCHESTRATE_TASK\" >>src/main.rs; {}; cargo build -q || exit; {}",
        stamp("starts"),
        stamp("ends")
    );
    seconds(0, || start(&project, tasks(2, true), &format!("{build}\n{INSTANT}"), &[]));
    let (starts, ends) = (stamps(&project, "starts"), stamps(&project, "ends"));
    let (first, second) = (ends[0] - starts[0], ends[1] - starts[1]);
    let measured = format!("{:.2} ({second:.1} s against {first:.1} s)", second / first);
    row("A Rust project: the second build in a slot over the first", "0.25", measured);
}

fn scheduling() {
    let (ours, plain) = crate::scheduling::mean_lengths();
    row(
        "Random graphs: length over the lower bound",
        "1.10",
        format!("{ours:.3} (first come, first served: {plain:.3})"),
    );
}

/// With the default settings: a planner, a verifier for each task, and the audit.
fn tokens() {
    let (project, count) = (Project::new().unconfined(), 10);
    project
        .script(&format!("[ $WHO.$N != planner.1 ] || {}", revise(json!({ "tasks": tasks(count, false) }))));
    project.run(&["Add ten files", "--yes", "--check", "true"]).exits(0);
    let prompts = fs::read_dir(project.stage("prompts")).unwrap().flatten();
    let bytes = prompts.map(|prompt| prompt.metadata().unwrap().len()).sum::<u64>();
    let sessions = project.sessions().len() as f64 / count as f64;
    row(
        "For each landed task, in a plan of 10",
        "",
        format!("{sessions:.1} sessions, {} prompt bytes", bytes / count as u64),
    );
}

/// Every task adds its line at the end of one shared file.
fn changelog() {
    let (project, count) = (Project::new().unconfined(), 20);
    project.write("CHANGELOG.md", "# Changelog\n\n");
    project.commit();
    project.script("echo \"- $ORCHESTRATE_TASK\" >>CHANGELOG.md");
    let plan = project.plan_file(json!({ "sharedPaths": ["CHANGELOG.md"], "tasks": tasks(count, false) }));
    project.run(&["--plan", &plan, "--no-replan", "--verifiers", "planned"]).exits(0);
    assert_eq!(project.delivered("CHANGELOG.md").matches("- t").count(), count);
    row("20 tasks on one changelog", "20 sessions", format!("{} sessions", project.sessions().len()));
}

/// Each verifier can work beside the next task's worker, so 7 of the 12 sessions are in a row.
fn verified_chain() {
    let (project, length) = (Project::new().unconfined(), 5.0);
    project.script(&format!("sleep {length}"));
    let took = seconds(0, || project.start_tasks(tasks(6, true), &["--check", "true"]));
    let sum = project.sessions().len() as f64 * length;
    let case = "A chain of 6 with verifiers, and sessions of equal length";
    row(case, "0.65 of its sessions' sum", format!("{:.2} ({took:.1} s against {sum:.0} s)", took / sum));
}
