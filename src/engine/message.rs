//! The commit message with which a task lands.

use std::path::PathBuf;

use super::outputs::read_handoff;
use crate::forge;
use crate::run::{State, TaskId};
use crate::store::Folder;

/// All of it that comes from the state. The handoff is read later, on another thread.
pub struct CommitMessage {
    subject: String,
    handoff: Option<PathBuf>,
    trailers: String,
}

impl CommitMessage {
    pub fn of(folder: &Folder, state: &State, id: TaskId) -> Self {
        let task = &state.tasks[id];
        let is_whole = !task.is_accepted() && task.phase.early().is_none();
        let verdict =
            state.verdict(id).filter(|_| is_whole).map_or("none".into(), |verdict| verdict.to_string());
        let goal = state.tree.spec(id).scoped_goal.trim().lines().next().unwrap_or_default();
        let goal = goal.split(". ").next().unwrap_or_default().trim_end_matches('.');
        let (slug, path) = (&state.config.slug, &state.tree[id].path);
        Self {
            subject: format!("{}{goal}", if is_whole { "" } else { "Part of: " }),
            handoff: task.handoff.filter(|_| is_whole).map(|output| folder.output(state, output)),
            trailers: format!(
                "Orchestrate-Run: {slug}\nOrchestrate-Task: {path}\nOrchestrate-Verdict: {verdict}"
            ),
        }
    }

    pub fn text(&self) -> String {
        let handoff = self.handoff.as_deref().and_then(read_handoff);
        forge::commit_message(
            &self.subject,
            handoff.as_ref().map_or("", |handoff| handoff.summary()),
            &self.trailers,
        )
    }
}
