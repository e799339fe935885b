//! A run that could finish does, with no help. Its agents are honest and its money is just enough, while the machine
//! and the provider fail now and then. Nobody approves, answers, retries or pays.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use jiff::SignedDuration;
use orchestrate::agent::ProviderError;
use orchestrate::handoff::{Status, Verdict};
use orchestrate::job::{Ending, JobResult, Role};
use orchestrate::plan::{Plan, TaskSpec, TaskType};
use orchestrate::run::*;

use crate::chaos::Witness;
use crate::invariants;
use crate::world::{Actors, Left, Performance, World, handoff, settings, worker};

/// What each planner's two sessions and each verifier cost.
const FEE: f64 = 0.2;

struct Honest {
    rng: Rng,
    /// By task name, what its worker still has to spend, and the tasks that its planner plans.
    costs: BTreeMap<String, f64>,
    plans: BTreeMap<String, Vec<TaskSpec>>,
    /// What a session of the task has paid of its fee before it was cut off.
    paid: BTreeMap<TaskId, f64>,
    /// The seconds in which the registry is away, and whether that fails the set-up or the check.
    outage: (Range<i64>, bool),
}

#[test]
fn a_run_that_could_finish_does_with_no_help_and_blames_no_task() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    for seed in (0..400).filter(|&seed| only.is_none_or(|only| only == seed)) {
        let mut rng = Rng::with_seed(seed);
        let (start, mut settings) = (rng.i64(70..900), settings());
        let outage = (start..start + rng.i64(1..3_000), rng.bool());
        let mut actors =
            Honest { rng, costs: BTreeMap::new(), plans: BTreeMap::new(), paid: BTreeMap::new(), outage };
        let (tasks, need) = actors.tasks(2);
        // A session with less than a cent is not started.
        (settings.limits.budget, settings.limits.jobs) =
            (Some(need + 2.0 * FEE + 0.02), actors.rng.usize(1..6));
        settings.limits.max_sessions = 10_000;
        let mut witness = Witness(seed, World::new(settings, &["test"], Some(tasks), true));
        let world = &mut witness.1;
        world.step(&mut actors, Event::Started { patient: false });
        while !world.has_exited {
            world.go_on(&mut actors, SignedDuration::from_secs(60));
            if !world.has_exited && actors.rng.usize(..60) == 0 {
                world.kill(false);
                world.step(&mut actors, Event::Started { patient: false });
            }
        }
        invariants::may_exit(world);
        assert_eq!(world.state.run.status, RunStatus::Done);
        assert!(world.state.tasks.values().all(|task| task.used(Retry::Attempt) == 0), "a task was blamed");
    }
}

impl Honest {
    /// Some tasks, and what they and their verifiers cost together. A `budget` is just what its task needs.
    fn tasks(&mut self, depth: u32) -> (Vec<TaskSpec>, f64) {
        let (mut tasks, mut total) = (Vec::<TaskSpec>::new(), 0.0);
        for _ in 0..self.rng.usize(1..5) {
            let number = self.costs.len();
            let mut spec = worker(format!("t{number}"));
            let mut cost = self.rng.f64() * 3.0;
            self.costs.insert(spec.name.clone(), cost);
            if depth > 0 && self.rng.usize(..4) == 0 {
                let (below, need) = self.tasks(depth - 1);
                self.plans.insert(spec.name.clone(), below);
                (spec.kind, cost) = (TaskType::Subplanner, need + 2.0 * FEE);
            } else {
                spec.starting_ref = (self.rng.usize(..6) == 0).then(|| number.to_string());
            }
            spec.budget = self.rng.bool().then_some(cost + 0.02);
            spec.depends_on
                .extend(self.rng.choice(&tasks).filter(|_| self.rng.bool()).map(|it| it.name.clone()));
            total += cost + FEE;
            tasks.push(spec);
        }
        (tasks, total)
    }

    fn is_out(&self, world: &World) -> bool {
        self.outage.0.contains(&world.now.as_second())
    }
}

impl Actors for Honest {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        invariants::may_start(world, job);
        let (state, id) = (&world.state, world.state.jobs[job].task);
        let (name, most) =
            (state.tree.spec(id).name.clone(), state.jobs[job].session().unwrap().reservation.unwrap());
        let is_planning = state.tree.role(id) == Role::Subplanner && state.tree.planned(id).next().is_none();
        let cost = if state.tree.role(id) == Role::Worker { self.costs[&name] } else { FEE };
        let left = match is_planning {
            true => Left {
                revision: Some(
                    world.history.revision(Plan { tasks: self.plans[&name].clone(), ..Plan::default() }),
                ),
                ..Left::default()
            },
            false => handoff(Status::Success, Verdict::UnitTestVerified),
        };
        let mut performance = world.finished(job, self.rng.i64(1..200), false, left);
        let JobResult::Session(session) = &mut performance.result else { unreachable!() };
        let paid = self.paid.remove(&id).unwrap_or_default();
        (session.ending, session.usage.cost_usd) = match self.rng.usize(..25) {
            0 => (Ending::Lost, 0.0),
            1 => (Ending::Provider(ProviderError::Outage), 0.0),
            _ if cost - paid > most => (Ending::Provider(ProviderError::Reservation), most),
            _ => (Ending::Finished, cost - paid),
        };
        if session.ending != Ending::Finished {
            self.paid.insert(id, paid + session.usage.cost_usd);
            performance.left = Left::default();
        }
        performance
    }

    fn checks(&mut self, world: &mut World, job: JobId) -> Performance {
        let mut performance = world.honest_checks(job, self.rng.i64(1..60));
        match (&mut performance.result, self.outage.1) {
            _ if !self.is_out(world) => {}
            (JobResult::Checks(checks), true) if !checks.is_empty() => checks[0].passed = false,
            (result, _) => *result = JobResult::SetupFailed("the registry is away".into()),
        }
        performance
    }

    fn git(&mut self, world: &mut World, op: &GitOp) -> Result<GitResult, String> {
        if self.rng.usize(..30) == 0 {
            Err("git was killed".into())
        } else {
            Ok(world.honest_git(op, |_| false))
        }
    }
}
