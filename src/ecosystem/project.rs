//! A commit's files, and one directory of them that holds a project.

use std::collections::BTreeMap;

use serde_json::Value;

/// A manifest below one of these is not one of the repository's own projects.
const NOT_PROJECTS: &str = "__fixtures__ __tests__ bench benches benchmark benchmarks ci demo demos deps doc docs \
    e2e example examples extern external fixture fixtures fuzz fuzzing node_modules playground requirements sample \
    samples scripts spec template templates test test-data testdata tests third-party third_party vendor";
/// As in `services/billing/api`.
const DEEPEST_PROJECT: usize = 3;

/// Every committed file, with its text if [`reads`](super::reads) asks for it.
pub struct Sources(pub BTreeMap<String, String>);

#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub sources: &'a Sources,
    /// Empty for the top of the repository.
    pub dir: &'a str,
}

impl<'a> Project<'a> {
    /// The files at any depth, by their paths from here.
    pub fn files(self) -> impl Iterator<Item = &'a str> {
        let start = join(self.dir, "");
        self.sources.0.range(start.clone()..).map_while(move |(path, _)| path.strip_prefix(&start))
    }

    pub fn has(self, path: &str) -> bool {
        self.sources.0.contains_key(&join(self.dir, path))
    }

    pub fn has_any(self, paths: &[&str]) -> bool {
        paths.iter().any(|path| self.has(path))
    }

    /// A file in this very directory, by the first of the patterns that has one.
    pub fn first(self, patterns: &[&str]) -> Option<&'a str> {
        let here = |pattern: &&str| self.files().find(|path| !path.contains('/') && is_named(path, pattern));
        patterns.iter().find_map(here)
    }

    pub fn text(self, path: &str) -> &'a str {
        self.sources.0.get(&join(self.dir, path)).map_or("", String::as_str)
    }

    /// A file that is missing or broken says nothing.
    pub fn toml(self, path: &str) -> Value {
        toml::from_str(self.text(path)).unwrap_or_default()
    }

    pub fn json(self, path: &str) -> Value {
        serde_json::from_str(self.text(path)).unwrap_or_default()
    }
}

/// Whether the path's last part is `pattern`, in which a leading `*` stands for any text.
pub fn is_named(path: &str, pattern: &str) -> bool {
    pattern.strip_prefix('*').map_or(split(path).1 == pattern, |end| path.ends_with(end))
}

/// The directory and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn join(dir: &str, path: &str) -> String {
    if dir.is_empty() { path.to_owned() } else { format!("{dir}/{path}") }
}

/// Whether `inner` is `dir`, or below it.
pub fn holds(dir: &str, inner: &str) -> bool {
    dir == inner || inner.starts_with(&join(dir, ""))
}

pub fn may_hold_project(dir: &str) -> bool {
    let is_foreign = |name: &str| {
        name.starts_with('.') || NOT_PROJECTS.split_whitespace().any(|it| it.eq_ignore_ascii_case(name))
    };
    dir.split('/').count() <= DEEPEST_PROJECT && !dir.split('/').any(is_foreign)
}

/// The command, as it is run from the top of the repository.
pub fn in_dir(dir: &str, command: &str) -> String {
    match dir {
        "" => command.to_owned(),
        dir if dir.starts_with('-') => in_dir(&format!("./{dir}"), command),
        dir => format!("cd {} && {command}", crate::text::shell_word(dir)),
    }
}
