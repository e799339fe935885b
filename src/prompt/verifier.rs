//! What a verifier is told about the work that it judges.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::facts::{Facts, REPORTS};
use crate::git::Oid;
use crate::job::Pool;
use crate::run::{Evidence, Job, JobOutput, ROOT, State};
use crate::text;

/// How many changed tests or protected files are listed.
const LISTED: usize = 100;

/// For a job in a verifier's slot, a commit whose merge base with the job's own is the code before the change.
pub fn before(state: &State, job: &Job) -> Option<Oid> {
    if job.session().is_none() {
        // It only warms the slot.
        return (job.slot.pool == Pool::Verify).then(|| job.rev.commit.clone());
    }
    let id = state.tree.target(job.task).filter(|&id| !state.tree.spec(id).read_only)?;
    let (task, base) = (&state.tasks[id], &state.config.base.commit);
    let from = task.worker().map(|worker| &worker.from).or(task.scope().map(|scope| &scope.from));
    Some(match id {
        ROOT => base.clone(),
        _ if task.phase.is_landed() => from.and_then(Option::as_ref).unwrap_or(base).clone(),
        _ => state.tip_above(id).commit.clone(),
    })
}

impl Facts<'_> {
    pub(super) fn target(&self) -> Value {
        let Facts { state, job, id: verifier, .. } = *self;
        let id = state.tree.target(verifier).unwrap_or(ROOT);
        let task = &state.tasks[id];
        let diff = match task.phase.commit() {
            _ if id == ROOT => format!("git diff {} HEAD", state.config.base.commit.short()),
            Some(commit) if task.phase.is_landed() => {
                format!("git show --first-parent {}", commit.short())
            }
            _ => format!("git diff {}...HEAD", state.tip_above(id).commit.short()),
        };
        let commands =
            state.own_checks(id).into_iter().chain(state.checks.commands()).collect::<BTreeSet<_>>();
        let passed = |command: &&String| {
            state.checks.result(&job.rev.tree, command).is_some_and(|result| result.passed)
        };
        let (proven, unproven): (Vec<_>, Vec<_>) = commands.iter().partition(passed);
        let proven = proven
            .iter()
            .map(|command| format!("`{command}` passed"))
            .chain(task.evidence().into_iter().flat_map(|it| it.measured.clone()));
        let to_come = |command: &String| match state.checks.result(&state.tip_above(id).tree, command) {
            Some(result) if !result.passed => {
                format!("`{command}`, which was red before this work, and may get no worse")
            }
            _ => format!("`{command}`"),
        };
        // The root has no inspection of its own: its changes are those of the tasks that landed in it.
        let landed = state.tree.planned(ROOT).filter(|&id| state.tasks[id].phase.is_landed());
        let parts = if id == ROOT { landed.collect() } else { vec![id] };
        let changed = |list: fn(&Evidence) -> &Vec<String>| {
            let all = parts
                .iter()
                .filter_map(|&id| state.tasks[id].evidence())
                .flat_map(list)
                .collect::<BTreeSet<_>>();
            all.into_iter().take(LISTED).collect::<Vec<_>>()
        };
        // Its own earlier findings say what to try again; Test's are what the Auditor judges.
        let earlier = state.verifiers(id).filter(|&other| other == verifier || state.workflow().has_rounds());
        let earlier = earlier
            .filter_map(|other| state.tasks[other].handoff)
            .filter(|output| matches!(output, JobOutput::Handoff(_)));
        let left_out = parts.iter().filter_map(|&id| state.tasks[id].worker());
        let base_copy = before(state, job).map(|_| {
            let home = &state.config.home;
            json!({ "path": home.worktree(job.slot.base_copy()), "program": text::shell_path(home.in_base(&job.name)) })
        });
        let own = state.tasks[verifier].verifier().cloned().unwrap_or_default();
        let verified = state
            .tree
            .planned(id)
            .filter(|&it| state.tasks[it].phase.is_landed() && state.tree.target(it).is_none());
        let verified = Vec::from_iter(verified.filter(|&it| state.verdict(it).is_some()));
        // The audit reads the verifiers' words, and has no need of the workers' too.
        let claims = if id == ROOT { Vec::from_iter(task.handoff) } else { state.handoffs(id) };
        let mut facts = self.task(id);
        let more = json!({
            "isResult": id == ROOT,
            "diff": diff,
            "baseCopy": base_copy,
            "proven": proven.collect::<Vec<_>>(),
            "unproven": unproven.into_iter().map(to_come).collect::<Vec<_>>(),
            "changedTests": changed(|it| &it.changed_tests),
            "removedTests": state.removals(id).iter().map(|(_, it)| text::one_line(&it.to_string(), 600)).collect::<Vec<_>>().join("\n"),
            "changedProtected": changed(|it| &it.changed_protected),
            "leftOut": left_out.flat_map(|worker| &worker.left_out).take(LISTED).collect::<Vec<_>>(),
            "reports": self.reports(claims.into_iter().take(REPORTS).chain(earlier)),
            "audits": own.audits.is_some().then(|| self.task(ROOT)),
            "isShared": state.verifiers(id).count() > 1 && state.tree[verifier].implicit.is_none(),
            "earlier": own.earlier.as_ref().filter(|&it| *it != job.rev.commit).map(Oid::short),
            "verified": verified.iter().take(LISTED).map(|&it| text::one_line(&format!("{}: {}", state.tree.name(it), state.tree.spec(it).scoped_goal), 200)).collect::<Vec<_>>(),
            "verdicts": self.reports(verified.iter().flat_map(|&it| state.verifiers(it)).filter_map(|it| state.tasks[it].handoff).take(REPORTS)),
        });
        for (name, value) in more.as_object().into_iter().flatten() {
            facts[name] = value.clone();
        }
        if id == ROOT || own.audits.is_some() {
            facts["acceptance"] = json!(
                [&state.plans[ROOT].fields.acceptance_criteria[..], &state.tree.spec(id).acceptance].concat()
            );
        }
        facts
    }
}
