//! A goal becomes a verified branch.

use serde_json::json;

use crate::harness::{Project, RESULT, revise, task, worker};

#[test]
fn a_goal_is_planned_worked_verified_audited_and_landed() {
    let project = Project::new();
    let first = revise(json!({ "tasks": [worker("a"), task("b", json!({ "dependsOn": ["a"] }))] }));
    project
        .script(&format!("case $WHO.$N in planner.1) {first};; worker:b.1) test -e a.txt || exit 1;; esac"));
    let head = project.git(&["rev-parse", "HEAD"]);

    project.run(&["Add a and b", "--yes", "--check", "test -e README.md"]).exits(0).says(RESULT);

    assert_eq!(
        project.sessions(),
        ["planner", "worker:a", "verifier:a", "worker:b", "verifier:b", "planner", "verifier:"]
    );
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
    assert_eq!(project.git(&["log", "--format=%s", RESULT]), "Do b\nDo a\nA commit");
    assert!(project.prompt("worker:b", 1).contains("The work of worker:a."));
    assert!(project.read("handoffs/a.md").starts_with("## Status\nsuccess"));
    assert_eq!(project.state()["status"], "done");
    assert_eq!(
        (project.git(&["rev-parse", "HEAD"]), project.git(&["status", "--porcelain"])),
        (head, String::new())
    );
}

#[test]
fn the_andon_holds_new_sessions_until_it_is_removed() {
    let project = Project::new();
    project.script("if [ $WHO = worker:a ]; then signal working; await go; fi");
    let run = project.start_tasks(json!([worker("a")]), &[]);
    project.await_signal("working");

    std::fs::write(project.file("andon"), "").unwrap();
    project.signal("go");
    crate::harness::wait_until("the verifier is held", || {
        project.task("a")["why"].to_string().contains("andon")
    });
    assert_eq!(project.sessions(), ["worker:a"]);

    std::fs::remove_file(project.file("andon")).unwrap();
    project.wait_for_status("a", "landed");
    run.finish().exits(0);
}

#[test]
fn a_failed_verdict_sends_the_task_back_until_its_attempts_are_spent() {
    let project = Project::new();
    project
        .script("[ $WHO != verifier:a ] || verdict verifier-failed '## Findings\n- FAIL: it is upside down'");

    project.run_tasks(json!([worker("a"), worker("b")]), &[]).exits(1);

    assert!(project.prompt("worker:a", 3).starts_with("Your task was sent back: verifier-failed"));
    assert!(project.prompt("worker:a", 3).contains("it is upside down"));
    assert_eq!((&project.task("a")["status"], &project.task("a")["attempts"]), (&json!("failed"), &json!(3)));
    assert_eq!(project.landed(), ["README.md", "b.txt"]);
}
