//! What a planner is told at a wake. Its size does not grow with the number of tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::facts::{Facts, QuotedFile, SHOWN};
use crate::agent::{Agent, Kind};
use crate::plan::Standing;
use crate::run::{JobOutput, Notification, Phase, ROOT, TaskId};
use crate::settings::Verifiers;
use crate::text;

/// The table shows this many unfinished tasks, and [`SHOWN`] finished ones.
const ROWS: usize = 60;

impl Facts<'_> {
    pub(super) fn scope(&self) -> Value {
        let Facts { state, job, id, .. } = *self;
        let (tip, plan, settings) = (&state.queue[id].tip, &state.plans[id].fields, state.settings());
        let notifications = state
            .inbox
            .unread(id, job.session().map_or(0, |session| session.notifications))
            .collect::<Vec<_>>();
        let mut reports = self.news(&notifications);
        let more_reports = reports.split_off(reports.len().min(SHOWN));
        let red = state.checks.iter().filter_map(|check| state.checks.result(&tip.tree, &check.command));
        let decisions = state
            .plans
            .decisions()
            .iter()
            .rev()
            .filter(|(_, record)| state.tree.is_within(id, record.scope))
            .take(SHOWN);
        let decisions = decisions.map(|(number, record)| {
            format!("D-{number}: {}", text::one_line(&record.decision.decision, 300))
        });
        let questions = notifications.iter().filter_map(|notification| match notification {
            Notification::Question(number) => Some((*number, &state.questions[*number])),
            _ => None,
        });
        let questions = questions.filter(|(_, question)| question.answer.is_none()).map(|(number, question)| {
            json!({ "id": number.to_string(), "task": state.tree.name(question.task), "text": question.text })
        });
        let mut counts = BTreeMap::new();
        state.tree.planned(id).for_each(|task| *counts.entry(state.status(task)).or_insert(0) += 1);
        json!({
            "isRoot": id == ROOT,
            "takesOver": id == ROOT && settings.solo && state.plans[id].revisions == 1,
            "hasPlan": state.plans[id].phases > 0,
            "verifiesAll": settings.verifiers == Verifiers::Always,
            "allowsSubplanners": state.workflow().shape(state.tree.depth(id)).no_subplanners.is_none(),
            "fullAuthority": settings.full_authority && id == ROOT,
            "knownFailures": settings.known_failures && id == ROOT,
            "jobs": state.workflow().sessions_at_once(),
            "left": self.left(),
            "offer": settings.agents.all().into_iter().map(offer).collect::<Vec<_>>(),
            "redChecks": self.reports(red.filter(|result| !result.passed).map(|result| result.output)),
            "summary": plan.summary.clone().unwrap_or_default(),
            "criteria": plan.acceptance_criteria,
            "rows": self.rows(),
            "counts": counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>(),
            "plan": QuotedFile { label: String::new(), path: self.folder.plan(state, id), name: "plan.json".into() },
            "decisions": decisions.collect::<Vec<_>>(),
            "reasons": self.reasons(&notifications),
            "faults": self.faults().iter().take(100).collect::<Vec<_>>(),
            "questions": questions.collect::<Vec<_>>(),
            "reports": reports,
            "moreReports": more_reports,
        })
    }

    fn faults(&self) -> &[String] {
        self.state.tasks[self.id].scope().map_or(&[], |scope| &scope.faults)
    }

    fn left(&self) -> Vec<String> {
        let (state, limits) = (self.state, &self.state.settings().limits);
        let sessions = text::count(limits.max_sessions.saturating_sub(state.jobs.sessions_used()), "session");
        let money = state.budget.left(self.id, &state.tree).map(|usd| format!("{usd:.2} USD"));
        let time = limits
            .until
            .map(|until| format!("{} until the deadline", text::span(until.duration_since(self.job.issued))));
        [sessions].into_iter().chain(money).chain(time).collect()
    }

    /// Unfinished tasks first, those that need a decision before the rest; then the last to finish.
    fn rows(&self) -> Vec<Value> {
        let state = self.state;
        let (mut settled, mut open): (Vec<_>, Vec<_>) =
            state.tree.planned(self.id).partition(|&id| state.tasks[id].phase.is_settled());
        open.sort_by_key(|&id| (!state.tasks[id].phase.is_over(), state.tasks[id].phase == Phase::Pending));
        settled.sort_by_key(|&id| std::cmp::Reverse(state.tasks[id].ended));
        let shown =
            open.into_iter().take(ROWS).chain(settled.into_iter().take(SHOWN)).collect::<BTreeSet<_>>();
        let row = |id: TaskId| {
            let spec = state.tree.spec(id);
            json!({ "name": spec.name, "type": spec.kind, "state": self.standing(id), "goal": text::one_line(&spec.scoped_goal, 120) })
        };
        shown.into_iter().map(row).collect()
    }

    fn standing(&self, id: TaskId) -> String {
        let (state, status) = (self.state, self.state.status(id));
        let unmet = state.unmet(id).map(|need| &state.tree.spec(need).name).collect::<Vec<_>>();
        let more = match state.tasks[id].phase {
            _ if state.standing(id) == Standing::Stranded => "its finished part can be accepted".into(),
            _ if state.lacks_approval(id) => "needs a person's approval".into(),
            Phase::Pending | Phase::Waiting { .. } if !unmet.is_empty() => {
                format!("waits for {}", text::list(&unmet, 4))
            }
            _ if state.questions.is_asking(id) => "has an open question".into(),
            _ => {
                return state
                    .verdict(id)
                    .map_or(status.to_string(), |verdict| format!("{status}, {verdict}"));
            }
        };
        format!("{status}, {more}")
    }

    fn reasons(&self, notifications: &[&Notification]) -> Vec<String> {
        let state = self.state;
        let mut landed = Vec::new();
        let mut reasons = Vec::new();
        for notification in notifications {
            match notification {
                Notification::Task(id) => match &state.tasks[*id].rejection {
                    Some(rejection) if state.tasks[*id].phase.is_over() => {
                        let reason = text::one_line(rejection.unquoted(), 600);
                        reasons.push(format!(
                            "{} is {}: {reason}",
                            state.tree.spec(*id).name,
                            state.status(*id)
                        ));
                    }
                    _ if state.tasks[*id].phase.is_landed() => landed.push(&state.tree.spec(*id).name),
                    _ => {}
                },
                Notification::Question(number) => reasons.push(format!("{} has been asked.", number)),
                Notification::Answer(number) => reasons.push(format!("Your {} is answered, above.", number)),
                Notification::Message(_) => {
                    reasons.push("The person has written to you: the last message above.".into())
                }
                Notification::Notice(notice) => {
                    reasons.push(format!("The engine says: {}", notice.unquoted()))
                }
            }
        }
        reasons.dedup();
        let more = reasons.split_off(reasons.len().min(2 * SHOWN)).len();
        reasons.extend((more > 0).then(|| format!("And {more} more like these.")));
        reasons.extend((!landed.is_empty()).then(|| format!("Landed: {}.", text::list(&landed, SHOWN))));
        let can_go_on = |id: TaskId| match &state.tasks[id].phase {
            Phase::Pending | Phase::Waiting { .. } => {
                state.unmet(id).next().is_none() && state.tree.target(id).is_none()
            }
            phase => !phase.is_over(),
        };
        if state.plans[self.id].phases == 0 {
            reasons.push("There is no plan yet. Look at the repository, and write the first.".into());
        } else if !state.tree.planned(self.id).any(can_go_on) {
            reasons.push("Nothing is left to run. Publish more work, or close.".into());
        }
        reasons
    }

    /// The reports that the planner has not seen, those about trouble first.
    fn news(&self, notifications: &[&Notification]) -> Vec<QuotedFile> {
        let state = self.state;
        let (mut problems, mut good) = (Vec::new(), Vec::new());
        problems
            .extend(state.tasks[self.id].rejection.iter().flat_map(|rejection| rejection.evidence.clone()));
        for notification in notifications {
            match notification {
                Notification::Task(id) => {
                    let task = &state.tasks[*id];
                    let needs_thought = !task.phase.is_landed() || state.tree.spec(*id).read_only;
                    let evidence = task.rejection.iter().flat_map(|rejection| rejection.evidence.clone());
                    // The planner asked for these reports. Of the engine's own verifiers, the verdict is enough.
                    let planned = state.verifiers(*id).filter(|&id| state.tree[id].implicit.is_none());
                    let verdicts = planned.filter_map(|verifier| state.tasks[verifier].handoff);
                    if needs_thought { &mut problems } else { &mut good }
                        .extend(state.handoffs(*id).into_iter().chain(evidence).chain(verdicts));
                }
                Notification::Question(number) => {
                    problems.extend(state.tasks[state.questions[*number].task].handoff)
                }
                Notification::Notice(notice) => problems.extend(notice.evidence.clone()),
                Notification::Answer(_) | Notification::Message(_) => {}
            }
        }
        let mut seen = BTreeSet::<JobOutput>::new();
        let mut reports =
            self.reports(problems.into_iter().chain(good).filter(|&output| seen.insert(output)));
        reports.splice(0..0, self.refused_plan());
        reports
    }

    /// A planner that starts afresh after a refusal has not seen its own last answer.
    fn refused_plan(&self) -> Option<QuotedFile> {
        let is_fresh = self.job.session()?.continues.is_none() && !self.faults().is_empty();
        let mut earlier =
            self.state.jobs.values().rev().filter(|job| job.task == self.id && job.session().is_some());
        let last =
            earlier.find(|job| job.end.as_ref().is_some_and(|end| end.finished)).filter(|_| is_fresh)?;
        let path = Some(self.folder.job(last).plan()).filter(|path| path.exists())?;
        Some(QuotedFile { label: "your last plan.json".into(), path, name: "refused-plan.json".into() })
    }
}

fn offer(agent: &Agent) -> String {
    let model = agent.model.as_ref().map(|model| format!(", model `{model}`")).unwrap_or_default();
    let args = if agent.args.is_empty() { String::new() } else { format!(", args {}", json!(agent.args)) };
    let aside = if agent.kind == Kind::Manual { " (a person)" } else { "" };
    format!("agent `{}`{aside}{model}{args}", agent.kind)
}
