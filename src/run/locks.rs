//! Lanes, resources and the turn to resolve a conflict.
//!
//! A task takes all that it needs at once, and one that must wait for a resource gives up what it holds. So no
//! two tasks can wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Changes, Held, TaskId};
use super::table::Table;

#[derive(Debug)]
pub struct Locks {
    held: Table<TaskId, Held>,
    /// By scope, and then by task.
    lanes: BTreeSet<(TaskId, TaskId)>,
    resources: BTreeMap<String, TaskId>,
    turns: BTreeMap<TaskId, TaskId>,
    /// Tasks whose checks wait for a lock. They look again when any is released.
    waiting: BTreeSet<TaskId>,
    woken: BTreeSet<TaskId>,
}

/// All that a task needs in order to go on.
pub(super) struct LockRequest {
    pub task: TaskId,
    /// The scope in which it needs its lane.
    pub lane: Option<TaskId>,
    pub resources: BTreeSet<String>,
    /// The scope in which it resolves a conflict, and for which task: itself, or the subplanner that it merges for.
    pub turn: Option<(TaskId, TaskId)>,
}

/// Who holds what a task needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Clash {
    /// With where the two lanes overlap.
    Lane(TaskId, String),
    Resource(TaskId, String),
    Turn(TaskId),
}

impl Locks {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let (lanes, resources, turns, waiting, woken) = Default::default();
        let mut locks =
            Self { held: Table::load(&mut changes.held), lanes, resources, turns, waiting, woken };
        for id in locks.held.keys().copied().collect::<Vec<_>>() {
            locks.index(id);
        }
        locks
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.held = self.held.take_changes();
    }

    fn index(&mut self, id: TaskId) {
        let Held { lane, resources, turn } = &self.held[id];
        self.lanes.extend(lane.map(|scope| (scope, id)));
        self.resources.extend(resources.iter().map(|name| (name.clone(), id)));
        self.turns.extend(turn.map(|scope| (scope, id)));
    }

    /// `overlap` says where the lane of a sibling overlaps the task's.
    pub(super) fn clash(
        &self,
        request: &LockRequest,
        overlap: impl Fn(TaskId) -> Option<String>,
    ) -> Option<Clash> {
        let LockRequest { task, lane, resources, turn } = request;
        let wanted = lane.filter(|&scope| !self.lanes.contains(&(scope, *task))).into_iter();
        let mut siblings =
            wanted.flat_map(|scope| self.lanes.range((scope, scope)..=(scope, TaskId(u32::MAX))));
        let held = |name: &String| self.resources.get(name).filter(|&holder| holder != task).copied();
        let other = |(scope, resolver)| self.turns.get(&scope).filter(|&&other| other != resolver).copied();
        (siblings.find_map(|&(_, sibling)| Some(Clash::Lane(sibling, overlap(sibling)?))))
            .or_else(|| resources.iter().find_map(|name| Some(Clash::Resource(held(name)?, name.clone()))))
            .or_else(|| turn.and_then(other).map(Clash::Turn))
    }

    /// The request must not [clash](Self::clash).
    pub(super) fn take(&mut self, LockRequest { task, lane, resources, turn }: LockRequest) {
        self.change(task, |held| {
            held.lane = held.lane.or(lane);
            held.resources.extend(resources);
        });
        if let Some((scope, resolver)) = turn {
            self.change(resolver, |held| held.turn = Some(scope));
        }
    }

    pub(super) fn release(&mut self, id: TaskId) {
        self.change(id, |held| *held = Held::default());
    }

    pub(super) fn release_all_but_lane(&mut self, id: TaskId) {
        self.change(id, |held| *held = Held { lane: held.lane, ..Held::default() });
    }

    fn change(&mut self, id: TaskId, change: impl FnOnce(&mut Held)) {
        let old = self.held.get(&id).cloned().unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return;
        }
        if old.lane > new.lane || old.resources.len() > new.resources.len() {
            self.woken.append(&mut self.waiting);
        }
        old.lane.inspect(|&scope| _ = self.lanes.remove(&(scope, id)));
        old.turn.inspect(|scope| _ = self.turns.remove(scope));
        self.resources.retain(|_, holder| *holder != id);
        self.held.insert(id, new);
        self.index(id);
    }

    /// By scope, whose turn it is to resolve a conflict.
    pub(super) fn turns(&self) -> &BTreeMap<TaskId, TaskId> {
        &self.turns
    }

    pub(super) fn wait(&mut self, id: TaskId) {
        self.waiting.insert(id);
    }

    pub(super) fn take_woken(&mut self) -> BTreeSet<TaskId> {
        std::mem::take(&mut self.woken)
    }
}
