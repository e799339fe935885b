//! `--until`, the limits on sessions and checks, and staying awake meanwhile.

use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::machine::is_gone;
use crate::harness::{Project, revise, task, wait_until, worker};

#[test]
fn at_the_deadline_open_subplanners_land_what_is_done_and_no_slow_worker_starts() {
    let project = Project::new();
    let outer = revise(json!({ "tasks": [task("inner", json!({ "type": "subplanner" }))] }));
    let inner = revise(json!({ "tasks": [worker("x"), task("y", json!({ "dependsOn": ["x"] }))] }));
    project.script(&format!(
        "case $WHO.$N in
         subplanner:outer.1) {outer};; subplanner:outer/inner.1) {inner};; worker:outer/inner/x.1) sleep 8;;
         esac"
    ));
    let last = task("last", json!({ "dependsOn": ["outer"] }));
    let tasks = json!([task("outer", json!({ "type": "subplanner" })), last]);
    project.run_tasks(tasks, &[UNVERIFIED, "--check=test -e README.md", "--max-sessions=3"]).exits(3);

    project
        .orchestrate(&["resume", "--max-sessions=20", "--until=9s"])
        .exits(3)
        .says("deadline")
        .says("1 of 3 tasks");

    assert_eq!(project.sessions().len(), 3);
    assert!(project.read("report.md").contains("deadline"));
    assert_eq!(project.landed(), ["README.md", "outer-inner-x.txt"]);
    project.orchestrate(&["drop", "outer", "--with-dependants"]).exits(2).says("part of outer has landed");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "last.txt", "outer-inner-x.txt", "outer-inner-y.txt"]);
}

#[test]
fn the_deadline_ends_a_session_and_keeps_its_work_off_the_result() {
    let project = Project::new().unconfined();
    project.script("touch early; echo $$ >$STAGE/agent; await never");
    let run = project.start_tasks(json!([worker("a")]), &[]);
    let agent = project.await_pid("agent");
    drop(run);

    project.orchestrate(&["resume", "--until=3s"]).exits(3).says("deadline");

    assert!(is_gone(agent) && project.keeps("early"));
    assert_eq!(project.landed(), ["README.md"]);
    assert_eq!(project.task("a")["attempts"], 0);
}

#[test]
fn planners_are_told_the_time_left_and_a_past_deadline_is_refused() {
    let project = Project::new();
    project.run(&["The goal", "--until=2020-01-01T07:00"]).exits(2).says("in the past");
    project.run(&["The goal", "--until=150m", "--max-sessions=1"]);
    assert!(project.prompt("planner", 1).contains("2h2"));
}

#[test]
fn a_session_that_hangs_or_never_ends_is_sent_back_on_its_work() {
    for (limit, hang, words) in [
        ("--idle-timeout=3s", "sleep 600", "idle"),
        ("--timeout=3s", "while echo; do sleep 1; done", "timed out"),
    ] {
        let project = Project::new();
        project.script(&format!("if [ $N = 1 ]; then touch early; (handoff success); {hang}; fi"));
        project.run_tasks(json!([worker("a")]), &[UNVERIFIED, limit]).exits(0);
        assert!(project.prompt("worker:a", 2).contains(words));
        assert_eq!(project.task("a")["attempts"], 1);
        assert_eq!(project.landed(), ["README.md", "a.txt", "early"]);
    }
}

#[test]
fn a_check_that_hangs_is_red_and_leaves_no_process() {
    let project = Project::new().unconfined();
    project.write_user_config("check_timeout = '2s'");
    let check = "sleep 600 & echo $! >$STAGE/child; wait";
    let tasks = json!([task("a", json!({ "checks": [check], "maxAttempts": 1 }))]);
    project.run_tasks(tasks, &[UNVERIFIED]).exits(1).says("timed out");
    assert!(is_gone(project.await_pid("child")));
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_the_engine_lives() {
    let mut project = Project::new().unconfined();
    for program in ["systemd-inhibit", "caffeinate"] {
        project.install(program, "#!/bin/sh\necho $$ >$STAGE/awake; exec cat");
    }
    project.script("signal working; await go");
    let run = project.start_tasks(json!([worker("a")]), &[]);
    project.await_signal("working");
    let helper = project.await_pid("awake");
    assert!(!is_gone(helper));
    drop(run);
    wait_until("the machine may sleep", || is_gone(helper));
}
