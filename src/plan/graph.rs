//! The order among sibling tasks: cycles, chains, and what lands before what. Nothing here recurses.

use std::collections::HashMap;

use super::types::{TaskSpec, TaskType};

/// What each task must wait for before it can land. Tasks are known by their position.
///
/// A task waits for its dependencies and for its verifiers. A verifier is finished only once its target
/// lands, so to depend on a verifier is to wait for that target.
pub(super) struct Graph<'a> {
    tasks: &'a [&'a TaskSpec],
    waits: Vec<Vec<Edge>>,
}

#[derive(Clone, Copy)]
struct Edge {
    task: usize,
    /// The verifier that `dependsOn` named in place of the task.
    through: Option<usize>,
}

/// A way round, for a message.
pub(super) struct Cycle {
    /// The task at which to report it.
    pub(super) task: usize,
    pub(super) path: String,
    pub(super) has_verifier: bool,
}

/// A task on the path of the depth-first walk.
struct Visit {
    wait: Edge,
    next: usize,
}

const CYCLE_SHOWN: usize = 24;

impl<'a> Graph<'a> {
    /// Names that are not in `tasks`, and a task's own, are left out.
    pub(super) fn new(tasks: &'a [&'a TaskSpec]) -> Self {
        let position: HashMap<_, _> =
            tasks.iter().enumerate().map(|(at, task)| (task.name.as_str(), at)).collect();
        let target = |at: usize| {
            let target = *position.get(tasks[at].verifies.as_deref()?)?;
            (tasks[at].kind == TaskType::Verifier && tasks[target].kind != TaskType::Verifier)
                .then_some(target)
        };
        let mut waits = vec![Vec::new(); tasks.len()];
        for (at, task) in tasks.iter().enumerate() {
            let named = task.depends_on.iter().filter_map(|name| position.get(name.as_str()).copied());
            for named in named.filter(|&named| named != at && Some(named) != target(at)) {
                waits[at].push(Edge {
                    task: target(named).unwrap_or(named),
                    through: target(named).and(Some(named)),
                });
            }
            if let Some(target) = target(at) {
                waits[target].push(Edge { task: at, through: None });
            }
        }
        Self { tasks, waits }
    }

    /// The tasks, each after those that it waits for. `on_cycle` gets every wait that closes a cycle,
    /// with the path that it closes.
    fn walk(&self, mut on_cycle: impl FnMut(&[Visit], Edge)) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.tasks.len());
        let mut seen = vec![false; self.tasks.len()];
        let mut depth = vec![None; self.tasks.len()];
        let mut path: Vec<Visit> = Vec::new();
        let mut roots = (0..self.tasks.len()).map(|task| Edge { task, through: None });
        loop {
            let wait = match path.last_mut() {
                Some(step) => {
                    step.next += 1;
                    self.waits[step.wait.task].get(step.next - 1).copied()
                }
                None => roots.next(),
            };
            let Some(wait) = wait else {
                let Some(finished) = path.pop() else { return order };
                depth[finished.wait.task] = None;
                order.push(finished.wait.task);
                continue;
            };
            if let Some(start) = depth[wait.task] {
                on_cycle(&path[start..], wait);
            } else if !std::mem::replace(&mut seen[wait.task], true) {
                depth[wait.task] = Some(path.len());
                path.push(Visit { wait, next: 0 });
            }
        }
    }

    /// Enough cycles that breaking them all leaves none, each at one of the first `new` tasks if it shows one.
    pub(super) fn cycles(&self, new: usize) -> Vec<Cycle> {
        let mut cycles = Vec::new();
        self.walk(|path, closing| {
            let omitted = path.len().saturating_sub(CYCLE_SHOWN);
            let waits = || path[1 + omitted..].iter().map(|step| step.wait).chain([closing]);
            let shown: Vec<_> =
                waits().flat_map(|wait| wait.through.into_iter().chain([wait.task])).collect();
            let mut names = vec![self.tasks[closing.task].name.as_str()];
            let gap = format!("({omitted} more)");
            names.extend((omitted > 0).then_some(gap.as_str()));
            names.extend(shown.iter().map(|&task| self.tasks[task].name.as_str()));
            cycles.push(Cycle {
                task: shown.iter().copied().rfind(|&task| task < new).unwrap_or(closing.task),
                path: names.join(" -> "),
                has_verifier: shown.iter().any(|&task| self.tasks[task].kind == TaskType::Verifier),
            });
        });
        cycles
    }

    /// Which tasks have landed for certain by the time each one starts.
    pub(super) fn precedence(&self) -> Precedence {
        let width = self.tasks.len().div_ceil(64);
        let mut bits = vec![0_u64; width * self.tasks.len()];
        for task in self.walk(|_, _| {}) {
            // A task starts without waiting for what only its verifiers need.
            for wait in
                self.waits[task].iter().filter(|wait| self.tasks[wait.task].kind != TaskType::Verifier)
            {
                bits[task * width + wait.task / 64] |= 1 << (wait.task % 64);
                for word in 0..width {
                    bits[task * width + word] |= bits[wait.task * width + word];
                }
            }
        }
        Precedence { width, bits }
    }
}

/// For each task, one bit for each task that comes before it.
pub(super) struct Precedence {
    width: usize,
    bits: Vec<u64>,
}

impl Precedence {
    pub(super) fn orders(&self, a: usize, b: usize) -> bool {
        let follows =
            |late: usize, early: usize| self.bits[late * self.width + early / 64] >> (early % 64) & 1 == 1;
        follows(a, b) || follows(b, a)
    }
}

/// For each task, the length of the longest chain of dependants that starts at it, itself included.
pub fn chain_lengths(tasks: &[&TaskSpec]) -> Vec<u32> {
    let graph = Graph::new(tasks);
    let mut lengths = vec![1; tasks.len()];
    for task in graph.walk(|_, _| {}).into_iter().rev() {
        for wait in &graph.waits[task] {
            // A verifier is part of its target's link in the chain.
            let link = u32::from(tasks[wait.task].kind != TaskType::Verifier);
            lengths[wait.task] = lengths[wait.task].max(lengths[task] + link);
        }
    }
    lengths
}
