//! The merge queue, on random batches with random culprits. The world itself refuses a ref on an unchecked tree.

use std::collections::BTreeSet;

use fastrand::Rng;
use orchestrate::handoff::{Status, Verdict};
use orchestrate::plan::TaskSpec;
use orchestrate::run::{GitOp, GitResult, JobId, ROOT, Retry, RunStatus, TaskId};
use orchestrate::settings::Verifiers;

use crate::world::{Actors, Performance, World, handoff, settings, worker};

struct Batch {
    rng: Rng,
    culprits: BTreeSet<TaskId>,
    /// The most seconds between the first worker's end and the last one's.
    spread: i64,
    check_runs: usize,
}

impl Actors for Batch {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        let is_culprit = self.culprits.contains(&world.state.jobs[job].task);
        world.finished(
            job,
            self.rng.i64(0..=self.spread),
            is_culprit,
            handoff(Status::Success, Verdict::TypeCheckOnly),
        )
    }

    fn checks(&mut self, world: &mut World, job: JobId) -> Performance {
        self.check_runs += 1;
        world.honest_checks(job, 60)
    }
}

/// Returns the tasks that are in the result.
fn run(size: usize, batch: &mut Batch) -> BTreeSet<TaskId> {
    let mut settings = settings();
    (settings.replan, settings.verifiers, settings.limits.jobs) = (false, Verifiers::Planned, size);
    let tasks = (0..size).map(|number| TaskSpec { max_attempts: Some(1), ..worker(format!("t{number}")) });
    let mut world = World::new(settings, &["test"], Some(tasks.collect()), true);
    world.finish(batch);
    let landed =
        world.state.tree.planned(ROOT).filter(|&id| world.state.tasks[id].phase.is_landed()).collect();
    let in_result =
        world.history.files(world.result_branch.as_ref().unwrap()).keys().copied().collect::<BTreeSet<_>>();
    assert_eq!(in_result, landed);
    landed
}

#[test]
fn exactly_the_good_tasks_land() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (size, odds) = (rng.u32(1..=24), rng.f64().powi(2));
        let (culprits, good): (BTreeSet<_>, BTreeSet<_>) =
            (1..=size).map(TaskId).partition(|_| rng.f64() < odds);
        let mut batch = Batch { spread: rng.i64(0..200), rng, culprits, check_runs: 0 };
        assert_eq!(run(size as usize, &mut batch), good, "seed {seed}");
    }
}

#[test]
fn sixteen_tasks_that_finish_together_share_their_checks() {
    let check_runs = |culprits: &[u32]| {
        let mut batch = Batch {
            rng: Rng::with_seed(1),
            culprits: culprits.iter().copied().map(TaskId).collect(),
            spread: 0,
            check_runs: 0,
        };
        run(16, &mut batch);
        batch.check_runs
    };
    // The base, the batch and the result. A culprit adds four halvings, a control, its second run and the rest.
    assert!(check_runs(&[]) <= 3);
    let with_one_culprit = (1..=16).map(|culprit| check_runs(&[culprit])).collect::<Vec<_>>();
    assert!(with_one_culprit.iter().all(|&runs| runs <= 10), "{with_one_culprit:?}");
}

/// Every task rewrites one file. The first takes ten times as long as the others.
struct Racers;

impl Actors for Racers {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        let seconds =
            if world.state.tree.name(world.state.jobs[job].task).starts_with("slow") { 100 } else { 10 };
        world.finished(job, seconds, false, handoff(Status::Success, Verdict::UnitTestVerified))
    }

    fn git(&mut self, world: &mut World, op: &GitOp) -> Result<GitResult, String> {
        let slow = world.state.tree.find("slow").unwrap();
        Ok(world.honest_git(op, |task| task == slow))
    }
}

#[test]
fn a_task_that_resolves_a_conflict_is_not_starved_by_quicker_siblings() {
    let link = |number: usize| TaskSpec {
        depends_on: Vec::from_iter(number.checked_sub(1).map(|before| format!("t{before}"))),
        ..worker(format!("t{number}"))
    };
    let tasks = [worker("slow")].into_iter().chain((0..90).map(link)).collect();
    let mut settings = settings();
    settings.replan = false;
    let mut world = World::new(settings, &["test"], Some(tasks), true);

    world.finish(&mut Racers);

    assert_eq!(world.state.run.status, RunStatus::Done);
    assert_eq!(world.state.tasks[world.state.tree.find("slow").unwrap()].used(Retry::Conflict), 2);
}
