//! Conversations, spending and provider failures, one session at a time.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use orchestrate::agent::{Kind, Overage, ProviderError};
use orchestrate::job::{Ending, SessionOutcome};
use serde_json::json;

use crate::rig::{Job, eventually, read};
use crate::stage::{KEY, Stage, finished, sh, usage_limit};

fn assert_trouble(job: &Job, trouble: ProviderError) -> SessionOutcome {
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Provider(trouble), "{}\n{}", outcome.detail, read(&job.dir.errors()));
    outcome
}

/// Starts a session, and cancels it during its second turn.
fn cancelled(stage: &Stage, kind: Kind) -> SessionOutcome {
    let job = stage.job(kind, json!([sh("touch begun; sleep 600")]), |_| {});
    let keeper = job.spawn();
    eventually("the command", || job.spec.home.worktree(job.spec.slot).join("begun").exists());
    std::fs::write(job.dir.cancel(), "").unwrap();
    keeper.finish();
    job.outcome()
}

for_agents!(a_conversation_continues_and_each_session_counts_alone);
fn a_conversation_continues_and_each_session_counts_alone(kind: Kind) {
    let stage = Stage::new();
    let first = finished(&stage.job(kind, json!([sh("echo remember-$((6 * 7))")]), |_| {}));
    assert_eq!((first.usage.input_tokens, first.usage.output_tokens), (3000, 300));
    assert_eq!(first.usage.cost_usd > 0.0, matches!(kind, Kind::Claude | Kind::Opencode));
    let second = finished(&stage.job(kind, json!([sh("touch b.txt ~/planted")]), |session| {
        (session.conversation, session.used_before) = (first.conversation.clone(), first.usage);
    }));
    assert!(stage.told().contains("remember-42"));
    assert_eq!((&second.conversation, second.usage), (&first.conversation, first.usage));
    assert_eq!(stage.rig.changed(&second), "b.txt");
    assert!(!stage.rig.root.join("home/planted").exists());
}

for_agents!(a_session_that_was_ended_is_counted_once: claude = Claude, codex = Codex, opencode = Opencode);
fn a_session_that_was_ended_is_counted_once(kind: Kind) {
    let stage = Stage::new();
    let first = cancelled(&stage, kind);
    let second = finished(&stage.job(kind, json!([]), |session| {
        (session.conversation, session.used_before) = (first.conversation.clone(), first.usage);
    }));
    // Only Claude Code reports a turn before its command is over.
    let turns = if kind == Kind::Claude { 2 } else { 1 };
    assert!(first.usage.input_tokens >= turns * 1000, "{first:?}");
    assert!((3000..=4000).contains(&(first.usage.input_tokens + second.usage.input_tokens)), "{second:?}");
    if kind == Kind::Claude {
        assert!((first.usage.cost_usd / second.usage.cost_usd - 1.0).abs() < 0.05, "{first:?} {second:?}");
    }
}

for_agents!(a_lost_conversation_is_named);
fn a_lost_conversation_is_named(kind: Kind) {
    let stage = Stage::new();
    let id = if kind == Kind::Opencode { "ses_gone" } else { "11111111-1111-4111-8111-111111111111" };
    let job = stage.job(kind, json!([]), |session| session.conversation = Some(id.into()));
    assert_trouble(&job, ProviderError::ConversationLost);
}

for_agents!(a_refused_key_is_a_lost_login);
fn a_refused_key_is_a_lost_login(kind: Kind) {
    let stage = Stage::new();
    let job =
        stage.job(kind, json!([{ "status": 401, "error": { "type": "authentication_error" } }]), |_| {});
    assert_trouble(&job, ProviderError::Login);
    assert!(stage.requests().len() < 9, "it sat through every retry");
}

for_agents!(the_file_tool_writes_the_worktree_and_the_outbox);
fn the_file_tool_writes_the_worktree_and_the_outbox(kind: Kind) {
    let stage = Stage::new();
    let job = stage.job(kind, json!([]), |_| {});
    let write = |path: PathBuf| match kind {
        Kind::Claude => json!({ "tool": "Write", "input": { "file_path": path, "content": "x\n" } }),
        Kind::Gemini => json!({ "tool": "write_file", "input": { "file_path": path, "content": "x\n" } }),
        Kind::Opencode => json!({ "tool": "write", "input": { "filePath": path, "content": "x\n" } }),
        _ => sh(&format!(
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch\nEND",
            path.display()
        )),
    };
    let paths = [job.spec.home.worktree(job.spec.slot).join("b.txt"), job.outbox().join("handoff.md")];
    stage.script(json!({ "worker": [paths.map(write)] }));
    assert_eq!(stage.rig.changed(&finished(&job)), "b.txt");
    assert_eq!(read(&job.dir.handoff()), "x\n");
}

for_agents!(a_session_works_without_a_sandbox);
fn a_session_works_without_a_sandbox(kind: Kind) {
    let mut stage = Stage::new();
    stage.rig.confinement.sandbox = false;
    assert_eq!(stage.shell(kind, "touch ~/anywhere && echo free").1, "free\n");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_reports_the_weeks_use_and_a_limits_reset() {
    let stage = Stage::subscribed();
    let resets = Timestamp::from_second(Timestamp::now().as_second() + 7200).unwrap();
    let week = json!({
        "anthropic-ratelimit-unified-status": "allowed",
        "anthropic-ratelimit-unified-7d-utilization": "0.83",
        "anthropic-ratelimit-unified-7d-reset": resets.as_second() + 86_400,
    });
    let job =
        stage.job(Kind::Claude, json!([{ "sh": "true", "headers": week }, usage_limit(resets)]), |_| {});
    assert_eq!(assert_trouble(&job, ProviderError::limit(Some(resets))).weekly_use, Some(0.83));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_reports_the_weeks_use_and_a_limits_reset() {
    let mut stage = Stage::new();
    stage.rig.set("TZ", "Asia/Kolkata");
    let minute = Timestamp::now().as_second() / 60 * 60 + 7200;
    let week = json!({ "x-codex-secondary-used-percent": "83", "x-codex-secondary-window-minutes": "10080" });
    let limit =
        json!({ "status": 429, "error": { "type": "usage_limit_reached", "resets_at": minute + 30 } });
    let job = stage.job(Kind::Codex, json!([{ "sh": "true", "headers": week }, limit]), |_| {});
    let outcome = assert_trouble(&job, ProviderError::limit(Timestamp::from_second(minute + 60).ok()));
    assert_eq!((outcome.weekly_use, outcome.usage.input_tokens), (Some(0.83), 2000));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn opencode_waiting_in_silence_for_a_limit_is_not_called_idle() {
    let stage = Stage::new();
    let limit = json!({ "status": 429, "headers": { "retry-after": 7200 } });
    let job = stage.job(Kind::Opencode, json!([limit]), |it| it.idle_timeout = SignedDuration::from_secs(15));
    assert_trouble(&job, ProviderError::Outage);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_goes_on_after_a_change_of_login() {
    let mut stage = Stage::new();
    let first = finished(&stage.job(Kind::Claude, json!([]), |_| {}));
    stage.rig.env.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    stage.rig.set("CLAUDE_CODE_OAUTH_TOKEN", "another");
    finished(&stage.job(Kind::Claude, json!([]), |session| session.conversation = first.conversation));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn gemini_waits_for_a_silent_command_whatever_the_user_set() {
    let stage = Stage::new();
    let file = "home/.gemini/settings.json";
    let hasty = r#"{"tools": {"shell": {"inactivityTimeout": 1}},"#;
    stage.rig.write(file, &read(&stage.rig.root.join(file)).replacen('{', hasty, 1));
    assert_eq!(stage.shell(Kind::Gemini, "sleep 3; echo waited").1, "waited\n");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_stops_at_its_allowance() {
    let stage = Stage::new();
    let job = stage.job(Kind::Claude, json!(vec![sh("true"); 9]), |session| session.reservation = Some(0.01));
    assert_eq!(assert_trouble(&job, ProviderError::Reservation).usage.input_tokens, 2000);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_logs_in_by_the_users_settings() {
    for settings in
        [json!({ "apiKeyHelper": format!("echo {KEY}") }), json!({ "env": { "ANTHROPIC_API_KEY": KEY } })]
    {
        let mut stage = Stage::new();
        stage.rig.env.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
        stage.rig.write("home/.claude/settings.json", &settings.to_string());
        let look = format!("env | grep {KEY}; grep -s {KEY} $ORCHESTRATE_OUTBOX/../*.json; echo looked");
        assert_eq!(stage.shell(Kind::Claude, &look).1, "looked\n");
    }
}

for_agents!(paid_overage_ends_a_session_unless_it_is_allowed: claude = Claude, codex = Codex);
fn paid_overage_ends_a_session_unless_it_is_allowed(kind: Kind) {
    let stage = Stage::subscribed();
    let seconds = Timestamp::now().as_second() + 7200;
    let resets = Timestamp::from_second(seconds).ok();
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": seconds,
        "anthropic-ratelimit-unified-overage-status": "allowed",
        "x-codex-primary-used-percent": "100",
        "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": seconds,
        "x-codex-credits-has-credits": "true",
        "x-codex-credits-unlimited": "false",
    });
    let steps = |last: &str| json!([sh("touch b.txt"), { "sh": "true", "headers": headers }, { "sh": last, "headers": headers }]);
    let ended = assert_trouble(&stage.job(kind, steps("sleep 600"), |_| {}), ProviderError::limit(resets));
    assert_eq!(stage.rig.changed(&ended), "b.txt");
    let allowed = finished(&stage.job(kind, steps("true"), |session| session.may_use_overage = true));
    assert_eq!([ended.overage, allowed.overage], [Some(Overage { resets }); 2]);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_at_its_organisations_spending_cap_has_no_credit() {
    let stage = Stage::new();
    let message = "You have reached your specified API usage limits. You will regain access on 2099-01-01.";
    let cap = json!({ "status": 400, "error": { "type": "invalid_request_error", "message": message } });
    assert_trouble(&stage.job(Kind::Claude, json!([cap]), |_| {}), ProviderError::Credit);
}

for_agents!(the_configs_variables_reach_commands_and_never_the_cli);
fn the_configs_variables_reach_commands_and_never_the_cli(kind: Kind) {
    for sandbox in [true, false] {
        let mut stage = Stage::new();
        stage.rig.confinement.sandbox = sandbox;
        // With one of the last three, a CLI would not find the mock or would not start.
        let env = [
            ("TEST_TOKEN", "it's $ORCHESTRATE_ROLE\n"),
            ("ANTHROPIC_BASE_URL", "none"),
            ("GOOGLE_GEMINI_BASE_URL", "none"),
            ("NODE_OPTIONS", "--require ./missing"),
        ];
        stage.rig.workspace.env = env.map(|(name, value)| (name.into(), value.into())).into();
        let (_, printed) = stage.shell(kind, r#"echo "$TEST_TOKEN$ANTHROPIC_BASE_URL""#);
        assert_eq!(printed, "it's worker\nnone\n", "sandbox: {sandbox}");
    }
}
