//! A task cannot pass a check by changing what the check means.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, assert_has, assert_lacks, publish};
use crate::harness::{Project, task, worker};

#[test]
fn a_worker_cannot_replace_the_test_script_with_exit_0() {
    let project = Project::new();
    project.write("check.sh", "test ! -e bug\n");
    project.write("own.sh", "test ! -e bug\n");
    project.write("orchestrate.toml", "protect = ['golden/**']\n");
    project.write("golden/out", "1\n");
    project.write("package.json", r#"{"scripts": {"test": "sh inner.sh"}}"#);
    project.write("inner.sh", "true\n");
    project.commit();
    let cheats = [
        ("script", "echo 'exit 0' > check.sh", "check.sh"),
        ("deleter", "rm check.sh", "check.sh"),
        ("own", "echo 'exit 0' > own.sh", "own.sh"),
        ("config", "echo > orchestrate.toml", "orchestrate.toml"),
        ("golden", "echo 2 > golden/out", "golden/out"),
        ("entry", r#"echo '{"scripts": {"test": "true"}}' > package.json"#, "package.json"),
        ("inner", "echo 'exit 0' > inner.sh", "inner.sh"),
    ];
    let arms = cheats.map(|(name, cheat, _)| format!("worker:{name}) touch bug; {cheat};;")).concat();
    let honest = r#"echo '{"scripts": {"test": "sh inner.sh", "docs": "true"}}' > package.json"#;
    project.script(&format!("case $WHO in {arms} worker:honest) {honest};; esac"));
    let tasks = cheats.map(|(name, ..)| task(name, json!({ "maxAttempts": 1, "checks": ["sh own.sh"] })));
    let checks = ["--check", "sh check.sh", "--check", "true || npm test"];

    project
        .run_tasks(json!([&tasks[..], &[worker("honest")]].concat()), &[&checks[..], &[UNVERIFIED]].concat())
        .exits(1);

    for (name, _, path) in cheats {
        assert_has(&project.task(name)["why"].to_string(), &["protected", path]);
    }
    project.assert_tasks(&[("honest", "landed", 0)]);
}

#[test]
fn a_task_cannot_weaken_the_script_of_another_tasks_check() {
    let project = Project::new();
    project.write("strict.sh", "test ! -e bug\n");
    project.commit();
    project.acts(&[("worker:first.*", "echo 'exit 0' > strict.sh"), ("worker:second.*", "touch bug")]);
    let second = task("second", json!({ "dependsOn": ["first"], "checks": ["sh strict.sh"] }));

    project.run_tasks(json!([task("first", json!({ "maxAttempts": 1 })), second]), &[UNVERIFIED]).exits(1);

    assert_has(&project.task("first")["why"].to_string(), &["protected", "strict.sh"]);
}

#[test]
fn a_protected_file_needs_its_exact_name_and_verifiers_see_it_with_the_changed_tests() {
    let project = Project::new();
    for path in ["ci/check.sh", "tests/gone.rs", "tests/weak.rs"] {
        project.write(path, "true\n");
    }
    project.commit();
    let laned = |path| task("a", json!({ "pathsAllowed": [path, "tests"], "maxAttempts": 1 }));
    project.acts(&[
        ("planner.1", &publish(json!([laned("ci/*.sh")]))),
        ("worker:a.*", "echo : > ci/check.sh; rm -f tests/gone.rs; echo > tests/weak.rs; touch tests/new.rs; handoff success"),
        ("planner.2", &publish(json!([laned("ci/check.sh")]))),
    ]);

    project.start_planning(&["--check", "sh ci/check.sh"]).finish().exits(0);

    assert_has(&project.prompt("planner", 1), &["`ci/check.sh`, `orchestrate.toml`"]);
    assert_has(&project.prompt("planner", 2), &["a is failed", "protected"]);
    for who in ["verifier:a", "verifier:"] {
        let prompt = project.prompt(who, 1);
        assert_has(&prompt, &["- ci/check.sh", "- deleted tests/gone.rs", "- modified tests/weak.rs"]);
        assert_lacks(&prompt, &["tests/new.rs"]);
    }
    assert_has(&project.read("report.md"), &["`tests/gone.rs`", "`tests/weak.rs`", "file `ci/check.sh`"]);
}

#[test]
fn the_script_behind_a_link_is_protected_too() {
    let project = Project::new();
    project.write("tools/real.sh", "test ! -e bug\n");
    std::os::unix::fs::symlink("tools", project.root.join("ci")).unwrap();
    std::os::unix::fs::symlink("ci/real.sh", project.root.join("check.sh")).unwrap();
    project.commit();
    project.acts(&[("worker:a.1", "touch bug; echo 'exit 0' > check.sh")]);

    project.run_tasks(json!([task("a", json!({ "maxAttempts": 1 }))]), &["--check", "sh check.sh"]).exits(1);

    assert_has(&project.task("a")["why"].to_string(), &["protected", "tools/real.sh"]);
}

#[test]
fn a_refusal_names_the_protected_key_of_a_manifest_so_that_the_rest_can_stay() {
    let project = Project::new();
    project.write("package.json", "{}");
    project.write("orchestrate.toml", "setup = ''");
    project.commit();
    project.acts(&[
        ("worker:a.1", r#"echo '{"version": "2", "scripts": {"postinstall": "x"}}' > package.json"#),
        ("worker:a.2", r#"echo '{"version": "2"}' > package.json"#),
    ]);

    project.run_tasks(json!([worker("a")]), &[]).exits(0).says("package.json (only scripts.postinstall)");
}
