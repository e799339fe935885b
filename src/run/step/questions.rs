//! Questions go to the nearest planner, and up from there until someone answers. Answers and messages come back down.

use super::effects::notify;
use super::tasks::{send_back, void_jobs};
use crate::run::model::*;
use crate::run::state::State;

/// What an asker hears under `--full-authority` when no planner has answered.
const DECIDE_YOURSELF: &str = "Nobody is there to ask. Take the choice that is easiest to undo, and say in your handoff or `decisions` which it was.";

/// Takes in those of a session's questions that are new.
pub fn take(state: &mut State, job: JobId, all: Vec<String>) {
    let Job { task, cancelled, .. } = state.jobs[job];
    for text in state.jobs.new_questions(job, all).into_iter().filter(|_| cancelled != Some(Cancel::Void)) {
        let id = state.questions.ask(task, text.clone());
        state.note(Tone::Plain, task, format!("asks {id}: {text}"));
        pass_up(state, id, task);
    }
}

/// Moves an open question from this assignee to the next scope that has a planner, or to the person.
pub fn pass_up(state: &mut State, id: QuestionId, from: TaskId) {
    let Question { task, text, assignee, answer: reply } = state.questions[id].clone();
    if reply.is_some() || assignee != Some(from) {
        return;
    }
    let assignee =
        state.tree.lineage(from).skip(1).find(|&scope| state.tasks[scope].is_led() && !state.is_solo());
    state.questions.assign(id, assignee);
    match assignee {
        Some(scope) => notify(state, scope, Notification::Question(id), true),
        None if state.settings().full_authority => answer(state, id, Author::Engine, DECIDE_YOURSELF.into()),
        None => state.note(
            Tone::Attention,
            task,
            format!("{id} needs your answer (orchestrate answer {id} TEXT): {text}"),
        ),
    }
}

pub fn answer(state: &mut State, id: QuestionId, by: Author, text: String) {
    let task = state.questions[id].task;
    state.note(Tone::Plain, task, format!("{id} is answered: {text}"));
    state.questions.answer(id, by, text);
    state.inbox.answer(task);
    if state.tree.role(task).plans() {
        notify(state, task, Notification::Answer(id), true);
    }
    for scope in state.tree.lineage(task).filter(|_| by == Author::Person) {
        state.tasks.restore(scope, Retry::NoProgress);
    }
    state.mark_dirty([task]);
}

/// An answer or a person's message sends a worker or a verifier back, at no cost, so nothing lands against either.
pub fn deliver(state: &mut State, id: TaskId) {
    let (mailbox, task) = (&state.inbox[id], &state.tasks[id]);
    let is_asking = matches!(task.phase, Phase::Asking { .. });
    let is_handed_off = matches!(
        task.phase,
        Phase::Waiting { .. } | Phase::Checking { .. } | Phase::Verifying { .. } | Phase::Queued { .. }
    );
    let reason = match mailbox.told && !mailbox.answered {
        _ if task.scope().is_some() || task.relanding().is_some() || state.questions.is_asking(id) => return,
        true if is_asking || is_handed_off => {
            "the person has written to you; see their message below, and act on it"
        }
        false if is_asking => "your question has been answered; see the answers below, and act on them",
        _ => return,
    };
    void_jobs(state, id);
    send_back(state, id, Rejection::new(reason));
}
