//! What needs the person, each with its command.

use serde::Serialize;

use super::Reading;
use crate::run::{Cause, Phase, ROOT, RunStatus, TaskId, question_id};
use crate::text::shell_word;

#[derive(Serialize)]
pub struct Need {
    what: String,
    /// An agent's own words, or the engine's reason.
    detail: Option<String>,
    command: String,
}

impl Need {
    fn new(what: impl Into<String>, detail: Option<&str>, command: String) -> Self {
        Self { what: what.into(), detail: detail.filter(|text| !text.is_empty()).map(String::from), command }
    }
}

impl Reading<'_> {
    /// Those about the whole run come first, so that a long list never hides them.
    pub(super) fn needs(&self) -> Vec<Need> {
        let (state, control) = (self.state, &self.state.control);
        let mut needs = Vec::from_iter(self.way_on());
        if let Some(reason) = control.andon.as_ref().filter(|_| self.status != RunStatus::Done) {
            let what = "The andon is raised, so no session starts.";
            needs.push(Need::new(what, Some(reason), self.command("andon clear")));
        }
        if let Some(checkout) = &control.result_held {
            let what = format!("`{}` cannot move while it is checked out.", state.charter.result_branch());
            let command = format!("git -C {} switch --detach", shell_word(&checkout.to_string_lossy()));
            needs.push(Need::new(what, None, command));
        }
        if let Some(fault) = &control.bad_edit {
            let command = format!("orchestrate validate .orchestrate/{}/plan.json", state.charter.slug);
            needs.push(Need::new("Your edit of the plan was not taken.", Some(fault), command));
        }
        for &slot in &control.unsaved {
            let what = "A worktree holds work that could not be saved under a ref. It is left as it was.";
            let worktree = shell_word(&state.charter.home.worktree(slot).to_string_lossy());
            needs.push(Need::new(what, None, format!("cd {worktree}")));
        }
        // A live planner answers what is on its desk, but on a stopped run a person can be quicker.
        let is_live = self.status == RunStatus::Running;
        for (number, question) in state.open_questions().filter(|(_, asked)| asked.desk.is_none() || !is_live)
        {
            let id = question_id(number);
            let what = format!("`{}` asks {id}:", state.name(question.task));
            needs.push(Need::new(what, Some(&question.text), self.command(&format!("answer {id} TEXT"))));
        }
        needs.extend(state.tasks.keys().filter_map(|&id| self.need_of(id)));
        needs
    }

    /// What gets a run going that is not.
    fn way_on(&self) -> Option<Need> {
        let state = self.state;
        let cause = state.control.halt.as_ref().map(|halt| halt.cause);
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
        Some(Need::new(what, None, self.command(verb)))
    }

    fn need_of(&self, id: TaskId) -> Option<Need> {
        let (state, task) = (self.state, &self.state.tasks[id]);
        let name = state.name(id);
        if state.lacks_approval(id) && state.is_active(id) {
            let (what, goal) = (format!("`{name}` needs your approval:"), &state.specs[id].scoped_goal);
            return Some(Need::new(what, Some(goal), self.command(&format!("approve {name}"))));
        }
        // A verifier's trouble is its target's, and a planner that is still at work decides for itself.
        let is_stuck = matches!(task.phase, Phase::Failed | Phase::Blocked) && state.target(id).is_none();
        let has_planner = || {
            let is_led =
                |scope| state.tasks[scope].phase == Phase::Open && state.scopes[scope].leaderless.is_none();
            self.status == RunStatus::Running && state.lineage(id).skip(1).any(is_led)
        };
        (id != ROOT && is_stuck && !has_planner()).then(|| {
            let what =
                format!("`{name}` {}:", if task.phase == Phase::Failed { "failed" } else { "is blocked" });
            let reason = task.setback.as_ref().map(|setback| setback.reason.as_str());
            Need::new(what, reason, self.command(&format!("retry {name}")))
        })
    }
}
