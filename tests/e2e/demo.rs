//! The demo shows what it says it shows, on a machine with nothing set up.

use std::fs;

use crate::harness::{BINARY, Project, Running};

#[test]
fn the_demo_mends_a_red_check_and_a_failed_verdict_whatever_the_person_has_configured() {
    let mut project = Project::without_repository("démo dir");
    let home = project.home();
    fs::write(home.join(".gitconfig"), "[commit]\ngpgSign = true\n[core]\nautocrlf = true\n").unwrap();
    fs::create_dir_all(home.join(".config/orchestrate")).unwrap();
    fs::write(home.join(".config/orchestrate/config.toml"), "checks = ['false']\n").unwrap();

    let mut demo = project.command(BINARY);
    demo.args(["demo", "--dir", ".", "--pace", "1ms"]).env("GIT_DIR", home.join("elsewhere"));
    let run = Running::start(&mut demo).finish().exits(0).says("The agent is scripted").says("dir/spend'\n");

    assert!(!home.join(".local").exists() && !home.join("elsewhere").exists());
    project.root.push("spend");
    // Five workers did the work, three of them below a subplanner. Every view counts them alike.
    run.says("5 of 5 tasks landed");
    project.orchestrate(&["report"]).says("5 of 5 tasks landed");
    assert!(!project.orchestrate(&["report"]).stdout.contains("no evidence"));
    project.orchestrate(&["list"]).says(" 5/5 ");
    let state = project.state();
    let tasks = state["tasks"].as_array().unwrap().iter().filter(|task| task["type"] != "verifier");
    let tasks = tasks.map(|task| format!("{} {} {}", task["path"], task["status"], task["attempts"]));
    assert_eq!(
        tasks.map(|line| line.replace('"', "")).collect::<Vec<_>>(),
        [
            "export landed 1",
            "reports landed 0",
            "reports/money landed 1",
            "reports/total landed 0",
            "reports/by-category landed 0",
            "docs landed 0"
        ]
    );
    let sessions = fs::read_dir(project.root.join(".orchestrate/demo/sessions")).unwrap();
    let prompts = sessions.map(|session| orchestrate::job::JobDir(session.unwrap().path()).prompt());
    let prompts = prompts.map(|prompt| fs::read_to_string(prompt).unwrap()).collect::<String>();
    assert!(prompts.contains("FAILED . ./lib/money.sh; cents 4.08"));
    assert!(prompts.contains("FAIL: A note with a comma stays one field: it printed `3.20,food,Tea, milk`"));
}

#[test]
fn the_demo_keeps_out_of_a_directory_that_is_in_use() {
    let project = Project::new();

    project.orchestrate(&["demo", "--dir", "."]).exits(2).says("is not empty");

    assert_eq!(project.git(&["status", "--porcelain"]), "");
}
