//! An edit, a message, a question or a retry has its effect whenever it comes.

use std::fs;

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, after, assert_has, publish, subplanner};
use crate::harness::{BINARY, Project, Running, revise, task, wait_until, worker};

fn edit(project: &Project, file: &str, edit: impl FnOnce(&mut Value)) {
    let mut plan: Value = serde_json::from_str(&project.read(file)).unwrap();
    edit(&mut plan);
    fs::write(project.file(file), plan.to_string()).unwrap();
}

fn add_to_plan(project: &Project, field: &str, item: Value) {
    edit(project, "plan.json", |plan| plan[field].as_array_mut().unwrap().push(item));
}

/// Has the engine take in an edit, and nothing else.
fn visit(project: &Project) {
    project.orchestrate(&["tell", "--task", "a", "Hello"]).exits(0);
}

/// A run that has stopped for the approval of `a`. The task `b` comes after that.
fn stopped_for_approval() -> Project {
    let project = Project::new();
    let tasks = json!([task("a", json!({ "needsApproval": true })), after("b", "a")]);
    project.run_tasks(tasks, &["--check", "true", UNVERIFIED]).exits(3);
    project
}

/// A failed run whose subplanner `s` is blocked, as is its task `k`.
fn with_a_blocked_scope() -> Project {
    let project = Project::new();
    let planned = publish(json!([worker("k")]));
    project.acts(&[("subplanner:s.1", &planned), ("subplanner:s.2|worker:s/k.1", "handoff blocked")]);
    project.run_tasks(json!([subplanner("s")]), &[UNVERIFIED]).exits(1);
    project
}

/// A run whose first audit lasts until the test signals `go`. The planner's third answer adds `b`.
fn in_its_audit(project: &Project) -> Running {
    project.acts(&[
        ("planner.1", &publish(json!([worker("a")]))),
        ("verifier:.1", "signal auditing; await go"),
        ("planner.4", &publish(json!([task("b", json!({ "brief": "Mend it" }))]))),
        ("worker:b.1", "rm a.txt"),
    ]);
    let run = project.start_planning(&[]);
    project.await_signal("auditing");
    run
}

#[test]
fn a_check_that_is_added_during_the_audit_binds() {
    let project = Project::new();
    let run = in_its_audit(&project);

    add_to_plan(&project, "checks", json!("test ! -e a.txt"));
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "b.txt"]);
}

#[test]
fn a_check_that_is_added_during_the_audit_and_is_red_on_the_base_is_refused_aloud() {
    let project = Project::new();
    let run = in_its_audit(&project);

    add_to_plan(&project, "checks", json!("false"));
    project.signal("go");

    run.finish().exits(0).says("warning: your edit");
    assert_has(&project.read("attention.log"), &["was not taken", "`false`"]);
}

#[test]
fn a_task_that_is_added_to_a_finished_run_is_done_on_resume() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);

    add_to_plan(&project, "tasks", worker("b"));
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn a_message_for_a_task_that_has_handed_off_sends_it_back_for_free() {
    let project = Project::new();
    project.acts(&[("verifier:a.1", "signal judging; await go")]);
    let run = project.start_tasks(json!([task("a", json!({ "maxAttempts": 1 }))]), &[]);
    project.await_signal("judging");

    project.orchestrate(&["tell", "--task", "a", "Use tabs"]).exits(0);
    project.signal("go");

    run.finish().exits(0);
    assert_has(&project.prompt("worker:a", 2), &["Use tabs"]);
    project.assert_tasks(&[("a", "landed", 0)]);
}

#[cfg(debug_assertions)]
#[test]
fn a_message_whose_engine_died_before_it_replied_is_told_once() {
    let mut project = Project::new();
    project
        .acts(&[("planner.1", &publish(json!([worker("a")]))), ("worker:a.1", "signal working; await go")]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.await_signal("working");
    drop(run);
    // Its first durable step is the start, and it dies with the second on disk.
    project.set_variable("ORCHESTRATE_CRASH_AT", 4);
    let run = project.start(&["resume"]);
    project.env.clear();
    wait_until("it runs", || project.read("events.jsonl").matches(r#""event":"started""#).count() == 2);

    project.orchestrate(&["tell", "Prefer SQLite"]).exits(0);

    assert_eq!(run.finish().code, None);
    project.signal("go");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.prompt("planner", 2).matches("Prefer SQLite").count(), 1);
}

#[test]
fn a_question_before_the_first_plan_does_not_hold_a_red_check_against_the_run() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &format!("{BINARY} ask 'Which API?'; exit")),
        ("planner.2", &revise(json!({ "expectRed": ["test -e a.txt"], "tasks": [worker("a")] }))),
    ]);
    project.run(&["The goal", "--yes", "--check", "test -e a.txt"]).exits(3).says("answer Q-1");

    project.orchestrate(&["answer", "Q-1", "The second"]).exits(0);

    project.orchestrate(&["resume"]).exits(0);
}

#[test]
fn a_subplanner_that_is_retried_still_starts_from_its_ref() {
    let project = Project::new();
    project
        .shell("git switch -qc topic; touch topic.txt; git add .; git commit -qm topic; git switch -q main");
    project
        .acts(&[("subplanner:s.1", "handoff blocked"), ("subplanner:s.2", &publish(json!([worker("a")])))]);
    let tasks = json!([task("s", json!({ "type": "subplanner", "startingRef": "topic" }))]);
    project.run_tasks(tasks, &[UNVERIFIED]).exits(1);

    project.orchestrate(&["retry", "s"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.landed(), ["README.md", "s-a.txt", "topic.txt"]);
}

#[test]
fn the_latest_of_a_persons_wishes_binds_whether_or_not_an_edit_waits_for_its_checks() {
    for checks in [json!(["true"]), json!(["true", "test -e README.md"])] {
        let project = stopped_for_approval();
        edit(&project, "plan.json", |plan| plan["checks"] = checks);
        add_to_plan(&project, "tasks", after("regretted", "a"));
        visit(&project);
        edit(&project, "plan.json", |plan| {
            plan["tasks"].as_array_mut().unwrap().pop();
            plan["tasks"][1]["brief"] = json!("Changed, and then dropped");
        });
        project.orchestrate(&["drop", "b"]).exits(0);

        project.orchestrate(&["approve", "a"]).exits(0);

        assert_eq!(project.sessions(), ["worker:a"]);
    }
}

#[test]
fn a_task_that_a_waiting_edit_takes_out_does_not_start() {
    let project = Project::new();
    let args = ["--check", "true", "--max-sessions=1", UNVERIFIED];
    project.run_tasks(json!([worker("a"), after("b", "a")]), &args).exits(3);
    add_to_plan(&project, "checks", json!("test -e README.md"));
    edit(&project, "plan.json", |plan| _ = plan["tasks"].as_array_mut().unwrap().pop());

    project.orchestrate(&["resume", "--max-sessions=9"]).exits(0);

    assert_eq!(project.state()["sessionsUsed"], 1);
}

#[test]
fn a_check_that_is_replaced_just_before_the_approval_is_gone() {
    let project = Project::new();
    project.acts(&[("planner.1", &revise(json!({ "checks": ["test ! -e a.txt"], "tasks": [worker("a")] })))]);
    project.run(&["The goal", "--verifiers=planned"]).exits(3);
    edit(&project, "plan.json", |plan| plan["checks"] = json!(["true"]));

    project.orchestrate(&["approve"]).exits(0);

    project.assert_tasks(&[("a", "landed", 0)]);
}

#[test]
fn an_edit_that_comes_while_the_planners_close_is_vetted_binds() {
    let project = Project::new();
    let slow = "touch $STAGE/signals/vetting; until [ -e $STAGE/signals/go ] || [ ! -d $STAGE ]; do sleep 0.05; done";
    let closes = format!("echo '{}' >$ORCHESTRATE_OUTBOX/plan.json", json!({ "checks": [slow] }));
    project.acts(&[("planner.1", &publish(json!([worker("a")]))), ("planner.2", &closes)]);
    let run = project.start_planning(&[UNVERIFIED]);
    project.await_signal("vetting");

    add_to_plan(&project, "tasks", worker("b"));
    add_to_plan(&project, "checks", json!("test -e README.md"));
    wait_until("the edit is read", || project.file("edits").exists());
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn a_check_that_was_refused_runs_again_when_it_is_added_again() {
    let project = stopped_for_approval();
    add_to_plan(&project, "checks", json!("test -e $STAGE/signals/mended"));
    project.orchestrate(&["resume"]).exits(3).says("was not taken");
    assert_has(&project.read("plan.json"), &["mended"]);
    project.signal("mended");

    edit(&project, "plan.json", |plan| plan["summary"] = json!("Once more"));
    project.orchestrate(&["resume"]).exits(3);

    assert_eq!(project.state()["badEdit"], json!(null));
}

#[test]
fn a_subplanner_that_is_stated_anew_waits_its_turn_whatever_is_done_below_it() {
    let project = with_a_blocked_scope();
    edit(&project, "plan.json", |plan| plan["tasks"][0]["needsApproval"] = json!(true));
    project.orchestrate(&["retry", "s/k"]).exits(0);

    project.orchestrate(&["resume"]).exits(3).says("approve s");

    assert_eq!(project.times("worker:s/k"), 1);
    project.orchestrate(&["approve", "s"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "s-k.txt"]);
}

#[test]
fn an_edit_of_a_dropped_scopes_old_plan_is_refused_aloud() {
    let project = with_a_blocked_scope();
    project.orchestrate(&["drop", "s"]).exits(0);
    let again = task("s", json!({ "type": "subplanner", "needsApproval": true }));
    edit(&project, "plan.json", |plan| plan["tasks"] = json!([again]));
    project.orchestrate(&["resume"]).exits(3);

    edit(&project, "plans/s.json", |plan| plan["tasks"] = json!([worker("z")]));
    project.orchestrate(&["resume"]).exits(3).says("was not taken");

    assert_eq!(project.times("worker:s/z"), 0);
}

/// A finished run of two tasks, whose audit has passed.
fn audited() -> Project {
    let project = Project::new();
    project.acts(&[("planner.1", &publish(json!([worker("a"), worker("b")])))]);
    project.start_planning(&[]).finish().exits(0);
    assert_eq!(project.times("verifier:"), 1);
    project
}

#[test]
fn a_criterion_or_a_message_that_comes_after_the_audit_is_audited_on_the_same_files() {
    let (edited, told) = (audited(), audited());
    edit(&edited, "plan.json", |plan| plan["acceptanceCriteria"] = json!(["It speaks French"]));
    told.orchestrate(&["tell", "It speaks French"]).exits(0);

    for project in [edited, told] {
        project.orchestrate(&["resume"]).exits(0);
        assert_has(&project.prompt("verifier:", 2), &["It speaks French"]);
    }
}

#[test]
fn every_verb_that_calls_a_run_done_sees_an_edit_that_reopens_it() {
    for (verb, exit, words) in [("merge", 2, "not done"), ("wait", 3, "reopened"), ("status", 0, "reopened")]
    {
        let project = Project::new();
        project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);

        add_to_plan(&project, "tasks", worker("b"));

        project.orchestrate(&[verb]).exits(exit).says(words);
    }
}

#[test]
fn merge_sees_an_edit_of_a_subplanners_plan() {
    let project = Project::new();
    project.acts(&[("subplanner:s.1", &publish(json!([worker("k")])))]);
    project.run_tasks(json!([subplanner("s")]), &[UNVERIFIED]).exits(0);

    edit(&project, "plans/s.json", |plan| plan["tasks"] = json!([worker("k"), worker("z")]));

    project.orchestrate(&["merge"]).exits(0).says("your edit of the plan was not taken");
}

#[test]
fn the_first_of_many_messages_still_binds() {
    let project = stopped_for_approval();
    for number in 0..22 {
        project.orchestrate(&["tell", "--task", "a", &format!("Wish {number}.")]).exits(0);
    }

    project.orchestrate(&["approve", "a"]).exits(0);

    assert_has(&project.prompt("worker:a", 1), &["Wish 0.", "Wish 21."]);
}

#[test]
fn what_an_edit_cannot_change_is_named() {
    let project = Project::new();
    project.run_tasks(json!([worker("a"), worker("b")]), &[UNVERIFIED]).exits(0);
    edit(&project, "plan.json", |plan| {
        plan["tasks"].as_array_mut().unwrap().pop();
        (plan["baseBranch"], plan["rootSlug"]) = (json!("other"), json!("renamed"));
    });

    project.orchestrate(&["resume"]).exits(0);

    assert_has(&project.read("attention.log"), &["b; `orchestrate drop`", "sync --onto", "the run's name"]);
}
