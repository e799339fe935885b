//! The checks and the set-up of a whole repository, from its projects and its CI.

use std::collections::{BTreeMap, BTreeSet};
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

/// A check, as it is run in its project's directory.
struct Found {
    ecosystem: &'static Ecosystem,
    kind: CheckKind,
    command: String,
    origin: String,
    is_from_ci: bool,
}

impl Recipe {
    pub fn of(sources: &Sources) -> Recipe {
        let (in_ci, installs) = (ci::commands(sources), installs(sources.0.keys().map(String::as_str)));
        let mut recipe = Recipe { services: ci::services(sources), ..Recipe::default() };
        let mut setup = Vec::new();
        for (dir, ecosystems) in projects(sources, &installs) {
            let project = Project { sources, dir };
            let found: Vec<_> = ecosystems.iter().flat_map(|it| checks(project, it, &in_ci)).collect();
            for ecosystem in ecosystems {
                let own = found.iter().filter(|it| ptr::eq(it.ecosystem, ecosystem));
                let commands: Vec<_> = own.map(|check| check.command.as_str()).collect();
                let default = install_of(&installs, dir, ecosystem).map(|install| install.command);
                let is_needed = dir.is_empty() || !found.is_empty();
                let install = match is_needed {
                    true => (ecosystem.setup)(project, &commands, default),
                    false => default.map(String::from),
                };
                setup.extend(install.map(|install| (in_dir(dir, &install), is_needed)));
                recipe.test_reports.extend(ecosystem.test_reports.iter().filter(|_| !commands.is_empty()));
            }
            recipe.checks.extend(without_repeats(found).into_iter().map(|check| {
                let variables = (check.ecosystem.variables)(project, &check.command, check.is_from_ci);
                Suggestion {
                    command: in_dir(dir, &format!("{variables}{}", check.command)),
                    origin: check.origin,
                }
            }));
        }
        recipe.is_default_setup =
            setup.iter().map(|it| it.0.clone()).eq(installs.iter().map(Install::script));
        // All of a configured set-up must work, so it leaves out the projects that nothing checks.
        let scripts = setup.into_iter().filter(|(_, is_needed)| *is_needed).map(|(script, _)| script);
        let apart = |it: String| if it.starts_with("cd ") { format!("({it})") } else { it };
        recipe.setup = scripts.map(apart).collect::<Vec<_>>().join(" && ");
        recipe
    }
}

fn install_of<'a>(installs: &'a [Install], dir: &str, ecosystem: &Ecosystem) -> Option<&'a Install> {
    installs.iter().find(|install| install.dir == dir && ptr::eq(install.ecosystem, ecosystem))
}

/// Each directory with a manifest, less the members of workspaces. One with a lockfile of its own is no member.
fn projects<'a>(sources: &'a Sources, installs: &[Install]) -> BTreeMap<&'a str, Vec<&'static Ecosystem>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for ecosystem in all() {
        let manifests =
            sources.0.keys().filter(|path| ecosystem.manifests.iter().any(|it| is_named(path, it)));
        let dirs: BTreeSet<_> =
            manifests.map(|path| split(path).0).filter(|dir| may_hold_project(dir)).collect();
        let workspaces: Vec<_> =
            dirs.iter().filter(|dir| (ecosystem.is_workspace)(Project { sources, dir })).collect();
        let is_member = |dir: &str| workspaces.iter().any(|above| **above != dir && holds(above, dir));
        let own = dirs.iter().filter(|dir| !is_member(dir) || install_of(installs, dir, ecosystem).is_some());
        own.for_each(|dir| found.entry(*dir).or_default().push(ecosystem));
    }
    // A script needs no manifest.
    let top = found.entry("").or_default();
    if !top.iter().any(|it| ptr::eq(*it, &MAKE)) {
        top.push(&MAKE);
    }
    found
}

/// Where CI runs an ecosystem's tests, it alone says what is checked.
fn checks(project: Project, ecosystem: &'static Ecosystem, in_ci: &[CiCommand]) -> Vec<Found> {
    let mut found = from_ci(project, ecosystem, in_ci);
    let kinds: Vec<_> = found.iter().map(|check| check.kind).collect();
    let origin = join(project.dir, project.first(ecosystem.manifests).unwrap_or_default());
    for command in (ecosystem.checks)(project).into_iter().filter(|_| !kinds.contains(&CheckKind::Test)) {
        let words: Vec<_> = command.split(' ').collect();
        let kind =
            (ecosystem.kind)(project, &words).or(CheckKind::named(&command)).unwrap_or(CheckKind::Test);
        if !kinds.contains(&kind) {
            found.push(Found { ecosystem, kind, command, origin: origin.clone(), is_from_ci: false });
        }
    }
    found.sort_by_key(|check| check.kind);
    found
}

/// For each kind, the commands of the first job that has any. Later jobs mostly repeat them on other versions.
fn from_ci(project: Project, ecosystem: &'static Ecosystem, in_ci: &[CiCommand]) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    for CiCommand { line, words, origin, .. } in in_ci.iter().filter(|command| command.dir == project.dir) {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let Some(kind) = (ecosystem.kind)(project, &words) else { continue };
        if !found.iter().any(|it| it.command == *line || (it.kind == kind && it.origin != *origin)) {
            found.push(Found {
                ecosystem,
                kind,
                command: line.clone(),
                origin: origin.clone(),
                is_from_ci: true,
            });
        }
    }
    found
}

/// A Makefile or a script mostly runs another tool's checks again. The other tool's stay, unless CI tests by the first.
fn without_repeats(mut found: Vec<Found>) -> Vec<Found> {
    let is_general = |check: &Found| ptr::eq(check.ecosystem, &MAKE);
    if found.iter().any(|it| is_general(it) && it.is_from_ci && it.kind == CheckKind::Test) {
        found.retain(|it| it.is_from_ci);
    } else if !found.iter().all(is_general) {
        found.retain(|it| it.is_from_ci || !is_general(it));
    }
    // `bin/rails test` is known to two.
    found.dedup_by(|a, b| a.command == b.command);
    found
}
