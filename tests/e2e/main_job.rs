//! A goal becomes a verified branch.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, assert_has, publish};
use crate::harness::{BINARY, Project, RESULT, Running, revise, task, worker};

#[test]
fn a_goal_is_planned_worked_verified_audited_and_landed() {
    let project = Project::new();
    let first = revise(json!({ "tasks": [worker("a"), task("b", json!({ "dependsOn": ["a"] }))] }));
    project
        .script(&format!("case $WHO.$N in planner.1) {first};; worker:b.1) test -e a.txt || exit 1;; esac"));
    let head = project.git(&["rev-parse", "HEAD"]);

    project.run(&["Add a and b", "--yes", "-j1", "--check", "test -e README.md"]).exits(0).says(RESULT);

    assert_eq!(
        project.sessions(),
        ["planner", "worker:a", "verifier:a", "worker:b", "verifier:b", "planner", "verifier:"]
    );
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
    assert_eq!(project.git(&["log", "--format=%s", RESULT]), "Do b\nDo a\nA commit");
    assert!(project.prompt("worker:b", 1).contains("The work of worker:a."));
    assert!(project.read("handoffs/a.md").starts_with("## Status\nsuccess"));
    assert_eq!(project.state()["status"], "done");
    assert_eq!(
        (project.git(&["rev-parse", "HEAD"]), project.git(&["status", "--porcelain"])),
        (head, String::new())
    );
}

#[test]
fn the_first_plan_waits_for_approval_when_there_is_no_terminal() {
    let project = Project::new();
    let plan = json!({ "checks": ["test -e README.md"], "tasks": [worker("a")] });
    project.acts(&[("planner.1", &revise(plan))]);

    let shown = project.run(&["Paint the shed", "--verifiers", "planned"]).exits(3).stdout;

    assert_has(&shown, &["Paint the shed", "Do a", "test -e README.md", "orchestrate approve"]);
    assert_eq!(project.state()["status"], "stopped");
    project.orchestrate(&["resume"]).exits(3);
    assert_eq!(project.sessions(), ["planner"]);

    project.orchestrate(&["approve"]).exits(0);
    assert_eq!(project.sessions(), ["planner", "worker:a", "planner"]);
    project.orchestrate(&["wait"]).exits(0);
    project.orchestrate(&["approve"]).exits(2);
}

#[test]
fn a_given_plan_needs_no_approval_and_its_planner_is_first_woken_at_the_end() {
    let project = Project::new();
    let plan = project.plan_file(json!({ "tasks": [worker("a")] }));

    project.run(&["--plan", &plan, "--verifiers", "planned"]).exits(0).says("no check");

    assert_eq!(project.sessions(), ["worker:a", "planner"]);
    assert_has(&project.prompt("planner", 1), &["The goal", "The work of worker:a."]);
    assert_has(&project.read("handoffs/_root.md"), &["The work of planner."]);
}

#[test]
fn a_stopped_run_exits_3_and_resume_finishes_it() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "signal working; await go")]);
    let run =
        project.start_tasks(json!([worker("a"), task("b", json!({ "dependsOn": ["a"] }))]), &[UNVERIFIED]);
    project.await_signal("working");

    project.orchestrate(&["stop"]).exits(0);
    project.signal("go");
    run.finish().exits(3).says("orchestrate resume");
    assert_eq!((project.state()["status"].clone(), project.times("worker:b")), (json!("stopped"), 0));

    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.sessions(), ["worker:a", "worker:b"]);
}

#[test]
fn a_goal_comes_from_a_file_or_standard_input_as_people_save_it() {
    let project = Project::new();
    project.acts(&[("planner.*", "handoff blocked")]);
    let file = project.stage("goal.md");
    std::fs::write(&file, "\u{feff}Café menu\r\n\r\n- one\r\n\r\n").unwrap();

    project.run(&["--goal-file", file.to_str().unwrap()]).exits(1);
    let mut piped = project.command(BINARY);
    piped.args(["run", "--goal-file", "-", "--no-sandbox", "--agent-cmd", "sh \"$STAGE/agent.sh\""]);
    Running::start(piped.stdin(std::fs::File::open(&file).unwrap())).finish().exits(1);

    assert_eq!(project.state()["rootSlug"], "cafe-menu-one");
    for number in [1, 2] {
        assert_has(&project.prompt("planner", number), &["```\nCafé menu\n\n- one\n```"]);
    }
}

#[test]
fn a_planners_edits_and_a_verifiers_never_land() {
    let project = Project::new();
    let meddle = "echo x > meddled; echo x > README.md; git add -A; git commit -qm meddled; echo x > a.txt";
    project.acts(&[
        ("planner.1", &format!("{meddle}; {}", publish(json!([worker("a")])))),
        ("planner.* | verifier:*", meddle),
    ]);

    project.start_planning(&[]).finish().exits(0);

    assert_eq!(project.landed(), ["README.md", "a.txt"]);
    assert_eq!([project.delivered("README.md"), project.delivered("a.txt")], ["A project.", "worker:a"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_whole_run_works_in_the_default_sandbox_and_writes_nothing_outside_it() {
    let project = Project::new();
    let escape = format!("echo x > {}/escaped", project.root.display());
    let plan = publish(json!([task("a", json!({ "checks": ["test -e a.txt"] })), worker("b")]));
    // The sandbox hides `$STAGE`, so this agent comes from the repository and keeps no records.
    project.write(
        "agent.sh",
        &format!(
            r###"plan() {{ echo "$1" > "$ORCHESTRATE_OUTBOX/plan.json"; exit; }}
            {escape}; git branch escaped
            case $ORCHESTRATE_ROLE in
            planner) [ -e a.txt ] || {plan} ;;
            worker) echo work > "$ORCHESTRATE_TASK.txt"; git add -A; git commit -qm work ;;
            esac
            printf '## Status\nsuccess\n## Verification\nunit-test-verified\n' > "$ORCHESTRATE_OUTBOX/handoff.md""###
        ),
    );
    project.write("check.sh", &format!("{escape}; ! env | grep -q dummy && touch built \"$TMPDIR/x\""));
    project.write("orchestrate.toml", &format!("setup = '{escape}; true'"));
    project.commit();
    let mut run = project.command(BINARY);
    run.args(["run", "Add a and b", "--slug", "t", "--yes", "--check", "sh check.sh"]);

    Running::start(run.args(["--agent-cmd", "sh agent.sh"]).env("OPENAI_API_KEY", "dummy")).finish().exits(0);

    assert_eq!(project.git(&["diff", "--name-only", "main", RESULT]), "a.txt\nb.txt");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), format!("main\n{RESULT}"));
}
