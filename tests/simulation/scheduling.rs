//! How long random graphs take, against the least that any scheduler could take. Time here is simulated.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fastrand::Rng;
use orchestrate::handoff::{Status, Verdict};
use orchestrate::plan::TaskSpec;
use orchestrate::run::{JobId, RunStatus};
use orchestrate::settings::Verifiers;

use crate::world::{Actors, Performance, World, handoff, settings, worker};

const GRAPHS: u64 = 200;

/// 20 to 60 tasks of 5 to 30 minutes, each after up to two earlier ones, on 2 to 8 jobs. The scheduler is not told the times.
struct Graph {
    seconds: Vec<i64>,
    needs: Vec<Vec<usize>>,
    jobs: usize,
}

impl Actors for Graph {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        let seconds = self.seconds[world.state.jobs[job].task.0 as usize - 1];
        world.finished(job, seconds, false, handoff(Status::Success, Verdict::TypeCheckOnly))
    }
}

impl Graph {
    fn random(seed: u64) -> Graph {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(20..=60);
        let needs = (0..size).map(|task| {
            let count = rng.usize(0..=2);
            rng.choose_multiple(0..task, count)
        });
        Graph {
            needs: needs.collect(),
            seconds: (0..size).map(|_| rng.i64(300..=1800)).collect(),
            jobs: rng.usize(2..=8),
        }
    }

    /// The larger of the critical path, and the work over the jobs.
    fn lower_bound(&self) -> f64 {
        let mut ends = Vec::<i64>::new();
        for (needs, seconds) in self.needs.iter().zip(&self.seconds) {
            ends.push(needs.iter().map(|&need| ends[need]).max().unwrap_or(0) + seconds);
        }
        (ends.into_iter().max().unwrap() as f64)
            .max(self.seconds.iter().sum::<i64>() as f64 / self.jobs as f64)
    }

    fn ours(&mut self) -> i64 {
        let mut settings = settings();
        (settings.replan, settings.verifiers, settings.limits.jobs) = (false, Verifiers::Planned, self.jobs);
        let name = |task: &usize| format!("t{task}");
        let tasks = self.needs.iter().enumerate();
        let tasks = tasks.map(|(task, needs)| TaskSpec {
            depends_on: needs.iter().map(name).collect(),
            ..worker(name(&task))
        });
        let mut world = World::new(settings, &[], Some(tasks.collect()), true);
        world.finish(self);
        assert_eq!(world.state.run.status, RunStatus::Done);
        world.now.as_second()
    }

    fn first_come_first_served(&self) -> i64 {
        let mut unmet = self.needs.iter().map(Vec::len).collect::<Vec<_>>();
        let mut ready = (0..unmet.len()).filter(|&task| unmet[task] == 0).collect::<VecDeque<_>>();
        let (mut running, mut now) = (BinaryHeap::new(), 0);
        loop {
            while running.len() < self.jobs
                && let Some(task) = ready.pop_front()
            {
                running.push(Reverse((now + self.seconds[task], task)));
            }
            let Some(Reverse((end, done))) = running.pop() else { return now };
            now = end;
            for task in (0..unmet.len()).filter(|&task| self.needs[task].contains(&done)) {
                unmet[task] -= 1;
                ready.extend((unmet[task] == 0).then_some(task));
            }
        }
    }
}

/// The mean length over the lower bound: ours, and that of first come, first served.
pub fn mean_lengths() -> (f64, f64) {
    let lengths = (0..GRAPHS).map(Graph::random).map(|mut graph| {
        (
            graph.ours() as f64 / graph.lower_bound(),
            graph.first_come_first_served() as f64 / graph.lower_bound(),
        )
    });
    let (ours, plain) = lengths.fold((0.0, 0.0), |sums, lengths| (sums.0 + lengths.0, sums.1 + lengths.1));
    (ours / GRAPHS as f64, plain / GRAPHS as f64)
}

#[test]
fn runs_average_within_a_tenth_of_the_lower_bound() {
    let (ours, plain) = mean_lengths();
    assert!(
        ours <= 1.1 && ours < plain,
        "{ours:.3} of the lower bound; first come, first served takes {plain:.3}"
    );
}

#[test]
fn the_longest_chain_goes_first_wherever_the_plan_lists_it() {
    let needs = vec![vec![], vec![], vec![], vec![], vec![3], vec![4], vec![5], vec![]];
    let mut graph = Graph { seconds: vec![100; 8], needs, jobs: 2 };
    assert_eq!((graph.ours(), graph.first_come_first_served()), (400, 500));
}
