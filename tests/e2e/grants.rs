//! A session has only the authority that a person gave and every planner above it passed on.

use serde_json::{Value, json};

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Output, Project, SLUG, revise, task, wait_until, worker};

/// It does not spell the variable out, since a check that names one which it will not get is refused.
const NOTE: &str = "echo $WHO=$(printenv DB_'NAME') >>$STAGE/seen";

fn project() -> Project {
    let mut project = Project::new();
    project
        .write("orchestrate.toml", "[grants.db]\nmeaning = 'Use the staging database.'\nenv = ['DB_NAME']");
    project.commit();
    project.set_variable("DB_NAME", "staging");
    project
}

fn holder(name: &str, grant: &str) -> Value {
    task(name, json!({ "grants": [grant] }))
}

fn seen(project: &Project) -> String {
    let mut seen = project.noted("seen");
    seen.sort();
    seen.dedup();
    seen.join(" ")
}

#[test]
fn a_repository_defines_a_grant_but_only_a_person_gives_it() {
    let project = project();
    project.run_tasks(json!([holder("a", "db")]), &[]).exits(2).says("grants[0]");
    project.run_tasks(json!([worker("a")]), &["--grant=bd"]).exits(2).says("no grant `bd`");
    assert!(project.sessions().is_empty());
}

#[test]
fn a_variable_reaches_only_the_sessions_and_checks_that_hold_its_grant() {
    let mut project = project();
    for name in ["GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK"] {
        project.set_variable(name, "dummy-credential");
    }
    project.script(&format!("{NOTE}; env >>$STAGE/env"));
    let check = |who: &str| format!("WHO={who}; {NOTE}; env >>$STAGE/env");
    let tasks = [
        task("a", json!({ "grants": ["db"], "checks": [check("check:a")] })),
        task("b", json!({ "checks": [check("check:b")] })),
    ];

    project.run_tasks(json!(tasks), &["--grant=db", "--check", &check("check")]).exits(0);

    assert_eq!(
        seen(&project),
        "check:a=staging check:b= check= verifier:a= verifier:b= worker:a=staging worker:b="
    );
    assert!(!project.noted("env").concat().contains("dummy-credential"));
    for who in ["worker:a", "worker:b", "verifier:b"] {
        let prompt = project.prompt(who, 1);
        assert!(prompt.contains("GRANTED") && prompt.contains("MUST NOT"), "{who}");
        assert_eq!(prompt.contains("Use the staging database."), who == "worker:a");
    }
}

#[test]
fn a_planner_cannot_pass_on_what_it_does_not_hold() {
    let project = project();
    let [greedy, modest] = [holder("x", "db"), worker("x")].map(|task| revise(json!({ "tasks": [task] })));
    project.script(&format!(
        "{NOTE}; case $WHO.$N in subplanner:*.1) {greedy};; subplanner:lacks.2) {modest};; esac"
    ));
    let tasks = [
        task("holds", json!({ "type": "subplanner", "grants": ["db"] })),
        task("lacks", json!({ "type": "subplanner" })),
    ];
    project.run_tasks(json!(tasks), &[UNVERIFIED, "--grant=db", "--full-authority"]).exits(0);
    assert!(project.prompt("subplanner:lacks", 2).contains("grants[0]"));
    assert_eq!(
        seen(&project),
        "subplanner:holds=staging subplanner:lacks= worker:holds/x=staging worker:lacks/x="
    );
}

#[test]
fn a_person_revokes_and_gives_a_grant_on_a_live_run() {
    let project = project();
    project.script(&format!("{NOTE}; touch early-$N; signal $N; await go"));
    let tasks = [holder("a", "db"), task("b", json!({ "grants": ["db"], "dependsOn": ["a"] }))];
    let run = project.start_tasks(json!(tasks), &[UNVERIFIED, "--grant=db"]);
    project.await_signal("1");

    project.orchestrate(&["revoke", "db"]).exits(0);
    wait_until("it goes on without", || project.noted("seen").len() == 2);
    project.orchestrate(&["grant", "db"]).exits(0);
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.noted("seen"), ["worker:a=staging", "worker:a=", "worker:b=staging"]);
    assert_eq!(project.task("a")["attempts"], 0);
}

/// Every worker pushes a branch of its own name to `origin`, and then does `more`.
fn with_remote(more: &str) -> Project {
    let project = Project::new();
    project.shell("git init -q --bare ~/origin.git; git remote add origin ~/origin.git");
    project
        .write("orchestrate.toml", "[grants.push]\nmeaning = 'Push.'\npush = true\npaths = ['~/origin.git']");
    project.script(&format!("git push origin HEAD:refs/heads/$ORCHESTRATE_TASK || {{ :; {more}\n}}"));
    project
}

fn pushed(project: &Project) -> String {
    project.shell("git -C ~/origin.git branch --format='%(refname:short)'")
}

#[test]
fn only_a_holder_can_push() {
    let project = with_remote("");
    project.run_tasks(json!([holder("a", "push"), worker("b")]), &[UNVERIFIED, "--grant=push"]).exits(0);
    assert_eq!(pushed(&project), "a");
}

fn run_sandboxed(project: &Project, tasks: Value, args: &[&str]) -> Output {
    let plan = project.plan_file(json!({ "tasks": tasks }));
    let run = [
        "run",
        "--slug",
        SLUG,
        "--agent-cmd",
        "sh $STAGE/agent.sh",
        "--plan",
        &plan,
        "--no-replan",
        UNVERIFIED,
    ];
    project.orchestrate(&[&run, args].concat())
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_stops_a_push_by_path_whatever_git_is_told() {
    let project = with_remote(
        "for to in origin other; do GIT_CONFIG_COUNT=0 git push ~/$to.git HEAD:refs/heads/by-path; done; signal tried",
    );
    project.shell("git init -q --bare ~/other.git");
    run_sandboxed(&project, json!([holder("a", "push"), worker("b")]), &["--grant=push"]).exits(0);
    project.await_signal("tried");
    assert_eq!((pushed(&project), project.shell("git -C ~/other.git branch")), ("a".into(), String::new()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_shows_credential_files_only_to_holders() {
    let project = Project::new();
    project.shell("mkdir ~/.ssh ~/.aws; echo ssh >~/.ssh/id; echo aws >~/.aws/credentials");
    project.write("orchestrate.toml", "[grants.cloud]\nmeaning = 'Use the cloud.'\npaths = ['~/.aws']");
    project.script("echo $WHO=$(cat ~/.ssh/id ~/.aws/credentials) >>$STAGE/seen");
    run_sandboxed(&project, json!([holder("a", "cloud"), worker("b")]), &["--grant=cloud"]).exits(0);
    assert_eq!(seen(&project), "worker:a=aws worker:b=");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandboxed_session_that_hides_its_role_still_gives_no_consent() {
    let project = project();
    project.script(&format!(
        "(cd {}; unset ORCHESTRATE_ROLE
          for verb in 'approve held' 'grant db' 'tell go' 'andon raise'; do orchestrate $verb; echo $?; done >$STAGE/exits
          echo '{{}}' >.orchestrate/t/plan.json || echo closed >>$STAGE/exits)",
        project.root.display()
    ));
    run_sandboxed(&project, json!([worker("a"), task("held", json!({ "needsApproval": true }))]), &[])
        .exits(3);
    assert_eq!(project.noted("exits"), ["2", "2", "2", "2", "closed"]);
    assert_eq!(project.sessions(), ["worker:a"]);
}
