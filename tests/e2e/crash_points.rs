//! The engine is killed at every durable step of a run, the person collects garbage, and the run comes out the same.
#![cfg(debug_assertions)]

use serde_json::json;

use crate::harness::{Output, Project, RESULT, revise, task, worker};

/// A subplanner, a task that is sent back, and a conflict between `a` and `b` that always falls to `a`.
fn project() -> Project {
    let project = Project::new();
    let root =
        revise(json!({ "tasks": [worker("a"), worker("b"), task("sub", json!({ "type": "subplanner" }))] }));
    let sub = revise(json!({ "tasks": [worker("x")] }));
    project.script(&format!(
        "case $WHO.$N in
         planner.1) {root};;
         subplanner:sub.1) {sub};;
         worker:b.1) echo b >shared;;
         worker:a.1) echo a >shared; git add shared; git commit -qm own;;
         verifier:a.1) verdict verifier-failed;;
         worker:a.2) until in_repository cat-file -e {RESULT}:shared; do [ -d $STAGE ] || exit; sleep 0.2; done; touch mended;;
         worker:a.3) grep -q '^<<<<<<<' shared && echo a and b >shared;;
         esac"
    ));
    project
}

fn engine(project: &mut Project, crash_at: usize) -> Output {
    project.env = vec![("ORCHESTRATE_CRASH_AT".into(), crash_at.to_string())];
    match project.file("events.jsonl").exists() {
        true => project.orchestrate(&["resume"]),
        false => project.run(&["The goal", "--yes", "--check", "test -e README.md"]),
    }
}

/// Runs engine after engine. `next` gives each one's crash point from the last one's, and whether that one got on.
fn assert_survives(least_kills: usize, next: impl Fn(usize, bool) -> usize) {
    let mut project = project();
    let steps = |project: &Project| {
        project.read("events.jsonl").lines().filter(|line| !line.contains(r#""event":"started""#)).count()
    };
    let (mut crash_at, mut kills, mut tips) = (next(0, true), 0, Vec::new());
    loop {
        let before = steps(&project);
        let output = engine(&mut project, crash_at);
        if output.code.is_some() {
            output.exits(0);
            break;
        }
        kills += 1;
        assert!(kills < 1000, "the run does not get on:\n{}", output.stderr);
        tips.push(project.git(&["for-each-ref", "--format=%(objectname)", &format!("refs/heads/{RESULT}")]));
        project.git(&["gc", "-q", "--prune=now"]);
        crash_at = next(crash_at, steps(&project) > before);
    }

    assert_eq!(project.shell("git fsck --no-dangling 2>&1; git log --all -p >/dev/null"), "");
    assert!(kills >= least_kills, "only {kills} kills");
    let mut sessions = project.sessions();
    sessions.sort();
    assert_eq!(
        sessions.join(" "),
        "planner planner subplanner:sub subplanner:sub verifier: verifier:a verifier:a verifier:a verifier:b \
         verifier:sub verifier:sub/x worker:a worker:a worker:a worker:b worker:sub/x"
    );
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "mended", "shared", "sub-x.txt"]);
    assert_eq!(project.git(&["show", &format!("{RESULT}:shared")]), "a and b");
    assert_eq!(project.task("a")["attempts"], 1);
    let history = project.git(&["rev-list", RESULT]);
    assert!(tips.iter().all(|tip| history.contains(tip.trim())), "the result branch lost a commit");
    assert!(
        project.git(&["log", "--format=%s", "--glob=refs/orchestrate"]).lines().any(|line| line == "own")
    );
    assert!(project.read("state.json").contains(r#""status": "done""#), "state.json is stale");
    assert_eq!(project.spare_worktrees(), 0);
}

/// Each engine dies one point later than the last, until one gets a step further. So none is passed alive.
#[test]
fn before_and_after_every_step_and_during_every_resume() {
    assert_survives(40, |last, got_on| if got_on { 1 } else { last + 1 });
}

#[test]
fn after_several_steps_of_each_engine() {
    assert_survives(2, |last, _| if last == 9 { 12 } else { 9 });
}
