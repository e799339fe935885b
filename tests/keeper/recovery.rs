//! A keeper may die at any moment, and any number may be started.

use orchestrate::agent::Kind;
use orchestrate::job::{Ending, JobResult};
use orchestrate::session::keeper_lives;
use rustix::process::Signal;

use crate::rig::{HAND_OFF, Rig, eventually, lives, read};

#[test]
fn many_keepers_start_one_session() {
    let rig = Rig::new();
    let job = rig.session("echo ran >> $RIG/runs");
    for keeper in [job.spawn(), job.spawn(), job.spawn()] {
        keeper.finish();
    }
    assert_eq!(job.outcome().ending, Ending::Finished);
    assert_eq!(rig.line("runs"), "ran");
}

#[test]
fn a_successor_ends_the_orphans_and_saves_the_work() {
    let rig = Rig::new();
    let detach = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let init = r#"{"type":"system","subtype":"init","session_id":"0c5e2a52-6d0b-4c53-9d4e-1f2a3b4c5d6e"}"#;
    let script = format!(
        "echo half > b.txt; {HAND_OFF}; echo '{init}'
        ({detach} sh -c 'echo $$ > $RIG/detached; exec sleep 600' &)
        echo $$ >> $RIG/agent; exec env -i sleep 600"
    );
    rig.program("claude", &script);
    let job = rig.session_with("", |session| session.agent.kind = Kind::Claude);
    let keeper = job.spawn();
    let (agent, detached) = (rig.line("agent"), rig.line("detached"));
    eventually("output", || !read(&job.dir.output()).is_empty());
    keeper.kill();
    assert!(lives(&agent) && !keeper_lives(&job.dir));
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Lost);
    assert!(!lives(&agent) && !lives(&detached));
    assert_eq!(rig.saved(&outcome, "b.txt"), "half");
    assert_eq!(outcome.conversation.unwrap(), "0c5e2a52-6d0b-4c53-9d4e-1f2a3b4c5d6e");
    assert!(!job.dir.handoff().exists());
    assert_eq!(rig.line("agent"), agent);
}

#[test]
fn a_terminated_keeper_saves_the_work_first() {
    let rig = Rig::new();
    let job = rig.session("echo half > b.txt; echo $$ > $RIG/agent; sleep 600");
    let keeper = job.spawn();
    let agent = rig.line("agent");
    keeper.signal(Signal::TERM);
    keeper.finish();
    assert!(job.dir.exit().exists() && !lives(&agent));
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Lost);
    assert_eq!(rig.saved(&outcome, "b.txt"), "half");
}

#[test]
fn a_death_during_setup_starts_the_job_afresh() {
    let mut rig = Rig::new();
    rig.workspace.setup = Some("[ -e $RIG/setup ] || { echo $$ > $RIG/setup; sleep 600; }".into());
    let job = rig.session("true");
    let keeper = job.spawn();
    let setup = rig.line("setup");
    keeper.kill();
    assert_eq!(job.outcome().ending, Ending::Finished);
    assert!(!lives(&setup));
}

#[test]
fn checks_lost_with_their_keeper_give_no_verdict() {
    let rig = Rig::new();
    let job = rig.checks(&["echo $$ > $RIG/check; sleep 600"]);
    let keeper = job.spawn();
    let check = rig.line("check");
    keeper.kill();
    assert!(matches!(job.keep(), JobResult::Interrupted));
    assert!(!lives(&check));
}
