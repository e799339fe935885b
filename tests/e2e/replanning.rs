//! When a planner is woken, and what its answers can do.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish};
use crate::harness::{Project, revise, task, wait_until, worker};

#[test]
fn an_invalid_or_missing_plan_goes_back_with_every_fault() {
    let project = Project::new();
    let faulty = publish(json!([worker("sound"), after("b", "ghost"), task("c", json!({ "brif": "x" }))]));
    project.acts(&[
        ("planner.1", &faulty),
        ("planner.2", "exit 0"),
        ("planner.3", &publish(json!([worker("a")]))),
        ("planner.4", &revise(json!({ "checks": ["true"], "tasks": [worker("a")] }))),
    ]);

    project.run(&["The goal", "--yes", "--verifiers", "planned"]).exits(0);

    assert_has(
        &project.prompt("planner", 2),
        &["tasks[1].dependsOn[0]", "`ghost`", "tasks[2].brif", "`brief`"],
    );
    assert_has(&project.prompt("planner", 3), &["neither plan.json nor handoff.md"]);
    assert_has(&project.prompt("planner", 4), &["checks: the run has no check"]);
    assert_eq!(project.landed(), ["README.md", "a.txt"]);
}

#[test]
fn an_invalid_plan_goes_back_three_times_at_most() {
    let project = Project::new();
    project.acts(&[("planner.*", "plan '{\"tasks\": ['")]);

    project.start_planning(&[]).finish().exits(1).says("no valid plan");

    assert_eq!(project.sessions(), ["planner"; 4]);
}

#[test]
fn a_plan_that_events_have_overtaken_goes_back_at_no_cost() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("stuck"), worker("slow")]))),
        ("worker:stuck.1", "handoff blocked"),
        ("worker:slow.1", "await planning"),
        ("planner.2", &format!("signal planning; await landed; {}", revise(json!({ "drop": ["slow"] })))),
        ("planner.[345]", "plan nonsense"),
        ("planner.6", &revise(json!({ "drop": ["stuck"] }))),
    ]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.wait_for_status("slow", "landed");
    project.signal("landed");

    run.finish().exits(0);

    assert_has(&project.prompt("planner", 3), &["`slow` has landed", "The work of worker:slow."]);
    project.assert_tasks(&[("stuck", "dropped", 0), ("slow", "landed", 0)]);
}

#[test]
fn a_scout_wakes_its_planner_at_once_and_lands_only_its_report() {
    let project = Project::new();
    let scout = task("scout", json!({ "readOnly": true }));
    project.acts(&[
        ("planner.1", &publish(json!([scout, worker("slow")]))),
        ("worker:scout.1", "echo x > scratch; handoff success 'The bug is in the parser.'"),
        ("planner.2", &publish(json!([after("fix", "scout")]))),
        ("worker:slow.1", "await fixing"),
        ("worker:fix.1", "signal fixing"),
    ]);

    project.start_planning(&[]).finish().exits(0);

    for (who, number) in [("planner", 2), ("worker:fix", 1)] {
        assert_has(&project.prompt(who, number), &["The bug is in the parser."]);
    }
    let last = project.prompt("planner", 3);
    assert_has(&last, &["The work of worker:fix.", "The work of worker:slow."]);
    assert_lacks(&last, &["The bug is in the parser."]);
    assert_eq!((project.times("planner"), project.times("verifier:scout")), (3, 0));
    assert_eq!(project.landed(), ["README.md", "fix.txt", "slow.txt"]);
}

#[test]
fn a_close_is_void_over_a_running_child_an_unseen_handoff_or_missing_work() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("stuck"), worker("slow"), worker("late")]))),
        ("worker:stuck.1", "await started; handoff partial"),
        ("worker:slow.1", "signal started; await void; handoff blocked"),
        ("worker:late.1", "await closing"),
        ("planner.2", "handoff partial"),
        ("planner.3", "signal closing; await landed; handoff partial"),
        ("planner.4", "handoff success"),
        ("planner.5", &revise(json!({ "drop": ["stuck", "slow"] }))),
    ]);
    let run = project.start_planning(&[UNVERIFIED]);
    wait_until("the first close is void", || run.output().stderr.contains("void"));
    project.signal("void");
    project.wait_for_status("late", "landed");
    project.signal("landed");

    run.finish().exits(0);

    assert_has(&project.prompt("planner", 3), &["was void: these tasks were still running: slow, late"]);
    assert_has(&project.prompt("planner", 4), &["was void", "not seen", "The work of worker:late."]);
    assert_has(&project.prompt("planner", 5), &["was void", "neither: stuck, slow"]);
    assert_eq!(project.times("planner"), 6);
}

#[test]
fn four_barren_wakes_close_the_scope_as_blocked() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("planner.4", &publish(json!([worker("b")]))),
        ("planner.*", &publish(json!([]))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(1).says("4 times in a row");

    assert_eq!(project.times("planner"), 4 + 4, "a landing starts the count again");
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn a_replaced_task_keeps_its_work_and_gets_fresh_attempts() {
    let project = Project::new();
    let tries = |brief| task("a", json!({ "maxAttempts": 1, "checks": ["test -e second"], "brief": brief }));
    project.acts(&[
        ("planner.1", &publish(json!([tries("Try it."), after("b", "a")]))),
        ("worker:a.1", "echo 1 > first; handoff success"),
        ("planner.2", &publish(json!([tries("Try the other way.")]))),
        ("worker:a.2", "echo 2 > second; handoff success"),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["a is failed", "test -e second"]);
    assert_has(&project.prompt("worker:a", 2), &["Try the other way."]);
    assert_eq!(project.landed(), ["README.md", "b.txt", "first", "second"]);
    project.assert_tasks(&[("a", "landed", 0)]);
}

#[test]
fn a_running_task_cannot_be_replaced_and_dropping_it_ends_it_with_its_work_kept() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("stuck"), worker("endless"), after("next", "endless")]))),
        ("worker:endless.1", "echo precious > draft; signal started; await never"),
        ("worker:stuck.1", "await started; handoff blocked"),
        ("planner.2", &publish(json!([task("endless", json!({ "brief": "Otherwise." }))]))),
        ("planner.3", &revise(json!({ "drop": ["endless", "stuck"] }))),
        ("planner.4", &revise(json!({ "drop": ["endless", "stuck"], "tasks": [worker("next")] }))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 3), &["has started and cannot be replaced"]);
    assert_has(&project.prompt("planner", 4), &["could never start: next"]);
    assert_eq!(project.landed(), ["README.md", "next.txt"]);
    assert_ne!(project.git(&["log", "--glob=refs/orchestrate/t", "--oneline", "--", "draft"]), "");
}

#[test]
fn a_verifier_of_landed_work_or_of_a_scout_judges_the_tip() {
    let project = Project::new();
    let judge = |name, target| task(name, json!({ "type": "verifier", "verifies": target }));
    let scout = task("scout", json!({ "readOnly": true }));
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("planner.2", &publish(json!([judge("late", "a")]))),
        ("verifier:a.1", "test -e a.txt && verdict verifier-failed '## Findings\n- FAIL: it leaks'"),
        ("planner.3", &revise(json!({ "drop": ["late"], "tasks": [scout, judge("second", "scout")] }))),
        ("planner.4", &publish(json!([]))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 3), &["late is failed", "it leaks"]);
    assert_has(&project.prompt("verifier:scout", 1), &["The work of worker:scout."]);
    project.assert_tasks(&[("a", "landed", 0), ("second", "landed", 0)]);
}
