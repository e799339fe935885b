//! Hangs, floods and orphans.

use std::fs;

use jiff::SignedDuration;
use orchestrate::agent::{Kind, ProviderError};
use orchestrate::job::Ending;
use rustix::process::Signal;

use crate::rig::{HAND_OFF, Rig, lives, read};

const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[test]
fn silence_is_idle_and_talk_meets_the_total_limit() {
    let rig = Rig::new();
    let silent = rig.session_with("sleep 600", |session| session.idle_timeout = SECOND).outcome();
    assert_eq!((silent.ending, silent.detail.as_str()), (Ending::Idle, "no sign of life for 1s"));
    let talking = rig.session_with("while :; do echo . >&2; sleep 0.1; done", |session| {
        (session.idle_timeout, session.timeout) = (SECOND * 2, SECOND * 3);
    });
    assert_eq!(talking.outcome().ending, Ending::TimedOut);
}

#[test]
fn a_silent_build_is_not_idle() {
    let rig = Rig::new();
    let job = rig.session_with("(while :; do :; done); true", |session| {
        (session.idle_timeout, session.timeout) = (SECOND * 2, SECOND * 3);
    });
    assert_eq!(job.outcome().ending, Ending::TimedOut);
}

#[test]
fn no_descendant_outlives_the_session() {
    let rig = Rig::new();
    let detach = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let job = rig.session(&format!(
        "sh -c 'trap \"\" TERM; echo $$ > $RIG/deaf; while :; do sleep 1; done' &
        ({detach} env -i sh -c \"echo \\$\\$ > $RIG/detached; exec sleep 600\" &)
        sh -c 'trap \"echo tidied > b.txt; exit\" TERM; echo $$ > $RIG/tidy; while :; do sleep 1; done' &
        until [ -s $RIG/deaf ] && [ -s $RIG/detached ] && [ -s $RIG/tidy ]; do sleep 0.01; done"
    ));
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Finished);
    assert!(!lives(&rig.line("deaf")) && !lives(&rig.line("detached")));
    assert_eq!(rig.saved(&outcome, "b.txt"), "tidied");
}

#[test]
fn a_cli_that_lingers_after_its_result_has_finished() {
    let rig = Rig::new();
    let result =
        r#"{"type":"result","subtype":"success","is_error":false,"modelUsage":{"m":{"costUSD":0.5}}}"#;
    rig.program("claude", &format!("{HAND_OFF}; echo '{result}'; sleep 600"));
    let job = rig
        .session_with("", |session| (session.agent.kind, session.idle_timeout) = (Kind::Claude, SECOND * 2));
    let outcome = job.outcome();
    assert_eq!((outcome.ending, outcome.usage.cost_usd), (Ending::Finished, 0.5));
    assert!(job.dir.handoff().exists());
}

#[test]
fn a_cli_that_retries_a_refused_login_is_ended() {
    let rig = Rig::new();
    let retry = r#"{"type":"system","subtype":"api_retry","attempt":1,"error_status":401,"error":"authentication_failed"}"#;
    rig.program("claude", &format!("for _ in 1 2 3; do echo '{retry}'; done; sleep 600"));
    let job = rig.session_with("", |session| session.agent.kind = Kind::Claude);
    assert_eq!(job.outcome().ending, Ending::Provider(ProviderError::Login));
}

#[test]
fn a_failure_just_after_a_suspend_is_not_the_agents() {
    let rig = Rig::new();
    let job = rig.session("echo up > $RIG/up; until [ -e $RIG/woken ]; do echo .; sleep 0.01; done; exit 1");
    let keeper = job.spawn();
    rig.line("up");
    keeper.signal(Signal::STOP);
    keeper.signal(Signal::CONT);
    rig.write("woken", "");
    assert_eq!(job.outcome().ending, Ending::Lost);
}

#[test]
fn a_flood_keeps_its_start_and_end_and_the_keeper_stays_small() {
    let rig = Rig::new();
    let job = rig.session(
        "echo first; head -c 100000000 /dev/zero; echo last; echo over > $RIG/over
        until [ -e $RIG/measured ]; do sleep 0.01; done",
    );
    let keeper = job.spawn();
    rig.line("over");
    if cfg!(target_os = "linux") {
        let status = read(format!("/proc/{}/status", keeper.pid()).as_ref());
        let own = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        assert!(own.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 5000, "{own}");
    }
    rig.write("measured", "");
    keeper.finish();
    let log = fs::read(job.dir.output()).unwrap();
    assert!(log.len() <= 32 << 20 && log.starts_with(b"first\n") && log.ends_with(b"last\n"));
    assert!(log[8 << 20..].starts_with(b"\n[orchestrate: output was left out here]\n"));
}

#[test]
fn a_session_that_finished_in_overage_keeps_its_result() {
    let rig = Rig::new();
    let overage = r#"{"type":"rate_limit_event","rate_limit_info":{"isUsingOverage":true}}"#;
    let result = r#"{"type":"result","is_error":false}"#;
    // One write brings both lines, and the CLI is then ended before it exits.
    rig.program("claude", &format!("{HAND_OFF}; printf '%s\\n' '{overage}\n{result}'; sleep 600"));
    let job = rig.session_with("", |session| session.agent.kind = Kind::Claude);
    let outcome = job.outcome();
    assert_eq!((outcome.ending, outcome.overage.is_some()), (Ending::Finished, true));
    assert!(job.dir.handoff().exists());
}
