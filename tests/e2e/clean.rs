//! `clean` frees what is no longer needed, and keeps whatever exists nowhere else.

use std::fs;

use serde_json::json;

use crate::harness::{Project, RESULT, task, worker};

const QUICK: &[&str] = &["--verifiers", "planned"];

fn refs(project: &Project) -> String {
    project.git(&["for-each-ref", "--format=%(refname)"])
}

#[track_caller]
fn assert_no_trace(project: &Project) {
    assert_eq!((refs(project).as_str(), project.spare_worktrees()), ("refs/heads/main", 0));
    assert!(!project.root.join(".orchestrate").exists() && !project.root.join(".git/orchestrate/t").exists());
    assert_eq!(fs::read_dir(project.home().join(".local/state/orchestrate")).unwrap().count(), 0);
}

#[test]
fn a_finished_run_goes_once_it_is_merged() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), QUICK).exits(0);
    let before = refs(&project);
    project.orchestrate(&["clean"]).exits(0).says("its result, orch/t/result, is not merged");
    project.orchestrate(&["merge"]).exits(0);
    project.orchestrate(&["clean", "--dry-run"]).exits(0).says("t: would remove its folder");
    assert_eq!(refs(&project), before);

    project.orchestrate(&["clean"]).exits(0).says("t: removed its folder").says(RESULT).says(" MB)");
    assert_no_trace(&project);
    project.orchestrate(&["clean"]).exits(0).says("no run");
}

#[test]
fn a_squash_counts_as_merged_but_a_commit_of_the_persons_on_the_result_does_not() {
    let project = Project::new();
    project.run_tasks(json!([worker("a"), worker("b")]), QUICK).exits(0);
    project.git(&["merge", "--squash", RESULT]);
    project.commit();
    project.orchestrate(&["clean", "--dry-run"]).says("would remove");

    project.git(&["switch", "-q", RESULT]);
    project.write("mine.txt", "Mine.");
    project.commit();
    project.orchestrate(&["clean"]).exits(0).says("has other commits that are not merged");

    project.orchestrate(&["clean", "--force"]).exits(0).says("orch/t/result stays");
    assert_eq!(refs(&project), "refs/heads/main\nrefs/heads/orch/t/result");
}

#[test]
fn the_work_of_a_task_that_never_landed_goes_only_by_force() {
    let project = Project::new();
    project.script("[ $WHO != worker:b ] || { echo half > half.txt; handoff blocked; }");
    project.run_tasks(json!([worker("a"), worker("b")]), QUICK).exits(1);
    project.orchestrate(&["merge", "--partial"]).exits(0);
    let before = refs(&project);

    project.orchestrate(&["clean"]).exits(0).says("work that never landed is under its refs: b");
    project.orchestrate(&["clean", "--force", "--dry-run"]).exits(0).says("by force");
    assert_eq!(refs(&project), before);

    project.orchestrate(&["clean", "--force"]).exits(0);
    assert_no_trace(&project);
}

#[test]
fn a_run_that_only_reported_keeps_its_handoffs() {
    let project = Project::new();
    project.run_tasks(json!([task("scout", json!({ "readOnly": true }))]), QUICK).exits(0);
    project.orchestrate(&["clean"]).exits(0).says("its handoffs are its only result");
    assert!(project.file("handoffs/scout.md").exists());
}

#[test]
fn a_stopped_run_loses_only_its_worktrees_and_can_go_on() {
    let project = Project::new();
    project.run_tasks(json!([worker("a"), task("b", json!({ "needsApproval": true }))]), QUICK).exits(3);
    project.orchestrate(&["clean", "--dry-run"]).exits(0).says("would free 1 worktree");
    assert_eq!(project.spare_worktrees(), 1);

    project.orchestrate(&["clean"]).exits(0).says("freed 1 worktree").says("could be resumed");
    assert_eq!(project.spare_worktrees(), 0);

    project.orchestrate(&["approve", "b"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn every_run_is_covered_but_one_whose_engine_or_sessions_live() {
    let project = Project::new();
    let plan = project.plan_file(json!({ "tasks": [worker("old")] }));
    let agent = ["--no-sandbox", "--agent-cmd", "sh \"$STAGE/agent.sh\""];
    project
        .orchestrate(&[&["run", "--slug", "t-old", "--plan", &plan, "--no-replan"], QUICK, &agent].concat())
        .exits(0);
    project.script("signal working; await go");
    let run = project.start_tasks(json!([worker("a")]), QUICK);
    project.await_signal("working");

    project
        .orchestrate(&["clean", "--force"])
        .exits(0)
        .says("t-old: removed")
        .says("t: not touched, because it is live");
    drop(run);
    project.orchestrate(&["clean", "--force"]).exits(0).says("its jobs are still running");

    project.signal("go");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt"]);
}

#[test]
fn a_worktree_whose_session_was_never_collected_is_kept() {
    let project = Project::new();
    project.script("signal working; await go");
    let run = project.start_tasks(json!([worker("a")]), QUICK);
    project.await_signal("working");
    drop(run);
    project.signal("go");

    crate::harness::wait_until("the keeper has left", || {
        project.orchestrate(&["clean"]).exits(0).stdout.contains("may hold work that is under no ref")
    });
    assert_eq!(project.spare_worktrees(), 1);
    project.orchestrate(&["clean", "--force"]).exits(0);
    assert_no_trace(&project);
}
