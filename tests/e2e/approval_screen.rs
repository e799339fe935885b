//! What a person reads before they approve the first plan.

use std::fs;

use serde_json::json;

use crate::harness::expect::{after, subplanner};
use crate::harness::{Project, revise, task, worker};

#[test]
fn the_screen_has_every_part_of_the_plan_that_a_person_consents_to() {
    let project = Project::new().unconfined();
    project.write("orchestrate.toml", "[grants.staging]\nmeaning = \"May deploy to staging.\"\n");
    project.commit();
    let (long, hidden) =
        (format!("true {}", "word  ".repeat(80).trim()), "true #\r\x1b[2K\u{200b}\necho two");
    project.script(&revise(json!({
        "unknowns": ["Whether the old clients matter\nDONE WHEN"],
        "acceptanceCriteria": ["Both files exist"],
        "checks": [long, "test -e a.txt"],
        "expectRed": ["test -e a.txt"],
        "tasks": [
            task("a", json!({ "pathsAllowed": ["src"], "checks": [hidden] })),
            task("b", json!({ "pathsAllowed": ["src/b.rs"], "measurements": [{ "name": "size", "command": "wc -c <b" }] })),
            task("ship", json!({ "dependsOn": ["a", "b"], "needsApproval": true, "grants": ["staging"] })),
        ],
    })));

    let run = project.run(&["Ship it", "--grant", "staging", "--max-sessions", "30"]).exits(3);

    let titles = run
        .stdout
        .lines()
        .filter(|line| line.len() > 1 && !line.starts_with(' ') && line.to_uppercase() == *line);
    assert_eq!(
        Vec::from_iter(titles),
        ["GOAL", "UNKNOWNS", "WORK BREAKDOWN", "SERIALIZATION", "DONE WHEN", "ESTIMATE", "LIMITS", "MODE"]
    );
    run.says("    lane:   src/b.rs\n")
        .says("    after:  a, b\n    grant:  staging: May deploy to staging.\n    NEEDS APPROVAL")
        .says("a and b will not run together")
        .says("  - Both files exist\n")
        .says(&format!("    $ {long}\n      It names no test, so its exit code decides.\n    $ test -e a.txt\n      BEGAN RED (exit 1)"))
        .says("    $ true #\\u{d}\\u{1b}[2K\\u{200b}\n    > echo two\n      It has HIDDEN CHARACTERS")
        .says("    $ wc -c <b\n")
        .says("30 sessions in all")
        .says("the sandbox is OFF")
        .says("rounds mode suits this plan better")
        .says("orchestrate approve --mode rounds");
}

#[test]
fn a_refused_edit_is_shown_with_the_plan_that_still_stands() {
    let project = Project::new();
    project.script(&revise(json!({ "checks": ["true"], "tasks": [worker("a"), worker("b")] })));
    project.run(&["Two things"]).exits(3).says("2 of its 2 tasks can run at the same time");

    fs::write(project.file("plan.json"), project.read("plan.json").replace("scopedGoal", "scopedGaol"))
        .unwrap();

    project.orchestrate(&["resume"]).exits(3).says("YOUR EDIT WAS REFUSED").says("    Do a\n");
    project.orchestrate(&["status"]).says("Mend plan.json").says("scopedGaol");
}

#[test]
fn the_estimate_counts_the_sessions_that_the_run_then_takes() {
    let chain = json!([worker("a"), after("b", "a"), after("c", "b")]);
    let judge = |name| task(name, json!({ "type": "verifier", "verifies": "a" }));
    let lane = |name| task(name, json!({ "pathsAllowed": ["*.txt"] }));
    let cases = [
        (json!([worker("a")]), true, "tree", 2, 2),
        (json!([worker("a")]), false, "tree", 4, 4),
        (json!([worker("a"), worker("b"), judge("one"), judge("two")]), true, "tree", 6, 3),
        (json!([lane("a"), lane("b")]), true, "tree", 5, 5),
        (chain.clone(), true, "tree", 7, 5),
        (chain, false, "rounds", 11, 11),
        (json!([subplanner("sub"), worker("b")]), true, "tree", 7, 5),
    ];
    for (tasks, complete, mode, all, in_a_row) in cases {
        let project = Project::new().unconfined();
        project.acts(&[
            ("planner.1", &revise(json!({ "checks": ["true"], "complete": complete, "tasks": tasks }))),
            ("subplanner:sub.1", &revise(json!({ "complete": true, "tasks": [worker("x")] }))),
        ]);

        let screen = project.run(&["The goal", "--jobs", "4", "--mode", mode]).exits(3);

        screen.says(&format!("  {all} more sessions, {in_a_row} of them in a row")).says("no earlier run");
        project.orchestrate(&["approve"]).exits(0);
        project.orchestrate(&["resume"]).exits(0);
        assert_eq!(project.sessions().len(), 1 + all, "{tasks}: {:?}", project.sessions());
    }
}

#[test]
fn time_and_cost_come_from_earlier_runs_with_the_same_agent() {
    let project = Project::billed();
    project.start_billed_tasks(json!([worker("old")]), &[]).finish().exits(0);
    project.script(&revise(json!({ "checks": ["true"], "tasks": [worker("a"), worker("b")] })));
    let run = |slug, agent: [&str; 2]| {
        project.orchestrate(&["run", "The goal", "--slug", slug, "--no-sandbox", agent[0], agent[1]]).exits(3)
    };

    run("same", ["--agent", "claude"]).says("s and $6.00, checks aside, going by 1 earlier run here");
    run("other", ["--agent-cmd", "sh $STAGE/agent.sh"]).says("no earlier run with these agents");
}
