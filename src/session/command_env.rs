//! The variables that only a job's commands get. They come from the repository or lead into the worktree, so no
//! program outside the sandbox may have them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;

use super::caches;
use super::checkout_paths::CheckoutPaths;
use super::credentials::is_given;
use super::job::ActiveJob;

/// The job's own variables, which alone expand in the config's `[env]`.
const OWN: &str =
    "OUTBOX ROLE SLUG TARGET TASK PORT PORT_1 PORT_2 PORT_3 PORT_4 PORT_5 PORT_6 PORT_7 PORT_8 PORT_9";

/// The config's `[env]`, the places of the caches, and those of the job's `variables` that must not lead to the checkout.
pub fn command_env(
    job: &ActiveJob,
    variables: &BTreeMap<OsString, OsString>,
) -> Result<BTreeMap<String, String>> {
    let text = |text: &OsStr| text.to_string_lossy().into_owned();
    let inherited = |name: &str| variables.get(OsStr::new(name)).map(|value| text(value));
    let checkout = CheckoutPaths::of(job);
    let redirected = |(name, value): (&OsString, &OsString)| {
        Some((text(name), text(&checkout.as_ref()?.variable(name.to_str()?, value)?)))
    };
    let mut env: BTreeMap<_, _> = variables.iter().filter_map(redirected).collect();
    let node_path = env.get("NODE_PATH").cloned().or_else(|| inherited("NODE_PATH"));
    if let Some((checkout, dirs)) = checkout.as_ref().zip(node_path) {
        env.insert("NODE_PATH".into(), text(&checkout.relink_packages(&dirs, &job.scratch.path)?));
    }
    env.extend(caches::variables(job, inherited));
    for (name, value) in &job.spec.workspace.env {
        // What a person has given the job comes before a repository's stand-in.
        if !(is_given(name, &job.spec.confinement) && inherited(name).is_some()) {
            env.insert(name.clone(), expand(value, inherited));
        }
    }
    if let Some(dir) = checkout.map(|checkout| checkout.for_python(job)).transpose()?.flatten() {
        // A check that sets `PYTHONPATH` for itself gets the directory back from this.
        env.insert("ORCHESTRATE_PYTHONPATH".into(), text(dir.as_ref()));
        let rest =
            env.remove("PYTHONPATH").or_else(|| inherited("PYTHONPATH")).filter(|rest| !rest.is_empty());
        let dirs: Vec<PathBuf> = [dir].into_iter().chain(rest.iter().flat_map(env::split_paths)).collect();
        env.insert("PYTHONPATH".into(), text(&env::join_paths(dirs)?));
    }
    Ok(env)
}

/// Replaces `$ORCHESTRATE_X` and `${ORCHESTRATE_X}`. Any other `$` is text, so that a repository cannot read the
/// person's variables.
fn expand(value: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let is_own = |name: &str| {
        name.strip_prefix("ORCHESTRATE_").is_some_and(|name| OWN.split(' ').any(|own| own == name))
    };
    let mut pieces = value.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        match piece.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(piece.split_at(word)) {
            (name, rest) if is_own(name) => expanded.extend([&lookup(name).unwrap_or_default(), rest]),
            _ => expanded.extend(["$", piece]),
        }
    }
    expanded
}
