//! `init` writes a config that works, and never over one that is there.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{BINARY, Project, Running, worker};

#[test]
fn init_names_only_committed_checks_in_a_file_that_its_schema_accepts() {
    let project = Project::new();
    project.write("package.json", "\u{feff}{\r\n\"scripts\": {\"test\": \"node --test\"}}\r\n");
    project.write("package-lock.json", "{}");
    project.write("src/index.js", "");
    project.commit();
    project.write("go.mod", "module scratch\n");

    let mut init = project.command(BINARY);
    Running::start(init.arg("init").current_dir(project.root.join("src")))
        .finish()
        .exits(0)
        .says("npm run test");

    let text = fs::read_to_string(project.root.join("orchestrate.toml")).unwrap();
    assert_eq!(toml::from_str::<Value>(&text).unwrap(), json!({ "checks": ["npm run test"] }));
    let schema = text.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
    let schema: Value = orchestrate::disk::read_json(&project.root.join(schema)).unwrap();
    let lines =
        text.lines().map(|line| line.strip_prefix("# ").filter(|it| it.contains(" = ")).unwrap_or(line));
    let everything: Value = toml::from_str(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!(everything["setup"], "npm ci --no-audit --no-fund");
    assert!(jsonschema::is_valid(&schema, &everything));
    assert!(!jsonschema::is_valid(&schema, &json!({ "chekcs": [] })));
    assert_eq!(project.git(&["status", "--porcelain"]), "?? go.mod\n?? orchestrate.toml");
}

#[test]
fn a_project_with_no_known_tool_gets_a_config_that_a_run_accepts() {
    let project = Project::new();

    project.orchestrate(&["init"]).exits(0).says("No check was found");

    project.run_tasks(json!([worker("a")]), &[]).exits(0);
}

#[test]
fn init_never_overwrites() {
    let project = Project::new();
    project.write("orchestrate.toml", "jobs = 2\n");

    project.orchestrate(&["init"]).exits(2).says("left as it is");

    assert_eq!(fs::read_to_string(project.root.join("orchestrate.toml")).unwrap(), "jobs = 2\n");
    assert!(project.root.join(".orchestrate/config.schema.json").exists());
}

#[test]
fn init_says_where_each_check_came_from_and_which_servers_ci_has() {
    let project = Project::new();
    let workflow = "\u{feff}on: push\r\njobs:\r\n  unit:\r\n    services: {db: {image: 'postgres:16'}}\r\n    \
        steps:\r\n      - run: go test -race ./...\r\n        working-directory: api\r\n";
    project.write(".github/workflows/ci.yml", workflow);
    project.write("api/go.mod", "");
    project.write("app/pom.xml", "");
    project.commit();

    let output = project.orchestrate(&["init"]).exits(0).says("postgres:16");

    output.says("go test -race ./...  (from .github/workflows/ci.yml, job unit)").says("(from app/pom.xml)");
    let config: Value =
        toml::from_str(&fs::read_to_string(project.root.join("orchestrate.toml")).unwrap()).unwrap();
    assert_eq!(config["checks"], json!(["cd api && go test -race ./...", "cd app && mvn -B test"]));
    assert_eq!(config["test_reports"][1], "**/target/surefire-reports/TEST-*.xml");
}
