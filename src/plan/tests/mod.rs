//! Tests of reading and reviewing plans, and of lanes.

mod lanes;
mod reading;
mod reviewing;

use serde_json::{Value, json};

use super::{Fault, TaskSpec};

/// A worker called `name`, with `fields` on top.
fn task(name: &str, fields: Value) -> Value {
    let mut task = json!({"name": name, "type": "worker", "scopedGoal": "Do it."});
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

fn spec(name: &str, fields: Value) -> TaskSpec {
    serde_json::from_value(task(name, fields)).unwrap()
}

/// Asserts that there are exactly these faults, each given by its place and some words of its message.
#[track_caller]
fn assert_faults(faults: &[Fault], expected: &[(&str, &str)]) {
    let shown = faults.iter().map(|fault| format!("{fault}\n")).collect::<String>();
    for (place, words) in expected {
        let found = faults.iter().any(|fault| fault.place == *place && fault.message.contains(words));
        assert!(found, "no `{place}` with `{words}` in:\n{shown}");
    }
    assert_eq!(faults.len(), expected.len(), "{shown}");
}
