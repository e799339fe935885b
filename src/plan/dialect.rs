//! Other ways to write the same plan: `null` for an absent field, and the forms of Cursor's plugin and its port.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::fault::{Fault, field_place, quoted};
use super::name::is_name;
use super::types::{Plan, TaskType};

const FOREIGN_IN_PLAN: [&str; 9] = [
    "dispatcher",
    "prBase",
    "repoUrl",
    "syncStateToGit",
    "slackChannel",
    "slackKickoffRef",
    "andonStateRef",
    "andonStatePath",
    "selfAgentId",
];
const FOREIGN_IN_TASK: [&str; 2] = ["openPR", "slackTs"];

/// Rewrites the document in the schema's terms, and returns the notice about what was ignored.
pub(super) fn translate(document: &mut Value, faults: &mut Vec<Fault>) -> Option<String> {
    remove_nulls(document);
    let plan = document.as_object_mut()?;
    let mut ignored = BTreeSet::new();
    ignored.extend(FOREIGN_IN_PLAN.into_iter().filter(|key| plan.shift_remove(*key).is_some()));
    plan.shift_remove("$schema");
    let tasks = plan.get_mut("tasks").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, task) in tasks.enumerate() {
        let Some(task) = task.as_object_mut() else { continue };
        ignored.extend(FOREIGN_IN_TASK.into_iter().filter(|key| task.shift_remove(*key).is_some()));
        // The schema takes `2.0` for an integer, and serde does not. The cast also caps a count that is too large.
        if let Some(attempts) = task.get_mut("maxAttempts")
            && let Some(count) = attempts.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0)
        {
            *attempts = (count as u32).into();
        }
        let Some(id) = task.shift_remove("id") else { continue };
        let name = task.entry("name").or_insert_with(|| id.clone());
        if *name != id {
            let place = field_place(index, "id", name.as_str().unwrap_or_default());
            faults
                .push(Fault::new(place, "`id` means the same as `name`, but they differ; keep only `name`"));
        }
    }
    let ignored = Vec::from_iter(ignored).join(", ");
    (!ignored.is_empty()).then(|| format!("ignored, since they only apply to Cursor's plugin: {ignored}"))
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}

/// Leaves one way to say that a task follows another.
///
/// A revision does not show all of a task's siblings, so it takes any task's branch for a sibling's.
pub(super) fn normalise(plan: &mut Plan, is_revision: bool) {
    let targets: HashMap<_, _> =
        plan.tasks.iter().map(|task| (task.name.clone(), task.verifies.clone())).collect();
    for task in &mut plan.tasks {
        for text in [&mut task.verifies, &mut task.starting_ref, &mut task.model] {
            text.take_if(|text| text.trim().is_empty());
        }
        let sibling = task.starting_ref.as_deref().and_then(task_branch).filter(|(slug, name)| {
            plan.root_slug.as_ref().is_none_or(|own| own == slug)
                && (targets.contains_key(*name) || is_revision && *name != "result")
        });
        if let Some(sibling) = sibling.map(|(_, name)| name.to_owned()) {
            task.starting_ref = None;
            if sibling != task.name && !task.depends_on.contains(&sibling) {
                task.depends_on.push(sibling);
            }
        }
        if let (TaskType::Verifier, Some(target)) = (task.kind, &task.verifies) {
            // The verifiers of one target all judge it before any of them counts as landed.
            let is_fellow = |name: &String| *name != task.name && targets.get(name) == Some(&task.verifies);
            task.depends_on.retain(|name| name != target && !is_fellow(name));
        }
    }
}

/// The faults of a whole plan whose tasks start from the branch of a task that it does not have.
pub(super) fn unknown_branches(plan: &Plan) -> impl Iterator<Item = Fault> {
    plan.tasks.iter().enumerate().filter_map(|(index, task)| {
        let (slug, name) = task_branch(task.starting_ref.as_ref()?)?;
        (plan.root_slug.as_deref() == Some(slug)).then(|| {
            let message = format!("this is the branch of {}, but no task has that name", quoted(name));
            Fault::new(field_place(index, "startingRef", &task.name), message)
        })
    })
}

/// The slug and the task in `orch/<slug>/<task>`.
fn task_branch(name: &str) -> Option<(&str, &str)> {
    let branch =
        ["refs/heads/", "origin/"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    branch.strip_prefix("orch/")?.split_once('/').filter(|(_, task)| is_name(task))
}
