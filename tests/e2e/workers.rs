//! A worker's session: what it is given, and what its ways of ending lead to.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, publish, subplanner};
use crate::harness::{Project, task, worker};

#[test]
fn each_session_gets_its_variables_an_empty_outbox_and_a_detached_worktree_outside_the_checkout() {
    let project = Project::new();
    project.script(&format!(
        r#"echo "$ORCHESTRATE_SLUG|$ORCHESTRATE_ROLE|$ORCHESTRATE_TASK|${{ORCHESTRATE_TARGET-}}|$(ls -A "$ORCHESTRATE_OUTBOX")$(git branch --show-current)" >> $STAGE/variables
        echo "$ORCHESTRATE_OUTBOX" >> $STAGE/outboxes; pwd >> $STAGE/worktrees
        case $WHO.$N in planner.1) {};; subplanner:sub.1) {};; esac"#,
        publish(json!([subplanner("sub")])),
        publish(json!([worker("a"), task("judge", json!({ "type": "verifier", "verifies": "a" }))])),
    ));

    project.start_planning(&[]).finish().exits(0);

    let variables = project.staged("variables");
    let expected = ["t|planner|||", "t|subplanner|sub||", "t|worker|sub/a||", "t|verifier|sub/judge|sub/a|"];
    assert_eq!(variables.lines().take(4).collect::<Vec<_>>(), expected);
    assert!(variables.ends_with("||\n") && variables.lines().all(|line| line.ends_with('|')), "{variables}");
    assert_eq!(project.staged("outboxes").lines().collect::<BTreeSet<_>>().len(), project.sessions().len());
    let state_dir = project.home().join(".local/state/orchestrate");
    for place in project.staged("outboxes").lines().chain(project.staged("worktrees").lines()) {
        assert!(place.starts_with(state_dir.to_str().unwrap()), "{place}");
    }
}

#[test]
fn a_session_that_dies_gets_a_failure_handoff_and_its_work_is_kept() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.1", "echo 1 > first; echo 'out of cheese' >&2; exit 7"),
        ("worker:a.2", "echo 2 > second; (handoff success); kill -9 $$"),
        ("worker:doomed.*", "echo $N >> tries; exit 0"),
    ]);

    project
        .run_tasks(json!([worker("a"), worker("doomed"), after("next", "doomed")]), &[UNVERIFIED])
        .exits(1);

    assert_has(&project.prompt("worker:a", 2), &["sent back", "out of cheese"]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "first", "second"]);
    project.assert_tasks(&[("a", "landed", 2), ("doomed", "failed", 3), ("next", "pending", 0)]);
    let failure = project.read("handoffs/doomed.failure.md");
    let kept = failure.split('`').find(|word| word.starts_with("refs/orchestrate/t/")).expect(&failure);
    assert_eq!(project.git(&["show", &format!("{kept}:tries")]), "1\n2\n3");
}

#[test]
fn only_a_clear_success_goes_on_and_partial_or_blocked_is_not_retried() {
    let project = Project::new();
    project.acts(&[
        ("worker:vague.1", "echo x > vague; handoff 'mostly fine'"),
        ("worker:linked.1", "echo x > linked; (handoff success); cd $ORCHESTRATE_OUTBOX; mv handoff.md real; ln -s real handoff.md; exit"),
        ("worker:untidy.1", r"echo x > untidy; printf '\357\273\277**Status:** `Success`\r\n' > $ORCHESTRATE_OUTBOX/handoff.md; exit"),
        ("worker:partial.1", "echo x > partial; handoff partial"),
        ("worker:blocked.1", "handoff 'blocked\nThe key is missing.'"),
    ]);
    let tasks = ["vague", "linked", "untidy", "partial", "blocked"].map(worker);

    project.run_tasks(json!(tasks), &[UNVERIFIED]).exits(1);

    assert_has(&project.prompt("worker:vague", 2), &["unclear", "mostly fine"]);
    project.assert_tasks(&[("vague", "landed", 1), ("linked", "landed", 1), ("untidy", "landed", 0)]);
    project.assert_tasks(&[("partial", "blocked", 0), ("blocked", "blocked", 0)]);
    assert_has(&project.task("blocked")["why"].to_string(), &["The key is missing."]);
    assert_eq!(project.read("handoffs/untidy.md"), "**Status:** `Success`\n");
    assert!(!project.landed().contains(&"partial".to_owned()));
}

#[test]
fn work_is_collected_whether_or_not_the_agent_commits_it() {
    let project = Project::new();
    project.write(".gitignore", "*.log\n");
    project.commit();
    project.acts(&[
        ("worker:never.1", "echo x > 'é new'; rm README.md; echo x > noise.log; handoff success"),
        (
            "worker:half.1",
            "git switch -qc mine; echo 1 > one; git add one; git commit -qm 1; echo 2 > two; handoff success",
        ),
    ]);

    project.run_tasks(json!([worker("never"), worker("half")]), &[UNVERIFIED]).exits(0);

    assert_eq!(project.landed(), [".gitignore", "one", "two", r#""\303\251 new""#]);
}

#[test]
fn a_success_that_changed_nothing_needs_a_reason_and_is_still_verified() {
    let project = Project::new();
    project.acts(&[
        ("worker:idle.*", "handoff success"),
        ("worker:mute.*", "handoff success '## No change'"),
        ("worker:honest.1", "handoff success '## No change\nThe flag exists already.'"),
    ]);
    let mute = task("mute", json!({ "maxAttempts": 1 }));

    project.run_tasks(json!([worker("idle"), mute, worker("honest")]), &[]).exits(1);

    assert_has(&project.prompt("worker:idle", 2), &["nothing was changed"]);
    project.assert_tasks(&[("idle", "failed", 3), ("mute", "failed", 1), ("honest", "landed", 0)]);
    assert_eq!((project.times("verifier:idle"), project.times("verifier:honest")), (0, 1));
}

#[test]
fn a_plan_for_cursors_plugin_runs_as_it_is() {
    let project = Project::new();
    project.git(&["switch", "-qc", "spike"]);
    project.write("spike.txt", "An experiment.\n");
    project.commit();
    project.git(&["switch", "-q", "main"]);
    project.acts(&[
        ("worker:b.1", "test -e a.txt || exit 1"),
        ("verifier:b.1", "printf '## Verdict\npass\n' > $ORCHESTRATE_OUTBOX/handoff.md; exit"),
        ("worker:merge-b.1", "handoff success '## No change\nIt has landed.'"),
    ]);
    let plan =
        project.plan_file(json!({ "repoUrl": "https://example.com/a.git", "baseBranch": "main", "tasks": [
            task("a", json!({ "id": "a", "openPR": true, "startingRef": "spike" })),
            task("b", json!({ "startingRef": "orch/t/a" })),
            task("verify-b", json!({ "type": "verifier", "verifies": "b", "dependsOn": ["b"] })),
            after("merge-b", "verify-b"),
        ]}));

    project.run(&["--plan", &plan, "--no-replan", "--verifiers", "planned"]).exits(0).says("openPR, repoUrl");

    assert_eq!(project.sessions(), ["worker:a", "worker:b", "verifier:b", "worker:merge-b"]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "spike.txt"]);
}

#[test]
fn a_worker_that_rewrites_history_undoes_no_other_tasks_work() {
    let project = Project::new();
    project.acts(&[
        ("worker:back.1", "git reset -q --hard HEAD~1"),
        ("worker:amend.1", "touch amended; git add .; git commit -q --amend -m mine; handoff success"),
        ("worker:orphan.1", "git checkout -q --orphan fresh; git commit -qm fresh"),
    ]);
    let amend = task("amend", json!({ "dependsOn": ["a"], "pathsAllowed": ["amended"] }));

    project
        .run_tasks(json!([worker("a"), after("back", "a"), amend, after("orphan", "a")]), &[UNVERIFIED])
        .exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "amended", "back.txt", "orphan.txt"]);
}
