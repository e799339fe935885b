//! A person drops and amends landed tasks at any moment. The run still finishes by itself, with just what they kept.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::SignedDuration;
use orchestrate::handoff::{Status, Verdict};
use orchestrate::job::Role;
use orchestrate::plan::{Plan, TaskSpec, TaskType};
use orchestrate::run::*;

use crate::chaos::Witness;
use crate::invariants;
use crate::world::{Actors, Left, Performance, World, handoff, settings, worker};

struct Willing {
    rng: Rng,
    /// Whether a worker may conflict, and those that have since the last rewind.
    has_conflicts: bool,
    clashed: BTreeSet<TaskId>,
}

impl Willing {
    fn tasks(&mut self, depth: usize) -> Vec<TaskSpec> {
        let mut tasks = Vec::<TaskSpec>::new();
        for number in 0..self.rng.usize(2..5) {
            let mut spec = worker(format!("t{number}"));
            spec.kind = if depth < 2 && self.rng.usize(..4) == 0 { TaskType::Subplanner } else { spec.kind };
            spec.depends_on
                .extend(self.rng.choice(&tasks).filter(|_| self.rng.bool()).map(|it| it.name.clone()));
            spec.paths_allowed.extend(self.rng.bool().then(|| "src".into()));
            spec.resources.extend((self.rng.usize(..8) == 0).then(|| "db".into()));
            tasks.push(spec);
        }
        tasks
    }

    /// Drops or amends a worker that has landed.
    fn rewind(&mut self, world: &mut World) -> Option<Rewind> {
        let state = &world.state;
        let is_landed =
            |&id: &TaskId| state.tasks[id].worker().is_some() && state.tasks[id].phase.is_landed();
        let target = self.rng.choice(Vec::from_iter(state.tree.ids().filter(is_landed)))?;
        let is_dropped = self.rng.bool()
            && state.tree.edges(target).dependants.is_empty()
            && state.tree.planned(state.tree[target].parent).any(|id| id != target && is_landed(&id));
        let (mut commits, mut scopes) = (Vec::new(), vec![ROOT]);
        while let Some(scope) = scopes.pop() {
            let mut tasks = Vec::from_iter(state.tree.planned(scope));
            tasks.sort_by_key(|&id| (!state.tasks[id].phase.is_landed(), state.tasks[id].moved));
            for id in tasks {
                let task = &state.tasks[id];
                let is_open = task.scope().is_some_and(|it| it.from.is_some())
                    && !matches!(task.phase, Phase::Waiting { .. });
                scopes.extend(is_open.then_some(id));
                if is_open || is_landed(&id) {
                    let rev = state.work(id).unwrap_or(&state.config.base).clone();
                    let (from, subject) = (state.config.base.commit.clone(), String::new());
                    commits.push(RewoundCommit {
                        scope,
                        task: Some(id),
                        rev,
                        from,
                        subject,
                        is_persons: false,
                    });
                }
            }
        }
        self.clashed.clear();
        Some(Rewind {
            moves: state.tasks.moves(),
            onto: state.config.base.clone(),
            base: None,
            commits,
            dropped: Vec::from_iter(is_dropped.then_some(target)),
            told: Vec::from_iter((!is_dropped).then(|| (target, "Change it".into()))),
            objections: Vec::new(),
            what: String::new(),
        })
    }
}

impl Actors for Willing {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        invariants::may_start(world, job);
        let (state, id) = (&world.state, world.state.jobs[job].task);
        let left = match state.tree.role(id) {
            Role::Subplanner if state.tree.planned(id).next().is_none() => {
                let plan = Plan { tasks: self.tasks(state.tree.depth(id)), ..Plan::default() };
                Left { defects: Vec::new(), revision: Some(world.history.revision(plan)), handoff: None }
            }
            _ => handoff(Status::Success, Verdict::UnitTestVerified),
        };
        world.finished(job, self.rng.i64(1..200), false, left)
    }

    fn git(&mut self, world: &mut World, op: &GitOp) -> Result<GitResult, String> {
        let workers = BTreeSet::from_iter(
            world.state.tree.ids().filter(|&id| world.state.tasks[id].worker().is_some()),
        );
        let may_clash = |id| {
            self.has_conflicts && workers.contains(&id) && self.rng.usize(..4) == 0 && self.clashed.insert(id)
        };
        Ok(world.honest_git(op, may_clash))
    }
}

#[test]
fn a_rewound_run_finishes_with_what_was_kept_and_a_clean_drop_costs_no_session() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    for seed in (0..60).filter(|&seed| only.is_none_or(|only| only == seed)) {
        let mut actors =
            Willing { rng: Rng::with_seed(seed), has_conflicts: seed % 2 == 1, clashed: BTreeSet::new() };
        let mut settings = settings();
        (settings.limits.max_sessions, settings.limits.jobs) = (10_000, actors.rng.usize(1..5));
        let mut witness = Witness(seed, World::new(settings, &["test"], Some(actors.tasks(0)), true));
        let (world, mut rewinds, mut free_since) = (&mut witness.1, 4, None);
        world.step(&mut actors, Event::Started { patient: false });
        while !world.has_exited || rewinds > 0 {
            let has_ended = world.has_exited;
            if rewinds > 0 && (has_ended || actors.rng.usize(..60) == 0) {
                let rewind = actors.rewind(world);
                let is_free = has_ended
                    && !actors.has_conflicts
                    && rewind.as_ref().is_some_and(|it| it.told.is_empty());
                (rewinds, free_since) = (rewinds - 1, is_free.then(|| world.state.jobs.sessions_used()));
                rewind.into_iter().for_each(|it| {
                    world.step(&mut actors, Event::Request(None, Request::Rewind(Box::new(it))))
                });
            }
            if has_ended || actors.rng.usize(..80) == 0 {
                world.kill(seed % 8 == 0);
                world.step(&mut actors, Event::Started { patient: false });
            }
            if !world.has_exited {
                world.go_on(&mut actors, SignedDuration::from_secs(60));
            }
            if world.has_exited {
                invariants::may_exit(world);
                assert_eq!(world.state.run.status, RunStatus::Done);
                assert!(free_since.take().is_none_or(|before| before == world.state.jobs.sessions_used()));
            }
        }
    }
}
