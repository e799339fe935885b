//! From a plan's text to a draft: all that could be read, and the faults in the rest.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Fault, place};
use super::name::name_fault;
use super::types::{Plan, TaskSpec};
use super::{dialect, json, schema};

/// The largest plan, in bytes: room for 10,000 tasks with a page of brief each.
pub const PLAN_LIMIT: u64 = 32 << 20;

/// A plan as it was read. It may be used only once [`Draft::review`] finds nothing.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub plan: Plan,
    /// Faults of syntax and shape.
    pub faults: Vec<Fault>,
    pub notices: Vec<String>,
}

/// Reads a plan file, which needs `goal`, `rootSlug` and `tasks`.
pub fn read_plan(text: &str) -> Draft {
    let mut draft = read(text, false);
    if draft.plan.goal.as_ref().is_some_and(|goal| goal.trim().is_empty()) {
        draft.faults.push(Fault::new("goal", "the goal is empty; say what the run is for"));
    }
    let slug_fault = draft.plan.root_slug.as_deref().and_then(name_fault);
    draft.faults.extend(slug_fault.map(|message| Fault::new("rootSlug", message)));
    draft.faults.extend(dialect::unknown_branches(&draft.plan));
    draft
}

/// Reads the `plan.json` in a planner's outbox, which needs no field.
pub fn read_revision(text: &str) -> Draft {
    read(text, true)
}

fn read(text: &str, is_revision: bool) -> Draft {
    let unreadable = |fault| Draft { faults: vec![fault], ..Draft::default() };
    if text.len() as u64 > PLAN_LIMIT {
        let message = format!("a plan may have {} MiB at most; give parts to subplanners", PLAN_LIMIT >> 20);
        return unreadable(Fault::new("plan", message));
    }
    let (mut document, mut faults) = match json::parse(text) {
        Ok(parsed) => parsed,
        Err(fault) => return unreadable(fault),
    };
    let lost_tasks = faults.iter().any(|fault| fault.place == "tasks");
    let notices = Vec::from_iter(dialect::translate(&mut document, &mut faults));
    faults.extend(schema::prune(&mut document, is_revision));
    let Value::Object(mut fields) = document else {
        return Draft { faults, ..Draft::default() };
    };
    // With one of two task lists missing, faults in the graph would be guesses.
    let tasks = fields.shift_remove("tasks").filter(|_| !lost_tasks);
    let mut plan = Plan::deserialize(Value::Object(fields)).unwrap_or_else(|error| {
        faults.push(Fault::new("plan", error.to_string()));
        Plan::default()
    });
    if let Some(Value::Array(tasks)) = tasks {
        plan.tasks =
            tasks.into_iter().enumerate().map(|(index, task)| read_task(index, task, &mut faults)).collect();
    }
    dialect::normalise(&mut plan, is_revision);
    Draft { plan, faults, notices }
}

/// A task keeps its position whatever is wrong with it, so that later faults have the right place.
/// The schema has already reported each required field that is filled in here.
fn read_task(index: usize, task: Value, faults: &mut Vec<Fault>) -> TaskSpec {
    let Value::Object(mut fields) = task else { return TaskSpec::default() };
    let kind = if fields.contains_key("verifies") { "verifier" } else { "worker" };
    for (key, stand_in) in [("name", ""), ("type", kind), ("scopedGoal", "")] {
        fields.entry(key).or_insert_with(|| json!(stand_in));
    }
    let name = fields["name"].as_str().unwrap_or_default().to_owned();
    TaskSpec::deserialize(Value::Object(fields)).unwrap_or_else(|error| {
        faults.push(Fault::new(place(&format!("tasks[{index}]"), &name), error.to_string()));
        TaskSpec { name, ..TaskSpec::default() }
    })
}
