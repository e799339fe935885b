//! Questions go up until someone answers, and a person is told of whatever needs them.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, assert_has, publish, subplanner};
use crate::harness::{Project, revise, task, wait_until, worker};

const ASK: &str = "orchestrate ask 'Tabs or spaces?'";

#[test]
fn a_planner_answers_and_the_task_goes_back_at_no_cost() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([task("a", json!({ "maxAttempts": 1 }))]))),
        ("worker:a.1", &format!("touch half; {ASK}; handoff blocked")),
        ("planner.2", &revise(json!({ "answers": [{ "id": "Q-1", "text": "Always tabs." }] }))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["Q-1", "Tabs or spaces?"]);
    assert_has(&project.prompt("worker:a", 2), &["Tabs or spaces?", "Always tabs."]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "half"]);
    assert_eq!((project.times("planner"), project.read("attention.log").as_str()), (3, ""));
}

#[test]
fn a_question_goes_up_through_every_planner_to_the_person_while_the_rest_works() {
    let project = Project::new();
    project.acts(&[
        ("planner.1", &publish(json!([subplanner("sub"), worker("other")]))),
        ("subplanner:sub.1", &publish(json!([worker("a")]))),
        ("worker:sub/a.1", ASK),
        ("planner.2 | subplanner:sub.2", &publish(json!([]))),
    ]);

    project.start_planning(&[UNVERIFIED]).finish().exits(3).says("orchestrate answer Q-1");

    let question = &project.state()["questions"][0];
    assert_eq!([&question["id"], &question["task"], &question["text"]], ["Q-1", "sub/a", "Tabs or spaces?"]);
    for who in ["subplanner:sub", "planner"] {
        assert_has(&project.prompt(who, 2), &["Tabs or spaces?"]);
        assert_eq!(project.times(who), 2, "waiting for a person wakes nobody");
    }
    project.assert_tasks(&[("sub/a", "handed-off", 0), ("other", "landed", 0)]);
    assert_has(&project.read("attention.log"), &["sub/a: Q-1", "Tabs or spaces?"]);

    project.orchestrate(&["answer", "Q-9", "No"]).exits(2).says("Q-9");
    project.orchestrate(&["answer", "Q-1", "Always tabs."]).exits(0);
    project.orchestrate(&["answer", "Q-1", "Spaces."]).exits(2).says("Always tabs.");
    project.orchestrate(&["resume"]).exits(0);
    assert_has(&project.prompt("worker:sub/a", 2), &["Always tabs."]);
    assert_eq!(project.state()["questions"], json!([]));
    project.assert_tasks(&[("sub/a", "landed", 0)]);
}

#[test]
fn an_answer_that_comes_while_the_asker_runs_still_reaches_it() {
    let project = Project::new();
    project.acts(&[("worker:a.1", &format!("{ASK}; await answered"))]);
    let run = project.start_tasks(json!([worker("a")]), &[UNVERIFIED]);
    wait_until("the question is open", || project.state()["questions"][0]["id"] == "Q-1");

    project.orchestrate(&["answer", "Q-1", "Always tabs."]).exits(0);
    project.signal("answered");

    run.finish().exits(0);
    assert_has(&project.prompt("worker:a", 2), &["Always tabs."]);
}

#[test]
fn a_detached_run_waits_for_the_answer_to_the_root_planners_own_question() {
    let project = Project::new();
    project.acts(&[("planner.1", &format!("{ASK}; exit")), ("planner.2", &publish(json!([worker("a")])))]);
    project.start_planning(&["--detach", "--verifiers", "planned"]).finish().exits(0);
    wait_until("the planner has left its question", || {
        let state = project.state();
        state["questions"][0]["id"] == "Q-1" && state["sessions"] == json!([])
    });

    project.orchestrate(&["answer", "Q-1", "Always tabs."]).exits(0);

    project.orchestrate(&["wait"]).exits(0);
    assert_has(&project.prompt("planner", 2), &["Always tabs."]);
}

#[test]
fn notify_gets_each_event_as_json_and_its_failure_harms_nothing() {
    let project = Project::new();
    project.write_user_config("notify = 'cat >> $STAGE/events; echo noise; exit 9'");
    project.acts(&[("worker:a.1", r#"orchestrate ask "$(printf 'Is "$(this)"\nsafe?')""#)]);

    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(3);
    assert!(project.read("attention.log").lines().next().unwrap().ends_with("Is \"$(this)\" safe?"));
    project.orchestrate(&["answer", "Q-1", "Yes."]).exits(0);
    let run = project.orchestrate(&["resume"]).exits(0);

    let events = project.staged("events");
    let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let asked = events.iter().find(|event| event["task"] == "a").unwrap();
    assert_has(asked["text"].as_str().unwrap(), &["Is \"$(this)\" safe?"]);
    let ends = events.iter().filter(|event| event["event"] == "end").map(|event| &event["status"]);
    assert_eq!(ends.collect::<Vec<_>>(), ["stopped", "done"]);
    assert!(!run.stdout.contains("noise"));
}

#[test]
fn a_notify_command_that_hangs_holds_no_work_up() {
    let project = Project::new();
    let hang = "touch $STAGE/signals/rung; until [ -e $STAGE/signals/free ]; do sleep 0.05; done; touch $STAGE/freed";
    project.write_user_config(&format!("notify = 'mkdir $STAGE/once || exit; {hang}'"));
    project.acts(&[("worker:stuck.1", "handoff blocked"), ("worker:a.1", "await rung; signal went-on")]);
    let run = project.start_tasks(json!([worker("stuck"), worker("a")]), &[UNVERIFIED]);

    project.wait_for_status("a", "landed");
    project.signal("free");

    run.finish().exits(1);
    assert!(project.stage("freed").exists(), "the work landed while the command still ran");
}

#[test]
fn a_planner_that_asks_is_told_to_write_a_revision_and_status_keeps_the_questions_lines() {
    let project = Project::new();
    let ask = "orchestrate ask 'Which one?\n1. Tabs\n2. Spaces' > $STAGE/told";
    project.script(&format!("{ask}; {}", publish(json!([]))));

    project.start_planning(&[]).finish().exits(3);

    assert_has(&project.staged("told"), &[r#"{"tasks": []}"#]);
    project.orchestrate(&["status"]).says("Which one?\n  │ 1. Tabs\n  │ 2. Spaces\n");
}
