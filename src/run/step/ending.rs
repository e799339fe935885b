//! Deciding, when nothing is running, whether the run waits, stops or is over; and stopping in time for `--until`.

use std::collections::BTreeMap;

use super::effects::{halt, pause};
use super::schedule::run_dry;
use crate::run::event::Action;
use crate::run::limits::{self, Limit};
use crate::run::model::*;
use crate::run::state::State;
use crate::run::waits::{Relief, Wait};

pub fn watch_deadline(state: &mut State) {
    let Some((sessions, checks)) = limits::cutoffs(state) else { return };
    if state.now >= sessions {
        wind_down(state);
    }
    if state.now >= checks {
        halt(state, Limit::Deadline.halt(state));
        pause(state, |job| !job.is_manual());
    }
}

fn wind_down(state: &mut State) {
    if !std::mem::replace(&mut state.runtime.winding, true) {
        state.note(Tone::Plain, ROOT, "the deadline is near: landing what is finished");
        pause(state, |job| job.session().is_some() && !job.is_manual());
        state.runtime.dirty.extend(state.plans.scopes());
    }
}

pub fn conclude(state: &mut State) {
    // A person's session outlives the engine, and nobody knows when it will end.
    let leaving = state.run.halt.is_some() || state.runtime.winding;
    let outlives = |job: &Job| job.is_setup() || leaving && job.is_manual() && job.cancelled.is_none();
    let is_gathering = !leaving && state.queue.gathering().next().is_some();
    if is_gathering || !state.runtime.git_ops.is_empty() || state.jobs.open().any(|(_, job)| !outlives(job)) {
        return;
    }
    let branch = state.config.result_branch();
    if state.tasks[ROOT].phase.is_over() && state.queue.ref_target(ROOT).is_none() {
        let Some(checkout) = state.run.result_held.as_ref().map(|it| it.display()) else {
            state.run.edit().halt = None;
            return match state.tasks[ROOT].rejection.clone() {
                None => exit(state, RunStatus::Done, Tone::Good, format!("done: the result is {branch}")),
                Some(it) => exit(state, RunStatus::Failed, Tone::Attention, format!("failed: {}", it.reason)),
            };
        };
        halt(
            state,
            Cause::Person.because(format!(
                "{branch} cannot move while {checkout} has it checked out; switch that to another branch"
            )),
        );
    }
    if state.run.halt.is_none() {
        consider_waits(state);
    }
    match state.run.halt.clone() {
        Some(Halt { cause: Cause::Refused, text }) => exit(state, RunStatus::Failed, Tone::Attention, text),
        Some(Halt { cause, text }) => {
            let tone = if cause == Cause::Asked { Tone::Plain } else { Tone::Attention };
            exit(state, RunStatus::Stopped, tone, format!("stopped: {text}"));
        }
        None => {}
    }
}

/// Halts the run, unless time, money that was kept back, or a person who is expected will get it going again.
fn consider_waits(state: &mut State) {
    let sessions = state.runtime.ready.iter().filter_map(|&(_, id)| Some((id, state.wait(id)?)));
    let others = state.backoff.delayed_tasks().filter_map(|id| Some((id, state.machine_wait(id)?)));
    let checks = state.runtime.unchecked.first().map(|&id| (id, Wait::Disk));
    let mut waits = Vec::from_iter(BTreeMap::from_iter(sessions).into_iter().chain(others).chain(checks));
    // Money that is kept for a task stays so while a person can still let that task go on.
    let needed = state.needed_from_person(&waits);
    if state.budget.keeps_any() && needed.is_some() {
        waits.retain(|(_, wait)| !matches!(wait, Wait::Limit(Limit::Budget(_))));
    }
    if state.runtime.winding {
        return halt(state, Limit::Deadline.halt(state));
    } else if waits.iter().any(|(_, wait)| matches!(wait, Wait::Limit(Limit::Budget(_))))
        && state.budget.release_all()
    {
        return state.mark_dirty([ROOT]);
    } else if waits.iter().any(|(_, wait)| matches!(wait.relief(state), Relief::Time)) {
        return;
    }
    for (_, wait) in &waits {
        match (wait, wait.relief(state)) {
            (Wait::Limit(Limit::Deadline), _) => return wind_down(state),
            (&Wait::Limit(Limit::Budget(payer)), _) if payer != ROOT => return run_dry(state, payer),
            (_, Relief::Resume(why)) => return halt(state, why),
            _ => {}
        }
    }
    match needed {
        Some(_) if state.runtime.patient => {}
        Some(text) => halt(state, Cause::Person.because(text)),
        None => halt(
            state,
            Cause::Machine.because("nothing can go on, which is a bug in orchestrate; please report it"),
        ),
    }
}

fn exit(state: &mut State, status: RunStatus, tone: Tone, text: String) {
    if state.jobs.open().any(|(_, job)| job.is_setup()) {
        return pause(state, Job::is_setup);
    }
    let run = state.run.edit();
    (run.status, run.ended, state.runtime.since) = (status, Some(state.now), None);
    state.note(tone, ROOT, text);
    state.act(Action::Exit);
}
