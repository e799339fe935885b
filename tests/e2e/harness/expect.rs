//! Short ways to cast the scripted agent, and to say what a run must have done.

use std::fs;

use serde_json::{Value, json};

use super::{Project, RESULT, Running, revise, task};

/// The arguments of a run whose test is not about verifiers.
pub const UNVERIFIED: &str = "--verifiers=planned";

pub fn subplanner(name: &str) -> Value {
    task(name, json!({ "type": "subplanner" }))
}

/// A worker that waits for another task.
pub fn after(name: &str, dependency: &str) -> Value {
    task(name, json!({ "dependsOn": [dependency] }))
}

/// A script's command that answers with these tasks.
pub fn publish(tasks: Value) -> String {
    revise(json!({ "tasks": tasks }))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "`{part}` is in:\n{text}"));
}

impl Project {
    /// Scripts the agent. A session runs the commands of the first shell pattern that matches `$WHO.$N`.
    pub fn acts(&self, parts: &[(&str, &str)]) {
        let arms: String = parts.iter().map(|(who, does)| format!("{who})\n{does}\n;;\n")).collect();
        self.script(&format!("case $WHO.$N in\n{arms}esac\n"));
    }

    /// Starts a run that has a root planner, a check that passes, and approval.
    pub fn start_planning(&self, args: &[&str]) -> Running {
        self.start_run(&[&["The goal", "--yes", "--check", "true"], args].concat())
    }

    /// Sandboxed jobs can write `$STAGE`, whatever else it says.
    pub fn write_user_config(&self, config: &str) {
        let dir = self.home().join(".config/orchestrate");
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("config.toml"), format!("writable = [{:?}]\n{config}", self.stage(""))).unwrap();
    }

    /// How many sessions `who` has had.
    pub fn times(&self, who: &str) -> usize {
        self.sessions().iter().filter(|session| *session == who).count()
    }

    /// What sessions and checks have written to a file in `$STAGE`, or nothing.
    pub fn staged(&self, name: &str) -> String {
        fs::read_to_string(self.stage(name)).unwrap_or_default()
    }

    /// The text of a file on the result branch.
    #[track_caller]
    pub fn delivered(&self, path: &str) -> String {
        self.git(&["show", &format!("{RESULT}:{path}")])
    }

    /// Asserts each task's status, and the attempts that it was charged.
    #[track_caller]
    pub fn assert_tasks(&self, expected: &[(&str, &str, u64)]) {
        let state = self.state();
        for &(path, status, attempts) in expected {
            let task = state["tasks"].as_array().unwrap().iter().find(|task| task["path"] == path);
            let found = task.map(|task| (task["status"].as_str(), task["attempts"].as_u64()));
            assert_eq!(found, Some((Some(status), Some(attempts))), "{path} in {:#}", state["tasks"]);
        }
    }

    /// Waits until the reason that `status` gives for the task has these words.
    #[track_caller]
    pub fn wait_for_why(&self, path: &str, words: &str) {
        super::wait_until(&format!("{path}: {words}"), || self.task(path)["why"].to_string().contains(words));
    }
}
