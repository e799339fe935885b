//! Random trees, with failures, limits, andons, restarts and a meddling person.

use fastrand::Rng;
use jiff::SignedDuration;
use orchestrate::agent::ProviderError;
use orchestrate::handoff::{Defect, Status, Verdict};
use orchestrate::job::{Ending, Grant, JobResult, Role};
use orchestrate::plan::{Answer, Plan, Standing, TaskSpec, TaskType};
use orchestrate::run::*;
use orchestrate::settings::{Mode, Verifiers};

use crate::invariants;
use crate::world::{Actors, Left, Performance, World, handoff, settings, worker};

/// No run here needs a tenth of this.
const MOST_STEPS: usize = 20_000;

struct Chaos {
    rng: Rng,
    /// Scales the odds of every mishap.
    luck: f64,
    names: usize,
    /// The scope of each edit, what it adds, and how many lines `attention.log` had before it.
    edits: Vec<(TaskId, String, usize)>,
}

#[test]
fn every_run_ends_within_its_caps_and_done_means_landed() {
    simulate_all(1_000);
}

#[test]
#[ignore = "takes most of a minute without --release"]
fn the_same_holds_for_ten_thousand_trees() {
    simulate_all(10_000);
}

fn simulate_all(trees: u64) {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let seeds = |thread: usize| {
        (thread as u64..trees).step_by(threads).filter(move |&seed| only.is_none_or(|only| only == seed))
    };
    let endings = std::thread::scope(|scope| {
        let shares =
            (0..threads).map(|thread| scope.spawn(move || seeds(thread).map(simulate).collect::<Vec<_>>()));
        shares.collect::<Vec<_>>().into_iter().flat_map(|share| share.join().unwrap()).collect::<Vec<_>>()
    });
    let share = |status| endings.iter().filter(|&&ending| ending == status).count() * 100 / endings.len();
    let shares = [RunStatus::Done, RunStatus::Failed].map(share);
    assert!(only.is_some() || shares[0] > 40 && shares[1] > 5, "the runs are too alike: {shares:?} percent");
}

/// Prints a failing run's seed and its last notes.
pub struct Witness(pub u64, pub World);

impl Drop for Witness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Witness(seed, World { notes, state, .. }) = self;
            notes[notes.len().saturating_sub(40)..]
                .iter()
                .for_each(|note| eprintln!("{} {}: {}", note.at, note.task, note.text));
            for id in state.tree.ids() {
                eprintln!("{} {:?} {:?}", state.tree.name(id), state.tasks[id].phase, state.wait(id));
            }
            eprintln!("run this one again with SEED={seed}");
        }
    }
}

fn simulate(seed: u64) -> RunStatus {
    let mut rng = Rng::with_seed(seed);
    let mut chaos = Chaos { luck: [0.3, 1.0, 1.0, 2.0][rng.usize(..4)], rng, names: 0, edits: Vec::new() };
    let mut witness = Witness(seed, chaos.world());
    let world = &mut witness.1;
    world.step(&mut chaos, Event::Started { patient: false });
    for _ in 0..MOST_STEPS {
        if world.has_exited {
            invariants::may_exit(world);
            (world.state.run.status == RunStatus::Done).then(|| chaos.assert_edits_bound(&world.state));
            if !chaos.takes_it_up(world) {
                return world.state.run.status;
            }
        } else if chaos.odds(0.03) {
            chaos.meddle(world);
        } else if world.state.run.andon.is_some() && chaos.rng.usize(..4) == 0 {
            world.step(&mut chaos, Event::Andon(None));
        } else {
            world.go_on(&mut chaos, SignedDuration::from_secs(300));
        }
    }
    panic!("the run does not end");
}

impl Chaos {
    fn odds(&mut self, odds: f64) -> bool {
        self.rng.f64() < odds * self.luck
    }

    fn one_in(&mut self, number: usize) -> bool {
        self.rng.usize(..number) == 0
    }

    fn world(&mut self) -> World {
        let mut settings = settings();
        settings.grants = ["db", "deploy"].map(|name| (name.to_owned(), Grant::default())).into();
        settings.verifiers = if self.one_in(2) { Verifiers::Planned } else { Verifiers::Always };
        settings.mode = if self.one_in(10) { Mode::Rounds } else { Mode::Tree };
        (settings.replan, settings.full_authority) = (!self.one_in(5), self.one_in(4));
        let limits = &mut settings.limits;
        (limits.jobs, limits.check_jobs) = (self.rng.usize(1..5), self.one_in(3).then_some(1));
        limits.max_sessions = if self.one_in(5) { self.rng.usize(1..15) } else { 200 };
        limits.max_depth = Some(self.rng.usize(..4));
        limits.budget = self.one_in(3).then(|| self.rng.f64() * 10.0 + 2.0);
        limits.until = self
            .one_in(5)
            .then(|| jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_secs(self.rng.i64(60..1500)));
        let nests = settings.mode == Mode::Tree && settings.limits.max_depth != Some(0);
        let tasks =
            (!settings.replan).then(|| self.tasks(Vec::new(), nests, settings.mode == Mode::Tree, &[]));
        World::new(settings, &["test"], tasks, self.one_in(2))
    }

    /// A few new tasks, which may depend on `known` ones and on each other.
    fn tasks(
        &mut self,
        mut known: Vec<String>,
        nests: bool,
        verifies: bool,
        grants: &[String],
    ) -> Vec<TaskSpec> {
        let mut tasks = Vec::<TaskSpec>::new();
        for _ in 0..self.rng.usize(1..4) {
            self.names += 1;
            let mut spec = worker(format!("t{}", self.names));
            let target =
                tasks.iter().rev().find(|task| task.verifies.is_none()).map(|task| task.name.clone());
            if nests && self.one_in(4) {
                spec.kind = TaskType::Subplanner;
            } else if verifies && target.is_some() && self.one_in(5) {
                (spec.kind, spec.verifies) = (TaskType::Verifier, target);
            }
            let needs = self
                .rng
                .choice(&known)
                .filter(|&name| self.rng.bool() && spec.verifies.as_ref() != Some(name));
            // A verifier waits only for tasks of earlier revisions, so that no cycle runs through it.
            spec.depends_on.extend(
                needs
                    .filter(|&name| spec.verifies.is_none() || tasks.iter().all(|task| task.name != *name))
                    .cloned(),
            );
            spec.resources =
                ["db", "port"].map(String::from).into_iter().filter(|_| self.one_in(7)).collect();
            spec.grants = grants.iter().filter(|_| self.rng.bool()).cloned().collect();
            if spec.kind != TaskType::Verifier {
                spec.paths_allowed.extend(self.one_in(3).then(|| format!("dir{}", self.rng.usize(..2))));
                spec.checks.extend(self.one_in(6).then(|| "lint".into()));
                spec.read_only = self.one_in(12);
                spec.starting_ref = self.one_in(8).then(|| self.names.to_string());
            }
            spec.needs_approval = self.one_in(20);
            spec.budget = self.one_in(12).then(|| self.rng.f64() * 0.6 + 0.05);
            known.push(spec.name.clone());
            tasks.push(spec);
        }
        tasks
    }

    fn planner(&mut self, world: &mut World, id: TaskId) -> Left {
        let state = &world.state;
        let named = |id: TaskId| state.tree.spec(id).name.clone();
        let mut plan = Plan::default();
        let kept = state
            .tree
            .planned(id)
            .filter(|&task| state.tasks[task].phase != Phase::Dropped)
            .collect::<Vec<_>>();
        for &task in &kept {
            match (state.standing(task), state.tasks[task].phase.is_over(), self.rng.usize(..6)) {
                (Standing::Stranded, _, 0..3) => plan.accept.push(named(task)),
                (Standing::Open | Standing::Stranded, true, 0..4) => {
                    plan.tasks.push(state.tree.spec(task).clone())
                }
                (Standing::Open | Standing::Stranded, true, 4) => plan.drop.push(named(task)),
                (Standing::Open | Standing::Started, false, _) if self.odds(0.1) => {
                    plan.drop.push(named(task))
                }
                _ => {}
            }
        }
        // Whatever depends on a dropped task goes too, unless the planner forgets.
        for &task in &kept {
            let is_gone =
                |need: TaskId| state.tasks[need].phase == Phase::Dropped || plan.drop.contains(&named(need));
            let is_orphan = state
                .tree
                .edges(task)
                .needs
                .iter()
                .any(|&need| is_gone(need) || state.tree.target(need).is_some_and(is_gone));
            if is_orphan && state.standing(task) != Standing::Landed && !is_gone(task) && !self.odds(0.05) {
                plan.tasks.retain(|spec| spec.name != named(task));
                plan.drop.push(named(task));
            }
        }
        if state.plans[id].revisions == 0 || self.one_in(6) {
            let grants = state.grants(id).into_iter().collect::<Vec<_>>();
            let known =
                kept.iter().map(|&task| named(task)).filter(|name| !plan.drop.contains(name)).collect();
            plan.tasks.extend(self.tasks(
                known,
                state.workflow().shape(state.tree.depth(id)).no_subplanners.is_none(),
                !state.workflow().has_rounds(),
                &grants,
            ));
        }
        let asked =
            state.questions.open().filter(|(_, question)| question.assignee == Some(id) && self.rng.bool());
        plan.answers =
            asked.map(|(number, _)| Answer { id: number.to_string(), text: "yes".into() }).collect();
        if self.odds(0.03) {
            plan.tasks.push(TaskSpec { grants: vec!["root".into()], ..worker("greedy") });
        }
        let is_done = plan == Plan::default() && kept.iter().all(|&task| state.tasks[task].phase.is_landed());
        let mut left = match is_done || self.odds(0.1) {
            true => handoff(
                if self.odds(0.1) { Status::Partial } else { Status::Success },
                Verdict::TypeCheckOnly,
            ),
            false => Left::default(),
        };
        plan.complete = self.rng.bool().then_some(true);
        left.revision = Some(world.history.revision(plan));
        left
    }

    fn meddle(&mut self, world: &mut World) {
        let task = world.state.tree.name(TaskId(self.rng.u32(..world.state.tasks.len() as u32))).to_owned();
        let request = match self.rng.usize(..14) {
            12 | 13 => return self.edit(world),
            0..4 => return self.restart(world),
            4 | 5 => return world.step(self, Event::Andon(Some(String::new()))),
            6 => Request::Stop { now: self.rng.bool() },
            7 => Request::Retry(task),
            8 => Request::Drop(task),
            9 => Request::Tell { task: Some(task), text: "hello".into() },
            10 => Request::Attach(task),
            _ => Request::Revoke("deploy".into()),
        };
        world.step(self, Event::Request(None, request));
    }

    /// The person saves a plan with one more task, or one more check, at whatever moment this is.
    fn edit(&mut self, world: &mut World) {
        let scope = self.rng.choice(world.state.plans.scopes().collect::<Vec<_>>()).unwrap();
        let (mut plan, heard) = (world.state.plan(scope), world.state.attention.len());
        self.names += 1;
        let name = format!("e{}", self.names);
        if self.rng.bool() {
            plan.tasks.push(worker(&name))
        } else {
            plan.checks.push(name.clone())
        }
        self.edits.push((scope, name, heard));
        let revision = world.history.revision(plan);
        world.step(self, Event::Edited(scope, Box::new(revision)));
    }

    /// Each edit is in its plan, or its author was told that it is not.
    fn assert_edits_bound(&self, state: &State) {
        for (scope, name, heard) in &self.edits {
            let is_refused =
                state.attention.values().skip(*heard).any(|note| note.text.contains("your edit"));
            let is_taken =
                state.tree.child(*scope, name).is_some() || state.own_checks(*scope).contains(name);
            // A subplanner's checks are its planner's to replace, and go when it is dropped.
            assert!(is_taken || is_refused || *scope != ROOT, "the edit {name} was lost");
        }
    }

    fn restart(&mut self, world: &mut World) {
        world.kill(self.one_in(50));
        world.step(self, Event::Started { patient: false });
    }

    /// The person comes back to a run that has stopped, and says whether they go on with it.
    fn takes_it_up(&mut self, world: &mut World) -> bool {
        let state = &world.state;
        let mut requests = vec![Request::ApprovePlan { mode: None }];
        let unapproved = state.tasks.keys().filter(|&&id| state.lacks_approval(id));
        requests.extend(unapproved.map(|&id| Request::ApproveTask(state.tree.name(id).into())));
        requests.extend(
            state
                .questions
                .open()
                .map(|(number, _)| Request::Answer { id: number.to_string(), text: "no".into() }),
        );
        if state.run.status != RunStatus::Stopped {
            let failed = state.tasks.iter().rev().find(|(_, task)| task.phase.is_stuck());
            let again = failed.map_or(Request::Tell { task: None, text: "more".into() }, |(&id, _)| {
                Request::Retry(state.tree.name(id).into())
            });
            requests = vec![again];
        }
        if state.run.is_refused()
            || state.jobs.len() > 400
            || state.run.status != RunStatus::Stopped && !self.one_in(8)
        {
            return false;
        }
        let mut settings = state.settings().clone();
        let limits = &mut settings.limits;
        (limits.max_sessions, limits.until) = (limits.max_sessions + 20, None);
        if state.run.cause() == Some(Cause::Budget) {
            let spent = state.budget.spent(ROOT);
            assert!(spent > limits.budget.unwrap() - 0.05, "it stopped for money, with only {spent} spent");
            limits.budget = Some(spent + 3.0);
        }
        world.kill(false);
        world.step(self, Event::Resettled(Box::new(settings)));
        requests.into_iter().for_each(|request| world.step(self, Event::Request(None, request)));
        world.step(self, Event::Started { patient: false });
        true
    }
}

impl Actors for Chaos {
    fn session(&mut self, world: &mut World, job: JobId) -> Performance {
        invariants::may_start(world, job);
        let (task, reservation) =
            (world.state.jobs[job].task, world.state.jobs[job].session().unwrap().reservation);
        let status = if self.odds(0.05) { Status::Blocked } else { Status::Success };
        let mishap =
            [Verdict::VerifierFailed, Verdict::VerifierFailed, Verdict::VerifierBlocked][self.rng.usize(..3)];
        let mut left = match world.state.tree.role(task) {
            _ if self.odds(0.03) => Left::default(),
            Role::Planner | Role::Subplanner => self.planner(world, task),
            _ => handoff(status, if self.odds(0.15) { mishap } else { Verdict::UnitTestVerified }),
        };
        if self.odds(0.05) {
            left.defects.push(Defect { is_serious: self.rng.bool(), text: job.0.to_string() });
        }
        let mut performance = world.finished(job, self.rng.i64(1..200), self.odds(0.1), left);
        let JobResult::Session(session) = &mut performance.result else { unreachable!() };
        let cost = if world.state.jobs[job].is_manual() { 0.0 } else { self.rng.f64() * 0.4 };
        (session.usage.cost_usd, session.conversation) =
            (cost.min(reservation.unwrap_or(cost)), Some(job.0.to_string()));
        session.questions.extend(self.odds(0.04).then(|| "Why?".into()));
        if session.usage.cost_usd < cost {
            session.ending = Ending::Provider(ProviderError::Reservation);
        } else if self.odds(0.12) {
            let resets =
                self.rng.bool().then(|| world.now + SignedDuration::from_secs(self.rng.i64(1..12).pow(5)));
            let errors = [
                ProviderError::limit(resets),
                ProviderError::Outage,
                ProviderError::Login,
                ProviderError::ContextFull,
            ]
            .map(Ending::Provider);
            let endings = [Ending::Crashed, Ending::TimedOut, Ending::Lost]
                .into_iter()
                .chain(errors)
                .collect::<Vec<_>>();
            session.ending = self.rng.choice(endings).unwrap();
        }
        if session.ending != Ending::Finished {
            performance.left = Left::default();
        }
        if self.odds(0.01) {
            let errors = [JobResult::Broken, JobResult::SetupFailed];
            performance.result = self.rng.choice(errors).unwrap()("no disk".into());
        }
        performance
    }

    fn checks(&mut self, world: &mut World, job: JobId) -> Performance {
        invariants::may_start(world, job);
        let mut performance = world.honest_checks(job, self.rng.i64(1..60));
        let is_base = world.state.jobs[job].rev.tree == world.state.config.base.tree;
        let can_be_set_up = world.history.can_be_set_up(&world.state.jobs[job].rev.commit);
        match &mut performance.result {
            result if self.odds(0.02) => *result = JobResult::Interrupted,
            result if !can_be_set_up || !is_base && self.odds(0.03) => {
                *result = JobResult::SetupFailed("no".into())
            }
            JobResult::Checks(checks) if !is_base && self.odds(0.05) => {
                checks.iter_mut().for_each(|it| it.passed = false)
            }
            _ => {}
        }
        performance
    }

    fn git(&mut self, world: &mut World, op: &GitOp) -> Result<GitResult, String> {
        if self.odds(0.01) { Err("git failed".into()) } else { Ok(world.honest_git(op, |_| self.odds(0.2))) }
    }
}
