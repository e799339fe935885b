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
use crate::settings::Executor;

/// Notes whether the task wants a session, and whether it keeps its scope from being idle. One under verification does
/// that through its verifier, which may be stuck behind a task that failed.
pub fn track(state: &mut State, id: TaskId) {
    let (task, scope, is_due) = (&state.tasks[id], state.tree[id].parent, state.is_due(id));
    let is_new = task.worker().is_some() && task.began.is_none();
    let rank = match is_new {
        true if is_due && state.unmet(id).next().is_some() => Rank::Early,
        true => Rank::Start(Reverse(state.workflow().priority(id, &state.tree))),
        false => Rank::Finish,
    };
    state.runtime.ready.extend(is_due.then_some((rank, id)));
    let rests = matches!(task.phase, Phase::Pending | Phase::Waiting { .. } | Phase::Verifying { .. });
    let at_rest = task.phase.is_over() || rests && state.due_replay(id).is_none();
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
        } else if rank == Rank::Early && free <= state.jobs.running().1 + state.runtime.git_ops.len() {
            // Each of those may end with a task that wants a session.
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
    prepare_slots(state);
}

/// Sets up two workers' slots while the first planner thinks, and a verifier's while its worker works.
fn prepare_slots(state: &mut State) {
    if !state.run.has_setup
        || state.settings().executor == Executor::Slurm
        || !limits::may_start_checks(state)
    {
        return;
    }
    let plans = state.plans[ROOT].phases == 0 && state.jobs.own(ROOT).is_some();
    let works = |job: &Job| {
        job.session().is_some_and(|it| it.role == Role::Worker) && state.will_be_verified(job.task)
    };
    let verifiers = state
        .jobs
        .open()
        .filter(|(_, job)| works(job))
        .map(|(_, job)| state.verifiers(job.task).count().max(1));
    for (pool, sessions) in [(Pool::Work, 2 * usize::from(plans)), (Pool::Verify, verifiers.sum())] {
        let sessions = sessions.min(state.workflow().sessions_at_once());
        for slot in state.slots.cold(pool, sessions, limits::slots(state), &state.jobs) {
            let kind =
                JobKind::Checks { purpose: Purpose::Setup, commands: Vec::new(), freshness: Freshness::Warm };
            issue(state, ROOT, kind, slot, state.queue[ROOT].tip.clone(), None);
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
    let warm = || state.slots.warm(pool, &state.jobs).filter(|_| state.run.has_setup && !role.plans());
    let slot = continues
        .as_ref()
        .map(|it| it.slot)
        .or_else(warm)
        .unwrap_or_else(|| state.slots.assign(pool, most, &state.jobs));
    // The first session after a provider's delay tries for all.
    let unprobed = state
        .backoff
        .of_agent(&agent)
        .filter(|(_, it)| it.probe.is_none_or(|job| state.jobs[job].end.is_some()));
    let unprobed = unprobed.map(|(what, _)| what.clone()).collect::<Vec<_>>();
    let (notifications, moves) = (state.inbox[id].posted, state.tasks.moves());
    let session = Session { role, agent, continues, reservation, notifications, moves, asked: 0 };
    let job = issue(state, id, JobKind::Session(Box::new(session)), slot, rev, merge);
    for what in &unprobed {
        state.backoff.set_probe(what, job);
    }
    let round = state.tasks[principal].worker().and_then(|worker| worker.round);
    let round = round.map(|(_, round)| format!(", round {round}")).unwrap_or_default();
    state.note(Tone::Plain, id, format!("{} started{round}", state.title(id)));
}

fn reserve(state: &mut State, id: TaskId, agent: &Agent) -> Option<f64> {
    let costs = |agent: &Agent| !matches!(agent.kind, Kind::Manual | Kind::Command);
    let is_verified = state.verifiers(id).any(|verifier| costs(&state.agent(verifier)))
        || state.will_be_verified(id) && costs(&state.settings().agents.verifier);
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
    let start = match worker.work.clone() {
        Some(work) if !worker.catch_up || worker.start.is_some() || worker.replay_from.is_some() => {
            (work, worker.start.clone())
        }
        Some(work) => (work, Some(worker.from.insert(tip.commit).clone())),
        None => {
            let early = state.early_base(id).and_then(Result::ok);
            worker.replay_from = early.as_ref().map(|it| it.commit.clone());
            let tip = early.unwrap_or(tip);
            worker.from = Some(tip.commit.clone());
            let incoming = state.tasks[parent].scope().and_then(Scope::incoming).cloned();
            worker.carries = incoming.filter(|_| !state.tree.spec(id).read_only && worker.start.is_none());
            (tip, worker.start.clone().or(worker.carries.clone()))
        }
    };
    state.tasks.edit_worker(id, |old| *old = worker);
    start
}
