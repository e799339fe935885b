//! No session only says "done", judges red work, or waits for a set-up.

use serde_json::{Value, json};

use crate::harness::expect::{assert_has, assert_lacks, subplanner};
use crate::harness::{Project, revise, wait_until, worker};

fn complete(tasks: Value) -> String {
    revise(json!({ "complete": true, "acceptanceCriteria": ["All is well"], "tasks": tasks }))
}

#[test]
fn a_complete_plan_of_one_task_takes_three_sessions_and_its_verifier_is_the_audit() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([worker("a")]))),
        ("verifier:a.1", "verdict unit-test-verified '## Findings\n- PASS: All is well; I looked'"),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_eq!(project.sessions(), ["planner", "worker:a", "verifier:a"]);
    assert_has(&project.prompt("verifier:a", 1), &["Every part of the goal counts", "All is well"]);
    assert_has(&project.read("report.md"), &["**met**: All is well"]);
}

#[test]
fn complete_scopes_close_themselves_and_the_audit_hears_what_verifiers_have_shown() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([worker("a"), subplanner("s")]))),
        ("subplanner:s.1", &complete(json!([worker("b")]))),
        ("verifier:a.1", "verdict unit-test-verified '## Findings\n- PASS: it stands upright'"),
        ("verifier:.1", "verdict verifier-failed '## Findings\n- FAIL: the joins leak'"),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_eq!((project.times("subplanner:s"), project.times("planner")), (1, 2));
    assert_has(&project.prompt("verifier:s", 1), &["The work of worker:s/b."]);
    assert_lacks(&project.prompt("verifier:a", 1), &["Every part of the goal counts"]);
    assert_has(&project.prompt("verifier:", 1), &["it stands upright", "joins between"]);
    assert_has(&project.prompt("planner", 2), &["the joins leak"]);
}

#[test]
fn a_message_voids_complete_and_the_result_gets_an_audit_of_its_own() {
    let project = Project::new();
    project.acts(&[("worker:solo.1", "signal working; await told"), ("planner.1", "signal told; plan {}")]);
    let run = project.start_planning(&["--solo"]);

    project.await_signal("working");
    project.orchestrate(&["tell", "Mind the gap"]).exits(0);

    run.finish().exits(0);
    assert_eq!(project.sessions().last().unwrap(), "verifier:");
}

#[test]
fn solo_has_no_planner_through_a_send_back_and_a_question() {
    let project = Project::new();
    project.acts(&[
        ("worker:solo.1", "orchestrate ask 'Which colour?'; handoff blocked"),
        ("verifier:solo.1", "verdict verifier-failed '## Findings\n- FAIL: it is upside down'"),
    ]);

    project.start_planning(&["--solo"]).finish().exits(3).says("orchestrate answer Q-1");
    project.orchestrate(&["answer", "Q-1", "Red"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!((project.times("planner"), project.times("verifier:")), (0, 0));
    assert_eq!(project.landed(), ["README.md", "solo.txt"]);
}

#[test]
fn a_planner_takes_over_from_a_solo_worker_with_its_handoff_and_its_work() {
    let project = Project::new();
    project.acts(&[
        ("worker:solo.1", "touch half; handoff partial '## Notes\nIt is too much.'"),
        ("planner.1", &format!("[ -e half ] && {}", complete(json!([worker("solo"), worker("rest")])))),
    ]);

    project.start_planning(&["--solo"]).finish().exits(0);

    assert_has(&project.prompt("planner", 1), &["It is too much.", "`--solo`"]);
    assert_eq!(project.landed(), ["README.md", "half", "rest.txt", "solo.txt"]);
}

#[test]
fn no_verifier_is_paid_for_red_work_and_the_queue_reuses_the_green_result() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "touch broken"), ("worker:a.2", "rm broken")]);
    let check = "ls | xargs >> $STAGE/checked; ! test -e broken";

    project.run_tasks(json!([worker("a")]), &["--check", check]).exits(0);

    assert_eq!(project.sessions(), ["worker:a", "worker:a", "verifier:a"]);
    let on_result = project.staged("checked").lines().filter(|files| *files == "README.md a.txt").count();
    assert_eq!(on_result, 2, "once before the verifier, and once from nothing");
}

#[test]
fn slots_are_set_up_while_the_planner_thinks_and_while_the_worker_works() {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = 'pwd >> $STAGE/set-up'\n");
    project.commit();
    let ready = "grep -qxF \"$PWD\" $STAGE/ahead || echo $WHO >> $STAGE/waited";
    project.acts(&[
        (
            "planner.1",
            &format!("signal thinking; await planned; {}", complete(json!([worker("a"), worker("b")]))),
        ),
        ("worker:*", &format!("{ready}; signal $ORCHESTRATE_TASK; await worked")),
        ("verifier:[ab].1", ready),
    ]);
    let run = project.start_planning(&[]);
    let prepared = |jobs: usize, signal: &str| {
        let ended = || {
            project
                .read("events.jsonl")
                .lines()
                .filter(|it| it.contains("\"setup\"") && it.contains("\"green\""))
                .count()
        };
        wait_until("the slots are set up", || ended() >= jobs);
        std::fs::write(project.stage("ahead"), project.staged("set-up")).unwrap();
        project.signal(signal);
    };

    project.await_signal("thinking");
    prepared(2, "planned");
    ["a", "b"].into_iter().for_each(|task| project.await_signal(task));
    prepared(4, "worked");

    run.finish().exits(0);
    assert_eq!(project.staged("waited"), "");
}

#[test]
fn solo_with_no_check_given_is_held_to_the_projects_own() {
    let mut project = Project::new();
    project.write("Makefile", "test:\n\t! test -e broken\n");
    project.commit();
    project.install("make", "! test -e broken");
    project.acts(&[("worker:solo.1", "touch broken"), ("worker:solo.2", "rm broken")]);

    project.run(&["The goal", "--solo"]).exits(0);

    assert_has(&project.prompt("worker:solo", 2), &["`make test` failed"]);
}
