//! A task starts on its dependency's commit while that is being verified.

use serde_json::json;

use crate::harness::expect::{after, assert_has, publish};
use crate::harness::{Project, RESULT, revise, task, worker};

const FAIL: &str = "verdict verifier-failed '## Findings\n- FAIL: it is wrong'";

#[test]
fn it_starts_despite_a_shared_lane_and_none_of_the_refused_work_lands_through_it() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.1", "touch refused"),
        ("verifier:a.1", &format!("await b; {FAIL}")),
        ("worker:b.1", "ls | xargs > $STAGE/start; signal b"),
        ("worker:a.2", "await waiting; rm refused"),
        ("verifier:b.1", "ls | xargs > $STAGE/judged"),
    ]);
    let tasks = json!([
        task("a", json!({ "pathsAllowed": ["*"] })),
        task("b", json!({ "pathsAllowed": ["*"], "dependsOn": ["a"] }))
    ]);
    let run = project.start_tasks(tasks, &["--check", "true"]);

    project.wait_for_status("b", "handed-off");
    project.wait_for_why("b", "waits for a");
    project.signal("waiting");

    run.finish().exits(0);
    assert_eq!(project.staged("start"), "README.md a.txt refused\n");
    assert_eq!(project.staged("judged"), "README.md a.txt b.txt\n");
    assert_eq!(project.git(&["log", "--format=%h", RESULT, "--", "refused"]), "");
    assert_eq!(project.times("worker:b"), 1);
    assert_has(&project.prompt("worker:b", 1), &["The work of worker:a.", "still being verified"]);
}

#[test]
fn a_replay_that_conflicts_goes_back_to_that_task_at_no_attempt() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.1", "echo wrong > file; touch refused"),
        ("verifier:a.1", &format!("await b; {FAIL}")),
        ("worker:b.1", "echo wrong and more > file; signal b"),
        ("worker:a.2", "echo right > file; rm refused"),
        ("worker:b.2", "cp file $STAGE/conflict; echo right and more > file"),
    ]);

    project.run_tasks(json!([worker("a"), after("b", "a")]), &[]).exits(0);

    assert_has(&project.staged("conflict"), &["<<<<<<<", "right\n", "wrong and more"]);
    assert_eq!(project.delivered("file"), "right and more");
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "file"]);
    project.assert_tasks(&[("b", "landed", 0)]);
}

#[test]
fn it_starts_with_all_that_has_landed_since_its_dependency_began() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.1", "await landed"),
        ("verifier:a.1", "await b"),
        ("worker:b.1", "ls | xargs > $STAGE/start; signal b"),
    ]);
    let run = project
        .start_tasks(json!([worker("a"), worker("x"), task("b", json!({ "dependsOn": ["a", "x"] }))]), &[]);

    project.wait_for_status("x", "landed");
    project.signal("landed");

    run.finish().exits(0);
    assert_eq!(project.staged("start"), "README.md a.txt x.txt\n");
}

#[test]
fn when_its_dependency_fails_the_planner_can_plan_it_anew_and_keeps_only_its_own_change() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([task("a", json!({ "maxAttempts": 1 })), after("b", "a")]))),
        ("verifier:a.1", &format!("await b; {FAIL}")),
        ("worker:b.1", "touch begun; signal b; await never"),
        ("planner.2", &revise(json!({ "drop": ["a"], "tasks": [worker("b")] }))),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_eq!(project.landed(), ["README.md", "b.txt", "begun"]);
}

#[test]
fn it_does_not_apply_when_turned_off_or_with_a_resource_or_with_no_slot_to_spare() {
    for (config, fields, jobs) in [
        ("early_start = false", json!({}), "4"),
        ("", json!({ "resources": ["db"] }), "4"),
        ("", json!({}), "1"),
    ] {
        let project = Project::new();
        project.write_user_config(config);
        project.acts(&[("verifier:a.1", "signal judging; await seen")]);
        let run = project.start_tasks(json!([task("a", fields), after("b", "a")]), &["--jobs", jobs]);

        project.await_signal("judging");
        project.orchestrate(&["tell", "--task", "b", "A step later"]).exits(0);
        assert_eq!(project.task("b")["status"], "pending");
        project.signal("seen");

        run.finish().exits(0);
    }
}

#[test]
fn giving_up_counts_only_if_the_dependency_lands_unchanged() {
    for (verdict, code, sessions) in [("", 1, 1), (FAIL, 0, 2)] {
        let project = Project::new();
        project.acts(&[
            ("verifier:a.1", &format!("await waiting; {verdict}")),
            ("worker:b.1", "handoff blocked"),
        ]);
        let run = project.start_tasks(json!([worker("a"), after("b", "a")]), &[]);

        project.wait_for_status("b", "handed-off");
        project.signal("waiting");

        run.finish().exits(code);
        assert_eq!(project.times("worker:b"), sessions);
    }
}

#[test]
fn finding_nothing_to_do_in_work_that_is_then_refused_does_not_count() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.1", "touch b.txt"),
        ("verifier:a.1", &format!("await b; {FAIL}")),
        ("worker:b.1", "signal b; handoff success '## No change\nIt is there already.'"),
        ("worker:a.2", "rm b.txt"),
    ]);

    project.run_tasks(json!([worker("a"), after("b", "a")]), &[]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
    project.assert_tasks(&[("b", "landed", 0)]);
}
