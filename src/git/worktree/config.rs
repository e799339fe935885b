//! A slot's git config: the person's settings for this repository, made fit for work that nobody attends.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::record::SPARSE_PATTERNS;
use crate::git::command::{Git, UNATTENDED, is_true};
use crate::git::environment::{EMAIL, NAME};
use crate::git::id::Oid;

/// Settings that describe the person's own directories, by the start of their keys.
const NOT_COPIED: [&str; 8] = [
    "core.bare",
    "core.hookspath",
    "core.repositoryformatversion",
    "core.worktree",
    "extensions.",
    "include.",
    "includeif.",
    "maintenance.",
];

/// The user's config may give these by the repository's place (`includeIf`), which is not the slot's.
const COPIED_FROM_ANY_FILE: [&str; 3] = ["core.excludesfile", "filter.", "user."];

/// A transport that does not exist. Git's complaint about it tells the agent the rule.
const NO_PUSH: &str = "sessions-may-not-push://";

/// Every setting that holds in the person's checkout, in rising precedence.
pub struct PersonsConfig {
    pub git_dir: PathBuf,
    settings: Vec<ConfigEntry>,
}

struct ConfigEntry {
    key: String,
    value: String,
    /// It comes from the repository, so git does not find it in a slot by itself.
    is_local: bool,
}

impl PersonsConfig {
    pub fn read(git_dir: PathBuf) -> Result<PersonsConfig> {
        let list = Git::at(&git_dir, &git_dir).args(["config", "--list", "--show-scope", "-z"]).run()?;
        let fields: Vec<_> = list.settings().collect();
        let scoped = fields.chunks_exact(2).map(|pair| (pair[0].0.as_str(), pair[1].clone()));
        let settings = scoped.filter(|(scope, _)| *scope != "command").map(|(scope, (key, value))| {
            ConfigEntry { key, value, is_local: matches!(scope, "local" | "worktree") }
        });
        Ok(PersonsConfig { settings: settings.collect(), git_dir })
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    pub fn sparse_patterns(&self) -> Option<Vec<u8>> {
        let is_sparse = self.get("core.sparsecheckout").is_some_and(is_true);
        is_sparse.then(|| fs::read(self.git_dir.join(SPARSE_PATTERNS)))?.ok()
    }

    pub fn has_cone(&self) -> bool {
        self.get("core.sparsecheckoutcone").is_some_and(is_true)
    }

    /// Whether git-crypt is unlocked here.
    pub fn decrypts(&self) -> bool {
        self.settings.iter().any(|entry| entry.key.starts_with("filter.git-crypt"))
    }

    /// The `config` file of a slot's git directory, whose objects are named like `sample`.
    pub fn for_slot(&self, git_dir: &Path, sample: &Oid, may_push: bool) -> String {
        let mut file = String::new();
        let mut set = |key: &str, value: &str| file.push_str(&config_line(key, value));
        let is_sha256 = sample.format() == "sha256";
        set("core.repositoryformatversion", if is_sha256 { "1" } else { "0" });
        if is_sha256 {
            set("extensions.objectformat", "sha256");
        }
        self.get("extensions.partialclone").inspect(|remote| set("extensions.partialclone", remote));
        for ConfigEntry { key, value, is_local } in &self.settings {
            let is_among = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
            if *is_local && !may_push && is_of_remote(key, ".pushurl") {
                // Git does not apply `pushInsteadOf` to an explicit push address.
                set(key, &format!("{NO_PUSH}{value}"));
            } else if (*is_local && !is_among(&NOT_COPIED)) || is_among(&COPIED_FROM_ANY_FILE) {
                set(key, value);
            }
        }
        UNATTENDED.iter().for_each(|(key, value)| set(key, value));
        // The logs are how a snapshot finds the commits that a session abandoned.
        set("core.logAllRefUpdates", "true");
        // Hook installers refuse to work while there is a path, so one is set only to outweigh the user's.
        for (key, own) in [("core.hookspath", "hooks"), ("lfs.storage", "lfs")] {
            if self.settings.iter().any(|entry| entry.key == key && (own == "lfs" || !entry.is_local)) {
                set(key, &git_dir.join(own).to_string_lossy());
            }
        }
        for (key, fallback) in [("user.name", NAME), ("user.email", EMAIL)] {
            if self.get(key).is_none_or(str::is_empty) {
                set(key, fallback);
            }
        }
        if !may_push {
            // A push to a local path that is no remote still works, since test suites do that.
            let addresses =
                self.of_remotes(".url").chain(self.of_remotes(".pushurl")).map(|it| it.value.as_str());
            for start in addresses.chain(["https://", "http://", "ssh://", "git://", "git@"]) {
                set(&format!("url.{NO_PUSH}.pushInsteadOf"), start);
            }
            // Git finds the user's own push addresses by itself, so they can only be redirected.
            for entry in self.of_remotes(".pushurl").filter(|entry| !entry.is_local) {
                set(&format!("url.{NO_PUSH}.insteadOf"), &entry.value);
            }
        }
        file
    }

    fn of_remotes(&self, end: &str) -> impl Iterator<Item = &ConfigEntry> {
        self.settings.iter().filter(move |entry| is_of_remote(&entry.key, end))
    }
}

fn is_of_remote(key: &str, end: &str) -> bool {
    key.starts_with("remote.") && key.ends_with(end)
}

/// One setting in git's syntax, with its own section header.
pub fn config_line(key: &str, value: &str) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let Some((section, name)) = key.rsplit_once('.') else { return String::new() };
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    format!("[{header}]\n\t{name} = {}\n", quoted(value))
}
