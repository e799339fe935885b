//! Checkouts beside the person's, which the project names by a path such as `../common`. A link to each stands at the
//! same place beside the worktrees, where no job can write.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::job::ActiveJob;
use crate::job::{Home, Work};
use crate::{disk, ecosystem};

/// The run's home is two levels above a worktree, and what is above that is not the run's.
const LEVELS: usize = 2;
/// Tools take these from any directory above a project, and the rest are the home's own.
const NEVER_LINKED: [&str; 6] = ["node_modules", "caches", "desks", "installs", "slots", "worktrees"];
/// No install reads these, but they too say where code is.
const BUILD_SETTINGS: [&str; 4] = [".cargo/config.toml", "tsconfig.json", "pytest.ini", "justfile"];
const MANIFEST_LIMIT: u64 = 1 << 20;

/// A directory outside the checkout, as it is spelled from the checkout's top.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Sibling {
    levels: usize,
    name: String,
}

impl Sibling {
    fn beside(&self, top: &Path) -> Option<PathBuf> {
        Some(top.ancestors().nth(self.levels)?.join(&self.name))
    }

    fn can_be_linked(&self) -> bool {
        self.levels <= LEVELS && !NEVER_LINKED.contains(&&*self.name)
    }
}

pub fn link(job: &ActiveJob) -> Result<()> {
    for (sibling, real) in named(job)?.into_iter().filter(|(sibling, _)| sibling.can_be_linked()) {
        let Some(link) = sibling.beside(&job.path) else { continue };
        match symlink(&real, &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made.with_context(|| format!("cannot link {} beside the worktree", real.display()))?,
        }
    }
    Ok(())
}

/// The directories that have been linked for a run.
pub fn linked(home: &Home) -> impl Iterator<Item = PathBuf> {
    let dirs = [home.0.join("worktrees"), home.0.clone()];
    let entries = dirs.into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.flat_map(|entry| fs::read_link(entry.path()))
}

/// Those that a worktree cannot have beside it, as they are spelled.
pub fn out_of_reach(job: &ActiveJob) -> Vec<String> {
    let siblings = named(job).unwrap_or_default().into_iter().filter(|(sibling, _)| !sibling.can_be_linked());
    siblings.map(|(sibling, _)| "../".repeat(sibling.levels) + &sibling.name).collect()
}

/// Those that the job's commands or the person's own manifests and links name, and that these name in turn, each with its path.
/// A manifest that an agent wrote brings nothing into sight.
fn named(job: &ActiveJob) -> Result<BTreeSet<(Sibling, PathBuf)>> {
    let Some(Ok(checkout)) = job.spec.checkout.as_ref().map(fs::canonicalize) else {
        return Ok(BTreeSet::new());
    };
    let mut files: Vec<_> =
        job.worktree.tracked_where(is_manifest)?.iter().map(|it| checkout.join(it)).collect();
    let checks = if let Work::Checks(spec) = &job.spec.work { &spec.commands[..] } else { &[] };
    let is_persons = job.spec.base.as_ref().is_none_or(|base| *base == job.spec.commit);
    let commands = job
        .spec
        .workspace
        .setup
        .iter()
        .chain(job.spec.workspace.env.values())
        .chain(checks.iter().filter(|_| is_persons));
    let mut places: Vec<_> = commands.flat_map(|command| mentioned(command, &checkout)).collect();
    for link in job.worktree.tracked_links()?.iter().map(|path| checkout.join(path)) {
        let target = format!("{:?}", fs::read_link(&link).unwrap_or_default());
        places.extend(mentioned(&target, link.parent().unwrap_or(&checkout)));
    }
    let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
    while !(files.is_empty() && places.is_empty()) {
        for file in files.drain(..).filter(|file| file.is_file()) {
            let text = disk::read_text_file(&file, MANIFEST_LIMIT).unwrap_or_default();
            places.extend(mentioned(&text, file.parent().unwrap_or(&checkout)));
        }
        for place in places.drain(..).filter(|place| place.exists() && seen.insert(place.clone())) {
            let Some(sibling) = sibling_at(&place, &checkout) else { continue };
            found.insert(sibling);
            let entries = fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| entry.path());
            files.extend(entries.chain([place.clone()]).filter(|path| is_manifest(&path.to_string_lossy())));
        }
    }
    Ok(found)
}

fn is_manifest(path: &str) -> bool {
    let is_lockfile = || !ecosystem::manifests_of(path.rsplit('/').next().unwrap_or(path)).is_empty();
    BUILD_SETTINGS.iter().any(|name| path.ends_with(name))
        || (ecosystem::is_install_input(path) && !is_lockfile())
}

/// Where each path in the text that starts with `../` leads from `dir`.
fn mentioned(text: &str, dir: &Path) -> Vec<PathBuf> {
    static UPWARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:\w+:)?(\.\.[/\\][^"\n]+)"|(\.\.[/\\][^\s"'`,;:()<>\[\]{}]+)"#)
            .expect("the pattern is fixed")
    });
    let follow = |path: &str| {
        path.split(['/', '\\']).fold(dir.to_owned(), |mut place, name| {
            match name {
                "" | "." => {}
                ".." => _ = place.pop(),
                name => place.push(name),
            }
            place
        })
    };
    // Within quotes, a space may be part of a name or the end of one.
    let paths =
        UPWARD.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2))).map(|it| it.as_str());
    paths.flat_map(|path| [path, path.split(' ').next().unwrap_or(path)]).map(follow).collect()
}

/// The directory that holds `place` and branches off above the checkout. None holds the checkout itself.
fn sibling_at(place: &Path, checkout: &Path) -> Option<(Sibling, PathBuf)> {
    let (levels, above) = checkout.ancestors().enumerate().find(|(_, above)| place.starts_with(above))?;
    let name = place.strip_prefix(above).ok()?.iter().next()?.to_str()?;
    let real = above.join(name).canonicalize().ok()?;
    let is_apart = !real.starts_with(checkout) && !checkout.starts_with(&real);
    (is_apart && real.is_dir() && !name.starts_with('.'))
        .then(|| (Sibling { levels, name: name.into() }, real))
}
