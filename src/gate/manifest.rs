//! Files of which only some keys are protected, so that a new dependency or a new script stays free. No I/O.

use std::fmt;

use globset::GlobBuilder;
use serde_json::Value;

use super::shell::base_name;

pub(super) const PACKAGE: &str = "package.json";
pub(super) const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";

/// One thing that a manifest says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// An entry under `scripts`.
    Script(String),
    /// Any other value, by its dotted path.
    Setting(&'static str),
    /// Whether the workspace holds the package in this directory below it.
    Member(String),
}

impl Key {
    pub(super) fn value(&self, manifest: &Value) -> Value {
        match self {
            Key::Script(name) => manifest["scripts"][name].clone(),
            Key::Setting(path) => path.split('.').fold(manifest, |table, name| &table[name]).clone(),
            Key::Member(directory) => Members::of(manifest).hold(directory).into(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Script(name) => write!(f, "scripts.{name}"),
            Key::Setting(path) => f.write_str(path),
            Key::Member(_) => f.write_str("the packages that it lists"),
        }
    }
}

/// A file that is missing or broken says nothing.
pub(super) fn parse(path: &str, contents: Option<&[u8]>) -> Value {
    let text = encoding_rs::UTF_8.decode(contents.unwrap_or_default()).0;
    match base_name(path) {
        PACKAGE => serde_json::from_str(&text).unwrap_or_default(),
        PNPM_WORKSPACE => serde_saphyr::from_str(&text).unwrap_or_default(),
        _ => toml::from_str(&text).unwrap_or_default(),
    }
}

/// The directories that a workspace takes for its packages, each pattern with whether it adds or removes them.
#[derive(Debug)]
pub(super) struct Members(Vec<(globset::GlobMatcher, bool)>);

impl Members {
    pub(super) fn of(manifest: &Value) -> Self {
        let lists = [&manifest["workspaces"], &manifest["workspaces"]["packages"], &manifest["packages"]];
        let patterns = lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let compile = |pattern: &str| {
            let directory = pattern.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/');
            let glob = GlobBuilder::new(&format!("{directory}/{PACKAGE}")).literal_separator(true).build();
            Some((glob.ok()?.compile_matcher(), !pattern.starts_with('!')))
        };
        Self(patterns.filter_map(compile).collect())
    }

    pub(super) fn hold(&self, directory: &str) -> bool {
        let manifest = format!("{directory}/{PACKAGE}");
        let mut matching = self.0.iter().filter(|(glob, _)| glob.is_match(&manifest)).peekable();
        matching.peek().is_some() && matching.all(|(_, adds)| *adds)
    }
}
