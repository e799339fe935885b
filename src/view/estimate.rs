//! How many sessions a plan takes if nothing is sent back, how many of them are in a row, and what that came to in
//! the repository's earlier runs.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::SignedDuration;

use crate::git::Repo;
use crate::job::Role;
use crate::plan::{self, Plan, TaskSpec, TaskType};
use crate::run::{ROOT, State};
use crate::settings::{Mode, Settings, Verifiers};
use crate::store::Folder;
use crate::text;

/// How many of the latest runs are read, and the longest journal that is worth its replay, in bytes.
const RUNS: usize = 10;
const LONGEST_JOURNAL: u64 = 4 << 20;
/// How many pairs of tasks that take turns are counted.
const PAIRS: usize = 5_000;

/// What one session of each role weighs: 1, its seconds, or its cost.
#[derive(Clone, Copy)]
struct Weights {
    planner: f64,
    worker: f64,
    verifier: f64,
}

const EACH_ONE: Weights = Weights { planner: 1.0, worker: 1.0, verifier: 1.0 };

/// The weight of all sessions, and of those that are in a row.
struct Load {
    all: f64,
    in_a_row: f64,
}

/// The sentences of the approval screen.
pub(super) fn estimate(state: &State, repo: &Repo) -> Vec<String> {
    let (plan, settings) = (state.plan(ROOT), state.settings());
    let load = |weights| load(&plan, settings, weights);
    let is_open = plan.tasks.iter().any(|task| task.kind == TaskType::Subplanner || task.read_only)
        || settings.replan && plan.complete != Some(true);
    let Load { all, in_a_row } = load(EACH_ONE);
    let sessions = format!(
        "{}, {} of them in a row, if nothing is sent back{}.",
        text::count(all as usize, "more session"),
        in_a_row.ceil(),
        if is_open { " and the planners add no more" } else { "" }
    );
    let history = PastRuns::of(state, repo);
    let time = history.mean(|session| session.seconds).map(|seconds| load(seconds).in_a_row);
    let time = time.map(|seconds| text::span(SignedDuration::from_secs(seconds.ceil() as i64)));
    let cost = history.mean(|session| session.usd).and_then(|usd| text::dollars(load(usd).all));
    let figures = Vec::from_iter(time.into_iter().chain(cost)).join(" and ");
    let from_history = match history.runs {
        0 => "This repository has no earlier run with these agents, from which to tell time and cost.".into(),
        runs => format!("About {figures}, checks aside, going by {} here.", text::count(runs, "earlier run")),
    };
    vec![sessions, from_history]
}

/// When a task's verifiers begin, and when it lands.
#[derive(Clone, Copy)]
struct Finish {
    verifying: f64,
    landed: f64,
}

fn load(plan: &Plan, settings: &Settings, weights: Weights) -> Load {
    let (has_rounds, verifies_all) = (settings.mode == Mode::Rounds, settings.verifiers == Verifiers::Always);
    let jobs = if has_rounds { 1 } else { settings.limits.jobs };
    let mut listed = HashMap::<&str, usize>::new();
    let targets: HashMap<_, _> =
        plan.tasks.iter().filter_map(|it| Some((&it.name, it.verifies.as_ref()?))).collect();
    targets.values().for_each(|target| *listed.entry(target).or_default() += 1);
    let mut rivals = HashMap::<_, Vec<_>>::new();
    for pair in plan::serialised(&plan.tasks, &plan.shared_paths, PAIRS) {
        rivals.entry(pair.first.clone()).or_default().push(pair.second.clone());
        rivals.entry(pair.second).or_default().push(pair.first);
    }
    let chains = plan::chain_lengths(&Vec::from_iter(&plan.tasks));
    let mut tasks =
        Vec::from_iter(plan.tasks.iter().zip(chains).filter(|(it, _)| it.kind != TaskType::Verifier));
    // Each then comes after all that it depends on.
    tasks.sort_by_key(|(_, chain)| Reverse(*chain));

    let is_plain =
        |task: &TaskSpec| task.resources.is_empty() && task.grants.is_empty() && !task.needs_approval;
    let (mut all, mut finished) = (0.0, HashMap::<&String, (Finish, &TaskSpec)>::new());
    let mut is_audited = false;
    for &(task, _) in &tasks {
        let verifiers = match listed.get(task.name.as_str()) {
            _ if has_rounds && !task.read_only => 2,
            Some(&count) => count,
            None => usize::from(verifies_all && !task.read_only),
        };
        let verifying = weights.verifier * verifiers as f64;
        let verified = if task.resources.is_empty() { verifying.min(weights.verifier) } else { verifying };
        let work = match task.kind {
            // The least that it can do is to publish one task, as complete.
            TaskType::Subplanner => {
                weights.planner + weights.worker + weights.verifier * f64::from(verifies_all)
            }
            _ => weights.worker,
        };
        let needs = task.depends_on.iter().map(|name| targets.get(name).copied().unwrap_or(name));
        let needs = Vec::from_iter(needs.filter_map(|name| finished.get(name)));
        let mut landings = Vec::from_iter(needs.iter().map(|(finish, _)| finish.landed));
        landings.sort_by(f64::total_cmp);
        let last = needs.iter().max_by(|a, b| a.0.landed.total_cmp(&b.0.landed));
        let may_start_early = settings.early_start && task.kind == TaskType::Worker && !task.read_only;
        let ready = landings.pop().unwrap_or(0.0);
        let start = match last {
            Some((finish, need)) if may_start_early && is_plain(task) && is_plain(need) => {
                finish.verifying.max(landings.pop().unwrap_or(0.0))
            }
            _ => ready,
        };
        let turns = rivals.get(&task.name).into_iter().flatten().filter_map(|name| finished.get(name));
        let handed_off = turns.map(|(finish, _)| finish.landed).fold(start, f64::max) + work;
        let begun = handed_off.max(ready);
        finished.insert(&task.name, (Finish { verifying: begun, landed: begun + verified }, task));
        all += work + verifying;
        is_audited = tasks.len() == 1 && verifiers > 0;
    }
    let longest = finished.values().map(|(finish, _)| finish.landed).fold(all / jobs as f64, f64::max);
    // A scout's report wakes the planner, who then has to close.
    let is_complete = plan.complete == Some(true) && tasks.iter().all(|(task, _)| !task.read_only);
    let audit = if verifies_all && !(is_complete && is_audited) { weights.verifier } else { 0.0 };
    let closing = if settings.replan { audit + if is_complete { 0.0 } else { weights.planner } } else { 0.0 };
    Load { all: all + closing, in_a_row: longest + closing }
}

struct PastSession {
    role: Role,
    seconds: f64,
    usd: f64,
}

/// The sessions of earlier runs that ran to their end, with an agent and a model that this run has too.
struct PastRuns {
    runs: usize,
    sessions: Vec<PastSession>,
}

impl PastRuns {
    fn of(state: &State, repo: &Repo) -> PastRuns {
        let agents = state.settings().agents.all();
        let is_short =
            |folder: &Folder| folder.journal().metadata().is_ok_and(|it| it.len() <= LONGEST_JOURNAL);
        let folders =
            Folder::all(repo).into_iter().rev().filter(|it| it.slug != state.config.slug && is_short(it));
        let mut history = PastRuns { runs: 0, sessions: Vec::new() };
        for earlier in folders.take(RUNS).filter_map(|folder| folder.load().ok()) {
            let sessions = Vec::from_iter(earlier.jobs.values().filter_map(|job| {
                let (session, end) = (job.session()?, job.end.as_ref().filter(|end| end.finished)?);
                let is_alike = agents
                    .iter()
                    .any(|it| (it.kind, &it.model) == (session.agent.kind, &session.agent.model));
                let (role, seconds) = (session.role, end.took().as_secs_f64());
                is_alike.then_some(PastSession { role, seconds, usd: end.usage.cost_usd })
            }));
            if sessions.iter().any(|session| session.role == Role::Worker) {
                history.runs += 1;
                history.sessions.extend(sessions);
            }
        }
        history
    }

    /// A role that has had no session is taken to be like a worker.
    fn mean(&self, figure: impl Fn(&PastSession) -> f64) -> Option<Weights> {
        let mean = |counts: fn(Role) -> bool| {
            let figures = Vec::from_iter(self.sessions.iter().filter(|it| counts(it.role)).map(&figure));
            (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
        };
        let worker = mean(|role| role == Role::Worker)?;
        let [planner, verifier] =
            [Role::plans, |role| role == Role::Verifier].map(|it| mean(it).unwrap_or(worker));
        Some(Weights { planner, worker, verifier })
    }
}
