//! Work that does not merge, or is red once merged, goes back to a worker.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, publish, subplanner};
use crate::harness::{Project, task, worker};

/// Waits until the first task's work is on the result branch.
const AFTER_FIRST: &str =
    "until in_repository cat-file -e orch/t/result:first.txt; do [ -d $STAGE ] || exit; sleep 0.05; done";
const RESOLVE: &str =
    "grep -q '^<<<<<<< ' README.md && sed -i.old '/^[<=>|]\\{7\\}/d' README.md && rm README.md.old || exit 1";
const RED_TOGETHER: &str = "test ! -e renamed || test ! -e caller";

fn rewrite_late() -> String {
    format!("signal started; {AFTER_FIRST}; echo $WHO > README.md")
}

#[test]
fn a_conflict_goes_back_with_the_merge_in_progress_and_passes_its_gates_again() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; echo first > README.md"),
        ("worker:second.1", &rewrite_late()),
        ("worker:second.2", &format!("git rev-parse -q --verify MERGE_HEAD && {RESOLVE}")),
    ]);
    let fields = json!({ "pathsAllowed": ["README.md", "second.txt"], "checks": ["echo ran >> $STAGE/own"] });

    project.run_tasks(json!([worker("first"), task("second", fields)]), &[]).exits(0);

    assert_has(&project.prompt("worker:second", 2), &["conflicts", "README.md"]);
    assert_has(&project.delivered("README.md"), &["first", "worker:second"]);
    project.assert_tasks(&[("second", "landed", 0)]);
    assert_eq!((project.times("verifier:second"), project.staged("own").as_str()), (2, "ran\nran\n"));
    assert_eq!(project.git(&["rev-list", "--count", crate::harness::RESULT]), "3");
}

#[test]
fn leftover_markers_are_refused_even_if_the_agent_commits_them() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; echo first > README.md"),
        ("worker:second.1", &rewrite_late()),
        ("worker:second.2", "git commit -qam resolved"),
        ("worker:second.3", "touch unrelated"),
        ("worker:second.4", RESOLVE),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &[UNVERIFIED]).exits(0);

    for number in [3, 4] {
        assert_has(&project.prompt("worker:second", number), &["markers are left in README.md"]);
    }
    assert!(!project.delivered("README.md").contains("<<<"));
}

#[test]
fn a_worker_that_aborts_the_merge_undoes_nothing() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; echo first > README.md"),
        ("worker:second.1", &rewrite_late()),
        ("worker:second.*", "git merge --abort"),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &[UNVERIFIED]).exits(1);

    assert_eq!((project.landed().len(), project.delivered("README.md").as_str()), (2, "first"));
    assert_eq!(project.times("worker:second"), 1 + 3);
    assert_has(&project.task("second")["why"].to_string(), &["markers are left"]);
}

#[test]
fn a_task_that_loses_the_race_twice_lands_before_its_siblings() {
    let project = Project::new();
    let overtaken = "signal round-$N; until in_repository cat-file -e orch/t/result:r$N.txt; do [ -d $STAGE ] || exit; sleep 0.05; done";
    project.acts(&[
        ("worker:r?.1", "await round-${WHO#*:r}; echo $WHO > README.md"),
        ("worker:r3.2", RESOLVE),
        ("worker:late.3", "signal round-3; await queued; echo late 3 > README.md"),
        ("worker:late.*", &format!("{overtaken}; echo late $N > README.md")),
    ]);
    let run = project.start_tasks(
        json!([worker("late"), worker("r1"), after("r2", "r1"), after("r3", "r2")]),
        &[UNVERIFIED],
    );

    project.wait_for_why("r3", "merge queue");
    project.signal("queued");

    run.finish().exits(0);
    assert_eq!(project.times("worker:late"), 3);
    assert_has(&project.delivered("README.md"), &["late 3", "worker:r3"]);
}

#[test]
fn conflicts_are_resolved_one_at_a_time() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await a; await b; await c; echo first > README.md"),
        ("worker:?.1", &format!("signal $ORCHESTRATE_TASK; {}", rewrite_late())),
        ("worker:?.2", RESOLVE),
    ]);

    project.run_tasks(json!(["first", "a", "b", "c"].map(worker)), &[UNVERIFIED]).exits(0);

    assert_has(&project.delivered("README.md"), &["first", "worker:a", "worker:b", "worker:c"]);
    assert_eq!(project.sessions().len(), 1 + 3 * 2, "each resolves once: {:?}", project.sessions());
}

#[test]
fn two_tasks_that_are_green_alone_and_red_together_never_both_land_as_they_are() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; touch renamed"),
        ("worker:second.1", &format!("signal started; {AFTER_FIRST}; touch caller")),
        ("worker:second.2", "test -e renamed && mv caller new-caller"),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &["--check", RED_TOGETHER]).exits(0);

    assert_has(&project.prompt("worker:second", 2), &["failed on the merged commit"]);
    assert_eq!(project.landed(), ["README.md", "first.txt", "new-caller", "renamed", "second.txt"]);
    project.assert_tasks(&[("first", "landed", 0), ("second", "landed", 1)]);
    assert_eq!(project.times("verifier:second"), 2);
}

#[test]
fn a_subplanners_conflict_gets_a_merge_worker_and_no_further_wake() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; echo first > README.md"),
        ("subplanner:sub.1", &publish(json!([worker("a")]))),
        ("worker:sub/a.1", &rewrite_late()),
        ("worker:sub/*", &format!("{RESOLVE}; handoff success")),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "pathsAllowed": ["README.md", "sub-*"] }));

    project.run_tasks(json!([worker("first"), sub]), &[]).exits(0);

    assert_has(&project.delivered("README.md"), &["first", "worker:sub/a"]);
    assert_eq!((project.times("subplanner:sub"), project.times("verifier:sub/merge-1")), (2, 1));
    project.assert_tasks(&[("sub", "landed", 0), ("sub/merge-1", "landed", 0)]);
    assert_eq!(project.landed(), ["README.md", "first.txt", "sub-a.txt"]);
}

#[test]
fn a_subplanners_red_merge_wakes_it_and_its_next_workers_see_the_merged_code() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; touch renamed"),
        ("subplanner:sub.1", &publish(json!([worker("a")]))),
        ("worker:sub/a.1", &format!("signal started; {AFTER_FIRST}; touch caller")),
        ("subplanner:sub.3", &publish(json!([worker("mend"), after("more", "mend")]))),
        ("worker:sub/mend.1", "test -e renamed && mv caller new-caller"),
    ]);

    project
        .run_tasks(json!([worker("first"), subplanner("sub")]), &["--check", RED_TOGETHER, UNVERIFIED])
        .exits(0);

    assert_has(&project.prompt("subplanner:sub", 3), &["failed on the merged commit"]);
    assert_has(&project.landed().join(" "), &["new-caller renamed", "sub-more.txt"]);
    project.assert_tasks(&[("sub", "landed", 1), ("sub/mend", "landed", 0)]);
}

#[test]
fn a_merge_worker_may_resolve_the_workspaces_lockfile() {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = ''");
    project.write("Cargo.lock", "none\n");
    project.commit();
    project.acts(&[
        ("worker:first.1", "await started; echo first > Cargo.lock"),
        ("subplanner:sub.1", &publish(json!([worker("a")]))),
        ("worker:sub/a.1", &format!("signal started; {AFTER_FIRST}; mkdir a; echo a | tee a/Cargo.toml > Cargo.lock; handoff success")),
        ("worker:sub/*", "echo both > Cargo.lock; handoff success"),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "pathsAllowed": ["a"] }));

    project.run_tasks(json!([worker("first"), sub]), &[UNVERIFIED]).exits(0);

    assert_eq!(project.delivered("Cargo.lock"), "both");
}

#[test]
fn a_worker_that_edits_a_file_which_another_has_deleted_decides_what_stays() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; rm README.md"),
        ("worker:second.1", &rewrite_late()),
        ("worker:second.2", "mv README.md MOVED.md"),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &[UNVERIFIED]).exits(0);

    assert_eq!(project.landed(), ["MOVED.md", "first.txt", "second.txt"]);
}

#[test]
fn a_conflict_with_no_markers_is_told_with_both_sides_and_holds_the_task_until_it_is_decided() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; rm README.md"),
        ("worker:second.1", &rewrite_late()),
        ("worker:second.4", "handoff success 'README.md is needed again.'"),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &[UNVERIFIED]).exits(0);

    for session in 2..=4 {
        let told = project.prompt("worker:second", session);
        assert_has(&told, &["`README.md`: your side has changed it", "the other side has no file there"]);
    }
    assert_eq!(project.delivered("README.md"), "worker:second");
}

#[test]
fn lines_added_to_a_shared_file_cost_no_session_in_any_merge() {
    let project = Project::new();
    project.write("NEWS", "News\n");
    project.commit();
    let note = "echo $ORCHESTRATE_TASK >> NEWS";
    let all_begun = "await second; await plain; await inner";
    project.acts(&[
        ("subplanner:sub.1", &publish(json!([worker("inner")]))),
        ("worker:first.1", &format!("{all_begun}; {note}; echo first > README.md")),
        ("worker:plain.1", &format!("signal plain; {AFTER_FIRST}; {note}")),
        ("worker:sub/inner.1", &format!("signal inner; {AFTER_FIRST}; {note}")),
        ("worker:second.1", &format!("signal second; {}; {note}", rewrite_late())),
        ("worker:second.2", &format!("git diff --name-only --diff-filter=U > $STAGE/unmerged; {RESOLVE}")),
    ]);
    let tasks = json!([worker("first"), worker("plain"), worker("second"), subplanner("sub")]);
    let plan = project.plan_file(json!({ "sharedPaths": ["NEWS"], "tasks": tasks }));

    project.run(&["--plan", &plan, "--no-replan", "--verifiers", "planned", "--jobs", "4"]).exits(0);

    let news = project.delivered("NEWS");
    let mut lines = Vec::from_iter(news.lines());
    lines.sort();
    assert_eq!(lines, ["News", "first", "plain", "second", "sub/inner"]);
    assert_eq!(project.staged("unmerged"), "README.md\n");
    assert_eq!(project.sessions().iter().filter(|who| who.starts_with("worker")).count(), 5);
}

#[test]
fn a_file_that_a_merge_has_put_aside_for_a_directory_never_lands_under_that_name() {
    let project = Project::new();
    project.acts(&[
        ("worker:first.1", "await started; mkdir thing; touch thing/inner"),
        ("worker:second.1", &format!("touch thing; {}", rewrite_late())),
        ("worker:second.2", "handoff success \"I looked at $(ls -d thing~*).\""),
        ("worker:second.3", "mv thing~* thing.txt"),
    ]);

    project.run_tasks(json!([worker("first"), worker("second")]), &[UNVERIFIED]).exits(0);

    assert_has(&project.prompt("worker:second", 2), &["give it a name of its own"]);
    assert!(project.landed().contains(&"thing.txt".into()), "{:?}", project.landed());
}
