//! Lanes, resources and the turn to resolve a conflict.
//!
//! A task takes all that it needs at once, and one that must wait for a resource gives up what it holds. So no
//! two tasks can wait for each other.

use std::collections::BTreeSet;

use super::{Phase, ROOT, State, TaskId, Wait};
use crate::job::Role;
use crate::plan;

impl State {
    /// The task in whose name claims are held: a verifier works under its target's, until that has landed.
    pub(super) fn principal(&self, id: TaskId) -> TaskId {
        self.target(id).filter(|&target| self.tasks[target].phase == Phase::Verifying).unwrap_or(id)
    }

    /// Its own, its planners' and its verifiers'. A planner needs none until its scope has closed.
    pub(super) fn resources(&self, id: TaskId) -> BTreeSet<String> {
        if self.role(id).plans() && matches!(self.tasks[id].phase, Phase::Pending | Phase::Open) {
            return BTreeSet::new();
        }
        let owners = self.lineage(id).chain(self.verifiers(id));
        owners.flat_map(|id| self.specs[id].resources.iter().cloned()).collect()
    }

    /// If the task's next session resolves a conflict: the scope in which it does, and for which task.
    fn turn(&self, id: TaskId) -> Option<(TaskId, TaskId)> {
        let task = &self.tasks[id];
        if self.role(id) != Role::Worker || task.phase != Phase::Pending {
            None
        } else if self.scopes[task.parent].merging && task.work.is_none() {
            Some((self.tasks[task.parent].parent, task.parent))
        } else {
            (task.catch_up && task.conflicts > 0).then_some((task.parent, id))
        }
    }

    /// What keeps the task from taking its claims.
    pub(super) fn clash(&self, id: TaskId) -> Option<Wait> {
        let scope = self.tasks[id].parent;
        if !self.tasks[id].in_lane && self.has_lane(id) {
            let shared = self.shared_paths(scope);
            for &other in &self.links(scope).in_lane {
                if self.in_rounds() {
                    return Some(Wait::Round(other));
                }
                if let Some(place) = plan::overlap(&self.specs[id], &self.specs[other], &shared) {
                    return Some(Wait::Lane(other, place));
                }
            }
        }
        for name in self.resources(id) {
            if let Some(&holder) = self.index.holders.get(&name).filter(|&&holder| holder != id) {
                return Some(Wait::Resource(holder, name));
            }
        }
        let (scope, resolver) = self.turn(id)?;
        self.scopes[scope].resolver.filter(|&other| other != resolver).map(Wait::Turn)
    }

    fn has_lane(&self, id: TaskId) -> bool {
        let declares = self.in_rounds() || !self.specs[id].paths_allowed.is_empty();
        declares && id != ROOT && self.role(id) != Role::Verifier
    }

    /// Takes the task's claims, which must not [`State::clash`].
    pub(super) fn claim(&mut self, id: TaskId) {
        let (scope, holds) = (self.tasks[id].parent, self.resources(id));
        if self.has_lane(id) && self.links_mut(scope).in_lane.insert(id) {
            self.tasks[id].in_lane = true;
        }
        if !holds.is_subset(&self.tasks[id].holds) {
            self.index.holders.extend(holds.iter().map(|name| (name.clone(), id)));
            self.tasks[id].holds.extend(holds);
        }
        if let Some((scope, resolver)) = self.turn(id) {
            self.scopes[scope].resolver = Some(resolver);
        }
    }

    pub(super) fn release(&mut self, id: TaskId) {
        self.release_all_but_lane(id);
        if self.tasks[id].in_lane {
            self.tasks[id].in_lane = false;
            self.links_mut(self.tasks[id].parent).in_lane.remove(&id);
            self.feed_starved();
        }
    }

    pub(super) fn release_all_but_lane(&mut self, id: TaskId) {
        let scope = self.tasks[id].parent;
        if self.scopes[scope].resolver == Some(id) {
            self.scopes[scope].resolver = None;
        }
        if !self.tasks[id].holds.is_empty() {
            for name in std::mem::take(&mut self.tasks[id].holds) {
                self.index.holders.remove(&name);
            }
            self.feed_starved();
        }
    }

    /// A session that is being ended may still be using a resource.
    pub(super) fn release_when_quiet(&mut self, id: TaskId) {
        if self.is_quiet(id) {
            self.release(id);
        }
    }

    /// No job of the task or of its verifiers is running.
    pub(super) fn is_quiet(&self, id: TaskId) -> bool {
        self.links(id).verifiers.iter().chain([&id]).all(|&id| self.tasks[id].job.is_none())
    }

    pub(super) fn feed_starved(&mut self) {
        let starved = std::mem::take(&mut self.agenda.starved);
        self.stir_all(starved);
    }
}
