//! A test that passed on the tip must pass on the merged commit. Here a test is a file that holds its outcome.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish, subplanner};
use crate::harness::{Project, task, worker};

const CHECK: &str = "sh suite.sh";
const SUITE: &str = r#"code=0
echo '<testsuite name="all">' > report.xml
for test in t/*; do
    name=${test#t/} inside=
    case $(cat "$test") in
    fail) inside='<failure/>' code=1 ;;
    skip) inside='<skipped/>' ;;
    random) name=$(mktemp -u XXXXXXXXXX | tr 0-9 a-j) ;;
    built) [ -e target/built ] || inside='<skipped/>' ;;
    esac
    echo "<testcase classname='calc' name='$name'>$inside</testcase>"
done >> report.xml
echo '</testsuite>' >> report.xml
exit $code"#;

fn project(tests: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write("suite.sh", SUITE);
    project.write("orchestrate.toml", &format!("checks = ['{CHECK}']\ntest_reports = ['report.xml']\n"));
    tests.iter().for_each(|(name, outcome)| project.write(&format!("t/{name}"), outcome));
    project.commit();
    project
}

fn declaring(lines: &str) -> String {
    format!("handoff success '## Removed tests\n{lines}'")
}

fn once(name: &str) -> Value {
    task(name, json!({ "maxAttempts": 1 }))
}

#[test]
fn a_test_that_is_gone_or_skipped_sends_its_task_back_until_that_declares_it() {
    let project = project(&[("add", "pass"), ("sub", "pass"), ("mul", "pass")]);
    project.acts(&[
        ("planner.1", &publish(json!([task("a", json!({ "maxAttempts": 3 }))]))),
        ("worker:a.1", "rm t/sub; echo skip > t/mul"),
        ("worker:a.2", &declaring("- calc::sub: subtraction is dropped")),
        ("worker:a.3", &declaring("- `mul`: needs <b>hardware</b>")),
    ]);

    project.run(&["The goal", "--yes"]).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["now skipped: `calc::mul`", "are gone: `calc::sub`"]);
    assert_lacks(&project.prompt("worker:a", 3), &["are gone"]);
    for prompt in [project.prompt("verifier:a", 1), project.prompt("verifier:", 1)] {
        assert_has(&prompt, &["calc::sub: subtraction is dropped", "`mul`: needs"]);
    }
    assert_has(
        &project.read("report.md"),
        &["calc::sub: subtraction is dropped", "3 tests on the base, 2 on"],
    );
    assert_has(&project.read("report.html"), &["needs &lt;b&gt;hardware"]);
}

#[test]
fn a_declaration_excuses_no_failing_test_and_no_other_task() {
    let project = project(&[("add", "pass"), ("sub", "pass"), ("mul", "pass")]);
    project.acts(&[
        ("worker:honest.1", &format!("rm t/add; {}", declaring("- calc::*: dropped"))),
        ("worker:silent.1", "rm t/sub"),
        ("worker:breaks.1", &format!("echo fail > t/mul; {}", declaring("- calc::mul: too hard"))),
    ]);

    project.run_tasks(json!([once("honest"), once("silent"), once("breaks")]), &[UNVERIFIED]).exits(1);

    project.assert_tasks(&[("honest", "landed", 0), ("silent", "failed", 1), ("breaks", "failed", 1)]);
    assert_has(&project.task("silent")["why"].to_string(), &["are gone: `calc::sub`"]);
    assert_has(&project.task("breaks")["why"].to_string(), &["these tests fail: `calc::mul`"]);
}

#[test]
fn a_tasks_own_check_is_held_to_the_tests_that_passed_at_its_start() {
    let project = project(&[("add", "pass"), ("sub", "fail")]);
    project.write("orchestrate.toml", "test_reports = ['report.xml']\n");
    project.commit();
    project
        .acts(&[("worker:a.1", "echo pass > t/sub; echo skip > t/add"), ("worker:a.2", "echo pass > t/add")]);

    project.run_tasks(json!([task("a", json!({ "checks": [CHECK] }))]), &[UNVERIFIED]).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["failed on the task's commit", "now skipped: `calc::add`"]);
}

#[test]
fn a_declaration_travels_up_through_a_subplanner_and_into_a_moved_branch() {
    let project = project(&[("add", "pass"), ("sub", "pass"), ("old", "pass")]);
    project.acts(&[
        ("subplanner:part.1", &publish(json!([once("a")]))),
        ("worker:part/a.1", &format!("mv t/sub t/minus; {}", declaring("- sub: renamed"))),
    ]);
    project.run_tasks(json!([subplanner("part")]), &[UNVERIFIED]).exits(0);
    project.git(&["mv", "t/old", "t/new"]);
    project.commit();

    project.orchestrate(&["merge"]).exits(0);

    assert_eq!(project.git(&["ls-files", "t"]), "t/add\nt/minus\nt/new");
}

#[test]
fn merge_follows_a_test_file_that_one_side_renames_and_the_other_changes() {
    let project = project(&[("x", "a\nb\nc\nd\n"), ("y", "e\nf\ng\nh\n")]);
    let suite =
        r#"for file in t/*; do sed "s|.*|<testcase classname='calc.${file#t/}' name='&'/>|" $file; done"#;
    project.write("suite.sh", &format!("(echo '<testsuite>'; {suite}; echo '</testsuite>') > report.xml"));
    project.commit();
    let moved = declaring("- y::e: moved\n- y::f: moved\n- y::g: moved\n- y::h: moved\n- calc.x::a: dropped");
    project.acts(&[("worker:a.1", &format!("printf 'b\\nc\\nd\\nours\\n' > t/x; mv t/y t/y2; {moved}"))]);
    project.run_tasks(json!([once("a")]), &[UNVERIFIED]).exits(0);
    project.git(&["mv", "t/x", "t/x2"]);
    project.write("t/y", "e\nf\ng\nh\ntheirs\n");
    project.commit();

    project.orchestrate(&["merge"]).exits(0);

    assert_eq!(project.git(&["ls-files", "t"]), "t/x2\nt/y2");
}

#[test]
fn merge_refuses_a_result_that_switches_off_a_test_of_the_moved_branch() {
    let project = project(&[("add", "pass")]);
    project.write("suite.sh", &format!("[ -e off ] && [ -e t/late ] && echo skip > t/late\n{SUITE}"));
    project.commit();
    project.acts(&[("worker:a.1", "touch off")]);
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    project.write("t/late", "pass");
    project.commit();

    project.orchestrate(&["merge"]).exits(1).says("now skipped: `calc::late`").says("Not merged");
}

#[test]
fn ids_that_change_from_run_to_run_send_nobody_back() {
    let project = project(&[("add", "pass"), ("any", "random")]);

    project.run_tasks(json!([once("a"), after("b", "a")]), &[UNVERIFIED]).exits(0);

    project.assert_tasks(&[("a", "landed", 0), ("b", "landed", 0)]);
    project.write("later", "");
    project.commit();
    project.orchestrate(&["merge"]).exits(0);
}

#[test]
fn an_expected_red_check_gets_no_worse_and_is_mended_only_by_its_red_tests() {
    let project = project(&[("add", "pass"), ("sub", "fail"), ("mul", "fail")]);
    project.acts(&[
        ("worker:half.1", "echo pass > t/sub; echo fail > t/add"),
        ("worker:half.2", "echo pass > t/add"),
        ("worker:rest.1", &format!("echo skip > t/mul; {}", declaring("- calc::mul: later"))),
        ("worker:rest.2", "echo pass > t/mul"),
    ]);
    let plan = json!({ "expectRed": [CHECK], "tasks": [worker("half"), after("rest", "half")] });

    project.run(&["--plan", &project.plan_file(plan), "--no-replan", "--verifiers", "planned"]).exits(0);

    assert_has(&project.prompt("worker:half", 2), &["these tests fail: `calc::add`"]);
    assert_has(&project.prompt("worker:rest", 2), &["no declaration excuses", "`calc::mul`"]);
}

#[test]
fn known_failures_are_accepted_on_request_and_all_else_is_held() {
    let project = project(&[("add", "pass"), ("sub", "fail"), ("mul", "fail")]);
    project.acts(&[
        ("worker:a.1", "echo pass > t/sub; echo fail > t/new"),
        ("worker:a.2", "echo pass > t/new"),
        ("worker:b.1", "echo fail > t/sub"),
        ("worker:b.2", "echo pass > t/sub; touch b"),
    ]);
    let tasks = json!([task("a", json!({ "checks": [CHECK] })), after("b", "a")]);
    project.run_tasks(tasks.clone(), &[]).exits(2).says("`calc::mul`, `calc::sub`").says("--known-failures");

    project.run_tasks(tasks, &["--known-failures"]).exits(0);

    assert_has(&project.prompt("worker:a", 1), &["apart from the tests that are red"]);
    assert_has(&project.prompt("worker:a", 2), &["these tests fail: `calc::new`)"]);
    assert_has(&project.prompt("worker:b", 2), &["these tests fail: `calc::sub`)"]);
    let report = project.read("report.md");
    assert_has(&report, &["**passed**", "**still red**: `calc::mul`", "**mended**: `calc::sub`"]);
    project.write("t/upstream", "fail");
    project.commit();
    project.orchestrate(&["merge"]).exits(0);
}

#[test]
fn a_red_base_says_so_where_nothing_was_installed() {
    let project = Project::new();
    let refusal = || project.run_tasks(json!([worker("a")]), &["--check", "exit 127"]).exits(2).stderr;
    assert_has(&refusal(), &["no `setup`", "`orchestrate init`"]);
    project.write("orchestrate.toml", "setup = 'true'\n");
    assert_lacks(&refusal(), &["no `setup`"]);
}

#[test]
fn a_red_check_that_names_no_test_is_no_known_failure() {
    let project = Project::new();

    let output = project.run_tasks(json!([worker("a")]), &["--check", "false", "--known-failures"]);

    output.exits(2).says("no known failure of a test explains that").says("test_reports");
}

#[test]
fn the_last_check_holds_the_tests_in_a_fresh_checkout() {
    let project = project(&[("add", "pass")]);
    project.write(".gitignore", "target\n");
    project
        .write("suite.sh", &format!("[ -e build ] || {{ mkdir -p target; touch target/built; }}\n{SUITE}"));
    project.write("t/generated", "built");
    project.write(
        "orchestrate.toml",
        &format!("checks = ['{CHECK}']\ntest_reports = ['*.xml']\ncheck_jobs = 1\n"),
    );
    project.commit();
    project.acts(&[("worker:b.1", "touch build")]);

    let output = project.run_tasks(json!([worker("a"), after("b", "a")]), &[UNVERIFIED]).exits(1);

    output.says("a fresh checkout of the result").says("now skipped: `calc::generated`");
}

#[test]
fn the_approval_screen_and_the_report_say_where_the_exit_code_decides() {
    let project = project(&[("add", "pass"), ("sub", "fail")]);
    project.acts(&[("planner.1", &publish(json!([worker("a")])))]);

    let screen = project.run(&["The goal", "--check", "true", "--known-failures"]).exits(3);

    screen.says("It names 2 tests").says("KNOWN FAILURES").says("It names no test, so its exit code decides");
    assert_has(&project.prompt("planner", 1), &["known failures"]);
    assert_has(&project.read("report.md"), &["`true`, which names no test, so its exit code decides"]);
}

#[test]
fn a_test_that_a_red_base_never_reached_cannot_be_dropped_in_silence() {
    let project = project(&[("load", "fail")]);
    project.write("test_new.py", "def test_mul(): pass\ndef test_div(): pass\ndef test_old(): pass\n");
    project.commit();
    let moves = "echo pass > t/load; rm test_new.py; echo 'def test_mul(): pass' > test_moved.py";
    let mends =
        format!("echo 'def test_div(): pass' >> test_moved.py; {}", declaring("- test_old: obsolete"));
    project.acts(&[("worker:a.1", moves), ("worker:a.2", &mends)]);
    let plan = json!({ "expectRed": [CHECK], "tasks": [worker("a")] });

    project.run(&["--plan", &project.plan_file(plan), "--no-replan", "--verifiers", "planned"]).exits(0);

    assert_has(
        &project.prompt("worker:a", 2),
        &["skipped: `test_new.py::test_div`, `test_new.py::test_old`;"],
    );
}

#[test]
fn known_failures_that_would_keep_a_later_command_from_running_are_refused() {
    let project = project(&[("sub", "fail")]);
    let run = |check: &str| project.run_tasks(json!([worker("a")]), &["--known-failures", "--check", check]);

    run(&format!("{CHECK} && sh lint.sh")).exits(2).says("give each command around `&&` a check of its own");
    run(&format!("cd . && {CHECK} '&&'")).exits(0);
}

#[test]
fn the_report_names_skipped_tests_and_calls_no_check_failed_for_a_task_that_did() {
    let project = project(&[("add", "pass"), ("sub", "fail"), ("database", "skip")]);
    project.acts(&[("worker:b.1", "exit 1")]);

    project.run_tasks(json!([worker("a"), once("b")]), &["--known-failures"]).exits(1);

    assert_has(&project.read("report.md"), &["**passed**: `sh suite.sh`", "**skipped**: `calc::database`"]);
    assert_has(&project.read("report.html"), &["calc::database"]);
}

#[test]
fn a_tasks_own_check_may_ask_for_a_new_test_that_fails() {
    let project = project(&[("add", "pass")]);
    project.write("orchestrate.toml", "checks = ['true']\ntest_reports = ['report.xml']\n");
    project.commit();
    project.script("echo fail > t/bug");
    let tasks = json!([task("a", json!({ "maxAttempts": 1, "checks": [format!("! {CHECK}")] }))]);

    project.run_tasks(tasks, &[UNVERIFIED]).exits(0);
}
