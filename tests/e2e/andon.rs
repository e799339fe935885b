//! The andon stops new sessions in the whole tree.

use std::fs;

use serde_json::json;

use crate::harness::expect::{after, assert_has, publish, subplanner};
use crate::harness::{Project, wait_until, worker};

#[test]
fn the_file_holds_workers_verifiers_and_planners_at_every_depth() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub"), worker("top")]))),
        ("subplanner:sub.1", &publish(json!([subplanner("deep"), worker("stuck")]))),
        ("subplanner:sub/deep.1", &publish(json!([worker("a"), worker("b"), after("c", "b")]))),
        ("worker:top.1 | worker:sub/stuck.1", "await go; handoff blocked"),
        ("worker:sub/deep/a.1 | verifier:sub/deep/b.1", "await go"),
        ("planner.2", &publish(json!([worker("top")]))),
        ("subplanner:sub.2", &publish(json!([worker("stuck")]))),
    ]);
    project.write_user_config("early_start = false");
    let run = project.start_planning(&["-j", "8"]);
    wait_until("all is under way", || project.sessions().len() == 8);

    fs::write(project.file("andon"), "The database is down\n").unwrap();
    project.signal("go");
    for path in ["sub/deep/a", "sub/deep/c"] {
        project.wait_for_why(path, "andon");
    }
    for path in ["top", "sub/stuck"] {
        project.wait_for_status(path, "blocked");
    }

    assert_eq!(project.state()["sessionsUsed"], 8, "{:?}", project.sessions());
    assert_has(&project.read("handoffs/sub/deep/a.md"), &["The work of worker:sub/deep/a."]);
    assert_has(&project.read("attention.log"), &["The database is down"]);
    fs::remove_file(project.file("andon")).unwrap();
    run.finish().exits(0);
}

#[test]
fn the_verbs_do_the_same_and_waiting_wakes_no_planner() {
    let project = Project::new();
    project.acts(&[("planner.1", &format!("signal planning; await go; {}", publish(json!([worker("a")]))))]);
    let run = project.start_planning(&[]);
    project.await_signal("planning");

    project.orchestrate(&["andon", "raise", "lunch"]).exits(0);
    project.signal("go");
    project.wait_for_why("a", "andon");
    project.orchestrate(&["stop"]).exits(0);
    run.finish().exits(3);

    let run = project.start(&["resume"]);
    wait_until("the run is live", || project.state()["status"] == "running");
    assert_eq!((project.state()["andon"].clone(), project.sessions().len()), (json!("lunch"), 1));
    project.orchestrate(&["andon", "clear"]).exits(0);
    run.finish().exits(0);
    assert_eq!(project.sessions(), ["planner", "worker:a", "verifier:a", "planner", "verifier:"]);
}
