//! What the end of a session means for its task.

use super::effects::halt;
use super::failure::{back_off, count_fast_failure, fail, refuse, with_detail};
use super::tasks::{forget_conversation, interrupt};
use super::{defects, gates, questions, verify};
use crate::agent::ProviderError;
use crate::handoff::Status;
use crate::job::{Ending, JobResult, Role, SessionOutcome};
use crate::plan::Fault;
use crate::run::event::{Action, HandoffSummary, JobEnd};
use crate::run::model::*;
use crate::run::state::State;
use crate::text;

pub fn ended(state: &mut State, job: JobId, JobEnd { result, handoff, revision, defects, .. }: JobEnd) {
    let Job { task: id, cancelled, .. } = state.jobs[job];
    let (JobResult::Session(outcome), Some(session)) = (result, state.jobs[job].session().cloned()) else {
        return;
    };
    keep_what_it_left(state, job, &session, &outcome);
    hear_from_provider(state, job, &session, &outcome);
    defects::take(state, job, defects);
    if cancelled == Some(Cancel::Void) {
        return;
    }
    questions::take(state, job, outcome.questions.clone());
    let was_attached = state.jobs[job].is_manual() && state.tasks[id].is_attached();
    state.tasks.edit_worker(id, |worker| worker.attached &= !was_attached);
    if outcome.ending != Ending::Lost {
        state.backoff.worked(id, state.now);
    }
    let (limits, detail) = (state.settings().limits.clone(), &outcome.detail);
    let death = match outcome.ending.clone() {
        _ if outcome.unsaved.is_some() && session.role == Role::Worker => {
            "its work could not be saved".into()
        }
        Ending::Finished if was_attached && handoff.is_none() => {
            return interrupt(state, id, "a person took over for a while, and may have changed the work");
        }
        Ending::Finished if !outcome.outbox_faults.is_empty() => outcome.outbox_faults.join("; "),
        Ending::Finished => return finished(state, job, handoff, revision, detail),
        Ending::Cancelled => return interrupt(state, id, "the run ended it early"),
        Ending::Lost => {
            interrupt(state, id, "it was lost to the machine");
            return fail(
                state,
                id,
                Blame::Machine,
                Rejection::new(with_detail("a session was lost", detail)),
            );
        }
        // A new conversation that is too long at once would be so again.
        Ending::Provider(ProviderError::ContextFull | ProviderError::ConversationLost)
            if session.continues.is_none() =>
        {
            forget_conversation(state, id);
            with_detail("the session crashed", detail)
        }
        Ending::Provider(error) => {
            return fail(state, id, Blame::Provider(job, error), Rejection::new(detail));
        }
        Ending::Crashed => with_detail("the session crashed", detail),
        Ending::TimedOut => format!("the session timed out after {}", text::span(limits.timeout)),
        Ending::Idle => format!("the session was idle for {}", text::span(limits.idle_timeout)),
    };
    died(state, job, death);
}

/// Records a session's conversation and work, however it ended.
fn keep_what_it_left(state: &mut State, job: JobId, session: &Session, outcome: &SessionOutcome) {
    let Job { task: id, slot, .. } = state.jobs[job];
    if let Some(conversation) = outcome.conversation.clone() {
        let (key, outlives_task) = state.workflow().conversation(id, &state.tree);
        let (open, mut used) = (outlives_task || !state.tasks[id].phase.is_over(), outcome.usage);
        used += session.continues.as_ref().map(|before| before.used).unwrap_or_default();
        state.slots.keep(
            key,
            Conversation { kind: session.agent.kind, id: conversation, slot, used, last_job: job, open },
        );
    }
    if let Some(why) = &outcome.unsaved {
        let is_here = !state.is_remote(&state.jobs[job]);
        if is_here {
            state.slots.leave_unsaved(slot);
        }
        let place = if is_here {
            format!("in {}", state.config.home.worktree(slot).display())
        } else {
            "there".into()
        };
        state.note(Tone::Attention, id, format!("its work could not be saved, and is left {place}: {why}"));
    }
    if session.role == Role::Worker && outcome.work.is_some() {
        state.tasks.edit_worker(id, |worker| {
            (worker.work, worker.start, worker.refusals) =
                (outcome.work.clone(), None, outcome.refusals.clone());
            (worker.unresolved, worker.left_out) = (outcome.unresolved.clone(), outcome.left_out.clone());
            worker.catch_up &= state.jobs[job].merge.is_none();
            worker.conflicted.extend(outcome.markers.iter().cloned());
        });
    }
}

/// What a session shows of its provider, whatever became of its task.
fn hear_from_provider(state: &mut State, job: JobId, session: &Session, outcome: &SessionOutcome) {
    let (kind, limits) = (session.agent.kind, state.settings().limits.clone());
    if let Some(percent) =
        outcome.weekly_use.filter(|&used| used >= limits.weekly_limit).map(|used| used * 100.0)
    {
        halt(
            state,
            Cause::Provider
                .because(format!("{percent:.0}% of {kind}'s weekly allowance is used (see weekly_limit)")),
        );
    }
    let is_turned_away = matches!(&outcome.ending, Ending::Provider(error) if error.turns_away());
    if let Some(overage) = outcome.overage.filter(|_| !limits.budget_given) {
        let why = "usage limit reached, and more would be billed as extra usage (--budget allows that)";
        back_off(state, job, Unavailable::Provider(kind, None), why, overage.resets);
    } else if !is_turned_away && !matches!(outcome.ending, Ending::Cancelled | Ending::Lost) {
        for what in state.backoff.of_agent(&session.agent).map(|(what, _)| what.clone()).collect::<Vec<_>>() {
            if state.backoff.succeed(&what, state.jobs[job].issued).is_some() {
                state.note(Tone::Good, ROOT, format!("{what} is answering again"));
            }
        }
    }
}

fn finished(
    state: &mut State,
    job: JobId,
    handoff: Option<HandoffSummary>,
    revision: Option<Revision>,
    detail: &str,
) {
    let (id, role) = (state.jobs[job].task, state.tree.role(state.jobs[job].task));
    let has_asked = state.questions.is_asking(id) || state.inbox[id].answered;
    state.tasks.finish(id, handoff.as_ref().map(|_| JobOutput::Handoff(job)));
    if let Some(handoff) = &handoff {
        state.act(Action::FileHandoff(job));
        state.tasks.edit_evidence(id, |it| {
            (it.no_change, it.subject) = (handoff.no_change, handoff.subject.clone().or(it.subject.take()))
        });
        if let Some(removals) = &handoff.removals {
            gates::declare(state, id, removals);
        }
    }
    let has_succeeded = handoff.as_ref().is_some_and(|handoff| handoff.status == Ok(Status::Success));
    match handoff {
        _ if role.plans() && (has_asked || handoff.is_some() || revision.is_some()) => {
            let mut revision = revision.unwrap_or_default();
            let close = handoff.map(|it| it.status.map(|status| Close { status, gist: it.gist })).transpose();
            let close =
                close.map_err(|fault| revision.faults.push(Fault::new("handoff.md", fault))).ok().flatten();
            state.plans.propose(Proposal { scope: id, revision, source: Source::Planner { job, close } });
        }
        _ if role.plans() => died(
            state,
            job,
            with_detail("the session wrote neither plan.json nor handoff.md to its outbox", detail),
        ),
        _ if has_asked || state.inbox[id].told => state.tasks.ask(id, has_succeeded),
        Some(handoff) if role == Role::Verifier => verify::judged(state, job, handoff),
        Some(handoff) => handed_off(state, job, handoff),
        None => died(
            state,
            job,
            with_detail("the session ended without writing handoff.md to its outbox", detail),
        ),
    }
}

fn handed_off(state: &mut State, job: JobId, handoff: HandoffSummary) {
    let id = state.jobs[job].task;
    let work = state.work(id).unwrap_or(&state.jobs[job].rev).clone();
    match handoff.status.map_err(|fault| format!("the handoff is not valid: {fault}")) {
        Ok(Status::Success) => {
            state.note(Tone::Plain, id, format!("handed off: {}", handoff.gist));
            gates::enter(state, id, work);
        }
        Ok(status) => {
            state.backoff.session_worked(Role::Worker);
            let rejection = Rejection::new(format!("it handed off `{status}`")).quoting(&handoff.gist);
            match state.tasks[id].replay_from() {
                Some(_) => state.tasks.wait(id, work, Some(rejection)),
                None => fail(state, id, Blame::Plan, rejection),
            }
        }
        Err(reason) => {
            refuse(state, id, Rejection::new(&reason));
            count_fast_failure(state, job, &reason);
        }
    }
}

/// The session left nothing that counts, and that costs its task.
fn died(state: &mut State, job: JobId, reason: String) {
    let (id, output) = (state.jobs[job].task, JobOutput::Failure(job));
    state.act(Action::FileFailure(job, reason.clone()));
    state.tasks.finish(id, Some(output));
    if state.tree.role(id).plans() {
        state.tasks.edit_scope(id, |scope| scope.faults = vec![reason.clone()]);
        fail(state, id, Blame::Task(Retry::InvalidPlan), Rejection::new(&reason));
    } else {
        // The next session must still hear why this one had been sent back.
        let earlier = state.tasks[id].rejection.iter().flat_map(|rejection| rejection.evidence.clone());
        let earlier = earlier.filter(|earlier| !matches!(earlier, JobOutput::Failure(_)));
        refuse(state, id, Rejection::new(&reason).showing(earlier.chain([output])));
    }
    count_fast_failure(state, job, &reason);
}
