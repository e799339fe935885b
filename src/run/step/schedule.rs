//! Giving sessions to the tasks that want one.

use std::cmp::Reverse;
use std::ops::Bound;

use super::effects::issue;
use super::failure::fail;
use super::{planner, verify};
use crate::agent::{Agent, Kind};
use crate::git::{Oid, Rev};
use crate::job::{Pool, Role};
use crate::run::budget::Spender;
use crate::run::limits::{self, Limit};
use crate::run::locks::Clash;
use crate::run::model::*;
use crate::run::runtime::Rank;
use crate::run::state::State;
use crate::run::waits::Wait;

/// Notes whether the task wants a session, and whether it keeps its scope from being idle. One under verification does
/// that through its verifier, which may be stuck behind a task that failed.
pub fn track(state: &mut State, id: TaskId) {
    let (task, scope, is_due) = (&state.tasks[id], state.tree[id].parent, state.is_due(id));
    let is_new = task.worker().is_some() && task.began.is_none();
    let rank =
        if is_new { Rank::Start(Reverse(state.workflow().priority(id, &state.tree))) } else { Rank::Finish };
    state.runtime.ready.extend(is_due.then_some((rank, id)));
    let at_rest = task.phase.is_over() || matches!(task.phase, Phase::Pending | Phase::Verifying { .. });
    let (is_live, live) = (is_due || !at_rest || state.jobs.own(id).is_some(), &mut state.runtime.live);
    if id != ROOT && if is_live { live.insert((scope, id)) } else { live.remove(&(scope, id)) } {
        state.mark_dirty([scope]);
    }
}

pub fn schedule(state: &mut State) {
    let with_room = state.runtime.behind_queue.extract_if(.., |&scope, _| !state.queue.is_full(scope));
    state.runtime.ready.extend(with_room.flat_map(|(_, tasks)| tasks));
    let (mut after, mut free) = (Bound::Unbounded, limits::free_sessions(state));
    while free > 0
        && let Some(&(rank, id)) = state.runtime.ready.range((after, Bound::Unbounded)).next()
    {
        after = Bound::Excluded((rank, id));
        if matches!(rank, Rank::Start(Reverse(chain)) if about_to_follow(state, chain).take(free).count() == free)
        {
            break;
        }
        let is_due = state.is_due(id);
        match is_due.then(|| state.wait(id)).flatten() {
            None => {
                state.runtime.ready.remove(&(rank, id));
                state.mark_dirty([id]);
                if is_due && planner::may_wake(state, id) {
                    start_session(state, id, state.agent(id));
                    free -= 1;
                }
            }
            Some(Wait::Approval) if state.tasks[id].approval == Approval::Unasked => {
                state.tasks.set_approval(id, Approval::Asked);
                let (goal, path) = (&state.tree.spec(id).scoped_goal, state.tree.name(id));
                state.note(
                    Tone::Attention,
                    id,
                    format!("needs your approval (orchestrate approve {path}): {goal}"),
                );
            }
            Some(Wait::Queue) => {
                state.runtime.ready.remove(&(rank, id));
                state.runtime.behind_queue.entry(state.tree[id].parent).or_default().push((rank, id));
            }
            Some(Wait::Lock(Clash::Resource(..))) => state.locks.release_all_but_lane(state.principal(id)),
            Some(Wait::Limit(Limit::Budget(payer)))
                if payer != ROOT && state.budget.is_spent(payer) && !state.is_busy(payer) =>
            {
                run_dry(state, payer);
            }
            Some(_) => {}
        }
    }
}

/// A task's own budget is spent. The run's is the person's to raise.
pub fn run_dry(state: &mut State, id: TaskId) {
    fail(
        state,
        id,
        Blame::Plan,
        Rejection::new(format!("it has spent its budget (${:.2})", state.budget.spent(id))),
    );
}

/// The tasks that are a moment's git work from letting a longer chain than this go on. A session is kept free for
/// each, since one that started now would take minutes.
fn about_to_follow(state: &State, chain: u32) -> impl Iterator<Item = TaskId> {
    let landing = state.runtime.git_ops.iter().flat_map(|&owner| {
        let landing = state.queue.get(owner).into_iter().flat_map(|branch| &branch.landing);
        let inspected = matches!(state.tasks[owner].phase, Phase::Checking { .. }).then_some(owner);
        state.queue.waiting(owner).chain(landing.flat_map(|it| it.tasks.iter().copied())).chain(inspected)
    });
    landing.filter(move |&task| state.tree.edges(task).chain > chain + 1)
}

/// A person's session starts whatever the limits say.
pub fn start_attached(state: &mut State, id: TaskId) {
    if state.is_quiet(id) {
        start_session(state, id, Agent { kind: Kind::Manual, model: None, args: Vec::new(), command: None });
    }
}

fn start_session(state: &mut State, id: TaskId, agent: Agent) {
    let (role, principal) = (state.tree.role(id), state.principal(id));
    if state.clash(principal).is_none() {
        state.locks.take(state.lock_request(principal));
    }
    let reservation = reserve(state, id, &agent);
    let (rev, merge) = match role {
        Role::Planner | Role::Subplanner => planner::begin(state, id),
        Role::Worker => begin_work(state, id),
        Role::Verifier => (verify::begin(state, id), None),
    };
    state.tasks.start(id);
    state.inbox.show(id);
    let ((key, _), is_attached) =
        (state.workflow().conversation(id, &state.tree), state.tasks[id].is_attached());
    let continues =
        state.slots.resume(&key, |it| is_attached || it.open && it.kind == agent.kind, &state.jobs);
    let (pool, most) = (if role == Role::Verifier { Pool::Verify } else { Pool::Work }, limits::slots(state));
    let slot = continues.as_ref().map_or_else(|| state.slots.assign(pool, most, &state.jobs), |it| it.slot);
    // The first session after a provider's delay tries for all.
    let unprobed = state
        .backoff
        .of_agent(&agent)
        .filter(|(_, it)| it.probe.is_none_or(|job| state.jobs[job].end.is_some()));
    let unprobed = unprobed.map(|(what, _)| what.clone()).collect::<Vec<_>>();
    let (notifications, moves) = (state.inbox[id].posted, state.tasks.moves());
    let session = Session { role, agent, continues, reservation, notifications, moves, asked: 0 };
    let job = issue(state, id, JobKind::Session(Box::new(session)), slot, rev, merge);
    unprobed.iter().for_each(|what| state.backoff.set_probe(what, job));
    let round = state.tasks[principal].worker().and_then(|worker| worker.round);
    let round = round.map(|(_, round)| format!(", round {round}")).unwrap_or_default();
    state.note(Tone::Plain, id, format!("{} started{round}", state.title(id)));
}

fn reserve(state: &mut State, id: TaskId, agent: &Agent) -> Option<f64> {
    let costs = |agent: &Agent| !matches!(agent.kind, Kind::Manual | Kind::Command);
    let is_writer = state.tasks[id].verifier().is_none() && !state.tree.spec(id).read_only;
    let gets_verifier = !state.workflow().verifiers(id, false, &state.tree).is_empty();
    let is_verified = state.verifiers(id).any(|verifier| costs(&state.agent(verifier)))
        || is_writer && gets_verifier && costs(&state.settings().agents.verifier);
    let verifiers_left =
        state.verifiers(state.principal(id)).filter(|&it| !state.tasks[it].phase.is_landed()).count();
    let spender = Spender { task: id, free: limits::free_sessions(state), is_verified, verifiers_left };
    state.budget.set_aside(id, &state.tree);
    costs(agent).then(|| state.budget.reserve(&spender, &state.tree))?
}

/// Where a worker's session starts, and what is merged into that first.
fn begin_work(state: &mut State, id: TaskId) -> (Rev, Option<Oid>) {
    let (parent, tip) = (state.tree[id].parent, state.tip_above(id).clone());
    let mut worker = state.tasks[id].worker().cloned().unwrap_or_default();
    if worker.work.is_none() && state.tasks[parent].scope().is_some_and(|scope| scope.merging) {
        let above = state.tip_above(parent).commit.clone();
        state.tasks.edit_scope(parent, |scope| scope.behind = Some(above));
    }
    if state.workflow().has_rounds() && worker.round.is_none() {
        let earlier = state.tree.planned(ROOT).filter_map(|id| state.tasks[id].worker()?.round).count();
        worker.round = Some((state.plans[ROOT].phases, earlier as u32 + 1));
    }
    if worker.work.is_none() || worker.catch_up {
        worker.from = Some(tip.commit.clone());
    }
    let start = match worker.work.clone() {
        Some(work) => (work, worker.catch_up.then_some(tip.commit)),
        None => {
            let incoming = state.tasks[parent].scope().and_then(Scope::incoming).cloned();
            worker.carries = incoming.filter(|_| !state.tree.spec(id).read_only && worker.start.is_none());
            (tip, worker.start.clone().or(worker.carries.clone()))
        }
    };
    state.tasks.edit_worker(id, |old| *old = worker);
    start
}
