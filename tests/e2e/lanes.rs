//! Lanes and resources: what a task may change, and which tasks take turns.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, assert_has, assert_lacks, publish, subplanner};
use crate::harness::{Project, revise, task, worker};

fn laned(name: &str, paths: &[&str]) -> Value {
    task(name, json!({ "pathsAllowed": paths }))
}

/// The first line of a prompt, which has the reason for a send-back.
fn reason(project: &Project, who: &str) -> String {
    project.prompt(who, 2).lines().next().unwrap().to_owned()
}

#[test]
fn every_kind_of_change_outside_the_lane_is_named_and_sent_back() {
    let project = Project::new();
    for path in ["edited", "deleted", "mode", "retyped", "moved-in", "src/leaver", "src/secret/key"] {
        project.write(path, path);
    }
    project.commit();
    let trespass = "echo x > src/fine; echo x > edited; rm deleted; chmod +x mode; ln -sf src retyped
        ln -s src link; mv moved-in src/arrived; mv src/leaver moved-out; echo x > src/secret/key
        git add -A; git commit -qm hidden; mkdir docs docs/deep; touch docs/fine.md docs/deep/star.md";
    project.acts(&[
        ("worker:a.1", &format!("{trespass}; handoff success")),
        ("worker:a.2", "git read-tree -u --reset main; git clean -fdq; echo x > src/fine; handoff success"),
    ]);
    let a = task("a", json!({ "pathsAllowed": ["src", "docs/*.md"], "pathsForbidden": ["src/secret"] }));

    project.run_tasks(json!([a]), &[]).exits(0);

    let reason = reason(&project, "worker:a");
    assert_has(&reason, &["edited", "deleted", "mode", "retyped", "link", "moved-in", "moved-out"]);
    assert_has(&reason, &["src/secret/key", "docs/deep/star.md"]);
    assert_lacks(&reason, &["fine", "arrived", "leaver"]);
    assert_eq!(project.git(&["diff", "--name-only", "main", crate::harness::RESULT]), "src/fine");
    assert_eq!(project.times("verifier:a"), 1, "cheap gates come first");
}

#[test]
fn a_lane_holds_its_manifests_lockfile_and_the_shared_paths() {
    let project = Project::new();
    project.acts(&[
        ("worker:web.1", "mkdir web; touch web/package.json web/yarn.lock NEWS; handoff success"),
        ("worker:docs.*", "mkdir docs; touch docs/a Cargo.lock; handoff success"),
    ]);
    let docs = task("docs", json!({ "pathsAllowed": ["docs"], "maxAttempts": 1 }));
    let plan = json!({ "sharedPaths": ["NEWS"], "tasks": [laned("web", &["web/package.json"]), docs] });

    project.run(&["--plan", &project.plan_file(plan), "--no-replan", "--verifiers", "planned"]).exits(1);

    assert_eq!(project.landed(), ["NEWS", "README.md", "web/package.json", "web/yarn.lock"]);
    assert_has(&project.task("docs")["why"].to_string(), &["Cargo.lock"]);
}

#[test]
fn a_subplanners_lane_binds_all_below_it_whatever_they_declare() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:api.1", &publish(json!([subplanner("deep")]))),
        (
            "subplanner:api/deep.1",
            &revise(json!({ "sharedPaths": ["shared"], "tasks": [laned("a", &["**"])] })),
        ),
        ("worker:*.1", "mkdir api; touch api/fine stray shared; handoff success"),
        ("worker:*.2", "rm stray shared; handoff success"),
    ]);
    let api = task("api", json!({ "type": "subplanner", "pathsAllowed": ["api"] }));

    project.run_tasks(json!([api]), &[UNVERIFIED]).exits(0);

    assert_has(&reason(&project, "worker:api/deep/a"), &["lane of api", "shared, stray"]);
    assert_eq!(project.landed(), ["README.md", "api/fine"]);
}

#[test]
fn only_lanes_that_overlap_outside_the_shared_paths_take_turns() {
    let project = Project::new();
    project.acts(&[
        ("worker:wide.1", "await go; mkdir src; echo wide > src/a.rs; handoff success"),
        ("worker:narrow.1", "echo narrow >> src/a.rs; handoff success"),
        ("worker:prose.1", "echo more >> README.md; handoff success"),
    ]);
    let tasks = [
        laned("wide", &["**/*.rs", "NEWS.md"]),
        laned("narrow", &["src/a.rs"]),
        laned("prose", &["README.md", "NEWS.md"]),
        worker("free"),
    ];
    let plan = project.plan_file(json!({ "sharedPaths": ["NEWS.md"], "tasks": tasks }));
    let run = project.start_run(&["--plan", &plan, "--no-replan", "--verifiers", "planned"]);

    project.wait_for_status("prose", "landed");
    project.wait_for_status("free", "landed");
    assert_has(&project.task("narrow")["why"].to_string(), &["waits for wide", "overlap"]);
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.delivered("src/a.rs"), "wide\nnarrow");
}

#[test]
fn a_resource_has_one_holder_in_the_whole_tree_through_its_checks_and_verifiers() {
    let project = Project::new();
    let needs = |name: &str, resources: &[&str]| {
        task(name, json!({ "resources": resources, "checks": [format!("echo {name} >> $STAGE/uses")] }))
    };
    project.acts(&[
        ("subplanner:sub.1", &publish(json!([needs("c", &[]), needs("d", &[])]))),
        ("verifier:sub.*", ":"),
        (
            "verifier:*",
            "echo ${WHO##*[:/]} >> $STAGE/uses; [ $WHO.$N != verifier:a.1 ] || verdict verifier-failed",
        ),
        ("worker:*", "echo ${WHO##*[:/]} >> $STAGE/uses"),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "resources": ["db"] }));

    project.run_tasks(json!([needs("a", &["db", "cache"]), needs("b", &["cache", "db"]), sub]), &[]).exits(0);

    let uses = project.staged("uses");
    let mut turns: Vec<_> = uses.lines().collect();
    assert!(turns.len() >= 4 * 3, "{uses}");
    turns.dedup();
    turns.sort_unstable();
    assert_eq!(turns, ["a", "b", "c", "d"], "{uses}");
}
