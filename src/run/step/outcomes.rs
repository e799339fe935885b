//! Taking in the end of a job or a git operation: whose failure it is, if it is one, and what it was for.

use super::effects::halt;
use super::failure::{fail, refuse};
use super::tasks::interrupt;
use super::{checks, gates, landing, replay, sessions};
use crate::agent::ProviderError;
use crate::handoff::Status;
use crate::job::{CheckOutcome, Ending, JobResult};
use crate::run::event::{GitOp, GitResult, JobEnd};
use crate::run::model::*;
use crate::run::state::State;
use crate::text;

pub fn job_ended(state: &mut State, id: JobId, end: JobEnd) {
    let job = state.jobs[id].clone();
    if job.end.is_some() {
        return;
    }
    let (task, summary) = (job.task, summary(&end));
    state.budget.settle(
        task,
        job.session().and_then(|it| it.reservation),
        summary.usage.cost_usd,
        &state.tree,
    );
    state.jobs.end(id, summary);
    if job.is_setup() {
        return;
    } else if job.purpose() == Some(Purpose::Probe) {
        state.run.edit().has_setup = end.was_set_up;
    }
    // Its verifiers may have waited for it to be quiet, and its target to let go of its locks.
    let kin = state.verifiers(task).chain(state.tree.target(task)).chain([task, state.tree[task].parent]);
    state.mark_dirty(kin.collect::<Vec<_>>());
    let is_wanted = job.cancelled != Some(Cancel::Void);
    if job.session().is_some() && is_wanted && !matches!(end.result, JobResult::Session(_)) {
        state.tasks.edit_worker(task, |worker| worker.attached &= !job.is_manual());
        match end.result {
            JobResult::Withdrawn => state.tasks.interrupt(task, None),
            _ => interrupt(state, task, "it could not start"),
        }
    }
    let error = match &end.result {
        JobResult::Session(_) => return sessions::ended(state, id, end),
        JobResult::Checks(outcomes) => return checks_ended(state, id, outcomes, end.measured),
        JobResult::Withdrawn => {
            return state.note(Tone::Plain, task, "its job was taken back before it had a result");
        }
        _ if job.cancelled.is_some() => return,
        JobResult::SetupFailed(output) => return setup_failed(state, id, output),
        JobResult::Broken(error) => error,
        JobResult::Interrupted => "a job was lost before it had a result",
    };
    fail(state, task, Blame::Machine, Rejection::new(error));
}

fn checks_ended(
    state: &mut State,
    id: JobId,
    outcomes: &[CheckOutcome],
    measured: Vec<Result<String, String>>,
) {
    let job = state.jobs[id].clone();
    let JobKind::Checks { purpose, commands, .. } = &job.kind else { return };
    let mut red = outcomes.iter().enumerate().filter(|(_, outcome)| !outcome.passed);
    if *purpose == Purpose::Control {
        let failure = red.next().map(|(index, it)| format!("`{}` ({})", commands[index], it.ending));
        return checks::control_ended(state, &job, commands, failure);
    }
    let red = red.map(|(at, _)| JobOutput::Check(id, at)).collect::<Vec<_>>();
    let is_unclear = !red.is_empty() && !state.backoff.is_cleared(job.task, &job.rev.tree);
    state.backoff.worked(job.task, state.now);
    match purpose {
        Purpose::Measure if job.cancelled == Some(Cancel::Void) => {}
        Purpose::Measure
            if is_unclear && checks::call_for_control(state, job.task, *purpose, &job.rev.tree, None) => {}
        Purpose::Measure => gates::measured(state, job.task, measured, red),
        _ => checks::record(state, id, Some(outcomes)),
    }
    if *purpose == Purpose::Probe {
        state.run.edit().probed = true;
    }
}

/// The job's commit could not be checked out or set up. That is the machine's, until a control says otherwise.
fn setup_failed(state: &mut State, id: JobId, output: &str) {
    let job = state.jobs[id].clone();
    let (task, tree, words) = (job.task, &job.rev.tree, text::one_line(text::tail(output, 400), 400));
    // With a merge, it is not that tree alone that has failed.
    let subject = job.merge.as_ref().unwrap_or(tree);
    let is_cleared = state.backoff.is_cleared(task, subject);
    match job.purpose() {
        Some(Purpose::Probe) => {
            let hint = match state.settings().workspace.services.is_empty() {
                true => {
                    "Set `setup` in orchestrate.toml to a command that works in a fresh checkout, or to \"\""
                }
                false => {
                    "In orchestrate.toml, `setup` and each of the `services` must work in a fresh checkout"
                }
            };
            halt(state, Cause::Refused.because(format!("the base cannot be set up. {hint}.\n{output}")));
        }
        Some(Purpose::Control) => checks::control_ended(state, &job, &[], Some(words)),
        None if is_cleared => fail(
            state,
            task,
            Blame::Plan,
            Rejection::new(format!("no session can start on its work: {words}")),
        ),
        Some(Purpose::Measure) if is_cleared => {
            refuse(
                state,
                task,
                Rejection::new("the set-up failed on the task's commit").showing([JobOutput::Setup(id)]),
            );
        }
        Some(_) if is_cleared => checks::record(state, id, None),
        purpose if checks::call_for_control(state, task, purpose.unwrap_or(Purpose::Task), subject, None) => {
        }
        _ => fail(state, task, Blame::Machine, Rejection::new(words)),
    }
    if is_cleared {
        state.backoff.worked(task, state.now);
    }
}

fn summary(end: &JobEnd) -> JobSummary {
    let said = end.handoff.as_ref().and_then(|handoff| {
        let status = handoff.status.as_ref().ok().map(Status::to_string);
        let failing = handoff.verdict.as_ref().ok().filter(|verdict| status.is_none() || !verdict.passes());
        failing.map(|verdict| verdict.to_string()).or(status)
    });
    let session = if let JobResult::Session(session) = &end.result { Some(session) } else { None };
    let (finished, result) = match &end.result {
        JobResult::Checks(checks) => {
            (true, if checks.iter().all(|check| check.passed) { "green" } else { "red" })
        }
        JobResult::SetupFailed(_) => (false, "set-up failed"),
        JobResult::Interrupted => (false, "interrupted"),
        JobResult::Withdrawn => (false, "withdrawn"),
        JobResult::Broken(_) => (false, "could not start"),
        JobResult::Session(session) => match &session.ending {
            Ending::Finished => (
                true,
                said.as_deref().unwrap_or(if end.revision.is_some() { "planned" } else { "no handoff" }),
            ),
            ending => (false, ending.word()),
        },
    };
    let is_turned_away =
        |ending: &Ending| matches!(ending, Ending::Provider(error) if ProviderError::turns_away(error));
    JobSummary {
        began: end.began,
        ended: end.ended,
        finished,
        counted: session.is_some_and(|session| !is_turned_away(&session.ending)),
        usage: session.map(|session| session.usage).unwrap_or_default(),
        work: session.and_then(|session| Some(session.work.as_ref()?.commit.clone())),
        result: result.to_owned(),
    }
}

pub fn git_ended(state: &mut State, op: GitOp, result: Result<GitResult, String>) {
    let id = op.owner();
    state.runtime.git_ops.remove(&id);
    state.mark_dirty([id]);
    match (op, result) {
        (_, Err(error)) => return fail(state, id, Blame::Machine, Rejection::new(error)),
        (GitOp::MoveRef { to, .. }, Ok(GitResult::CommitGone)) => {
            return landing::commit_gone(state, id, &to);
        }
        (GitOp::MoveRef { to, .. }, Ok(GitResult::RefMoved { held, displaced })) => {
            landing::ref_moved(state, id, to, held, displaced)
        }
        (GitOp::Merge { tip, work, .. }, Ok(GitResult::Merged(merges))) => {
            landing::merged(state, id, &tip, work, merges)
        }
        (GitOp::Inspect { commit, .. }, Ok(GitResult::Inspected { inspection, markers })) => {
            gates::inspected(state, id, &commit, *inspection, markers);
        }
        (GitOp::Replay { request, .. }, Ok(GitResult::Replayed(it))) => {
            replay::replayed(state, id, request, it)
        }
        (GitOp::Compare { requests, .. }, Ok(GitResult::Compared(answers))) => {
            state.runtime.comparisons.extend(requests.into_iter().zip(answers));
        }
        (op, Ok(result)) => unreachable!("{op:?} cannot give {result:?}"),
    }
    state.backoff.succeed(&Unavailable::Machine(id), state.now);
}
