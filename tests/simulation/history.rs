//! A model of git in which each task has one file, and a file's contents are a version number.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use orchestrate::git::{Oid, Rev};
use orchestrate::plan::Plan;
use orchestrate::run::{Revision, TaskId};

pub type Files = BTreeMap<TaskId, u32>;

pub fn start_file(starting_ref: &str) -> TaskId {
    TaskId(1_000_000 + starting_ref.parse::<u32>().unwrap())
}

#[derive(Default)]
pub struct History {
    commits: Vec<Files>,
    /// The versions that turn the run's check red.
    pub broken: BTreeSet<(TaskId, u32)>,
}

impl History {
    pub fn commit(&mut self, files: Files) -> Rev {
        let mut hasher = DefaultHasher::new();
        files.hash(&mut hasher);
        self.commits.push(files);
        Rev {
            commit: Oid::new((self.commits.len() - 1).to_string()),
            tree: Oid::new(hasher.finish().to_string()),
        }
    }

    /// A plan as the engine reads it. A `startingRef` is a number, and names a commit that has only that file.
    pub fn revision(&mut self, plan: Plan) -> Revision {
        let names = plan.tasks.iter().filter_map(|task| task.starting_ref.clone());
        let starts =
            names.map(|name| (name.clone(), self.commit([(start_file(&name), 1)].into()).commit)).collect();
        Revision { plan, starts, faults: Vec::new() }
    }

    pub fn files(&self, commit: &Oid) -> &Files {
        &self.commits[commit.as_str().parse::<usize>().unwrap()]
    }

    pub fn merged(&self, ours: &Oid, theirs: Option<&Oid>) -> Files {
        let mut files = self.files(ours).clone();
        for (&task, &version) in theirs.into_iter().flat_map(|theirs| self.files(theirs)) {
            let kept = files.entry(task).or_default();
            *kept = version.max(*kept);
        }
        files
    }

    /// Every other broken version breaks the set-up too.
    pub fn can_be_set_up(&self, commit: &Oid) -> bool {
        self.files(commit)
            .iter()
            .all(|(&task, &version)| version % 2 == 0 || !self.broken.contains(&(task, version)))
    }

    pub fn is_green(&self, commit: &Oid) -> bool {
        self.files(commit).iter().all(|(&task, &version)| !self.broken.contains(&(task, version)))
    }
}
