//! A defect that someone saw never ships in silence.

use serde_json::json;

use crate::harness::expect::{assert_has, assert_lacks};
use crate::harness::{Project, revise, worker};

const SEES: &str =
    "touch a.txt; handoff success '## Defects\n- minor: the help is crooked\n- it empties <b>files</b>'";

fn complete(tasks: serde_json::Value) -> String {
    revise(json!({ "complete": true, "tasks": tasks }))
}

#[test]
fn a_serious_defect_wakes_the_planner_at_once_and_one_that_is_left_needs_the_person() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([worker("a"), worker("b")]))),
        ("worker:a.1", SEES),
        ("worker:b.1", "await woken"),
        ("planner.2", "signal woken; plan {}"),
    ]);

    let output = project.start_planning(&[]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["a reports the serious defect 2", "it empties"]);
    assert_eq!(project.times("planner"), 3, "`complete` is void, so the planner closes the scope");
    assert_has(
        &project.prompt("verifier:", 1),
        &["1 (minor, from a): the help is crooked", "2 (serious, from a)"],
    );
    assert_has(&output.stdout, &["A serious defect is left", "it empties"]);
    assert_lacks(&output.stdout, &["crooked"]);
    let report = project.read("report.md");
    let (needs, rest) = report.split_once("## Defects").unwrap();
    assert_has(needs, &["## Needs you", "it empties"]);
    assert_has(rest, &["the help is crooked"]);
    assert_lacks(&project.read("report.html"), &["<b>files"]);
    assert_has(&project.read("report.html"), &["the help is crooked"]);
}

#[test]
fn a_defect_leaves_the_report_once_a_verifier_has_seen_it_mended_in_work_that_landed() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([worker("a")]))),
        ("worker:a.1", SEES),
        (
            "planner.2",
            &complete(json!([worker("mend"), crate::harness::task("vain", json!({ "maxAttempts": 1 }))])),
        ),
        ("verifier:mend.1", "verdict unit-test-verified '## Mended defects\n- 2: the files are whole'"),
        ("verifier:vain.1", "verdict verifier-failed '## Mended defects\n- 1: it is straight'"),
        ("planner.3", &revise(json!({ "drop": ["vain"], "complete": true }))),
    ]);

    let output = project.start_planning(&[]).finish().exits(0);

    assert_has(&project.prompt("verifier:mend", 1), &["2 (serious, from a): it empties"]);
    assert_lacks(&output.stdout, &["defect is left"]);
    let report = project.read("report.md");
    assert_has(&report, &["the help is crooked"]);
    assert_lacks(&report, &["it empties"]);
}

#[test]
fn an_audit_that_passes_with_a_serious_defect_wakes_the_planner_once() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([worker("a"), worker("b")]))),
        ("verifier:.*", "verdict unit-test-verified '## Defects\n- serious: the joins leak'"),
    ]);

    project.start_planning(&[]).finish().exits(0).says("the joins leak");

    assert_has(&project.prompt("planner", 2), &["the joins leak"]);
    assert_eq!((project.times("planner"), project.times("verifier:")), (2, 1));
}

#[test]
fn a_minor_defect_costs_no_session() {
    let project = Project::new();
    project.acts(&[("verifier:solo.1", "verdict unit-test-verified '## Defects\n- **Minor:** a typo'")]);

    project.start_planning(&["--solo"]).finish().exits(0);

    assert_eq!(project.sessions(), ["worker:solo", "verifier:solo"]);
    assert_has(&project.read("report.md"), &["a typo"]);
}

#[test]
fn a_defect_outlives_the_crash_of_its_session_and_the_acceptance_of_its_scope() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &complete(json!([crate::harness::expect::subplanner("s")]))),
        ("subplanner:s.1", &complete(json!([worker("a")]))),
        (
            "verifier:s/a.1",
            "printf '## Defects\\n- minor: it creaks' > $ORCHESTRATE_OUTBOX/handoff.md; kill -KILL $$",
        ),
        ("verifier:s.1", "verdict verifier-failed '## Findings\n- FAIL: it empties files'"),
        ("subplanner:s.2", "handoff partial"),
        ("planner.2", &revise(json!({ "accept": ["s"] }))),
    ]);

    project.start_planning(&[]).finish().exits(0).says("A serious defect is left: FAIL: it empties files");

    assert_has(&project.prompt("verifier:", 1), &["it creaks", "it empties files"]);
}
