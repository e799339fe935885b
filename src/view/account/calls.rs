//! What a run needs from a person, as the sentences and commands that the report shows.

use serde::Serialize;

use super::moment::Moment;
use crate::run::{Cause, Phase, RunStatus, TaskId};
use crate::text::shell_path;
use crate::view::need::Need;

#[derive(Serialize)]
pub struct CallItem {
    what: String,
    /// An agent's own words, or the engine's reason.
    detail: Option<String>,
    command: String,
}

impl CallItem {
    fn new(what: impl Into<String>, detail: Option<&str>, command: String) -> Self {
        Self { what: what.into(), detail: detail.filter(|text| !text.is_empty()).map(String::from), command }
    }
}

impl Moment<'_> {
    /// Those about the whole run come first, so that a long list never hides them.
    pub(super) fn calls(&self) -> Vec<CallItem> {
        let (state, run) = (self.state, &self.state.run);
        let mut calls = Vec::from_iter(self.way_on());
        if let Some(reason) = run.andon.as_ref().filter(|_| self.status != RunStatus::Done) {
            let what = "The andon is raised, so no session starts.";
            calls.push(CallItem::new(what, Some(reason), self.command("andon clear")));
        }
        if let Some(checkout) = &run.result_held {
            let what = format!("`{}` cannot move while it is checked out.", state.config.result_branch());
            let command = format!("git -C {} switch --detach", shell_path(checkout));
            calls.push(CallItem::new(what, None, command));
        }
        if let Some(fault) = &run.bad_edit {
            let command = format!("orchestrate validate .orchestrate/{}/plan.json", state.config.slug);
            calls.push(CallItem::new("Your edit of the plan was not taken.", Some(fault), command));
        }
        for slot in state.slots.unsaved() {
            let what = "A worktree holds work that could not be saved under a ref. It is left as it was.";
            let worktree = shell_path(state.config.home.worktree(slot));
            calls.push(CallItem::new(what, None, format!("cd {worktree}")));
        }
        // A live planner answers what is assigned to it, but on a stopped run a person can be quicker.
        let is_live = self.status == RunStatus::Running;
        for (number, question) in
            state.questions.open().filter(|(_, asked)| asked.assignee.is_none() || !is_live)
        {
            let id = number.to_string();
            let what = format!("`{}` asks {id}:", state.tree.name(question.task));
            calls.push(CallItem::new(what, Some(&question.text), self.command(&format!("answer {id} TEXT"))));
        }
        for (number, defect) in state.open_defects().into_iter().filter(|(_, it)| it.is_serious) {
            let what = format!(
                "`{}` saw a serious defect, and no verifier has seen it mended:",
                state.tree.name(defect.task)
            );
            let verb = if state.settings().replan {
                format!("tell 'Mend defect {number}'")
            } else {
                "report".into()
            };
            calls.push(CallItem::new(what, Some(&defect.text), self.command(&verb)));
        }
        calls.extend(state.tasks.keys().filter_map(|&id| self.call_for(id)));
        calls
    }

    /// What gets a run going that is not.
    fn way_on(&self) -> Option<CallItem> {
        let state = self.state;
        let cause = state.run.halt.as_ref().map(|halt| halt.cause);
        let (what, verb) = match (self.status, cause) {
            (_, Some(Cause::Refused)) | (RunStatus::Done, _) => return None,
            _ if state.awaits_approval() => ("The plan needs your approval.", "approve"),
            (RunStatus::Running, _) => return None,
            (RunStatus::Failed, _) if !state.settings().replan => return None,
            (RunStatus::Failed, _) => ("The planner has given up. A message reopens the run.", "tell TEXT"),
            (_, Some(Cause::Budget)) => ("The run needs a higher budget.", "resume --budget USD"),
            (_, Some(Cause::Sessions)) => ("The run needs more sessions.", "resume --max-sessions N"),
            (RunStatus::Stopped, _) => ("The run is stopped, and can go on.", "resume"),
        };
        Some(CallItem::new(what, None, self.command(verb)))
    }

    fn call_for(&self, id: TaskId) -> Option<CallItem> {
        let (task, name) = (&self.state.tasks[id], self.state.tree.name(id));
        let reason = task.rejection.as_ref().map(|rejection| rejection.reason.as_str());
        let (what, detail, verb) = match Need::of(self.state, self.status, id)? {
            Need::Approval => {
                ("needs your approval", Some(self.state.tree.spec(id).scoped_goal.as_str()), "approve")
            }
            Need::Decision if task.phase == Phase::Failed => ("failed", reason, "retry"),
            Need::Decision => ("is blocked", reason, "retry"),
        };
        Some(CallItem::new(format!("`{name}` {what}:"), detail, self.command(&format!("{verb} {name}"))))
    }
}
