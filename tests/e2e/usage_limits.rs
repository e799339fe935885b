//! A provider that turns sessions away delays or stops the run, and fails no task.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Project, task, wait_until, worker};

fn limited(seconds: u32) -> String {
    format!("echo {seconds} >$ORCHESTRATE_OUTBOX/retry-after; exit 75")
}

#[test]
fn a_limit_parks_the_whole_tree_for_free_and_one_session_probes() {
    let project = Project::new();
    project.script(&format!(
        "if [ $N = 1 ]; then touch early-$ORCHESTRATE_TASK; {}; fi; signal probing; await go",
        limited(2)
    ));
    let run = project
        .start_tasks(json!([worker("a"), worker("b"), worker("c")]), &[UNVERIFIED, "--max-sessions=3"]);
    project.await_signal("probing");

    let probe = project.sessions().pop().unwrap();
    for name in ["a", "b", "c"].into_iter().filter(|name| !probe.ends_with(name)) {
        project.wait_for_why(name, "usage limit");
    }
    assert_eq!(project.sessions().len(), 4);
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "c.txt", "early-a", "early-b", "early-c"]);
    assert!(["a", "b", "c"].iter().all(|name| project.task(name)["attempts"] == 0));
    assert_eq!(project.read("attention.log").matches("usage limit").count(), 1);
}

#[test]
fn a_verifier_that_was_turned_away_has_given_no_verdict() {
    let project = Project::new();
    project.script(&format!(
        "case $WHO.$N in verifier:a.1) (verdict unit-test-verified); {};; verifier:a.2) verdict verifier-failed;; esac",
        limited(1)
    ));
    project.run_tasks(json!([task("a", json!({ "maxAttempts": 1 }))]), &[]).exits(1);
    assert_eq!(project.sessions(), ["worker:a", "verifier:a", "verifier:a"]);
    assert_eq!(project.landed(), ["README.md"]);
}

#[test]
fn a_restart_does_not_cut_the_wait_short() {
    let project = Project::new();
    project.script(&limited(3600));
    let run = project.start_tasks(json!([worker("a")]), &[]);
    project.wait_for_why("a", "usage limit");
    drop(run);

    project.orchestrate(&["resume", "--detach"]).exits(0);
    project.orchestrate(&["stop"]).exits(0);

    project.orchestrate(&["wait"]).exits(3);
    assert_eq!(project.sessions(), ["worker:a"]);
}

#[test]
fn a_reset_over_six_hours_away_stops_the_run() {
    let project = Project::new();
    project.script(&format!("if [ $N = 1 ]; then {}; fi", limited(7 * 3600)));
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(3).says("usage limit");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 0);
}

#[test]
fn the_fallback_agent_goes_on_with_the_work() {
    let project = Project::billed();
    project.write_user_config("[fallback]\nagent = 'claude'");
    project.script(&format!("if [ -z \"$CONVERSATION\" ]; then touch early; {}; fi", limited(3600)));
    project.run_tasks(json!([worker("a")]), &[]).exits(0);
    assert_eq!(project.sessions(), ["worker:a", "worker:a", "verifier:a"]);
    assert_eq!(project.landed(), ["README.md", "a.txt", "early"]);
}

#[test]
fn after_an_outage_the_same_conversation_goes_on_in_the_same_place() {
    let project = Project::billed();
    project.script("echo $CONVERSATION $PWD >>$STAGE/talks; [ $N != 1 ] || refuse overloaded");
    project.start_billed_tasks(json!([worker("a")]), &[UNVERIFIED]).finish().exits(0).says("trying again in");
    let talks = project.noted("talks");
    assert_eq!((talks.len(), &talks[0]), (2, &talks[1]));
    assert_eq!(project.task("a")["attempts"], 0);
}

#[test]
fn a_lost_login_or_no_credit_stops_the_run_with_one_message() {
    // A login is tried once more, by one session.
    for (error, words, sessions) in [("authentication_failed", "login", 3), ("billing_error", "credit", 2)] {
        let project = Project::billed();
        project.script(&format!("[ -e $STAGE/signals/mended ] || refuse {error}"));
        let tasks = ["a", "b", "c"].map(|name| task(name, json!({ "maxAttempts": 1 })));
        project.start_billed_tasks(json!(tasks), &[UNVERIFIED, "-j2"]).finish().exits(3).says(words);
        assert_eq!((project.sessions().len(), project.read("attention.log").lines().count()), (sessions, 1));

        project.signal("mended");
        project.orchestrate(&["resume"]).exits(0);
    }
}

#[test]
fn a_subscription_is_not_used_past_four_fifths_of_its_week() {
    let mut project = Project::billed();
    project.set_variable("ANTHROPIC_API_KEY", "");
    let info = json!({ "status": "allowed_warning", "rateLimitType": "seven_day", "utilization": 0.85 });
    project.script(&format!("echo '{}'", json!({ "type": "rate_limit_event", "rate_limit_info": info })));
    let run = project.start_billed_tasks(json!([worker("a"), worker("b")]), &[UNVERIFIED, "-j1"]);
    run.finish().exits(3).says("subscription").says("weekly allowance");
    assert_eq!(project.sessions().len(), 1);

    project.write_user_config("weekly_limit = 0.95");
    project.orchestrate(&["resume"]).exits(0);
}

/// A script's command that reports the subscription's limits, which reset in a day.
fn limits(mut info: Value) -> String {
    info["resetsAt"] = (Timestamp::now().as_second() + 86_400).into();
    format!("echo '{}'", json!({ "type": "rate_limit_event", "rate_limit_info": info }))
}

#[test]
fn paid_overage_is_a_usage_limit_until_the_person_gives_a_budget() {
    let mut project = Project::billed();
    project.set_variable("ANTHROPIC_API_KEY", "");
    let overage = limits(json!({ "status": "allowed", "isUsingOverage": true }));
    project.script(&format!("touch early; {overage}; [ -n \"$ALLOWANCE\" ] || await never"));
    let run = project.start_billed_tasks(json!([worker("a"), worker("b")]), &[UNVERIFIED, "-j1"]);
    run.finish().exits(3);
    assert_eq!((project.sessions().len(), &project.task("a")["attempts"]), (1, &json!(0)));

    project.script(&overage);
    project.orchestrate(&["resume", "--budget", "50"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "early"]);
}

#[test]
fn a_limit_on_the_verifiers_model_lets_the_workers_go_on() {
    let project = Project::billed();
    project.write_user_config("max_wait = '48h'");
    let limit = limits(json!({ "status": "rejected", "rateLimitType": "seven_day_opus" }));
    project.script(&format!(
        "case $WHO.$N in verifier:*) {limit}; refuse rate_limit;; worker:b.1) await go; exit 1;; esac"
    ));
    let _run = project.start_billed_tasks(json!([worker("a"), worker("b")]), &[]);
    wait_until("a verifier was refused", || project.read("attention.log").contains("usage limit"));
    project.signal("go");
    wait_until("a worker starts all the same", || project.times("worker:b") == 2);
    assert_eq!(project.sessions().iter().filter(|who| who.starts_with("verifier")).count(), 1);
}

#[test]
fn a_login_that_is_refused_once_is_tried_again() {
    let project = Project::billed();
    project.script("[ $N != 1 ] || refuse authentication_failed");
    project.start_billed_tasks(json!([worker("a")]), &[UNVERIFIED]).finish().exits(0);
    assert_eq!((project.sessions().len(), &project.task("a")["attempts"]), (2, &json!(0)));
}
