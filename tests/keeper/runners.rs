//! Each real test runner gives its tests' ids, and prints and exits as it does without us.
//!
//! Jest and Vitest are taken from the `node_modules` that `ORCHESTRATE_TEST_RUNNERS` names.

use std::process::Command;

use orchestrate::disk;
use orchestrate::job::{TestOutcome, TestSet, Work};
use regex::Regex;

use crate::rig::{Job, Rig, read};

/// The home directory stays the test's own. Only what finds toolchains is taken from outside.
fn project(mut rig: Rig, files: &[(&str, &str)]) -> Rig {
    rig.set("RUSTUP_HOME", std::env::home_dir().unwrap().join(".rustup").display());
    rig.env.extend(
        std::env::vars().filter(|(name, _)| name.starts_with("PYENV_") || name.starts_with("RUSTUP_")),
    );
    rig.set("npm_config_update_notifier", "false");
    rig.workspace.setup = Some(String::new());
    rig.commit(files);
    rig
}

fn node_project(files: &[(&str, &str)]) -> Rig {
    let mut rig = project(Rig::sandboxed(), files);
    let modules = std::env::var("ORCHESTRATE_TEST_RUNNERS").expect("ORCHESTRATE_TEST_RUNNERS is set");
    let link = format!("mkdir -p node_modules && ln -sf {modules}/* {modules}/.bin node_modules");
    rig.run("sh", &["-c", &link]);
    rig.workspace.setup = Some(link);
    rig
}

/// Sorted, as `+passed -failed ~skipped`, with any remedy for an early stop.
fn tests(job: &Job, index: usize) -> String {
    let set: TestSet = disk::read_json(&job.dir.check_tests(index)).unwrap_or_default();
    let mark = |outcome| match outcome {
        TestOutcome::Passed => '+',
        TestOutcome::Failed => '-',
        TestOutcome::Skipped => '~',
    };
    let mut marked: Vec<_> =
        set.tests.iter().map(|(id, outcome)| format!("{}{id}", mark(*outcome))).collect();
    marked.sort();
    marked.extend(set.stopped_early.map(|remedy| format!("({remedy})")));
    marked.join(" ")
}

#[track_caller]
fn assert_recorded(rig: &Rig, cases: &[(&str, &str)]) {
    let job = rig.checks(&Vec::from_iter(cases.iter().map(|(command, _)| *command)));
    job.verdicts();
    for (index, (command, expected)) in cases.iter().enumerate() {
        assert_eq!(tests(&job, index), *expected, "{command}\n{}", read(&job.dir.check_output(index)));
    }
}

/// With known failures, what follows a red runner still runs, and the check fails all the same.
#[track_caller]
fn assert_held_back(rig: &Rig, red: &str, code: u8) {
    let mut job = rig.checks(&[&format!("sh -c '{red} && echo went on'"), &format!("{red} && exit 7")]);
    let Work::Checks(spec) = &mut job.spec.work else { unreachable!() };
    spec.known_failures = true;
    let endings = Vec::from_iter(job.verdicts().into_iter().map(|it| (it.passed, it.ending)));
    assert_eq!(endings, [(false, format!("exit {code}")), (false, "exit 7".into())]);
    assert!(read(&job.dir.check_output(0)).contains("went on\n"));
    let set = |index| disk::read_json::<TestSet>(&job.dir.check_tests(index)).unwrap();
    assert_eq!([set(0).fails_otherwise, set(1).fails_otherwise], [false, true]);
}

/// Known failures do not excuse what else makes the same runner fail.
#[track_caller]
fn assert_fails_otherwise(rig: &Rig, command: &str) {
    let mut job = rig.checks(&[command]);
    let Work::Checks(spec) = &mut job.spec.work else { unreachable!() };
    spec.known_failures = true;
    assert!(!job.verdicts()[0].passed);
    let set: TestSet = disk::read_json(&job.dir.check_tests(0)).unwrap();
    assert!(set.fails_otherwise, "{}", read(&job.dir.check_output(0)));
}

/// Compares the exit code and the lines of both streams, apart from numbers, paths and stack frames.
#[track_caller]
fn assert_undisturbed(rig: &Rig, commands: &[&str]) {
    let varying = Regex::new(
        r"(?m)^ +at .*\n|\S*/(repo|check-0)\b|0x\w+|Duration.*| \(\d+ ms\)|run ID \S+|\(cached\)|[\d.]+ ?m?s?|-[0-9a-f]{16}",
    )
    .unwrap();
    let steady = |text: &str| {
        let mut lines: Vec<_> = varying.replace_all(text, "").lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let job = rig.checks(commands);
    for (index, (command, verdict)) in commands.iter().zip(job.verdicts()).enumerate() {
        let mut shell = Command::new("sh");
        let plain = shell.args(["-c", command]).current_dir(&rig.repo).env_clear().envs(rig.env.clone());
        let plain = plain.output().unwrap();
        let (out, err) = (String::from_utf8(plain.stdout).unwrap(), String::from_utf8(plain.stderr).unwrap());
        assert!(verdict.tests > 0, "{command}");
        assert_eq!(verdict.ending, format!("exit {}", plain.status.code().unwrap()), "{command}");
        assert_eq!(steady(&read(&job.dir.check_stdout(index))), steady(&out), "{command}");
        let letters = |text: &str| steady(text).concat().len();
        assert_eq!(
            letters(&read(&job.dir.check_output(index))),
            letters(&out) + letters(&err),
            "{command}: {err}"
        );
    }
}

#[test]
fn only_a_report_that_the_command_wrote_is_read() {
    let report = |name: &str| {
        format!(
            "\u{feff}<testsuites><testsuite name='all'><testcase classname='a.B' name='{name}'/><testsuite name='in'>\
             <testcase name='bad &amp; red'><error/></testcase><testcase name='off'><skipped/></testcase>\
             </testsuite></testsuite></testsuites>"
        )
    };
    let rig = project(Rig::new(), &[("out/old.xml", &report("committed")), ("source", &report("new"))]);
    let commands =
        ["cp source out/new.xml", "ln -s ../source out/link.xml", "echo '<testsuite><' > out/new.xml"];
    let mut job = rig.checks(&commands);
    let Work::Checks(spec) = &mut job.spec.work else { unreachable!() };
    spec.test_reports.push("out/*.xml".into());

    assert_eq!(Vec::from_iter(job.verdicts().iter().map(|verdict| verdict.tests)), [3, 0, 0]);
    assert_eq!(tests(&job, 0), "+a.B::new -in::bad & red ~in::off");
    assert!(read(&job.dir.check_output(2)).contains("out/new.xml is not JUnit XML"));
}

#[test]
fn a_wrapper_stands_only_for_a_tool_that_is_there_and_never_calls_itself() {
    let rig = Rig::new();
    // As a version manager's shim does, it looks for the real tool on the rest of PATH.
    rig.program("go", r#"PATH=$(echo "$PATH" | sed "s|$RIG/bin:|$RIG/real:|") exec go "$@""#);
    rig.write("real/go", "#!/bin/sh\necho \"$@\"; exit 7\n");
    rig.run("chmod", &["+x", "../real/go"]);
    let mut job = rig.checks(&["go env 'a b' -- -x", "command -v python pytest node cargo"]);
    job.env.push(("PATH".into(), format!("{}/bin:/usr/bin:/bin", rig.root.display())));

    assert_eq!(job.verdicts()[0].ending, "exit 7");
    assert_eq!(read(&job.dir.check_output(0)), "env a b -- -x\n");
    let has_python = ["/usr/bin/python", "/bin/python"].iter().any(|path| std::fs::exists(path).unwrap());
    assert_eq!(read(&job.dir.check_output(1)).contains("/python\n"), has_python);
}

#[test]
fn cargo_test() {
    let library = "/// ```\n/// assert!(true);\n/// ```\npub fn add() {}\n#[cfg(test)] mod tests {
        #[test] fn adds() { std::process::Command::new(\"sleep\").arg(\"600\").spawn().unwrap(); }
        #[test] #[ignore = \"slow\"] fn later() {}
        #[test] #[should_panic] fn panics() { panic!() } }";
    let files = [
        (
            "Cargo.toml",
            "[package]\nname = 'calc'\nedition = '2021'\n[[test]]\nname = 'own'\nharness = false\n",
        ),
        ("src/lib.rs", library),
        (
            "tests/my-api.rs",
            "#[test] fn a() {} #[test] fn bad() { println!(\"loud\"); panic!() } #[test] fn c() {}",
        ),
        ("tests/own.rs", "fn main() {}"),
    ];
    let rig = project(Rig::new(), &files);
    let all = "+calc::src/lib.rs - add +calc::tests::adds +calc::tests::panics +my_api::a +my_api::c +own \
               -my_api::bad ~calc::tests::later";
    let api = "+my_api::a +my_api::c -my_api::bad";
    assert_recorded(
        &rig,
        &[
            ("cargo test --color always -- --color always", all),
            ("cargo -q t --test my-api >/dev/null 2>&1", api),
            ("sh -c 'cargo test -v --test my-api -- --nocapture --test-threads 1'", api),
            ("cargo test --test own && cargo test --test my-api c", "+my_api::c +own"),
            ("cargo test --test my-api -- --list", ""),
            (
                "echo '#[test] fn a() { std::process::abort() } #[test] fn b() {}' > tests/dies.rs
                 cargo test --test dies -- --test-threads 1",
                "-dies -dies::a (mend or skip the test that crashes `dies`)",
            ),
            ("sed -i.old '1s/$/no_run/' src/lib.rs; cargo test --doc", "+calc::src/lib.rs - add - compile"),
            (
                "echo 'use calc::sub;' > tests/new.rs; cargo test --no-fail-fast",
                "-new (mend the build first)",
            ),
        ],
    );
    assert_undisturbed(
        &rig,
        &[
            "cargo test -q --no-fail-fast --test my-api -- --test-threads 1",
            "cargo test --no-fail-fast --test my-api",
        ],
    );
    assert_held_back(&rig, "cargo test --test my-api", 101);
}

#[test]
#[ignore = "needs bubblewrap and cargo-nextest"]
fn nextest() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n"),
        ("src/lib.rs", "#[test] fn adds() {} #[test] fn bad() { panic!() } #[test] fn last() {}"),
        (
            ".config/nextest.toml",
            "[profile.ci]\nfail-fast = false\nstatus-level = 'fail'\njunit.path = 'own.xml'",
        ),
    ];
    let rig = project(Rig::sandboxed(), &files);
    assert_undisturbed(&rig, &["cargo nextest run -j1 --no-fail-fast"]);
    assert_recorded(
        &rig,
        &[
            ("cargo nextest run -j1", "+calc::adds +calc::last -calc::bad"),
            (
                "cargo nextest run -j1 --fail-fast",
                "+calc::adds -calc::bad (take out --fail-fast and --max-fail)",
            ),
            (
                "cargo nextest run -P ci; test -e target/nextest/ci/own.xml",
                "+calc::adds +calc::last -calc::bad",
            ),
            ("cargo nextest run adds && cargo nextest r last", "+calc::adds +calc::last"),
        ],
    );
}

#[test]
#[ignore = "needs bubblewrap, pytest, pytest-cov and make"]
fn pytest() {
    let tests = "import pytest, subprocess, sys
def test_add(): pass
def test_bad(): assert 0
@pytest.mark.xfail
def test_known(): assert 0
class TestPaths:
    @pytest.mark.parametrize('path', [__file__])
    def test_nests(self, path): assert subprocess.call([sys.executable, '-m', 'pytest', 'new']) == 2
";
    let files = [
        ("tests/test_a.py", tests),
        ("new/test_b.py", "import missing"),
        (
            "sub/test_c.py",
            "import unittest\nclass T(unittest.TestCase):\n def test_all(self):\n  for n in range(3):\n   \
             with self.subTest(n=n): assert n == 1",
        ),
        (
            "Makefile",
            "test:\n\tPYTHONPATH=src python3 -m pytest -q tests -k add\n\tcd tests && pytest -k add",
        ),
    ];
    let rig = project(Rig::sandboxed(), &files);
    let all = "+tests/test_a.py::TestPaths::test_nests[tests/test_a.py] +tests/test_a.py::test_add \
               -tests/test_a.py::test_bad ~tests/test_a.py::test_known";
    assert_recorded(
        &rig,
        &[
            ("PYTHONPATH=. pytest tests --junitxml=own.xml && test -e own.xml", all),
            ("make test", "+tests/test_a.py::test_add +tests/test_a.py::test_add"),
            ("pytest -x tests", all),
            ("pytest sub", "-sub/test_c.py::T::test_all -sub/test_c.py::T::test_all"),
            (
                "pytest --sw tests -k bad",
                "-tests/test_a.py::test_bad (take out what interrupts pytest, such as --stepwise)",
            ),
            ("pytest -k add", "+tests/test_a.py::test_add -new/test_b.py"),
        ],
    );
    assert_undisturbed(&rig, &["pytest tests"]);
    assert_held_back(&rig, "pytest tests -k bad", 1);
    assert_fails_otherwise(&rig, "pytest tests -k bad --cov=sub --cov-fail-under=100");

    // The environment borrows this machine's pytest.
    let mut rig = rig;
    let site = "python3 -c 'import os, pytest; print(os.path.dirname(pytest.__path__[0]))'";
    rig.workspace.setup = Some(format!(
        "site=$({site}) && python3 -m venv --without-pip .venv && cd .venv/lib/*/site-packages && echo $site > a.pth"
    ));
    assert_recorded(
        &rig,
        &[("PYTHONPATH=. .venv/bin/python -m pytest tests -k add", "+tests/test_a.py::test_add")],
    );
}

#[test]
#[ignore = "needs bubblewrap and Go"]
fn go_test() {
    let tests = r#"package a
        import ("fmt"; "testing")
        func TestAdd(t *testing.T) { fmt.Println("noise"); t.Log("unseen") }
        func TestBad(t *testing.T) {
            t.Log("first")
            t.Run("x y", func(t *testing.T) { t.Error("no\nmore") })
            t.Run("z", func(t *testing.T) { t.Skip("later") })
        }"#;
    let files = [
        ("go.mod", "module ex.com/m\ngo 1.20\n"),
        ("a/a_test.go", tests),
        ("b/b_test.go", "package b\nvar _ = missing"),
        ("c/c.go", "package c"),
    ];
    let mut rig = project(Rig::sandboxed(), &files);
    // Or else the standard library would be built twice.
    let cache = format!("{}/go-cache", env!("CARGO_TARGET_TMPDIR"));
    rig.confinement.writable.push(cache.clone());
    let go = |rest: &str| format!("GOCACHE={cache} go test -vet=off {rest}");
    let all = "+ex.com/m/a::TestAdd -ex.com/m/a::TestBad -ex.com/m/a::TestBad/x_y -ex.com/m/b ~ex.com/m/a::TestBad/z";
    assert_recorded(&rig, &[(&go("./..."), all), (&go("./..."), all), (&go("-json ./... | tail -1"), all)]);
    let crash = r#"mkdir d; echo 'package d; import "testing"
        func TestA(t *testing.T) { panic(1) }; func TestB(t *testing.T) {}' > d/d_test.go"#;
    let hidden = "-ex.com/m/d::TestA (mend or skip the test that crashes `ex.com/m/d`)";
    assert_recorded(&rig, &[(&format!("{crash}; {}", go("./d")), hidden)]);
    let commands =
        [go("./..."), go("./a -run Add"), go("-v ./a -run Add"), format!("cd a; {}", go("-run Add"))];
    assert_undisturbed(&rig, &commands.each_ref().map(String::as_str));
}

const SPEC: &str = "describe('calc', () => {
    it('adds: two', () => {});
    it('bad', () => { throw 'no' });
    it.skip('later', () => {});
});";
const SPEC_TESTS: &str =
    "+a.test.js::calc::adds: two -a.test.js::calc::bad -b.test.js ~a.test.js::calc::later";

#[test]
#[ignore = "needs bubblewrap and Node.js"]
fn node_test() {
    let files = [
        ("package.json", r#"{"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}}"#),
        ("a.test.js", &format!("const {{ describe, it }} = require('node:test'); {SPEC}")),
        ("b.test.js", "require('./missing')"),
        ("c.test.mjs", "import { execSync } from 'child_process'; execSync('node a.test.js || true')"),
    ];
    let rig = project(Rig::sandboxed(), &files);
    let all = SPEC_TESTS.replace(" -a", " +c.test.mjs -a");
    let twice = "node --test --test-reporter=dot c.test.mjs; node --test b.test.js";
    assert_recorded(&rig, &[("node --test", &all), ("npm test", &all), (twice, "+c.test.mjs -b.test.js")]);
    assert_undisturbed(&rig, &["node --test c.test.mjs"]);
    assert_held_back(&rig, "npm test", 1);
}

#[test]
#[ignore = "needs bubblewrap, Node.js and Jest"]
fn jest() {
    let package = r#"{"scripts": {"test": "NODE_OPTIONS=--experimental-vm-modules jest"}}"#;
    let rig = node_project(&[
        ("package.json", package),
        ("a.test.js", SPEC),
        ("b.test.js", "require('./missing')"),
    ]);
    let cases = [
        ("npm test", SPEC_TESTS),
        ("npx jest -w 2 --json", SPEC_TESTS),
        ("npx jest --bail", "(take out --bail)"),
    ];
    assert_recorded(&rig, &cases);
    assert_undisturbed(&rig, &["npx jest --no-cache a.test.js"]);
    assert_fails_otherwise(
        &rig,
        r#"echo 'f()' > f.js; npx jest --coverage --collectCoverageFrom f.js --coverageThreshold '{"global": {"lines": 90}}'"#,
    );
    assert_held_back(&rig, "npm test", 1);
}

#[test]
#[ignore = "needs bubblewrap, Node.js and Vitest"]
fn vitest() {
    let package = r#"{"scripts": {"test": "vitest run --globals"}}"#;
    let rig =
        node_project(&[("package.json", package), ("a.test.js", SPEC), ("b.test.js", "import './missing'")]);
    assert_recorded(
        &rig,
        &[("npm test", SPEC_TESTS), ("npm test -- --reporter=junit --pool=threads", SPEC_TESTS)],
    );
    assert_undisturbed(&rig, &["npm test -- a.test.js -t adds"]);
    assert_fails_otherwise(
        &rig,
        "echo 'f()' > f.js; npm test -- --coverage --coverage.reportOnFailure --coverage.include f.js --coverage.thresholds.lines 90",
    );
    assert_held_back(&rig, "npm test", 1);
}
