//! Records for the parts' tests.

use jiff::Timestamp;

use crate::agent::{Agent, Kind};
use crate::git::{Oid, Rev};
use crate::job::{Pool, Role, Slot};
use crate::plan::{TaskSpec, TaskType};
use crate::run::model::*;
use crate::run::table::Rows;
use crate::run::tree::Tree;

pub const A: TaskId = TaskId(1);
pub const B: TaskId = TaskId(2);
pub const C: TaskId = TaskId(3);

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn rev(name: &str) -> Rev {
    Rev { commit: Oid::new(name), tree: Oid::new(format!("tree of {name}")) }
}

pub fn worker(name: &str) -> TaskSpec {
    TaskSpec { name: name.into(), ..TaskSpec::default() }
}

pub fn verifier(name: &str, target: &str) -> TaskSpec {
    TaskSpec { kind: TaskType::Verifier, verifies: Some(target.into()), ..worker(name) }
}

/// The root, and these tasks from [`A`] on, each in the scope beside it.
pub fn tree(tasks: impl IntoIterator<Item = (TaskId, TaskSpec)>) -> Tree {
    let (nodes, specs) = (Rows::one(ROOT, Node::default()), Rows::one(ROOT, TaskSpec::default()));
    let mut tree = Tree::load(&mut Changes { nodes, specs, ..Changes::default() });
    for (parent, spec) in tasks {
        tree.add(Node { path: tree.path_in(parent, &spec.name), parent, ..Node::default() }, spec);
    }
    tree.ids().for_each(|scope| tree.link(scope));
    tree
}

pub fn claude(model: Option<&str>) -> Agent {
    let fields = serde_json::json!({ "kind": Kind::Claude, "model": model });
    serde_json::from_value(fields).unwrap()
}

pub fn slot(number: u32) -> Slot {
    Slot { pool: Pool::Work, number: number as _ }
}

/// A worker's session.
pub fn session(task: TaskId, slot: Slot) -> Job {
    let session = Session {
        role: Role::Worker,
        agent: claude(None),
        continues: None,
        reservation: None,
        notifications: 0,
        moves: 0,
        asked: 0,
    };
    Job {
        name: String::new(),
        task,
        kind: JobKind::Session(Box::new(session)),
        slot,
        port: 0,
        rev: rev("base"),
        merge: None,
        grants: Vec::new(),
        issued: at(0),
        cancelled: None,
        end: None,
    }
}
