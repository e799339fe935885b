//! No variable is withheld from a check in silence.

use serde_json::json;

use crate::harness::expect::{assert_has, assert_lacks};
use crate::harness::{Project, revise, task, worker};

fn project() -> Project {
    let mut project = Project::new();
    project.set_variable("TEST_DATABASE_URL", "postgres://test:hunter2@localhost/test");
    project.set_variable("DEPLOY_TOKEN", "dummy");
    project
}

#[test]
fn a_run_is_refused_until_a_variable_that_its_check_names_is_settled() {
    let project = project();
    project.write("check.sh", "# DEPLOY_TOKEN is not needed.\nsh db/test.sh\n");
    project.write("db/test.sh", "test -z \"$TEST_DATABASE_URL$MY_DEPLOY_TOKEN\"\n");
    project.write("orchestrate.toml", "checks = ['sh check.sh']\n");
    project.commit();

    let refusal = project.run_tasks(json!([worker("a")]), &[]).exits(2).stderr;
    let cures = ["[env]\n    TEST_DATABASE_URL = \"\"\n", "pass_env = [\"TEST_DATABASE_URL\"]"];
    assert_has(&refusal, &[&["db/test.sh names TEST_DATABASE_URL"], &cures[..]].concat());
    assert_lacks(&refusal, &["hunter2", "DEPLOY_TOKEN"]);
    assert!(project.sessions().is_empty());
    let doctor = ["doctor", "--no-sandbox", "--agent", "manual"];
    project
        .orchestrate(&doctor)
        .exits(2)
        .says("checks: DEPLOY_TOKEN, TEST_DATABASE_URL.")
        .says("TEST_DATABASE_URL = \"\"");

    project.write("orchestrate.toml", &format!("checks = ['sh check.sh']\n{}", cures[0]));
    project.orchestrate(&doctor).exits(0);
    project.run_tasks(json!([worker("a")]), &[]).exits(0).says("Withheld from checks: DEPLOY_TOKEN. ");
}

#[test]
fn only_what_a_check_runs_and_would_lack_counts() {
    let project = project();
    let scripts = json!({ "scripts": { "test": "echo $TEST_DATABASE_URL", "deploy": "echo $DEPLOY_TOKEN" } });
    project.write("package.json", &scripts.to_string());
    project.write("orchestrate.toml", "[grants.deploy]\nmeaning = 'Deploy.'\nenv = ['DEPLOY_TOKEN']\n");
    project.commit();
    let refusal =
        project.run_tasks(json!([task("a", json!({ "checks": ["npm test"] }))]), &[]).exits(2).stderr;
    assert_has(&refusal, &["package.json names TEST_DATABASE_URL"]);
    assert_lacks(&refusal, &["DEPLOY_TOKEN"]);

    let granted = task("a", json!({ "checks": ["test -n \"$DEPLOY_TOKEN\""], "grants": ["deploy"] }));
    let own_value = "TEST_DATABASE_URL=x sh -c 'test $TEST_DATABASE_URL = x'";
    project.run_tasks(json!([granted]), &["--grant", "deploy", "--check", own_value]).exits(0);
}

#[test]
fn a_check_that_a_planner_adds_goes_back_if_it_names_one() {
    let project = project();
    let check = |command: &str| revise(json!({ "tasks": [task("b", json!({ "checks": [command] }))] }));
    project.acts(&[
        ("planner.1", &revise(json!({ "checks": ["echo $DEPLOY_TOKEN"], "tasks": [worker("a")] }))),
        ("planner.2", &revise(json!({ "tasks": [worker("a")] }))),
        ("worker:a.1", "echo 'echo $TEST_DATABASE_URL' > db.sh"),
        ("planner.3", &check("sh db.sh")),
        ("planner.4", &check("TEST_DATABASE_URL= sh db.sh")),
    ]);

    project.start_planning(&["--verifiers", "planned"]).finish().exits(0);

    assert_has(&project.prompt("planner", 2), &["was refused", "names DEPLOY_TOKEN"]);
    assert_has(&project.prompt("planner", 4), &["db.sh names TEST_DATABASE_URL", "TEST_DATABASE_URL=value"]);
    assert_lacks(&project.prompt("planner", 4), &["hunter2"]);
    project.assert_tasks(&[("b", "landed", 0)]);
}
