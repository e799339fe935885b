//! Issuing and cancelling jobs, with the slot and the ports that each has to itself.

use std::collections::BTreeSet;

use super::{Action, Cancel, Conversation, Duty, Job, JobId, Purpose, ROOT, State, TaskId};
use crate::agent::{Kind, Usage};
use crate::git::{Oid, Rev};
use crate::job::{PORTS, Pool, Slot};

const FIRST_PORT: usize = PORTS.start as usize;
const LEASES: usize = (PORTS.end - PORTS.start) as usize / 10;

impl State {
    pub(super) fn issue(
        &mut self,
        task: TaskId,
        duty: Duty,
        slot: Slot,
        rev: Rev,
        merge: Option<Oid>,
    ) -> JobId {
        let name = format!("{:04}-{}", self.jobs.next_key(), self.flat_name(task));
        let for_run =
            matches!(duty, Duty::Checks { purpose, .. } if task == ROOT || purpose == Purpose::Scope);
        let grants = if for_run { Vec::new() } else { self.grants(task).into_iter().collect() };
        let (port, issued) = (self.free_port(), self.now);
        let job =
            Job { name, task, duty, slot, port, rev, merge, grants, issued, cancelled: None, end: None };
        let id = self.jobs.push(job);
        self.index_job(id);
        self.act(Action::Start(id));
        id
    }

    pub(super) fn cancel(&mut self, job: JobId, cancel: Cancel) {
        if self.jobs[job].cancelled < Some(cancel) {
            self.jobs[job].cancelled = Some(cancel);
            self.act(Action::Cancel(job));
        }
    }

    /// Ends the open jobs that `chosen` picks. Their tasks go on later, at no cost.
    pub(super) fn pause(&mut self, chosen: impl Fn(&Job) -> bool) {
        let jobs = self.open_jobs().filter(|(_, job)| chosen(job)).map(|(id, _)| id).collect::<Vec<_>>();
        jobs.into_iter().for_each(|job| self.cancel(job, Cancel::Pause));
    }

    /// Two runs on one machine start from different ports.
    fn free_port(&self) -> u16 {
        let offset = self.charter.slug.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % LEASES);
        let taken = self.open_jobs().map(|(_, job)| job.port).collect::<BTreeSet<_>>();
        let mut ports = (0..LEASES).map(|lease| (FIRST_PORT + (offset + lease) % LEASES * 10) as u16);
        ports.find(|port| !taken.contains(port)).expect("the job limits leave a lease free")
    }

    fn taken_slots(&self, speaker: Option<&str>) -> BTreeSet<Slot> {
        let reserved = self.index.reserved.iter().filter(|(owner, _)| Some(owner.as_str()) != speaker);
        let running = self.open_jobs().map(|(_, job)| job.slot);
        running.chain(reserved.map(|(_, &slot)| slot)).chain(self.control.unsaved.iter().copied()).collect()
    }

    /// The lowest slot that is free, since that is the warmest.
    pub(super) fn free_slot(&self, pool: Pool) -> Slot {
        let taken = self.taken_slots(None);
        (0..)
            .map(|number| Slot { pool, number })
            .find(|slot| !taken.contains(slot))
            .expect("there is no last slot")
    }

    /// The slot for the task's next session, and the conversation that goes on there.
    pub(super) fn seat(&mut self, id: TaskId, pool: Pool, kind: Kind) -> (Slot, Option<Conversation>) {
        let speaker = self.speaker(id);
        let fits = |talk: &&Conversation| self.tasks[id].attached || talk.open && talk.kind == kind;
        let talk = self.conversations.get(&speaker).filter(fits).cloned();
        match talk.filter(|talk| !self.taken_slots(Some(&speaker)).contains(&talk.slot)) {
            Some(talk) => (talk.slot, Some(talk)),
            None => {
                self.forget_conversation(id);
                (self.free_slot(pool), None)
            }
        }
    }

    pub(super) fn keep_conversation(&mut self, job: JobId, id: String, usage: Usage) {
        let Job { task, slot, duty: Duty::Session(session), .. } = &self.jobs[job] else { return };
        let mut used = session.continues.as_ref().map(|talk| talk.used).unwrap_or_default();
        used += usage;
        let (speaker, open) = (self.speaker(*task), self.in_rounds() || !self.tasks[*task].phase.is_over());
        if open {
            self.index.reserved.insert(speaker.clone(), *slot);
        }
        self.conversations
            .insert(speaker, Conversation { kind: session.agent.kind, id, slot: *slot, used, open });
    }

    /// The task's next session starts afresh, but `attach` can still open this one. In rounds, each role keeps its own.
    pub(super) fn close_conversation(&mut self, id: TaskId) {
        let speaker = self.speaker(id);
        if !self.in_rounds() && self.index.reserved.remove(&speaker).is_some() {
            self.conversations[speaker].open = false;
        }
    }

    pub(super) fn forget_conversation(&mut self, id: TaskId) {
        let speaker = self.speaker(id);
        self.index.reserved.remove(&speaker);
        self.conversations.remove(&speaker);
    }
}
