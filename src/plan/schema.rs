//! The plan's JSON schema, and its errors put in words that say what to write.

use std::sync::LazyLock;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Value, json};

use super::fault::{Fault, place, quoted};
use super::json::join;
use super::types::Plan;
use crate::text::nearest;

static SCHEMA: LazyLock<Value> = LazyLock::new(schema);
static VALIDATOR: LazyLock<Validator> =
    LazyLock::new(|| jsonschema::validator_for(&SCHEMA).expect("the generated schema is valid"));

/// The schema of a plan file, as in `schemas/plan.schema.json`.
pub fn schema() -> Value {
    let mut schema = schemars::schema_for!(Plan).to_value();
    schema["properties"]["$schema"] =
        json!({ "description": "Where editors find this schema.", "type": "string" });
    schema["required"] = json!(["goal", "rootSlug", "tasks"]);
    schema
}

/// Lists the document's schema faults, and removes the fields that they are in so that the rest can be read.
pub(super) fn prune(document: &mut Value, is_revision: bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut unreadable = Vec::new();
    for error in VALIDATOR.iter_errors(document) {
        let pointer = error.instance_path().to_string();
        // Unknown keys are never entered, so every step is an index or a field of the schema.
        let steps: Vec<_> = pointer.split('/').skip(1).collect();
        let field = steps.iter().rfind(|step| !is_index(step)).copied().unwrap_or_default();
        let path = steps.iter().fold(String::new(), |path, step| {
            if is_index(step) { format!("{path}[{step}]") } else { join(&path, step) }
        });
        let task = match steps[..] {
            ["tasks", index, ..] => document.pointer(&format!("/tasks/{index}/name")).and_then(Value::as_str),
            _ => None,
        };
        let mut report = |path: &str, message| {
            let path = if path.is_empty() { "plan" } else { path };
            faults.push(Fault::new(place(path, task.unwrap_or_default()), message));
        };
        match error.kind() {
            Kind::AdditionalProperties { unexpected } => {
                for key in unexpected {
                    report(&join(&path, key), unknown_field(key, field));
                    unreadable.push((pointer.clone(), key.clone()));
                }
                continue;
            }
            Kind::Required { .. } if is_revision && steps.is_empty() => {}
            Kind::Required { property } => {
                let key = property.as_str().unwrap_or_default();
                let values = choices(key).map(|values| format!(": {values}")).unwrap_or_default();
                report(&join(&path, key), format!("this field is required{values}"));
            }
            _ => {
                let found = quoted(&error.instance().to_string());
                report(&path, format!("write {}, not {found}", expected(field, steps.last().copied())));
            }
        }
        match steps[..] {
            ["tasks", index, key, ..] => unreadable.push((format!("/tasks/{index}"), key.to_owned())),
            ["tasks", _] | [] => {}
            [key, ..] => unreadable.push((String::new(), key.to_owned())),
        }
    }
    for (pointer, key) in unreadable {
        if let Some(Value::Object(fields)) = document.pointer_mut(&pointer) {
            fields.shift_remove(&key);
        }
    }
    faults
}

fn is_index(step: &str) -> bool {
    step.starts_with(|c: char| c.is_ascii_digit())
}

/// The fields of the objects in the list called `list`, or of the plan itself.
fn fields_of(list: &str) -> impl Iterator<Item = (&'static str, &'static Value)> {
    let object = match list {
        "tasks" => &SCHEMA["$defs"]["TaskSpec"],
        "measurements" => &SCHEMA["$defs"]["Measurement"],
        "answers" => &SCHEMA["$defs"]["Answer"],
        "decisions" => &SCHEMA["$defs"]["Decision"],
        _ => &*SCHEMA,
    };
    object["properties"].as_object().into_iter().flatten().map(|(key, schema)| (key.as_str(), schema))
}

fn unknown_field(key: &str, list: &str) -> String {
    let names = || fields_of(list).map(|(name, _)| name).filter(|name| *name != "$schema");
    let has = |list| fields_of(list).any(|(name, _)| name == key);
    let advice = match (list, nearest(key, names())) {
        ("tasks", _) if key == "goal" => "did you mean `scopedGoal`?".to_owned(),
        ("tasks", _) if key == "acceptanceCriteria" => "did you mean `acceptance`?".to_owned(),
        ("tasks", _) if has("") => "it belongs at the top of the plan".to_owned(),
        (_, Some(name)) => format!("did you mean `{name}`?"),
        ("", None) if has("tasks") => "it belongs in a task, under `tasks`".to_owned(),
        (_, None) => format!("the fields here are {}", Vec::from_iter(names()).join(", ")),
    };
    format!("unknown field; {advice}")
}

fn choices(field: &str) -> Option<&'static str> {
    match field {
        "type" => Some(r#""worker", "verifier" or "subplanner""#),
        "agent" => Some(r#""claude", "codex", "gemini", "opencode", "manual" or "command""#),
        "parser" => Some(r#"{"kind": "wc-l"} or {"kind": "regex", "pattern": "...", "flags": "i"}"#),
        _ => None,
    }
}

/// What belongs at `step`, which is `field` itself or an index in it.
fn expected(field: &str, step: Option<&str>) -> &'static str {
    let lists = ["", "tasks", "measurements", "answers", "decisions"];
    let holds_objects = lists.contains(&field);
    let schema =
        lists.into_iter().flat_map(fields_of).find(|(name, _)| *name == field).map(|(_, schema)| schema);
    let kind = schema.and_then(|schema| schema["type"].as_str().or(schema["type"][0].as_str()));
    choices(field).unwrap_or(match (kind, step == Some(field)) {
        (Some("array"), true) if holds_objects => "a list of objects",
        (Some("array"), true) => "a list of strings",
        _ if holds_objects => "an object",
        (Some("boolean"), _) => "true or false",
        (Some("integer"), _) => "a whole number of at least 1",
        (Some("number"), _) => "a number",
        _ => "a string",
    })
}
