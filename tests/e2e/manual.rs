//! `manual`: a person plays a session, for a whole run, a role or one task.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::expect::{assert_has, publish};
use crate::harness::{Project, task, wait_until, worker};

const SUCCESS: (&str, &str) = ("handoff.md", "## Status\nsuccess\n");
const PASS: (&str, &str) = ("handoff.md", "## Verification\nlive-ui-verified\n");

/// The next session of this role that waits for a person.
#[track_caller]
fn invited(project: &Project, role: &str) -> Value {
    let mut found = None;
    wait_until(&format!("a {role} is wanted"), || {
        let is_open = |session: &Value| {
            session["role"] == role
                && session["agent"] == "manual"
                && !at(session, "outbox").join("done").exists()
        };
        found = project.state()["sessions"].as_array().into_iter().flatten().find(|s| is_open(s)).cloned();
        found.is_some()
    });
    found.unwrap()
}

fn at<'a>(session: &'a Value, field: &str) -> &'a Path {
    Path::new(session[field].as_str().unwrap())
}

fn finish(session: &Value, (name, text): (&str, &str)) {
    fs::write(at(session, "outbox").join(name), text).unwrap();
    fs::write(at(session, "outbox").join("done"), "").unwrap();
}

#[test]
fn a_person_plays_every_role_of_a_run() {
    let project = Project::new();
    let run =
        project.start(&["run", "The goal", "--slug", "t", "--yes", "--no-sandbox", "--agent", "manual"]);

    let planner = invited(&project, "planner");
    assert_has(&fs::read_to_string(at(&planner, "prompt")).unwrap(), &["The goal", "/done"]);
    finish(&planner, ("plan.json", &json!({ "checks": ["true"], "tasks": [worker("a")] }).to_string()));
    let worker = invited(&project, "worker");
    wait_until("the person is told", || {
        project.read("attention.log").contains(worker["outbox"].as_str().unwrap())
    });
    fs::write(at(&worker, "worktree").join("by-hand"), "").unwrap();
    finish(&worker, SUCCESS);
    finish(&invited(&project, "verifier"), PASS);
    finish(&invited(&project, "planner"), SUCCESS);
    finish(&invited(&project, "verifier"), PASS);

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "by-hand"]);
}

#[test]
fn a_person_plays_one_role_and_their_verdict_binds() {
    let project = Project::new();
    project.write_user_config("agent_cmd = 'sh $STAGE/agent.sh'\n[verifier]\nagent = 'manual'\n");
    project.acts(&[("planner.1", &publish(json!([worker("a")])))]);
    let run = project.start(&["run", "The goal", "--slug", "t", "--yes", "--no-sandbox", "--check", "true"]);

    finish(&invited(&project, "verifier"), ("handoff.md", "## Verification\nverifier-failed\nToo blue.\n"));
    wait_until("the task is sent back", || project.times("worker:a") == 2);
    finish(&invited(&project, "verifier"), PASS);
    wait_until("the planner closes", || project.times("planner") == 2);
    finish(&invited(&project, "verifier"), PASS);

    run.finish().exits(0);
    assert_has(&project.prompt("worker:a", 2), &["Too blue."]);
}

#[test]
fn a_persons_task_outlasts_a_stop_and_its_draft_handoff_does_not_count() {
    let project = Project::new();
    let run = project.start_tasks(json!([task("mine", json!({ "agent": "manual" })), worker("a")]), &[]);
    let session = invited(&project, "worker");
    fs::write(at(&session, "worktree").join("by-hand"), "").unwrap();
    fs::write(at(&session, "outbox").join("handoff.md"), "## Status\nblocked\n").unwrap();
    project.wait_for_status("a", "landed");

    project.orchestrate(&["stop"]).exits(0);
    run.finish().exits(3);
    finish(&session, SUCCESS);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "by-hand"]);
    assert_eq!(project.sessions(), ["worker:a", "verifier:a", "verifier:mine"]);
}

#[test]
fn a_session_is_not_said_to_be_the_persons_while_it_is_setting_up() {
    let project = Project::new();
    let setup = "case $PWD in */work-*) until [ -e $STAGE/signals/go ]; do sleep 0.02; done; esac";
    project.write("orchestrate.toml", &format!("checks = ['true']\nsetup = '{setup}'\n"));
    project.commit();
    let run =
        project.start_tasks(json!([task("a", json!({ "agent": "manual" }))]), &["--verifiers", "planned"]);

    wait_until("the person is told", || run.output().stderr.contains("a: setting up its worktree"));
    wait_until("state.json says so", || project.task("a")["settingUp"] == true);
    let status = project.orchestrate(&["status"]).says("setting up a worktree").stdout;
    assert!(!status.contains("yours"), "{status}");

    project.signal("go");
    let session = invited(&project, "worker");
    assert!(!project.orchestrate(&["status"]).says("is yours").stdout.contains("setting up"));
    fs::write(at(&session, "worktree").join("a.txt"), "").unwrap();
    finish(&session, SUCCESS);
    run.finish().exits(0);
}
