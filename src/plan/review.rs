//! The faults of applying a draft to a scope: its graph, the standing of the tasks there, and authority.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::fault::{Fault, field_place, quoted};
use super::graph::Graph;
use super::read::Draft;
use super::types::{Plan, TaskSpec, TaskType};
use super::values::Values;
use crate::agent::Kind;
use crate::text::{list, nearest};

/// What a revision may do to a task that is already in the scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Not started, failed or blocked: it may be replaced.
    Open,
    /// Running or handed off.
    Started,
    Landed,
    /// Stating it again brings it back.
    Dropped,
    /// A blocked subplanner with a tip: it may be replaced or accepted.
    Stranded,
}

/// The scope that a draft would change. The default is an empty scope without limits.
#[derive(Default)]
pub struct Context<'a> {
    pub existing: BTreeMap<&'a str, (&'a TaskSpec, Standing)>,
    /// The subplanners that have landed some of their work ahead of the rest.
    pub partly_landed: BTreeSet<&'a str>,
    /// The grants that the planner holds. `None` allows any.
    pub grants: Option<&'a BTreeSet<String>>,
    /// Why subplanners are refused here, if they are.
    pub no_subplanners: Option<&'a str>,
    /// Why verifiers are refused here, if they are.
    pub no_verifiers: Option<&'a str>,
    /// The budgets of the draft's tasks together may not pass this.
    pub budget_left: Option<f64>,
    /// The agents on offer. `None` allows any.
    pub agents: Option<&'a [Kind]>,
    /// The extra arguments on offer. `None` allows any.
    pub args: Option<&'a [String]>,
    /// The ids of the questions that this planner may answer.
    pub questions: Vec<&'a str>,
}

/// A suggestion searches every name, so only so many are made and a review stays linear.
const SUGGESTIONS: usize = 20;

/// Lets budgets that add up exactly in decimal do so in binary too.
const ROUNDING: f64 = 1e-9;

impl Draft {
    /// The draft's own faults, and every fault of applying it to the scope.
    pub fn review(&self, cx: &Context) -> Vec<Fault> {
        // What could not be read was left out or filled in, so further faults in it would be guesses.
        let unread: HashSet<_> = self.faults.iter().map(Fault::path).collect();
        let is_guess = |path: &str| {
            unread.contains(path) || path.split_once('.').is_some_and(|(task, _)| unread.contains(task))
        };
        let found = Review::new(&self.plan, cx).finish();
        self.faults.iter().cloned().chain(found.into_iter().filter(|fault| !is_guess(fault.path()))).collect()
    }
}

struct Review<'a> {
    plan: &'a Plan,
    cx: &'a Context<'a>,
    /// The first position of each name among the tasks that take effect.
    stated: HashMap<&'a str, usize>,
    /// The position of each name in `drop`.
    drops: HashMap<&'a str, usize>,
    suggestions: usize,
    faults: Vec<Fault>,
}

impl<'a> Review<'a> {
    fn new(plan: &'a Plan, cx: &'a Context<'a>) -> Self {
        let positions =
            plan.tasks.iter().enumerate().rev().filter(|(_, task)| fixed(cx, &task.name).is_none());
        let stated = positions.map(|(index, task)| (task.name.as_str(), index)).collect();
        let drops = plan.drop.iter().enumerate().map(|(index, name)| (name.as_str(), index)).collect();
        Self { plan, cx, stated, drops, suggestions: 0, faults: Values::of_plan(plan).collect() }
    }

    fn finish(mut self) -> Vec<Fault> {
        let mut values = Values::default();
        let mut first = HashMap::new();
        let mut budgeted = 0.0;
        for (index, task) in self.plan.tasks.iter().enumerate() {
            let earlier = *first.entry(&task.name).or_insert(index);
            if earlier != index && !task.name.is_empty() {
                self.report(
                    index,
                    "name",
                    format!("tasks[{earlier}] has the same name; rename or remove one"),
                    None,
                );
            }
            if fixed(self.cx, &task.name) != Some(task) {
                self.faults.extend(values.of_task(index, task));
                self.replacement(index, task);
                self.dependencies(index, task);
                self.target(index, task);
                self.authority(index, task);
                if let Some(budget) = task.budget {
                    self.budget(index, budget, budgeted);
                    budgeted += budget;
                }
            }
        }
        self.endings();
        self.bystanders();
        self.cycles();
        self.answers();
        self.faults
    }

    fn report(&mut self, index: usize, field: &str, message: impl Into<String>, about: Option<&str>) {
        let place = field_place(index, field, &self.plan.tasks[index].name);
        self.faults.push(Fault { about: about.map(str::to_owned), ..Fault::new(place, message) });
    }

    /// The task of that name, and its standing, once the draft's tasks are in the scope.
    fn task(&self, name: &str) -> Option<(&'a TaskSpec, Standing)> {
        let stated = self.stated.get(name).map(|&index| (&self.plan.tasks[index], Standing::Open));
        stated.or_else(|| self.cx.existing.get(name).copied())
    }

    /// The dropped task that takes `name` out of the scope: itself, or the target that it verifies.
    fn dropped_with(&self, name: &str) -> Option<&'a str> {
        let (task, standing) = self.task(name)?;
        let target = task
            .verifies
            .as_deref()
            .filter(|_| standing != Standing::Landed)
            .and_then(|name| self.task(name));
        [(task, standing)].into_iter().chain(target).find_map(|(task, standing)| {
            let goes = standing != Standing::Landed && self.drops.contains_key(task.name.as_str());
            (goes || standing == Standing::Dropped).then_some(task.name.as_str())
        })
    }

    /// `dropped`, unless this very draft drops it.
    fn dropped_earlier(&self, dropped: &'a str) -> Option<&'a str> {
        (!self.drops.contains_key(dropped)).then_some(dropped)
    }

    fn unknown(&mut self, name: &str) -> String {
        self.suggestions += 1;
        let names =
            self.plan.tasks.iter().map(|task| task.name.as_str()).chain(self.cx.existing.keys().copied());
        let advice = match (self.suggestions <= SUGGESTIONS).then(|| nearest(name, names)).flatten() {
            Some(near) => format!("did you mean {}?", quoted(near)),
            None => "name a task of this plan, not of one above or below it".to_owned(),
        };
        format!("there is no task {}; {advice}", quoted(name))
    }

    fn replacement(&mut self, index: usize, task: &TaskSpec) {
        let Some(&(old, standing)) = self.cx.existing.get(task.name.as_str()) else { return };
        let state = match standing {
            Standing::Started => Some("has started"),
            Standing::Landed => Some("has landed"),
            _ => None,
        };
        if let Some(state) = state {
            let message =
                format!("this task {state} and cannot be replaced; put further work under a new name");
            self.report(index, "name", message, Some(&task.name));
        } else if (old.kind == TaskType::Subplanner) != (task.kind == TaskType::Subplanner) {
            let message =
                "a replacement cannot become a subplanner or stop being one; drop it and use a new name";
            self.report(index, "type", message, None);
        }
    }

    fn dependencies(&mut self, index: usize, task: &TaskSpec) {
        for (position, name) in task.depends_on.iter().enumerate() {
            let (message, about) = if *name == task.name {
                ("a task cannot depend on itself".to_owned(), None)
            } else if self.task(name).is_none() {
                (self.unknown(name), None)
            } else if let Some(dropped) = self.dropped_with(name) {
                let message =
                    format!("{} is dropped and will never land; remove this dependency", quoted(name));
                (message, self.dropped_earlier(dropped))
            } else {
                continue;
            };
            // Reading took the target out of a verifier's list, so a position in it might mislead.
            let position =
                if task.kind == TaskType::Verifier { String::new() } else { format!("[{position}]") };
            self.report(index, &format!("dependsOn{position}"), message, about);
        }
    }

    fn target(&mut self, index: usize, task: &'a TaskSpec) {
        let (message, about) = match (task.kind, task.verifies.as_deref()) {
            (TaskType::Verifier, None) => {
                ("a verifier needs this field: the task that it judges".to_owned(), None)
            }
            (_, None) => return,
            (TaskType::Verifier, Some(name)) if name == task.name => {
                ("a task cannot verify itself".to_owned(), None)
            }
            (TaskType::Verifier, Some(name)) => match (self.task(name), self.dropped_with(name)) {
                (None, _) => (self.unknown(name), None),
                (Some((target, _)), _) if target.kind == TaskType::Verifier => (unverifiable(target), None),
                (_, Some(dropped)) => (
                    format!("{} is dropped; remove this verifier", quoted(name)),
                    self.dropped_earlier(dropped),
                ),
                _ => return,
            },
            (_, Some(_)) => (
                r#"only a verifier has this field; set "type": "verifier", or use `dependsOn`"#.to_owned(),
                None,
            ),
        };
        self.report(index, "verifies", message, about);
    }

    fn authority(&mut self, index: usize, task: &TaskSpec) {
        let cx = self.cx;
        let refusal = match task.kind {
            TaskType::Worker => None,
            TaskType::Verifier => cx.no_verifiers.map(|why| format!("no verifier is allowed here: {why}")),
            TaskType::Subplanner => {
                cx.no_subplanners.map(|why| format!("no subplanner is allowed here: {why}"))
            }
        };
        if let Some(message) = refusal {
            self.report(index, "type", message, None);
        }
        for (position, grant) in task.grants.iter().enumerate() {
            if let Some(held) = cx.grants.filter(|held| !held.contains(grant)) {
                self.report(
                    index,
                    &format!("grants[{position}]"),
                    not_offered(grant, "grants you hold", held),
                    None,
                );
            }
        }
        for (position, arg) in task.args.iter().enumerate() {
            if let Some(offered) = cx.args.filter(|offered| !offered.contains(arg)) {
                self.report(
                    index,
                    &format!("args[{position}]"),
                    not_offered(arg, "arguments on offer", offered),
                    None,
                );
            }
        }
        if let Some((agent, offered)) = task.agent.zip(cx.agents).filter(|(agent, all)| !all.contains(agent))
        {
            self.report(index, "agent", not_offered(&agent.to_string(), "agents on offer", offered), None);
        }
    }

    /// `earlier` is what the tasks before this one take.
    fn budget(&mut self, index: usize, budget: f64, earlier: f64) {
        let Some(left) = self.cx.budget_left.filter(|left| earlier + budget > left + ROUNDING) else {
            return;
        };
        let left = ((left.max(0.0) + ROUNDING) * 100.0).floor() / 100.0;
        let with = if earlier > 0.0 {
            format!(", with {earlier:.2} USD for the tasks above,")
        } else {
            String::new()
        };
        let message =
            format!("{budget} USD{with} is more than the {left:.2} USD that is left; lower a budget");
        self.report(index, "budget", message, None);
    }

    /// The faults in `drop` and `accept`.
    fn endings(&mut self) {
        for (field, names) in [("drop", &self.plan.drop), ("accept", &self.plan.accept)] {
            for (index, name) in names.iter().enumerate() {
                let fault =
                    |problem| Fault::new(format!("{field}[{index}]"), format!("{} {problem}", quoted(name)));
                let fault = match self.cx.existing.get(name.as_str()).map(|(_, standing)| (field, standing)) {
                    _ if self.stated.contains_key(name.as_str()) => {
                        fault("is also under `tasks`, which adds or replaces it; keep one of the two")
                    }
                    None => Fault::new(format!("{field}[{index}]"), self.unknown(name)),
                    Some(("drop", Standing::Landed)) => {
                        fault("has landed and cannot be dropped; add a task that undoes it").about(name)
                    }
                    Some(("drop", _)) if self.cx.partly_landed.contains(name.as_str()) => {
                        fault("has landed in part and cannot be dropped; let it close, and then accept it")
                            .about(name)
                    }
                    Some(("drop", _)) => continue,
                    _ if self.drops.contains_key(name.as_str()) => {
                        fault("is also under `drop`; keep one of the two")
                    }
                    Some((_, Standing::Stranded)) => continue,
                    Some(_) => {
                        fault("is not a blocked subplanner with finished work, so there is nothing to accept")
                            .about(name)
                    }
                };
                self.faults.push(fault);
            }
        }
    }

    /// The existing tasks that the draft does not mention and that are still to land.
    fn unfinished(&self) -> Vec<&'a TaskSpec> {
        let stays = |name: &str| !self.stated.contains_key(name) && self.dropped_with(name).is_none();
        let tasks = self
            .cx
            .existing
            .values()
            .filter(|(task, standing)| *standing != Standing::Landed && stays(&task.name));
        tasks.map(|(task, _)| *task).collect()
    }

    /// What the draft would do to the tasks that it does not mention.
    fn bystanders(&mut self) {
        let mut orphans = BTreeMap::<usize, Vec<&str>>::new();
        for task in self.unfinished() {
            let dropped = task.depends_on.iter().filter_map(|name| self.drops.get(self.dropped_with(name)?));
            for &position in dropped.collect::<BTreeSet<_>>() {
                orphans.entry(position).or_default().push(&task.name);
            }
            if let Some(&index) = task.verifies.as_deref().and_then(|name| self.stated.get(name))
                && let target = &self.plan.tasks[index]
                && target.kind == TaskType::Verifier
            {
                let message = format!("{}; drop its verifier {}", unverifiable(target), quoted(&task.name));
                self.report(index, "type", message, None);
            }
        }
        for (position, names) in orphans {
            let message = format!(
                "without {}, these could never start: {}; drop them too, or replace them without that dependency",
                quoted(&self.plan.drop[position]),
                list(&names, 50)
            );
            self.faults.push(Fault::new(format!("drop[{position}]"), message));
        }
    }

    fn cycles(&mut self) {
        let mut stated: Vec<_> = self.stated.values().copied().collect();
        stated.sort_unstable();
        let tasks: Vec<_> =
            stated.iter().map(|&index| &self.plan.tasks[index]).chain(self.unfinished()).collect();
        for cycle in Graph::new(&tasks).cycles(stated.len()) {
            let why =
                if cycle.has_verifier { " (a task lands only after its verifiers have run)" } else { "" };
            let path = crate::text::one_line(&cycle.path, 4000);
            let message = format!("these tasks wait for each other: {path}{why}; remove one dependency");
            match stated.get(cycle.task) {
                Some(&index) => self.report(index, "dependsOn", message, None),
                None => self.faults.push(Fault::new("tasks", message)),
            }
        }
    }

    fn answers(&mut self) {
        let mut answered = HashSet::new();
        for (index, answer) in self.plan.answers.iter().enumerate() {
            let message = if !self.cx.questions.contains(&answer.id.as_str()) {
                not_offered(&answer.id, "questions open to you", &self.cx.questions)
            } else if !answered.insert(&answer.id) {
                format!("{} is answered twice; keep one answer", quoted(&answer.id))
            } else {
                continue;
            };
            self.faults.push(Fault::new(format!("answers[{index}].id"), message));
        }
    }
}

/// The existing task of that name, if it can no longer be replaced.
fn fixed<'a>(cx: &Context<'a>, name: &str) -> Option<&'a TaskSpec> {
    let &(task, standing) = cx.existing.get(name)?;
    matches!(standing, Standing::Started | Standing::Landed).then_some(task)
}

fn unverifiable(verifier: &TaskSpec) -> String {
    format!("{} is a verifier, and only a worker or subplanner can be verified", quoted(&verifier.name))
}

fn not_offered(value: &str, what: &str, offered: impl IntoIterator<Item: ToString>) -> String {
    let offered: Vec<_> = offered.into_iter().map(|item| item.to_string()).collect();
    let offered = if offered.is_empty() { "there are none".to_owned() } else { list(&offered, 20) };
    format!("{} is not among the {what} ({offered}); remove or change it", quoted(value))
}
