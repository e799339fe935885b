//! The one policy for failures. What follows from one depends on whose it is, and on nothing else.

use super::effects::{halt, notify};
use super::questions::pass_up;
use super::tasks::{self, forget_conversation, interrupt, revive, send_back};
use crate::agent::ProviderError;
use crate::plan::TaskSpec;
use crate::run::backoff::{FAST_FAILURES, covers};
use crate::run::event::Action;
use crate::run::model::*;
use crate::run::state::State;
use crate::text;

/// A machine that has failed a task this often in a row is worth a person's attention.
const PERSISTENT: u32 = 3;
const NO_LOGIN: &str = "its login was refused";

pub fn fail(state: &mut State, id: TaskId, blame: Blame, rejection: Rejection) {
    match blame {
        Blame::Task(retry) => task_failed(state, id, retry, rejection),
        Blame::Plan => give_up(state, id, Phase::Blocked, rejection),
        Blame::Provider(job, error) => provider_failed(state, job, &error, &rejection.reason),
        Blame::Machine => {
            let what = Unavailable::Machine(id);
            if state.backoff.fail(&what, &text::one_line(&rejection.reason, 600), state.now, None, state.now)
            {
                let is_persistent = state.backoff.delays()[&what].failures == PERSISTENT;
                note_delay(state, if is_persistent { Tone::Attention } else { Tone::Bad }, id, &what);
            }
            state.mark_dirty([id]);
        }
    }
}

/// Refuses the task's work, at the cost of one attempt.
pub fn refuse(state: &mut State, id: TaskId, rejection: Rejection) {
    fail(state, id, Blame::Task(Retry::Attempt), rejection);
}

/// The task uses one of its retries, or is given up if it has none left.
fn task_failed(state: &mut State, id: TaskId, retry: Retry, rejection: Rejection) {
    // The same files may come again, once something outside git has been mended. So a result blames only once.
    state.checks.invalidate(rejection.evidence.iter().flat_map(|&output| state.jobs.results_in(output)));
    let (used, most, reason) =
        (state.tasks.count(id, retry), state.retries(id, retry), rejection.reason.clone());
    let nobody_to_mend = state.tasks[id].scope().is_some_and(|it| it.accepted || it.no_planner.is_some());
    match retry {
        Retry::Attempt if used > most || nobody_to_mend => give_up(state, id, Phase::Failed, rejection),
        Retry::Attempt => {
            state.note(Tone::Bad, id, format!("sent back ({used} of {}): {reason}", most + 1));
            send_back(state, id, rejection);
        }
        Retry::Conflict if used > most => {
            give_up(state, id, Phase::Failed, Rejection::new(format!("after {most} merges, {reason}")));
        }
        Retry::Conflict => {
            state.note(Tone::Bad, id, format!("sent back: {reason}"));
            if state.tree.role(id).plans() {
                add_merge_worker(state, id, &reason)
            } else {
                send_back(state, id, rejection)
            }
        }
        Retry::InvalidPlan => {
            state.note(Tone::Bad, id, format!("the planner's answer was refused: {reason}"));
            if used > most {
                let why = format!("its planner gave no valid plan in {used} tries: {reason}");
                state.tasks.edit_scope(id, |scope| scope.no_planner = Some(why));
                state.questions.withdraw(id);
                let open = state.questions.open().map(|(question, _)| question).collect::<Vec<_>>();
                for question in open {
                    pass_up(state, question, id);
                }
            }
            state.mark_dirty([id]);
        }
        Retry::NoProgress if used > most => {
            let reason = format!("its planner was woken {most} times in a row, and {reason}");
            give_up(state, id, Phase::Blocked, Rejection::new(reason));
        }
        Retry::NoProgress => {}
        Retry::Incomplete => {
            let target = state.principal(id);
            if used > most {
                let name = state.tree.name(target);
                halt(
                    state,
                    Cause::Person.because(format!(
                        "the Auditor has twice found the evidence for {name} incomplete: {reason}"
                    )),
                );
            }
            state.note(Tone::Bad, target, format!("the audit is incomplete: {reason}"));
            let more =
                Rejection { reason: format!("the Auditor needs more evidence: {reason}"), ..rejection };
            for verifier in state.verifiers(target).collect::<Vec<_>>() {
                state.tasks.judge_again(verifier, (verifier != id).then(|| more.clone()));
            }
        }
    }
}

/// A conflict is a worker's job, so the subplanner's scope opens again for one, with its planner left asleep.
fn add_merge_worker(state: &mut State, scope: TaskId, conflict: &str) {
    let mut names = (1..).map(|number| format!("merge-{number}"));
    let TaskSpec { name: owner, scoped_goal, paths_allowed, .. } = state.tree.spec(scope).clone();
    let spec = TaskSpec {
        name: names.find(|name| state.tree.child(scope, name).is_none()).unwrap_or_default(),
        scoped_goal: format!("Resolve the conflicts between {owner} and the work that has landed beside it"),
        brief: Some(format!(
            "A merge is in progress in your worktree, since {conflict}. Our side's goal was: {scoped_goal}"
        )),
        acceptance: vec!["No conflict marker is left, and what each side set out to do still works".into()],
        paths_allowed,
        ..TaskSpec::default()
    };
    tasks::add(state, scope, spec, None, None, false);
    state.act(Action::ShowPlan(scope));
    state.locks.release_all_but_lane(scope);
    state.tasks.edit_scope(scope, |scope| scope.merging = true);
    state.tasks.send_back(scope, None);
}

/// Ends the task as failed or blocked, for its planner to decide on.
pub fn give_up(state: &mut State, id: TaskId, phase: Phase, rejection: Rejection) {
    let (scope, handoff) = (state.tree[id].parent, state.tasks[id].handoff);
    state.tasks.give_up(id, phase, rejection.clone());
    // What follows for its target is settled once the other verifiers have judged too.
    if state.principal(id) != id {
        return;
    }
    if let (Phase::Failed, Some(JobOutput::Handoff(job))) = (&state.tasks[id].phase, handoff) {
        state.act(Action::FileFailure(job, rejection.reason.clone()));
    }
    for below in state.tree.descendants(id) {
        state.locks.release(below);
        state.mark_dirty([below]);
    }
    if id != ROOT {
        let has_no_planner = state.tasks[scope].scope().is_some_and(|scope| scope.no_planner.is_some());
        let tone = if has_no_planner { Tone::Attention } else { Tone::Bad };
        state.note(tone, id, format!("{}: {}", state.status(id), rejection.reason));
        notify(state, scope, Notification::Task(id), true);
    }
}

pub fn with_detail(what: &str, detail: &str) -> String {
    if detail.is_empty() { what.to_owned() } else { format!("{what} ({})", text::one_line(detail, 300)) }
}

/// No attempt is charged. The run backs off, or stops where only a person can help.
fn provider_failed(state: &mut State, job: JobId, error: &ProviderError, detail: &str) {
    let Job { task: id, issued, .. } = state.jobs[job];
    let Some(agent) = state.jobs[job].session().map(|session| session.agent.clone()) else { return };
    let (kind, model) = (agent.kind, agent.model.clone().unwrap_or_default());
    let stop =
        |state: &mut State, what: String| halt(state, Cause::Provider.because(with_detail(&what, detail)));
    match error {
        ProviderError::Limit { resets, model: family } => {
            let family =
                family.clone().filter(|it| covers(&Unavailable::Provider(kind, Some(it.clone())), &agent));
            back_off(state, job, Unavailable::Provider(kind, family), "usage limit reached", *resets);
        }
        ProviderError::Outage => {
            back_off(state, job, Unavailable::Provider(kind, None), "the provider is not answering", None)
        }
        // Sessions side by side can race for a refresh token, so one more tries after a pause.
        ProviderError::Login
            if !state.backoff.of_agent(&agent).any(|(_, it)| it.why == NO_LOGIN && it.until <= issued) =>
        {
            back_off(state, job, Unavailable::Provider(kind, None), NO_LOGIN, None);
        }
        ProviderError::Login => stop(state, format!("{kind} has lost its login; log in again and resume")),
        ProviderError::Credit => stop(state, format!("{kind}'s account has no credit; add some and resume")),
        ProviderError::Model if state.tree.spec(id).model.is_some() && state.tasks.give_up_model(id) => {
            state.note(
                Tone::Attention,
                id,
                format!("{kind} does not know the model `{model}`; using the role's"),
            );
        }
        ProviderError::Model => halt(
            state,
            Cause::Provider.because(format!("{kind} does not know the model `{model}`; resume with --model")),
        ),
        ProviderError::ContextFull | ProviderError::ConversationLost | ProviderError::Reservation => {}
    }
    if matches!(error, ProviderError::Model | ProviderError::ContextFull | ProviderError::ConversationLost) {
        forget_conversation(state, id);
    }
    interrupt(state, id, error.word());
}

/// Keeps the whole tree from a provider, on the word of this session.
pub fn back_off(
    state: &mut State,
    job: JobId,
    what: Unavailable,
    why: &str,
    resets: Option<jiff::Timestamp>,
) {
    let is_news = !state.backoff.delays().contains_key(&what) && why != NO_LOGIN;
    if state.backoff.fail(&what, why, state.jobs[job].issued, resets, state.now) {
        note_delay(state, if is_news { Tone::Attention } else { Tone::Plain }, ROOT, &what);
    }
}

fn note_delay(state: &mut State, tone: Tone, id: TaskId, what: &Unavailable) {
    let Delay { why, until, .. } = &state.backoff.delays()[what];
    state.note(
        tone,
        id,
        format!("{what}: {why}; trying again in {}", text::span(until.duration_since(state.now))),
    );
}

/// Counts a session that has just been charged to its task. If many fail at once, the blame was wrong: the run
/// stops, and their tasks get the attempts back.
pub fn count_fast_failure(state: &mut State, job: JobId, reason: &str) {
    let (id, took) =
        (state.jobs[job].task, state.jobs[job].end.as_ref().map(JobSummary::took).unwrap_or_default());
    let Some(row) = state.backoff.session_failed(state.tree.role(id), id, took) else { return };
    // Those that fail while the run is stopping get theirs back too, so the row stays.
    for id in if state.run.halt.is_some() { vec![id] } else { row } {
        let attempts = state.tasks[id].used(Retry::Attempt);
        state.tasks.restore(id, Retry::InvalidPlan);
        state.tasks.edit_scope(id, |scope| scope.no_planner = None);
        if state.tasks[id].phase == Phase::Failed && state.is_active(id) {
            revive(state, id);
        }
        state.tasks.set_used(id, Retry::Attempt, attempts.saturating_sub(1));
    }
    halt(
        state,
        Cause::Machine
            .because(format!("{FAST_FAILURES} sessions in a row failed at once, the last because {reason}")),
    );
}
