//! What a run needs from a person, as the lines and commands that `status` and `watch` show.

use super::manual::ending;
use super::need::Need;
use super::snapshot::RunView;
use crate::run::{ROOT_NAME, RunStatus};

/// Turns a verb and its arguments into the command that a person would type for this run.
pub type Spell<'a> = &'a dyn Fn(&str) -> String;

pub struct Call {
    /// A question may have several lines.
    pub text: String,
    /// Whole shell commands. A view shows them as they are or not at all.
    pub commands: Vec<String>,
}

pub fn calls(snapshot: &RunView, spell: Spell) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut call = |text, commands| calls.push(Call { text, commands });
    let name = |path: &str| if path.is_empty() { ROOT_NAME } else { path }.to_owned();
    if let Some(reason) = &snapshot.bad_edit {
        call(format!("Mend plan.json, since {reason}"), Vec::new());
    }
    if snapshot.awaits_approval {
        call("Read the plan, and approve it".into(), vec![spell("wait --plan"), spell("approve")]);
    }
    for question in snapshot.questions.iter().filter(|question| question.for_person) {
        let text = format!("{} from {}: {}", question.id, name(&question.task), question.text);
        call(text, vec![spell(&format!("answer {} TEXT", question.id))]);
    }
    for session in &snapshot.sessions {
        let Some(launch) = &session.launch else { continue };
        let who = session.persona.clone().unwrap_or(session.role.to_string());
        let text = format!("The {who} session of {} is yours to launch and to end", name(&session.task));
        call(text, vec![launch.clone(), ending(&session.outbox)]);
    }
    for task in &snapshot.tasks {
        let verb = |verb| spell(&format!("{verb} {}", task.path));
        match task.needs {
            Some(Need::Approval) => {
                call(format!("{} needs approval: {}", task.path, task.goal), vec![verb("approve")])
            }
            Some(Need::Decision) => {
                call(
                    format!("{} ({}): retry it, or drop it", task.path, task.status),
                    vec![verb("retry"), verb("drop")],
                );
            }
            None => {}
        }
    }
    if let Some(reason) = snapshot.andon.as_ref().filter(|_| snapshot.status != RunStatus::Done) {
        let text = format!("The andon is raised, so no session starts. {reason}");
        call(text, vec![spell("andon clear")]);
    }
    if snapshot.status == RunStatus::Stopped && !snapshot.awaits_approval {
        let reason = snapshot.reason.as_deref().unwrap_or_default();
        call(format!("The run is stopped: {reason}"), vec![spell("resume")]);
    }
    calls
}
