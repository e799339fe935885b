//! An edit, a message, a question or a retry has its effect whenever it comes.

use std::fs;

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, assert_has, publish};
use crate::harness::{BINARY, Project, Running, revise, task, wait_until, worker};

fn add_to_plan(project: &Project, field: &str, item: Value) {
    let mut plan: Value = serde_json::from_str(&project.read("plan.json")).unwrap();
    plan[field].as_array_mut().unwrap().push(item);
    fs::write(project.file("plan.json"), plan.to_string()).unwrap();
}

/// A run whose first audit lasts until the test signals `go`. The planner's third answer adds `b`.
fn in_its_audit(project: &Project) -> Running {
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("verifier:.1", "signal auditing; await go"),
        ("planner.4", &publish(json!([task("b", json!({ "brief": "Mend it" }))]))),
        ("worker:b.1", "rm a.txt"),
    ]);
    let run = project.start_planning(&[]);
    project.await_signal("auditing");
    run
}

#[test]
fn a_check_that_is_added_during_the_audit_binds() {
    let project = Project::new();
    let run = in_its_audit(&project);

    add_to_plan(&project, "checks", json!("test ! -e a.txt"));
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "b.txt"]);
}

#[test]
fn a_check_that_is_added_during_the_audit_and_is_red_on_the_base_is_refused_aloud() {
    let project = Project::new();
    let run = in_its_audit(&project);

    add_to_plan(&project, "checks", json!("false"));
    project.signal("go");

    run.finish().exits(0).says("warning: your edit");
    assert_has(&project.read("attention.log"), &["was not taken", "`false`"]);
}

#[test]
fn a_task_that_is_added_to_a_finished_run_is_done_on_resume() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), UNVERIFIED).exits(0);

    add_to_plan(&project, "tasks", worker("b"));
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn a_message_for_a_task_that_has_handed_off_sends_it_back_for_free() {
    let project = Project::new();
    project.acts(&[("verifier:a.1", "signal judging; await go")]);
    let run = project.start_tasks(json!([task("a", json!({ "maxAttempts": 1 }))]), &[]);
    project.await_signal("judging");

    project.orchestrate(&["tell", "--task", "a", "Use tabs"]).exits(0);
    project.signal("go");

    run.finish().exits(0);
    assert_has(&project.prompt("worker:a", 2), &["Use tabs"]);
    project.assert_tasks(&[("a", "landed", 0)]);
}

#[cfg(debug_assertions)]
#[test]
fn a_message_whose_engine_died_before_it_replied_is_told_once() {
    let mut project = Project::new();
    project
        .acts(&[("planner.1", &publish(json!([worker("a")]))), ("worker:a.1", "signal working; await go")]);
    let run = project.start_planning(UNVERIFIED);
    project.await_signal("working");
    drop(run);
    // Its first durable step is the start, and it dies with the second on disk.
    project.set_variable("ORCHESTRATE_CRASH_AT", 4);
    let run = project.start(&["resume"]);
    project.env.clear();
    wait_until("it runs", || project.read("events.jsonl").matches(r#""event":"started""#).count() == 2);

    project.orchestrate(&["tell", "Prefer SQLite"]).exits(0);

    assert_eq!(run.finish().code, None);
    project.signal("go");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.prompt("planner", 2).matches("Prefer SQLite").count(), 1);
}

#[test]
fn a_question_before_the_first_plan_does_not_hold_a_red_check_against_the_run() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &format!("{BINARY} ask 'Which API?'; exit")),
        ("planner.2", &revise(json!({ "expectRed": ["test -e a.txt"], "tasks": [worker("a")] }))),
    ]);
    project.run(&["The goal", "--yes", "--check", "test -e a.txt"]).exits(3).says("answer Q-1");

    project.orchestrate(&["answer", "Q-1", "The second"]).exits(0);

    project.orchestrate(&["resume"]).exits(0);
}

#[test]
fn a_subplanner_that_is_retried_still_starts_from_its_ref() {
    let project = Project::new();
    project
        .shell("git switch -qc topic; touch topic.txt; git add .; git commit -qm topic; git switch -q main");
    project
        .acts(&[("subplanner:s.1", "handoff blocked"), ("subplanner:s.2", &publish(json!([worker("a")])))]);
    let tasks = json!([task("s", json!({ "type": "subplanner", "startingRef": "topic" }))]);
    project.run_tasks(tasks, UNVERIFIED).exits(1);

    project.orchestrate(&["retry", "s"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "s-a.txt", "topic.txt"]);
}
