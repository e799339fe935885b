//! Caps on money, sessions and depth cover the whole tree, and outlast restarts.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, subplanner};
use crate::harness::{Project, revise, task, wait_until, worker};

fn workers(count: usize) -> Value {
    (1..=count).map(|number| worker(&format!("w{number}"))).collect()
}

#[test]
fn an_inherited_api_key_is_named_and_has_a_finite_budget() {
    let mut project = Project::billed();
    project.set_variable("COST", 40);
    let run = project.start_billed_tasks(workers(4), &[UNVERIFIED, "-j1"]);
    run.finish().exits(3).says("bills the API key from ANTHROPIC_API_KEY").says("--budget");
    assert_eq!(project.state()["costUsd"], 100.0);
}

#[test]
fn the_budget_outlasts_restarts_and_counts_a_conversation_once() {
    let project = Project::billed();
    project.script("[ $N = 3 ] || exit 0");
    project.start_billed_tasks(workers(1), &[UNVERIFIED, "-j1", "--budget=2"]).finish().exits(3);
    project.orchestrate(&["resume"]).exits(3);
    assert_eq!((project.sessions().len(), &project.state()["costUsd"]), (2, &json!(2.0)));

    project.orchestrate(&["resume", "--budget=10"]).exits(0);
    assert_eq!(project.state()["costUsd"], 3.0);
}

#[test]
fn sessions_that_run_together_are_never_allowed_more_than_the_budget() {
    let project = Project::billed();
    project.script("echo $ALLOWANCE >>$STAGE/allowances; await go");
    let run = project.start_billed_tasks(workers(3), &[UNVERIFIED, "--budget=9"]);
    wait_until("all three run", || project.noted("allowances").len() == 3);
    let allowed: f64 = project.noted("allowances").iter().map(|usd| usd.parse::<f64>().unwrap()).sum();
    assert!(allowed <= 9.0, "{allowed}");
    project.signal("go");
    run.finish().exits(0);
}

#[test]
fn subplanners_that_multiply_stop_at_the_session_cap_across_restarts() {
    let project = Project::new();
    project.script(&revise(json!({ "tasks": (["a", "b", "c", "d", "e"].map(subplanner)) })));
    project.run(&["The goal", "--yes", "--check=true", "--max-sessions=7"]).exits(3).says("--max-sessions");
    project.orchestrate(&["resume"]).exits(3);
    assert_eq!(project.sessions().len(), 7);

    project.orchestrate(&["resume", "--max-sessions=9"]).exits(3);
    assert_eq!(project.sessions().len(), 9);
}

#[test]
fn a_plan_that_goes_too_deep_is_sent_back() {
    let project = Project::new();
    let [deeper, flat] = [subplanner("deep"), worker("x")].map(|task| revise(json!({ "tasks": [task] })));
    project.script(&format!("case $WHO.$N in subplanner:sub.1) {deeper};; subplanner:sub.2) {flat};; esac"));
    project.run_tasks(json!([subplanner("sub")]), &[UNVERIFIED, "--max-depth=1"]).exits(0);
    assert!(project.prompt("subplanner:sub", 2).contains("--max-depth"));
    assert_eq!(project.task("sub/deep"), Value::Null);
}

#[test]
fn neither_a_session_nor_a_check_can_start_a_run() {
    let project = Project::new();
    let nested = "orchestrate run Nested --agent-cmd true --no-sandbox --yes; echo $? >>$STAGE/exits";
    project.script(nested);
    project.run_tasks(json!([task("a", json!({ "checks": [nested] }))]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.noted("exits"), ["2", "2"]);
}

#[test]
fn sessions_that_all_fail_at_once_stop_the_run_and_use_up_no_task() {
    for failure in ["exit 127", "exit 0", "handoff perhaps", "handoff success"] {
        let project = Project::new();
        project.script(&format!("[ -e $STAGE/signals/mended ] || {failure}"));
        project.run_tasks(workers(5), &[UNVERIFIED, "-j2"]).exits(3).says("in a row");
        let has_failed = |number| project.task(&format!("w{number}"))["status"] == "failed";
        assert!(!(1..=5).any(has_failed), "{failure}");

        project.signal("mended");
        project.orchestrate(&["resume"]).exits(0);
    }
}

#[test]
fn a_subtree_that_runs_out_is_blocked_and_its_parent_decides() {
    let project = Project::billed();
    let (sub, dropped) = (revise(json!({ "tasks": workers(5) })), revise(json!({ "drop": ["sub"] })));
    project.script(&format!("case $WHO.$N in subplanner:sub.1) {sub};; planner.1) {dropped};; esac"));
    let tasks = [task("sub", json!({ "type": "subplanner", "budget": 3 })), worker("a")];
    let plan = project.plan_file(json!({ "tasks": tasks, "checks": ["true"] }));

    project.start_billed(&["--plan", &plan, UNVERIFIED, "-j1", "--budget=20"]).finish().exits(0);

    assert!(project.prompt("planner", 1).contains("spent its budget"));
    assert_eq!(project.task("sub")["costUsd"], 3.0);
    assert_eq!(project.landed(), ["README.md", "a.txt"]);
}

#[test]
fn a_child_gets_no_more_than_its_parent_has_and_what_is_unspent_returns() {
    let project = Project::billed();
    let [greedy, modest] =
        [50, 2].map(|usd| revise(json!({ "tasks": [task("x", json!({ "budget": usd }))] })));
    project.script(&format!(
        "case $WHO.$N in
         subplanner:sub.1) {greedy};; subplanner:sub.2) {modest};; worker:last.1) echo $ALLOWANCE >$STAGE/left;;
         esac"
    ));
    let tasks = [
        task("sub", json!({ "type": "subplanner", "budget": 8 })),
        task("last", json!({ "dependsOn": ["sub"] })),
    ];

    project.start_billed_tasks(json!(tasks), &[UNVERIFIED, "-j1", "--budget=10"]).finish().exits(0);

    assert!(project.prompt("subplanner:sub", 2).contains("tasks[0].budget"));
    assert_eq!(project.noted("left"), ["6"]);
}

#[test]
fn tasks_whose_budgets_add_up_to_the_runs_can_pay_for_their_verifiers() {
    let project = Project::billed();
    let tasks = ["a", "b"].map(|name| task(name, json!({ "budget": 5 })));

    project.start_billed_tasks(json!(tasks), &["--budget=10"]).finish().exits(0);

    assert_eq!((project.times("verifier:a"), project.times("verifier:b")), (1, 1));
}

#[test]
fn a_verifier_that_waits_for_approval_keeps_its_money() {
    let mut project = Project::billed();
    project.install(
        "claude",
        &include_str!("harness/claude.sh").replace("# result FIELDS", "COST=$ALLOWANCE\n#"),
    );
    let verifier = task("v", json!({ "type": "verifier", "verifies": "a", "needsApproval": true }));
    let tasks = json!([task("a", json!({})), verifier, task("b", json!({}))]);
    project.start_billed_tasks(tasks, &["--budget=10", "-j1"]).finish().exits(3).says("approve v");

    project.orchestrate(&["approve", "v"]).exits(3);

    assert_eq!(project.task("a")["status"], "landed");
}
