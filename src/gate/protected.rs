//! The paths that decide what the checks mean, worked out from a base and the commands that run on it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::base::Base;
use super::manifest::{Key, Members, PACKAGE, PNPM_WORKSPACE};
use super::runs::{Run, runs};
use super::shell::{ancestors, join};
use super::test_files::is_test;
use crate::git::{Oid, Repo};
use crate::plan::Globs;

/// The repository's settings, which hold its checks.
pub const REPO_CONFIG: &str = "orchestrate.toml";

/// The entries under `scripts` that an install runs.
const INSTALL_HOOKS: [&str; 9] = [
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
    "dependencies",
    "pnpm:devPreinstall",
];
/// Each of these can name the shell that runs a script, or code that runs before it.
const PACKAGE_SETTINGS: [&str; 6] =
    [".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".pnpmfile.mjs", "bunfig.toml"];
const PNPM_SETTINGS: [&str; 6] =
    ["scriptShell", "shellEmulator", "nodeOptions", "pnpmfile", "globalPnpmfile", "configDependencies"];
/// Where a project keeps its own copy of Yarn.
const YARN_PROGRAMS: [&str; 2] = [".yarn/releases/", ".yarn/plugins/"];
/// These can name a runner for tests, a wrapper for the compiler, or another meaning for `cargo clippy`.
const CARGO_SETTINGS: [&str; 2] = [".cargo/config.toml", ".cargo/config"];

#[derive(Debug)]
pub(super) struct Protected {
    pub(super) base: Base,
    globs: Globs,
    /// The same, as the person wrote them.
    patterns: Vec<String>,
    /// Whole files. One that is not on the base would be obeyed if it were added, as `GNUmakefile` for `Makefile`.
    files: BTreeSet<String>,
    /// Manifests, of which only these keys are protected.
    keys: BTreeMap<String, BTreeSet<Key>>,
    /// The manifests that list a workspace's packages, each with its directory and its list.
    workspaces: BTreeMap<String, (String, Members)>,
    followed: HashSet<Run>,
}

impl Protected {
    pub(super) fn new(repo: &Repo, base: &Oid, patterns: &[String]) -> Result<Self> {
        let mut protected = Self {
            base: Base::list(repo, base)?,
            globs: Globs::new(patterns),
            patterns: patterns.to_vec(),
            files: BTreeSet::from([REPO_CONFIG.to_owned()]),
            keys: BTreeMap::new(),
            workspaces: BTreeMap::new(),
            followed: HashSet::new(),
        };
        // The default set-up runs these tools, and so may any script.
        let cargo = protected.base.has("Cargo.toml").then(|| Run::Cargo(String::new()));
        protected.follow(repo, [Run::PackageManager(String::new())].into_iter().chain(cargo).collect())?;
        Ok(protected)
    }

    /// Protects what these run, and what that runs in turn.
    pub(super) fn follow(&mut self, repo: &Repo, mut open: Vec<Run>) -> Result<()> {
        // After an error none of these counts as followed, since what it runs may still be open.
        let mut followed = HashSet::new();
        while let Some(run) = open.pop() {
            if self.followed.contains(&run) || followed.contains(&run) {
                continue;
            }
            match &run {
                Run::File(candidates) => self.add_first(repo, candidates)?,
                Run::Shadow(paths) => {
                    self.files.extend(paths.iter().filter(|path| !self.base.has(path)).cloned())
                }
                Run::Cargo(directory) => self.add_cargo(repo, directory)?,
                Run::PackageManager(directory) => open.extend(self.add_packages(repo, directory)?),
                Run::Script { directory, name } => open.extend(self.add_script(repo, directory, name)?),
                Run::Workspace { directory, filters, name } => {
                    open.extend(self.add_members(repo, directory, filters, name)?);
                }
            }
            followed.insert(run);
        }
        self.followed.extend(followed);
        Ok(())
    }

    fn add_first(&mut self, repo: &Repo, candidates: &[String]) -> Result<()> {
        for (index, path) in candidates.iter().enumerate() {
            let route = self.base.route(repo, path)?;
            if !route.is_empty() {
                self.files.extend(route.into_iter().chain(candidates[..index].iter().cloned()));
                break;
            }
        }
        Ok(())
    }

    fn add_settings(&mut self, repo: &Repo, directory: &str, names: &[&str]) -> Result<()> {
        for path in ancestors(directory).flat_map(|above| names.iter().map(move |name| join(above, name))) {
            self.files.extend(self.base.route(repo, &path)?);
            self.files.insert(path);
        }
        Ok(())
    }

    fn add_keys(&mut self, manifest: String, keys: impl IntoIterator<Item = Key>) {
        self.keys.entry(manifest).or_default().extend(keys);
    }

    fn add_cargo(&mut self, repo: &Repo, directory: &str) -> Result<()> {
        for above in ancestors(directory) {
            for name in ["rust-toolchain", "rust-toolchain.toml"] {
                self.add_keys(join(above, name), [Key::Setting("toolchain.path")]);
            }
        }
        self.add_settings(repo, directory, &CARGO_SETTINGS)
    }

    /// The directories of the packages at or above this one, nearest first.
    fn packages_above<'a>(&self, directory: &'a str) -> Vec<&'a str> {
        let is_package =
            |above: &&str| [PACKAGE, PNPM_WORKSPACE].iter().any(|name| self.base.has(&join(above, name)));
        ancestors(directory).filter(is_package).collect()
    }

    /// Protects what a package manager obeys when it is started there, and returns what an install runs.
    fn add_packages(&mut self, repo: &Repo, directory: &str) -> Result<Vec<Run>> {
        let mut packages = Vec::new();
        for root in self.packages_above(directory) {
            self.add_keys(join(root, PNPM_WORKSPACE), PNPM_SETTINGS.map(Key::Setting));
            let is_yarn = |path: &&str| YARN_PROGRAMS.iter().any(|dir| path.starts_with(&join(root, dir)));
            self.files.extend(self.base.paths().filter(is_yarn).map(String::from));
            self.add_settings(repo, directory, &PACKAGE_SETTINGS)?;
            packages.push(root.to_owned());
            packages.extend(self.members(repo, root)?.into_iter().map(|(_, member)| join(root, &member)));
        }
        let mut further = Vec::new();
        for package in packages {
            self.add_settings(repo, &package, &PACKAGE_SETTINGS)?;
            further.extend(self.add_entries(repo, &package, INSTALL_HOOKS.map(String::from))?);
        }
        Ok(further)
    }

    /// The packages of the workspace at `root`: the manifest that lists each, and its directory below `root`.
    fn members(&mut self, repo: &Repo, root: &str) -> Result<Vec<(String, String)>> {
        let (mut found, inside) = (Vec::new(), join(root, ""));
        for list in [PACKAGE, PNPM_WORKSPACE].map(|name| join(root, name)) {
            let members = Members::of(&self.base.manifest(repo, &list)?);
            let below = self
                .base
                .paths()
                .filter_map(|path| path.strip_prefix(&inside)?.strip_suffix("/package.json"));
            found.extend(
                below.filter(|below| members.hold(below)).map(|below| (list.clone(), below.to_owned())),
            );
            self.workspaces.insert(list, (inside.clone(), members));
        }
        self.base
            .read(repo, &Vec::from_iter(found.iter().map(|(_, below)| join(&join(root, below), PACKAGE))))?;
        Ok(found)
    }

    /// Keeps in the workspace each package that has the script, and returns those scripts.
    fn add_members(
        &mut self,
        repo: &Repo,
        directory: &str,
        filters: &[String],
        name: &str,
    ) -> Result<Vec<Run>> {
        let mut packages = Vec::new();
        for root in self.packages_above(directory) {
            for (list, below) in self.members(repo, root)? {
                let package = join(root, &below);
                packages.push((self.base.manifest(repo, &join(&package, PACKAGE))?, list, below, package));
            }
        }
        let is_picked = |filter: &str, manifest: &serde_json::Value, below: &str| {
            manifest["name"] == filter || below == filter.trim_start_matches("./").trim_end_matches('/')
        };
        // A filter that names no one package is a pattern, which could pick any.
        let is_exact = |filter: &String| {
            packages.iter().any(|(manifest, _, below, _)| is_picked(filter, manifest, below))
        };
        let picks_all = filters.is_empty() || !filters.iter().all(is_exact);
        let mut further = Vec::new();
        for (manifest, list, below, package) in packages {
            let is_called = picks_all || filters.iter().any(|filter| is_picked(filter, &manifest, &below));
            if is_called && !manifest["scripts"][name].is_null() {
                self.add_keys(list, [Key::Member(below)]);
                self.add_keys(join(&package, PACKAGE), (!filters.is_empty()).then_some(Key::Setting("name")));
                further.push(Run::Script { directory: package, name: name.to_owned() });
            }
        }
        Ok(further)
    }

    /// Protects the entry in the nearest `package.json`, and returns what that entry runs in turn.
    fn add_script(&mut self, repo: &Repo, directory: &str, name: &str) -> Result<Vec<Run>> {
        let Some(&package) = self.packages_above(directory).first() else { return Ok(Vec::new()) };
        let manifest = self.base.manifest(repo, &join(package, PACKAGE))?;
        let prefix = name.ends_with('*').then(|| name.trim_end_matches('*'));
        let names = manifest["scripts"].as_object().into_iter().flat_map(|scripts| scripts.keys());
        let called = names.filter(|key| prefix.map_or(*key == name, |prefix| key.starts_with(prefix)));
        // The hooks are protected even where they are absent, since a new one would run too.
        self.add_entries(
            repo,
            package,
            called.flat_map(|name| ["pre", "", "post"].map(|hook| format!("{hook}{name}"))),
        )
    }

    fn add_entries(
        &mut self,
        repo: &Repo,
        package: &str,
        names: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Run>> {
        let path = join(package, PACKAGE);
        let manifest = self.base.manifest(repo, &path)?;
        let mut further = Vec::new();
        for key in names.into_iter().map(Key::Script) {
            further.extend(runs(package, key.value(&manifest).as_str().unwrap_or_default()));
            self.add_keys(path.clone(), [key]);
        }
        Ok(further)
    }

    /// Whether any change to the path is protected.
    pub(super) fn covers(&self, path: &str) -> bool {
        self.files.contains(path) || self.globs.matches(path) || self.is_environment(path)
    }

    /// Whether the path is in a directory whose programs go ahead of the machine's, and which only a set-up should fill.
    fn is_environment(&self, path: &str) -> bool {
        let is_first_on_path = |directory: &&str| match directory.rsplit('/').next() {
            Some(".venv" | "node_modules") => !self.base.has_directory(directory),
            _ => directory.ends_with("node_modules/.bin") || directory.ends_with(".venv/bin"),
        };
        let environment = ancestors(path).filter(is_first_on_path).last();
        environment.or(path.strip_suffix("/pyvenv.cfg")).is_some_and(|directory| !is_test(directory))
    }

    /// The protected keys of the manifest at `path`. A package that is new to a workspace has install hooks too.
    pub(super) fn keys(&self, path: &str) -> Vec<Key> {
        let is_member = |(inside, members): &(String, Members)| {
            let below = path.strip_prefix(inside).and_then(|below| below.strip_suffix("/package.json"));
            below.is_some_and(|below| members.hold(below))
        };
        match self.keys.get(path) {
            Some(keys) => keys.iter().cloned().collect(),
            None if self.workspaces.values().any(is_member) => {
                INSTALL_HOOKS.map(|hook| Key::Script(hook.into())).into()
            }
            None => Vec::new(),
        }
    }

    /// Every protected path that can be named, and whether the base has it.
    pub(super) fn paths(&self) -> BTreeMap<&str, bool> {
        let named = self.files.iter().chain(self.keys.keys()).map(String::as_str);
        let matched = self.base.paths().filter(|path| !self.patterns.is_empty() && self.globs.matches(path));
        named.chain(matched).map(|path| (path, self.base.has(path))).collect()
    }

    /// As agents are told them.
    pub(super) fn describe(&self) -> Vec<String> {
        let files = self.files.iter().filter(|path| self.base.has(path) || *path == REPO_CONFIG);
        let mut lines: BTreeSet<_> = files.chain(&self.patterns).cloned().collect();
        for (path, keys) in self.keys.iter().filter(|(path, _)| self.base.has(path)) {
            let is_hook =
                |key: &&Key| matches!(key, Key::Script(name) if INSTALL_HOOKS.contains(&name.as_str()));
            let names: BTreeSet<_> = keys.iter().filter(|key| !is_hook(key)).map(Key::to_string).collect();
            if !names.is_empty() {
                lines.insert(format!("{path} (only {})", Vec::from_iter(names).join(", ")));
            }
        }
        let installs =
            "install hooks such as scripts.postinstall, and a package manager's settings such as .npmrc";
        lines.into_iter().chain((!self.workspaces.is_empty()).then(|| installs.to_owned())).collect()
    }
}
