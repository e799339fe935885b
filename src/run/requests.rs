//! What a person can ask of a run, live or stopped.

use super::{
    Action, Author, Cancel, Cause, Letter, Phase, ROOT, Request, Setback, State, TaskId, Tone, question_id,
};
use crate::job::{Grant, Role};
use crate::settings::Mode;

type Response = Result<String, String>;

impl State {
    pub(super) fn request(&mut self, request: Request) -> Response {
        if self.is_refused() {
            return Err("this run was refused at its start; start it again with `orchestrate run`".into());
        }
        match request {
            Request::Stop { now } => Ok(self.stop(now)),
            Request::ApprovePlan { mode } => self.approve_plan(mode),
            Request::ApproveTask(path) => self.approve_task(self.find(&path)?),
            Request::Tell { task, text } => self.tell(task.map_or(Ok(ROOT), |path| self.find(&path))?, text),
            Request::Report(text) => self.report(text),
            Request::Answer { id, text } => {
                let number = self.open_question(&id)?;
                self.answer(number, Author::Person, text);
                Ok(format!("{} is answered.", question_id(number)))
            }
            Request::Retry(path) => self.retry(self.find(&path)?),
            Request::Drop(path) => self.drop_by_person(self.find(&path)?),
            Request::Attach(path) => self.attach(self.find(&path)?),
            Request::Grant(name, grant) => self.grant(name, grant),
            Request::Revoke(name) => self.revoke(&name),
        }
    }

    pub fn is_refused(&self) -> bool {
        self.control.halt.as_ref().is_some_and(|halt| halt.cause == Cause::Refused)
    }

    fn stop(&mut self, now: bool) -> String {
        self.halt(Cause::Asked, "you asked for it".into());
        if now {
            self.pause(|_| true);
            return "Stopping now. The sessions' work is saved.".into();
        }
        "Stopping once the running sessions have finished. `orchestrate stop --now` ends them.".into()
    }

    fn approve_plan(&mut self, mode: Option<Mode>) -> Response {
        if self.control.approved {
            let waiting =
                self.tasks.keys().copied().filter(|&id| self.lacks_approval(id)).collect::<Vec<_>>();
            return Err(match waiting[..] {
                [] => "nothing is waiting for approval".into(),
                _ => format!(
                    "the plan is approved already. To approve a task, name it: {}",
                    self.names(&waiting)
                ),
            });
        }
        if let Some(bad_edit) = &self.control.bad_edit {
            return Err(format!("{bad_edit}. Mend plan.json, and approve again"));
        }
        if !self.awaits_approval() {
            return Err("there is no plan to approve yet: the planner is still at work".into());
        }
        if let Some(mode) = mode.filter(|&mode| mode != self.settings().mode) {
            self.forget_conversation(ROOT);
            self.charter.settings.mode = mode;
            let is_unfit =
                |id: TaskId| self.role(id) != Role::Worker && self.tasks[id].phase != Phase::Dropped;
            let unfit =
                self.planned(ROOT).filter(|&id| mode == Mode::Rounds && is_unfit(id)).collect::<Vec<_>>();
            if !unfit.is_empty() {
                let text = format!(
                    "I have switched this run to rounds mode. Drop {}, and plan that work as rounds.",
                    self.names(&unfit)
                );
                self.tell(ROOT, text)?;
                return Ok(
                    "The run is in rounds mode now. The planner will fit the plan to it, for you to approve."
                        .into(),
                );
            }
        }
        self.control.approved = true;
        self.note(Tone::Good, ROOT, "the plan is approved");
        self.stir(ROOT);
        Ok("The plan is approved.".into())
    }

    fn approve_task(&mut self, id: TaskId) -> Response {
        if !self.lacks_approval(id) {
            return Err(format!("{} is not waiting for approval", self.name(id)));
        }
        self.tasks[id].approved = true;
        self.note(Tone::Good, id, "approved");
        Ok(format!("{} is approved: {}", self.name(id), self.specs[id].scoped_goal))
    }

    /// Work in a scope that has landed or been dropped can no longer be changed. The root can always be reopened.
    pub(super) fn can_steer(&self, id: TaskId) -> Result<(), String> {
        let is_past = |&id: &TaskId| {
            id != ROOT && matches!(self.tasks[id].phase, Phase::Landing | Phase::Landed | Phase::Dropped)
        };
        match self.lineage(id).find(is_past) {
            None => Ok(()),
            Some(past) if self.tasks[past].phase == Phase::Dropped => {
                Err(format!("{} was dropped", self.name(past)))
            }
            Some(past) => Err(format!(
                "{} has landed; `orchestrate tell` can ask the root planner for a change",
                self.name(past)
            )),
        }
    }

    fn tell(&mut self, id: TaskId, text: String) -> Response {
        self.can_steer(id)?;
        if id == ROOT && !self.settings().replan {
            return Err(
                "this run has no root planner (--no-replan); edit its plan.json, or use --task".into()
            );
        }
        self.note(Tone::Plain, id, format!("a person says: {text}"));
        self.tasks[id].messages.push(text.clone());
        if !self.scopes.contains_key(&id) || self.tasks[id].phase == Phase::Pending {
            return Ok(format!("The next session of {} will have your message.", self.name(id)));
        }
        self.reopen(id);
        self.reopen_above(id);
        self.post(id, Letter::Message(text), true);
        Ok("The planner will be woken with your message.".into())
    }

    fn report(&mut self, text: String) -> Response {
        if !self.settings().replan {
            return Err("this run has no root planner (--no-replan) to give that to".into());
        }
        self.reopen(ROOT);
        self.post(ROOT, Letter::Notice(Setback::new(text)), true);
        Ok("The planner will be woken with the report.".into())
    }

    fn retry(&mut self, id: TaskId) -> Response {
        self.can_steer(id)?;
        if !matches!(self.tasks[id].phase, Phase::Failed | Phase::Blocked) {
            return Err(format!(
                "{} is {}; only a task that has failed or is blocked can be retried",
                self.name(id),
                self.status(id)
            ));
        }
        // Whatever made a check red may have been mended outside git.
        for (tree, command) in self.results.keys().cloned().collect::<Vec<_>>() {
            self.doubt(&tree, &[command]);
        }
        self.note(Tone::Plain, id, "retried by a person");
        self.revive(id);
        Ok(format!("{} will be tried again, on the work that it has.", self.name(id)))
    }

    fn drop_by_person(&mut self, id: TaskId) -> Response {
        self.can_steer(id)?;
        if id == ROOT || self.tasks[id].implicit.is_some() {
            return Err(format!("{} is not in a plan, so it cannot be dropped", self.name(id)));
        }
        let scope = self.tasks[id].parent;
        let waiting = self.verifiers(id).chain([id]).flat_map(|id| self.dependants(id)).copied();
        let waiting =
            waiting.filter(|&other| !self.tasks[other].phase.is_settled() && self.target(other) != Some(id));
        let waiting = waiting.collect::<Vec<_>>();
        self.drop_task(id);
        self.reopen_above(id);
        self.post(
            scope,
            Letter::Notice(Setback::new(format!("a person has dropped {}", self.specs[id].name))),
            !waiting.is_empty(),
        );
        self.act(Action::ShowPlan(scope));
        let dropped = format!(
            "{} is dropped. Whatever it did is kept under {}/work/.",
            self.name(id),
            self.charter.refs()
        );
        Ok(match (&waiting[..], &self.scopes[scope].leaderless) {
            ([], _) => format!("{dropped} Nothing depends on it."),
            (_, None) => format!(
                "{dropped} These depend on it, and their planner will decide on them: {}.",
                self.names(&waiting)
            ),
            (_, Some(_)) => format!(
                "{dropped} These depend on it; drop them too, or edit the plan: {}.",
                self.names(&waiting)
            ),
        })
    }

    fn attach(&mut self, id: TaskId) -> Response {
        self.can_steer(id)?;
        let task = &self.tasks[id];
        if self.role(id) != Role::Worker {
            return Err(format!(
                "{} is a {}; only a worker can be attached, so use `orchestrate tell`",
                self.name(id),
                self.role(id)
            ));
        }
        if task.began.is_none() {
            return Err(format!("{} has not started, so it has no conversation yet", self.name(id)));
        }
        if task.attached || task.job.is_some_and(|job| self.jobs[job].is_manual()) {
            return Ok(format!("{} is yours already.", self.name(id)));
        }
        match (task.phase, task.job) {
            (Phase::Running, Some(job)) => self.cancel(job, Cancel::Void),
            (phase, _) if phase.is_over() => self.renew(id),
            _ => self.void_jobs(id),
        }
        self.reopen_above(id);
        self.set_phase(id, Phase::Pending);
        self.tasks[id].attached = true;
        self.start_attached(id);
        Ok(format!("{} is held for you.", self.name(id)))
    }

    fn grant(&mut self, name: String, grant: Option<Grant>) -> Response {
        let Some(grant) = grant.or_else(|| self.settings().grants.get(&name).cloned()) else {
            return Err(format!(
                "no grant `{name}` is defined; define it as [grants.{name}] in orchestrate.toml"
            ));
        };
        let words = format!("`{name}` is granted: {}", grant.meaning);
        self.charter.settings.grants.insert(name.clone(), grant);
        self.control.grants.insert(name);
        self.note(Tone::Plain, ROOT, &words);
        self.post(ROOT, Letter::Notice(Setback::new(&words)), false);
        Ok(words)
    }

    fn revoke(&mut self, name: &str) -> Response {
        if !self.control.grants.contains(name) {
            return Err(format!("this run does not hold a grant `{name}`"));
        }
        self.control.grants.remove(name);
        self.pause(|job| job.grants.iter().any(|held| held == name));
        let words =
            format!("`{name}` is revoked. Whatever was running with it is ended, and goes on without it.");
        self.note(Tone::Plain, ROOT, &words);
        self.post(ROOT, Letter::Notice(Setback::new(&words)), false);
        Ok(words)
    }
}
