//! Bad usage and bad input: exit 2, one clear message, and nothing started.

use std::fs;

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks};
use crate::harness::{Output, Project, RESULT, task, worker};

#[track_caller]
fn assert_refused(project: &Project, output: Output, words: &str) {
    let output = output.exits(2).says(words);
    assert_eq!((output.stdout.as_str(), output.stderr.lines().count()), ("", 1), "{}", output.stderr);
    assert_eq!(project.sessions(), [""; 0]);
    assert!(!project.root.join(".orchestrate").exists() && !project.root.join(".git/orchestrate").exists());
}

#[test]
fn a_run_needs_a_repository_a_commit_a_goal_and_a_base() {
    let project = Project::without_repository("plain");
    assert_refused(&project, project.run(&["A goal"]), "repository");
    project.git(&["init", "-q"]);
    assert_refused(&project, project.run(&["A goal"]), "no commits");
    project.write("README.md", "A project.\n");
    project.commit();
    for (args, words) in [
        (&[][..], "goal is empty"),
        (&[" \n"], "goal is empty"),
        (&["--goal-file", "missing.md"], "missing.md"),
        (&["--plan", "missing.json"], "missing.json"),
        (&["A goal", "--base", "nowhere"], "`nowhere`"),
        (&["A goal", "--base", "HEAD:README.md"], "HEAD:README.md"),
        (&["A goal", "--check", " "], "check"),
    ] {
        assert_refused(&project, project.run(args), words);
    }
    assert_refused(&project, project.orchestrate(&["run", "A goal", "--slug", "../up"]), "../up");
    assert_refused(&project, project.orchestrate(&["resume"]), "no run");
}

#[test]
fn a_slug_in_use_is_never_overwritten() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    let before = (project.read("events.jsonl"), project.git(&["rev-parse", RESULT]));

    project.run_tasks(json!([worker("b")]), &[UNVERIFIED]).exits(2).says("`t` is in use");

    assert_eq!((project.read("events.jsonl"), project.git(&["rev-parse", RESULT])), before);
    assert_eq!(project.sessions(), ["worker:a"]);
}

#[test]
fn a_bad_plan_lists_every_fault_with_its_place() {
    let project = Project::new();
    let plan = project.plan_file(json!({ "tasks": [
        task("a", json!({ "dependOn": ["b"] })),
        after("b", "c"),
        after("c", "b"),
        after("d", "nobody"),
        task("Not Kebab", json!({ "pathsAllowed": ["/etc"], "maxAttempts": "many" })),
    ]}));

    for output in [project.orchestrate(&["validate", &plan]), project.run(&["--plan", &plan])] {
        let places = ["tasks[0].dependOn", "tasks[3].dependsOn[0]", "tasks[4].name", "tasks[4].maxAttempts"];
        let faults = output.exits(2).stderr;
        assert_has(&faults, &places);
        assert_has(&faults, &["6 faults", "`dependsOn`", "b -> c -> b", "tasks[4].pathsAllowed[0]"]);
    }
    fs::write(&plan, "{\n\"goal\": \"g\",\n\"tasks\": [}\n").unwrap();
    project.orchestrate(&["validate", &plan]).exits(2).says("line 3");
    assert!(project.sessions().is_empty() && !project.file("").exists());
}

#[test]
fn a_fault_shows_the_characters_that_cannot_be_seen() {
    let project = Project::without_repository("plain");
    let names = ["space ", "no\u{a0}break", "\u{1b}[1mbold", "zero\u{200b}width", r#"it's\"é"#];
    let plan = project.plan_file(json!({ "tasks": names.map(|name| task(name, json!({}))) }));

    let faults = project.orchestrate(&["validate", &plan]).exits(2).stderr;

    assert_has(&faults, &["`space `", r"`no\u{a0}break`", r"`\u{1b}[1mbold`", r"`zero\u{200b}width`"]);
    assert_has(&faults, &[r#"`it's\"é`"#]);
}

#[test]
fn validate_knows_a_config_file_by_its_ending_in_any_case() {
    let project = Project::without_repository("plain");
    project.write("CONFIG.TOML", "checks = [\"true\"]\n");
    project.orchestrate(&["validate", "CONFIG.TOML"]).exits(0);
}

#[test]
fn validate_needs_no_repository_and_shows_what_will_take_turns() {
    let project = Project::without_repository("plain");
    let plan = project.plan_file(json!({ "sharedPaths": ["NEWS"], "tasks": [
        task("api", json!({ "pathsAllowed": ["src/**/*.rs"], "resources": ["db"] })),
        task("routes", json!({ "pathsAllowed": ["src/routes", "NEWS"] })),
        task("migrate", json!({ "resources": ["db"] })),
        task("prose", json!({ "pathsAllowed": ["src/README.md", "NEWS"] })),
    ]}));
    let saved = fs::read_to_string(&plan).unwrap().replace(',', ",\r\n");
    fs::write(&plan, format!("\u{feff}{saved}\r\n\r\n")).unwrap();

    let shown = project.orchestrate(&["validate", &plan]).exits(0).stdout;

    assert_has(&shown, &["4 tasks", "routes", "`src/**/*.rs` and `src/routes`", "migrate", "resource `db`"]);
    assert_lacks(&shown, &["prose"]);
    let cursor = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plans/cursor.json");
    let notice = project.orchestrate(&["validate", cursor]).exits(0).stderr;
    assert!(notice.contains("slackChannel") && notice.lines().count() == 1, "{notice}");
}

#[test]
fn a_session_can_neither_start_a_run_nor_speak_for_the_person() {
    let project = Project::new();
    let verbs = [
        "run nested --yes --no-sandbox --agent-cmd true",
        "approve b",
        "answer Q-1 yes",
        "tell hello",
        "retry a",
        "drop b",
        "attach a",
        "andon raise",
        "stop",
        "resume",
    ];
    let tries = verbs.map(|verb| format!("orchestrate {verb} 2>> $STAGE/said; echo $? >> $STAGE/codes\n"));
    project.acts(&[("worker:a.1", &tries.concat())]);

    project
        .run_tasks(json!([worker("a"), task("b", json!({ "needsApproval": true }))]), &[UNVERIFIED])
        .exits(3);

    assert_eq!(project.staged("codes"), "2\n".repeat(verbs.len()));
    assert_eq!(project.staged("said").matches("ORCHESTRATE_ROLE").count(), verbs.len());
    project.assert_tasks(&[("a", "landed", 0), ("b", "pending", 0)]);
}
