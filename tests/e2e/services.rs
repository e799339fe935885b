//! Test services, from the config file to a result.

use serde_json::json;

use crate::harness::expect::assert_has;
use crate::harness::{Project, worker};

fn project(service: &str) -> Project {
    let project = Project::new();
    project.write("db.sh", service);
    project.write(
        "orchestrate.toml",
        r#"checks = ['test "$(cat "$TMPDIR/db")" = "$DB"']
        env = { DB = "$ORCHESTRATE_PORT_1" }
        services.db = { run = 'sh db.sh', ready = 'test -s "$TMPDIR/db"' }"#,
    );
    project.commit();
    project
}

const SERVICE: &str = r#"echo $ORCHESTRATE_PORT_1 > "$TMPDIR/db"; exec sleep 600"#;

#[test]
fn the_checks_of_a_run_and_of_its_merge_have_the_services() {
    let project = project(SERVICE);
    project.run_tasks(json!([worker("a")]), &[]).exits(0);
    project.write("later.txt", "The branch has moved.\n");
    project.commit();
    project.orchestrate(&["merge"]).exits(0);
    assert!(project.file("checks/merge/service-db.log").exists());
}

#[test]
fn a_service_that_does_not_start_on_the_base_stops_the_run_with_its_log() {
    let project = project("echo 'cannot open the data directory'; exit 1");
    let refusal = project.run_tasks(json!([worker("a")]), &[]).exits(2).stderr;
    assert_has(&refusal, &["the service `db` did not start", "cannot open the data directory", "`services`"]);
    assert!(project.sessions().is_empty());
}

#[test]
fn a_services_script_is_protected() {
    let project = project(SERVICE);
    project.script("[ $ORCHESTRATE_ROLE != worker ] || echo >> db.sh");
    project.run_tasks(json!([worker("a")]), &[]).says("protected, so undo their changes: db.sh");
}

#[test]
fn a_service_with_no_ready_command_must_at_least_start() {
    let project = Project::new();
    project.write("orchestrate.toml", "checks = ['true']\nservices.db = { run = 'no-such-server' }");
    project.commit();
    project.run_tasks(json!([worker("a")]), &[]).exits(2).says("`no-such-server` ended (exit 127)\n");
}
