//! `orchestrate check`, in a session and in a checkout.

use serde_json::{Value, json};

use crate::harness::expect::{assert_has, assert_lacks};
use crate::harness::{Project, task};

/// Each file in `t` is a test, and holds its outcome.
const SUITE: &str = r#"test -s "$TMPDIR/db" || exit 9
{ echo '<testsuite name="all">'
for test in t/*; do
    grep -q pass "$test" && inside= || inside='<failure/>'
    echo "<testcase classname='calc' name='${test#t/}'>$inside</testcase>"
done; echo '</testsuite>'; } > report.xml
! grep -H fail t/*"#;

fn project(more: &str) -> Project {
    let project = Project::new();
    let config = r#"checks = ['sh suite.sh', 'test $ORCHESTRATE_ROLE$WORD = checkword']
        test_reports = ['report.xml']
        env = { WORD = "word" }
        services.db = { run = 'echo up > "$TMPDIR/db"; exec sleep 600', ready = 'test -s "$TMPDIR/db"' }"#;
    project.write("orchestrate.toml", &format!("{config}\n{more}"));
    project.write("suite.sh", SUITE);
    project.write(".gitignore", "report.xml\n*.local\n");
    ["t/add", "t/sub"].iter().for_each(|test| project.write(test, "pass"));
    project.commit();
    project
}

/// Has one worker do each step and then check, and gives what each check printed, with its exit code last.
fn checked<const N: usize>(project: &Project, fields: Value, steps: [&str; N]) -> [String; N] {
    let step =
        |(at, step)| format!("{step}\n{{ orchestrate check; echo \"exit $?\"; }} > \"$STAGE/{at}\" 2>&1\n");
    let script = String::from_iter(steps.iter().enumerate().map(step));
    project.script(&format!("if [ $WHO.$N = worker:a.1 ]; then\n{script}handoff success\nfi"));
    project.run_tasks(json!([task("a", fields)]), &[]).exits(0);
    std::array::from_fn(|at| std::fs::read_to_string(project.stage(&at.to_string())).unwrap())
}

#[test]
fn it_names_each_gate_that_would_refuse_and_passes_what_then_lands() {
    let project = project("");
    let fields =
        json!({ "pathsAllowed": ["t", "src", "*.sh"], "checks": ["test ! -e src/bad"], "maxAttempts": 1 });
    let [empty, bad, gone, declared] = checked(
        &project,
        fields,
        [
            "",
            "mkdir src; touch src/bad stray.txt; echo >> suite.sh; echo fail > t/add; ln -s /etc/passwd src/out
            echo x > src/key.local; echo 'open key.local' > src/use; git add stray.txt",
            "git diff --cached --name-only > \"$STAGE/staged\"; git reset -q --hard; rm -r src t/sub
            mkdir __pycache__; touch __pycache__/a.pyc",
            "(handoff success '## Removed tests\n- calc::sub: it is dropped')
            handoff() { exit 0; }",
        ],
    );
    assert_has(&empty, &["No gate would refuse", "exit 0"]);
    assert_has(
        &bad,
        &[
            "- inspection: these paths are outside the task's lane, so undo their changes: stray.txt\n",
            "- inspection: these paths are protected, so undo their changes: suite.sh. If the task needs them, hand off `blocked`",
            "src/out",
            "refers to src/key.local",
            "- the task's checks: the check `test ! -e src/bad` failed (exit 1)",
            "- the merge queue: the check `sh suite.sh` failed",
            "t/add:fail",
            "exit 1\n",
        ],
    );
    assert_eq!(std::fs::read_to_string(project.stage("staged")).unwrap(), "stray.txt\n");
    assert_has(&gone, &["are gone: `calc::sub`", "exit 1\n"]);
    assert_lacks(&gone, &["inspection"]);
    assert_has(&declared, &["exit 0"]);
}

#[test]
fn a_known_failure_is_no_refusal_and_a_new_one_is() {
    let project = project("known_failures = true");
    project.write("t/old", "fail");
    project.commit();
    let [new, known] = checked(&project, json!({}), ["echo fail > t/add", "echo pass > t/add; touch b"]);
    assert_has(&new, &["calc::add", "exit 1\n"]);
    assert_has(&known, &["no worse than at your start", "exit 0"]);
}

#[test]
fn a_measurement_is_held_to_its_claim_once_there_is_a_handoff() {
    let claim = |value| format!("(handoff success '## Measurements\nsize: 1 → {value}')");
    let fields = json!({ "measurements": [{ "name": "size", "command": "cat size" }] });
    let right = claim(7) + "; handoff() { exit 0; }";
    let [early, wrong, right] = checked(&project(""), fields, ["echo 7 > size", &claim(3), &right]);
    assert_has(&early, &["now gives 7", "exit 0"]);
    assert_has(&wrong, &["- measurements: The handoff claims", "exit 1\n"]);
    assert_has(&right, &["exit 0"]);
}

#[test]
fn work_that_lands_meanwhile_is_not_held_against_a_session_until_it_conflicts() {
    let project = project("");
    project.script(
        r#"case $WHO.$N in
        worker:b.1) echo pass > t/new; echo b > README.md ;;
        worker:a.1) await landed; echo a > README.md; orchestrate check > "$STAGE/beside" 2>&1 ;;
        worker:a.2) orchestrate check > "$STAGE/merging" 2>&1; echo ab > README.md ;;
        verifier:b.1) orchestrate check > "$STAGE/verifier" 2>&1 ;;
        esac"#,
    );
    let run = project.start_tasks(json!([task("a", json!({})), task("b", json!({}))]), &[]);
    project.wait_for_status("b", "landed");
    project.signal("landed");
    run.finish().exits(0);
    let said = |name| std::fs::read_to_string(project.stage(name)).unwrap();
    ["beside", "verifier"].iter().for_each(|name| assert_has(&said(name), &["No gate would refuse"]));
    assert!(
        said("merging").ends_with("refused.\n- inspection: conflict markers are left in README.md\n"),
        "{}",
        said("merging")
    );
}

#[test]
fn in_a_checkout_it_checks_the_files_as_they_stand_and_changes_none() {
    let project = project("");
    let check = || project.orchestrate(&[&["check"], project.confinement()].concat());
    check().exits(0).says("`sh suite.sh` passed");
    project.write("t/new", "fail");
    check().exits(1).says("t/new:fail").says("`sh suite.sh` failed (exit 1)");
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "?? t/new");

    project.write("orchestrate.toml", "checks = ['orchestrate check']");
    check().exits(1).says("a check cannot run `orchestrate check`");
    project.write("orchestrate.toml", "");
    check().exits(2).says("orchestrate init");
}

#[test]
fn a_task_that_started_early_is_not_blamed_for_what_it_started_on() {
    let project = project("");
    project.acts(&[
        ("verifier:a.1", "await checked"),
        ("worker:b.1", "orchestrate check > $STAGE/said; signal checked"),
    ]);
    let tasks = json!([
        task("a", json!({ "pathsAllowed": ["a.txt"] })),
        task("b", json!({ "pathsAllowed": ["b.txt"], "dependsOn": ["a"] }))
    ]);
    project.run_tasks(tasks, &[]).exits(0);
    assert_has(&std::fs::read_to_string(project.stage("said")).unwrap(), &["No gate would refuse"]);
}
