//! What a planner is told at a wake. Its size does not grow with the number of tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::facts::{Facts, Report, SHOWN};
use crate::agent::{Agent, Kind};
use crate::plan::Standing;
use crate::run::{Letter, Paper, Phase, ROOT, TaskId, question_id};
use crate::settings::Verifiers;
use crate::text;

/// The table shows this many unfinished tasks, and [`SHOWN`] finished ones.
const ROWS: usize = 60;

impl Facts<'_> {
    pub(super) fn scope(&self) -> Value {
        let Facts { state, job, id, .. } = *self;
        let (scope, plan, settings) = (&state.scopes[id], &state.plans[id], state.settings());
        let letters =
            state.unread(id, job.session().map_or(0, |session| session.letters)).collect::<Vec<_>>();
        let mut reports = self.news(&letters);
        let more_reports = reports.split_off(reports.len().min(SHOWN));
        let red =
            state.control.checks.iter().filter_map(|check| state.result(&scope.tip.tree, &check.command));
        let decisions =
            state.decisions.iter().rev().filter(|(_, ruling)| state.is_within(id, ruling.scope)).take(SHOWN);
        let decisions = decisions.map(|(number, ruling)| {
            format!("D-{number}: {}", text::one_line(&ruling.decision.decision, 300))
        });
        let questions = letters.iter().filter_map(|letter| match letter {
            Letter::Question(number) => Some((*number, &state.questions[*number])),
            _ => None,
        });
        let questions = questions.filter(|(_, question)| question.answer.is_none()).map(|(number, question)| {
            json!({ "id": question_id(number), "task": state.name(question.task), "text": question.text })
        });
        let mut counts = BTreeMap::new();
        state.planned(id).for_each(|task| *counts.entry(state.status(task)).or_insert(0) += 1);
        json!({
            "isRoot": id == ROOT,
            "revisions": scope.revisions,
            "verifiesAll": settings.verifiers == Verifiers::Always,
            "allowsSubplanners": state.allows_subplanners(id),
            "fullAuthority": settings.full_authority && id == ROOT,
            "jobs": settings.jobs(),
            "left": self.left(),
            "offer": settings.agents.all().into_iter().map(offer).collect::<Vec<_>>(),
            "redChecks": self.reports(red.filter(|result| !result.passed).map(|result| result.output)),
            "summary": plan.summary.clone().unwrap_or_default(),
            "criteria": plan.acceptance_criteria,
            "rows": self.rows(),
            "counts": counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>(),
            "plan": Report { label: String::new(), path: self.folder.plan(state, id), name: "plan.json".into() },
            "decisions": decisions.collect::<Vec<_>>(),
            "reasons": self.reasons(&letters),
            "faults": scope.faults.iter().take(100).collect::<Vec<_>>(),
            "questions": questions.collect::<Vec<_>>(),
            "reports": reports,
            "moreReports": more_reports,
        })
    }

    fn left(&self) -> Vec<String> {
        let (state, limits) = (self.state, &self.state.settings().limits);
        let sessions = text::count(limits.max_sessions.saturating_sub(state.sessions_used()), "session");
        let money = state.budget_left(self.id).map(|usd| format!("{usd:.2} USD"));
        let time = limits
            .until
            .map(|until| format!("{} until the deadline", text::span(until.duration_since(self.job.issued))));
        [sessions].into_iter().chain(money).chain(time).collect()
    }

    /// Unfinished tasks first, those that need a decision before the rest; then the last to finish.
    fn rows(&self) -> Vec<Value> {
        let state = self.state;
        let (mut settled, mut open): (Vec<_>, Vec<_>) =
            state.planned(self.id).partition(|&id| state.tasks[id].phase.is_settled());
        open.sort_by_key(|&id| (!state.tasks[id].phase.is_over(), state.tasks[id].phase == Phase::Pending));
        settled.sort_by_key(|&id| std::cmp::Reverse(state.tasks[id].ended));
        let shown =
            open.into_iter().take(ROWS).chain(settled.into_iter().take(SHOWN)).collect::<BTreeSet<_>>();
        let row = |id: TaskId| {
            let spec = &state.specs[id];
            json!({ "name": spec.name, "type": spec.kind, "state": self.standing(id), "goal": text::one_line(&spec.scoped_goal, 120) })
        };
        shown.into_iter().map(row).collect()
    }

    fn standing(&self, id: TaskId) -> String {
        let (state, status) = (self.state, self.state.status(id));
        let unmet = state.unmet(id).map(|need| &state.specs[need].name).collect::<Vec<_>>();
        let more = match state.tasks[id].phase {
            _ if state.standing(id) == Standing::Stranded => "its finished part can be accepted".into(),
            _ if state.lacks_approval(id) => "needs a person's approval".into(),
            Phase::Pending if !unmet.is_empty() => format!("waits for {}", text::list(&unmet, 4)),
            _ if state.is_asking(id) => "has an open question".into(),
            _ => {
                return state
                    .verdict(id)
                    .map_or(status.to_string(), |verdict| format!("{status}, {verdict}"));
            }
        };
        format!("{status}, {more}")
    }

    fn reasons(&self, letters: &[&Letter]) -> Vec<String> {
        let state = self.state;
        let mut landed = Vec::new();
        let mut reasons = Vec::new();
        for letter in letters {
            match letter {
                Letter::Task(id) => match &state.tasks[*id].setback {
                    Some(setback) if state.tasks[*id].phase.is_over() => {
                        let reason = text::one_line(setback.unquoted(), 600);
                        reasons.push(format!("{} is {}: {reason}", state.specs[*id].name, state.status(*id)));
                    }
                    _ if state.tasks[*id].phase == Phase::Landed => landed.push(&state.specs[*id].name),
                    _ => {}
                },
                Letter::Question(number) => reasons.push(format!("{} has been asked.", question_id(*number))),
                Letter::Answer(number) => {
                    reasons.push(format!("Your {} is answered, above.", question_id(*number)))
                }
                Letter::Message(_) => {
                    reasons.push("The person has written to you: the last message above.".into())
                }
                Letter::Notice(notice) => reasons.push(format!("The engine says: {}", notice.unquoted())),
            }
        }
        reasons.dedup();
        let more = reasons.split_off(reasons.len().min(2 * SHOWN)).len();
        reasons.extend((more > 0).then(|| format!("And {more} more like these.")));
        reasons.extend((!landed.is_empty()).then(|| format!("Landed: {}.", text::list(&landed, SHOWN))));
        let can_go_on = |id: TaskId| match state.tasks[id].phase {
            Phase::Pending => state.unmet(id).next().is_none() && state.target(id).is_none(),
            phase => !phase.is_over(),
        };
        if state.scopes[self.id].revisions == 0 {
            reasons.push("There is no plan yet. Look at the repository, and write the first.".into());
        } else if !state.planned(self.id).any(can_go_on) {
            reasons.push("Nothing is left to run. Publish more work, or close.".into());
        }
        reasons
    }

    /// The reports that the planner has not seen, those about trouble first.
    fn news(&self, letters: &[&Letter]) -> Vec<Report> {
        let state = self.state;
        let (mut trouble, mut good) = (Vec::new(), Vec::new());
        trouble.extend(state.tasks[self.id].setback.iter().flat_map(|setback| setback.evidence.clone()));
        for letter in letters {
            match letter {
                Letter::Task(id) => {
                    let task = &state.tasks[*id];
                    let needs_thought = task.phase != Phase::Landed || state.specs[*id].read_only;
                    let evidence = task.setback.iter().flat_map(|setback| setback.evidence.clone());
                    // The planner asked for these reports. Of the engine's own verifiers, the verdict is enough.
                    let planned = state
                        .verifiers(*id)
                        .map(|id| &state.tasks[id])
                        .filter(|task| task.implicit.is_none());
                    let verdicts = planned.filter_map(|verifier| verifier.handoff);
                    if needs_thought { &mut trouble } else { &mut good }
                        .extend(task.handoff.into_iter().chain(evidence).chain(verdicts));
                }
                Letter::Question(number) => {
                    trouble.extend(state.tasks[state.questions[*number].task].handoff)
                }
                Letter::Notice(notice) => trouble.extend(notice.evidence.clone()),
                Letter::Answer(_) | Letter::Message(_) => {}
            }
        }
        let mut seen = BTreeSet::<Paper>::new();
        let mut reports = self.reports(trouble.into_iter().chain(good).filter(|&paper| seen.insert(paper)));
        reports.splice(0..0, self.refused_plan());
        reports
    }

    /// A planner that starts afresh after a refusal has not seen its own last answer.
    fn refused_plan(&self) -> Option<Report> {
        let is_fresh =
            self.job.session()?.continues.is_none() && !self.state.scopes[self.id].faults.is_empty();
        let mut earlier =
            self.state.jobs.values().rev().filter(|job| job.task == self.id && job.session().is_some());
        let last =
            earlier.find(|job| job.end.as_ref().is_some_and(|end| end.finished)).filter(|_| is_fresh)?;
        let path = Some(self.folder.job(last).plan()).filter(|path| path.exists())?;
        Some(Report { label: "your last plan.json".into(), path, name: "refused-plan.json".into() })
    }
}

fn offer(agent: &Agent) -> String {
    let model = agent.model.as_ref().map(|model| format!(", model `{model}`")).unwrap_or_default();
    let args = if agent.args.is_empty() { String::new() } else { format!(", args {}", json!(agent.args)) };
    let aside = if agent.kind == Kind::Manual { " (a person)" } else { "" };
    format!("agent `{}`{aside}{model}{args}", agent.kind)
}
