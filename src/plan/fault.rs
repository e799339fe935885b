//! What is wrong with a plan, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{one_line, shorten};

/// One thing to mend in a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// A path into the JSON, with the task's name if it is inside one: `tasks[2].dependsOn[0] (routes)`.
    pub place: String,
    pub message: String,
    /// The existing task whose standing caused the fault. If that standing is newer than what the planner
    /// was shown, events overtook it.
    pub about: Option<String>,
}

impl Fault {
    pub fn new(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: place.into(), message: message.into(), about: None }
    }

    pub(super) fn about(self, task: &str) -> Self {
        Self { about: Some(task.to_owned()), ..self }
    }

    /// The place without the task's name.
    pub(super) fn path(&self) -> &str {
        self.place.split_once(" (").map_or(&self.place, |(path, _)| path)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// The place of `path`, which lies in the task called `task`.
pub(super) fn place(path: &str, task: &str) -> String {
    if task.is_empty() { path.to_owned() } else { format!("{path} ({})", one_line(task, 80)) }
}

/// The place of a field of the task at `index`.
pub(super) fn field_place(index: usize, field: &str, task: &str) -> String {
    place(&format!("tasks[{index}].{field}"), task)
}

/// A value from a plan, fit to be shown in a message. What cannot be seen is spelled out, since it may be the fault.
pub(super) fn quoted(value: &str) -> String {
    let shown = |c: char| if c.is_ascii_graphic() { c.to_string() } else { c.escape_debug().to_string() };
    format!("`{}`", String::from_iter(shorten(value, 100).chars().map(shown)))
}
