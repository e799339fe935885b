//! What a task is doing or waiting for, in a few words.

use crate::run::{Phase, ROOT, State, TaskId, Wait, question_id};
use crate::text;

/// Empty where the task's status says it all.
pub fn why(state: &State, id: TaskId) -> String {
    let task = &state.tasks[id];
    match task.phase {
        Phase::Landed | Phase::Dropped => String::new(),
        Phase::Failed | Phase::Blocked => {
            task.setback.as_ref().map(|setback| setback.reason.clone()).unwrap_or_default()
        }
        Phase::Running => running(state, id),
        _ if !state.is_active(id) => "its planner's scope is closed".into(),
        Phase::Open if task.job.is_some() => "planning".into(),
        Phase::Open | Phase::Asking if state.is_asking(id) => {
            let own = state.open_questions().filter(|(_, question)| question.task == id);
            let own = own.map(|(number, _)| question_id(number)).collect::<Vec<_>>();
            format!("waits for the answer to {}", own.join(", "))
        }
        Phase::Open => asleep(state, id),
        Phase::Asking => "has its answer, and is about to go on".into(),
        Phase::Pending => pending(state, id),
        Phase::Inspecting | Phase::Checking => "its checks are running".into(),
        Phase::Measuring => "being measured".into(),
        Phase::Verifying => verifying(state, id),
        Phase::Queued | Phase::Landing => "in the merge queue".into(),
    }
}

fn running(state: &State, id: TaskId) -> String {
    let task = &state.tasks[id];
    let who = match task.job.is_some_and(|job| state.jobs[job].is_manual()) {
        true => Some("the session is yours".to_owned()),
        false => state.persona(id).map(|persona| format!("{persona} is at work")),
    };
    let again = task.setback.as_ref().map(|setback| {
        format!("attempt {} of {}, after: {}", task.attempts + 1, state.max_attempts(id), setback.reason)
    });
    who.into_iter().chain(again).collect::<Vec<_>>().join("; ")
}

/// A planner whose scope is open, and who has no session.
fn asleep(state: &State, id: TaskId) -> String {
    let scope = &state.scopes[id];
    let has_news = scope.urgent > scope.read || !scope.faults.is_empty();
    if id == ROOT && state.awaits_approval() {
        "waits for the plan's approval".into()
    } else if scope.job.is_some() {
        "the run's checks are running".into()
    } else if id == ROOT && !state.settings().replan {
        String::new()
    } else if let Some(reason) = &scope.leaderless {
        reason.clone()
    } else if has_news || state.planned(id).all(|child| state.tasks[child].phase.is_over()) {
        held(state, id)
    } else {
        "waits for its tasks".into()
    }
}

fn verifying(state: &State, id: TaskId) -> String {
    let Some(verifier) = state.verifiers(id).find(|&id| state.tasks[id].phase != Phase::Landed) else {
        return "being verified".into();
    };
    match (state.tasks[verifier].phase, state.persona(verifier)) {
        (Phase::Running, Some(persona)) => format!("{persona} is at work"),
        (Phase::Running, None) => "being verified".into(),
        (_, persona) => format!("{} {}", persona.unwrap_or("its verifier"), why(state, verifier)),
    }
}

fn pending(state: &State, id: TaskId) -> String {
    let mut unmet = state.unmet(id).collect::<Vec<_>>();
    unmet.reverse();
    let is_unready =
        |&target: &TaskId| !matches!(state.tasks[target].phase, Phase::Verifying | Phase::Landed);
    unmet.extend(state.target(id).filter(is_unready));
    let has_stopped =
        |&&need: &&TaskId| state.tasks[need].phase.is_over() && state.tasks[need].phase != Phase::Landed;
    match unmet.iter().find(has_stopped) {
        Some(&need) => format!("waits for {} ({})", state.name(need), state.status(need)),
        None if unmet.is_empty() => held(state, id),
        None => format!("waits for {}", state.names(&unmet)),
    }
}

/// What keeps a task that wants a session from having one.
fn held(state: &State, id: TaskId) -> String {
    match state.wait(id) {
        None if state.in_rounds() => "waits for its turn".into(),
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
            format!("waits for {kind} until {}: {}", text::local_time(park.until, "%H:%M"), park.why)
        }
    }
}
