//! What a person reads before they approve the first plan.

use std::fs;

use serde_json::json;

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
        ["GOAL", "UNKNOWNS", "WORK BREAKDOWN", "SERIALIZATION", "DONE WHEN", "LIMITS", "MODE"]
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
