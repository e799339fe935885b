//! What a real model wrote for our prompts must go on being read as it was meant.

use std::fs;

use orchestrate::handoff::Handoff;
use orchestrate::plan::{self, Context};

/// The path and text of each file in a directory of the fixtures.
fn files(dir: &str) -> Vec<(String, String)> {
    let dir = format!("{}/tests/fixtures/model-written/{dir}", env!("CARGO_MANIFEST_DIR"));
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn its_plans_have_no_fault() {
    for (path, text) in files("plans") {
        let draft = plan::read_revision(&text);
        assert_eq!(draft.review(&Context::default()), [], "{path}");
        assert!(!draft.plan.tasks.is_empty(), "{path}");
    }
}

#[test]
fn its_handoffs_have_their_status_and_a_summary() {
    for (path, text) in files("success") {
        let handoff = Handoff::parse(&text);
        assert_eq!(handoff.status().map(|status| status.to_string()).as_deref(), Ok("success"), "{path}");
        assert!(!handoff.summary().is_empty(), "{path}");
    }
}

#[test]
fn its_verdicts_agree_with_their_findings() {
    for word in ["live-ui-verified", "unit-test-verified", "verifier-failed"] {
        for (path, text) in files(word) {
            let handoff = Handoff::parse(&text);
            assert_eq!(handoff.verdict().map(|verdict| verdict.to_string()).as_deref(), Ok(word), "{path}");
            let marks =
                handoff.findings().into_iter().filter_map(|finding| finding.passed).collect::<Vec<_>>();
            assert!(!marks.is_empty() && marks.contains(&false) == (word == "verifier-failed"), "{path}");
        }
    }
}
