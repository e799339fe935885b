//! What a verifier is told about the work that it judges.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::facts::Facts;
use crate::run::{Paper, Phase, ROOT, Task};

/// How many changed tests or protected files are listed.
const LISTED: usize = 100;

impl Facts<'_> {
    pub(super) fn target(&self) -> Value {
        let Facts { state, job, id: verifier, .. } = *self;
        let id = state.target(verifier).unwrap_or(ROOT);
        let task = &state.tasks[id];
        let diff = match &task.commit {
            _ if id == ROOT => format!("git diff {} HEAD", state.charter.base.commit.short()),
            Some(commit) if task.phase == Phase::Landed => {
                format!("git show --first-parent {}", commit.short())
            }
            _ => format!("git diff {}...HEAD", state.scopes[task.parent].tip.commit.short()),
        };
        let commands = state.own_checks(id).into_iter().chain(state.checks()).collect::<BTreeSet<_>>();
        let passed =
            |command: &&String| state.result(&job.rev.tree, command).is_some_and(|result| result.passed);
        let (proven, unproven): (Vec<_>, Vec<_>) = commands.iter().partition(passed);
        let proven =
            proven.iter().map(|command| format!("`{command}` passed")).chain(task.measured.iter().cloned());
        let to_come = |command: &String| match state.result(&state.scopes[task.parent].tip.tree, command) {
            Some(result) if !result.passed => {
                format!("`{command}`, which was red before this work, and does not hold it back")
            }
            _ => format!("`{command}`"),
        };
        // The root has no inspection of its own: its changes are those of the tasks that landed in it.
        let landed = state.planned(ROOT).filter(|&id| state.tasks[id].phase == Phase::Landed);
        let parts = if id == ROOT { landed.collect() } else { vec![id] };
        let changed = |list: fn(&Task) -> &Vec<String>| {
            let all = parts.iter().flat_map(|&id| list(&state.tasks[id])).collect::<BTreeSet<_>>();
            all.into_iter().take(LISTED).collect::<Vec<_>>()
        };
        // Its own earlier findings say what to try again; Test's are what the Auditor judges.
        let earlier = state.verifiers(id).filter(|&other| other == verifier || state.in_rounds());
        let earlier = earlier
            .filter_map(|other| state.tasks[other].handoff)
            .filter(|paper| matches!(paper, Paper::Handoff(_)));
        let mut facts = self.task(id);
        let more = json!({
            "isResult": id == ROOT,
            "diff": diff,
            "proven": proven.collect::<Vec<_>>(),
            "unproven": unproven.into_iter().map(to_come).collect::<Vec<_>>(),
            "changedTests": changed(|task| &task.changed_tests),
            "changedProtected": changed(|task| &task.changed_protected),
            "reports": self.reports(task.handoff.into_iter().chain(earlier)),
        });
        for (name, value) in more.as_object().into_iter().flatten() {
            facts[name] = value.clone();
        }
        if id == ROOT {
            facts["acceptance"] = json!(state.plans[ROOT].acceptance_criteria);
        }
        facts
    }
}
