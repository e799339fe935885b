//! What a task is doing or waiting for, in a few words.

use crate::run::{Phase, Purpose, ROOT, Retry, State, TaskId, Wait};
use crate::text;

/// Empty where the task's status says it all.
pub fn why(state: &State, id: TaskId) -> String {
    let task = &state.tasks[id];
    let on_machine = state.machine_wait(id).map(|wait| words(state, &wait)).unwrap_or_default();
    match task.phase {
        Phase::Landed { .. } | Phase::Dropped => String::new(),
        Phase::Failed | Phase::Blocked | Phase::Unjudged { .. } => {
            task.rejection.as_ref().map(|rejection| rejection.reason.clone()).unwrap_or_default()
        }
        Phase::Running => running(state, id),
        _ if !state.is_active(id) => "its planner's scope is closed".into(),
        _ if !on_machine.is_empty() => on_machine,
        Phase::Open if state.jobs.own(id).is_some() => "planning".into(),
        Phase::Open | Phase::Asking { .. } if state.questions.is_asking(id) => {
            let own = state.questions.open_of(id).map(|number| number.to_string()).collect::<Vec<_>>();
            format!("waits for the answer to {}", own.join(", "))
        }
        Phase::Open => asleep(state, id),
        Phase::Asking { .. } => "has its answer, and is about to go on".into(),
        Phase::Pending | Phase::Waiting { .. } if state.is_behind(id) => {
            "waits for its turn in the replay".into()
        }
        Phase::Waiting { .. } if state.unmet(id).next().is_none() => {
            "being replayed on what has landed".into()
        }
        Phase::Pending | Phase::Waiting { .. } => pending(state, id),
        Phase::Checking { .. } => match state.jobs.own(id).and_then(|job| state.jobs[job].purpose()) {
            Some(Purpose::Measure) => "being measured".into(),
            _ => "its checks are running".into(),
        },
        Phase::Verifying { .. } => verifying(state, id),
        Phase::Queued { .. } | Phase::Landing { .. } => "in the merge queue".into(),
    }
}

fn running(state: &State, id: TaskId) -> String {
    let task = &state.tasks[id];
    let who = match state.jobs.own(id).is_some_and(|job| state.jobs[job].is_manual()) {
        true => Some("the session is yours".to_owned()),
        false => state.persona(id).map(|persona| format!("{persona} is at work")),
    };
    let again = task.rejection.as_ref().map(|rejection| {
        format!(
            "attempt {} of {}, after: {}",
            task.used(Retry::Attempt) + 1,
            state.retries(id, Retry::Attempt) + 1,
            rejection.reason
        )
    });
    who.into_iter().chain(again).collect::<Vec<_>>().join("; ")
}

/// A planner whose scope is open, and who has no session.
fn asleep(state: &State, id: TaskId) -> String {
    if id == ROOT && state.awaits_approval() {
        "waits for the plan's approval".into()
    } else if state.jobs.of_scope(id).is_some() {
        "the run's checks are running".into()
    } else if id == ROOT && !state.settings().replan {
        String::new()
    } else if let Some(reason) = state.tasks[id].scope().and_then(|scope| scope.no_planner.as_ref()) {
        reason.clone()
    } else if state.has_news(id) || state.tree.planned(id).all(|child| state.tasks[child].phase.is_over()) {
        held(state, id)
    } else {
        "waits for its tasks".into()
    }
}

fn verifying(state: &State, id: TaskId) -> String {
    let Some(verifier) = state.verifiers(id).find(|&id| !state.tasks[id].phase.is_over()) else {
        return "being verified".into();
    };
    match (&state.tasks[verifier].phase, state.persona(verifier)) {
        (Phase::Running, Some(persona)) => format!("{persona} is at work"),
        (Phase::Running, None) => "being verified".into(),
        (_, persona) => format!("{} {}", persona.unwrap_or("its verifier"), why(state, verifier)),
    }
}

fn pending(state: &State, id: TaskId) -> String {
    let mut unmet = state.unmet(id).collect::<Vec<_>>();
    unmet.reverse();
    let is_unready = |&target: &TaskId| {
        !matches!(state.tasks[target].phase, Phase::Verifying { .. } | Phase::Landed { .. })
    };
    unmet.extend(state.tree.target(id).filter(is_unready));
    let has_stopped =
        |&&need: &&TaskId| state.tasks[need].phase.is_over() && !state.tasks[need].phase.is_landed();
    match unmet.iter().find(has_stopped) {
        Some(&need) => format!("waits for {} ({})", state.tree.name(need), state.status(need)),
        None if unmet.is_empty() => held(state, id),
        None => format!("waits for {}", state.tree.names(&unmet)),
    }
}

/// What keeps a task that wants a session from having one.
fn held(state: &State, id: TaskId) -> String {
    match state.wait(id) {
        None if state.workflow().has_rounds() => "waits for its turn".into(),
        None => "waits for a free job".into(),
        Some(wait) => words(state, &wait),
    }
}

fn words(state: &State, wait: &Wait) -> String {
    wait.words(state, |at| text::local_time(at, "%H:%M"))
}
