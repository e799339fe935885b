//! Syntax, shape, values, names and the plans of other tools.

use serde_json::{Value, json};

use super::{assert_faults, task};
use crate::plan::{Context, Fault, is_name, read_plan, read_revision, schema, slug_of};

const CURSOR: &str = include_str!("../../../tests/fixtures/plans/cursor.json");
const PORT: &str = include_str!("../../../tests/fixtures/plans/port.json");

fn faults(text: &str) -> Vec<Fault> {
    read_revision(text).review(&Context::default())
}

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/plan.schema.json");
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(path, format!("{:#}\n", schema())).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(committed == schema(), "the schema has drifted; run `UPDATE_SCHEMAS=1 cargo test schema`");
}

#[test]
fn plans_of_cursors_plugin_and_its_port_load_as_they_are() {
    let cursor = read_plan(CURSOR);
    assert_faults(&cursor.review(&Context::default()), &[]);
    assert!(
        matches!(&cursor.notices[..], [notice] if notice.contains("openPR") && notice.contains("repoUrl"))
    );
    let [first, second, verifier, merge] = &cursor.plan.tasks[..] else { panic!("{cursor:?}") };
    assert_eq!(first.model.as_deref(), Some("composer-2-fast"));
    assert_eq!((&second.starting_ref, &second.depends_on[..]), (&None, &[first.name.clone()][..]));
    assert!(verifier.depends_on.is_empty());
    assert_eq!(merge.starting_ref.as_deref(), Some("release/2"));

    let port = read_plan(PORT);
    assert_faults(&port.review(&Context::default()), &[]);
    assert!(port.notices.is_empty());
    assert_eq!(read_plan(&format!("\u{feff}{}\r\n", PORT.replace('\n', "\r\n"))).plan, port.plan);
}

#[test]
fn a_plan_file_needs_more_than_a_revision() {
    let text = r#"{"$schema": "x", "summary": null, "drop": null}"#;
    assert_faults(&faults(text), &[]);
    assert_faults(
        &read_plan(text).faults,
        &[("goal", "required"), ("rootSlug", "required"), ("tasks", "required")],
    );
    let plan = json!({"goal": " ", "rootSlug": "My Run", "tasks": []});
    assert_faults(&read_plan(&plan.to_string()).faults, &[("goal", "empty"), ("rootSlug", "`my-run`")]);
    let plan =
        json!({"goal": "g", "rootSlug": "r", "tasks": [task("a", json!({"startingRef": "orch/r/b"}))]});
    assert_faults(&read_plan(&plan.to_string()).faults, &[("tasks[0].startingRef (a)", "no task")]);
}

#[test]
fn broken_json_has_a_position_and_loses_nothing_in_silence() {
    assert_faults(&faults("{\r\n  \"goal\": \"éé\" x}"), &[("line 2, column 16", "not JSON")]);
    assert_faults(&faults("[]"), &[("plan", "an object")]);
    let text = format!(
        r#"{{"tasks": [{}], "tasks": [{}]}}"#,
        task("a", json!({})),
        task("b", json!({"dependsOn": ["a"]}))
    );
    assert_faults(&faults(&text), &[("tasks", "twice")]);
    let text = r#"{"tasks": [{"name": "a", "type": "worker", "scopedGoal": "x", "name": "b"}]}"#;
    assert_faults(&faults(text), &[("tasks[0].name", "twice")]);
}

#[test]
fn faults_of_shape_value_and_graph_come_in_one_round() {
    let measurements = json!([
        {"name": "m", "command": "x", "tolerance": 1, "toleranceFraction": 10},
        {"name": "m", "command": "", "parser": {"kind": "regex", "pattern": "("}},
    ]);
    let plan = json!({"check": [], "checks": [" "], "sharedPaths": ["../x"], "tasks": [
        task("a", json!({"dependson": [], "brief": null, "dependsOn": ["b", "routs"], "budget": 0, "maxAttempts": 0})),
        7,
        {"id": "b", "type": "wroker", "checks": "make", "acceptance": [1], "readOnly": "yes"},
        task("routes", json!({"pathsAllowed": ["./ok/", "/etc", "!x", "a\\b"], "model": "-x", "startingRef": "--all", "scopedGoal": ""})),
        task("_root", json!({"id": "other", "measurements": measurements})),
        task("c", json!({"agent": "cursor", "measurements": [{"name": "m", "command": "x", "parser": "wc"}]})),
    ]});
    assert_faults(
        &faults(&plan.to_string()),
        &[
            ("check", "did you mean `checks`?"),
            ("checks[0]", "empty"),
            ("sharedPaths[0]", "`..`"),
            ("tasks[0].dependson (a)", "did you mean `dependsOn`?"),
            ("tasks[0].dependsOn[1] (a)", "did you mean `routes`?"),
            ("tasks[0].budget (a)", "more than 0"),
            ("tasks[0].maxAttempts (a)", "at least 1"),
            ("tasks[1]", "write an object, not `7`"),
            ("tasks[2].type (b)", "\"subplanner\""),
            ("tasks[2].scopedGoal (b)", "required"),
            ("tasks[2].checks (b)", "a list of strings"),
            ("tasks[2].acceptance[0] (b)", "a string"),
            ("tasks[2].readOnly (b)", "true or false"),
            ("tasks[3].scopedGoal (routes)", "empty"),
            ("tasks[3].pathsAllowed[1] (routes)", "absolute"),
            ("tasks[3].pathsAllowed[2] (routes)", "pathsForbidden"),
            ("tasks[3].pathsAllowed[3] (routes)", "backslash"),
            ("tasks[3].model (routes)", "flag"),
            ("tasks[3].startingRef (routes)", "flag"),
            ("tasks[4].id (_root)", "differ"),
            ("tasks[4].name (_root)", "not a name"),
            ("tasks[4].measurements[0].tolerance (_root)", "`toleranceFraction`"),
            ("tasks[4].measurements[0].toleranceFraction (_root)", "0 to 1"),
            ("tasks[4].measurements[1].name (_root)", "its own"),
            ("tasks[4].measurements[1].command (_root)", "empty"),
            ("tasks[4].measurements[1].parser (_root)", "unclosed group"),
            ("tasks[5].agent (c)", "\"claude\""),
            ("tasks[5].measurements[0].parser (c)", "\"wc-l\""),
        ],
    );
}

#[test]
fn names_and_slugs() {
    assert!(["a", "2fa", "a--b-"].into_iter().all(is_name));
    assert!(!["", "-a", "_root", "a.b", "a/b", "A", "é", &"a".repeat(81)].into_iter().any(is_name));
    assert_eq!(slug_of("Add a REST API with tests, and more"), "add-rest-api-with-tests");
    assert_eq!(slug_of("Répare l’été"), "repare-lete");
    assert_eq!(slug_of("Добавить тесты"), "dobavit-testy");
    assert!(["", "--", "添加测试", "🎉", &"x".repeat(500)].into_iter().all(|goal| is_name(&slug_of(goal))));
}

#[test]
fn a_damaged_plan_is_refused_or_keeps_all_its_tasks() {
    let mut rng = fastrand::Rng::with_seed(3);
    let junk = [
        json!(null),
        json!(-1),
        json!(1.0),
        json!(1e30),
        json!(""),
        json!("\u{1b}[2J/~"),
        json!([[]]),
        json!({"0\u{1b}": 1}),
    ];
    for _ in 0..1000 {
        let mut plan: Value = serde_json::from_str(CURSOR).unwrap();
        for _ in 0..rng.usize(1..4) {
            let mut at = &mut plan["tasks"];
            while rng.usize(..8) > 0
                && (at.get(0).is_some() || at.as_object().is_some_and(|map| !map.is_empty()))
            {
                at = match at {
                    Value::Array(items) => rng.choice(items.iter_mut()).unwrap(),
                    object => rng.choice(object.as_object_mut().unwrap().values_mut()).unwrap(),
                };
            }
            *at = rng.choice(&junk).unwrap().clone();
        }
        let draft = read_plan(&plan.to_string());
        let faults = draft.review(&Context::default());
        assert!(faults.iter().all(|fault| !fault.to_string().contains(char::is_control)), "{faults:?}");
        if faults.is_empty() {
            assert_eq!(draft.plan.tasks.len(), plan["tasks"].as_array().unwrap().len(), "{plan}");
            assert!(draft.plan.tasks.iter().all(|task| is_name(&task.name)), "{plan}");
            assert_eq!(read_plan(&serde_json::to_string(&draft.plan).unwrap()).plan, draft.plan);
        }
    }
}

#[test]
fn a_whole_number_of_attempts_may_be_written_in_any_way() {
    for (written, read) in [(2.0, Some(2)), (1e12, Some(u32::MAX)), (2.5, None), (-1.0, None)] {
        let draft =
            read_revision(&json!({"tasks": [task("a", json!({"maxAttempts": written}))]}).to_string());
        assert_eq!((draft.plan.tasks[0].max_attempts, draft.faults.is_empty()), (read, read.is_some()));
    }
}
