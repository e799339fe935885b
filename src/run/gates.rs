//! The cheap gates: a valid handoff, the lane, protected paths, and the task's own checks and measurements.

use super::{Errand, JobId, Paper, Phase, Purpose, ROOT, Reading, Setback, State, TaskId, Tone, Wait};
use crate::gate::Inspection;
use crate::git::{Oid, Rev};
use crate::handoff::Status;
use crate::job::Role;
use crate::plan::{self, Lane};
use crate::text;

/// How many paths a refusal names.
const NAMED: usize = 20;

const NOTHING_CHANGED: &str = "the handoff says `success`, but nothing was changed. See that the work is done; or, if \
                               none is needed, give the reason under `## No change`";

impl State {
    /// A worker has finished with a handoff.
    pub(super) fn handed_off(&mut self, job: JobId, handoff: Reading) {
        let id = self.jobs[job].task;
        match handoff.status {
            Ok(Status::Success) => {
                self.note(Tone::Plain, id, format!("handed off: {}", handoff.gist));
                self.tasks[id].no_change = handoff.no_change;
                self.enter_gates(id);
            }
            Ok(status) => {
                self.fired(id);
                self.give_up(
                    id,
                    Phase::Blocked,
                    Setback::new(format!("it handed off `{status}`")).quoting(&handoff.gist),
                );
            }
            Err(fault) => {
                let reason = format!("the handoff is not valid: {fault}");
                self.refuse(id, Setback::new(&reason));
                self.misfired(job, &reason);
            }
        }
    }

    /// Sends a worker's snapshot or a closed scope's tip on its way to landing.
    pub(super) fn enter_gates(&mut self, id: TaskId) {
        if let Some(scope) = self.scopes.get(&id) {
            self.tasks[id].work = Some(scope.tip.clone());
        }
        (self.tasks[id].setback, self.tasks[id].measured) = (None, Vec::new());
        if self.specs[id].read_only {
            self.fired(id);
            self.land(id, self.scopes[self.tasks[id].parent].tip.commit.clone());
        } else if id == ROOT {
            self.begin_checking(ROOT);
        } else if self.scopes.get(&id).is_some_and(|scope| scope.accepted) {
            self.set_phase(id, Phase::Queued);
        } else {
            self.set_phase(id, Phase::Inspecting);
        }
    }

    pub(super) fn work(&self, id: TaskId) -> Rev {
        self.tasks[id].work.clone().expect("a task has work before it enters the gates")
    }

    pub(super) fn inspect(&mut self, id: TaskId) {
        let task = &self.tasks[id];
        let against =
            [self.scopes[task.parent].tip.commit.clone()].into_iter().chain(task.carries.clone()).collect();
        self.send(Errand::Inspect { task: id, against, commit: self.work(id).commit });
    }

    pub(super) fn inspected(
        &mut self,
        id: TaskId,
        commit: &Oid,
        inspection: Inspection,
        markers: Vec<String>,
    ) {
        if self.tasks[id].phase != Phase::Inspecting || self.work(id).commit != *commit {
            return;
        }
        let task = &self.tasks[id];
        if inspection.changes.is_empty()
            && !task.no_change
            && task.carries.is_none()
            && !self.has_landed_work(id)
        {
            let session = task.handoff.map(Paper::job);
            self.refuse(id, Setback::new(NOTHING_CHANGED));
            return session.into_iter().for_each(|job| self.misfired(job, "it changed nothing"));
        }
        self.fired(id);
        let mut faults = self.trespasses(id, &inspection);
        if !markers.is_empty() {
            faults.push(format!("conflict markers are left in {}", text::list(&markers, NAMED)));
        }
        let task = &mut self.tasks[id];
        (task.changed_tests, task.changed_protected) = (inspection.tests, inspection.protected);
        task.conflicted = markers.into_iter().collect();
        if faults.is_empty() {
            self.begin_checking(id)
        } else {
            self.refuse(id, Setback::new(faults.join("; ")))
        }
    }

    /// The changes that the task's own lane, or that of a planner above it, does not allow.
    fn trespasses(&self, id: TaskId, inspection: &Inspection) -> Vec<String> {
        let bounds = self.lineage(id).filter(|&id| id != ROOT).collect::<Vec<_>>();
        let mut faults = Vec::new();
        for &bound in &bounds {
            let lane = Lane::new(&self.specs[bound], &self.shared_paths(self.tasks[bound].parent));
            let outside = lane.strays(&inspection.changes);
            if !outside.is_empty() {
                let whose = if bound == id {
                    "the task's lane".into()
                } else {
                    format!("the lane of {}", self.name(bound))
                };
                faults.push(format!(
                    "these paths are outside {whose}, so undo their changes: {}",
                    text::list(&outside, NAMED)
                ));
            }
        }
        let unnamed =
            |path: &&String| bounds.iter().any(|&bound| !plan::names_exactly(&self.specs[bound], path));
        let protected = inspection.protected.iter().filter(unnamed).collect::<Vec<_>>();
        if !protected.is_empty() {
            faults.push(format!(
                "these paths are protected, so undo their changes: {}",
                text::list(&protected, NAMED)
            ));
        }
        faults
    }

    /// The commands that must pass on the task's own commit, its verifiers' too. The root's are the run's checks.
    pub fn own_checks(&self, id: TaskId) -> Vec<String> {
        let mut checks = if id == ROOT { self.checks() } else { Vec::new() };
        let listed = [id].into_iter().chain(self.verifiers(id)).flat_map(|id| &self.specs[id].checks);
        for check in listed.chain(self.plans.get(&id).into_iter().flat_map(|plan| &plan.checks)) {
            if !checks.contains(check) {
                checks.push(check.clone());
            }
        }
        checks
    }

    /// The commands whose scripts are protected: every check and measurement of the run, whichever task it judges.
    pub fn guarded_checks(&self) -> Vec<String> {
        self.checks().into_iter().chain(self.index.commands.iter().cloned()).collect()
    }

    /// A planner whose scope has landed work has changed something, even if the parent has come by the same.
    fn has_landed_work(&self, id: TaskId) -> bool {
        let is_work = |child: TaskId| self.role(child) != Role::Verifier && !self.specs[child].read_only;
        self.planned(id).any(|child| self.tasks[child].phase == Phase::Landed && is_work(child))
    }

    fn begin_checking(&mut self, id: TaskId) {
        // The work may be the same as when it was last refused, while something outside git has been mended.
        self.doubt(&self.work(id).tree, &self.own_checks(id));
        self.set_phase(id, Phase::Checking);
    }

    pub(super) fn check(&mut self, id: TaskId) {
        if let Some(wait) = self.clash(id) {
            if matches!(wait, Wait::Resource(..)) {
                self.release_all_but_lane(id);
            }
            self.agenda.starved.insert(id);
            return;
        }
        self.claim(id);
        let (work, checks) = (self.work(id), self.own_checks(id));
        if self.prove(id, Purpose::Task, &work, &checks, &checks) {
            match self.red(&work.tree, &checks, if id == ROOT { "the result" } else { "the task's commit" }) {
                Some(setback) => self.refuse(id, setback),
                None if self.specs[id].measurements.is_empty() => self.begin_verifying(id),
                None => self.set_phase(id, Phase::Measuring),
            }
        }
    }

    pub(super) fn measure(&mut self, id: TaskId) {
        let commands = self.specs[id].measurements.iter().map(|measurement| measurement.command.clone());
        self.run_checks(id, Purpose::Measure, &self.work(id), commands.collect());
    }

    pub(super) fn measured(
        &mut self,
        id: TaskId,
        findings: Vec<Result<String, String>>,
        evidence: Vec<Paper>,
    ) {
        let refusals = findings.iter().filter_map(|finding| finding.clone().err()).collect::<Vec<_>>();
        if refusals.is_empty() {
            self.tasks[id].measured = findings.into_iter().flatten().collect();
            self.begin_verifying(id);
        } else {
            self.refuse(id, Setback::new(refusals.join("; ")).showing(evidence));
        }
    }
}
