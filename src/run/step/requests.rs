//! What a person can ask of a run, live or stopped.

use super::effects::{halt, notice, notify, pause};
use super::{questions, rewind, schedule, tasks};
use crate::job::{Grant, Role};
use crate::run::event::{Action, Request};
use crate::run::model::*;
use crate::run::state::State;
use crate::settings::Mode;

pub fn carry_out(state: &mut State, request: Request) -> Response {
    let steerable = |path: &str| state.tree.find(path).and_then(|id| can_steer(state, id).map(|()| id));
    match request {
        _ if state.run.is_refused() => {
            Err("this run was refused at its start; start it again with `orchestrate run`".into())
        }
        Request::Stop { now } => Ok(stop(state, now).into()),
        Request::ApprovePlan { mode } => approve_plan(state, mode),
        Request::ApproveTask(path) => approve_task(state, state.tree.find(&path)?),
        Request::Tell { task, text } => tell(state, steerable(&task.unwrap_or_default())?, text),
        Request::Report(_) if !state.settings().replan => {
            Err("this run has no root planner (--no-replan) to give that to".into())
        }
        Request::Report(text) => {
            tasks::reopen(state, ROOT);
            notice(state, ROOT, text, true);
            Ok("The planner will be woken with the report.".into())
        }
        Request::Answer { id, text } => {
            let id = state.questions.find(&id)?;
            questions::answer(state, id, Author::Person, text);
            Ok(format!("{id} is answered."))
        }
        Request::Retry(path) => retry(state, steerable(&path)?),
        Request::Drop(path) => drop_task(state, steerable(&path)?),
        Request::Attach(path) => attach(state, steerable(&path)?),
        Request::Grant(name, definition) => grant(state, name, definition),
        Request::Rewind(request) => rewind::begin(state, *request),
        Request::Revoke(name) => revoke(state, &name),
    }
}

/// Work in a scope that has landed or been dropped can no longer be changed. The root can always be reopened.
pub fn can_steer(state: &State, id: TaskId) -> Result<(), String> {
    let below_root = state.tree.lineage(id).filter(|&id| id != ROOT);
    below_root.map(|id| (state.tree.name(id), &state.tasks[id].phase)).try_for_each(|(name, phase)| {
        match phase {
            Phase::Dropped => Err(format!("{name} was dropped")),
            Phase::Landed { .. } if state.tasks[id].verifier().is_some() => {
                Err(format!("{} has given its verdict, or its scope has landed", state.tree.name(id)))
            }
            _ if phase.commit().is_some() => Err(format!(
                "{name} has landed; `orchestrate tell --task` amends it, and `orchestrate drop` takes it out"
            )),
            _ => Ok(()),
        }
    })
}

fn stop(state: &mut State, now: bool) -> &'static str {
    halt(state, Cause::Asked.because("you asked for it"));
    if now {
        pause(state, |_| true);
        return "Stopping now. The sessions' work is saved.";
    }
    "Stopping once the running sessions have finished. `orchestrate stop --now` ends them."
}

fn approve_plan(state: &mut State, mode: Option<Mode>) -> Response {
    if state.run.approved {
        return Err(match &state.tree.ids().filter(|&id| state.lacks_approval(id)).collect::<Vec<_>>()[..] {
            [] => "nothing is waiting for approval".into(),
            waiting => format!(
                "the plan is approved already. To approve a task, name it: {}",
                state.tree.names(waiting)
            ),
        });
    } else if let Some(bad_edit) = &state.run.bad_edit {
        return Err(format!("{bad_edit}. Mend plan.json, and approve again"));
    } else if !state.awaits_approval() {
        return Err("there is no plan to approve yet: the planner is still at work".into());
    }
    if let Some(mode) = mode.filter(|&mode| mode != state.settings().mode) {
        tasks::forget_conversation(state, ROOT);
        state.config.edit().settings.mode = mode;
        let mut unfit = state.unsettled(ROOT);
        unfit.retain(|&id| state.workflow().has_rounds() && state.tree.role(id) != Role::Worker);
        if !unfit.is_empty() {
            let names = state.tree.names(&unfit);
            tell(
                state,
                ROOT,
                format!(
                    "I have switched this run to rounds mode. Drop {names}, and plan that work as rounds."
                ),
            )?;
            return Ok(
                "The run is in rounds mode now. The planner will fit the plan to it, for you to approve."
                    .into(),
            );
        }
    }
    state.run.edit().approved = true;
    state.note(Tone::Good, ROOT, "the plan is approved");
    state.mark_dirty([ROOT]);
    Ok("The plan is approved.".into())
}

fn approve_task(state: &mut State, id: TaskId) -> Response {
    if !state.lacks_approval(id) {
        return Err(format!("{} is not waiting for approval", state.tree.name(id)));
    }
    state.tasks.set_approval(id, Approval::Given);
    state.note(Tone::Good, id, "approved");
    Ok(format!("{} is approved: {}", state.tree.name(id), state.tree.spec(id).scoped_goal))
}

fn tell(state: &mut State, id: TaskId, text: String) -> Response {
    if id == ROOT && !state.settings().replan {
        return Err("this run has no root planner (--no-replan); edit its plan.json, or use --task".into());
    }
    state.note(Tone::Plain, id, format!("a person says: {text}"));
    state.inbox.tell(id, text.clone());
    tasks::void_verdicts(state, id);
    if state.tasks[id].scope().is_some_and(|scope| scope.from.is_some())
        && !matches!(state.tasks[id].phase, Phase::Pending | Phase::Waiting { .. })
    {
        tasks::reopen(state, id);
        tasks::reopen_above(state, id);
        notify(state, id, Notification::Message(text), true);
        return Ok("The planner will be woken with your message.".into());
    }
    questions::deliver(state, id);
    let when = if state.tasks[id].phase.is_stuck() { ", once it is retried" } else { "" };
    Ok(format!(
        "The next session of {} will have your message{when}. It does not land before.",
        state.tree.name(id)
    ))
}

fn retry(state: &mut State, id: TaskId) -> Response {
    let (name, status) = (state.tree.name(id).to_owned(), state.status(id));
    if !state.tasks[id].phase.is_stuck() {
        return Err(format!("{name} is {status}; only a task that has failed or is blocked can be retried"));
    }
    // Whatever made a check red may have been mended outside git.
    state.checks.invalidate_all();
    state.note(Tone::Plain, id, "retried by a person");
    tasks::revive(state, id);
    Ok(format!("{name} will be tried again, on the work that it has."))
}

fn drop_task(state: &mut State, id: TaskId) -> Response {
    state.can_drop(id)?;
    let (scope, name) = (state.tree[id].parent, state.tree.name(id).to_owned());
    let waiting = state.verifiers(id).chain([id]).flat_map(|id| state.tree.edges(id).dependants.clone());
    let waiting =
        waiting.filter(|&it| !state.tasks[it].phase.is_settled() && state.tree.target(it) != Some(id));
    let waiting = state.tree.names(&waiting.collect::<Vec<_>>());
    tasks::drop_task(state, id);
    state.plans.strike_out(&name);
    tasks::reopen_above(state, id);
    notice(state, scope, format!("a person has dropped {}", state.tree.spec(id).name), !waiting.is_empty());
    state.act(Action::ShowPlan(scope));
    let others = match state.tasks[scope].is_led() {
        _ if waiting.is_empty() => "Nothing depends on it".into(),
        true => format!("These depend on it, and their planner will decide on them: {waiting}"),
        false => format!("These depend on it; drop them too, or edit the plan: {waiting}"),
    };
    Ok(format!("{name} is dropped. Whatever it did is kept under {}/work/. {others}.", state.config.refs()))
}

fn attach(state: &mut State, id: TaskId) -> Response {
    let (task, name, role) = (&state.tasks[id], state.tree.name(id).to_owned(), state.tree.role(id));
    if role != Role::Worker {
        return Err(format!("{name} is a {role}; only a worker can be attached, so use `orchestrate tell`"));
    } else if task.began.is_none() {
        return Err(format!("{name} has not started, so it has no conversation yet"));
    } else if task.is_attached() || state.jobs.own(id).is_some_and(|job| state.jobs[job].is_manual()) {
        return Ok(format!("{name} is yours already."));
    }
    if task.phase.is_over() {
        tasks::renew(state, id)
    } else {
        tasks::void_jobs(state, id)
    }
    tasks::reopen_above(state, id);
    state.tasks.send_back(id, state.tasks[id].rejection.clone());
    state.tasks.edit_worker(id, |worker| worker.attached = true);
    schedule::start_attached(state, id);
    Ok(format!("{name} is held for you."))
}

fn grant(state: &mut State, name: String, definition: Option<Grant>) -> Response {
    let Some(grant) = definition.or_else(|| state.settings().grants.get(&name).cloned()) else {
        return Err(format!(
            "no grant `{name}` is defined; define it as [grants.{name}] in orchestrate.toml"
        ));
    };
    let words = format!("`{name}` is granted: {}", grant.meaning);
    state.config.edit().settings.grants.insert(name.clone(), grant);
    state.run.edit().grants.insert(name);
    announce(state, words)
}

fn revoke(state: &mut State, name: &str) -> Response {
    if !state.run.grants.contains(name) {
        return Err(format!("this run does not hold a grant `{name}`"));
    }
    state.run.edit().grants.remove(name);
    pause(state, |job| job.grants.iter().any(|held| held == name));
    announce(
        state,
        format!("`{name}` is revoked. Whatever was running with it is ended, and goes on without it."),
    )
}

/// Says the same to the person, the log and the root planner.
fn announce(state: &mut State, words: String) -> Response {
    state.note(Tone::Plain, ROOT, &words);
    notice(state, ROOT, &words, false);
    Ok(words)
}
