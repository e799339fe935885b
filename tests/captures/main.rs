//! What the adapters make of real output.
//!
//! Each file holds the exit code and both streams of a real CLI, run against a scripted API. Paths are
//! replaced, and long lists and stack traces are cut. `exit none` is a signal, or a CLI that had to be ended.

use std::fs;
use std::path::Path;

use jiff::civil::date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use orchestrate::agent::{Kind, Overage, ProcessExit, ProviderError, Pulse, SessionReport, Terms, Usage};
use serde_json::{Value, json};

const DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures");

/// Every capture, by what it must come to.
const EXPECTED: &[(Kind, &str, &str)] = &[
    (Kind::Claude, "finished", "429-recovers background-task-outlives-result permission-denied steering"),
    (Kind::Claude, "finished", "structured-output structured-output-missing success usage-warning"),
    (Kind::Claude, "failed", "auto-mode-unavailable max-turns sigint sigterm"),
    (Kind::Claude, "Limit", "429-long-retry-after 429-persistent usage-limit"),
    (Kind::Claude, "Outage", "529 connection-dropped connection-refused"),
    (Kind::Claude, "Login", "401 no-login"),
    (Kind::Claude, "Credit", "no-credit"),
    (Kind::Claude, "Model", "unknown-model"),
    (Kind::Claude, "ContextFull", "prompt-too-long"),
    (Kind::Claude, "ConversationLost", "resume-unknown"),
    (Kind::Claude, "Reservation", "max-budget"),
    (Kind::Codex, "finished", "commit-denied default-model resume schema-unvalidated success"),
    (Kind::Codex, "failed", "sigint-unsandboxed sigkill-wrapper sigterm sigterm-unsandboxed stall"),
    (Kind::Codex, "Limit", "429-rate 429-retry-after 429-usage-limit 429-usage-limit-week"),
    (Kind::Codex, "Outage", "500 503 refused refused-bounded"),
    (Kind::Codex, "Login", "401"),
    (Kind::Codex, "Credit", "429-quota"),
    (Kind::Codex, "Model", "bad-model"),
    (Kind::Codex, "ContextFull", "context-400 context-stream"),
    (Kind::Codex, "ConversationLost", "resume-unknown"),
    (Kind::Gemini, "finished", "no-yolo success"),
    (Kind::Gemini, "failed", "sigterm-group sigterm-pid untrusted"),
    (Kind::Gemini, "Limit", "429-daily 429-rate"),
    (Kind::Gemini, "Outage", "500 refused"),
    (Kind::Gemini, "Login", "401"),
    (Kind::Gemini, "ContextFull", "context"),
    (Kind::Gemini, "ConversationLost", "resume-unknown"),
    (Kind::Opencode, "finished", "permission-rejected success"),
    (Kind::Opencode, "failed", "429-retry-after sigterm"),
    (Kind::Opencode, "Limit", "429-rate"),
    (Kind::Opencode, "Outage", "500 refused"),
    (Kind::Opencode, "Login", "401"),
    (Kind::Opencode, "ContextFull", "context"),
    (Kind::Opencode, "ConversationLost", "resume-unknown"),
];

struct Capture {
    kind: Kind,
    code: Option<i32>,
    stdout: String,
    stderr: String,
    terms: Terms,
}

impl Capture {
    fn of(kind: Kind, name: &str) -> Self {
        let text = fs::read_to_string(format!("{DIR}/{kind}/{name}.txt")).unwrap();
        let (exit, streams) = text.split_once("\n--- stdout\n").unwrap();
        let (stdout, stderr) = streams.split_once("--- stderr\n").unwrap();
        let code = exit.strip_prefix("exit ").unwrap().parse().ok();
        Self { kind, code, stdout: stdout.into(), stderr: stderr.into(), terms: Terms::default() }
    }

    /// Reads it as a keeper does, which ends the session at the first abort. Gives the lines that were read.
    fn read(&self) -> (SessionReport, usize) {
        let mut reader = self.kind.adapter().reader(self.terms.clone());
        let abort = self.stdout.lines().position(|line| reader.line(line) == Pulse::Abort);
        let code = self.code.filter(|_| abort.is_none());
        let report = reader.finish(&ProcessExit {
            code,
            stderr: &self.stderr,
            outbox: Path::new(DIR),
            now: local(31, 7, 25),
        });
        (report, abort.map_or(self.stdout.lines().count(), |index| index + 1))
    }
}

fn report(kind: Kind, name: &str) -> SessionReport {
    Capture::of(kind, name).read().0
}

/// A time `day` days into December 2026, in this machine's zone.
fn local(day: i64, hour: i8, minute: i8) -> Timestamp {
    let date = date(2026, 11, 30) + SignedDuration::from_hours(24 * day);
    TimeZone::system().to_timestamp(date.at(hour, minute, 0, 0)).unwrap()
}

fn class(report: &SessionReport) -> String {
    match (&report.provider_error, report.finished) {
        (None, true) => "finished".into(),
        (None, false) => "failed".into(),
        (Some(ProviderError::Limit { .. }), false) => "Limit".into(),
        (Some(provider_error), false) => format!("{provider_error:?}"),
        (Some(_), true) => panic!("finished, yet in trouble: {report:?}"),
    }
}

fn table() -> impl Iterator<Item = (Kind, &'static str, &'static str)> {
    EXPECTED.iter().flat_map(|&(kind, class, names)| names.split(' ').map(move |name| (kind, name, class)))
}

#[test]
fn every_capture_is_classified() {
    for (kind, name, expected) in table() {
        let report = report(kind, name);
        assert_eq!(class(&report), expected, "{kind}/{name}");
        assert_eq!(report.detail.is_empty(), report.finished, "{kind}/{name}");
    }
    let files = Kind::CLIS.map(|kind| fs::read_dir(format!("{DIR}/{kind}")).unwrap().count());
    assert_eq!(table().count(), files.iter().sum::<usize>(), "a capture is missing from the table");
}

#[test]
fn unknown_events_new_fields_and_stray_lines_change_nothing() {
    let noise = "\nUpdate available\n[1]\n7\n{\"type\":\"novel\",\"error\":\"rate_limit\"}\n{\"type\":9}\n{\"type\":\"res\n";
    for (kind, name, _) in table() {
        let mut capture = Capture::of(kind, name);
        let before = format!("{:?}", capture.read().0);
        capture.stdout = capture.stdout.replace("{\"type\"", "{\"novel\":[{}],\"type\"").replace('\n', noise);
        assert_eq!(format!("{:?}", capture.read().0), before, "{kind}/{name}");
    }
}

#[test]
fn what_the_model_says_is_never_taken_for_an_error() {
    let words = "You've hit your usage limit. status 401 Quota exceeded. fetch failed No conversation found";
    for kind in Kind::CLIS {
        let mut capture = Capture::of(kind, "success");
        capture.stdout =
            capture.stdout.replace("all done", words).replace("\"done\"", &format!("\"{words}\""));
        assert!(capture.stdout.contains(words));
        assert_eq!(class(&capture.read().0), "finished", "{kind}");
        capture.code = Some(1);
        assert_eq!(class(&capture.read().0), "failed", "{kind}");
    }
}

#[test]
fn a_stated_reset_is_kept() {
    for (kind, name, resets) in [
        (Kind::Claude, "usage-limit", Timestamp::from_second(1_798_709_043).ok()),
        (Kind::Claude, "429-persistent", None),
        (Kind::Codex, "429-usage-limit", Some(local(31, 9, 26))),
        (Kind::Codex, "429-usage-limit-week", Some(local(34, 9, 26))),
        (Kind::Codex, "429-rate", None),
    ] {
        assert_eq!(report(kind, name).provider_error, Some(ProviderError::limit(resets)), "{kind}/{name}");
    }
}

fn figures(usage: Usage) -> String {
    format!("{} {} {:.4}", usage.input_tokens, usage.output_tokens, usage.cost_usd)
}

#[test]
fn usage_is_counted_even_for_a_session_that_was_killed() {
    for (kind, name, expected) in [
        (Kind::Claude, "success", "3000 300 0.0180"),
        (Kind::Claude, "steering", "5000 500 0.0300"),
        (Kind::Claude, "sigint", "2000 200 0.0120"),
        (Kind::Claude, "sigterm", "2000 200 0.0120"),
        (Kind::Codex, "success", "2000 100 0.0000"),
        (Kind::Gemini, "success", "2000 100 0.0000"),
        (Kind::Opencode, "success", "2000 100 0.0026"),
    ] {
        assert_eq!(figures(report(kind, name).usage), expected, "{kind}/{name}");
    }
}

#[test]
fn running_totals_lose_what_was_used_before() {
    let used_before = Usage { cost_usd: 0.006, input_tokens: 1000, output_tokens: 100 };
    let terms = Terms { used_before, ..Terms::default() };
    let codex = Capture { terms: terms.clone(), ..Capture::of(Kind::Codex, "resume") };
    assert_eq!(figures(codex.read().0.usage), "3000 100 0.0000");
    let mut older_claude = Capture { terms, ..Capture::of(Kind::Claude, "success") };
    older_claude.stdout = older_claude.stdout.replace("model_usage_since_last_result", "absent");
    assert_eq!(figures(older_claude.read().0.usage), "2000 200 0.0120");
}

#[test]
fn a_hopeless_or_unconfined_session_is_aborted_early() {
    assert_eq!(Capture::of(Kind::Claude, "401").read().1, 2);
    assert_eq!(Capture::of(Kind::Opencode, "context").read().1, 11);
    let terms = Terms { sandboxed: true, ..Terms::default() };
    let (report, lines) = Capture { terms, ..Capture::of(Kind::Claude, "success") }.read();
    assert_eq!((class(&report).as_str(), lines), ("failed", 1));
    assert!(report.detail.contains("sandbox off"));
}

#[test]
fn a_token_that_may_be_renewed_gets_another_try() {
    let mut capture = Capture::of(Kind::Claude, "401");
    capture.stdout = capture.stdout.replace("ANTHROPIC_API_KEY", "none");
    let (report, lines) = capture.read();
    assert_eq!((report.provider_error, lines), (Some(ProviderError::Login), 4));
}

#[test]
fn opencode_is_stopped_at_its_allowance_unless_it_is_done() {
    for (reservation, expected) in [(0.001, "Reservation"), (0.002, "finished")] {
        let terms = Terms { reservation: Some(reservation), ..Terms::default() };
        assert_eq!(class(&Capture { terms, ..Capture::of(Kind::Opencode, "success") }.read().0), expected);
    }
}

#[test]
fn logs_show_commands_and_words_and_no_bookkeeping() {
    for kind in Kind::CLIS {
        let stdout = Capture::of(kind, "success").stdout + "a \u{1b}[31mstray line\n";
        let shown: Vec<_> = stdout.lines().filter_map(|line| kind.adapter().readable(line)).collect();
        let shown = shown.join("\n");
        assert!(shown.contains("git commit") && shown.ends_with("done\na stray line"), "{shown}");
        assert!(!shown.contains("{\""), "{shown}");
    }
}

#[test]
fn a_shell_command_speaks_by_its_exit_code() {
    let outbox = tempfile::tempdir().unwrap();
    let now = local(1, 0, 0);
    let end = |code| {
        let exit = ProcessExit { code, stderr: "", outbox: outbox.path(), now };
        Kind::Command.adapter().reader(Terms::default()).finish(&exit)
    };
    let classes = [Some(0), Some(1), Some(128), Some(137), None, Some(75)].map(|code| class(&end(code)));
    assert_eq!(classes, ["finished", "finished", "finished", "failed", "failed", "Limit"]);
    for (text, seconds) in [("\u{feff}90\r\n", Some(90)), ("soon", None), ("-5", None), ("1e30", None)] {
        fs::write(outbox.path().join("retry-after"), text).unwrap();
        let resets = seconds.map(|seconds| now + SignedDuration::from_secs(seconds));
        assert_eq!(end(Some(75)).provider_error, Some(ProviderError::limit(resets)), "{text}");
    }
}

/// A capture with `events` after its first line.
fn with_events(kind: Kind, name: &str, events: &[Value]) -> Capture {
    let mut capture = Capture::of(kind, name);
    let events: String = events.iter().map(|event| format!("\n{event}")).collect();
    capture.stdout = capture.stdout.replacen('\n', &format!("{events}\n"), 1);
    capture
}

#[test]
fn paid_overage_ends_a_session_as_a_limit_unless_it_is_allowed() {
    let resets = Timestamp::from_second(1_900_000_000).ok();
    let read = |mut info: Value, may_use_overage| {
        info["resetsAt"] = 1_900_000_000.into();
        let event = json!({ "type": "rate_limit_event", "rate_limit_info": info });
        let terms = Terms { may_use_overage, ..Terms::default() };
        Capture { terms, ..with_events(Kind::Claude, "success", &[event]) }.read()
    };
    for info in [
        json!({ "status": "rejected", "isUsingOverage": true }),
        json!({ "status": "allowed", "overageInUse": true }),
    ] {
        let (ended, lines) = read(info.clone(), false);
        assert_eq!((ended.provider_error, lines), (Some(ProviderError::limit(resets)), 2));
        let (allowed, _) = read(info, true);
        assert!(allowed.finished);
        assert_eq!([ended.overage, allowed.overage], [Some(Overage { resets }); 2]);
    }
    let (healthy, _) =
        read(json!({ "status": "allowed", "overageStatus": "rejected", "isUsingOverage": false }), false);
    assert_eq!((healthy.finished, healthy.overage), (true, None));
}

#[test]
fn a_limit_on_one_family_of_models_names_it() {
    let mut capture = Capture::of(Kind::Claude, "usage-limit");
    capture.stdout = capture.stdout.replace("five_hour", "seven_day_opus");
    let limit = capture.read().0.provider_error;
    assert!(
        matches!(&limit, Some(ProviderError::Limit { model: Some(model), .. }) if model == "opus"),
        "{limit:?}"
    );
}

#[test]
fn trouble_with_an_account_is_never_the_tasks_fault() {
    let cap = "You have reached your specified workspace API usage limits.";
    for (error, said, expected) in [
        ("cloud_credential_error", "", "Login"),
        ("verification_required", "", "Login"),
        ("oauth_org_not_allowed", "", "Login"),
        ("account_on_hold", "", "Credit"),
        ("invalid_request", cap, "Credit"),
    ] {
        let mut capture = Capture::of(Kind::Claude, "no-credit");
        capture.stdout =
            capture.stdout.replace("billing_error", error).replace("Credit balance is too low", said);
        assert_eq!(class(&capture.read().0), expected, "{error}");
    }
    for (said, expected) in [
        ("Your workspace is out of credits.", "Credit"),
        ("You hit your spend cap set in your workspace.", "Credit"),
        ("request timed out", "Outage"),
    ] {
        let mut capture = Capture::of(Kind::Codex, "429-quota");
        capture.stdout = capture.stdout.replace("Quota exceeded.", said);
        assert_eq!(class(&capture.read().0), expected, "{said}");
    }
}
