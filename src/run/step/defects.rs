//! Taking in the defects that a handoff lists. A serious one is for the nearest planner to decide on.

use super::effects::notify;
use crate::handoff::Defect;
use crate::run::model::*;
use crate::run::state::State;

pub fn take(state: &mut State, job: JobId, defects: Vec<Defect>) {
    let id = state.jobs[job].task;
    let has_planner = |&scope: &TaskId| state.tasks[scope].scope().is_some_and(|it| it.no_planner.is_none());
    let planner = state.tree.lineage(id).skip(1).find(has_planner);
    for defect in defects {
        let Some(number) = state.defects.report(id, defect.clone()).filter(|_| defect.is_serious) else {
            continue;
        };
        let tone = if planner.is_some() { Tone::Bad } else { Tone::Attention };
        state.note(tone, id, format!("reports the serious defect {number}: {}", defect.text));
        if let Some(scope) = planner {
            let news = Rejection::new(format!("{} reports the serious defect {number}", state.tree.name(id)));
            notify(state, scope, Notification::Notice(news.showing([JobOutput::Handoff(job)])), true);
        }
    }
}
