//! The checks and the set-up of a whole repository, from its projects and its CI.

use std::collections::BTreeSet;
use std::ptr;

use super::ci::{self, CiCommand};
use super::entry::{CheckKind, Ecosystem};
use super::installs::{Install, installs};
use super::make::MAKE;
use super::project::{Project, Sources, holds, in_dir, is_named, join, may_hold_project, split};
use super::table::{all, is_install_input};

#[derive(Default)]
pub struct Recipe {
    pub checks: Vec<Suggestion>,
    /// Empty if there is nothing to install.
    pub setup: String,
    /// Whether a run would do the same with no `setup`.
    pub is_default_setup: bool,
    pub test_reports: BTreeSet<&'static str>,
    /// The images of the servers that CI gives its tests.
    pub services: BTreeSet<String>,
}

pub struct Suggestion {
    pub command: String,
    /// The manifest or the CI job that shows the project to have it.
    pub origin: String,
}

/// Whether a recipe needs this file's text.
pub fn reads(path: &str) -> bool {
    ci::is_workflow(path) || is_install_input(path)
}

impl Recipe {
    pub fn of(sources: &Sources) -> Recipe {
        let (in_ci, installs) = (ci::commands(sources), installs(sources.0.keys().map(String::as_str)));
        let mut recipe = Recipe { services: ci::services(sources), ..Recipe::default() };
        let mut setup = Vec::new();
        let projects = projects(sources, &installs);
        for dir in projects.iter().map(|(dir, _)| *dir).collect::<BTreeSet<_>>() {
            let project = Project { sources, dir };
            let here: Vec<_> = projects.iter().filter(|it| it.0 == dir).map(|it| it.1).collect();
            let checks = checks(project, &here, &in_ci);
            for ecosystem in here {
                let own = || checks.iter().filter(|(owner, _)| ptr::eq(*owner, ecosystem)).map(|(_, it)| it);
                let commands: Vec<_> = own().map(|check| check.command.as_str()).collect();
                let default = install_of(&installs, dir, ecosystem).map(|install| install.command);
                // A project that nothing checks gets only what a run would give it anyway.
                let install = match checks.is_empty() && !dir.is_empty() {
                    true => default.map(String::from),
                    false => (ecosystem.setup)(project, &commands, default),
                };
                setup.extend(install.map(|install| in_dir(dir, &install)));
                recipe.test_reports.extend(ecosystem.test_reports.iter().filter(|_| !commands.is_empty()));
                recipe.checks.extend(own().map(|Suggestion { command, origin }| {
                    let is_from_ci = in_ci.iter().any(|it| it.origin == *origin);
                    let variables = (ecosystem.variables)(project, command, is_from_ci);
                    Suggestion {
                        command: in_dir(dir, &format!("{variables}{command}")),
                        origin: origin.clone(),
                    }
                }));
            }
        }
        recipe.is_default_setup = setup.iter().cloned().eq(installs.iter().map(Install::script));
        let apart = |it: &String| if it.starts_with("cd ") { format!("({it})") } else { it.clone() };
        recipe.setup = setup.iter().map(apart).collect::<Vec<_>>().join(" && ");
        recipe
    }
}

fn install_of<'a>(installs: &'a [Install], dir: &str, ecosystem: &Ecosystem) -> Option<&'a Install> {
    installs.iter().find(|install| install.dir == dir && ptr::eq(install.ecosystem, ecosystem))
}

/// Each directory with a manifest, less the members of workspaces. One with a lockfile of its own is no member.
fn projects<'a>(sources: &'a Sources, installs: &[Install]) -> Vec<(&'a str, &'static Ecosystem)> {
    let mut found = Vec::new();
    for ecosystem in all() {
        let manifests =
            sources.0.keys().filter(|path| ecosystem.manifests.iter().any(|it| is_named(path, it)));
        let dirs: BTreeSet<_> =
            manifests.map(|path| split(path).0).filter(|dir| may_hold_project(dir)).collect();
        let workspaces: Vec<_> =
            dirs.iter().filter(|dir| (ecosystem.is_workspace)(Project { sources, dir })).collect();
        let is_member = |dir: &str| workspaces.iter().any(|above| **above != dir && holds(above, dir));
        let own = dirs.iter().filter(|dir| !is_member(dir) || install_of(installs, dir, ecosystem).is_some());
        found.extend(own.map(|dir| (*dir, ecosystem)));
    }
    found
}

/// One directory's checks, each with its ecosystem. Where CI runs an ecosystem's tests, it alone says what is checked.
fn checks(
    project: Project,
    here: &[&'static Ecosystem],
    in_ci: &[CiCommand],
) -> Vec<(&'static Ecosystem, Suggestion)> {
    let mut found = Vec::new();
    for &ecosystem in here {
        let mut checks = from_ci(project, ecosystem, in_ci);
        let kinds: Vec<_> = checks.iter().map(|(kind, _)| *kind).collect();
        if !kinds.contains(&CheckKind::Test) {
            let origin = join(project.dir, project.first(ecosystem.manifests).unwrap_or_default());
            for command in (ecosystem.checks)(project) {
                let words: Vec<_> = command.split(' ').collect();
                let kind = (ecosystem.kind)(project, &words)
                    .or(CheckKind::named(&command))
                    .unwrap_or(CheckKind::Test);
                if !kinds.contains(&kind) {
                    checks.push((kind, Suggestion { command, origin: origin.clone() }));
                }
            }
        }
        checks.sort_by_key(|(kind, _)| *kind);
        // Beside another build tool, a Makefile mostly runs that tool's checks again.
        if !ptr::eq(ecosystem, &MAKE) || found.is_empty() {
            found.extend(checks.into_iter().map(|(_, check)| (ecosystem, check)));
        }
    }
    found
}

/// For each kind, the commands of the first job that has any. Later jobs mostly repeat them on other versions.
fn from_ci(project: Project, ecosystem: &Ecosystem, in_ci: &[CiCommand]) -> Vec<(CheckKind, Suggestion)> {
    let mut found: Vec<(CheckKind, Suggestion)> = Vec::new();
    for CiCommand { line, words, origin, .. } in in_ci.iter().filter(|command| command.dir == project.dir) {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let Some(kind) = (ecosystem.kind)(project, &words) else { continue };
        if !found.iter().any(|(other, it)| it.command == *line || (*other == kind && it.origin != *origin)) {
            found.push((kind, Suggestion { command: line.clone(), origin: origin.clone() }));
        }
    }
    found
}
