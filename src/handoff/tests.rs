//! Tests of the handoff reader.

use super::{Claim, Handoff, Relation, Status, Verdict, failure, fence};

fn status(text: &str) -> Result<Status, String> {
    Handoff::parse(text).status()
}

#[test]
fn ordinary_ways_to_say_success() {
    for text in [
        "\u{feff}## STATUS\r\n\r\n**Success**\r\n\r\n",
        "Status: success",
        "# Handoff\n**Status:** `success`\n## Notes\nblocked on nothing",
        "- **Status**: success",
        "## Status: success\nAll good.",
        "### 1. Status ###\n- success - all done",
        "# Status\n✅ Success. Added a partial index.\n## What I did\nx",
        "Status\n------\nsuccess\n---\n",
        "## Status\n```\nsuccess\n```\n",
        "## Status\nStatus: success (3 tests added)",
        "## Status\n- [x] success\n- [ ] partial",
        "    ## Status\n    success",
        "```markdown\n## Status\nsuccess\n## Notes\n```sh\nls\n```\n## Verification\nran it\n```",
        "## Status\nsuccess\n## Notes\n<details>\n```\n## Status\nblocked\n```\nStatus: 200 OK",
        "## Status\nsuccess\n## Status of the migration\nblocked",
    ] {
        assert_eq!(status(text), Ok(Status::Success), "{text}");
    }
    assert_eq!(status("## Status\nBlocked on a key"), Ok(Status::Blocked));
    assert_eq!(status("## Status\npartial success"), Ok(Status::Partial));
}

#[test]
fn an_unclear_status_is_refused_with_what_to_write() {
    let lines = [
        "",
        "not success",
        "success or partial",
        "success | partial | blocked",
        "`success`, `partial` or `blocked`",
        "- success\n- partial\n- blocked",
        "success/partial",
        "success (partial)",
        "success?",
        "success-ish",
        "success, but the tests fail",
        "success criteria not met",
        "unsuccessful",
        "~~success~~",
        "- [ ] success",
        "❌ success",
        "success\n## Status\nblocked",
        "success\n## Notes\nStatus: partial",
    ];
    let whole = [
        "success",
        "Example:\n```\n## Status\nsuccess\n```",
        "```\n## Status\nsuccess\n```\n## Status\nunsure\n```\nlog\n```",
    ];
    for text in lines.map(|line| format!("## Status\n{line}")).iter().map(String::as_str).chain(whole) {
        assert!(status(text).is_err_and(|advice| advice.contains("`## Status`")), "{text}");
    }
}

#[test]
fn verdicts_in_both_forms() {
    for (text, verdict) in [
        ("## Verification\n`live-ui-verified`", Some(Verdict::LiveUiVerified)),
        ("Verification: Unit test verified - 12 tests", Some(Verdict::UnitTestVerified)),
        ("## Verification\nverifier-failed because it crashes", Some(Verdict::VerifierFailed)),
        ("## Verdict\nPASS\n## Verification\nI ran it.", Some(Verdict::TypeCheckOnly)),
        ("## Verdict: fail", Some(Verdict::VerifierFailed)),
        ("## Verdict\ninconclusive", Some(Verdict::VerifierBlocked)),
        ("## Verdict\npass\n## Verification\nverifier-failed", None),
        ("## Verdict\npass\n## Verification\nnot unit-test-verified", None),
        ("## Verification\nlive-ui-verified | unit-test-verified", None),
        ("## Status\nsuccess", None),
    ] {
        assert_eq!(Handoff::parse(text).verdict().ok(), verdict, "{text}");
    }
    assert_eq!(serde_json::to_value(Verdict::LiveUiVerified).unwrap(), Verdict::LiveUiVerified.to_string());
}

#[test]
fn a_pass_beside_a_failed_finding_is_unclear() {
    let (pass, fail) = (Some(true), Some(false));
    for (findings, marks) in [
        ("- PASS: a\n- **FAIL**: b\n  it printed 3", vec![pass, fail]),
        ("1. a: PASS\n2. b — FAIL (it printed 3)", vec![pass, fail]),
        ("PASS a\nFAIL b", vec![pass, fail]),
        ("| Criterion | Result | Why |\n|---|---|---|\n| a | pass | x |\n| b | Fail | y |", vec![pass, fail]),
        ("Per criterion:\n- [x] a: ran it (met)\n- [ ] b: ran it (not met)", vec![pass, fail]),
        ("### a\nPASS\n- ran it\n### b\nResult: FAIL", vec![pass, fail]),
        ("- ✅ a\n- ❌ b", vec![pass, fail]),
        ("- PASS: bad input prints FAIL\n  ```\n  FAIL: x\n  ```\n  - before the fix: FAIL", vec![pass]),
        ("- it does not fail\n- 12 passed, 0 failed\n- Failed: 0", vec![None, None, None]),
    ] {
        let handoff =
            Handoff::parse(&format!("## Verification\nunit-test-verified\n## Findings\n{findings}"));
        assert_eq!(
            Vec::from_iter(handoff.findings().iter().map(|finding| finding.passed)),
            marks,
            "{findings}"
        );
        assert_eq!(handoff.verdict().is_err(), marks.contains(&fail), "{findings}");
    }
}

#[test]
fn sections_and_the_summary() {
    let handoff = Handoff::parse(
        "# What I did\nAdded é.\n### Détails\nMore.\n## Notes, concerns\nNone.\n## No change\n\n",
    );
    assert_eq!(handoff.summary(), "Added é.\n### Détails\nMore.");
    assert_eq!(handoff.section("DÉTAILS"), Some("More."));
    assert_eq!(handoff.section("Notes"), Some("None."));
    assert_eq!(handoff.section("No change"), None);
    assert_eq!(Handoff::parse("## Status\nsuccess\nAdded it.").summary(), "Added it.");
    assert_eq!(Handoff::parse("## Status\nsuccess").summary(), "");
}

#[test]
fn claims() {
    use Relation::{Above, AtLeast, AtMost, Below, Equal};
    for (line, expected) in [
        ("LOC(a_b.rs): 412 → 354", Some((Equal, 354.0))),
        ("- `loc(a_b.rs): 2.41 MB -> 2.39MB` (was > 3)", Some((Equal, 2.39))),
        ("**LOC(a_b.rs)**: 1,234,567.5 lines", Some((Equal, 1_234_567.5))),
        ("LOC(a_b.rs): 1 234", Some((Equal, 1234.0))),
        ("LOC(a_b.rs): 0,125", Some((Equal, 0.125))),
        ("LOC(a_b.rs): n/a → -3, target < 5", Some((Equal, -3.0))),
        ("| LOC(a_b.rs) | 12 | 10 | better |", Some((Equal, 10.0))),
        ("LOC(a_b.rs): 12 <= 10", Some((AtMost, 10.0))),
        ("LOC(a_b.rs): 12 >= 10", Some((AtLeast, 10.0))),
        ("LOC(a_b.rs): 12 == 12", Some((Equal, 12.0))),
        ("LOC(a_b.rs): 12 → <10ms", Some((Below, 10.0))),
        ("LOC(a_b.rs): > 1e3", Some((Above, 1000.0))),
        ("LOC(a_b.rs): 12 → unknown", None),
        ("LOC(a_b.rs) twice: 12", None),
        ("(none)\n## Notes\nLOC(a_b.rs): 12", None),
    ] {
        let claim = Handoff::parse(&format!("## Measurements\n{line}")).claim("LOC(a_b.rs)");
        assert_eq!(claim, expected.map(|(relation, value)| Claim { relation, value }), "{line}");
    }
}

fn noise(rng: &mut fastrand::Rng) -> String {
    let parts = [
        "## Status",
        "# Verdict",
        "## Findings",
        "## Measurements",
        "Status:",
        "success",
        "pass",
        "FAIL",
        "n: ",
        "1,000",
        "→",
        "```",
        "````",
        "~~~",
        "\n",
        "\n",
        "\n",
        "\r\n",
        "\r",
        "- ",
        "    ",
        "> ",
        "**",
        "|",
        "İ",
        "é",
        "<a>",
        "：",
        "#",
    ];
    (0..rng.usize(..40)).map(|_| parts[rng.usize(..parts.len())]).collect()
}

#[test]
fn no_text_breaks_the_reader_and_line_endings_change_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text = noise(&mut rng).replace('\r', "");
        let read = |text: &str| {
            let handoff = Handoff::parse(text);
            (
                handoff.status(),
                handoff.verdict(),
                handoff.findings(),
                handoff.claim("n"),
                handoff.summary().to_owned(),
            )
        };
        assert_eq!(read(&text), read(&format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"))), "{text:?}");
    }
}

#[test]
fn nothing_that_follows_turns_a_block_into_a_success() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let text = noise(&mut rng);
        assert_ne!(status(&format!("## Status\nblocked\n{text}")), Ok(Status::Success), "{text:?}");
        assert_eq!(
            status(&format!("## Notes\n{}\n## Status\nsuccess", fence(&text))),
            Ok(Status::Success),
            "{text:?}"
        );
        assert_eq!(status(&failure(&text, &text, &text, Some("refs/x"))), Ok(Status::Blocked), "{text:?}");
    }
}

#[test]
fn removed_tests_are_read_as_agents_write_them() {
    let read =
        |text: &str| Handoff::parse(text).removed_tests().iter().map(ToString::to_string).collect::<Vec<_>>();
    let text = "## Status\r\nsuccess\r\n### Removed Tests:\r\n* `a.py::x`: renamed\r\n  to y\r\n\r\n\
                1. b.py::* — dropped\r\n- no reason\r\n- empty: \r\n## Notes\r\n- c: not one";
    assert_eq!(read(text), ["`a.py::x`: renamed to y", "b.py::* — dropped"]);
    assert_eq!(read("**Removed tests:** a: gone"), ["a: gone"]);
    assert_eq!(read("## Removed tests\n```\n- a: gone\n```"), ["a: gone"]);
    for nothing in ["None", "- (none)", "None: all are kept", "N/A - no tests"] {
        assert!(read(&format!("## Removed tests\n{nothing}")).is_empty(), "{nothing}");
    }
}

#[test]
fn defects_are_read_as_agents_write_them_and_one_with_no_mark_is_serious() {
    let read = |list: &str| {
        let defects =
            Handoff::parse(&format!("## Status\nsuccess\n\n## Defects\n{list}\n## Notes\nminor: no"))
                .defects();
        defects.into_iter().map(|it| (it.is_serious, it.text)).collect::<Vec<_>>()
    };
    for minor in
        ["- minor: a b", "* **Minor:** a b", "1. [minor] a b", "- **MINOR** — a b", "minor: a\r\n  b"]
    {
        assert_eq!(read(minor), [(false, "a b".into())], "{minor}");
    }
    assert_eq!(
        read("- serious: a\n- minor versions are skipped"),
        [(true, "a".into()), (true, "minor versions are skipped".into())]
    );
    assert_eq!(read("- None of the files close").len(), 1);
    assert_eq!(read("All rows are lost.\n- minor: a")[0], (true, "All rows are lost.".into()));
    assert_eq!(read("Both are lost."), [(true, "Both are lost.".into())]);
    for nothing in
        ["", "None.", "- none", "_None found._", "(none)", "- serious: none", "N/A", "No known defects."]
    {
        assert_eq!(read(nothing), [], "{nothing}");
    }
    for minor in [
        "- minor (old): a b",
        "### Minor\n- a b",
        "### Minor defects\n- a b",
        "Minor:\n- a b",
        "- minor: a\n```\nb\n```",
        "None serious.\n\n- minor: a\nb",
        "- \x1b[33mminor\x1b[0m: a b",
    ] {
        assert_eq!(read(minor), [(false, "a b".into())], "{minor}");
    }
    for (list, kept) in [
        ("These are from reading the code.\n- minor: a", "a (These are from reading the code.)"),
        ("- minor: a\n\nBoth are lost on restart", "a (Both are lost on restart)"),
        ("Rows are lost when:\n- serious: none\n- minor: a", "a (Rows are lost when)"),
    ] {
        assert_eq!(read(list), [(false, kept.into())], "{list}");
    }
    assert_eq!(read("- none\n\nBoth are lost."), [(true, "Both are lost.".into())]);
    assert_eq!(read("These are left:\n- none"), []);
    assert_eq!(read("- minor: a\n  - Repro: b\n- c"), [(false, "a - Repro: b".into()), (true, "c".into())]);
    for nothing in [
        "None. All 12 tests pass.",
        "- None that I know of.",
        "No serious defects.",
        "None beyond those listed",
    ] {
        assert_eq!(read(nothing), [], "{nothing}");
    }
    for serious in ["Nothing is saved", "None, but saving empties the file", "It leaks.\n\n- minor: a"] {
        assert!(read(serious)[0].0, "{serious}");
    }
    for (title, count) in [
        ("Known defects", 1),
        ("Defects left", 1),
        ("Defects not fixed", 1),
        ("Defects fixed", 0),
        ("Mended defects", 0),
    ] {
        assert_eq!(Handoff::parse(&format!("## {title}\n- it leaks")).defects().len(), count, "{title}");
    }
    let mended = "## Mended defects\n- 1: it works\n- **Defect 2:** so does this\n- 3: not mended\n- 4\n- 6: No. It crashes.\n- 7: it still crashes\n- see 5: no";
    assert_eq!(Handoff::parse(mended).mended_defects(), [1, 2]);
}
