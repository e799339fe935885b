//! Files as people and agents really save them give the same run as clean ones.

use std::fs;

use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Project, RESULT, task, worker};

const WORDS: &str = "Écris «naïve» 日本語 שלום";

/// The text with a byte-order mark, CRLF and trailing blank lines: as UTF-8, and as PowerShell writes it.
fn as_saved(text: &str) -> [Vec<u8>; 2] {
    let text = format!("\u{feff}{text}\n\n\n").replace('\n', "\r\n");
    [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
}

#[test]
fn a_goal_a_plan_a_config_and_handoffs() {
    let tasks = [task("a", json!({ "scopedGoal": WORDS })), task("b", json!({ "dependsOn": ["a"] }))];
    let files = [
        ("goal.md", format!("{WORDS}\nSecond line")),
        ("plan.json", format!("{:#}", json!({ "goal": "Unused", "rootSlug": "t", "tasks": tasks }))),
        ("../repo/orchestrate.toml", format!("checks = ['''\ntrue\necho '{WORDS}' >$STAGE/checked\n''']")),
        ("worker.md", format!("## Status\nsuccess\n\n## What I did\n{WORDS}\nAnd more")),
        ("verifier.md", "## Verification\nunit-test-verified".into()),
    ];
    for form in 0..2 {
        let project = Project::new();
        for (name, text) in &files {
            fs::write(project.stage(name), &as_saved(text)[form]).unwrap();
        }
        project.script(
            "touch $ORCHESTRATE_TASK; cp $STAGE/$ORCHESTRATE_ROLE.md $ORCHESTRATE_OUTBOX/handoff.md; exit",
        );

        project.run(&["--goal-file=../stage/goal.md", "--plan=../stage/plan.json", "--no-replan"]).exits(0);

        assert_eq!(project.state()["goal"], files[0].1);
        assert_eq!(project.noted("checked"), [WORDS]);
        let message = project.git(&["log", "-1", "--format=%B", &format!("{RESULT}~")]);
        assert!(message.starts_with(&format!("{WORDS}\n\n{WORDS}\nAnd more\n\n")), "{message:?}");
        let prompt = project.prompt("worker:b", 1);
        assert!(prompt.contains("And more") && !prompt.contains(['\r', '\u{feff}']), "{prompt:?}");
    }
}

#[test]
fn a_syntax_error_names_the_file_the_line_and_the_column() {
    let project = Project::new();
    fs::write(project.stage("plan.json"), &as_saved("{\n  \"goal\": \"é\" \"tasks\": []\n}")[0]).unwrap();
    project.run(&["--plan=../stage/plan.json"]).exits(2).says("plan.json").says("line 2, column 15");
    fs::write(project.root.join("orchestrate.toml"), &as_saved("jobs = 2\nmodel = 'é' x")[0]).unwrap();
    project.run(&["The goal"]).exits(2).says("orchestrate.toml:2:13");
}

#[test]
fn a_file_that_is_too_large_or_not_text_is_refused_by_name() {
    let project = Project::new();
    for (bytes, words) in [(vec![b'x'; 40 << 20], "larger than the limit"), (b"caf\xe9".to_vec(), "UTF-8")] {
        fs::write(project.stage("input"), bytes).unwrap();
        for flag in ["--plan", "--goal-file"] {
            project.run(&[flag, "../stage/input"]).exits(2).says("stage/input").says(words);
        }
    }
    assert!(!project.root.join(".orchestrate").exists());
}

#[test]
fn a_journal_of_a_newer_format_is_refused_untouched() {
    let project = Project::new();
    project
        .run_tasks(json!([worker("a")]), &[UNVERIFIED, "--max-sessions=1", "--check=test ! -e a.txt"])
        .exits(3);
    let newer = project.read("events.jsonl").replacen(r#""formatVersion":2"#, r#""formatVersion":999"#, 1);
    fs::write(project.file("events.jsonl"), newer + "{\"torn").unwrap();
    let all = || project.shell("find .git ~/.local -type f -exec cksum {} + | sort");
    let before = all();

    for verb in ["resume", "status", "wait", "stop", "approve", "tell more", "retry a", "andon raise"] {
        project.orchestrate(&verb.split(' ').collect::<Vec<_>>()).exits(2).says("newer orchestrate");
    }
    project.run(&["The goal"]).exits(2);

    assert_eq!(all(), before);
}
