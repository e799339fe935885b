//! Ctrl-C and `stop`: the first lets sessions finish, the second ends them, and no work is lost.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::machine::{is_gone, send};
use crate::harness::{BINARY, Project, Running, revise, wait_until, worker};

fn at_work(project: Project, first: &str) -> (Project, Running) {
    project.script(&format!(
        "if [ $WHO.$N = worker:a.1 ]; then touch early; {first}\nsignal working; await go; fi"
    ));
    let run = project.start_tasks(json!([worker("a")]), &[]);
    project.await_signal("working");
    (project, run)
}

#[track_caller]
fn assert_resumes(project: &Project, sessions: &[&str]) {
    assert_eq!((project.sessions().len(), &project.state()["status"]), (1, &json!("stopped")));
    assert!(project.keeps("early"));
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.sessions(), sessions);
    assert_eq!(project.landed(), ["README.md", "a.txt", "early"]);
    assert_eq!(project.task("a")["attempts"], 0);
}

#[test]
fn one_ctrl_c_or_stop_lets_the_session_finish() {
    for by_signal in [true, false] {
        let (project, run) = at_work(Project::new(), "");
        match by_signal {
            true => send(run.pid(), Signal::INT),
            false => drop(project.orchestrate(&["stop"]).exits(0)),
        }
        run.await_words("stopping");
        project.signal("go");
        run.finish().exits(3).says("orchestrate resume");
        assert_resumes(&project, &["worker:a", "verifier:a"]);
    }
}

#[test]
fn a_second_ctrl_c_ends_it_and_its_handoff_is_only_a_draft() {
    let (project, run) = at_work(Project::new(), "(handoff success)");
    send(run.pid(), Signal::INT);
    run.await_words("stopping");
    send(run.pid(), Signal::INT);
    run.finish().exits(3);
    assert_resumes(&project, &["worker:a", "worker:a", "verifier:a"]);
}

#[test]
fn stop_now_leaves_no_orphan_even_after_the_engine_was_killed() {
    let (project, run) = at_work(
        Project::new().unconfined(),
        "sh -c 'trap \"\" TERM; echo $$ >$STAGE/deaf; exec sleep 600' &",
    );
    let deaf = project.await_pid("deaf");
    drop(run);

    project.orchestrate(&["stop", "--now"]).exits(0);

    wait_until("the session is over", || project.state()["sessions"] == json!([]));
    assert!(is_gone(deaf));
    assert_resumes(&project, &["worker:a", "worker:a", "verifier:a"]);
}

#[test]
#[ignore = "needs util-linux's script"]
fn ctrl_c_at_the_approval_prompt_leaves_the_run_stopped() {
    let project = Project::new();
    project.script(&revise(json!({ "tasks": [worker("a")] })));
    let run = format!(
        "exec '{BINARY}' run Goal --slug t --no-sandbox --check true --agent-cmd 'sh $STAGE/agent.sh'"
    );
    let mut terminal =
        Running::start(project.command("script").args(["-qec", &run, "/dev/null"]).stdin(Stdio::piped()));
    wait_until("it asks", || terminal.output().stdout.contains("not now"));

    std::io::Write::write_all(terminal.child.stdin.as_mut().unwrap(), b"\x03").unwrap();

    terminal.finish().exits(3);
    assert_eq!(project.state()["awaitsApproval"], true);
}
