//! `status`, `list`, `logs`, `handoff` and `prompt`, with no terminal.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{BINARY, Project, Running, revise, task, wait_until, worker};

/// The line of `status` for this task, with single spaces.
#[track_caller]
fn row(status: &str, name: &str) -> String {
    let line = status.lines().find(|line| line.contains(&format!(" {name}  ")));
    line.unwrap_or_else(|| panic!("no {name} in\n{status}")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn status_says_why_each_task_waits_and_gives_the_command_for_what_needs_the_person() {
    let project = Project::new();
    project.script(&format!(
        "case $WHO in worker:bad) exit 1;; worker:asks) '{BINARY}' ask 'Which port?'; handoff blocked;; esac"
    ));
    let tasks = json!([
        worker("good"),
        task("bad", json!({ "maxAttempts": 1 })),
        task("after", json!({ "dependsOn": ["bad"] })),
        task("deploy", json!({ "needsApproval": true })),
        worker("asks"),
    ]);
    project.run_tasks(tasks, &["--verifiers", "planned"]).exits(3);

    let status = project.orchestrate(&["status"]).exits(0).stdout;
    assert!(status.starts_with("t · stopped · "), "{status}");
    assert!(row(&status, "good").starts_with("├ ✓ good landed "));
    assert_eq!(row(&status, "after"), "├ ○ after pending waits for bad (failed)");
    assert_eq!(row(&status, "deploy"), "├ ○ deploy pending waits for your approval");
    assert!(row(&status, "asks").ends_with("waits for the answer to Q-1"));
    let commands = status.lines().filter_map(|line| line.strip_prefix("    orchestrate "));
    assert_eq!(
        Vec::from_iter(commands),
        ["answer Q-1 TEXT", "retry bad", "drop bad", "approve deploy", "resume"]
    );

    let schema = serde_json::from_str(include_str!("../../schemas/state.schema.json")).unwrap();
    jsonschema::validate(&schema, &project.state()).unwrap();
    assert_eq!(project.state(), serde_json::from_str::<Value>(&project.read("state.json")).unwrap());
    assert!(
        project
            .orchestrate(&["list"])
            .exits(0)
            .stdout
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("t    stopped  1/5 ")
    );
    assert_eq!(
        project.orchestrate(&["handoff", "bad"]).exits(0).stdout,
        project.read("handoffs/bad.failure.md")
    );
    project.orchestrate(&["handoff", "after"]).exits(2).says("after has no handoff; it is pending");
    project.orchestrate(&["logs", "god"]).exits(2).says("did you mean `good`?");
    project.orchestrate(&["watch"]).exits(2).says("watch needs a terminal");
}

#[test]
fn escapes_in_a_goal_a_log_or_a_handoff_reach_no_terminal_and_json_keeps_them() {
    let project = Project::new();
    let goal = "red \x1b[31m \u{9b}2J \u{202e} \x7f 日本";
    let first = revise(json!({ "tasks": [task("a", json!({ "scopedGoal": goal }))] }));
    project.script(&format!(
        r#"printf 'said \033]0;title\007\033[1mloudly\n'
        case $WHO.$N in planner.1) {first};; worker:*) echo x >x; handoff success "$(printf 'a\033[2Jb')";; esac"#
    ));
    let run = project.run(&[goal, "--yes", "--check", "printf '1%%\\r\\033[32mall green\\n'"]).exits(0);

    let verbs = [
        &["status"][..],
        &["status", "--json"],
        &["list"],
        &["logs", "a"],
        &["handoff", "a"],
        &["prompt", "a"],
    ];
    for output in verbs.map(|verb| project.orchestrate(verb).exits(0)).into_iter().chain([run]) {
        let all = output.stdout + &output.stderr;
        assert!(!all.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}', '\x7f']), "{all:?}");
    }
    assert_eq!(project.state()["goal"], goal);
    assert_eq!(
        project.orchestrate(&["handoff", "a"]).stdout,
        project.read("handoffs/a.md").replace('\x1b', "")
    );
    assert_eq!(project.orchestrate(&["handoff", "_root"]).stdout, project.read("handoffs/_root.md"));
    project.orchestrate(&["logs", "a"]).says("(worker): success\nsaid loudly\n").says("(verifier)");
    project.orchestrate(&["logs", "_root"]).says("green\\n'\nall green\n");
}

#[test]
fn logs_follow_a_task_through_its_checks_until_it_lands() {
    let project = Project::new();
    project.script("if [ $WHO = worker:a ]; then echo early; signal working; await go; printf late >&2; fi");
    let run = project.start_tasks(json!([task("a", json!({ "checks": ["echo checked"] }))]), &[]);
    project.await_signal("working");

    let logs = project.start(&["logs", "a", "-f"]);
    wait_until("the first line is shown", || logs.output().stdout.contains("early"));
    project.signal("go");

    let logs = logs.finish().exits(0).stdout;
    let said = logs.lines().filter(|line| !line.starts_with("──")).collect::<Vec<_>>();
    assert_eq!(said, ["early", "late", "$ echo checked", "checked"]);
    run.finish().exits(0);
}

#[test]
fn reading_verbs_work_in_a_session_and_into_a_closed_pipe() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &["--verifiers", "planned"]).exits(0);
    for verb in [&["status"][..], &["list"], &["logs", "a"], &["handoff", "a"], &["prompt", "a"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(BINARY);
        command.args(verb).env("ORCHESTRATE_ROLE", "worker").stdout(writer).stderr(Stdio::piped());
        let output = command.output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{verb:?}");
    }
    let watch = Running::start(project.command(BINARY).arg("watch").env("ORCHESTRATE_ROLE", "worker"));
    watch.finish().exits(2).says("this is a session");
}

#[test]
fn a_manual_session_has_its_launch_line_in_status_and_beside_its_prompt() {
    let project = Project::new();
    let run = project.start_tasks(json!([task("a", json!({ "agent": "manual" }))]), &[]);
    wait_until("the session is ready", || project.state()["sessions"][0]["launch"].is_string());
    let session = project.state()["sessions"][0].clone();
    let launch = session["launch"].as_str().unwrap();

    project.orchestrate(&["status"]).says(&format!("\n    {launch}\n    touch "));
    let prompt = project.orchestrate(&["prompt", "a"]).exits(0);
    assert_eq!(prompt.stdout, fs::read_to_string(session["prompt"].as_str().unwrap()).unwrap());
    assert!(prompt.stderr.contains(launch));

    project.orchestrate(&["drop", "a"]).exits(0);
    run.finish();
}

#[test]
fn a_session_on_a_cluster_shows_its_whereabouts_even_while_it_is_queued() {
    let project = Project::new();
    project.script("signal working; await go");
    let _run = project.start_tasks(json!([worker("a")]), &[]);
    project.await_signal("working");
    let dir = project.file(project.task("a")["job"].as_str().unwrap());

    fs::write(dir.join("whereabouts"), "queued: Resources\n").unwrap();
    fs::remove_file(dir.join("started")).unwrap();

    assert_eq!(project.state()["sessions"][0]["whereabouts"], "queued: Resources");
    assert!(row(&project.orchestrate(&["status"]).stdout, "a").ends_with("queued: Resources"));
}

#[test]
fn rounds_are_shown_with_their_four_roles_and_their_numbers() {
    let project = Project::new();
    project.script("if [ $WHO.$N = verifier:b.1 ]; then signal testing; await go; fi");
    let _run = project.start_tasks(json!([worker("a"), worker("b")]), &["--mode", "rounds"]);
    project.await_signal("testing");

    let status = project.orchestrate(&["status"]).says("Phase 1, round 2: Planner Developer [Test] Auditor");
    assert!(row(&status.stdout, "b").ends_with("phase 1, round 2 · Test is at work"));
}

#[test]
fn state_json_stands_for_a_long_journal_only_while_it_matches_it() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &["--verifiers", "planned"]).exits(0);
    let mut journal = fs::File::options().append(true).open(project.file("events.jsonl")).unwrap();
    let mut grow = |bytes| {
        writeln!(journal, "{}", json!({ "event": "x".repeat(bytes), "set": {} })).unwrap();
        let mut saved = project.state();
        saved["goal"] = json!("from state.json");
        saved
    };

    fs::write(project.file("state.json"), grow(1).to_string()).unwrap();
    assert_eq!(project.state()["goal"], "The goal");
    fs::write(project.file("state.json"), grow(3 << 20).to_string()).unwrap();
    assert_eq!(project.state()["goal"], "from state.json");
    grow(1);
    assert_eq!(project.state()["goal"], "The goal");
}

#[test]
fn panes_outside_tmux_are_refused_before_anything_starts() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &["--panes"]).exits(2).says("--panes works only inside tmux");
    project.orchestrate(&["list"]).exits(0).says("has no run");
}
