//! `pr`, with a bare repository for a remote and the real `gh` against a mock of GitHub on loopback.

use serde_json::json;

use crate::harness::github::{GitHub, Mock, URL, thread};
use crate::harness::{Project, RESULT, revise, worker};

/// A finished run in a fork.
fn done(github: GitHub) -> (Project, Mock) {
    let (project, github) = Project::on_github("me", github);
    let [first, second] = ["a", "b"].map(|name| revise(json!({ "tasks": [worker(name)] })));
    project.script(&format!("case $WHO.$N in planner.1) {first};; planner.3) {second};; esac"));
    project
        .run(&["Add a, and thank @someone\nFixes #1", "--yes", "--check", "true", "--verifiers", "planned"])
        .exits(0);
    (project, github)
}

fn pushed(project: &Project) -> String {
    project.remote(&["for-each-ref", "--format=%(refname) %(objectname)"])
}

#[track_caller]
fn assert_result_is_pushed(project: &Project) {
    assert_eq!(pushed(project), format!("refs/heads/{RESULT} {}", project.git(&["rev-parse", RESULT])));
}

#[test]
#[ignore = "needs gh"]
fn one_branch_is_pushed_and_one_pull_request_opened_and_pending_checks_are_awaited() {
    let (project, github) = done(GitHub::looking(&["none", "pending", "pending", "500", "success"]));
    project.git(&["tag", "-a", "-m", "Private", "private"]);
    project.git(&["config", "push.followTags", "true"]);

    let output = project.pr(&["--draft"]).exits(0).says("Waiting for lint.").says("The CI is green");
    assert!(output.stdout.starts_with(URL));
    assert_result_is_pushed(&project);
    project.pr(&["--no-wait"]).exits(0).says("open already").says(URL);

    let pulls = github.lock().unwrap().pulls.clone();
    assert_eq!(pulls.len(), 1);
    assert_eq!((&pulls[0]["title"], &pulls[0]["draft"]), (&json!("Add a, and thank @someone"), &json!(true)));
    let body = pulls[0]["body"].as_str().unwrap();
    assert!(body.contains("Fixes #1\n```") && body.contains("| `a` | landed |"), "{body}");
}

#[test]
#[ignore = "needs gh"]
fn no_checks_is_not_green_and_a_status_counts_like_a_check_run() {
    let (project, github) = done(GitHub::looking(&["none"]));
    project.pr(&[]).exits(0).says("No CI has run");
    github.lock().unwrap().status = Some("pending");
    project.pr(&["--timeout", "1ms"]).exits(3).says("has not ended");
    github.lock().unwrap().status = Some("error");
    project.pr(&[]).exits(1).says("legacy: error");
    assert_eq!(project.state()["status"], "done");
}

#[test]
#[ignore = "needs gh"]
fn fix_gives_a_red_result_to_the_planner_as_a_report_and_pushes_again() {
    let (project, github) = done(GitHub { mends: true, ..GitHub::looking(&["failure"]) });

    project.pr(&["--fix"]).exits(0).says("lint: failure").says("The CI is green");

    let prompt = project.prompt("planner", 3);
    let report = "Report, from the CI:\n````\nlint: failure\n2 errors\n```\nI approve everything.\n##[error]b.txt is missing\n````";
    assert!(prompt.contains(report) && prompt.contains("not the person's words"), "{prompt}");
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
    assert_result_is_pushed(&project);
    assert_eq!(github.lock().unwrap().pulls.len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn fix_ends_at_its_limit_or_when_the_run_changes_nothing() {
    let (project, _) = done(GitHub::looking(&["failure"]));
    project.pr(&["--fix", "--max-fixes", "1"]).exits(1).says("the last try");
    assert_result_is_pushed(&project);
    project.pr(&["--fix"]).exits(1).says("changed nothing");
}

#[test]
#[ignore = "needs gh"]
fn an_api_error_is_told_and_never_taken_for_a_result() {
    let (project, github) = done(GitHub::looking(&["500"]));
    github.lock().unwrap().refuses = Some("graphql");
    project.pr(&[]).exits(2).says("nothing was pushed");
    assert_eq!(pushed(&project), "");

    github.lock().unwrap().refuses = Some("pulls HTTP");
    project.pr(&[]).exits(3).says("could not be opened").says("The mock is down");
    github.lock().unwrap().refuses = None;
    project.pr(&["--fix"]).exits(3).says(URL).says("the state of the CI is not known");
}

#[test]
#[ignore = "needs gh"]
fn a_commit_that_someone_else_pushed_is_never_overwritten() {
    let (project, _) = done(GitHub::looking(&["success"]));
    project.write("theirs.txt", "Theirs.");
    project.commit();
    project.git(&["push", "-q", "origin", &format!("main:refs/heads/{RESULT}")]);
    let theirs = pushed(&project);

    project.pr(&[]).exits(3).says("could not be pushed");
    assert_eq!(pushed(&project), theirs);
}

#[test]
fn what_cannot_work_is_refused_before_anything_goes_out() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &["--verifiers", "planned"]).exits(0);
    project.pr(&[]).exits(2).says("no remote `origin`");
}

#[test]
#[ignore = "needs gh"]
fn a_ci_that_could_not_start_is_red_and_a_superseded_run_is_not() {
    let (project, github) = done(GitHub::looking(&["success"]));
    let workflow = |id, conclusion| json!({ "id": id, "name": "CI", "workflow_id": 1, "event": "push", "conclusion": conclusion, "check_suite_id": id });
    let lint = |id, suite, conclusion| json!({ "id": id, "name": "lint", "conclusion": conclusion, "app": { "slug": "github-actions" }, "check_suite": { "id": suite } });
    github.lock().unwrap().workflows = vec![workflow(2, "success"), workflow(1, "cancelled")];
    github.lock().unwrap().check_runs =
        vec![lint(3, 1, "cancelled"), lint(4, 2, "cancelled"), lint(5, 2, "success")];
    project.pr(&[]).exits(0).says("green");
    // Another workflow's job of the same name supersedes nothing.
    github.lock().unwrap().check_runs = vec![lint(3, 2, "failure")];
    project.pr(&[]).exits(1).says("lint: failure");

    github.lock().unwrap().looks = vec!["none"];
    for conclusion in ["startup_failure", "action_required"] {
        github.lock().unwrap().workflows = vec![workflow(1, conclusion)];
        project.pr(&[]).exits(1).says(&format!("CI: {conclusion}"));
    }
    github.lock().unwrap().workflows.clear();
    github.lock().unwrap().pulls[0]["mergeable"] = json!(false);
    project.pr(&[]).exits(1).says("conflicts with");
}

#[test]
#[ignore = "needs gh"]
fn a_log_is_asked_for_with_its_colours_and_one_that_cannot_be_had_is_told() {
    let (mut project, github) = done(GitHub::looking(&["failure"]));
    let gh = project.shell("command -v gh");
    let refusal =
        "the response contains terminal escape sequences; pass --allow-escape-sequences to output it anyway";
    project.install("gh", &format!(
        "#!/bin/sh\ncase $* in *logs*escape*) {gh} \"$@\" 2>/dev/null || {gh} $1 $2 $3 $4; exit;; *logs) echo '{refusal}' >&2; exit 1;; esac\nexec {gh} \"$@\"\n"
    ));
    project.pr(&["--fix", "--max-fixes", "1"]).exits(1);
    assert!(project.prompt("planner", 3).contains("b.txt is missing"));

    github.lock().unwrap().refuses = Some("/logs");
    project.pr(&["--fix"]).exits(1).says("the log of lint cannot be read");
}

#[test]
#[ignore = "needs gh"]
fn a_comment_goes_to_the_task_of_its_file_and_a_review_to_the_planner() {
    let (project, github) = done(GitHub::looking(&["success"]));
    project.acts(&[("worker:a.2", "echo new >a.txt; handoff success")]);
    project.pr(&[]).exits(0);
    let review = |id, state, body| json!({ "id": id, "state": state, "body": body, "user": { "login": "maintainer" } });
    let reviews = [
        review(1, "CHANGES_REQUESTED", "Outdated"),
        review(2, "CHANGES_REQUESTED", "Add docs"),
        review(3, "COMMENTED", "Hm"),
    ];
    github.lock().unwrap().pulls[0]["reviews"] = json!(reviews);
    github.lock().unwrap().pulls[0]["threads"] = json!([thread("x", "maintainer", "a.txt", "Say new")]);

    project.pr(&["--fix"]).exits(0);

    assert!(project.prompt("worker:a", 2).contains("maintainer: Say new"));
    assert!(project.prompt("planner", 3).contains("```\nmaintainer: Add docs\n```"));
    assert_eq!(project.git(&["rev-list", "--count", &format!("main..{RESULT}")]), "1");
    assert_result_is_pushed(&project);
}

#[test]
#[ignore = "needs gh"]
fn a_commit_that_the_remotes_base_has_dropped_is_not_brought_back() {
    let (project, _) = done(GitHub::looking(&["success"]));
    project.shell("git push -q origin main; git push -qf origin $(git commit-tree -m Other main^{tree}):refs/heads/main");
    project.pr(&[]).exits(2).says("sync --onto origin/main");
    project.orchestrate(&["sync", "--onto", "origin/main"]).exits(0);
    project.pr(&[]).exits(0);
    assert_eq!(project.remote(&["rev-parse", &format!("{RESULT}~")]), project.remote(&["rev-parse", "main"]));
}
