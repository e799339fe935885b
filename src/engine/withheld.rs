//! The person's variables that checks do not get. A suite that misses one may skip its tests, and pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::git::{Oid, Repo};
use crate::plan::{Fault, Plan};
use crate::settings::Settings;
use crate::{gate, session, text};

/// Those that a check with these grants lacks, and for which `[env]` has no value either.
fn names(settings: &Settings, grants: &[String]) -> Vec<String> {
    let mut names = session::withheld_variables(&settings.confinement(grants));
    names.retain(|name| !settings.workspace.env.contains_key(name));
    names
}

/// A sentence that names them all, if there are any.
pub fn notice(settings: &Settings) -> Option<String> {
    let names = names(settings, &[]);
    let names = text::one_line(&names.join(", "), usize::MAX);
    (!names.is_empty())
        .then(|| format!("{names}. If a test needs one, give it a value under [env] in orchestrate.toml"))
}

/// Fails if one of the run's `checks` or the plan's, or a script that it runs, names a variable that it would lack.
pub fn refuse_named(
    repo: &Repo,
    base: &Oid,
    settings: &Settings,
    checks: &[String],
    plan: Option<&Plan>,
) -> Result<()> {
    let own = [(&[][..], checks)].into_iter();
    let named = named(repo, base, settings, own.chain(plan.iter().flat_map(|plan| checks_of(plan, &[]))))?;
    if named.is_empty() {
        return Ok(());
    }
    let places: Vec<_> = named.iter().map(|(name, place)| format!("{place} names {name}")).collect();
    let blanks: String = named.keys().map(|name| format!("    {name} = \"\"\n")).collect();
    bail!(
        "{}, which checks do not get from your environment, so a test could be skipped unseen. Do one of these.\n\
         Give each a value for tests, or none, in orchestrate.toml. This passes no secret:\n    [env]\n{blanks}\
         Or hand yours to every session and check, in your user config:\n    pass_env = {:?}",
        places.join(", and "),
        Vec::from_iter(named.keys())
    )
}

/// The same for a revision, whose own checks run with `grants`. Its writer may be a planner, who has no say in the config.
pub(super) fn faults(
    repo: &Repo,
    tip: &Oid,
    settings: &Settings,
    plan: &Plan,
    grants: &[String],
) -> Vec<Fault> {
    let fault = |(name, place)| {
        let message = format!(
            "{place} names {name}, which checks do not get from the person's environment, so a test could be skipped \
             unseen. Give it a value for tests in the command, as `{name}=value COMMAND`, which may be empty; or ask \
             the person for one"
        );
        Fault::new("checks", message)
    };
    match named(repo, tip, settings, checks_of(plan, grants)) {
        Ok(named) => named.into_iter().map(fault).collect(),
        Err(error) => vec![Fault::new("checks", format!("{error:#}"))],
    }
}

/// Commands, with the grants under which they run.
type Granted<'a> = (&'a [String], &'a [String]);

fn checks_of<'a>(plan: &'a Plan, grants: &'a [String]) -> impl Iterator<Item = Granted<'a>> {
    plan.tasks.iter().map(|task| (&task.grants[..], &task.checks[..])).chain([(grants, &plan.checks[..])])
}

/// Each variable that would be lacking, with a place that names it.
fn named<'a>(
    repo: &Repo,
    base: &Oid,
    settings: &Settings,
    checks: impl Iterator<Item = Granted<'a>>,
) -> Result<BTreeMap<String, String>> {
    let mut by_grants = BTreeMap::<&[String], BTreeSet<&str>>::new();
    for (grants, checks) in checks.filter(|(_, checks)| !checks.is_empty()) {
        by_grants.entry(grants).or_default().extend(checks.iter().map(String::as_str));
    }
    let mut named = BTreeMap::new();
    for (grants, commands) in by_grants {
        let (names, commands) = (names(settings, grants), Vec::from_iter(commands));
        if names.is_empty() {
            continue;
        }
        let scripts = gate::scripts(repo, base, &commands)?;
        let texts = commands
            .iter()
            .map(|command| (format!("the check `{}`", text::one_line(command, 100)), *command));
        let texts: Vec<_> = texts
            .chain(scripts.iter().map(|(path, text)| (text::one_line(path, 200), text.as_str())))
            .collect();
        for name in names.into_iter().filter(|name| !texts.iter().any(|(_, text)| sets(text, name))) {
            if let Some((place, _)) = texts.iter().find(|(_, text)| mentions(text, &name).next().is_some()) {
                named.entry(name).or_insert(place.clone());
            }
        }
    }
    Ok(named)
}

/// What stands before and after the name on each line that has it as a whole word, comments aside.
fn mentions<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let lines =
        text.lines().filter(|line| !["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark)));
    let places = lines.flat_map(move |line| {
        line.match_indices(name).map(|(at, _)| (&line[..at], &line[at + name.len()..]))
    });
    places.filter(move |(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
}

/// Whether the text gives the variable a value of its own, as `NAME=test pytest` does, before it reads any.
fn sets(text: &str, name: &str) -> bool {
    mentions(text, name).next().is_some_and(|(before, after)| {
        let is_assigned = after.starts_with('=') && !after.starts_with("==") && !before.ends_with(['$', '{']);
        is_assigned && !after.split(' ').next().unwrap_or_default().contains(name)
    })
}
