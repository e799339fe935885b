//! The facts that every role's prompt has.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::gate::Leeway;
use crate::job::{JobDir, Role};
use crate::run::{Author, DefectReport, Job, JobId, JobKind, JobOutput, ROOT, Rejection, State, TaskId};
use crate::settings::Executor;
use crate::store::Folder;
use crate::text;

/// How many of a growing list a prompt shows.
pub(super) const SHOWN: usize = 20;

/// How many handoffs of the tasks below a scope a prompt names.
pub(super) const REPORTS: usize = 200;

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
pub(super) struct QuotedFile {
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
        let (template, more) = match state.tree.role(job.task) {
            Role::Worker => ("worker.md", None),
            Role::Verifier => ("verifier.md", Some(("target", facts.target()))),
            Role::Planner | Role::Subplanner => ("wake.md", Some(("scope", facts.scope()))),
        };
        let mut all = json!({ "run": facts.run(), "task": facts.task(job.task) });
        if let Some((name, more)) = more {
            all[name] = more;
        }
        Brief { template, facts: all, dir: folder.job(job), reports: state.config.home.reports(&job.name) }
    }
}

impl Facts<'_> {
    fn run(&self) -> Value {
        let Facts { state, job, id, .. } = *self;
        let scope = &state.queue[if state.tree.role(id).plans() { id } else { state.tree[id].parent }];
        let checks = state.checks.iter().map(|check| {
            let on_tip = state.checks.result(&scope.tip.tree, &check.command);
            let has_known = state.leeway(ROOT, &check.command) == Leeway::KnownFailures;
            let words = match on_tip.map(|result| result.passed) {
                Some(true) => "green",
                Some(false) if has_known => {
                    "red on the base, and the person accepts those tests as known failures. List it in `expectRed` only if the goal is to mend them all"
                }
                Some(false) if check.expect_red => "red, as expected so far; it must be green at the end",
                Some(false) if state.plans[ROOT].phases == 0 && id == ROOT => {
                    "red on the base. If the goal is to mend that, list its exact command in `expectRed`; if it is not, leave it out: the run then stops, and tells the person how to accept those failures"
                }
                Some(false) => "red",
                None => "not yet run on your tip",
            };
            let binding = on_tip.map_or(!check.expect_red || scope.green.contains(&check.command), |result| result.passed);
            json!({ "command": check.command, "state": words, "binding": binding, "hasKnownFailures": has_known })
        });
        let grants = job.grants.iter().filter_map(|name| {
            Some(json!({ "name": name, "meaning": state.settings().grants.get(name)?.meaning }))
        });
        json!({
            "goal": state.config.goal,
            "tickets": self.tickets(),
            "subjects": state.settings().commits.subjects.join("\n"),
            "rounds": state.workflow().has_rounds(),
            "persona": state.persona(id),
            "worktree": state.config.home.worktree(job.slot),
            "outbox": state.config.home.outbox(&job.name),
            "port": job.port,
            "services": Vec::from_iter(state.settings().workspace.services.keys()),
            "triesGates": state.settings().executor != Executor::Slurm,
            "role": state.tree.role(id),
            "manual": job.is_manual(),
            "merging": job.merge.is_some(),
            "checks": checks.collect::<Vec<_>>(),
            "grants": grants.collect::<Vec<_>>(),
            "defects": self.defects(),
        })
    }

    fn is_audit(&self) -> bool {
        let stands_in = self.state.tasks[self.id].verifier().is_some_and(|it| it.audits.is_some());
        stands_in || self.state.tree.target(self.id) == Some(ROOT)
    }

    /// The root planner and the audit get them all.
    fn tickets(&self) -> Vec<QuotedFile> {
        let id = self.state.tree.target(self.id).unwrap_or(self.id);
        let numbers = self.state.config.tickets.iter().map(|ticket| ticket.number);
        let quote = |number| QuotedFile {
            label: format!("ticket #{number}"),
            path: self.folder.ticket(number),
            name: format!("ticket-{number}.txt"),
        };
        numbers
            .filter(|number| id == ROOT || self.is_audit() || self.state.tickets(id).contains(number))
            .map(quote)
            .collect()
    }

    /// The defects that are open, a line each. The audit gets them all, and anyone else the first few.
    fn defects(&self) -> String {
        let state = self.state;
        let mut open = state.open_defects();
        // Those that were seen in the work at hand come first.
        let subject = |id: TaskId| state.tree.target(id).unwrap_or(id);
        open.sort_by_key(|(_, it)| subject(it.task) != subject(self.id));
        let line = |(number, it): (u32, &DefectReport)| {
            format!("{number} ({}, from {}): {}", it.severity(), state.tree.name(it.task), it.text)
        };
        open.into_iter()
            .take(if self.is_audit() { usize::MAX } else { SHOWN })
            .map(line)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(super) fn task(&self, id: TaskId) -> Value {
        let state = self.state;
        let (task, node, spec) = (&state.tasks[id], &state.tree[id], state.tree.spec(id));
        let lanes = state.tree.lineage(id).map(|id| state.tree.spec(id));
        let lanes = lanes.filter(|spec| !spec.paths_allowed.is_empty() || !spec.paths_forbidden.is_empty());
        let lanes =
            lanes.map(|spec| json!({ "allowed": spec.paths_allowed, "forbidden": spec.paths_forbidden }));
        let asked = state.questions.iter().filter(|(_, question)| question.task == id);
        let answers = asked.rev().enumerate().filter_map(|(age, (&number, question))| {
            // What a person has said binds for good.
            let reply = question.answer.as_ref().filter(|reply| age < SHOWN || reply.by == Author::Person)?;
            let by = if reply.by == Author::Person { "person" } else { "planner" };
            Some(json!({ "id": number.to_string(), "question": question.text, "answer": reply.text, "by": by }))
        });
        let upstream = state.tree.edges(id).needs.iter().flat_map(|&need| state.handoffs(need));
        json!({
            "path": node.path,
            "planned": node.implicit.is_none(),
            "scopedGoal": spec.scoped_goal,
            "brief": spec.brief.clone().unwrap_or_default(),
            "summary": state.plans[node.parent].fields.summary.clone().unwrap_or_default(),
            "planBriefs": self.plan_briefs(id),
            "acceptance": spec.acceptance,
            "verify": spec.verify,
            "checks": state.own_checks(id).into_iter().filter(|check| !state.checks.commands().contains(check)).collect::<Vec<_>>(),
            "measurements": spec.measurements,
            "readOnly": spec.read_only,
            "lanes": lanes.collect::<Vec<_>>(),
            "shared": state.plans.shared_paths(node.parent, &state.tree),
            "hasWork": state.work(id).is_some(),
            "isEarly": task.replay_from().is_some(),
            "interrupted": task.interrupted,
            "rejection": task.rejection.as_ref().map(|rejection| self.rejection(rejection)),
            "messages": state.inbox[id].messages,
            "answers": answers.collect::<Vec<_>>(),
            "upstream": self.reports(upstream.take(REPORTS)),
            "rounds": self.earlier_rounds(),
        })
    }

    /// The briefs of the plans above the task, the root's first. The whole result is judged with the root's.
    fn plan_briefs(&self, id: TaskId) -> Vec<&String> {
        let State { tree, plans, .. } = self.state;
        let briefs = tree.lineage(tree[id].parent).filter_map(|scope| plans[scope].fields.brief.as_ref());
        Vec::from_iter(briefs).into_iter().rev().collect()
    }

    fn rejection(&self, rejection: &Rejection) -> Value {
        json!({ "reason": rejection.unquoted().trim_end_matches('.'), "evidence": self.reports(rejection.evidence.iter().copied()) })
    }

    /// In rounds, the summary from which a role starts afresh.
    fn earlier_rounds(&self) -> Vec<String> {
        let state = self.state;
        if !state.workflow().has_rounds()
            || self.job.session().is_some_and(|session| session.continues.is_some())
        {
            return Vec::new();
        }
        let landed =
            state.tree.planned(ROOT).filter(|&id| state.tasks[id].phase.is_landed()).collect::<Vec<_>>();
        let line = |&id: &TaskId| {
            format!("{}: {}", state.tree.name(id), text::one_line(&state.tree.spec(id).scoped_goal, 200))
        };
        landed[landed.len().saturating_sub(SHOWN)..].iter().map(line).collect()
    }

    pub(super) fn reports(&self, outputs: impl IntoIterator<Item = JobOutput>) -> Vec<QuotedFile> {
        outputs.into_iter().map(|output| self.report(output)).collect()
    }

    fn report(&self, output: JobOutput) -> QuotedFile {
        let job = &self.state.jobs[output.job()];
        let task = self.state.tree.name(job.task);
        let (label, end) = match (output, &job.kind) {
            (JobOutput::Check(_, index), JobKind::Checks { commands, .. }) => {
                (format!("the output of `{}`", text::one_line(&commands[index], 200)), format!("{index}.log"))
            }
            (JobOutput::Setup(_), _) => ("the output of the set-up".into(), "setup.log".into()),
            (JobOutput::Failure(_), _) => (format!("how a session of {task} ended"), "failure.md".into()),
            _ => (format!("the handoff of {task}"), "md".into()),
        };
        QuotedFile {
            label,
            path: self.folder.output(self.state, output),
            name: format!("{}.{end}", job.name),
        }
    }
}
