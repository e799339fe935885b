//! The last verifier, who judges the whole result when the root planner closes with `success`.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, assert_has, publish};
use crate::harness::{Project, revise, worker};

const FAIL: &str = "verdict verifier-failed '## Findings\n- FAIL: the goal also asks for b'";

#[test]
fn a_failed_audit_wakes_the_root_and_is_held_to_the_approved_criteria() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &revise(json!({ "acceptanceCriteria": ["It has both"], "tasks": [worker("a")] }))),
        ("verifier:.*", &format!("test -e b.txt || {FAIL}")),
        (
            "planner.3",
            &revise(json!({ "goal": "Less", "acceptanceCriteria": ["Any"], "tasks": [worker("b")] })),
        ),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_has(&project.prompt("planner", 3), &["the goal also asks for b"]);
    assert_has(&project.prompt("verifier:", 2), &["```\nThe goal\n```", "- It has both"]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn a_failed_audit_wakes_the_root_three_times_at_most() {
    let project = Project::new();
    project.acts(&[("planner.1", &publish(json!([worker("a")]))), ("verifier:.*", FAIL)]);

    project.start_planning(&[]).finish().exits(1).says("the goal also asks for b");

    assert_eq!((project.times("planner"), project.times("verifier:")), (2 + 3, 4));
    assert_eq!(project.state()["status"], "failed");
}

#[test]
fn an_audit_that_gives_no_verdict_is_no_success() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("verifier:.*", "exit 1"),
        ("planner.3", "handoff blocked"),
    ]);

    project.start_planning(&[]).finish().exits(1);

    assert_has(&project.prompt("planner", 3), &["could not judge"]);
}

#[test]
fn a_root_that_closes_partial_exits_1_with_no_audit() {
    let project = Project::new();
    project.acts(&[("planner.1", &publish(json!([worker("a")]))), ("planner.2", "handoff partial")]);

    project.start_planning(&[]).finish().exits(1).says("partial");

    assert_eq!(project.sessions(), ["planner", "worker:a", "verifier:a", "planner"]);
    project.orchestrate(&["wait"]).exits(1);
}

#[test]
fn a_run_that_changed_nothing_says_so() {
    let project = Project::new();

    project.start_planning(&[UNVERIFIED]).finish().exits(0).says("Done, and nothing was changed.");
}
