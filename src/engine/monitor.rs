//! What the engine finds out by looking: the andon, the disk, running sessions, and the person's own things.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::input::{Input, Sender};
use crate::git::{Fingerprint, Repo};
use crate::run::{Event, JobId, State};
use crate::settings::Executor;
use crate::store::Folder;
use crate::{disk, session, view};

/// The least time between fingerprints after a session has ended, and the most while any runs.
const SOON: Duration = Duration::from_secs(2);
const ROUTINELY: Duration = Duration::from_secs(30);

/// How many differences one fingerprint reports.
const REPORTED: usize = 20;

pub struct Monitor {
    repo: Repo,
    folder: Folder,
    sender: Sender,
    /// The open jobs whose worktrees are being set up.
    setting_up: BTreeSet<JobId>,
    /// The open sessions whose worktrees are known to be ready.
    begun: BTreeSet<JobId>,
    fingerprint: Option<JoinHandle<()>>,
    taken: Instant,
    /// How long the first fingerprint took.
    cost: Duration,
    suspects: bool,
}

impl Monitor {
    pub fn new(repo: &Repo, folder: &Folder, sender: Sender) -> Self {
        Self {
            repo: repo.clone(),
            folder: folder.clone(),
            sender,
            setting_up: BTreeSet::new(),
            begun: BTreeSet::new(),
            fingerprint: None,
            taken: Instant::now(),
            cost: Duration::ZERO,
            suspects: false,
        }
    }

    pub fn begin(&mut self, state: &State) {
        if !state.settings().sandbox
            && let Some(event) = differences(&self.repo, &self.baseline())
        {
            let _ = self.sender.send(Input::Event(event));
        }
        (self.cost, self.taken) = (self.taken.elapsed(), Instant::now());
    }

    /// The last fingerprint. It is a file, because sessions go on while a killed engine is away.
    fn baseline(&self) -> PathBuf {
        self.folder.path.join(".seen/survey.json")
    }

    /// The andon, if it has changed.
    pub fn glance(&self, state: &State) -> Option<Event> {
        let andon = self.folder.andon_reason();
        (andon != state.run.andon).then_some(Event::Andon(andon))
    }

    pub fn disk(&self, state: &State) -> Option<Event> {
        let least = state.settings().limits.min_free_mb;
        let low =
            [&state.config.home.0, &self.folder.path].into_iter().find_map(|dir| disk::shortage(dir, least));
        (low.is_some() != state.run.low_disk.is_some()).then_some(Event::LowDisk(low))
    }

    /// Looks at everything that sends no file event. `changed` is set if a view would now show something else.
    pub fn round(&mut self, state: &State, changed: &mut bool) -> Vec<Event> {
        if let Some(checkout) = state.config.checkout.as_ref().filter(|checkout| checkout.is_dir()) {
            let _ = self.folder.mend_link(checkout);
        }
        let mut events = Vec::from_iter(self.disk(state));
        // A cluster job moves from the queue to a node with no event.
        *changed |= state.settings().executor == Executor::Slurm && state.jobs.open().next().is_some();
        let setting_up = state.jobs.open().filter(|(_, job)| session::is_setting_up(&self.folder.job(job)));
        let setting_up = setting_up.map(|(id, _)| id).collect();
        *changed |= std::mem::replace(&mut self.setting_up, setting_up) != self.setting_up;
        self.begun.retain(|&id| state.jobs[id].end.is_none());
        for (id, job) in state.jobs.open() {
            let Some(session) = job.session() else { continue };
            if !self.begun.contains(&id) && self.folder.job(job).started().exists() {
                self.begun.insert(id);
                *changed = true;
                let invites = job.is_manual() && !state.tasks[job.task].is_attached();
                events.extend(invites.then(|| Event::Invited(id, view::invitation(&self.folder, state, id))));
            }
            let questions = session::questions(&self.folder.job(job));
            events.extend((questions.len() > session.asked).then_some(Event::Asked(id, questions)));
        }
        // In a large repository, fingerprints are spaced so that they take little from the work.
        let pause = if self.suspects { SOON } else { ROUTINELY }.max(self.cost * 20);
        let is_free = self.fingerprint.as_ref().is_none_or(JoinHandle::is_finished);
        if !state.settings().sandbox
            && is_free
            && self.taken.elapsed() > pause
            && (self.suspects || !self.begun.is_empty())
        {
            let (repo, baseline, sender) = (self.repo.clone(), self.baseline(), self.sender.clone());
            (self.suspects, self.taken) = (false, Instant::now());
            self.fingerprint = Some(tokio::task::spawn_blocking(move || {
                if let Some(event) = differences(&repo, &baseline) {
                    let _ = sender.send(Input::Event(event));
                }
            }));
        }
        events
    }

    /// A job has ended. With no sandbox, it may have touched what is not its own.
    pub fn suspect(&mut self) {
        self.suspects = true;
    }

    pub async fn last_fingerprint(&mut self, state: &State) -> Option<Event> {
        if let Some(fingerprint) = self.fingerprint.take() {
            let _ = fingerprint.await;
        }
        let event = (!state.settings().sandbox).then(|| differences(&self.repo, &self.baseline())).flatten();
        // What changes while the run is stopped is the person's own doing.
        let _ = std::fs::remove_file(self.baseline());
        event
    }
}

/// Nothing is put back, because the person may have made the change themselves.
fn differences(repo: &Repo, baseline: &Path) -> Option<Event> {
    let (before, now) = (disk::read_json::<Fingerprint>(baseline).ok(), repo.fingerprint().ok()?);
    if before.as_ref() != Some(&now) {
        disk::replace(baseline, disk::json(&now).ok()?).ok()?;
    }
    let lines = now.changes_since(&before?);
    let lines =
        lines.into_iter().take(REPORTED).map(|line| format!("{line}. If that was not you, a session did it"));
    Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty()).map(Event::OutsideChange)
}
