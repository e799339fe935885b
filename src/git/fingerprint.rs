//! Noticing that something changed which belongs to the person.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::repo::Repo;
use crate::digest::Digest;
use crate::text;
use crate::threads::both;

/// The state of the person's branches, tags, stash, config, hooks and checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(Vec<(Thing, String)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Thing {
    Branch(String),
    Tag(String),
    Stash(String),
    Setting(String),
    Hook(String),
    Head,
    /// Git can no longer work in the checkout, as after `core.bare` was set.
    Unreadable,
    Uncommitted(String),
}

impl Repo {
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let (things, files) = both(|| self.things_in_git_dir(), || self.things_in_checkout());
        Ok(Fingerprint(things?.into_iter().chain(files).collect::<BTreeMap<_, _>>().into_iter().collect()))
    }

    fn things_in_git_dir(&self) -> Result<BTreeMap<Thing, String>> {
        let mut things = BTreeMap::new();
        let format = "--format=%(refname) %(objectname)";
        let refs =
            self.git().args(["for-each-ref", format, "refs/heads", "refs/tags", "refs/stash"]).run()?.text();
        for (name, at) in refs.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(branch) =
                name.strip_prefix("refs/heads/").filter(|branch| !branch.starts_with("orch/"))
            {
                things.insert(Thing::Branch(branch.into()), at.into());
            } else if let Some(tag) = name.strip_prefix("refs/tags/") {
                things.insert(Thing::Tag(tag.into()), at.into());
            } else if name == "refs/stash" {
                let stash = self.git().args(["rev-list", "--walk-reflogs", name, "--"]).run()?.text();
                things.extend(stash.lines().map(|entry| (Thing::Stash(entry.into()), String::new())));
            }
        }
        for (key, value) in self.settings_in(&self.git_dir().join("config"))? {
            // A fingerprint is stored, and a value may be a secret.
            let digest = Digest::default().field(value).hex();
            things.entry(Thing::Setting(key)).or_default().push_str(&digest);
        }
        for hook in fs::read_dir(self.git_dir().join("hooks")).into_iter().flatten().flatten() {
            things.insert(Thing::Hook(hook.file_name().to_string_lossy().into()), stat(&hook.path()));
        }
        if self.checkout().is_some() {
            let head = match self.current_branch()? {
                Some(branch) => branch,
                None => self.resolve("HEAD")?.map(|head| head.commit.to_string()).unwrap_or_default(),
            };
            things.insert(Thing::Head, head);
        }
        Ok(things)
    }

    fn things_in_checkout(&self) -> Vec<(Thing, String)> {
        let Some(checkout) = self.checkout() else { return Vec::new() };
        let Ok(paths) = self.uncommitted() else { return vec![(Thing::Unreadable, String::new())] };
        paths.iter().map(|path| (Thing::Uncommitted(path.clone()), stat(&checkout.join(path)))).collect()
    }

    pub(super) fn settings_in(&self, file: &Path) -> Result<Vec<(String, String)>> {
        Ok(self.git().args(["config", "--list", "-z", "--file"]).arg(file).run()?.settings().collect())
    }
}

impl Fingerprint {
    /// One line for each difference. Settings may hold secrets, so their values are never shown.
    pub fn changes_since(&self, before: &Fingerprint) -> Vec<String> {
        let [before, now] = [before, self].map(|fingerprint| BTreeMap::from_iter(fingerprint.0.clone()));
        let things: BTreeSet<_> = now.keys().chain(before.keys()).collect();
        let states = things.iter().map(|&thing| (thing, before.get(thing), now.get(thing)));
        let is_blind = things.contains(&Thing::Unreadable);
        let changed = states.filter(|(thing, was, is)| match (thing, was, is) {
            (Thing::Uncommitted(_), ..) if is_blind => false,
            // The first release stored decimal digests, which say nothing about these.
            (Thing::Setting(_), Some(was), Some(_)) if was.bytes().all(|byte| byte.is_ascii_digit()) => false,
            _ => was != is,
        });
        changed.map(|(thing, was, is)| text::one_line(&describe(thing, was, is), 400)).collect()
    }
}

fn describe(thing: &Thing, was: Option<&String>, is: Option<&String>) -> String {
    let fate = match (was, is) {
        (None, _) => "was added",
        (_, None) => "was removed",
        _ => "was changed",
    };
    let origin = was.map(|was| format!("; it was at {was}")).unwrap_or_default();
    match thing {
        Thing::Branch(name) => format!("the branch {name} {fate}{origin}"),
        Thing::Tag(name) => format!("the tag {name} {fate}{origin}"),
        Thing::Stash(commit) => format!("the stash entry {commit} {fate}"),
        Thing::Setting(key) => format!("the setting {key} in the repository's config {fate}"),
        Thing::Hook(name) => format!("the hook {name} {fate}"),
        Thing::Head => format!("the checkout's HEAD {fate}{origin}"),
        Thing::Unreadable if is.is_some() => "`git status` now fails in the checkout".into(),
        Thing::Unreadable => "`git status` works again in the checkout".into(),
        Thing::Uncommitted(path) if is.is_none() => {
            format!("the uncommitted changes to {path} in the checkout are gone")
        }
        Thing::Uncommitted(path) => format!("{path} was changed in the checkout"),
    }
}

fn stat(file: &Path) -> String {
    let found = fs::symlink_metadata(file);
    found
        .map(|it| format!("{} {} {}.{}", it.mode(), it.len(), it.mtime(), it.mtime_nsec()))
        .unwrap_or_default()
}
