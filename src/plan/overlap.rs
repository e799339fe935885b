//! Which tasks must not run together, because they could change the same file or need the same resource.

use std::collections::BTreeSet;
use std::path::Path;

use super::fault::quoted;
use super::glob::{Globs, stem};
use super::graph::Graph;
use super::types::{TaskSpec, TaskType};

/// Two tasks that will take turns, though neither depends on the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serialised {
    pub first: String,
    pub second: String,
    pub why: String,
}

/// The patterns over which two declared lanes share a path outside `shared`, if there are any.
///
/// The lockfiles that a lane gains from its manifests do not count, or a workspace would run one task at a time.
pub fn overlap(a: &TaskSpec, b: &TaskSpec, shared: &[String]) -> Option<String> {
    let pairs = declared(a).iter().flat_map(|left| declared(b).iter().map(move |right| (left, right)));
    let mut excepted = a.paths_forbidden.iter().chain(&b.paths_forbidden).chain(shared).peekable();
    let has_exceptions = excepted.peek().is_some();
    let mut except = None;
    let (left, right) = pairs.filter(|(left, right)| stem(left).zip(stem(right)).all(|(l, r)| l == r)).find(
        |(left, right)| {
            let except = except.get_or_insert_with(|| Globs::new(&mut excepted));
            left == right && !has_exceptions || paths(left, right).meets(&paths(right, left), except)
        },
    )?;
    Some(if left == right { quoted(left) } else { format!("{} and {}", quoted(left), quoted(right)) })
}

/// What a pattern matches, if a last name with an extension is a file's: `README.md` holds no `*.rs`.
///
/// A `/` after that name, here or in the `other` pattern, shows that it is a directory after all.
fn paths(pattern: &str, other: &str) -> Globs {
    Globs::with_files([pattern], |path| {
        let name = path.rsplit('/').next().unwrap_or(path);
        Path::new(name).extension().is_some() && !other.contains(&format!("{name}/"))
    })
}

/// The lane that the task declares. Verifiers and scouts land no changes, so theirs is of no account.
fn declared(task: &TaskSpec) -> &[String] {
    if task.read_only || task.kind == TaskType::Verifier { &[] } else { &task.paths_allowed }
}

/// Up to `limit` pairs of tasks that a resource or an overlap keeps apart, in the plan's order.
pub fn serialised(tasks: &[TaskSpec], shared: &[String], limit: usize) -> Vec<Serialised> {
    let all: Vec<_> = tasks.iter().collect();
    let precedence = Graph::new(&all).precedence();
    // Two tasks can clash only if a key of one starts with a key of the other, and sorting puts such keys
    // together. A resource's key starts with a `/`, which no stem does.
    let mut keys: Vec<(String, usize)> = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        keys.extend(declared(task).iter().map(|pattern| (stem(pattern).collect(), index)));
        keys.extend(task.resources.iter().map(|name| (format!("/{name}/"), index)));
    }
    keys.sort_unstable();
    let mut found = Vec::new();
    let mut taken = BTreeSet::new();
    'search: for (at, (key, a)) in keys.iter().enumerate() {
        let later = &keys[at + 1..];
        for (_, b) in &later[..later.partition_point(|(other, _)| other.starts_with(key))] {
            let pair = (*a.min(b), *a.max(b));
            if found.len() == limit {
                break 'search;
            } else if a != b
                && !precedence.orders(*a, *b)
                && !taken.contains(&pair)
                && let Some(why) = clash(&tasks[pair.0], &tasks[pair.1], shared)
            {
                taken.insert(pair);
                found.push((pair, why));
            }
        }
    }
    found.sort();
    let name = |index: usize| tasks[index].name.clone();
    found.into_iter().map(|((a, b), why)| Serialised { first: name(a), second: name(b), why }).collect()
}

fn clash(a: &TaskSpec, b: &TaskSpec, shared: &[String]) -> Option<String> {
    // A verifier runs inside its target's turn.
    let judges = |verifier: &TaskSpec, target: &TaskSpec| verifier.verifies.as_ref() == Some(&target.name);
    let resource =
        a.resources.iter().find(|name| b.resources.contains(name) && !judges(a, b) && !judges(b, a));
    let resource = resource.map(|name| format!("both need the resource {}", quoted(name)));
    resource.or_else(|| overlap(a, b, shared).map(|place| format!("their lanes overlap at {place}")))
}
