//! Runs that the release of format 1 has begun are taken to their end, wherever it was stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::harness::expect::{after, publish, subplanner};
use crate::harness::{Project, Running, SLUG, revise, task, wait_until, worker};

/// `.ci/run` builds it. It is a debug build, so it has crash points.
fn start_release_1(project: &Project, args: &[&str]) -> Running {
    let binary = std::env::var("ORCHESTRATE_TEST_RELEASE_1").expect("ORCHESTRATE_TEST_RELEASE_1 is not set");
    Running::start(project.command(binary).args(args))
}

fn start_old_run(project: &Project) -> Running {
    let run = ["run", "The goal", "--slug", SLUG, "--yes", "--check", "test -e README.md"];
    start_release_1(
        project,
        &[&run, project.confinement(), &["--agent-cmd", "sh \"$STAGE/agent.sh\""]].concat(),
    )
}

/// The phases in which a journal of format 1 leaves its tasks.
fn phases(journal: &str) -> BTreeSet<String> {
    let mut tasks = BTreeMap::new();
    for line in journal.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let rows = line["set"]["tasks"].as_array().into_iter().flatten();
        tasks.extend(rows.map(|row| (row[0].as_u64(), row[1].clone())));
    }
    let name = |phase: &Value| match phase {
        Value::Object(phase) => phase.keys().next().unwrap().to_lowercase(),
        phase => phase.as_str().unwrap_or("pending").to_lowercase(),
    };
    tasks.values().map(|task| name(&task["phase"])).collect()
}

/// Its one worker asks, is answered, is sent back, and passes every gate. Another is blocked, and then dropped.
fn project() -> Project {
    let project = Project::new();
    let measure = json!([{ "name": "size", "command": "echo 1" }]);
    let gated = task("x", json!({ "checks": ["test -e sub-x.txt"], "measurements": measure }));
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub")]))),
        ("subplanner:sub.1", &publish(json!([worker("stuck"), after("next", "stuck")]))),
        ("worker:sub/stuck.1", "handoff blocked"),
        ("subplanner:sub.2", &revise(json!({ "drop": ["stuck", "next"], "tasks": [gated] }))),
        ("worker:sub/x.1", "touch first; orchestrate ask 'May I?'; handoff blocked"),
        ("subplanner:sub.3", &revise(json!({ "answers": [{ "id": "Q-1", "text": "Yes" }] }))),
        (
            "worker:sub/x.*",
            "touch sub-x.txt; echo $N >>first; handoff success '## Measurements\n- size: 1 -> 1'",
        ),
        ("verifier:sub/x.1", "verdict verifier-failed"),
    ]);
    project
}

/// Kills one run after each durable step, and resumes it. Returns the phases that they were left in.
fn kill_and_resume_at_every_step() -> BTreeSet<String> {
    let (mut seen, mut crash_at) = (BTreeSet::new(), 0);
    loop {
        let mut project = project();
        // Even points are just after a step has reached the disk.
        crash_at += 2;
        project.set_variable("ORCHESTRATE_CRASH_AT", crash_at);
        let has_ended = start_old_run(&project).finish().code.is_some();
        project.env.clear();
        let journal = project.read("events.jsonl");
        seen.extend(phases(&journal));

        project.orchestrate(&["resume"]).exits(0);

        assert_eq!(project.landed(), ["README.md", "first", "sub-x.txt"], "at {crash_at}");
        assert_eq!((project.times("worker:sub/x"), project.task("sub/x")["attempts"].clone()), (3, json!(1)));
        assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1, "at {crash_at}");
        if has_ended {
            return seen;
        }
        assert_eq!(project.read("events.v1.jsonl"), journal);
    }
}

#[test]
#[ignore = "needs the release of format 1"]
fn a_run_that_was_killed_in_any_phase_is_resumed_to_its_end() {
    let all =
        "asking blocked checking dropped landed landing measuring open pending queued running verifying";
    let mut unseen = BTreeSet::from_iter(all.split(' ').map(String::from));
    // Steps fall a little differently in each run, so one pass can miss a brief phase.
    let has_seen_all = (0..4).any(|_| {
        unseen = &unseen - &kill_and_resume_at_every_step();
        unseen.is_empty()
    });
    assert!(has_seen_all, "no run was left in {unseen:?}");
}

#[test]
#[ignore = "needs the release of format 1"]
fn a_session_that_the_old_release_still_keeps_is_waited_for_and_its_work_taken() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("worker:a.1", "touch before; signal working; await go"),
    ]);
    let old = start_old_run(&project);
    project.await_signal("working");
    project.orchestrate(&["resume"]).exits(2).says("process");
    assert!(!project.file("events.v1.jsonl").exists());
    drop(old);

    let run = project.start(&["resume"]);
    wait_until("it is migrated", || project.read("events.jsonl").contains(r#""formatVersion":2"#));
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(
        (project.landed(), project.times("worker:a")),
        (vec!["README.md".into(), "a.txt".into(), "before".into()], 1)
    );
    let journal = fs::read(project.file("events.jsonl")).unwrap();
    start_release_1(&project, &["resume"]).finish().exits(2).says("newer orchestrate");
    assert_eq!(fs::read(project.file("events.jsonl")).unwrap(), journal);
}
