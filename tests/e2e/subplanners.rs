//! Scopes below the root: how they open, close and land.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish, subplanner};
use crate::harness::{Project, RESULT, revise, task, worker};

#[test]
fn depth_five_finishes_with_one_job_and_each_level_hears_the_goal_and_only_its_children() {
    let project = Project::new();
    let goal = "Keep `this` {{ exactly }}, $HOME \"and\" é:\n\n\n```sh\n  ## Status\n```\nto the end";
    project.acts(&[
        ("subplanner:s/s/s/s/s.1", &publish(json!([worker("leaf")]))),
        ("planner.1 | subplanner:*.1", &publish(json!([subplanner("s")]))),
    ]);

    project.run(&[goal, "--yes", "--check", "true", "-j", "1"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "s-s-s-s-s-leaf.txt"]);
    assert_eq!(project.sessions().len(), 6 * 3 + 2, "{:?}", project.sessions());
    for who in project.sessions() {
        assert_has(&project.prompt(&who, 1), &[goal]);
        assert_lacks(&project.prompt(&who, project.times(&who)), &[project.root.to_str().unwrap()]);
    }
    assert_has(&project.prompt("subplanner:s/s", 2), &["The work of subplanner:s/s/s."]);
    assert_lacks(
        &project.prompt("subplanner:s/s", 2),
        &["The work of subplanner:s/s/s/", "The work of worker"],
    );
    assert_has(&project.read("handoffs/s/s/s/s/s/leaf.md"), &["success"]);
    assert_has(&project.read("plans/s/s/s/s/s.json"), &["leaf"]);
}

#[test]
fn a_scope_starts_from_its_parents_tip_and_a_refusal_wakes_its_planner() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:sub.1", &format!("test -e first.txt && {}", publish(json!([worker("a")])))),
        ("verifier:sub.1", "verdict verifier-failed '## Findings\n- FAIL: b is missing'"),
        ("subplanner:sub.3", &publish(json!([worker("b")]))),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "dependsOn": ["first"] }));

    project.run_tasks(json!([worker("first"), sub]), &[]).exits(0);

    assert_has(&project.prompt("subplanner:sub", 1), &["The work of worker:first."]);
    assert_has(&project.prompt("subplanner:sub", 3), &["b is missing"]);
    assert_eq!(project.landed(), ["README.md", "first.txt", "sub-a.txt", "sub-b.txt"]);
    assert_eq!(project.git(&["log", "--first-parent", "--format=%s", RESULT]), "Do sub\nDo first\nA commit");
    project.assert_tasks(&[("sub", "landed", 1)]);
}

#[test]
fn a_parent_accepts_the_finished_part_of_a_scope() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub"), after("next", "sub")]))),
        ("subplanner:sub.1", &publish(json!([worker("good"), after("bad", "good")]))),
        ("worker:sub/bad.1", "echo half > half; handoff partial"),
        ("subplanner:sub.2", "handoff partial"),
        ("planner.2", &revise(json!({ "accept": ["sub"] }))),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_eq!(project.landed(), ["README.md", "next.txt", "sub-good.txt"]);
    project.assert_tasks(&[("sub", "landed", 0), ("sub/good", "landed", 0), ("sub/bad", "dropped", 0)]);
    assert_has(&project.read("report.md"), &["sub/bad"]);
    assert_eq!((project.times("verifier:sub"), project.times("subplanner:sub")), (0, 2));
}

#[test]
fn a_replaced_subplanner_goes_on_from_its_tip_and_a_dropped_one_takes_all_below_it() {
    let project = Project::new();
    let again = task("kept", json!({ "type": "subplanner", "brief": "Finish it." }));
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("kept"), subplanner("lost")]))),
        ("subplanner:lost.1", &publish(json!([worker("done"), after("endless", "done")]))),
        ("worker:lost/endless.1", "signal endless; await never"),
        ("subplanner:kept.1", &publish(json!([worker("a")]))),
        ("subplanner:kept.2", "await endless; handoff blocked"),
        ("planner.2", &revise(json!({ "drop": ["lost"], "tasks": [again] }))),
        ("subplanner:kept.3", &publish(json!([after("b", "a")]))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("subplanner:kept", 3), &["Finish it."]);
    assert_eq!(project.landed(), ["README.md", "kept-a.txt", "kept-b.txt"]);
    project.assert_tasks(&[
        ("lost", "dropped", 0),
        ("lost/done", "dropped", 0),
        ("lost/endless", "dropped", 0),
    ]);
}

#[test]
fn a_subplanner_that_cannot_plan_fails_and_its_parent_decides() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub")]))),
        ("subplanner:sub.*", &publish(json!([subplanner("deeper")]))),
        ("planner.2", &revise(json!({ "drop": ["sub"], "tasks": [worker("a")] }))),
    ]);

    project.start_planning(&["--max-depth", "1", "--verifiers", "planned"]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["sub is failed", "--max-depth"]);
    assert_eq!(project.times("subplanner:sub"), 4);
}

#[test]
fn a_subplanners_own_checks_run_when_it_closes() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:sub.1", &revise(json!({ "checks": ["test -e sub-b.txt"], "tasks": [worker("a")] }))),
        ("subplanner:sub.3", &publish(json!([worker("b")]))),
    ]);

    project.run_tasks(json!([subplanner("sub")]), &[UNVERIFIED]).exits(0);

    assert_has(&project.prompt("subplanner:sub", 3), &["`test -e sub-b.txt` failed"]);
}

#[test]
fn an_accepted_tip_that_conflicts_is_merged_by_a_worker() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub"), worker("first")]))),
        ("subplanner:sub.1", &format!("signal opened; {}", publish(json!([worker("a")])))),
        ("worker:first.1", "await opened; echo first > README.md"),
        (
            "worker:sub/a.1",
            "until in_repository cat-file -e orch/t/result:first.txt; do sleep 0.05; done; echo a > README.md",
        ),
        ("subplanner:sub.2", "handoff partial"),
        ("planner.2", &revise(json!({ "accept": ["sub"] }))),
        ("worker:sub/merge-1.1", "echo both > README.md"),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["sub is blocked"]);
    assert_eq!((project.delivered("README.md").as_str(), project.times("subplanner:sub")), ("both", 2));
}
