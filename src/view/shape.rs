//! Which mode suits a plan, judged by how much of it could run at the same time.

use std::collections::BTreeMap;

use crate::plan::{self, Plan, TaskSpec, TaskType};
use crate::settings::Mode;

/// The mode, and the reason as a clause.
pub fn suitable_mode(plan: &Plan, jobs: usize) -> (Mode, String) {
    if let Some(task) = plan.tasks.iter().find(|task| task.kind == TaskType::Subplanner) {
        return (Mode::Tree, format!("{} needs a planner of its own, which rounds do not have", task.name));
    }
    // Tasks that start chains of the same length cannot depend on each other.
    let mut waves = BTreeMap::<u32, Vec<&TaskSpec>>::new();
    let chains = plan::chain_lengths(&plan.tasks.iter().collect::<Vec<_>>());
    for (task, chain) in plan.tasks.iter().zip(chains).filter(|(task, _)| task.kind == TaskType::Worker) {
        waves.entry(chain).or_default().push(task);
    }
    let count = waves.values().map(Vec::len).sum::<usize>();
    let abreast = waves.values().map(|wave| abreast(wave, &plan.shared_paths, jobs)).max().unwrap_or(0);
    match (count, abreast) {
        (0..=1, _) => {
            (Mode::Tree, "with one task, no later round could gain from a kept conversation".into())
        }
        (_, 2..) => (Mode::Tree, format!("{abreast} of its {count} tasks can run at the same time")),
        _ if waves.len() == count => {
            (Mode::Rounds, format!("its {count} tasks form one chain, each built on the last"))
        }
        _ if jobs == 1 => (Mode::Rounds, format!("with one job, its {count} tasks take turns anyway")),
        _ => (Mode::Rounds, format!("shared lanes or resources make its {count} tasks take turns")),
    }
}

/// How many of these independent tasks can run together, up to `jobs`.
fn abreast(wave: &[&TaskSpec], shared: &[String], jobs: usize) -> usize {
    let mut together = Vec::<&TaskSpec>::new();
    for &task in wave {
        let clashes =
            |&other: &&TaskSpec| !plan::serialised(&[task.clone(), other.clone()], shared, 1).is_empty();
        if together.len() < jobs && !together.iter().any(clashes) {
            together.push(task);
        }
    }
    together.len()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn rounds_suit_a_plan_only_when_its_tasks_must_take_turns() {
        let judge = |fields: [Value; 2], jobs| {
            let tasks = ["a", "b"].into_iter().zip(fields).map(|(name, fields)| {
                let mut task = json!({ "name": name, "type": "worker", "scopedGoal": name });
                task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
                serde_json::from_value(task).unwrap()
            });
            suitable_mode(&Plan { tasks: tasks.collect(), ..Plan::default() }, jobs).0
        };
        let lane = |path| json!({ "pathsAllowed": [path] });
        assert_eq!(judge([lane("a"), lane("b")], 4), Mode::Tree);
        assert_eq!(judge([lane("a"), lane("b")], 1), Mode::Rounds);
        assert_eq!(judge([lane("a"), lane("a/b")], 4), Mode::Rounds);
        assert_eq!(judge([lane("a"), json!({ "dependsOn": ["a"] })], 4), Mode::Rounds);
        assert_eq!(judge([lane("a"), json!({ "dependsOn": ["a"], "type": "subplanner" })], 4), Mode::Tree);
        assert_eq!(judge([lane("a"), json!({ "verifies": "a", "type": "verifier" })], 4), Mode::Tree);
    }
}
