//! A task's commit has a message that the project accepts.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, assert_has};
use crate::harness::{Project, RESULT, task, worker};

#[test]
fn a_subject_is_whole_and_a_worker_may_write_its_own() {
    let project = Project::new();
    let goal = "feat(importer): accept odd dates, e.g. ISO week dates and ordinal dates, in the CSV importer (#1234)";
    project.acts(&[(
        "worker:b.*",
        "echo b >b; handoff success '## Commit message\nfix: mend b\n\nWhy. Fixes #3'",
    )]);
    project.write_user_config("signoff = true");
    let tasks = json!([task("a", json!({ "scopedGoal": goal })), task("b", json!({ "dependsOn": ["a"] }))]);
    project.run_tasks(tasks, &[UNVERIFIED]).exits(0);

    assert_eq!(project.git(&["log", "-2", "--format=%s", RESULT]), format!("fix: mend b\n{goal}"));
    assert_has(
        &project.git(&["log", "-1", "--format=%b", RESULT]),
        &["Why. Fixes (see #3)\n\nOrchestrate-Run: t"],
    );
    let signers = project.git(&["log", "-1", "--format=%(trailers:key=Signed-off-by,valueonly)", RESULT]);
    assert_eq!(signers, "Tester <tester@example.com>");
    assert_has(&project.prompt("worker:a", 1), &["latest subjects:\n```\nA commit\n```"]);
}

#[test]
fn the_projects_hook_judges_the_message_in_the_sandbox() {
    for (hooks, set_up) in [(".git/hooks", "true"), (".githooks", "git config core.hooksPath .githooks")] {
        let project = Project::new();
        let escaped = project.root.join("escaped");
        let hook =
            format!("touch {escaped:?}\ngrep -q '^feat: ' \"$1\" || {{ echo Name a type. >&2; exit 1; }}\n");
        project.write(&format!("{hooks}/commit-msg"), &hook);
        project.shell(&format!("chmod +x {hooks}/commit-msg; {set_up}"));
        project.acts(&[("worker:a.2", "handoff success \"## Commit message\nfeat: it's a\"")]);
        project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);

        assert_has(&project.prompt("worker:a", 2), &["commit-msg hook refuses", "Name a type."]);
        assert_eq!(project.git(&["log", "-1", "--format=%s", RESULT]), "feat: it's a");
        assert_eq!(escaped.exists(), !project.confinement().is_empty());
    }
}

#[test]
fn a_hook_whose_program_is_missing_refuses_no_work() {
    let project = Project::new();
    project.shell("mkdir -p .git/hooks; cd .git/hooks; echo no-such-linter >commit-msg; chmod +x commit-msg");
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.times("worker:a"), 1);
}
