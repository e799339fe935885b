//! Any process of a run may be killed at any moment.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, getsid, kill_process_group};
use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::machine::{is_gone, send};
use crate::harness::{BINARY, Project, RESULT, Running, wait_until, worker};

/// A run in which the first session of `a` has written `early`, and waits for `go`.
fn at_work(args: &[&str]) -> (Project, Running, Pid) {
    let project = Project::new().unconfined();
    project.script("if [ $WHO.$N = worker:a.1 ]; then touch early; echo $$ >$STAGE/agent; await go; fi");
    let run = project.start_tasks(json!([worker("a")]), &[&[UNVERIFIED], args].concat());
    let agent = project.await_pid("agent");
    (project, run, agent)
}

fn keeper_of(process: Pid) -> Pid {
    getsid(Some(process)).unwrap()
}

#[track_caller]
fn assert_landed(project: &Project, sessions: usize, attempts: u32) {
    assert_eq!(project.landed(), ["README.md", "a.txt", "early"]);
    assert_eq!((project.sessions().len(), &project.task("a")["attempts"]), (sessions, &json!(attempts)));
}

#[test]
fn resume_adopts_a_live_session() {
    let (project, run, _) = at_work(&[]);
    drop(run);
    assert_eq!(project.state()["status"], "stopped");

    let resumed = project.start(&["resume"]);
    wait_until("it is live again", || project.state()["status"] == "running");
    project.signal("go");

    resumed.finish().exits(0);
    assert_landed(&project, 1, 0);
}

#[test]
fn resume_collects_a_session_that_ended_meanwhile_past_a_torn_journal_line() {
    let (project, run, agent) = at_work(&[]);
    let keeper = keeper_of(agent);
    drop(run);
    project.signal("go");
    wait_until("the session has ended", || is_gone(keeper));
    fs::write(project.file("events.jsonl"), project.read("events.jsonl") + r#"{"at":"2027-01-"#).unwrap();

    project.orchestrate(&["resume"]).exits(0);

    assert_landed(&project, 1, 0);
    let is_whole = |line| serde_json::from_str::<serde_json::Value>(line).is_ok();
    assert!(project.read("events.jsonl").lines().all(is_whole));
}

#[test]
fn a_killed_keeper_costs_no_attempt_and_leaves_no_agent() {
    let (project, run, agent) = at_work(&[]);
    send(keeper_of(agent), Signal::KILL);
    run.finish().exits(0);
    assert!(is_gone(agent));
    assert_landed(&project, 2, 0);
}

#[test]
fn a_killed_agent_costs_an_attempt_and_none_of_its_work() {
    let (project, run, agent) = at_work(&[]);
    send(agent, Signal::KILL);
    run.finish().exits(0);
    assert_landed(&project, 2, 1);
}

#[test]
fn a_reboot_costs_no_attempt() {
    for signal in [Signal::KILL, Signal::TERM] {
        let (project, run, agent) = at_work(&[]);
        let keeper = keeper_of(agent);
        send(run.pid(), signal);
        send(keeper, signal);
        // A keeper that is terminated may end its agent first.
        let _ = rustix::process::kill_process(agent, signal);
        run.finish();
        wait_until("all are gone", || is_gone(keeper) && is_gone(agent));

        project.orchestrate(&["resume"]).exits(0);
        assert_landed(&project, 2, 0);
    }
}

#[test]
fn a_check_that_is_killed_with_its_keeper_is_run_again() {
    let check =
        "test -e a.txt || exit 0; echo $$ >>$STAGE/check; test $(wc -l <$STAGE/check) -gt 1 || sleep 600";
    let (project, run, _) = at_work(&["--check", check]);
    project.signal("go");
    let check = project.await_pid("check");
    send(keeper_of(check), Signal::KILL);

    run.finish().exits(0);
    assert!(is_gone(check));
    assert_eq!(project.noted("check").len(), 3, "the one that was killed, its rerun, and the last check");
    assert_landed(&project, 1, 0);
}

#[test]
fn a_killed_check_is_not_green() {
    let project = Project::new().unconfined();
    let check = "test ! -e a.txt || kill -9 $$";
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED, "--check", check]).exits(1);
    assert_eq!(project.landed(), ["README.md"]);
}

#[test]
fn a_killed_git_costs_nothing() {
    let mut project = Project::new();
    project.install(
        "git",
        "#!/bin/sh
         for word; do [ -f \"$STAGE/doomed-$word\" ] && rm \"$STAGE/doomed-$word\" && kill -9 $$; done
         PATH=${PATH#*:} exec git \"$@\"",
    );
    // The first two strike while the work is saved, and the others while it lands.
    project.script(
        "case $WHO in
         worker:a) touch early $STAGE/doomed-write-tree $STAGE/doomed-update-ref;;
         verifier:a) touch $STAGE/doomed-merge-tree $STAGE/doomed-commit-tree;;
         esac",
    );
    project.run_tasks(json!([worker("a")]), &[]).exits(0);
    assert_landed(&project, 2, 0);
    assert!(!project.stage("doomed-write-tree").exists() && !project.stage("doomed-commit-tree").exists());
}

#[test]
fn a_second_engine_is_refused_with_the_first_ones_pid() {
    let (project, run, _) = at_work(&[]);
    for args in [&["resume"][..], &["resume", "--detach"]] {
        project.orchestrate(args).exits(2).says(&format!("process {}", run.child.id()));
    }
    project.signal("go");
    run.finish().exits(0);
    assert_landed(&project, 1, 0);
}

#[test]
fn closing_the_terminal_ends_neither_a_session_nor_a_detached_run() {
    let (project, run, _) = at_work(&[]);
    send(run.pid(), Signal::HUP);
    run.finish();
    let mut shell = project.command("sh");
    shell.args(["-c", "\"$0\" resume --detach && touch $STAGE/signals/detached; sleep 600", BINARY]);
    let terminal = Running::start(shell.process_group(0));
    project.await_signal("detached");

    kill_process_group(terminal.pid(), Signal::HUP).unwrap();
    terminal.finish();
    project.signal("go");

    project.orchestrate(&["wait"]).exits(0);
    assert_landed(&project, 1, 0);
}

#[test]
fn a_task_is_not_taken_for_landed_when_its_refs_are_gone() {
    let project = Project::new();
    project.script("if [ $WHO = worker:b ]; then await go; fi");
    let run = project.start_tasks(json!([worker("a"), worker("b")]), &[UNVERIFIED]);
    project.wait_for_status("a", "landed");
    drop(run);
    project.shell("git for-each-ref --format='delete %(refname)' refs/orchestrate refs/heads/orch | git update-ref --stdin");
    project.signal("go");

    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
    project.git(&["merge-base", "--is-ancestor", project.task("a")["commit"].as_str().unwrap(), RESULT]);
}
