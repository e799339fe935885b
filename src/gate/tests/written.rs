//! Tests that are known only from their source.

use crate::gate::written::written;
use crate::gate::{CheckRun, CheckRuns, Comparison, hold_unreached};
use crate::handoff::Handoff;
use crate::job::TestOutcome;

#[test]
fn the_tests_that_would_run_are_found_in_each_language() {
    let python = "def test_a(): pass\r\n@pytest.mark.skip\r\ndef test_off(): pass\n@pytest.fixture\ndef test_db(): pass
class TestX:\n    @pytest.mark.slow\n    async def test_b(self): pass";
    let rust = "#[test] fn a() {} #[inline] fn helper() {}\n#[cfg(test)]\nfn only() {}\n#[test]\n#[ignore]\nfn off() {}
#[tokio::test(flavor = \"multi_thread\")]\n#[should_panic]\nasync fn b() {}";
    let sources = [
        ("tests/test_x.py", python, "test_a test_b"),
        ("app.py", python, ""),
        ("src/lib.rs", rust, "a b"),
        ("x_test.go", "func TestA(t *testing.T) {}\nfunc TestMain(m *testing.M) {}", "TestA"),
        (
            "x.test.ts",
            "it('a', f); it.skip('off', f); /x/.test('no', 1); test(`${n}`, f)\ntest(\"b\", f)",
            "a b",
        ),
        (
            "XTest.java",
            "@Test\n public void a() {}\n@Disabled(\"x\") @Test void off() {} void helper() {}",
            "a",
        ),
    ];
    for (path, source, expected) in sources {
        let names = Vec::from_iter(written(path, source).into_iter().map(|test| test.name));
        assert_eq!(names.join(" "), expected, "{path}");
    }
}

#[test]
fn a_dropped_test_is_refused_unless_it_is_declared_or_was_reached() {
    let is_refused = |(path, source), seen: (&str, &str), declared: &str| {
        let mut tip = CheckRun::default();
        tip.set.add(seen.0, seen.1, TestOutcome::Passed);
        let removals = Handoff::parse(&format!("## Removed tests\n- {declared}: dropped")).removed_tests();
        let runs = CheckRuns { base: &[], tip: &[tip], candidate: &[] };
        hold_unreached(Comparison::Green, runs, &written(path, source), &removals) != Comparison::Green
    };
    let (rust, python) = (("src/parser.rs", "#[test] fn adds() {}"), ("test_b.py", "def test_x(): pass"));

    assert!(is_refused(rust, ("calc", "adds_more"), "calc::lexer::tests::*"));
    assert!(is_refused(python, ("test_a.py", "test_x"), "other"));
    assert!(!is_refused(python, ("test_b.py", "TestB::test_x[1]"), "other"));
    assert!(!is_refused(rust, ("calc", "parser::tests::adds"), "other"));
    for declared in ["src/parser.rs::adds", "calc::parser::tests::adds", "parser::tests::*"] {
        assert!(!is_refused(rust, ("", ""), declared), "{declared}");
    }
}
