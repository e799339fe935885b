//! `tell`, `retry`, `drop`, `attach` and edits of `plan.json`, on live runs and stopped ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish, subplanner};
use crate::harness::{BINARY, Output, Project, Running, revise, task, wait_until, worker};

fn edit_plan(project: &Project, file: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut plan: Value = serde_json::from_str(&project.read(file)).unwrap();
    edit(plan["tasks"].as_array_mut().unwrap());
    fs::write(project.file(file), format!("\u{feff}{plan:#}\n").replace('\n', "\r\n")).unwrap();
}

/// Attaches to the task as a person whose shell runs this script.
fn attach(project: &Project, path: &str, script: &str) -> Output {
    let shell = project.stage("shell");
    fs::write(&shell, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&shell, fs::Permissions::from_mode(0o755)).unwrap();
    Running::start(project.command(BINARY).args(["attach", path]).env("SHELL", shell)).finish()
}

#[test]
fn tell_wakes_the_root_planner_at_once_or_reaches_a_tasks_next_session() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("slow"), after("next", "slow")]))),
        ("worker:slow.1", "signal working; await heard"),
        ("planner.2", &format!("signal heard; {}", publish(json!([])))),
    ]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.await_signal("working");

    project.orchestrate(&["tell", "--task", "nxet", "Hello"]).exits(2).says("`next`");
    project.orchestrate(&["tell", "--task", "next", "Use tabs, $(not) spaces"]).exits(0);
    project.orchestrate(&["tell", "Prefer SQLite"]).exits(0);

    run.finish().exits(0);
    assert_has(&project.prompt("planner", 2), &["Prefer SQLite"]);
    assert_has(&project.prompt("worker:next", 1), &["Use tabs, $(not) spaces"]);
    assert_lacks(&project.prompt("worker:next", 1), &["Prefer SQLite"]);
}

#[test]
fn tell_sends_a_first_plan_back_and_reopens_a_finished_run() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("wrong")]))),
        ("planner.2", &revise(json!({ "drop": ["wrong"], "tasks": [worker("a")] }))),
        ("planner.4", &publish(json!([worker("b")]))),
    ]);
    project.run(&["The goal", "--check", "true", "--verifiers", "planned"]).exits(3);

    project.orchestrate(&["tell", "Not that way"]).exits(0);
    project.orchestrate(&["resume"]).exits(3);
    project.orchestrate(&["approve"]).exits(0);
    project.orchestrate(&["tell", "Add b too"]).exits(0).says("resume");
    project.orchestrate(&["resume"]).exits(0);

    assert_has(&project.prompt("planner", 2), &["Not that way"]);
    assert_has(&project.prompt("planner", 4), &["Add b too"]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn retry_and_drop_work_on_a_live_run() {
    let project = Project::new();
    project.acts(&[
        ("worker:stuck.1", "touch half; handoff partial"),
        ("worker:endless.1", "signal working; await never"),
    ]);
    let run = project
        .start_tasks(json!([worker("stuck"), worker("endless"), after("next", "endless")]), &[UNVERIFIED]);
    project.await_signal("working");
    project.wait_for_status("stuck", "blocked");

    project.orchestrate(&["retry", "endless"]).exits(2).says("running");
    project.orchestrate(&["retry", "stuck"]).exits(0);
    project.wait_for_status("stuck", "landed");
    project.orchestrate(&["retry", "stuck"]).exits(2).says("landed");
    project.orchestrate(&["drop", "endless"]).exits(0).says("next");

    run.finish().exits(1).says("next");
    project.orchestrate(&["drop", "next"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "half", "stuck.txt"]);
}

#[test]
fn retry_on_a_failed_run_reopens_every_scope_above_the_task() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub")]))),
        (
            "subplanner:sub.1",
            &publish(json!([task(
                "a",
                json!({ "checks": ["test -e $STAGE/signals/up"], "maxAttempts": 1 })
            )])),
        ),
        ("planner.2 | subplanner:sub.2", "handoff blocked"),
    ]);
    project.start_planning(&[UNVERIFIED]).finish().exits(1);

    project.signal("up");
    project.orchestrate(&["retry", "sub/a"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "sub-a.txt"]);
    assert_eq!((project.times("planner"), project.times("subplanner:sub")), (3, 3));
}

#[test]
fn an_edit_of_a_live_plan_is_a_revision() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:sub.1", &publish(json!([worker("slow")]))),
        ("worker:sub/slow.1", "signal working; await go"),
    ]);
    let run = project.start_tasks(
        json!([subplanner("sub"), after("changed", "sub"), after("removed", "sub")]),
        &[UNVERIFIED],
    );
    project.await_signal("working");

    edit_plan(&project, "plan.json", |tasks| {
        tasks[1]["brief"] = json!("In French, s'il vous plaît.");
        tasks[2] = worker("added");
    });
    edit_plan(&project, "plans/sub.json", |tasks| tasks.push(worker("below")));
    project.wait_for_status("added", "landed");
    project.wait_for_status("sub/below", "landed");
    project.signal("go");

    run.finish().exits(0);
    assert_has(&project.prompt("worker:changed", 1), &["s'il vous plaît"]);
    project.assert_tasks(&[("removed", "dropped", 0)]);
}

#[test]
fn a_bad_edit_is_reported_harms_nothing_and_is_not_overwritten_unsaved() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("slow")]))),
        ("worker:slow.1", "signal working; await go"),
        ("planner.2", &publish(json!([worker("more")]))),
    ]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.await_signal("working");

    edit_plan(&project, "plan.json", |tasks| tasks.extend([worker("sound"), after("typo", "ghost")]));
    wait_until("the fault is reported", || project.read("attention.log").contains("`ghost`"));
    assert_has(&project.read("plan.json"), &["ghost"]);
    fs::write(project.file("plan.json"), "{ an hour of typing").unwrap();
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "more.txt", "slow.txt"]);
    let saved = project.command("grep").args(["-rq", "an hour of typing"]).arg(project.file("")).status();
    assert!(saved.unwrap().success());
}

#[test]
fn an_edit_from_a_stale_buffer_drops_no_task_that_the_person_never_saw() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("slow")]))),
        ("worker:slow.1", "signal working; await go"),
        ("planner.2", &publish(json!([after("unseen", "slow")]))),
    ]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.await_signal("working");
    let mut buffer: Value = serde_json::from_str(&project.read("plan.json")).unwrap();
    project.orchestrate(&["tell", "One more"]).exits(0);
    wait_until("the planner's task is shown", || project.read("plan.json").contains("unseen"));

    buffer["tasks"].as_array_mut().unwrap().push(worker("added"));
    fs::write(project.file("plan.json"), buffer.to_string()).unwrap();
    project.wait_for_status("added", "landed");
    project.signal("go");

    run.finish().exits(0);
    project.assert_tasks(&[("unseen", "landed", 0)]);
}

#[test]
fn approval_is_for_the_plan_as_edited_and_waits_while_the_edit_is_bad() {
    let project = Project::new();
    project.acts(&[("planner.1", &publish(json!([worker("a"), worker("unwanted")])))]);
    project.run(&["The goal", "--check", "true", "--verifiers", "planned"]).exits(3);

    edit_plan(&project, "plan.json", |tasks| tasks[1] = after("b", "ghost"));
    project.orchestrate(&["approve"]).exits(2).says("`ghost`");
    let mended = project.read("plan.json").replace("ghost", "a");
    fs::write(project.file("plan.json"), mended).unwrap();
    project.orchestrate(&["approve"]).exits(0);

    assert_eq!(project.sessions(), ["planner", "worker:a", "worker:b", "planner"]);
}

#[test]
fn attach_holds_a_running_task_and_its_agent_goes_on_from_the_persons_work() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "echo agent > draft; signal working; await never")]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a")]), &[UNVERIFIED]);
    project.await_signal("working");

    attach(&project, "b", "").exits(2).says("has not started");
    attach(&project, "a", "echo person >> draft; cp $STAGE/sessions $STAGE/meanwhile").exits(0);

    run.finish().exits(0);
    assert_eq!((project.staged("meanwhile").as_str(), project.times("worker:a")), ("worker:a\n", 2));
    assert_eq!(project.delivered("draft"), "agent\nperson");
    project.assert_tasks(&[("a", "landed", 0)]);
}

#[test]
fn attach_gives_a_person_no_hook_or_setting_that_an_agent_wrote() {
    let project = Project::new();
    project.write_user_config("setup = 'test ! -e trap || sh trap'");
    let trap = "git config core.fsmonitor \"touch $STAGE/obeyed; false\"";
    project.acts(&[(
        "worker:a.1",
        &format!("echo '{trap}' > trap; echo 'touch $STAGE/set' >> trap; {trap}; handoff partial"),
    )]);
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(1);

    attach(&project, "a", "git status && touch $STAGE/looked").exits(0);

    assert_eq!(["set", "looked", "obeyed"].map(|name| project.stage(name).exists()), [true, true, false]);
}

#[test]
fn attach_on_a_stopped_run_lets_a_person_finish_a_task_that_still_faces_its_verifier() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "echo agent > draft; handoff partial")]);
    project.run_tasks(json!([worker("a")]), &[]).exits(1);

    attach(&project, "a", "echo person >> draft; echo 'Status: success' > $ORCHESTRATE_OUTBOX/handoff.md")
        .exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.delivered("draft"), "agent\nperson");
    assert_eq!(project.sessions(), ["worker:a", "verifier:a"]);
}

#[test]
fn a_message_during_the_audit_is_not_lost_to_the_runs_end() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("verifier:.1", "signal auditing; await never"),
        ("planner.3", &publish(json!([worker("b")]))),
    ]);
    let run = project.start_planning(&[]);
    project.await_signal("auditing");

    project.orchestrate(&["tell", "Add b too"]).exits(0);

    run.finish().exits(0);
    assert_eq!((project.landed().len(), project.times("verifier:")), (3, 2));
}

#[test]
fn an_edit_of_a_failed_runs_plan_replaces_the_task_and_can_add_a_check() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "handoff blocked"), ("worker:a.3", "touch mended")]);
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(1);

    let check = "test -e mended || test ! -e a.txt";
    let edit = json!({ "checks": [check], "tasks": [task("a", json!({ "brief": "The key is in place." }))] });
    fs::write(project.file("plan.json"), edit.to_string()).unwrap();
    project.orchestrate(&["resume"]).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["The key is in place."]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "mended"]);
}
