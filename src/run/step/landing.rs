//! Driving a scope's merge queue: merge, check, move the ref, and send back what cannot land.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::checks::{self, Needed, have_results};
use super::effects::git;
use super::failure::fail;
use super::tasks::land;
use crate::gate::Comparison;
use crate::git::{Merge, Oid, Rev};
use crate::run::event::GitOp;
use crate::run::model::*;
use crate::run::queue::BatchEntry;
use crate::run::state::State;

const SHORTEST_GATHERING: SignedDuration = SignedDuration::from_millis(200);
const LONGEST_GATHERING: SignedDuration = SignedDuration::from_secs(30);

pub fn advance(state: &mut State, id: TaskId) {
    offer_early(state, id);
    let gathering = state.queue.gather(id, None);
    sync_ref(state, id);
    if state.jobs.of_scope(id).is_some()
        || state.queue[id].landing.is_some()
        || state.runtime.git_ops.contains(&id)
    {
        return;
    }
    let first = state.locks.turns().get(&id).copied().filter(|&resolver| goes_first(state, resolver));
    let stands = |it: &BatchEntry| {
        queued(&state.tasks[it.task]) == Some(&it.work) && first.is_none_or(|task| task == it.task)
    };
    state.queue.trim(id, stands);
    let waiting = state.queue.waiting(id).filter(|_| first.is_none()).chain(first);
    let waiting = waiting.filter(|&task| state.machine_wait(task).is_none());
    let mut work =
        waiting.filter_map(|task| Some((task, queued(&state.tasks[task])?.clone()))).collect::<Vec<_>>();
    if work.is_empty() || !ratchet(state, id) {
        return;
    }
    // Work that removes tests is a batch of its own, so that its declarations excuse no other.
    let declares = work.iter().position(|&(task, _)| !state.reference(task, None).removals.is_empty());
    work.truncate(declares.map_or(usize::MAX, |at| at.max(1)));
    let Branch { tip, green, .. } = &state.queue[id];
    let binding = state.checks.iter().filter(|it| it.expect_red || green.contains(&it.command));
    let binding = binding.map(|it| it.command.clone()).collect::<Vec<_>>();
    let reference = |task| Reference { may_stay_red: true, ..state.reference(task, Some(tip)) };
    let is_red =
        |it: &BatchEntry| checks::red(state, &it.merged.tree, &binding, &reference(it.task), "").is_some();
    match state.queue.bisect(id, is_red).map(|(index, entry)| (index, reference(entry.task), entry)) {
        Some((index, reference, entry)) => judge(state, index, &entry, &binding, &reference),
        None => match gather_until(state, id, gathering) {
            None => git(state, GitOp::Merge { scope: id, tip: state.queue[id].tip.clone(), work }),
            until => _ = state.queue.gather(id, until),
        },
    }
}

/// A task that has lost a race with its siblings twice lands before any of them, for as long as it is getting on.
fn goes_first(state: &State, id: TaskId) -> bool {
    let gets_on = |it: TaskId| {
        let is_at_work = state.jobs.own(it).is_some() || state.tasks[it].phase.is_mechanical();
        let is_free = !state.tasks[it].is_attached() && state.machine_wait(it).is_none();
        is_free && (is_at_work || state.is_due(it) && state.wait(it).is_none())
    };
    let all = || state.verifiers(id).chain([id]).chain(state.tree.descendants(id));
    state.tasks[id].used(Retry::Conflict) > 1 && !state.runtime.winding && all().any(gets_on)
}

fn queued(task: &Task) -> Option<&Oid> {
    if let Phase::Queued { work, .. } = &task.phase { Some(&work.commit) } else { None }
}

/// Where checks are slow, a batch waits a little for siblings that are about to finish.
fn gather_until(state: &State, id: TaskId, so_far: Option<Timestamp>) -> Option<Timestamp> {
    let pause = (state.jobs.pace(None) / 4).min(LONGEST_GATHERING);
    let is_worth_it = pause >= SHORTEST_GATHERING && state.run.halt.is_none() && !state.runtime.winding;
    let is_coming = |task: TaskId| matches!(state.tasks[task].phase, Phase::Running | Phase::Checking { .. });
    let until = so_far.unwrap_or(state.now + pause);
    (is_worth_it && state.now < until && state.runtime.live(id).any(is_coming)).then_some(until)
}

/// Makes binding every check that is green on the tip. False until each has a result there.
fn ratchet(state: &mut State, id: TaskId) -> bool {
    let Branch { tip, green, .. } = state.queue[id].clone();
    let loose = || state.checks.iter().filter(|check| !green.contains(&check.command));
    // A check that was never expected red is not let off on the strength of one bad run.
    let decisive =
        loose().filter(|check| !check.expect_red).map(|check| check.command.clone()).collect::<Vec<_>>();
    let loose = loose().map(|check| check.command.clone()).collect::<Vec<_>>();
    let reference = &Reference { scope: id, ..Reference::default() };
    let needed = Needed { decisive: &decisive, ..Needed::all(Purpose::Scope, &tip, &loose, reference) };
    let is_known = have_results(state, id, needed);
    for command in loose {
        if state.comparison(&tip.tree, &command, reference) == Some(Ok(Comparison::Green)) {
            state.queue.bind(id, command);
        }
    }
    is_known
}

pub fn merged(
    state: &mut State,
    id: TaskId,
    tip: &Rev,
    work: Vec<(TaskId, Oid)>,
    merges: Vec<Result<Merge, String>>,
) {
    if state.queue[id].tip != *tip {
        return;
    }
    let mut batch = Vec::<BatchEntry>::new();
    for ((task, work), merge) in work.into_iter().zip(merges) {
        // After a rewind, what follows a task was built on it.
        let is_last = state.tasks[task].relanding().is_some() && !matches!(merge, Ok(Merge::Clean(_)));
        match merge {
            Ok(Merge::Clean(merged)) => batch.push(BatchEntry { task, work, merged }),
            _ if queued(&state.tasks[task]) != Some(&work) => {}
            Err(error) => fail(state, task, Blame::Machine, Rejection::new(error)),
            // A conflict with an entry that may never land is not yet the task's to resolve.
            Ok(_) if batch.last().is_some_and(|entry| entry.merged != *tip) => {}
            Ok(Merge::Conflict(paths)) => {
                turn_back(state, task, Retry::Conflict, Rejection::conflict(&paths))
            }
        }
        if is_last {
            break;
        }
    }
    state.queue.set_batch(id, batch);
}

/// Only the first entry of a batch can be blamed, since each of the others is on top of unchecked work.
fn judge(state: &mut State, index: usize, entry: &BatchEntry, binding: &[String], reference: &Reference) {
    let (id, commands, decisive) =
        (reference.scope, state.checks.commands(), if index == 0 { binding } else { &[] });
    let needed = Needed { decisive, ..Needed::all(Purpose::Scope, &entry.merged, &commands, reference) };
    if !have_results(state, id, needed) {
        return;
    }
    match checks::red(state, &entry.merged.tree, binding, reference, "the merged commit") {
        Some(rejection) => turn_back(state, entry.task, Retry::Attempt, rejection),
        None => {
            for entry in state.queue.promise(id, index) {
                state.tasks.promise(entry.task, Some(entry.merged.commit));
            }
        }
    }
}

/// The task's work does not go on top of the tip. It goes back, with the tip merged in.
fn turn_back(state: &mut State, id: TaskId, retry: Retry, rejection: Rejection) {
    if !return_early(state, id, &rejection.reason) {
        let tip = Some(state.tip_above(id).commit.clone());
        state.tasks.edit_worker(id, |worker| worker.catch_up = true);
        state.tasks.edit_scope(id, |scope| scope.behind = tip.filter(|tip| scope.from.as_ref() != Some(tip)));
        fail(state, id, Blame::Task(retry), rejection);
    }
}

/// Near the deadline, puts an open scope's tip in its parent's queue, once all below it has landed.
fn offer_early(state: &mut State, id: TaskId) {
    let (task, Branch { tip, offered, .. }) = (&state.tasks[id], &state.queue[id]);
    let early = match task.phase {
        _ if !state.runtime.winding || id == ROOT || state.tree.spec(id).read_only => return,
        Phase::Open => Early::Open,
        Phase::Verifying { .. } => Early::Verifying,
        _ => return,
    };
    let is_new =
        ![offered.as_ref(), task.scope().and_then(|it| it.from.as_ref())].contains(&Some(&tip.commit));
    if is_new && state.is_quiet(id) && !state.is_busy(id) {
        state.tasks.enqueue(id, state.queue.offer(id), Some(early));
    }
}

fn return_early(state: &mut State, id: TaskId, outcome: &str) -> bool {
    let was_early = state.tasks.return_early(id);
    if was_early {
        state.note(Tone::Plain, id, format!("offered its finished tasks early: {outcome}"));
    }
    was_early
}

/// Sees that the scope's ref is where the journal says, and once it is, lands what was promised.
fn sync_ref(state: &mut State, id: TaskId) {
    let (branch, phase) = (&state.queue[id], &state.tasks[id].phase);
    // The result branch is made only once work can start, so that a refused run leaves nothing behind.
    let has_begun = state.run.approved && state.plans[id].phases > 0 || phase.is_over();
    let is_kept = branch.landing.is_some() || if id == ROOT { has_begun } else { *phase == Phase::Open };
    if let Some(to) = state.queue.ref_target(id) {
        if is_kept {
            git(state, GitOp::MoveRef { scope: id, from: branch.tip.commit.clone(), to });
        }
        return;
    }
    for task in state.queue.end_landing(id, true) {
        if return_early(state, task, "they have landed") {
            state.queue.deliver(task, state.now);
        } else if let Some(commit) = state.tasks[task].phase.commit().cloned() {
            land(state, task, commit);
        }
    }
}

pub fn ref_moved(state: &mut State, id: TaskId, to: Oid, held: Option<PathBuf>, displaced: Option<String>) {
    state.queue.set_ref(id, Some(to));
    let branch = state.config.result_branch();
    let mut news = Vec::from_iter(displaced.map(|kept| {
        format!("someone else moved {branch}. It is put right, and their commit is kept as {kept}")
    }));
    if id == ROOT && held != state.run.result_held {
        news.extend(
            held.iter()
                .map(|it| format!("{branch} is checked out in {}, so it will catch up later", it.display())),
        );
        state.run.edit().result_held = held;
    }
    for line in news {
        state.note(Tone::Attention, ROOT, line);
    }
}

/// A merged commit is merged again from its tasks' work. For a tip there is no such cure.
pub fn commit_gone(state: &mut State, id: TaskId, commit: &Oid) {
    let tasks = state.queue.end_landing(id, false);
    if tasks.is_empty() {
        fail(state, id, Blame::Machine, Rejection::new(format!("the commit {commit} is gone")));
    }
    for task in tasks {
        state.tasks.promise(task, None);
    }
}
