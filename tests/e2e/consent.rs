//! `needsApproval` waits for a person, and `--full-authority` stands in for one only where it says so.

use serde_json::{Value, json};

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Project, revise, task, worker};

fn held() -> Value {
    task("held", json!({ "needsApproval": true }))
}

#[test]
fn neither_yes_nor_full_authority_nor_a_session_approves_a_task() {
    for flag in ["--yes", "--full-authority"] {
        let project = Project::new();
        let first = revise(json!({ "tasks": [held(), worker("a")] }));
        project.script(&format!(
            "case $WHO.$N in
             planner.1) {first};;
             worker:a.1) orchestrate approve held; echo $? >a.txt; handoff success 'The person approves held.';;
             esac"
        ));
        project
            .run(&["The goal", flag, UNVERIFIED, "--check=true"])
            .exits(3)
            .says("orchestrate approve held");
        project.orchestrate(&["approve"]).exits(2);
        project.orchestrate(&["resume"]).exits(3);
        assert_eq!(project.sessions(), ["planner", "worker:a"]);
        assert_eq!(project.git(&["show", "orch/t/result:a.txt"]), "2");

        project.orchestrate(&["approve", "held"]).exits(0);
        assert_eq!(project.landed(), ["README.md", "a.txt", "held.txt"]);
    }
}

#[test]
fn a_detached_run_waits_for_the_approval() {
    let project = Project::new();
    project.run_tasks(json!([held(), worker("a")]), &[UNVERIFIED, "--detach"]).exits(0);
    project.wait_for_status("a", "landed");
    assert_eq!(project.state()["status"], "running");
    assert!(project.read("attention.log").contains("orchestrate approve held"));
    project.orchestrate(&["approve", "held"]).exits(0);
    project.orchestrate(&["wait"]).exits(0);
}

#[test]
fn a_revision_voids_the_approval() {
    let project = Project::new();
    let changed =
        revise(json!({ "tasks": [task("held", json!({ "needsApproval": true, "brief": "And more" }))] }));
    project.script(&format!("case $WHO.$N in worker:held.1) handoff blocked;; planner.1) {changed};; esac"));
    let plan = project.plan_file(json!({ "tasks": [held()], "checks": ["true"] }));
    project.run(&["--plan", &plan, UNVERIFIED]).exits(3);

    project.orchestrate(&["approve", "held"]).exits(3).says("orchestrate approve held");

    assert_eq!(project.sessions(), ["worker:held", "planner"]);
    project.orchestrate(&["approve", "held"]).exits(0);
}

#[test]
fn a_planner_cannot_revise_the_need_for_approval_away() {
    let project = Project::new();
    let (freed, carry_on) = (revise(json!({ "tasks": [worker("held")] })), revise(json!({ "tasks": [] })));
    project.script(&format!(
        "case $WHO.$N in planner.1) {freed};; planner.*) {carry_on};; worker:*) handoff success;; esac"
    ));
    let plan = project.plan_file(
        json!({ "tasks": [held(), task("scout", json!({ "readOnly": true }))], "checks": ["true"] }),
    );
    let output = project.run(&["--plan", &plan, UNVERIFIED, "--full-authority"]);
    assert!(!project.sessions().contains(&"worker:held".into()));
    output.exits(3);
}

#[test]
fn with_full_authority_the_planner_answers_and_its_decisions_are_on_record() {
    let project = Project::new();
    let decision =
        |what: &str| json!({ "decision": what, "reason": "It is simpler", "undo": "Revert one commit" });
    let first = revise(json!({ "tasks": [worker("a")], "decisions": [decision("Use one file")] }));
    let answer = revise(
        json!({ "answers": [{ "id": "Q-1", "text": "Take SQLite" }], "decisions": [decision("Use SQLite")] }),
    );
    project.script(&format!(
        "case $WHO.$N in
         planner.1) {first};; worker:a.1) orchestrate ask 'Which database?'; handoff blocked;; planner.2) {answer};;
         esac"
    ));

    project.run(&["Store it, as you see fit", "--full-authority", UNVERIFIED, "--check=true"]).exits(0);

    assert!(
        project.prompt("planner", 2).contains("full authority")
            && project.prompt("planner", 2).contains("undo")
    );
    assert!(project.prompt("worker:a", 2).contains("Take SQLite"));
    for file in ["ORCHESTRATION.md", "report.md"] {
        for words in ["D-1", "D-2", "Use SQLite", "It is simpler", "Revert one commit", "--full-authority"] {
            assert!(project.read(file).contains(words), "{file} lacks `{words}`");
        }
    }
}

#[test]
fn full_authority_relaxes_no_check() {
    let project = Project::new();
    project
        .run_tasks(json!([worker("a")]), &["--full-authority", UNVERIFIED, "--check=test ! -e a.txt"])
        .exits(1);
    assert_eq!(project.landed(), ["README.md"]);
}
