//! `--mode rounds`: a Planner, a Developer, a Test and an Auditor, one at a time.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Project, revise, task, worker};

const ROUNDS: &[&str] = &["The goal", "--yes", "--check=true", "--mode=rounds"];

/// The Planner publishes these rounds, and `cases` are more arms of a `case $WHO.$N`.
fn script(project: &Project, rounds: &[&str], cases: &str) {
    let first = revise(json!({ "tasks": rounds.iter().map(|name| worker(name)).collect::<Vec<_>>() }));
    project.script(&format!(
        "echo $CONVERSATION >>$STAGE/talks; case $WHO.$N in planner.1) {first};; {cases} esac"
    ));
}

#[test]
fn four_roles_take_turns_and_each_keeps_one_conversation() {
    let project = Project::billed();
    let second_phase = revise(json!({ "tasks": [worker("c")] }));
    script(&project, &["b", "a"], &format!("planner.2) {second_phase};;"));

    let output = project.start_billed(ROUNDS).finish().exits(0);

    let round = |name| format!("worker:{name} verifier:{name} verifier:{name}");
    let expected = format!("planner {} {} planner {} planner verifier:", round("b"), round("a"), round("c"));
    assert_eq!(project.sessions().join(" "), expected);
    let talks = project.noted("talks");
    assert_eq!((&talks[1..4], &talks[1..4], &talks[0]), (&talks[4..7], &talks[8..11], &talks[7]));
    assert_eq!(talks[..11].iter().collect::<BTreeSet<_>>().len(), 4);
    output
        .says("Planner started")
        .says("Developer started, round 3")
        .says("Test started")
        .says("Auditor started");
}

#[test]
fn a_role_whose_conversation_is_full_starts_afresh_from_a_summary() {
    let project = Project::billed();
    script(&project, &["a", "b"], "worker:b.1) give_up prompt_too_long;;");
    project.start_billed(ROUNDS).finish().exits(0);
    let talks = project.noted("talks");
    assert!(talks[1] == talks[4] && talks[4] != talks[5]);
    assert!(project.prompt("worker:b", 2).contains("a: Do a"));
    assert_eq!(project.task("b")["attempts"], 0);
}

#[test]
fn a_failure_from_either_verifier_goes_back_to_the_developer() {
    let project = Project::new();
    script(
        &project,
        &["a"],
        "worker:a.*) echo $N >n;; verifier:a.[13]) verdict verifier-failed \"## Findings\n- FAIL: fault $N\";;",
    );
    project.run(ROUNDS).exits(0);
    assert_eq!(
        project.sessions()[1..9].join(" "),
        "worker:a verifier:a worker:a verifier:a verifier:a worker:a verifier:a verifier:a"
    );
    assert!(
        project.prompt("worker:a", 2).contains("fault 1")
            && project.prompt("worker:a", 3).contains("fault 3")
    );
}

#[test]
fn a_second_incomplete_audit_stops_the_run_and_names_what_is_missing() {
    let project = Project::new();
    script(&project, &["a"], "verifier:a.[24]) verdict verifier-blocked 'No log of the upgrade';;");
    project.run(ROUNDS).exits(3).says("No log of the upgrade");
    assert_eq!(project.sessions().len(), 6);
    assert!(project.prompt("verifier:a", 3).contains("No log of the upgrade"));
    project.orchestrate(&["resume"]).exits(0);
}

#[test]
fn the_planner_can_add_no_fifth_role() {
    let project = Project::new();
    let [tree, flat] = [task("sub", json!({ "type": "subplanner" })), worker("a")]
        .map(|task| revise(json!({ "tasks": [task] })));
    project.script(&format!("case $WHO.$N in planner.1) {tree};; planner.2) {flat};; esac"));
    project.run(ROUNDS).exits(0);
    assert_eq!(project.sessions()[..3], ["planner", "planner", "worker:a"]);
}

#[test]
fn the_mode_is_chosen_at_approval_and_tell_reopens_a_closed_run_in_it() {
    let project = Project::new();
    script(&project, &["a"], &format!("planner.3) {};;", revise(json!({ "tasks": [worker("b")] }))));
    project.run(&["The goal", "--check=true"]).exits(3).says("rounds");
    project.orchestrate(&["approve", "--mode=rounds"]).exits(0).says("Auditor started");

    project.orchestrate(&["tell", "Add b as well"]).exits(0);
    project.orchestrate(&["resume"]).exits(0).says("Developer started, round 2");

    assert!(project.prompt("planner", 3).contains("Add b as well"));
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}
