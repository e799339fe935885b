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
    add_implicit_verifiers(state, id);
    if id == ROOT {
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
        if state.next_verifier(id).is_none() {
            // What its verifiers wait for may be waiting for its lane.
            tasks::release_when_quiet(state, id);
        }
        state.mark_dirty(state.verifiers(id).collect::<Vec<_>>());
    } else if state.own_checks(id).iter().all(has_passed) {
        state.tasks.enqueue(id, work, None);
    } else {
        // A verifier that was added late has brought checks of its own.
        gates::check_again(state, id, work);
    }
}

fn add_implicit_verifiers(state: &mut State, id: TaskId) {
    let scope = state.tree[id].parent;
    let has_verifier = state.verifiers(id).next().is_some();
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
    state.tasks.edit_verifier(id, |verifier| verifier.verdict = Some(verdict));
    let target = state.principal(id);
    let rejection =
        Rejection::new(verdict.to_string()).quoting(&handoff.gist).showing([JobOutput::Handoff(job)]);
    match verdict {
        Verdict::VerifierBlocked if state.workflow().asks_for_evidence(id, &state.tree) => {
            fail(state, id, Blame::Task(Retry::Incomplete), rejection);
        }
        Verdict::VerifierBlocked => fail(state, id, Blame::Plan, rejection),
        Verdict::VerifierFailed if target == id => give_up(state, id, Phase::Failed, rejection),
        Verdict::VerifierFailed => {
            state.tasks.give_up(id, Phase::Failed, rejection.clone());
            refuse(state, target, rejection);
        }
        _ if target == id => tasks::land(state, id, commit),
        _ => {
            state.note(Tone::Good, target, format!("verified: {verdict}"));
            state.tasks.land(id, commit);
        }
    }
}
