//! The text of all that some commands run, as far as it can be told without running them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::manifest::{self, Key};
use super::protected::{Protected, REPO_CONFIG};
use super::runs::runs;
use super::shell::base_name;
use crate::git::{Oid, Repo};

/// Each script of `base` that the commands run, by its path. Of a manifest, only the entries that they run.
pub fn scripts(repo: &Repo, base: &Oid, commands: &[&str]) -> Result<BTreeMap<String, String>> {
    let mut protected = Protected::new(repo, base, &[])?;
    let mut scripts = BTreeMap::new();
    let mut open: Vec<_> = commands.iter().flat_map(|command| runs("", command)).collect();
    while !open.is_empty() {
        protected.follow(repo, std::mem::take(&mut open))?;
        // A tool's settings may name a variable that only another of its uses needs, as `.npmrc` does a token.
        let is_script = |path: &str| {
            path != REPO_CONFIG
                && !base_name(path).starts_with('.')
                && !path.contains(".yarn/")
                && !path.contains(".cargo/")
        };
        for (path, _) in protected.paths().into_iter().filter(|&(path, exists)| exists && is_script(path)) {
            let (contents, keys) = (repo.read_file(base, path)?, protected.keys(path));
            let text = if keys.is_empty() {
                String::from_utf8_lossy(&contents.unwrap_or_default()).into_owned()
            } else {
                let manifest = manifest::parse(path, contents.as_deref());
                let entries =
                    keys.iter().filter(|key| matches!(key, Key::Script(_))).map(|key| key.value(&manifest));
                entries.filter_map(|entry| Some(format!("{}\n", entry.as_str()?))).collect()
            };
            let is_shell = path.ends_with(".sh")
                || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"));
            if is_shell && !scripts.contains_key(path) {
                open.extend(runs("", &text));
            }
            scripts.insert(path.to_owned(), text);
        }
    }
    Ok(scripts)
}
