//! When to try a provider or the machine again, and the evidence by which a failure is put down to the machine.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::model::{Changes, Delay, JobId, TaskId, Unavailable};
use super::table::Table;
use crate::agent::Agent;
use crate::git::{Oid, Rev};
use crate::job::Role;

const LONGEST: SignedDuration = SignedDuration::from_mins(15);

/// This many sessions in a row that fail at once, over several tasks, point at the machine and not at the tasks.
pub(super) const FAST_FAILURES: usize = 8;
const FAST_FAILING_TASKS: usize = 3;
const AT_ONCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug)]
pub struct Backoff {
    delays: Table<Unavailable, Delay>,
    controls: BTreeMap<TaskId, Control>,
    /// For each role, the tasks of the sessions in a row that failed at once.
    fast_failures: BTreeMap<Role, Vec<TaskId>>,
}

/// A step has failed on `tree`, and it is not clear why. If it passes where it passed before, and then fails on
/// `tree` again, the tree is to blame.
#[derive(Clone, Debug)]
pub(super) struct Control {
    pub tree: Oid,
    /// Commits, each with the commands to run there. They take turns, so that one which has gone bad holds nothing up.
    pub references: Vec<(Rev, Vec<String>)>,
    pub passed: bool,
}

impl Backoff {
    pub(super) fn load(changes: &mut Changes) -> Self {
        Self {
            delays: Table::load(&mut changes.delays),
            controls: BTreeMap::new(),
            fast_failures: BTreeMap::new(),
        }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.delays = self.delays.take_changes();
    }

    pub fn delays(&self) -> &BTreeMap<Unavailable, Delay> {
        &self.delays
    }

    /// The delays that hold for an agent. One whose model is not known may be of any family.
    pub(super) fn of_agent(&self, agent: &Agent) -> impl Iterator<Item = (&Unavailable, &Delay)> {
        let providers = self.delays.iter().take_while(|(what, _)| matches!(what, Unavailable::Provider(..)));
        providers.filter(|(what, _)| covers(what, agent))
    }

    /// A try that `began` then has failed. Each wait is three times the last, unless the provider says when it
    /// `resets`. Says whether this is news, and not just a try from before the last wait was over.
    pub(super) fn fail(
        &mut self,
        what: &Unavailable,
        why: &str,
        began: Timestamp,
        resets: Option<Timestamp>,
        now: Timestamp,
    ) -> bool {
        let (old, resets) = (self.delays.get(what).cloned(), resets.filter(|&resets| resets > now));
        if let Some(old) = old.as_ref().filter(|old| began < old.until) {
            self.delays[what.clone()].until = old.until.max(resets.unwrap_or(now));
            return false;
        }
        let (since, failures) = old.map_or((now, 0), |old| (old.since, old.failures));
        let seconds = match what {
            Unavailable::Provider(..) => 5 * 3_i64.pow(failures.min(6)),
            // A process that was killed once can be started again at once.
            Unavailable::Machine(_) => 3_i64.pow(failures.min(8)) / 3,
        };
        let until = resets.unwrap_or(now + LONGEST.min(SignedDuration::from_secs(seconds)));
        self.delays.insert(
            what.clone(),
            Delay { why: why.into(), since, until, failures: failures + 1, probe: None },
        );
        true
    }

    /// A try that `began` then has got through. Returns the delay that this ends.
    pub(super) fn succeed(&mut self, what: &Unavailable, began: Timestamp) -> Option<Delay> {
        self.delays.get(what).filter(|delay| began >= delay.until)?;
        self.delays.remove(what)
    }

    pub(super) fn set_probe(&mut self, what: &Unavailable, job: JobId) {
        self.delays[what.clone()].probe = Some(job);
    }

    /// A person who resumes the run may have mended the cause, so what would stop the run is tried at once.
    pub(super) fn restart(&mut self, max_wait: SignedDuration, now: Timestamp) {
        self.delays.retain(|what, _| matches!(what, Unavailable::Provider(..)));
        for (what, delay) in self.delays.clone() {
            let until = if delay.is_too_long(max_wait, now) { now } else { delay.until };
            self.delays.insert(what, Delay { since: now, until, ..delay });
        }
    }

    pub(super) fn control(&self, id: TaskId) -> Option<&Control> {
        self.controls.get(&id)
    }

    /// Whether a control has passed since the task's last failure on this tree.
    pub(super) fn is_cleared(&self, id: TaskId, tree: &Oid) -> bool {
        self.control(id).is_some_and(|control| control.passed && control.tree == *tree)
    }

    pub(super) fn set_control(&mut self, id: TaskId, control: Control) {
        self.controls.insert(id, control);
    }

    pub(super) fn end_control(&mut self, id: TaskId, passed: bool) {
        if let Some(control) = self.controls.get_mut(&id) {
            control.passed = passed;
            control.references.rotate_left(1);
        }
    }

    /// The tasks and scopes that the machine has failed.
    pub(super) fn delayed_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.delays
            .keys()
            .filter_map(|what| if let Unavailable::Machine(id) = what { Some(*id) } else { None })
    }

    /// A job of the task has had a result, which uses up a control that has passed.
    pub(super) fn worked(&mut self, id: TaskId, now: Timestamp) {
        self.controls.retain(|&owner, control| owner != id || !control.passed);
        self.succeed(&Unavailable::Machine(id), now);
    }

    /// Nothing more will be tried for the task.
    pub(super) fn forget(&mut self, id: TaskId) {
        self.controls.remove(&id);
        self.delays.remove(&Unavailable::Machine(id));
    }

    /// Counts a session that failed after `took`. Once the row is long enough, returns its tasks.
    pub(super) fn session_failed(
        &mut self,
        role: Role,
        id: TaskId,
        took: SignedDuration,
    ) -> Option<Vec<TaskId>> {
        let row = self.fast_failures.entry(role).or_default();
        if took < AT_ONCE {
            row.push(id)
        } else {
            row.clear()
        }
        (row.len() >= FAST_FAILURES && BTreeSet::from_iter(&*row).len() >= FAST_FAILING_TASKS)
            .then(|| row.clone())
    }

    /// A session of this role has done some good.
    pub(super) fn session_worked(&mut self, role: Role) {
        self.fast_failures.remove(&role);
    }
}

pub(super) fn covers(what: &Unavailable, agent: &Agent) -> bool {
    let Unavailable::Provider(kind, family) = what else { return false };
    let both = family.as_ref().zip(agent.model.as_ref());
    *kind == agent.kind && both.is_none_or(|(family, model)| model.to_lowercase().contains(family))
}

impl Delay {
    /// It is still on, and longer in all than the person allows.
    pub(super) fn is_too_long(&self, max_wait: SignedDuration, now: Timestamp) -> bool {
        now < self.until && self.until.duration_since(self.since) > max_wait
    }
}
