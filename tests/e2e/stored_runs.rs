//! Runs that earlier releases stored must open and resume. `tests/fixtures/runs/<format version>` is never edited.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::harness::{Project, RESULT, Running};

/// Brings back a stored run and its repository. In the fixture, `/x` stands for the directory that holds them.
fn restore(fixture: &str) -> Project {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runs").join(fixture);
    let project = Project::without_repository("repo");
    project.git(&["init", "-q", "-b", "main"]);
    let export = fs::File::open(fixture.join("repository.export")).unwrap();
    Running::start(project.command("git").args(["fast-import", "--quiet"]).stdin(export)).finish().exits(0);
    project.git(&["reset", "-q", "--hard"]);
    let (folder, here) = (fixture.join("folder"), format!("\"{}/", project.root.parent().unwrap().display()));
    for entry in WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let path = format!(".git/orchestrate/t/{}", entry.path().strip_prefix(&folder).unwrap().display());
        project.write(&path, &fs::read_to_string(entry.path()).unwrap().replace("\"/x/", &here));
    }
    project
}

#[test]
fn a_finished_run_of_format_1_opens_whole_and_can_be_taken_up_again() {
    let project = restore("1/finished");

    let state = project.state();
    let tasks = state["tasks"].as_array().unwrap().iter();
    let tasks = tasks.map(|task| json!([task["path"], task["status"], task["attempts"]])).collect::<Vec<_>>();
    assert_eq!(
        json!(tasks),
        json!([["a", "landed", 0], ["sub", "landed", 0], ["sub/b", "landed", 1], ["sub/c", "landed", 0]])
    );
    assert_eq!(state["commit"], project.git(&["rev-parse", RESULT]));
    project.orchestrate(&["handoff", "sub/b"]).exits(0).says("The work of worker:sub/b.");
    project.orchestrate(&["report"]).exits(0).says("One file a task");
    project.orchestrate(&["resume"]).exits(0);
    assert!(project.sessions().is_empty());

    project.orchestrate(&["tell", "Look again"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.sessions(), ["planner", "verifier:"]);
    project.orchestrate(&["merge"]).exits(0);
    assert!(project.root.join("sub-c.txt").exists());
}

#[test]
fn an_interrupted_run_of_format_1_resumes_with_the_session_that_ended_meanwhile() {
    let project = restore("1/interrupted");
    assert_eq!(project.state()["status"], "stopped");

    project.orchestrate(&["resume"]).exits(0);

    let rest = [
        "verifier:sub/b",
        "worker:sub/c",
        "verifier:sub/c",
        "subplanner:sub",
        "verifier:sub",
        "planner",
        "verifier:",
    ];
    assert_eq!(project.sessions(), rest);
    assert_eq!(project.landed(), ["README.md", "a.txt", "sub-b.txt", "sub-c.txt"]);
}

#[test]
fn a_migration_that_was_killed_halfway_is_done_again_and_the_old_journal_kept() {
    let project = restore("1/interrupted");
    let path = |name: &str| project.root.join(".git/orchestrate/t").join(name);
    let old = fs::read(path("events.jsonl")).unwrap();
    project.orchestrate(&["status"]).exits(0);
    assert_eq!(fs::read(path("events.jsonl")).unwrap(), old, "a verb that only reads has written");
    fs::write(path("events.v1.jsonl"), &old[..100]).unwrap();

    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(fs::read(path("events.v1.jsonl")).unwrap(), old);
    assert!(fs::read_to_string(path("events.jsonl")).unwrap().starts_with(r#"{"formatVersion":2"#));
}

#[test]
fn a_message_that_format_1_took_during_a_session_sends_its_work_back() {
    let project = restore("1/interrupted");
    let path = project.root.join(".git/orchestrate/t/events.jsonl");
    let journal = fs::read_to_string(&path).unwrap();
    let lines = journal.lines().rev().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut rows = lines.flat_map(|line| line["set"]["tasks"].as_array().cloned().unwrap_or_default());
    let mut row = rows.find(|row| row[1]["path"] == "sub/b").unwrap();
    row[1]["messages"] = json!(["Use tabs"]);
    let line = json!({ "at": "2026-01-01T00:00:00Z", "event": "request", "set": { "tasks": [row] } });
    fs::write(path, format!("{journal}{line}\n")).unwrap();

    project.orchestrate(&["resume"]).exits(0);

    assert!(project.prompt("worker:sub/b", 1).contains("Use tabs"));
}
