//! All that differs between a tree and rounds: who verifies, whose conversation a session is, and how many run at once.

use super::model::{ROOT, TaskId};
use super::tree::Tree;
use crate::job::Role;
use crate::plan::{self, Context, TaskSpec};
use crate::settings::{Mode, Settings, Verifiers};

#[derive(Clone, Copy)]
pub struct Workflow<'a>(pub &'a Settings);

impl Workflow<'_> {
    /// Tasks go one at a time in the plan's order, are numbered, and each role keeps its conversation throughout.
    pub fn has_rounds(self) -> bool {
        self.0.mode == Mode::Rounds
    }

    pub fn sessions_at_once(self) -> usize {
        if self.has_rounds() { 1 } else { self.0.limits.jobs }
    }

    pub fn starts_early(self) -> bool {
        self.0.early_start && !self.has_rounds()
    }

    /// Which of the four fixed roles of rounds does the task.
    pub fn persona(self, id: TaskId, tree: &Tree) -> Option<&'static str> {
        self.has_rounds().then(|| match tree.role(id) {
            Role::Planner | Role::Subplanner => "Planner",
            Role::Worker => "Developer",
            Role::Verifier if tree[id].path.ends_with(".test") => "Test",
            Role::Verifier => "Auditor",
        })
    }

    /// Whose conversation the task's sessions are, and whether that goes on once the task is over.
    pub(super) fn conversation(self, id: TaskId, tree: &Tree) -> (String, bool) {
        (self.persona(id, tree).unwrap_or(tree.name(id)).to_owned(), self.has_rounds())
    }

    /// The names of the verifiers that the engine adds to a task.
    pub(super) fn verifiers(self, id: TaskId, has_verifier: bool, tree: &Tree) -> Vec<String> {
        let (name, is_wanted) = (&tree.spec(id).name, self.0.verifiers == Verifiers::Always && !has_verifier);
        match id {
            ROOT => Vec::from_iter((is_wanted && self.0.replan).then(|| "_audit".into())),
            _ if self.has_rounds() => vec![format!("{name}.test"), format!("{name}.auditor")],
            _ => Vec::from_iter(is_wanted.then(|| format!("{name}.verifier"))),
        }
    }

    /// A verifier that cannot judge asks the one before it for more evidence, and does not block its target.
    pub(super) fn asks_for_evidence(self, verifier: TaskId, tree: &Tree) -> bool {
        self.persona(verifier, tree) == Some("Auditor") && tree.target(verifier) != Some(ROOT)
    }

    /// Whether a task takes a lane, even one that it does not declare.
    pub(super) fn has_lane(self, spec: &TaskSpec) -> bool {
        self.has_rounds() || !spec.paths_allowed.is_empty()
    }

    /// Where two lanes overlap. It is empty where each is the whole repository.
    pub(super) fn overlap(self, a: &TaskSpec, b: &TaskSpec, shared: &[String]) -> Option<String> {
        if self.has_rounds() { Some(String::new()) } else { plan::overlap(a, b, shared) }
    }

    /// Of new workers, the one with the highest goes first.
    pub(super) fn priority(self, id: TaskId, tree: &Tree) -> u32 {
        if self.has_rounds() { 0 } else { tree.edges(id).chain }
    }

    /// Which types of task a plan at this depth may hold.
    pub fn shape(self, depth: usize) -> Context<'static> {
        let rounds = "in rounds mode every task is a worker, and Test and the Auditor judge each one";
        let (rounds, too_deep) =
            (self.has_rounds().then_some(rounds), self.0.limits.max_depth.is_some_and(|most| depth >= most));
        let no_subplanners =
            rounds.or(too_deep.then_some("--max-depth allows no deeper subplanner; use workers"));
        Context { no_subplanners, no_verifiers: rounds, ..Context::default() }
    }
}
