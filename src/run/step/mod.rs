//! The step: take in one event, then advance every task that it made dirty, as far as its records allow.
//!
//! Nothing depends on how a record came to be, so a restart needs no path of its own: it marks every task dirty.
//! The other files hold the rules, as functions over the parts. This one calls them, and none calls back.

mod checks;
mod defects;
mod edits;
mod effects;
mod ending;
mod failure;
mod gates;
mod landing;
mod outcomes;
mod planner;
mod questions;
mod replay;
mod requests;
mod revisions;
mod rewind;
mod schedule;
mod sessions;
mod tasks;
mod verify;

pub use gates::{inspected_against, inspection_faults};
use jiff::Timestamp;
pub use revisions::review_first_plan;

use super::event::{Action, Event, JobEnd, Step};
use super::limits;
use super::model::{JobId, Phase, ROOT, RunStatus, TaskId, Tone};
use super::state::State;
use crate::job::JobResult;

impl State {
    pub fn step(&mut self, now: Timestamp, event: Event) -> Step {
        self.now = now;
        self.tasks.set_time(now);
        take_in(self, event);
        tasks::follow_moves(self);
        if self.runtime.since.is_some() {
            settle(self);
        }
        std::mem::take(&mut self.runtime.out)
    }
}

fn take_in(state: &mut State, event: Event) {
    match event {
        Event::Started { patient } => started(state, patient),
        Event::Resettled(settings) => {
            state.budget.set_run_limit(settings.limits.budget);
            state.config.edit().settings = *settings;
        }
        Event::Relocated { git_dir, checkout, home, is_copy } => {
            if is_copy {
                for job in open_jobs(state) {
                    outcomes::job_ended(state, job, JobEnd::bare(state.now, state.now, JobResult::Withdrawn));
                }
                state.slots.forget_all();
            }
            let config = state.config.edit();
            (config.git_dir, config.checkout, config.home) = (git_dir, checkout, home);
        }
        Event::Tick => {}
        Event::Andon(andon) => {
            let reason = |it: &String| if it.is_empty() { String::new() } else { format!(" ({it})") };
            match andon.as_ref().map(reason) {
                _ if andon == state.run.andon => return,
                Some(reason) => state.note(
                    Tone::Attention,
                    ROOT,
                    format!("the andon is raised{reason}: no new session starts"),
                ),
                None => state.note(Tone::Good, ROOT, "the andon is cleared"),
            }
            state.run.edit().andon = andon;
        }
        Event::LowDisk(low) => {
            match &low {
                _ if low.is_some() == state.run.low_disk.is_some() => return,
                Some(low) => {
                    state.note(Tone::Attention, ROOT, format!("{low}: nothing starts until there is room"))
                }
                None => state.note(Tone::Good, ROOT, "there is room on the disk again"),
            }
            state.run.edit().low_disk = low;
        }
        Event::Asked(job, all) => questions::take(state, job, all),
        Event::Invited(job, words) => state.note(Tone::Attention, state.jobs[job].task, words),
        Event::Placed(job) => state.jobs.place(job, state.now),
        Event::Cluster(words) => state.note(Tone::Attention, ROOT, words),
        Event::Ended(job, end) => outcomes::job_ended(state, job, *end),
        Event::Git(op, result) => outcomes::git_ended(state, op, result),
        Event::Request(id, request) => {
            let known = id.as_ref().and_then(|id| state.responses.get(id)).cloned();
            let response = known.unwrap_or_else(|| requests::carry_out(state, request));
            if let Some(id) = id.filter(|_| response.is_ok()) {
                state.responses.insert(id, response.clone());
            }
            state.runtime.out.response = Some(response);
        }
        Event::Edited(scope, revision) => edits::edited(state, scope, *revision),
        Event::OutsideChange(lines) => {
            for line in lines {
                state.note(Tone::Attention, ROOT, line);
            }
            for scope in state.plans.scopes() {
                state.queue.set_ref(scope, None);
                state.runtime.dirty.insert(scope);
            }
        }
    }
}

fn open_jobs(state: &State) -> Vec<JobId> {
    state.jobs.open().map(|(id, _)| id).collect()
}

fn started(state: &mut State, patient: bool) {
    (state.runtime.since, state.runtime.patient) = (Some(state.now), patient);
    let run = state.run.edit();
    (run.status, run.halt, run.ended) = (RunStatus::Running, None, None);
    state.backoff.restart(state.settings().limits.max_wait, state.now);
    if state.settings().replan && state.tasks[ROOT].scope().is_some_and(|scope| scope.no_planner.is_some()) {
        tasks::reopen(state, ROOT);
    }
    for job in open_jobs(state) {
        state.runtime.out.actions.extend(state.jobs[job].cancelled.map(|_| Action::Cancel(job)));
        state.act(Action::Start(job));
    }
    state.mark_dirty(state.tree.ids());
}

fn settle(state: &mut State) {
    ending::watch_deadline(state);
    // These wait for a time, or for a conflict to be resolved. A task that is backing off is merged by its scope.
    let delayed = state.backoff.delayed_tasks().flat_map(|id| [id, state.tree[id].parent]);
    state
        .runtime
        .dirty
        .extend(delayed.chain(state.queue.gathering()).chain(state.locks.turns().keys().copied()));
    while let Some(id) = next_to_advance(state) {
        advance(state, id);
    }
}

/// Sessions start only when every task is up to date, and the run ends only when none can start.
fn next_to_advance(state: &mut State) -> Option<TaskId> {
    let next = |state: &mut State| {
        tasks::follow_moves(state);
        // A task's id is higher than its planner's, so a scope is judged only once its tasks are up to date.
        let dirty = state.runtime.dirty.pop_last();
        dirty.or_else(|| limits::may_start_checks(state).then(|| state.runtime.unchecked.pop_first())?)
    };
    [|_: &mut State| {}, schedule::schedule, ending::conclude].into_iter().find_map(|act| {
        act(state);
        next(state)
    })
}

/// Does what the task's records call for. It may be called at any time, any number of times.
fn advance(state: &mut State, id: TaskId) {
    let (task, parent) = (&state.tasks[id], state.tree[id].parent);
    state.budget.track(id, task.phase.is_over(), &state.tree);
    state.queue.track(
        parent,
        id,
        (id != ROOT && matches!(task.phase, Phase::Queued { .. })).then_some(task.moved),
    );
    checks::run_control(state, id);
    questions::deliver(state, id);
    rewind::follow(state, id);
    replay::advance(state, id);
    let is_rewound = state.tasks[id].phase == Phase::Open && rewind::advance(state, id);
    match state.tasks[id].phase.clone() {
        Phase::Pending if state.tasks[id].is_attached() => schedule::start_attached(state, id),
        Phase::Open if !state.run.probed => checks::probe(state),
        Phase::Open if state.plans.proposal(id).is_some() => revisions::vet(state, id),
        Phase::Open if !is_rewound => planner::close_without_planner(state, id),
        Phase::Checking { work, passed } => gates::advance(state, id, &work, &passed),
        Phase::Verifying { work } => verify::advance(state, id, work),
        Phase::Queued { work, .. } if id == ROOT => tasks::land(state, ROOT, work.commit),
        phase if phase.is_over() => tasks::release_when_quiet(state, id),
        _ => {}
    }
    if state.queue.get(id).is_some() {
        landing::advance(state, id);
    }
    schedule::track(state, id);
}
