//! The engine's side: one thread that follows all of a run's jobs, in rounds, with one call of each kind a round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Assignment;
use super::commands::{self, QueuedJob};
use super::moves::{self, Loss, Move, Sight};
use super::payload::{self, Stage};
use super::route::{Route, job_ref};
use crate::git::{Oid, Swap};
use crate::job::{Ending, JobDir, JobResult, Outcome};
use crate::run::JobId;
use crate::{disk, text};

/// The least time between two calls of `squeue`. Results do not wait for it, since they are found on the remote.
const SQUEUE_PAUSE: Duration = Duration::from_secs(10);
/// The pause between rounds grows from the one to the other while nothing happens.
const BRISK: Duration = Duration::from_secs(1);
const LAZY: Duration = Duration::from_secs(10);
/// The most specs that a round sends or submits, so that results and cancellations never wait long behind them.
const BATCH: usize = 50;
/// The time that a cancelled job has to save and push its work.
const GRACE: Duration = Duration::from_secs(120);
/// A person hears of an outage that lasts this long.
const LONG_OUTAGE: Duration = Duration::from_secs(60);

/// A job whose spec is in its directory.
pub struct RemoteJob {
    pub id: JobId,
    pub name: String,
    pub dir: JobDir,
    /// The commits that the spec names.
    pub commits: Vec<Oid>,
    pub work_ref: Option<String>,
}

pub enum News {
    /// A node has claimed the job.
    Placed(JobId),
    /// What a person should know.
    Problem(String),
}

type Done = Box<dyn FnOnce(Outcome) + Send>;

enum Message {
    Follow(RemoteJob, Done),
    Withhold(BTreeSet<JobId>),
    Hurry,
}

/// The thread ends when the last of these is dropped. The jobs go on.
#[derive(Clone)]
pub struct Cluster {
    route: Route,
    sender: Sender<Message>,
}

impl Cluster {
    pub fn open(route: Route, tell: impl Fn(News) + Send + 'static) -> Cluster {
        let (sender, messages) = mpsc::channel();
        let dispatcher = Dispatcher::new(route.clone(), Box::new(tell));
        thread::spawn(move || dispatcher.run(&messages));
        Cluster { route, sender }
    }

    /// Sees that the job runs once, whatever an earlier engine did about it. `done` is called when its directory is
    /// as a keeper would have left it.
    pub fn follow(&self, job: RemoteJob, done: impl FnOnce(Outcome) + Send + 'static) {
        let _ = self.sender.send(Message::Follow(job, Box::new(done)));
    }

    /// Names the jobs that must not begin.
    pub fn withhold(&self, jobs: BTreeSet<JobId>) {
        let _ = self.sender.send(Message::Withhold(jobs));
    }

    /// Brings the next round forward, because a job has been cancelled.
    pub fn hurry(&self) {
        let _ = self.sender.send(Message::Hurry);
    }

    /// For a run with no engine: withdraws those of the jobs that are queued, and sees those that are cancelled end.
    pub fn recall(&self, jobs: Vec<RemoteJob>) {
        let mut dispatcher = Dispatcher::new(self.route.clone(), Box::new(drop));
        dispatcher.take(Message::Withhold(jobs.iter().map(|job| job.id).collect()));
        jobs.into_iter().for_each(|job| dispatcher.take(Message::Follow(job, Box::new(drop))));
        dispatcher.round();
        while dispatcher.jobs.values().any(|job| job.cancelled.is_some()) {
            thread::sleep(BRISK);
            dispatcher.round();
        }
    }
}

struct Followed {
    job: RemoteJob,
    done: Done,
    /// Its spec's commit, once that may have been pushed.
    spec: Option<Oid>,
    /// Where its ref was last seen, and what that means.
    at: Option<Oid>,
    stage: Stage,
    /// Slurm's ids for it.
    ids: Vec<u64>,
    may_be_queued: bool,
    submissions: u32,
    cancelled: Option<Instant>,
    terminated: bool,
    location: String,
}

impl Followed {
    fn show(&mut self, location: String) {
        if self.location != location {
            let _ = disk::replace(&self.job.dir.location(), text::one_line(&location, 200) + "\n");
            self.location = location;
        }
    }
}

struct Dispatcher {
    route: Route,
    tell: Box<dyn Fn(News) + Send>,
    jobs: BTreeMap<JobId, Followed>,
    withheld: BTreeSet<JobId>,
    asked: Option<Instant>,
    /// When something last happened.
    stirred: Instant,
    /// For what is away, since when, and whether a person has been told.
    outages: BTreeMap<&'static str, (Instant, bool)>,
}

impl Dispatcher {
    fn new(route: Route, tell: Box<dyn Fn(News) + Send>) -> Self {
        let (jobs, withheld, outages) = Default::default();
        Self { route, tell, jobs, withheld, asked: None, stirred: Instant::now(), outages }
    }

    fn run(mut self, messages: &Receiver<Message>) {
        let mut last = Instant::now();
        loop {
            let pause = (last.saturating_duration_since(self.stirred) / 4).clamp(BRISK, LAZY);
            match messages.recv_timeout(pause.saturating_sub(last.elapsed())) {
                Ok(message) => self.take(message),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.round();
                    last = Instant::now();
                }
            }
        }
    }

    fn take(&mut self, message: Message) {
        self.stirred = Instant::now();
        match message {
            Message::Hurry => {}
            Message::Withhold(jobs) => self.withheld = jobs,
            Message::Follow(job, done) => match disk::read_json(&job.dir.exit()) {
                Ok(outcome) => done(outcome),
                Err(_) => {
                    let spec = fs::read_to_string(job.dir.sent()).ok().map(Oid::new);
                    let followed = Followed {
                        may_be_queued: spec.is_some(),
                        job,
                        done,
                        spec,
                        at: None,
                        stage: Stage::Unsent,
                        ids: Vec::new(),
                        submissions: 0,
                        cancelled: None,
                        terminated: false,
                        location: String::new(),
                    };
                    self.jobs.insert(followed.job.id, followed);
                }
            },
        }
    }

    fn round(&mut self) {
        if self.jobs.is_empty() {
            return;
        }
        let queue = self.ask_slurm();
        let read = self.read_refs();
        let refs_are_known = self.note_outage("the remote", read).is_some();
        let (mut sends, mut submits, mut closes, mut terminations, mut ends) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            match self.next_move(id, queue.as_ref(), refs_are_known) {
                Move::Wait => {}
                Move::Send => sends.push(id),
                Move::Submit => submits.push(id),
                Move::Close(loss) => closes.push((id, loss)),
                Move::Terminate => terminations.push(id),
                Move::Collect => self.collect(id),
                Move::End(loss) => ends.push((id, loss)),
            }
        }
        self.terminate(&terminations, queue.is_some());
        ends.extend(self.close(closes));
        if refs_are_known {
            sends.truncate(BATCH.saturating_sub(submits.len()));
            submits.extend(self.send(sends, &mut ends));
        }
        submits.truncate(BATCH);
        self.submit(&submits, &mut ends);
        commands::cancel(&ends.iter().flat_map(|(id, _)| self.jobs[id].ids.clone()).collect::<Vec<_>>());
        ends.into_iter().for_each(|(id, loss)| self.lose(id, loss));
    }

    fn ask_slurm(&mut self) -> Option<BTreeMap<String, Vec<QueuedJob>>> {
        let is_due = self.asked.is_none_or(|asked| asked.elapsed() >= SQUEUE_PAUSE);
        if !is_due || !self.jobs.values().any(|job| job.may_be_queued) {
            return None;
        }
        let queue = commands::queue();
        self.asked = Some(Instant::now());
        self.note_outage("Slurm", queue)
    }

    fn read_refs(&mut self) -> Result<()> {
        let Route { repo, remote, run, .. } = &self.route;
        let refs = remote.refs(repo, &job_ref(run, "*"))?;
        let name = |job: &Followed| job_ref(run, &job.job.name);
        let moved = self.jobs.values_mut().filter(|job| refs.get(&name(job)) != job.at.as_ref());
        let moved = moved.collect::<Vec<_>>();
        let news =
            moved.iter().map(|job| name(job)).filter(|name| refs.contains_key(name)).collect::<Vec<_>>();
        if !news.is_empty() {
            remote.fetch(repo, &news)?;
        }
        for job in moved {
            let at = refs.get(&name(job));
            job.stage = match at.map(|at| payload::stage(repo, at)).transpose()? {
                None => Stage::Unsent,
                // Nothing is run that someone else has put in our spec's place.
                Some(Stage::Ordered) if at != job.spec.as_ref() => Stage::Closed,
                Some(stage) => stage,
            };
            (job.at, self.stirred) = (at.cloned(), Instant::now());
            if let Stage::Claimed(node) = &job.stage {
                job.show(format!("on {node}"));
                (self.tell)(News::Placed(job.job.id));
            }
        }
        Ok(())
    }

    fn note_outage<T>(&mut self, what: &'static str, answer: Result<T>) -> Option<T> {
        let Err(error) = &answer else {
            self.outages.remove(what);
            return answer.ok();
        };
        let (since, told) = self.outages.entry(what).or_insert((Instant::now(), false));
        if since.elapsed() >= LONG_OUTAGE && !std::mem::replace(told, true) {
            (self.tell)(News::Problem(format!("the run is waiting for {what}: {error:#}")));
        }
        let unplaced = self.jobs.values_mut().filter(|job| job.ids.is_empty());
        let unplaced = unplaced.filter(|job| matches!(job.stage, Stage::Unsent | Stage::Ordered));
        unplaced.for_each(|job| job.show(format!("waiting for {what}: {error:#}")));
        None
    }

    fn next_move(
        &mut self,
        id: JobId,
        queue: Option<&BTreeMap<String, Vec<QueuedJob>>>,
        is_known: bool,
    ) -> Move {
        let Some(job) = self.jobs.get_mut(&id) else { return Move::Wait };
        let name = self.route.job_name(&job.job.name);
        let entries = queue.map(|queue| queue.get(&name).map_or(&[][..], Vec::as_slice));
        if let Some(entries) = entries {
            let live = entries.iter().filter(|entry| !entry.is_over()).collect::<Vec<_>>();
            job.ids = live.iter().map(|entry| entry.id).collect();
            match live.first().filter(|_| job.stage == Stage::Ordered) {
                Some(entry) if entry.state != "PENDING" => job.show("starting".into()),
                Some(entry) if entry.reason != "None" => job.show(format!("queued: {}", entry.reason)),
                _ => {}
            }
        }
        job.cancelled = job.cancelled.or_else(|| job.job.dir.cancel().exists().then(Instant::now));
        moves::next(Sight {
            stage: (is_known || job.spec.is_none()).then_some(&job.stage),
            entries,
            may_be_queued: job.may_be_queued,
            submissions: job.submissions,
            withheld: self.withheld.contains(&id),
            cancelled: job.cancelled.is_some(),
            overdue: job.cancelled.is_some_and(|since| since.elapsed() > GRACE),
        })
    }

    /// Returns the jobs whose specs are now on the remote, and that Slurm cannot have yet.
    fn send(&mut self, ids: Vec<JobId>, ends: &mut Vec<(JobId, Loss)>) -> Vec<JobId> {
        let mut specs = Vec::new();
        for id in ids {
            match self.pack(id) {
                Ok(spec) => specs.push((id, Swap { name: self.ref_of(id), from: None, to: Some(spec) })),
                Err(error) => ends.push((id, Loss::Broken(format!("{error:#}")))),
            }
        }
        let (ids, swaps): (Vec<_>, Vec<_>) = specs.into_iter().unzip();
        let Some(refused) = self.swap(&swaps) else { return Vec::new() };
        let mut sent = Vec::new();
        for (id, swap) in ids.into_iter().zip(swaps) {
            if let Some(why) = refused.get(&swap.name) {
                ends.push((id, Loss::Broken(format!("the remote refused {}: {why}", swap.name))));
            } else if let Some(job) = self.jobs.get_mut(&id) {
                (job.at, job.stage) = (swap.to, Stage::Ordered);
                sent.extend((!job.may_be_queued).then_some(id));
            }
        }
        sent
    }

    /// The commit is on record before it leaves, so a later engine knows to look for the job, and what it should find.
    fn pack(&mut self, id: JobId) -> Result<Oid> {
        let Followed { job, spec, .. } = self.jobs.get_mut(&id).context("the job is not followed")?;
        if let Some(spec) = spec {
            return Ok(spec.clone());
        }
        let packed = payload::spec(&self.route.repo, &job.dir, &job.commits)?;
        disk::replace_durably(&job.dir.sent(), packed.as_str())?;
        Ok(spec.insert(packed).clone())
    }

    fn submit(&mut self, ids: &[JobId], ends: &mut Vec<(JobId, Loss)>) {
        let mut rejection = None;
        for &id in ids {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            let Route { remote, settings, run, .. } = &self.route;
            // Even an `sbatch` that failed may have got through, so the next try waits for `squeue`.
            job.may_be_queued = true;
            if rejection.is_none() {
                let assignment = Assignment {
                    remote: remote.url().into(),
                    run: run.clone(),
                    job: job.job.name.clone(),
                    spec: job.at.iter().map(Oid::as_str).collect(),
                };
                match commands::submit(settings, &self.route.job_name(&job.job.name), &assignment) {
                    Ok(slurm_id) => {
                        (job.ids, self.stirred) = (vec![slurm_id], Instant::now());
                        job.submissions += 1;
                        job.show("queued".into());
                    }
                    Err(error) if commands::is_passing(&error) => rejection = Some(error),
                    Err(error) => ends.push((id, Loss::Broken(format!("{error:#}")))),
                }
            }
            if let Some(error) = &rejection {
                job.show(format!("waiting for Slurm: {error:#}"));
            }
        }
    }

    /// Returns those that no node had claimed.
    fn close(&mut self, mut jobs: Vec<(JobId, Loss)>) -> Vec<(JobId, Loss)> {
        let closed = (!jobs.is_empty()).then(|| payload::closed(&self.route.repo).ok()).flatten();
        let Some(closed) = closed else { return Vec::new() };
        let swap = |(id, _): &(JobId, Loss)| Swap {
            name: self.ref_of(*id),
            from: self.jobs[id].at.clone(),
            to: Some(closed.clone()),
        };
        let refused = self.swap(&jobs.iter().map(swap).collect::<Vec<_>>());
        jobs.retain(|(id, _)| {
            refused.as_ref().is_some_and(|refused| !refused.contains_key(&self.ref_of(*id)))
        });
        jobs
    }

    fn swap(&mut self, swaps: &[Swap]) -> Option<BTreeMap<String, String>> {
        let refused = (!swaps.is_empty()).then(|| self.route.remote.swap(&self.route.repo, swaps))?;
        self.note_outage("a push", refused)
    }

    /// The signal may not have arrived, so it is sent `again` whenever Slurm is known to be there.
    fn terminate(&mut self, ids: &[JobId], again: bool) {
        let mut signalled = Vec::new();
        for (_, job) in self.jobs.iter_mut().filter(|(id, _)| ids.contains(id)) {
            if !std::mem::replace(&mut job.terminated, true) || again {
                signalled.extend(&job.ids);
            }
        }
        commands::terminate(&signalled);
    }

    fn collect(&mut self, id: JobId) {
        let Followed { job, at: Some(result), cancelled, .. } = &self.jobs[&id] else { return };
        match payload::open_result(&self.route.repo, result, &job.dir, job.work_ref.as_deref()) {
            Ok(mut outcome) => {
                // A node cannot tell our signal from a preemption's.
                if let JobResult::Session(session) = &mut outcome.result
                    && session.ending == Ending::Lost
                    && cancelled.is_some()
                {
                    (session.ending, session.detail) = (Ending::Cancelled, "cancelled".into());
                }
                self.finish(id, outcome);
            }
            Err(error) => {
                let words = format!("cannot take in the result at {}: {error:#}", self.ref_of(id));
                self.lose(id, Loss::Broken(words));
            }
        }
    }

    fn lose(&mut self, id: JobId, loss: Loss) {
        let result = match loss {
            Loss::Withdrawn => JobResult::Withdrawn,
            Loss::Broken(error) => JobResult::Broken(error),
            Loss::Taken(how) => {
                let Followed { job, stage, .. } = &self.jobs[&id];
                let place = if let Stage::Claimed(node) = stage { node } else { "the cluster" };
                (self.tell)(News::Problem(format!("{} was lost on {place}: {how}", job.name)));
                JobResult::Interrupted
            }
        };
        self.finish(id, Outcome { began: Timestamp::now(), ended: Timestamp::now(), result });
    }

    /// Nobody looks at the job's ref after this, so whatever is pushed there later counts for nothing.
    fn finish(&mut self, id: JobId, outcome: Outcome) {
        let Some(Followed { job, done, .. }) = self.jobs.remove(&id) else { return };
        // The journal is what counts. Without this record a later engine only has to ask again.
        let _ = disk::json(&outcome).and_then(|text| disk::replace_durably(&job.dir.exit(), text));
        self.stirred = Instant::now();
        done(outcome);
    }

    fn ref_of(&self, id: JobId) -> String {
        job_ref(&self.route.run, &self.jobs[&id].job.name)
    }
}
