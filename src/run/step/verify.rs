//! Verifiers: who judges a commit, and what a verdict binds.

use super::checks::{self, Needed, have_results};
use super::failure::{count_fast_failure, fail, give_up, refuse};
use super::{gates, tasks};
use crate::gate::Leeway;
use crate::git::Rev;
use crate::handoff::Verdict;
use crate::plan::{TaskSpec, TaskType};
use crate::run::event::HandoffSummary;
use crate::run::model::*;
use crate::run::state::State;

pub fn advance(state: &mut State, id: TaskId, work: Rev) {
    if !state.tasks[id].has_passed() {
        add_implicit_verifiers(state, id, &work);
    }
    let is_waiting = state.next_verifiers(id).is_empty();
    if is_waiting && state.verifiers(id).any(|it| state.tasks[it].phase.is_stuck()) {
        return turn_down(state, id, work);
    } else if id == ROOT {
        // Beside the audit, the result is checked as a fresh clone would have it.
        let (commands, reference) = (state.checks.commands(), state.last_reference());
        let needed = Needed {
            freshness: Freshness::Fresh,
            ..Needed::all(Purpose::Scope, &work, &commands, &reference)
        };
        if !have_results(state, ROOT, needed) {
            return;
        } else if let Some(rejection) =
            checks::red(state, &work.tree, &commands, &reference, "a fresh checkout of the result")
        {
            tasks::void_jobs(state, ROOT);
            return refuse(state, ROOT, rejection);
        }
    }
    // Known failures are for the merge queue to judge.
    let has_passed =
        |it: &String| state.checks.passed(&work.tree, it) || state.leeway(ROOT, it) == Leeway::KnownFailures;
    if state.verifiers(id).any(|verifier| !state.tasks[verifier].phase.is_landed()) {
        if is_waiting {
            // What its verifiers wait for may be waiting for its lane.
            tasks::release_when_quiet(state, id);
        }
        state.mark_dirty(state.verifiers(id).collect::<Vec<_>>());
    } else if id == ROOT
        && state.inbox.has_urgent(ROOT)
        && state.settings().replan
        && has_attempts(state, ROOT)
    {
        refuse(state, ROOT, Rejection::new("the audit passed the result, but reports a serious defect"));
    } else if state.own_checks(id).iter().all(has_passed) {
        state.tasks.enqueue(id, work, None);
    } else {
        // A verifier that was added late has brought checks of its own.
        gates::check_again(state, id, work);
    }
}

fn has_attempts(state: &State, id: TaskId) -> bool {
    state.tasks[id].used(Retry::Attempt) < state.retries(id, Retry::Attempt)
}

/// The findings of all the verifiers that failed the work go back together. With none, one could not judge.
fn turn_down(state: &mut State, id: TaskId, work: Rev) {
    let stuck = state.verifiers(id).filter_map(|it| {
        Some((it, state.tasks[it].rejection.clone().filter(|_| state.tasks[it].phase.is_stuck())?))
    });
    let (failed, unable): (Vec<_>, Vec<_>) =
        stuck.partition(|&(it, _)| state.verdict(it) == Some(Verdict::VerifierFailed));
    if let Some((verifier, rejection)) = unable.into_iter().next().filter(|_| failed.is_empty()) {
        let reason =
            format!("its verifier {} could not judge it: {}", state.tree.name(verifier), rejection.reason);
        let rejection =
            Rejection { reason, evidence: Vec::from_iter(state.tasks[verifier].handoff), ..rejection };
        return if id == ROOT {
            refuse(state, id, rejection)
        } else {
            give_up(state, id, Phase::Unjudged { work }, rejection)
        };
    }
    let gist = failed.iter().map(|(_, it)| it.quote()).collect::<Vec<_>>().join("; ");
    let evidence = failed.into_iter().flat_map(|(_, it)| it.evidence);
    refuse(state, id, Rejection::new(Verdict::VerifierFailed.to_string()).quoting(&gist).showing(evidence));
}

/// A verifier of the only task has passed these very files, as the audit of the plan as it stands.
fn is_audited(state: &State, result: &Rev) -> bool {
    let audited = |it: &Verifier| {
        let has_passed = it.verdict.is_some_and(|it| it.passes())
            && it.judged.as_ref().is_some_and(|it| it.tree == result.tree);
        has_passed && it.audits == Some(state.plans[ROOT].revisions)
    };
    state
        .sole_task()
        .is_some_and(|id| state.verifiers(id).filter_map(|it| state.tasks[it].verifier()).any(audited))
}

fn add_implicit_verifiers(state: &mut State, id: TaskId, work: &Rev) {
    let scope = state.tree[id].parent;
    let has_verifier = state.verifiers(id).next().is_some() || id == ROOT && is_audited(state, work);
    for name in state.workflow().verifiers(id, has_verifier, &state.tree) {
        match state.tree.child(scope, &name) {
            Some(known) if state.tasks[known].phase == Phase::Dropped => state.tasks.judge_again(known, None),
            Some(_) => {}
            None => {
                let scoped_goal =
                    format!("Verify {}", if id == ROOT { "the result" } else { state.tree.name(id) });
                let spec = TaskSpec { name, kind: TaskType::Verifier, scoped_goal, ..TaskSpec::default() };
                tasks::add(state, scope, spec, None, Some(id), false);
            }
        }
    }
}

/// The commit for a verifier's session: its target's work, or the tip if that has landed.
pub fn begin(state: &mut State, id: TaskId) -> Rev {
    let rev = state.tasks[state.principal(id)].phase.work().unwrap_or(state.tip_above(id)).clone();
    if state.work(id) != Some(&rev) {
        state.tasks.restore(id, Retry::Incomplete);
        state.tasks.edit_verifier(id, |verifier| verifier.judged = Some(rev.clone()));
    }
    let is_sole = state.sole_task().is_some_and(|it| state.tree.target(id) == Some(it));
    let audits = (is_sole && state.will_be_verified(ROOT) && !state.workflow().has_rounds())
        .then_some(state.plans[ROOT].revisions);
    state.tasks.edit_verifier(id, |verifier| {
        verifier.earlier.take_if(|_| audits.is_some() && verifier.audits.is_none());
        verifier.audits = audits;
    });
    rev
}

/// A verifier has finished with a handoff.
pub fn judged(state: &mut State, job: JobId, handoff: HandoffSummary) {
    let (id, commit) = (state.jobs[job].task, state.jobs[job].rev.commit.clone());
    let verdict = match handoff.verdict.map_err(|fault| format!("the handoff gives no verdict: {fault}")) {
        Ok(verdict) => verdict,
        Err(reason) => {
            refuse(state, id, Rejection::new(&reason));
            return count_fast_failure(state, job, &reason);
        }
    };
    state.backoff.session_worked(state.tree.role(id));
    state.tasks.edit_verifier(id, |verifier| {
        verifier.verdict = Some(verdict);
        verifier.earlier =
            (verdict != Verdict::VerifierBlocked).then(|| commit.clone()).or(verifier.earlier.take());
    });
    let target = state.principal(id);
    state.defects.mend(&handoff.mended, id, target == ROOT || target == id);
    let rejection =
        Rejection::new(verdict.to_string()).quoting(&handoff.gist).showing([JobOutput::Handoff(job)]);
    match verdict {
        Verdict::VerifierBlocked if state.workflow().asks_for_evidence(id, &state.tree) => {
            fail(state, id, Blame::Task(Retry::Incomplete), rejection);
        }
        Verdict::VerifierBlocked => fail(state, id, Blame::Plan, rejection),
        Verdict::VerifierFailed => give_up(state, id, Phase::Failed, rejection),
        _ if target == id => tasks::land(state, id, commit),
        _ => {
            state.note(Tone::Good, target, format!("verified: {verdict}"));
            state.tasks.land(id, commit);
        }
    }
}
