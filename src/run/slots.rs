//! Worktrees, ports and conversations: what a job has to itself.

use std::collections::{BTreeMap, BTreeSet};

use super::jobs::Jobs;
use super::model::{Changes, Conversation};
use super::table::Table;
use crate::job::{PORTS, Pool, Slot};

/// Ports are leased in tens.
const LEASES: usize = (PORTS.end - PORTS.start) as usize / 10;

#[derive(Debug)]
pub struct Slots {
    conversations: Table<String, Conversation>,
    /// Slots that hold work which could not be saved under a ref. They are neither used again nor removed.
    unsaved: Table<Slot, bool>,
    /// The key of the open conversation for which each slot is kept.
    kept: BTreeMap<Slot, String>,
}

impl Slots {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let conversations = Table::load(&mut changes.conversations);
        let open = conversations.iter().filter(|(_, conversation)| conversation.open);
        let kept = open.map(|(key, conversation)| (conversation.slot, key.clone())).collect();
        Self { conversations, unsaved: Table::load(&mut changes.unsaved), kept }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        (changes.conversations, changes.unsaved) =
            (self.conversations.take_changes(), self.unsaved.take_changes());
    }

    pub fn unsaved(&self) -> impl Iterator<Item = Slot> {
        self.unsaved.keys().copied()
    }

    pub(super) fn leave_unsaved(&mut self, slot: Slot) {
        self.unsaved.insert(slot, true);
    }

    pub fn conversation(&self, key: &str) -> Option<&Conversation> {
        self.conversations.get(key)
    }

    /// It holds nothing that a new job must leave alone.
    fn is_vacant(&self, slot: &Slot) -> bool {
        !self.kept.contains_key(slot) && !self.unsaved.contains_key(slot)
    }

    /// The lowest free slot that has been set up, if there is one.
    pub(super) fn warm(&self, pool: Pool, jobs: &Jobs) -> Option<Slot> {
        let running = jobs.open().map(|(_, job)| job.slot).collect::<BTreeSet<_>>();
        jobs.set_up()
            .iter()
            .find(|slot| slot.pool == pool && !running.contains(slot) && self.is_vacant(slot))
            .copied()
    }

    /// The lowest slot that is free. Beyond `most` slots in the pool, the conversation
    /// that has been idle longest gives up its own.
    pub(super) fn assign(&mut self, pool: Pool, most: usize, jobs: &Jobs) -> Slot {
        let running = jobs.open().map(|(_, job)| job.slot).collect::<BTreeSet<_>>();
        let usable =
            (0..).map(|number| Slot { pool, number }).filter(|slot| !self.unsaved.contains_key(slot));
        let is_free = |(_, slot): &(usize, Slot)| !running.contains(slot) && !self.kept.contains_key(slot);
        let (position, free) = usable.enumerate().find(is_free).expect("there is no last slot");
        let is_idle =
            |slot: &Slot| slot.pool == pool && !running.contains(slot) && !self.unsaved.contains_key(slot);
        let idle = self.kept.iter().filter(|(slot, _)| position >= most && is_idle(slot));
        let Some((&slot, key)) =
            idle.min_by_key(|(_, key)| self.conversations.get(*key).map(|it| it.last_job))
        else {
            return free;
        };
        self.close(&key.clone());
        slot
    }

    /// Of the slots that the pool's next `sessions` would get, those that no job has set up.
    pub(super) fn cold(&self, pool: Pool, sessions: usize, most: usize, jobs: &Jobs) -> Vec<Slot> {
        let busy =
            jobs.open().filter(|(_, job)| !job.is_setup()).map(|(_, job)| job.slot).collect::<BTreeSet<_>>();
        let slots = (0..).map(|number| Slot { pool, number }).take(most);
        let free = slots.filter(|slot| !busy.contains(slot) && self.is_vacant(slot));
        free.take(sessions).filter(|slot| !jobs.set_up().contains(slot)).collect()
    }

    /// The conversation of this key, if it `fits` and can go on in its slot. Otherwise it is forgotten.
    pub(super) fn resume(
        &mut self,
        key: &str,
        fits: impl Fn(&Conversation) -> bool,
        jobs: &Jobs,
    ) -> Option<Conversation> {
        let is_free = |slot: Slot| {
            let is_taken = self.unsaved.contains_key(&slot) || jobs.open().any(|(_, job)| job.slot == slot);
            !is_taken && self.kept.get(&slot).is_none_or(|holder| holder == key)
        };
        let found = self.conversation(key).filter(|it| fits(it) && is_free(it.slot)).cloned();
        if found.is_none() {
            self.forget(key);
        }
        found
    }

    pub(super) fn keep(&mut self, key: String, conversation: Conversation) {
        self.forget(&key);
        self.kept.extend(conversation.open.then(|| (conversation.slot, key.clone())));
        self.conversations.insert(key, conversation);
    }

    /// The next session starts afresh, but `attach` can still open this one.
    pub(super) fn close(&mut self, key: &str) {
        if let Some(slot) = self.conversation(key).filter(|it| it.open).map(|it| it.slot) {
            self.kept.remove(&slot);
            self.conversations[key.to_owned()].open = false;
        }
    }

    pub(super) fn forget(&mut self, key: &str) {
        self.close(key);
        self.conversations.remove(&key.to_owned());
    }

    /// For a run whose worktrees are no longer its own.
    pub(super) fn forget_all(&mut self) {
        self.conversations.retain(|_, _| false);
        self.unsaved.retain(|_, _| false);
        self.kept.clear();
    }
}

/// The first of ten ports that no open job has. Two runs on one machine start from different ones.
pub(super) fn free_port(slug: &str, jobs: &Jobs) -> u16 {
    let offset = slug.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % LEASES);
    let taken = jobs.open().map(|(_, job)| job.port).collect::<BTreeSet<_>>();
    let mut ports = (0..LEASES).map(|lease| PORTS.start + ((offset + lease) % LEASES * 10) as u16);
    ports.find(|port| !taken.contains(port)).expect("the job limits leave a lease free")
}
