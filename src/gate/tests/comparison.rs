//! The rule for a check's tests, and the ids that a declaration names.

use crate::gate::{CheckRun, CheckRuns, Comparison, Leeway, MergeRuns, compare};
use crate::handoff::{Handoff, Removal};
use crate::job::TestOutcome;

/// An exit code, then tests: `+` passed, `-` failed, `~` skipped. `stop` and `chance` say that the runner gave up.
fn run(text: &str) -> CheckRun {
    let (code, tests) = text.split_once(' ').unwrap_or((text, ""));
    let mut run = CheckRun { passed: code == "0", ending: format!("exit {code}"), ..CheckRun::default() };
    for word in tests.split_whitespace() {
        let (mark, id) = word.split_at(1);
        let (suite, name) = id.split_once("::").unwrap_or(if id.contains('.') && !id.contains('[') {
            (id, "")
        } else {
            ("t.py", id)
        });
        match mark {
            "+" => run.set.add(suite, name, TestOutcome::Passed),
            "-" => run.set.add(suite, name, TestOutcome::Failed),
            "~" => run.set.add(suite, name, TestOutcome::Skipped),
            _ => {
                (run.set.stopped_early, run.set.is_unordered) =
                    (Some("add --no-fail-fast".into()), word == "chance")
            }
        }
    }
    run
}

fn removals(lines: &str) -> Vec<Removal> {
    Handoff::parse(&format!("## Removed tests\n{lines}")).removed_tests()
}

/// The runs of one tree have `|` between them.
fn judge(leeway: Leeway, trees: [&str; 3], declared: &str) -> Comparison {
    let [base, tip, candidate] = trees.map(|tree| tree.split_terminator(" | ").map(run).collect::<Vec<_>>());
    compare(CheckRuns { base: &base, tip: &tip, candidate: &candidate }, &removals(declared), leeway)
}

/// `expected` is `green`, `still red`, or words of the reason for red.
#[track_caller]
fn assert_judged(leeway: Leeway, [base, tip]: [&str; 2], cases: &[(&str, &str, &str)]) {
    for (candidate, declared, expected) in cases {
        let found = judge(leeway, [base, tip, candidate], declared);
        let holds = match &found {
            Comparison::Green => *expected == "green",
            Comparison::StillRed(_) => *expected == "still red",
            Comparison::Red { reason, .. } => reason.contains(expected),
        };
        assert!(holds, "{tip} → {candidate}, with {declared:?}: expected {expected}, found {found:?}");
    }
}

#[test]
fn a_test_that_passed_on_the_tip_must_pass() {
    let cases = [
        ("0 +a +b +new ~later", "", "green"),
        ("1 +a -b", "", "exit 1; these tests fail: `t.py::b`"),
        ("0 +a -b", "", "exit 0, but these tests fail: `t.py::b`"),
        ("0 +a ~b", "", "now skipped: `t.py::b`; bring them back"),
        ("0 +a +renamed", "", "are gone: `t.py::b`; bring them back"),
        ("0", "", "are gone: `t.py::a`, `t.py::b`"),
        ("1 +a +b", "", "exit 1"),
        ("1 +a -b | 0 +a +b", "", "green"),
        ("1 +a -b | 0 +a", "", "`t.py::b`"),
        ("", "", "has not run"),
    ];
    assert_judged(Leeway::None, ["", "0 +a +b ~c"], &cases);
}

#[test]
fn a_declaration_excuses_a_test_that_is_gone_or_skipped_and_never_one_that_fails() {
    let cases = [
        ("0 +a", "- t.py::b: dropped", "green"),
        ("0 +a ~b", "- t.py::b: needs a database", "green"),
        ("0", "- t.py::b: dropped", "are gone: `t.py::a`;"),
        ("0 +a -b", "- t.py::b: dropped", "these tests fail: `t.py::b`"),
        ("0 -t.py", "- t.py::*: dropped", "these tests fail: `t.py`"),
    ];
    assert_judged(Leeway::None, ["", "0 +a +b"], &cases);
}

#[test]
fn a_new_test_that_fails_is_refused_although_the_check_exits_with_0() {
    let cases = [
        ("0 +a -old -new", "", "these tests fail: `t.py::new`"),
        ("0 +a -old -new.py", "", "these tests fail: `new.py`"),
        ("0 +a -old", "", "green"),
        ("0 +a -retried +retried", "", "green"),
    ];
    for leeway in [Leeway::None, Leeway::KnownFailures] {
        assert_judged(leeway, ["0 +a -old"; 2], &cases);
    }
    assert_judged(Leeway::None, ["", ""], &[("0 -a", "", "green")]);
}

#[test]
fn a_red_test_that_is_to_be_mended_may_move_if_that_is_declared() {
    let moved = "- t.py::x: moved";
    let cases = [
        ("0 +a +new.py::x +old.py::x", moved, "green"),
        ("1 +a -new.py::x +old.py::x", moved, "still red"),
        ("0 +a +new.py::x +old.py::x", "", "skipped or gone: `t.py::x`"),
        ("0 +a +old.py::x", moved, "skipped or gone: `t.py::x`"),
        ("0 +a ~x +new.py::x +old.py::x", moved, "skipped or gone: `t.py::x`"),
    ];
    let base = "1 +a -x +old.py::x";
    assert_judged(Leeway::ExpectRed, [base; 2], &cases);
    let later = "0 +a +new.py::x +old.py::x";
    assert_judged(Leeway::ExpectRed, [base, later], &[(later, "", "green")]);
    let cases = [("0 +a +old.py::x", "- new.py::x: not needed", "skipped or gone: `t.py::x`")];
    assert_judged(Leeway::ExpectRed, [base, "1 +a -new.py::x +old.py::x"], &cases);
    let (namesakes, both) = ("1 -x -u.py::x", "- t.py::x: moved\n- u.py::x: moved");
    let cases = [("0 +new.py::x +other.py::x", both, "green"), ("0 +new.py::x", both, "skipped or gone")];
    assert_judged(Leeway::ExpectRed, [namesakes; 2], &cases);
}

#[test]
fn tests_that_share_an_id_are_counted() {
    assert_judged(Leeway::None, ["", "0 +a +a"], &[("0 +a +a", "", "green"), ("0 +a", "", "gone")]);
    assert_judged(Leeway::None, ["", "0 +a"], &[("0 -a +a", "", "green")]);
    assert_judged(
        Leeway::KnownFailures,
        ["1 +a -a"; 2],
        &[("1 -a +a", "", "green"), ("1 -a -a", "", "fail")],
    );
}

#[test]
fn a_file_that_is_one_test_may_gain_named_ones() {
    assert_judged(
        Leeway::None,
        ["", "0 +a.js"],
        &[("0 +a.js::x", "", "green"), ("0 +b.js", "", "gone: `a.js`")],
    );
}

#[test]
fn with_no_ids_the_exit_code_decides() {
    assert_judged(Leeway::None, ["0"; 2], &[("0", "", "green"), ("2", "", "exit 2")]);
    assert_judged(Leeway::ExpectRed, ["1"; 2], &[("0", "", "green"), ("2", "", "still red")]);
    assert_judged(Leeway::KnownFailures, ["1"; 2], &[("0", "", "green"), ("1", "", "no known failure")]);
}

#[test]
fn ids_that_differ_between_two_runs_of_one_tree_blame_nobody() {
    let cases = [
        ("0 +a +r[0.5] | 0 +a +r[0.7]", "", "green"),
        ("0 +r[0.5] | 0 +r[0.7]", "", "are gone: `t.py::a`;"),
        ("0 +a | 0 +a", "", "are gone: `t.py::r[0.1]`"),
        ("0 +a +r[2] | 0 +a +r[2]", "", "are gone: `t.py::r[0.1]`"),
    ];
    assert_judged(Leeway::None, ["", "0 +a +r[0.1]"], &cases);
    assert_judged(
        Leeway::None,
        ["", "0 +a +xq | 0 +a +zk"],
        &[("0 +a +pw", "", "green"), ("0 +pw", "", "::a`")],
    );
    assert_judged(Leeway::KnownFailures, ["1 -r[1] | 1 -r[2]"; 2], &[("1 -r[3]", "", "green")]);
    assert_judged(Leeway::ExpectRed, ["1 -r[1]"; 2], &[("0 +r[2] | 0 +r[3]", "", "green")]);
}

#[test]
fn the_tip_is_run_again_only_where_that_could_clear_the_candidate() {
    let doubts = |leeway, trees| matches!(judge(leeway, trees, ""), Comparison::Red { doubts_tip: true, .. });
    assert!(doubts(Leeway::None, ["", "0 +xq", "0 +zk | 0 +pw"]));
    assert!(doubts(Leeway::KnownFailures, ["1 -a", "0 +a", "1 -a"]));
    assert!(!doubts(Leeway::None, ["", "0 +a | 0 +a", "0"]));
    assert!(!doubts(Leeway::None, ["", "0 +a", "1 -a"]));
}

#[test]
fn a_run_from_nothing_outweighs_a_warm_one() {
    let candidate = &[run("0 +a"), CheckRun { is_fresh: true, ..run("0 ~a") }];
    let found = compare(CheckRuns { base: &[], tip: &[run("0 +a")], candidate }, &[], Leeway::None);
    assert!(found.fault(true).is_some_and(|reason| reason.contains("now skipped")), "{found:?}");
}

#[test]
fn a_flaky_run_of_the_tip_lets_no_test_go() {
    assert_judged(Leeway::None, ["", "1 -a stop | 0 +a +b"], &[("0 +a", "", "are gone: `t.py::b`")]);
}

#[test]
fn a_check_that_is_expected_red_is_mended_only_when_its_red_tests_pass() {
    let cases = [
        ("0 +a +x +y", "", "green"),
        ("1 +a +x -y", "", "still red"),
        ("1 +a -x -y -first", "", "still red"),
        ("1 +a +x +y", "", "still red"),
        ("0 +a +x -y", "", "still red"),
        ("0 ~a ~x ~y", "", "skipped or gone: `t.py::x`, `t.py::y`"),
        ("0 +a +x", "- t.py::y: too hard", "no declaration excuses that they are skipped or gone: `t.py::y`"),
        ("1 -a +x -y", "", "these tests fail: `t.py::a`"),
        ("1 -x -y", "", "are gone: `t.py::a`"),
        ("1 -x -y", "- a: dropped", "still red"),
        ("2", "", "no longer reached: `t.py::a`"),
    ];
    assert_judged(Leeway::ExpectRed, ["1 +a -x -y"; 2], &cases);
    let cases = [("0 +x +b", "- added: renamed", "green"), ("0 +x", "", "skipped or gone: `t.py::added`")];
    assert_judged(Leeway::ExpectRed, ["1 -x", "1 -x -added"], &cases);
}

#[test]
fn a_collection_error_is_mended_when_the_files_tests_pass() {
    let cases = [
        ("0 +a +new.py::x +new.py::y ~b", "", "green"),
        ("0 +a +new.py::x ~new.py::y", "", "must be made to pass: `new.py::y`; bring them back"),
        ("1 +a -new.py::x ~new.py::y", "", "must be made to pass: `new.py::y`"),
        ("0 +a +new.py::x ~new.py::y", "- new.py::y: needs Windows", "green"),
        ("1 +a +new.py::x -new.py::y", "", "still red"),
        ("2 -new.py stop", "", "still red"),
        ("0 +a", "", "skipped or gone: `new.py`"),
        ("0 +a ~new.py::x", "", "skipped or gone: `new.py`"),
    ];
    assert_judged(Leeway::ExpectRed, ["2 -new.py stop"; 2], &cases);
    let cases = [("0 +ex.com/sub::A +ex.com::B", "", "green"), ("0 +ex.com/sub::A", "", "gone: `ex.com`")];
    assert_judged(Leeway::ExpectRed, ["1 -ex.com +ex.com/sub::A"; 2], &cases);
}

#[test]
fn a_red_test_that_the_runner_never_reached_is_still_to_be_mended() {
    assert_judged(Leeway::ExpectRed, ["1 -y stop"; 2], &[("1 -x stop", "", "still red")]);
    assert_judged(
        Leeway::ExpectRed,
        ["1 -y stop", "1 -x stop"],
        &[("0 +x", "", "still red"), ("0 +x +y", "", "green")],
    );
    assert_judged(
        Leeway::ExpectRed,
        ["1 +a -y chance"; 2],
        &[("1 +b -y chance", "", "still red"), ("1 -a chance", "", "fail")],
    );
}

#[test]
fn known_failures_are_accepted_and_all_else_is_held() {
    let cases = [
        ("1 +a -x -y", "", "green"),
        ("1 +a +x -y +new", "", "green"),
        ("0 +a +x", "", "green"),
        ("1 -a -x -y", "", "these tests fail: `t.py::a`"),
        ("1 +a -x -y -new", "", "these tests fail: `t.py::new`"),
        ("1 -x -y", "", "exit 1, from its known failures; these tests passed before and are gone: `t.py::a`"),
        ("1 +a +x +y", "", "no known failure of a test explains that"),
        ("139 +a -x -y", "", "exit 139; no known failure"),
        ("1 +a -x stop", "", "never runs: add --no-fail-fast"),
    ];
    assert_judged(Leeway::KnownFailures, ["1 +a -x -y"; 2], &cases);
    assert_judged(
        Leeway::KnownFailures,
        ["1 -x -y", "1 +x -y"],
        &[("1 -x -y", "", "these tests fail: `t.py::x`")],
    );
    assert_judged(Leeway::KnownFailures, ["1 -old.py"; 2], &[("1 +old.py::a -old.py::b", "", "green")]);
}

#[test]
fn a_known_failure_that_is_declared_may_move() {
    let cases = [
        ("1 +a -new.py::x", "- t.py::x: moved", "green"),
        ("1 +a -new.py::x", "", "fail: `new.py::x`"),
        ("1 +a -new.py::y", "- t.py::x: moved", "fail: `new.py::y`"),
        ("1 +a -x -new.py::x", "- t.py::x: moved", "fail: `new.py::x`"),
        ("1 +a -new.py::x -other.py::x", "- t.py::x: moved", "fail: `other.py::x`"),
    ];
    assert_judged(Leeway::KnownFailures, ["1 +a -x"; 2], &cases);
}

#[test]
fn a_full_id_is_not_short_for_another() {
    let cases = [
        ("0", "- t.py::a: dropped", "are gone: `api/t.py::a`;"),
        ("0", "- t.py::*: dropped", "are gone: `api/t.py::a`;"),
        ("0", "- a: dropped", "green"),
    ];
    assert_judged(Leeway::None, ["", "0 +a +api/t.py::a"], &cases);
}

#[test]
fn random_parameters_excuse_no_other_test_with_a_digit_in_its_name() {
    let cases = [("0 +uuid4[b] | 0 +uuid4[c]", "", "are gone: `t.py::sha256`;")];
    assert_judged(Leeway::None, ["", "0 +uuid4[a] +sha256"], &cases);
    let cases = [("0 +Uuid4/2 | 0 +Uuid4/3", "", "are gone: `t.py::Sha256`;")];
    assert_judged(Leeway::None, ["", "0 +Uuid4/1 +Sha256"], &cases);
}

#[test]
fn a_long_refusal_still_names_every_file() {
    let tip = format!("0 {} +z.py::last", (0..100).map(|n| format!("+a.py::t{n} ")).collect::<String>());
    assert_judged(Leeway::None, ["", &tip], &[("0", "", "and 41 more among `a.py::*`, `z.py::*`")]);
}

#[test]
fn a_refusal_names_the_tests_that_are_lost_apart_from_those_that_may_have_moved() {
    let moved = "are gone, though new ones have their names: `x.py::a`, `x.py::b`; bring them back";
    let cases = [
        ("0 +y.py::a +y.py::b +z.py::c", "", "are gone: `x.py::c`, `z.py::a`;"),
        ("0 +y.py::a +y.py::b +z.py::c", "", moved),
        ("0 +y.py::a +y.py::b +z.py::c", "- x.py::c: dropped\n- z.py::a: dropped", moved),
    ];
    assert_judged(Leeway::None, ["", "0 +x.py::a +x.py::b +x.py::c +z.py::a +z.py::c"], &cases);
}

#[test]
fn an_id_with_a_backtick_is_declared_as_the_refusal_quotes_it() {
    let cases = [("0", "", "are gone: `` t.py::a`b ``;"), ("0", "- `` t.py::a`b ``: dropped", "green")];
    assert_judged(Leeway::None, ["", "0 +a`b"], &cases);
}

#[test]
fn an_id_is_declared_as_its_runner_prints_it() {
    let covers = |suite: &str, name: &str, id: &str| {
        let mut tip = run("0");
        tip.set.add(suite, name, TestOutcome::Passed);
        let runs = CheckRuns { base: &[], tip: &[tip], candidate: &[run("0")] };
        compare(runs, &removals(&format!("- {id}: why: it went")), Leeway::None) == Comparison::Green
    };
    for (suite, name, named, others) in [
        (
            "tests/test_calc.py",
            "TestSub::test_sub[1-2]",
            "tests/test_calc.py::TestSub::test_sub[1-2];test_calc.py::TestSub::test_sub;`test_sub`;test_calc.py*;\
             tests/test_calc.py::*;**`tests/*`**;test_calc.py::TestSub::*;tests.test_calc.TestSub::test_sub",
            "*;::*;test_*;test_calc.py::TestSub::test_s*;tests;test_calc.py;other.py::*;test_sub[1-3];test_su",
        ),
        (
            "calc",
            "parser::tests::adds",
            "parser::tests::adds;calc parser::tests::adds;parser::*;src/parser.rs::*",
            "lexer::*",
        ),
        ("my_api", "works", "works;tests/my-api.rs::*;my-api::works", "tests/other.rs::works"),
        ("calc", "src/lib.rs - add", "src/lib.rs - add;`calc::src/lib.rs - add`", "src/lib.rs - sub"),
        (
            "ex.com/m/calc",
            "TestSub/by_zero",
            "TestSub;TestSub/by_zero;calc.TestSub;ex.com/m/calc::*",
            "TestSu;TestSub/other",
        ),
        (
            "a.test.js",
            "calc::parses: `x`",
            "a.test.js > calc > parses: `x`;calc › parses: `x`;calc parses: `x`;`` parses: `x` ``;\"parses: `x`\"",
            "calc;parses: `y`",
        ),
    ] {
        named.split(';').for_each(|id| assert!(covers(suite, name, id), "{id}"));
        others.split(';').for_each(|id| assert!(!covers(suite, name, id), "{id}"));
    }
}

#[test]
fn a_merge_follows_tests_that_either_side_has_moved() {
    let cases = [
        // The base, the result, the branch and the merged commit.
        (["0 +x::a", "0 +x::a +x::new", "0 +y::a", "0 +y::a +y::new"], "", "green"),
        (["0 +x::a", "0 +x::a +x::new", "0 +y::a", "0 +y::a ~y::new"], "", "now skipped: `y::new`"),
        (["0 +x::a", "0 +x::a +x::new", "0 +y::a +y::new", "0 +y::a +y::new"], "", "are gone: `x::new`"),
        (
            ["0 +c::m::a", "0 +c::n::a", "0 +c::m::a +c::m::b", "0 +c::n::a +c::n::b"],
            "- m::a: moved",
            "green",
        ),
        (["0 +c::m::a", "0 +c::n::a", "0 +d::m::a", "0 +d::n::a"], "- c::m::a: moved", "green"),
        (["0 +x::a +x::b", "0 +x::a", "0 +y::a +y::b", "0 +y::a"], "- x::b: dropped", "green"),
        (["0 +x::a +x::b", "0 +x::a ~x::b", "0 +y::a +y::b", "0 +y::a ~y::b"], "- x::b: slow", "green"),
        (["0 +x::a +x::b", "0 +x::a", "0 +y::a +y::b", "0 +z::c"], "- x::b: dropped", "are gone: `y::a`;"),
        (["0 +x::b", "0 +z::c", "0 +x::b +y::b", "0 +z::c"], "- x::b: dropped", "are gone: `y::b`"),
        (["0 +x::a +x::b", "0 +y::a +y::b", "0 +x::a", "0 +y::a"], "- x::*: moved", "green"),
        (["0 +x::a", "0 +y::a", "0 +x::b", "0 +y::b"], "- x::a: moved", "green"),
        (["0 +x::a", "0 +y::a", "0 +x::a", "0 +z::c"], "- x::a: moved", "are gone: `y::a`"),
        (["1 +a -b", "0 +a +b", "0 +a", "0 +a"], "", "green"),
        (["1 -x::a", "0 +x::a", "1 -y::a", "1 -y::a"], "", "these tests fail: `y::a`"),
        (["0 +a", "0 +a +b", "0 +a[1] +a[2]", "0 +a[1] +a[2] +b[1] +b[2]"], "", "green"),
        (["0 +p::a", "0 +p::a +p::t +q::t", "0 +r::a", "0 +r::a +r::t"], "", "are gone"),
    ];
    for (trees, declared, expected) in cases {
        let ([base, result, branch, merged], removals) = (&trees.map(|tree| [run(tree)]), removals(declared));
        let tip = &MergeRuns { base, result, branch, merged }.expected(&removals);
        let found =
            compare(CheckRuns { base: tip, tip, candidate: merged }, &removals, Leeway::KnownFailures);
        assert!(found.fault(false).unwrap_or("green").contains(expected), "{trees:?}: {found:?}");
    }
}
