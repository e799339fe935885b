//! One turn of the loop: step, write the journal, and only then act.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedReceiver;

use super::git_ops::GitOps;
use super::input::{Input, Sender};
use super::keepers::Keepers;
use super::machine::crash_point;
use super::monitor::Monitor;
use super::notifier::Notifier;
use super::plan_files::PlanFiles;
use super::{cleanup, outputs};
use crate::git::Repo;
use crate::run::{Action, Event, GitOp, Note, Response, RunStatus, State, TaskId};
use crate::store::{Envelope, Folder, Journal, Lock};
use crate::view::{Files, Progress};

pub struct Writer {
    pub state: State,
    patient: bool,
    repo: Repo,
    folder: Folder,
    journal: Journal,
    git_ops: Arc<GitOps>,
    keepers: Keepers,
    monitor: Monitor,
    plans: PlanFiles,
    notifier: Notifier,
    files: Files,
    progress: Option<Progress>,
    sender: Sender,
    /// What the steps of this turn have asked for, held until the journal has them.
    actions: Vec<Action>,
    notes: Vec<Note>,
    replies: Vec<(Envelope, Response)>,
    changed: bool,
    exited: bool,
}

impl Writer {
    pub fn open(repo: &Repo, folder: &Folder, lock: &Lock, sender: Sender) -> Result<Writer> {
        let (journal, state) = Journal::open(folder, lock)?;
        let git_ops = Arc::new(GitOps::new(repo, &state));
        Ok(Writer {
            patient: false,
            repo: repo.clone(),
            folder: folder.clone(),
            journal,
            keepers: Keepers::new(repo, folder, &state, git_ops.clone(), sender.clone())?,
            git_ops,
            monitor: Monitor::new(repo, folder, sender.clone()),
            plans: PlanFiles::new(repo, folder),
            notifier: Notifier::new(folder),
            files: Files::new(folder),
            progress: None,
            sender,
            actions: Vec::new(),
            notes: Vec::new(),
            replies: Vec::new(),
            changed: false,
            exited: false,
            state,
        })
    }

    pub fn has_exited(&self) -> bool {
        self.exited
    }

    /// What happened while no engine ran is taken in first, so that nothing starts against it.
    pub fn start(&mut self, patient: bool) -> Result<()> {
        self.patient = patient;
        self.progress = Some(Progress::new(&self.folder, &self.state));
        self.monitor.begin(&self.state);
        for event in self.monitor.glance(&self.state).into_iter().chain(self.monitor.disk(&self.state)) {
            self.step(event)?;
        }
        self.take_edits(self.every_scope(), true)?;
        self.step(Event::Started { patient })?;
        self.actions.extend(self.state.plans.scopes().map(Action::ShowPlan));
        self.commit()
    }

    pub fn turn(&mut self, inputs: impl Iterator<Item = Input>) -> Result<()> {
        let (mut look, mut tick) = (false, false);
        // The andon is read before any step, so that no session starts after it was raised.
        if let Some(event) = self.monitor.glance(&self.state) {
            self.step(event)?;
        }
        for input in inputs {
            match input {
                Input::Event(event) => self.step(event)?,
                Input::Look => look = true,
                Input::Tick => tick = true,
            }
        }
        if tick {
            self.take_edits(self.plans.due(&self.state), false)?;
            for event in self.monitor.round(&self.state, &mut self.changed) {
                self.step(event)?;
            }
            self.step(Event::Tick)?;
        }
        // A request that comes as the engine leaves is for whoever holds the lock next.
        if (look || tick) && !self.actions.contains(&Action::Exit) {
            self.take_requests()?;
        }
        self.commit()
    }

    pub async fn visit(&mut self) -> Result<()> {
        self.take_edits(self.every_scope(), true)?;
        self.take_requests()?;
        self.commit()?;
        self.keepers.launched().await;
        self.keepers.recall(&self.state);
        self.journal.close()?;
        self.files.write_all(&self.state);
        Ok(())
    }

    /// The last things that an engine does, once the state has said that it is time.
    pub async fn close(&mut self, mut inputs: UnboundedReceiver<Input>) -> Result<()> {
        let last = self.monitor.last_fingerprint(&self.state).await.map(Input::Event);
        // A fingerprint that was under way has moved the baseline on, so only it knows what it found.
        for input in std::iter::from_fn(|| inputs.try_recv().ok()).chain(last) {
            if let Input::Event(event @ (Event::OutsideChange(_) | Event::Cluster(_))) = input {
                self.step(event)?;
            }
        }
        self.commit()?;
        let news = cleanup::tidy(&self.repo, &self.git_ops, &self.state);
        if !news.is_empty() {
            self.step(Event::OutsideChange(news))?;
            self.commit()?;
        }
        self.journal.close()?;
        self.files.write_all(&self.state);
        Ok(())
    }

    /// Tells the person that the engine is gone, however its work went.
    pub async fn leave(mut self, worked: Result<()>) -> Result<State> {
        self.progress = None;
        self.notifier.notify_end(&self.state, worked.as_ref().err()).await;
        worked.map(|()| self.state)
    }

    fn every_scope(&self) -> Vec<TaskId> {
        self.state.plans.scopes().collect()
    }

    fn take_edits(&mut self, scopes: Vec<TaskId>, at_once: bool) -> Result<()> {
        for scope in scopes {
            if let Some(revision) = self.plans.edit(&self.state, scope, at_once) {
                self.step(Event::Edited(scope, Box::new(revision)))?;
            }
        }
        Ok(())
    }

    fn take_requests(&mut self) -> Result<()> {
        let requests = self.folder.receive();
        if !requests.is_empty() {
            // A person who edits the plan and then approves it means the edited one.
            self.take_edits(self.every_scope(), true)?;
        }
        for (envelope, request) in requests {
            let response = match request {
                Ok(request) => self.respond(Event::Request(Some(envelope.id()), request))?,
                Err(error) => Some(Err(format!("{error:#}"))),
            };
            self.replies.extend(response.map(|response| (envelope, response)));
        }
        Ok(())
    }

    fn step(&mut self, event: Event) -> Result<()> {
        self.respond(event).map(drop)
    }

    fn respond(&mut self, event: Event) -> Result<Option<Response>> {
        if matches!(event, Event::Ended(..)) {
            self.monitor.suspect();
        }
        self.changed |= matches!(event, Event::Placed(_));
        let (step, has_changed) = self.journal.step(&mut self.state, event)?;
        self.changed |= has_changed;
        self.actions.extend(step.actions);
        self.notes.extend(step.notes);
        Ok(step.response)
    }

    fn commit(&mut self) -> Result<()> {
        // A plan is written only once any edit of it has been taken in, and that may be a step of its own.
        let shown = self
            .actions
            .iter()
            .filter_map(|it| if let Action::ShowPlan(scope) = it { Some(*scope) } else { None });
        self.take_edits(shown.collect(), true)?;
        if self.actions.contains(&Action::Exit) {
            self.stay_for_edits()?;
        }
        let actions = std::mem::take(&mut self.actions);
        for action in &actions {
            outputs::file(&self.folder, &self.state, action)?;
        }
        let goes_outward = |action: &Action| match action {
            Action::Git(op) => matches!(op, GitOp::MoveRef { .. }),
            action => matches!(action, Action::Start(_) | Action::Cancel(_) | Action::Exit),
        };
        let must_sync =
            actions.iter().any(goes_outward) || !self.replies.is_empty() || self.plans.has_taken_any();
        crash_point(must_sync);
        self.journal.flush(must_sync)?;
        crash_point(must_sync);
        self.plans.mark_seen()?;
        self.keepers.withhold(&self.state);
        for action in actions {
            self.perform(action)?;
        }
        self.tell();
        Ok(())
    }

    /// An edit that was saved in the run's last moment binds too, so the engine stays if one reopens the run.
    fn stay_for_edits(&mut self) -> Result<()> {
        let has_ended = |state: &State| matches!(state.run.status, RunStatus::Done | RunStatus::Failed);
        let had_ended = has_ended(&self.state);
        self.take_edits(self.every_scope(), true)?;
        if had_ended && !has_ended(&self.state) {
            self.actions.retain(|action| *action != Action::Exit);
            self.step(Event::Started { patient: self.patient })?;
        }
        Ok(())
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Start(job) => self.keepers.start(&self.state, job),
            Action::Cancel(job) => self.keepers.cancel(&self.state, job)?,
            Action::Git(op) => self.git_ops.send(&self.folder, &self.state, op, self.sender.clone()),
            Action::ShowPlan(scope) => self.plans.show(&self.state, scope)?,
            Action::FileHandoff(_) | Action::FileFailure(..) => {}
            Action::Exit => self.exited = true,
        }
        Ok(())
    }

    /// Lets people know. Nothing here can stop the run.
    fn tell(&mut self) {
        let (notes, changed) = (std::mem::take(&mut self.notes), std::mem::take(&mut self.changed));
        self.notifier.notify(&self.state, &notes, self.exited);
        self.files.refresh(&self.state, changed, !self.replies.is_empty());
        if let Some(progress) = &mut self.progress {
            progress.show(&self.state, &notes);
        }
        for (envelope, reply) in self.replies.drain(..) {
            let _ = envelope.reply(&reply);
        }
    }
}
