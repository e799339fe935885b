//! How a run stands when its engine has left: the exit code, and what to do next.

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::run::{ROOT, RunStatus, State};
use crate::{disk, text, view};

/// How much of a check's output a refusal shows.
const OUTPUT_TAIL: usize = 3_000;

/// How many serious defects the last lines name.
const DEFECTS: usize = 10;

pub fn tell(context: &RunContext, state: &State) -> Exit {
    let halt = state.run.halt.as_ref().map(|halt| halt.text.as_str());
    let rejection = state.tasks[ROOT].rejection.as_ref();
    if state.run.is_refused() {
        print::aside(format!("error: {}", halt.unwrap_or_default()));
        for &output in rejection.iter().flat_map(|rejection| &rejection.evidence) {
            print::aside(disk::read_tail(&context.folder.output(state, output), OUTPUT_TAIL));
        }
        return Exit::Refused;
    }
    state.run.bad_edit.iter().for_each(|why| print::aside(format!("warning: {why}")));
    let (branch, report) = (state.config.result_branch(), context.shown_folder().join("report.md"));
    let score = view::Score::of(state);
    let (landed, kept) = (score.landed, text::count(score.kept(), "task"));
    let cost = text::dollars(state.budget.spent(ROOT)).map(|cost| format!(", {cost}")).unwrap_or_default();
    let sessions = text::count(state.jobs.sessions_used(), "session");
    let tally = format!("{landed} of {kept} landed on {branch} ({sessions}{cost}).");
    let (exit, headline, next) = match state.run.status {
        RunStatus::Done if state.queue[ROOT].tip.tree == state.config.base.tree => {
            (Exit::Done, "Done, and nothing was changed.".to_owned(), "It says why.".to_owned())
        }
        RunStatus::Done => {
            (Exit::Done, "Done.".to_owned(), format!("Take it with `{}`.", context.command("merge")))
        }
        RunStatus::Failed => {
            let reason = rejection.map_or("", |rejection| rejection.reason.trim_end_matches('.'));
            (
                Exit::Failed,
                format!("Failed: {reason}."),
                format!("See why with `{}`.", context.command("status")),
            )
        }
        _ if state.awaits_approval() => {
            print::result(view::approval(state, &context.repo, &context.shown_folder()));
            print::result(format!("\nTo start, run `{}`.", context.command("approve")));
            return Exit::Stopped;
        }
        RunStatus::Stopped | RunStatus::Running => {
            let reason = halt.unwrap_or("its engine is gone").trim_end_matches('.');
            (
                Exit::Stopped,
                format!("Stopped: {reason}."),
                format!("Go on with `{}`.", context.command("resume")),
            )
        }
    };
    print::result(format!("{headline}\n{tally}\nThe report is {}. {next}", report.display()));
    let serious = Vec::from_iter(state.open_defects().into_iter().filter(|(_, it)| it.is_serious));
    for (_, defect) in serious.iter().take(DEFECTS) {
        print::result(format!("A serious defect is left: {}", text::one_line(&defect.text, 300)));
    }
    if serious.len() > DEFECTS {
        print::result(format!("The report has {} more.", serious.len() - DEFECTS));
    }
    exit
}
