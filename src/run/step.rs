//! The step: take in one event, then advance every task that it stirred.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::queue::Car;
use super::schedule::Rank;
use super::{
    Action, Cause, Errand, Event, Finding, JobId, Note, Phase, ROOT, RunStatus, State, Step, TaskId, Tone,
};
use crate::git::Oid;
use crate::job::Role;
use crate::text;

/// How often in a row the machine may fail one task before the run stops.
const STUMBLES: u32 = 3;

/// What this engine has in hand. None of it is journalled: a restart works it out again.
#[derive(Debug, Default)]
pub struct Agenda {
    /// When this engine started. `None` while a verb only visits a stopped run, and nothing is set going.
    pub since: Option<Timestamp>,
    pub patient: bool,
    pub stirred: BTreeSet<TaskId>,
    /// Tasks that want a session, the most urgent first.
    pub ready: BTreeSet<(Rank, TaskId)>,
    /// Tasks whose checks wait for a resource or a place.
    pub starved: BTreeSet<TaskId>,
    /// For each scope, the tasks that are running or can run.
    pub live: BTreeMap<TaskId, BTreeSet<TaskId>>,
    /// The owners of the errands that are out.
    pub errands: BTreeSet<TaskId>,
    pub batches: BTreeMap<TaskId, Vec<Car>>,
    /// The scopes whose next batch waits for more tasks, and until when.
    pub gathering: BTreeMap<TaskId, Timestamp>,
    /// Where each scope's ref is known to be.
    pub refs: BTreeMap<TaskId, Oid>,
    /// When each open job on a cluster was first seen on a node.
    pub placed: BTreeMap<JobId, Timestamp>,
    pub stumbles: BTreeMap<TaskId, u32>,
    /// For each role, the tasks of the sessions in a row that failed at once.
    pub misfires: BTreeMap<Role, Vec<TaskId>>,
    /// The deadline is near: no session runs, and what is finished lands.
    pub winding: bool,
    pub out: Step,
}

impl State {
    pub fn step(&mut self, now: Timestamp, event: Event) -> Step {
        self.now = now;
        match event {
            Event::Started { patient } => self.started(patient),
            Event::Resettled(settings) => self.charter.settings = *settings,
            Event::Tick => {}
            Event::Andon(andon) => self.andon(andon),
            Event::LowDisk(low) => self.low_disk(low),
            Event::Asked(job, questions) => self.take_questions(job, questions),
            Event::Invited(job, words) => self.note(Tone::Attention, self.jobs[job].task, words),
            Event::Placed(job) => drop(self.agenda.placed.insert(job, now)),
            Event::Ended(job, outcome, papers) => self.job_ended(job, *outcome, *papers),
            Event::Returned(errand, finding) => self.returned(errand, finding),
            Event::Request(request) => self.agenda.out.reply = Some(self.request(request)),
            Event::Edited(scope, revision) => self.edited(scope, *revision),
            Event::Damage(lines) => {
                lines.into_iter().for_each(|line| self.note(Tone::Attention, ROOT, line));
                let scopes = std::mem::take(&mut self.agenda.refs);
                self.stir_all(scopes.into_keys());
            }
        }
        if self.agenda.since.is_some() {
            self.settle();
        }
        std::mem::take(&mut self.agenda.out)
    }

    /// Tells a state that is only read what time it is, so that [`State::wait`] is right.
    pub fn read_at(&mut self, now: Timestamp) {
        self.now = now;
    }

    fn settle(&mut self) {
        self.watch_deadline();
        self.stir_all(self.agenda.gathering.keys().copied().collect::<Vec<_>>());
        loop {
            // A task's id is higher than its planner's, so a scope is judged only once its tasks are up to date.
            while let Some(id) = self.agenda.stirred.pop_last() {
                self.advance(id);
            }
            self.schedule();
            if self.agenda.stirred.is_empty() {
                self.conclude();
            }
            if self.agenda.stirred.is_empty() {
                break;
            }
        }
    }

    /// Does what the task's records call for. It may be called at any time, any number of times.
    fn advance(&mut self, id: TaskId) {
        match self.tasks[id].phase {
            Phase::Pending if self.tasks[id].attached => self.start_attached(id),
            Phase::Pending | Phase::Running | Phase::Landing => {}
            Phase::Open => self.advance_planner(id),
            Phase::Asking => self.await_answers(id),
            Phase::Inspecting => self.inspect(id),
            Phase::Checking => self.check(id),
            Phase::Measuring => self.measure(id),
            Phase::Verifying => self.verify(id),
            Phase::Queued if id == ROOT => self.land(ROOT, self.scopes[ROOT].tip.commit.clone()),
            Phase::Queued => {}
            Phase::Landed | Phase::Failed | Phase::Blocked | Phase::Dropped => self.release_when_quiet(id),
        }
        if self.scopes.contains_key(&id) {
            self.offer_early(id);
            self.advance_queue(id);
        }
        let is_due = self.is_due(id);
        if is_due {
            self.agenda.ready.insert((self.rank(id), id));
        }
        self.keep_live(id, is_due);
    }

    /// A task under verification is live through its verifier, which may be stuck behind a task that failed.
    fn keep_live(&mut self, id: TaskId, is_due: bool) {
        let task = &self.tasks[id];
        let at_rest = task.phase.is_over() || matches!(task.phase, Phase::Pending | Phase::Verifying);
        let (is_live, scope) = (is_due || !at_rest || task.job.is_some(), task.parent);
        let live = self.agenda.live.entry(scope).or_default();
        if id != ROOT && if is_live { live.insert(id) } else { live.remove(&id) } {
            self.stir(scope);
        }
    }

    pub(super) fn live(&self, scope: TaskId) -> impl Iterator<Item = TaskId> {
        self.agenda.live.get(&scope).into_iter().flatten().copied()
    }

    pub(super) fn stir(&mut self, id: TaskId) {
        self.agenda.stirred.insert(id);
    }

    pub(super) fn stir_all(&mut self, ids: impl IntoIterator<Item = TaskId>) {
        self.agenda.stirred.extend(ids);
    }

    pub(super) fn act(&mut self, action: Action) {
        self.agenda.out.actions.push(action);
    }

    pub(super) fn note(&mut self, tone: Tone, id: TaskId, text: impl AsRef<str>) {
        let task = self.tasks[id].path.clone();
        let note = Note { at: self.now, tone, task, text: text::one_line(text.as_ref(), 2000) };
        if tone == Tone::Attention {
            self.attention.push(note.clone());
        }
        self.agenda.out.notes.push(note);
    }

    fn started(&mut self, patient: bool) {
        (self.agenda.since, self.agenda.patient) = (Some(self.now), patient);
        (self.control.status, self.control.halt, self.control.ended) = (RunStatus::Running, None, None);
        self.shorten_long_parks();
        if self.settings().replan && self.scopes[ROOT].leaderless.is_some() {
            self.revive(ROOT);
        }
        for job in self.index.open_jobs.clone() {
            if self.jobs[job].cancelled.is_some() {
                self.act(Action::Cancel(job));
            }
            self.act(Action::Start(job));
        }
        self.stir_all(0..self.tasks.next_key());
    }

    fn andon(&mut self, andon: Option<String>) {
        match (&self.control.andon, &andon) {
            (old, new) if old == new => return,
            (_, None) => self.note(Tone::Good, ROOT, "the andon is cleared"),
            (_, Some(reason)) => {
                let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
                self.note(
                    Tone::Attention,
                    ROOT,
                    format!("the andon is raised{reason}: no new session starts"),
                );
            }
        }
        self.control.andon = andon;
    }

    fn low_disk(&mut self, low: Option<String>) {
        match (&self.control.low_disk, &low) {
            (None, Some(low)) => {
                self.note(Tone::Attention, ROOT, format!("{low}: nothing starts until there is room"))
            }
            (Some(_), None) => self.note(Tone::Good, ROOT, "there is room on the disk again"),
            _ => return,
        }
        self.control.low_disk = low;
        self.feed_starved();
    }

    /// Sends the errand, unless its owner has one out or the machine keeps failing it.
    pub(super) fn send(&mut self, errand: Errand) {
        let given_up = self.agenda.stumbles.get(&errand.owner()).is_some_and(|&count| count >= STUMBLES);
        if !given_up && self.agenda.errands.insert(errand.owner()) {
            self.act(Action::Errand(errand));
        }
    }

    fn returned(&mut self, errand: Errand, finding: Result<Finding, String>) {
        let owner = errand.owner();
        self.agenda.errands.remove(&owner);
        self.stir(owner);
        match (errand, finding) {
            (_, Err(error)) => return self.stumble(owner, &error),
            (Errand::Inspect { commit, .. }, Ok(Finding::Inspected { inspection, markers })) => {
                self.inspected(owner, &commit, inspection, markers);
            }
            (Errand::Merge { tip, work, .. }, Ok(Finding::Merged(merges))) => {
                self.merged(owner, tip, work, merges)
            }
            (Errand::MoveRef { to, .. }, Ok(Finding::RefMoved { held, displaced })) => {
                self.ref_moved(owner, to, held, displaced);
            }
            (errand, Ok(finding)) => unreachable!("{errand:?} cannot find {finding:?}"),
        }
        self.agenda.stumbles.remove(&owner);
    }

    /// The machine failed the task, which is not to blame. It is tried again, but not for ever.
    pub(super) fn stumble(&mut self, id: TaskId, error: &str) {
        let count = self.agenda.stumbles.entry(id).or_default();
        *count += 1;
        if *count >= STUMBLES {
            self.halt(Cause::Machine, format!("{} keeps failing on this machine: {error}", self.name(id)));
        } else {
            self.note(Tone::Bad, id, format!("trying again: {error}"));
        }
    }
}
