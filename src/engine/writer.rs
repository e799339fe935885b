//! One turn of the loop: step, write the journal, and only then act.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::bell::Bell;
use super::errands::Errands;
use super::keepers::Keepers;
use super::lookout::Lookout;
use super::plans::Plans;
use super::{papers, upkeep};
use crate::git::Repo;
use crate::run::{Action, Errand, Event, Note, State};
use crate::store::{Envelope, Folder, Journal, Lock};
use crate::view::{Files, Progress};

/// What wakes the loop.
pub enum Input {
    Event(Event),
    /// The andon or a request may have changed.
    Look,
    Tick,
}

pub type Sender = UnboundedSender<Input>;

pub struct Writer {
    pub state: State,
    /// A first Ctrl-C has come, so the next one ends the sessions.
    pub signalled: bool,
    repo: Repo,
    folder: Folder,
    journal: Journal,
    errands: Arc<Errands>,
    keepers: Keepers,
    lookout: Lookout,
    plans: Plans,
    bell: Bell,
    files: Files,
    progress: Option<Progress>,
    sender: Sender,
    /// What the steps of this turn have asked for, held until the journal has them.
    actions: Vec<Action>,
    notes: Vec<Note>,
    replies: Vec<(Envelope, Result<String, String>)>,
    changed: bool,
    exited: bool,
}

impl Writer {
    pub fn open(repo: &Repo, folder: &Folder, lock: &Lock, sender: Sender) -> Result<Writer> {
        let (journal, state) = Journal::open(folder, lock)?;
        let errands = Arc::new(Errands::new(repo, &state));
        Ok(Writer {
            signalled: false,
            repo: repo.clone(),
            folder: folder.clone(),
            journal,
            keepers: Keepers::new(repo, folder, &state, errands.clone(), sender.clone())?,
            errands,
            lookout: Lookout::new(repo, folder, sender.clone()),
            plans: Plans::new(repo, folder),
            bell: Bell::new(folder),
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
    pub fn start(&mut self, started: Event) -> Result<()> {
        self.progress = Some(Progress::new(&self.folder, &self.state));
        self.lookout.begin(&self.state);
        for event in self.lookout.glance(&self.state).into_iter().chain(self.lookout.disk(&self.state)) {
            self.step(event)?;
        }
        self.take_edits(true)?;
        self.step(started)?;
        self.actions.extend(self.state.scopes.keys().map(|&scope| Action::ShowPlan(scope)));
        self.commit()
    }

    pub fn turn(&mut self, inputs: impl Iterator<Item = Input>) -> Result<()> {
        let (mut look, mut tick) = (false, false);
        // The andon is read before any step, so that no session starts after it was raised.
        if let Some(event) = self.lookout.glance(&self.state) {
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
            self.take_edits(false)?;
            for event in self.lookout.round(&self.state, &mut self.changed) {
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
        self.take_edits(true)?;
        self.take_requests()?;
        self.commit()?;
        self.keepers.launched().await;
        self.keepers.recall(&self.state);
        self.files.write_all(&self.state);
        Ok(())
    }

    /// The last things that an engine does, once the state has said that it is time.
    pub async fn close(mut self, mut inputs: UnboundedReceiver<Input>) -> Result<State> {
        let last = self.lookout.last_survey(&self.state).await.map(Input::Event);
        // A survey that was under way has moved the baseline on, so only it knows what it found.
        for input in std::iter::from_fn(|| inputs.try_recv().ok()).chain(last) {
            if let Input::Event(event @ Event::Damage(_)) = input {
                self.step(event)?;
            }
        }
        self.commit()?;
        let troubles = upkeep::tidy(&self.repo, &self.errands, &self.state);
        if !troubles.is_empty() {
            self.step(Event::Damage(troubles))?;
            self.commit()?;
        }
        self.files.write_all(&self.state);
        self.progress = None;
        self.bell.ring_end(&self.state).await;
        Ok(self.state)
    }

    fn take_edits(&mut self, at_once: bool) -> Result<()> {
        self.plans.edits(&self.state, at_once).into_iter().try_for_each(|event| self.step(event))
    }

    fn take_requests(&mut self) -> Result<()> {
        let requests = self.folder.receive();
        if !requests.is_empty() {
            // A person who edits the plan and then approves it means the edited one.
            self.take_edits(true)?;
        }
        for (envelope, request) in requests {
            let reply = match request {
                Ok(request) => self.step_for_reply(Event::Request(request))?,
                Err(error) => Some(Err(format!("{error:#}"))),
            };
            self.replies.extend(reply.map(|reply| (envelope, reply)));
        }
        Ok(())
    }

    fn step(&mut self, event: Event) -> Result<()> {
        self.step_for_reply(event).map(drop)
    }

    fn step_for_reply(&mut self, event: Event) -> Result<Option<Result<String, String>>> {
        if matches!(event, Event::Ended(..)) {
            self.lookout.suspect();
        }
        self.changed |= matches!(event, Event::Placed(_));
        let (now, name) = (Timestamp::now(), event.name());
        let step = self.state.step(now, event);
        let changes = self.state.take_changes();
        if changes.is_some() || !step.notes.is_empty() {
            self.journal.add(now, name, &step.notes, &changes.unwrap_or_default())?;
            self.changed = true;
        }
        self.actions.extend(step.actions);
        self.notes.extend(step.notes);
        Ok(step.reply)
    }

    fn commit(&mut self) -> Result<()> {
        // A plan is written only once any edit of it has been taken in, and that may be a step of its own.
        if self.actions.iter().any(|action| matches!(action, Action::ShowPlan(_))) {
            self.take_edits(true)?;
        }
        let actions = std::mem::take(&mut self.actions);
        for action in &actions {
            papers::file(&self.folder, &self.state, action)?;
        }
        let goes_outward = |action: &Action| match action {
            Action::Errand(errand) => matches!(errand, Errand::MoveRef { .. }),
            action => matches!(action, Action::Start(_) | Action::Cancel(_) | Action::Exit),
        };
        let must_sync = actions.iter().any(goes_outward) || !self.replies.is_empty();
        super::machine::crash_point(must_sync);
        self.journal.flush(must_sync)?;
        super::machine::crash_point(must_sync);
        self.keepers.withhold(&self.state);
        for action in actions {
            self.perform(action)?;
        }
        self.tell();
        Ok(())
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Start(job) => self.keepers.start(&self.state, job),
            Action::Cancel(job) => self.keepers.cancel(&self.state, job)?,
            Action::Errand(errand) => {
                self.errands.send(&self.folder, &self.state, errand, self.sender.clone())
            }
            Action::ShowPlan(scope) => self.plans.show(&self.state, scope)?,
            Action::FileHandoff(_) | Action::FileFailure(..) => {}
            Action::Exit => self.exited = true,
        }
        Ok(())
    }

    /// Lets people know. Nothing here can stop the run.
    fn tell(&mut self) {
        let (notes, changed) = (std::mem::take(&mut self.notes), std::mem::take(&mut self.changed));
        self.bell.ring(&self.state, &notes, self.exited);
        self.files.refresh(&self.state, changed, !self.replies.is_empty());
        if let Some(progress) = &mut self.progress {
            progress.show(&self.state, &notes);
        }
        for (envelope, reply) in self.replies.drain(..) {
            let _ = envelope.reply(&reply);
        }
    }
}
