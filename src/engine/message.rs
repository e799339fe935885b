//! The commit message with which a task lands.

use std::path::PathBuf;

use super::outputs::read_handoff;
use crate::forge;
use crate::job::CommitHook;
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
        Self {
            subject: format!("{}{}", if is_whole { "" } else { "Part of: " }, subject(state, id)),
            handoff: task.handoff.filter(|_| is_whole).map(|output| folder.output(state, output)),
            trailers: trailers(state, id, is_whole),
        }
    }

    pub fn text(&self) -> String {
        let (subject, body) = match self.handoff.as_deref().and_then(read_handoff) {
            Some(handoff) => handoff.commit_words(&self.subject),
            None => (self.subject.clone(), String::new()),
        };
        forge::commit_message(&subject, &body, &self.trailers)
    }
}

/// What a worker's keeper needs to have the project's hook judge the message.
pub fn hook(state: &State, id: TaskId) -> Option<CommitHook> {
    let commits = state.tasks[id].worker().is_some() && !state.tree.spec(id).read_only;
    let program = state.settings().commits.hook.clone().filter(|_| commits)?;
    Some(CommitHook { program, subject: subject(state, id).into(), trailers: trailers(state, id, true) })
}

fn subject(state: &State, id: TaskId) -> &str {
    let given = state.tasks[id].evidence().and_then(|it| it.subject.as_deref());
    given.unwrap_or(forge::subject(&state.tree.spec(id).scoped_goal))
}

fn trailers(state: &State, id: TaskId, is_whole: bool) -> String {
    let verdict = state.verdict(id).filter(|_| is_whole).map_or("none".into(), |verdict| verdict.to_string());
    let (slug, path) = (&state.config.slug, &state.tree[id].path);
    let tickets = state.tickets(id).iter().map(|number| format!("Refs: #{number}"));
    let own = format!("Orchestrate-Run: {slug}\nOrchestrate-Task: {path}\nOrchestrate-Verdict: {verdict}");
    let signoff = state.settings().commits.signoff.iter().map(|person| format!("Signed-off-by: {person}"));
    tickets.chain([own]).chain(signoff).collect::<Vec<_>>().join("\n")
}
