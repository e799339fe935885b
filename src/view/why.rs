//! What a task is doing or waiting for, in a few words.

use jiff::tz::TimeZone;

use crate::run::{Phase, State, TaskId, Wait, question_id};

/// Empty where the task's status says it all.
pub fn why(state: &State, id: TaskId) -> String {
    let task = &state.tasks[id];
    let asked = || {
        state
            .open_questions()
            .filter(|(_, question)| question.task == id)
            .map(|(number, _)| question_id(number))
    };
    match task.phase {
        Phase::Landed | Phase::Dropped | Phase::Running => String::new(),
        Phase::Failed | Phase::Blocked => {
            task.setback.as_ref().map(|setback| setback.reason.clone()).unwrap_or_default()
        }
        _ if !state.is_active(id) => "its planner's scope is closed".into(),
        Phase::Open if task.job.is_some() => "planning".into(),
        Phase::Open | Phase::Asking if state.is_asking(id) => {
            format!("waits for the answer to {}", asked().collect::<Vec<_>>().join(", "))
        }
        Phase::Open | Phase::Asking => String::new(),
        Phase::Pending => pending(state, id),
        Phase::Inspecting | Phase::Checking => "its checks are running".into(),
        Phase::Measuring => "being measured".into(),
        Phase::Verifying => {
            match state.verifiers(id).find(|&verifier| state.tasks[verifier].phase != Phase::Landed) {
                Some(verifier) if state.tasks[verifier].phase != Phase::Running => {
                    format!("its verifier {}", why(state, verifier))
                }
                _ => "being verified".into(),
            }
        }
        Phase::Queued | Phase::Landing => "in the merge queue".into(),
    }
}

fn pending(state: &State, id: TaskId) -> String {
    let mut unmet = state.unmet(id).take(100).collect::<Vec<_>>();
    unmet.reverse();
    unmet.extend(
        state
            .target(id)
            .filter(|&target| !matches!(state.tasks[target].phase, Phase::Verifying | Phase::Landed)),
    );
    if !unmet.is_empty() {
        return format!("waits for {}", state.names(&unmet));
    }
    match state.wait(id) {
        None => "waits for a free job".into(),
        Some(Wait::Halted) => "waits for the run to be resumed".into(),
        Some(Wait::Plan) => "waits for the plan's approval".into(),
        Some(Wait::Approval) => "waits for your approval".into(),
        Some(Wait::Lane(other, place)) => {
            format!("waits for {}: their lanes overlap at {place}", state.name(other))
        }
        Some(Wait::Resource(holder, name)) => {
            format!("waits for the resource {name}, held by {}", state.name(holder))
        }
        Some(Wait::Turn(other)) => format!("waits for {} to resolve its conflict", state.name(other)),
        Some(Wait::Round(other)) => format!("waits for the round {}", state.name(other)),
        Some(Wait::Sessions) => "waits for a higher --max-sessions".into(),
        Some(Wait::Deadline) => "would not finish by the deadline".into(),
        Some(Wait::Budget(_)) => "waits for budget".into(),
        Some(Wait::Andon) => "waits for the andon to be cleared".into(),
        Some(Wait::Disk) => "waits for disk space".into(),
        Some(Wait::Parked(kind)) => {
            let park = &state.control.parks[&kind];
            let until = park.until.to_zoned_datetime(TimeZone::system());
            format!("waits for {kind} until {}: {}", until.strftime("%H:%M"), park.why)
        }
    }
}
