//! Checks: running each once for a tree, and once more before anyone is blamed for a red one.

use std::collections::BTreeSet;

use super::{
    Cancel, Cause, CheckResult, Duty, Job, JobId, Paper, Papers, Purpose, Setback, State, TaskId, Tone,
};
use crate::git::{Oid, Rev};
use crate::job::{CheckOutcome, Pool};
use crate::text;

/// A check that has failed this often on a tree is not flaky.
const CONFIRMED: u32 = 2;

impl State {
    pub fn result(&self, tree: &Oid, command: &str) -> Option<&CheckResult> {
        self.results.get(&(tree.clone(), command.to_owned()))
    }

    /// Whether every command has a result on `rev`, with the red ones among `decisive` confirmed. If not, sees to it.
    pub(super) fn prove(
        &mut self,
        id: TaskId,
        purpose: Purpose,
        rev: &Rev,
        commands: &[String],
        decisive: &[String],
    ) -> bool {
        let is_open = |command: &&String| {
            self.result(&rev.tree, command)
                .is_none_or(|result| !result.passed && result.reds < CONFIRMED && decisive.contains(command))
        };
        let mut open = commands.iter().filter(is_open).cloned().collect::<Vec<_>>();
        let mut seen = BTreeSet::new();
        open.retain(|command| seen.insert(command.clone()));
        let is_proven = open.is_empty();
        if !is_proven {
            self.run_checks(id, purpose, rev, open);
        }
        is_proven
    }

    /// The refusal for those of `commands` that failed on the tree, if any did.
    pub(super) fn red(&self, tree: &Oid, commands: &[String], place: &str) -> Option<Setback> {
        let results = commands.iter().filter_map(|command| Some((command, self.result(tree, command)?)));
        let (lines, outputs): (Vec<_>, Vec<_>) = results
            .filter(|(_, result)| !result.passed)
            .map(|(command, result)| {
                (format!("the check `{command}` failed on {place} ({})", result.ending), result.output)
            })
            .unzip();
        (!lines.is_empty()).then(|| Setback::new(lines.join("; ")).showing(outputs))
    }

    /// Lets those of `commands` that are red on the tree run once more.
    pub(super) fn doubt(&mut self, tree: &Oid, commands: &[String]) {
        for command in commands {
            if self.result(tree, command).is_some_and(|result| !result.passed && result.reds >= CONFIRMED) {
                self.results[(tree.clone(), command.clone())].reds = CONFIRMED - 1;
            }
        }
    }

    /// Issues the job, unless its owner has one or must wait for a place.
    pub(super) fn run_checks(&mut self, id: TaskId, purpose: Purpose, rev: &Rev, commands: Vec<String>) {
        let for_scope = matches!(purpose, Purpose::Probe | Purpose::Scope);
        if self.control.halt.is_some()
            || if for_scope { self.scopes[id].job } else { self.tasks[id].job }.is_some()
        {
            return;
        }
        let limits = &self.settings().limits;
        let running = self.open_jobs().filter(|(_, job)| job.session().is_none()).count();
        if running >= limits.check_jobs.unwrap_or(limits.jobs) || self.control.low_disk.is_some() {
            self.agenda.starved.insert(id);
            return;
        }
        // A probe of the set-up alone may as well warm the slot that the first session will get.
        let slot = self.free_slot(if commands.is_empty() { Pool::Work } else { Pool::Check });
        if !commands.is_empty() {
            let place = if rev.tree == self.charter.base.tree { "the base" } else { rev.commit.short() };
            self.note(Tone::Plain, id, format!("checking {place}: {}", text::list(&commands, 3)));
        }
        let job = Some(self.issue(id, Duty::Checks { purpose, commands }, slot, rev.clone(), None));
        if for_scope { self.scopes[id].job = job } else { self.tasks[id].job = job }
    }

    /// `Err` holds the output of a set-up that failed.
    pub(super) fn checks_ended(
        &mut self,
        job: JobId,
        checks: Result<Vec<CheckOutcome>, String>,
        papers: Papers,
    ) {
        let Job { task: id, duty: Duty::Checks { purpose, commands }, rev, cancelled, .. } =
            self.jobs[job].clone()
        else {
            return;
        };
        match (purpose, checks) {
            (Purpose::Probe, Err(output)) => {
                let hint =
                    "Set `setup` in orchestrate.toml to a command that works in a fresh checkout, or to \"\"";
                self.halt(Cause::Refused, format!("the base cannot be set up. {hint}.\n{output}"));
            }
            (Purpose::Measure, _) if cancelled == Some(Cancel::Void) => {}
            (Purpose::Measure, Err(_)) => {
                self.refuse(
                    id,
                    Setback::new("the set-up failed on the task's commit").showing([Paper::Setup(job)]),
                );
            }
            (Purpose::Measure, Ok(checks)) => {
                let failed = checks.iter().enumerate().filter(|(_, check)| !check.passed);
                self.measured(
                    id,
                    papers.measured,
                    failed.map(|(index, _)| Paper::Check(job, index)).collect(),
                );
            }
            (_, checks) => {
                if purpose == Purpose::Probe {
                    self.control.probed = true;
                }
                for (index, command) in commands.into_iter().enumerate() {
                    let result = match checks.as_ref().ok().and_then(|checks| checks.get(index)) {
                        Some(check) => (check.passed, check.ending.clone(), Paper::Check(job, index)),
                        None => (false, "the set-up failed".into(), Paper::Setup(job)),
                    };
                    self.record(id, &rev, command, result);
                }
            }
        }
    }

    fn record(
        &mut self,
        id: TaskId,
        rev: &Rev,
        command: String,
        (passed, ending, output): (bool, String, Paper),
    ) {
        let before = self.result(&rev.tree, &command);
        let (was_green, reds) = before.map_or((false, 0), |before| (before.passed, before.reds));
        let reds = reds + u32::from(!passed);
        if (passed || was_green) && reds > 0 {
            self.note(
                Tone::Attention,
                id,
                format!("the check `{command}` is flaky: it failed and passed on {}", rev.commit.short()),
            );
        } else if !passed {
            self.note(Tone::Bad, id, format!("`{command}` is red on {} ({ending})", rev.commit.short()));
        }
        // Two jobs can check one tree at once. A ref may have moved on the strength of the first.
        if !was_green {
            self.results.insert((rev.tree.clone(), command), CheckResult { passed, reds, ending, output });
        }
    }
}
