//! The engine runs the checks and measurements itself, and the run's checks only get stricter.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish};
use crate::harness::{Project, revise, task, worker};

#[test]
fn a_persons_check_that_is_red_on_the_base_stops_the_run_before_any_worker() {
    let project = Project::new();
    project.acts(&[("planner.1", &publish(json!([worker("a")])))]);
    let typo = ["--check", "echo no such $((6 * 7)); false"];

    project.run_tasks(json!([worker("a")]), &typo).exits(2).says("no such 42").says("expectRed");
    project.start_planning(&typo).finish().exits(2).says("no such 42");

    assert_eq!(project.sessions(), ["planner"]);
    assert_has(&project.prompt("planner", 1), &["no such 42"]);
    assert_eq!(project.git(&["branch", "--list", "orch/*"]), "");
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
}

#[test]
fn a_planners_red_check_goes_back_to_it_and_its_checks_cannot_be_removed() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &revise(json!({ "checks": ["echo typo $((6 * 7)); false"], "tasks": [worker("a")] }))),
        ("planner.2", &revise(json!({ "checks": ["test ! -e bug"], "tasks": [worker("a")] }))),
        (
            "planner.3",
            &revise(json!({ "checks": [":"], "expectRed": ["test ! -e bug"], "tasks": [worker("b")] })),
        ),
        ("worker:b.1", "touch bug"),
        ("worker:b.2", "rm bug"),
    ]);

    project.run(&["The goal", "--yes", "--verifiers", "planned"]).exits(0);

    assert_has(&project.prompt("planner", 2), &["typo 42", "failed on the base"]);
    assert_has(&project.prompt("worker:b", 2), &["`test ! -e bug` failed"]);
    let plan: serde_json::Value = serde_json::from_str(&project.read("plan.json")).unwrap();
    assert_eq!(plan["checks"], json!(["test ! -e bug", ":"]));
}

#[test]
fn an_expected_red_check_blocks_nothing_until_it_has_been_green() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:sub.1", &publish(json!([worker("undo")]))),
        ("worker:*undo.1", "rm fix.txt"),
        ("worker:*undo.2", "git checkout $(in_repository rev-parse orch/t/result) -- fix.txt"),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "dependsOn": ["fix"] }));
    let tasks = [worker("before"), after("fix", "before"), after("undo", "fix"), sub];
    let plan = json!({ "checks": ["test -e fix.txt"], "expectRed": ["test -e fix.txt"], "tasks": tasks });

    project.run(&["--plan", &project.plan_file(plan), "--no-replan", "--verifiers", "planned"]).exits(0);

    project.assert_tasks(&[("before", "landed", 0), ("undo", "landed", 1), ("sub/undo", "landed", 1)]);
}

#[test]
fn an_expected_red_check_must_be_green_at_the_end() {
    let project = Project::new();
    let red = "test -e fix.txt";
    project.acts(&[("planner.1", &revise(json!({ "expectRed": [red], "tasks": [worker("a")] })))]);

    project.start_planning(&["--check", red]).finish().exits(1).says(red);

    assert_has(&project.prompt("planner", 3), &["`test -e fix.txt` failed on the result"]);
    assert_eq!((project.landed().len(), project.times("verifier:")), (2, 0));
}

#[test]
fn a_tasks_check_has_a_time_limit_and_the_end_of_its_output_goes_into_the_send_back() {
    let project = Project::new();
    project.acts(&[("worker:*.2", "touch $ORCHESTRATE_TASK.mended")]);
    let checked =
        |name: &str, check| task(name, json!({ "checks": [format!("test -e {name}.mended || {check}")] }));
    let loud = checked("loud", "{ seq 50000; echo expected $((6 * 7)) >&2; false; }");

    project.run_tasks(json!([loud]), &[]).exits(0);

    let prompt = project.prompt("worker:loud", 2);
    assert_has(&prompt, &["\n50000\n", "expected 42", "exit 1"]);
    assert_lacks(&prompt, &["\n25000\n"]);
    assert_eq!(project.times("verifier:loud"), 1);
    let kept = project.command("grep").args(["-rqx", "25000"]).arg(project.file("")).status().unwrap();
    assert!(kept.success(), "the whole output is kept");

    let project = Project::new();
    project.write("orchestrate.toml", "check_timeout = '1s'");
    project.run_tasks(json!([task("a", json!({ "checks": ["sleep 600"], "maxAttempts": 1 }))]), &[]).exits(1);
    assert_has(&project.task("a")["why"].to_string(), &["timed out"]);
}

#[test]
fn a_check_sees_only_what_was_committed() {
    let project = Project::new();
    project.write(".gitignore", "generated\n");
    project.commit();
    project.acts(&[("worker:a.1", "touch generated")]);

    project
        .run_tasks(json!([task("a", json!({ "checks": ["test -e generated"], "maxAttempts": 1 }))]), &[])
        .exits(1);

    assert_has(&project.task("a")["why"].to_string(), &["`test -e generated` failed"]);
}

#[test]
fn a_claim_is_measured_again_with_its_operator_and_a_relative_tolerance() {
    let project = Project::new();
    let cases = [
        ("close", "100 → 52", "echo 50", "landed"),
        ("far", "100 → 30", "echo 50", "failed"),
        ("under", "100 <= 80", "echo 50", "landed"),
        ("over", "10 >= 80", "echo 50", "failed"),
        ("tiny", "1 → 0.01", "echo 0.10", "failed"),
        ("silent", "(none)", "echo 50", "failed"),
        ("broken", "1 → 50", "echo 50; false", "failed"),
    ];
    let arms = cases.map(|(name, claim, ..)| {
        format!("worker:{name}) touch {name}; handoff success '## Measurements\nsize: {claim}';;")
    });
    project.script(&format!("case $WHO in {} esac", arms.concat()));
    let tasks = cases.map(|(name, _, command, _)| {
        task(name, json!({ "maxAttempts": 1, "measurements": [{ "name": "size", "command": command }] }))
    });

    project.run_tasks(json!(tasks), &[]).exits(1);

    project.assert_tasks(&cases.map(|(name, .., status)| (name, status, u64::from(status == "failed"))));
    assert_has(&project.task("far")["why"].to_string(), &["is 30", "gives 50"]);
    assert_has(&project.prompt("verifier:close", 1), &["measured 50"]);
}

#[test]
fn a_program_that_a_tasks_check_or_the_agent_lacks_is_found_before_any_session() {
    let project = Project::new();
    let tasks = json!([task("a", json!({ "checks": ["no-such-tool test"] }))]);

    project.run_tasks(tasks, &[]).exits(2).says("of the task a, needs `no-such-tool`");
    project
        .orchestrate(&["run", "Go", "--agent-cmd", "sh /no/such/agent.sh"])
        .exits(2)
        .says("/no/such/agent.sh");

    assert!(project.sessions().is_empty());
}
