//! The facts that every role's prompt has.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::job::{JobDir, Role};
use crate::run::{Author, Duty, Job, JobId, Paper, Phase, ROOT, Setback, State, TaskId, question_id};
use crate::store::Folder;
use crate::text;

/// How many of a growing list a prompt shows.
pub(super) const SHOWN: usize = 20;

/// All that a prompt needs from the state.
pub struct Brief {
    pub(super) template: &'static str,
    pub(super) facts: Value,
    pub(super) dir: JobDir,
    /// Where the session finds the files of `dir.reports()`.
    pub(super) reports: PathBuf,
}

/// A file that another agent or a program wrote.
#[derive(Serialize, serde::Deserialize)]
pub(super) struct Report {
    pub label: String,
    pub path: PathBuf,
    /// The name of its whole copy.
    pub name: String,
}

pub(super) struct Facts<'a> {
    pub state: &'a State,
    pub folder: &'a Folder,
    pub job: &'a Job,
    pub id: TaskId,
}

impl Brief {
    pub fn gather(state: &State, folder: &Folder, job: JobId) -> Brief {
        let job = &state.jobs[job];
        let facts = Facts { state, folder, job, id: job.task };
        let (template, more) = match state.role(job.task) {
            Role::Worker => ("worker.md", None),
            Role::Verifier => ("verifier.md", Some(("target", facts.target()))),
            Role::Planner | Role::Subplanner => ("wake.md", Some(("scope", facts.scope()))),
        };
        let mut all = json!({ "run": facts.run(), "task": facts.task(job.task) });
        if let Some((name, more)) = more {
            all[name] = more;
        }
        Brief { template, facts: all, dir: folder.job(job), reports: state.charter.home.reports(&job.name) }
    }
}

impl Facts<'_> {
    fn run(&self) -> Value {
        let Facts { state, job, id, .. } = *self;
        let scope = &state.scopes[if state.role(id).plans() { id } else { state.tasks[id].parent }];
        let checks = state.control.checks.iter().map(|check| {
            let on_tip = state.result(&scope.tip.tree, &check.command);
            let words = match on_tip.map(|result| result.passed) {
                Some(true) => "green",
                Some(false) if check.expect_red => "red, as expected so far; it must be green at the end",
                Some(false) if scope.revisions == 0 && id == ROOT => {
                    "red on the base. If the goal is to mend that, list its exact command in `expectRed`; if you do not, the run stops"
                }
                Some(false) => "red",
                None => "not yet run on your tip",
            };
            let binding = on_tip.map_or(!check.expect_red || scope.green.contains(&check.command), |result| result.passed);
            json!({ "command": check.command, "state": words, "binding": binding })
        });
        let grants = job.grants.iter().filter_map(|name| {
            Some(json!({ "name": name, "meaning": state.settings().grants.get(name)?.meaning }))
        });
        json!({
            "goal": state.charter.goal,
            "rounds": state.in_rounds(),
            "persona": state.persona(id),
            "worktree": state.charter.home.worktree(job.slot),
            "outbox": state.charter.home.outbox(&job.name),
            "port": job.port,
            "manual": job.is_manual(),
            "merging": job.merge.is_some(),
            "checks": checks.collect::<Vec<_>>(),
            "grants": grants.collect::<Vec<_>>(),
        })
    }

    pub(super) fn task(&self, id: TaskId) -> Value {
        let state = self.state;
        let (task, spec) = (&state.tasks[id], &state.specs[id]);
        let lanes = state.lineage(id).map(|id| &state.specs[id]);
        let lanes = lanes.filter(|spec| !spec.paths_allowed.is_empty() || !spec.paths_forbidden.is_empty());
        let lanes =
            lanes.map(|spec| json!({ "allowed": spec.paths_allowed, "forbidden": spec.paths_forbidden }));
        let asked = state.questions.iter().filter(|(_, question)| question.task == id);
        let answers = asked.rev().take(SHOWN).filter_map(|(&number, question)| {
            let reply = question.answer.as_ref()?;
            let by = if reply.by == Author::Person { "person" } else { "planner" };
            Some(json!({ "id": question_id(number), "question": question.text, "answer": reply.text, "by": by }))
        });
        let upstream = state.needs(id).iter().filter_map(|&need| state.tasks[need].handoff);
        json!({
            "path": task.path,
            "planned": task.implicit.is_none(),
            "scopedGoal": spec.scoped_goal,
            "brief": spec.brief.clone().unwrap_or_default(),
            "summary": state.plans[task.parent].summary.clone().unwrap_or_default(),
            "acceptance": spec.acceptance,
            "verify": spec.verify,
            "checks": state.own_checks(id).into_iter().filter(|check| !state.checks().contains(check)).collect::<Vec<_>>(),
            "measurements": spec.measurements,
            "readOnly": spec.read_only,
            "lanes": lanes.collect::<Vec<_>>(),
            "shared": state.shared_paths(task.parent),
            "hasWork": task.work.is_some(),
            "interrupted": task.interrupted,
            "setback": task.setback.as_ref().map(|setback| self.setback(setback)),
            "messages": task.messages[task.messages.len().saturating_sub(SHOWN)..],
            "answers": answers.collect::<Vec<_>>(),
            "upstream": self.reports(upstream),
            "rounds": self.earlier_rounds(),
        })
    }

    fn setback(&self, setback: &Setback) -> Value {
        json!({ "reason": setback.unquoted().trim_end_matches('.'), "evidence": self.reports(setback.evidence.iter().copied()) })
    }

    /// In rounds, the summary from which a role starts afresh.
    fn earlier_rounds(&self) -> Vec<String> {
        let state = self.state;
        if !state.in_rounds() || self.job.session().is_some_and(|session| session.continues.is_some()) {
            return Vec::new();
        }
        let landed =
            state.planned(ROOT).filter(|&id| state.tasks[id].phase == Phase::Landed).collect::<Vec<_>>();
        let line = |&id: &TaskId| {
            format!("{}: {}", state.name(id), text::one_line(&state.specs[id].scoped_goal, 200))
        };
        landed[landed.len().saturating_sub(SHOWN)..].iter().map(line).collect()
    }

    pub(super) fn reports(&self, papers: impl IntoIterator<Item = Paper>) -> Vec<Report> {
        papers.into_iter().map(|paper| self.report(paper)).collect()
    }

    fn report(&self, paper: Paper) -> Report {
        let job = &self.state.jobs[paper.job()];
        let task = self.state.name(job.task);
        let (label, end) = match (paper, &job.duty) {
            (Paper::Check(_, index), Duty::Checks { commands, .. }) => {
                (format!("the output of `{}`", text::one_line(&commands[index], 200)), format!("{index}.log"))
            }
            (Paper::Setup(_), _) => ("the output of the set-up".into(), "setup.log".into()),
            (Paper::Failure(_), _) => (format!("how a session of {task} ended"), "failure.md".into()),
            _ => (format!("the handoff of {task}"), "md".into()),
        };
        Report { label, path: self.folder.paper(self.state, paper), name: format!("{}.{end}", job.name) }
    }
}
