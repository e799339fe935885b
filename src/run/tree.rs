//! The tasks as their plans state them, and the edges between them.

use std::collections::HashMap;
use std::ops::Index;

use super::model::{Changes, Node, ROOT, ROOT_NAME, TaskId};
use super::table::Table;
use crate::job::Role;
use crate::plan::{self, TaskSpec, TaskType};
use crate::text;

#[derive(Debug)]
pub struct Tree {
    nodes: Table<TaskId, Node>,
    specs: Table<TaskId, TaskSpec>,
    by_path: HashMap<String, TaskId>,
    /// By task id.
    edges: Vec<Edges>,
    deepest: usize,
}

#[derive(Debug, Default)]
pub struct Edges {
    pub needs: Vec<TaskId>,
    pub dependants: Vec<TaskId>,
    /// The dropped ones too.
    pub verifiers: Vec<TaskId>,
    /// What a verifier judges.
    pub target: Option<TaskId>,
    /// The longest chain of tasks that cannot start before this one has, itself included.
    pub chain: u32,
    /// Of a scope: all its tasks, the implicit verifiers among them.
    pub children: Vec<TaskId>,
}

impl Index<TaskId> for Tree {
    type Output = Node;

    fn index(&self, id: TaskId) -> &Node {
        &self.nodes[id]
    }
}

impl Tree {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let (nodes, specs) = (Table::load(&mut changes.nodes), Table::load(&mut changes.specs));
        let mut tree = Self { nodes, specs, by_path: HashMap::new(), edges: Vec::new(), deepest: 0 };
        for id in tree.ids() {
            tree.index_node(id);
        }
        for id in tree.ids() {
            tree.link(id);
        }
        tree
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        (changes.nodes, changes.specs) = (self.nodes.take_changes(), self.specs.take_changes());
    }

    /// A task of a plan has its edges once its scope is [linked](Self::link).
    pub(super) fn add(&mut self, node: Node, spec: TaskSpec) -> TaskId {
        let id = self.nodes.push(node);
        self.specs.insert(id, spec);
        self.index_node(id);
        id
    }

    pub(super) fn replace(&mut self, id: TaskId, spec: TaskSpec) {
        self.specs.insert(id, spec);
    }

    fn index_node(&mut self, id: TaskId) {
        let Node { path, parent, implicit, .. } = self.nodes[id].clone();
        self.edges.push(Edges { target: implicit, chain: 1, ..Edges::default() });
        self.by_path.insert(path, id);
        if let Some(target) = implicit {
            self.edges_mut(target).verifiers.push(id);
        }
        if id != ROOT {
            self.edges_mut(parent).children.push(id);
            self.deepest = self.deepest.max(self.depth(parent));
        }
    }

    /// Works out the edges between a scope's tasks, after its plan has changed.
    pub(super) fn link(&mut self, scope: TaskId) {
        let planned = self.planned(scope).collect::<Vec<_>>();
        let chains = plan::chain_lengths(&planned.iter().map(|&id| &self.specs[id]).collect::<Vec<_>>());
        let after_scope = self.edges(scope).chain - 1;
        for (&id, chain) in planned.iter().zip(chains) {
            let edges = &mut self.edges[id.0 as usize];
            edges.verifiers.retain(|&verifier| self.nodes[verifier].implicit.is_some());
            (edges.dependants, edges.chain) = (Vec::new(), chain + after_scope);
        }
        for id in planned {
            let spec = &self.specs[id];
            let needs = spec.depends_on.iter().filter_map(|name| self.child(scope, name)).collect::<Vec<_>>();
            let target = spec.verifies.as_deref().and_then(|name| self.child(scope, name));
            for &need in &needs {
                self.edges_mut(need).dependants.push(id);
            }
            if let Some(target) = target {
                self.edges_mut(target).verifiers.push(id);
            }
            (self.edges_mut(id).needs, self.edges_mut(id).target) = (needs, target);
        }
    }

    fn edges_mut(&mut self, id: TaskId) -> &mut Edges {
        &mut self.edges[id.0 as usize]
    }

    pub fn edges(&self, id: TaskId) -> &Edges {
        &self.edges[id.0 as usize]
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TaskId> + use<> {
        (0..self.nodes.len() as u32).map(TaskId)
    }

    pub fn spec(&self, id: TaskId) -> &TaskSpec {
        &self.specs[id]
    }

    pub fn target(&self, id: TaskId) -> Option<TaskId> {
        self.edges(id).target
    }

    pub fn role(&self, id: TaskId) -> Role {
        match self.specs[id].kind {
            _ if id == ROOT => Role::Planner,
            TaskType::Subplanner => Role::Subplanner,
            TaskType::Worker => Role::Worker,
            TaskType::Verifier => Role::Verifier,
        }
    }

    /// The task that a person means: by its path, or by its name where only one task has it.
    pub fn find(&self, path: &str) -> Result<TaskId, String> {
        let path = path.trim().trim_matches('/');
        let exact = self.by_path.get(if path == ROOT_NAME { "" } else { path });
        let named = self.ids().filter(|&id| self.specs[id].name == path);
        match exact.map_or_else(|| named.collect(), |&id| vec![id])[..] {
            [id] => Ok(id),
            [] if path == "root" => Ok(ROOT),
            [] => Err(match text::nearest(path, self.ids().map(|id| self.name(id))) {
                Some(nearest) => format!("there is no task `{path}`; did you mean `{nearest}`?"),
                None => format!("there is no task `{path}`; `orchestrate status` lists them"),
            }),
            ref several => Err(format!("`{path}` could be {}; give the whole path", self.names(several))),
        }
    }

    /// The task's path, or [`ROOT_NAME`].
    pub fn name(&self, id: TaskId) -> &str {
        if id == ROOT { ROOT_NAME } else { &self.nodes[id].path }
    }

    /// The first few names, with commas between them.
    pub fn names(&self, ids: &[TaskId]) -> String {
        text::list(&ids.iter().map(|&id| self.name(id)).collect::<Vec<_>>(), 8)
    }

    /// A number and the task's path, as one component of a file name or a ref.
    pub(super) fn label(&self, number: u32, id: TaskId) -> String {
        // Git refuses a ref that ends in `.lock`.
        let name = self.name(id).replace('/', ".").replace(".lock", "_lock");
        format!("{number:04}-{}", name[name.len().saturating_sub(120)..].trim_start_matches('.'))
    }

    pub fn path_in(&self, scope: TaskId, name: &str) -> String {
        if scope == ROOT { name.to_owned() } else { format!("{}/{name}", self.nodes[scope].path) }
    }

    pub fn child(&self, scope: TaskId, name: &str) -> Option<TaskId> {
        self.by_path.get(&self.path_in(scope, name)).copied()
    }

    /// The tasks of a scope's plan, in the order in which they were added.
    pub fn planned(&self, scope: TaskId) -> impl DoubleEndedIterator<Item = TaskId> {
        self.edges(scope).children.iter().copied().filter(|&id| self.nodes[id].implicit.is_none())
    }

    /// Everything below a task, each followed by those below it.
    pub fn descendants(&self, id: TaskId) -> Vec<TaskId> {
        let (mut all, mut stack) = (Vec::new(), vec![id]);
        while let Some(next) = stack.pop() {
            all.extend((next != id).then_some(next));
            stack.extend(self.edges(next).children.iter().rev());
        }
        all
    }

    /// The task, then each planner above it, and last the root.
    pub fn lineage(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        std::iter::successors(Some(id), |&id| (id != ROOT).then(|| self.nodes[id].parent))
    }

    pub fn is_within(&self, id: TaskId, ancestor: TaskId) -> bool {
        self.lineage(id).any(|id| id == ancestor)
    }

    pub fn depth(&self, id: TaskId) -> usize {
        self.lineage(id).count() - 1
    }

    /// The most levels of subplanners so far.
    pub fn deepest(&self) -> usize {
        self.deepest
    }
}
