//! Verdicts bind, and each is about one commit.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, assert_has, assert_lacks, publish};
use crate::harness::{Project, task, worker};

const FAIL: &str = "verdict verifier-failed '## Findings\n- FAIL: it is upside down'";

fn verifier(name: &str, target: &str) -> Value {
    task(name, json!({ "type": "verifier", "verifies": target }))
}

#[test]
fn a_failed_verdict_sends_the_task_back_until_its_attempts_are_spent() {
    let project = Project::new();
    project.acts(&[("verifier:a.*", FAIL)]);

    project.run_tasks(json!([worker("a"), worker("b")]), &[]).exits(1);

    assert_has(&project.prompt("worker:a", 3), &["sent back: verifier-failed", "it is upside down"]);
    project.assert_tasks(&[("a", "failed", 3), ("b", "landed", 0)]);
    assert_eq!(project.landed(), ["README.md", "b.txt"]);
}

#[test]
fn verifiers_that_share_a_resource_take_turns_and_mended_work_faces_each_again() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.*", "echo $N >> tries"),
        (
            "verifier:a.*",
            &format!("echo $ORCHESTRATE_TASK $(cat tries) >> $STAGE/judged; [ $N != 2 ] || {FAIL}"),
        ),
    ]);
    let a = task("a", json!({ "acceptance": ["It is upright"], "resources": ["db"] }));

    project.run_tasks(json!([a, verifier("one", "a"), verifier("two", "a")]), &[]).exits(0);

    assert_eq!(project.staged("judged"), "one 1\ntwo 1\none 1 2\ntwo 1 2\n");
    assert_has(&project.prompt("verifier:a", 1), &["It is upright", "The work of worker:a."]);
    project.assert_tasks(&[("a", "landed", 1), ("one", "landed", 0), ("two", "landed", 0)]);
}

#[test]
fn verifiers_judge_at_once_and_their_findings_go_back_together() {
    let project = Project::new();
    let fails = "verdict verifier-failed \"## Findings\n- FAIL: $ORCHESTRATE_TASK dislikes it\"";
    project.acts(&[
        ("worker:a.2", "touch mended"),
        (
            "verifier:a.*",
            &format!("signal $ORCHESTRATE_TASK; await one; await two; [ -e mended ] || {fails}"),
        ),
    ]);

    project.run_tasks(json!([worker("a"), verifier("one", "a"), verifier("two", "a")]), &[]).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["one dislikes it", "two dislikes it"]);
    project.assert_tasks(&[("a", "landed", 1)]);
}

#[test]
fn a_verifier_with_no_verdict_spends_its_own_attempts_and_then_blocks_its_target() {
    let project = Project::new();
    project.acts(&[
        ("verifier:*.1", "exit 1"),
        ("verifier:unlucky.2", "handoff success"),
        ("verifier:unlucky.3", "verdict unit-test-verified '## Findings\n- FAIL: it crashes'"),
    ]);

    project.run_tasks(json!([worker("lucky"), worker("unlucky")]), &[]).exits(1);

    project.assert_tasks(&[("lucky", "landed", 0), ("unlucky", "blocked", 0)]);
    assert_eq!((project.times("verifier:unlucky"), project.times("worker:unlucky")), (3, 1));

    project.orchestrate(&["retry", "unlucky"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!((project.times("verifier:unlucky"), project.times("worker:unlucky")), (4, 1));
}

#[test]
fn a_blocked_verifier_goes_straight_to_the_planner_who_can_replace_it() {
    let project = Project::new();
    let mended = task("judge", json!({ "type": "verifier", "verifies": "a", "brief": "Use curl." }));
    project.acts(&[
        ("planner.1", &publish(json!([worker("a"), verifier("judge", "a")]))),
        ("verifier:a.1", "verdict 'verifier-blocked\nThere is no browser.'"),
        ("planner.2", &publish(json!([mended]))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["a is blocked", "There is no browser."]);
    assert_has(&project.prompt("verifier:a", 2), &["Use curl."]);
    assert_eq!(project.sessions(), ["planner", "worker:a", "verifier:a", "planner", "verifier:a", "planner"]);
}

#[test]
fn the_checks_that_a_verifier_lists_must_pass_on_its_targets_commit() {
    let project = Project::new();
    project.acts(&[("worker:a.2", "touch mended")]);
    let judge = task("judge", json!({ "type": "verifier", "verifies": "a", "checks": ["test -e mended"] }));

    project.run_tasks(json!([worker("a"), judge]), &[]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "mended"]);
}

#[test]
fn after_a_send_back_a_verifier_goes_on_in_its_conversation_and_judges_what_has_changed() {
    let project = Project::billed();
    project.acts(&[
        ("worker:a.2", "touch mended"),
        (
            "verifier:a.*",
            &format!(
                "echo $CONVERSATION $(git rev-parse --short=7 HEAD) >> $STAGE/talks; [ $N = 2 ] || {FAIL}"
            ),
        ),
    ]);

    project.start_billed_tasks(json!([worker("a")]), &[]).finish().exits(0);

    let talks = project.staged("talks");
    let [first, commit, second, _] = talks.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{talks}")
    };
    assert_eq!(first, second);
    assert_has(
        &project.prompt("verifier:a", 2),
        &[&format!("git diff {commit}"), "it is upside down", "only an unmet criterion"],
    );
    assert_lacks(&project.prompt("verifier:a", 1), &["judged this work before"]);
}
