//! Where a run's secrets come from: variables, copied files, the files that grants open, and agents' logins.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::mask::{Secret, Secrets};
use super::{find, refused};
use crate::agent::Kind;
use crate::git::{self, Repo};
use crate::job::{JobDir, JobSpec, Work};
use crate::session::credentials::expand;
use crate::text;

/// A larger file is data, and not settings.
const FILE_LIMIT: u64 = 256 << 10;
/// What is copied from these is other people's code, whose keys are examples.
const DEPENDENCIES: &[&str] = &[".venv", "node_modules", "site-packages", "target", "vendor", "venv"];

pub fn secrets_of(dir: &JobDir, spec: &JobSpec) -> Secrets {
    let confinement = &spec.confinement;
    let grants = || confinement.granted.iter().chain(&confinement.withheld);
    let given: Vec<_> = confinement.pass_env.iter().chain(grants().flat_map(|grant| &grant.env)).collect();
    let variables =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let (mut secrets, mut files) = (Vec::new(), Vec::new());
    for (name, value) in variables {
        let is_given = given.contains(&&name);
        let values = find::in_value(&name, &value, is_given);
        secrets.extend(values.into_iter().map(|value| Secret::new(&name, "your environment", value)));
        files.extend((is_given && value.starts_with('/')).then(|| PathBuf::from(value)));
    }
    // A grant's directory holds its credentials directly, as `~/.aws` does.
    for path in grants().flat_map(|grant| &grant.paths).map(|path| expand(path)) {
        files.extend(path.read_dir().into_iter().flatten().flatten().take(100).map(|entry| entry.path()));
        files.push(path);
    }
    // Only these show their own login to commands. Without a sandbox, all do.
    let is_visible = |kind: &Kind| !confinement.sandbox || matches!(kind, Kind::Gemini | Kind::Opencode);
    files.extend(Kind::CLIS.into_iter().filter(is_visible).flat_map(|kind| kind.adapter().logins()));
    secrets.extend(files.iter().flat_map(|file| in_file(file, file)));

    if let Some(checkout) = &spec.checkout {
        // If they cannot be listed, they cannot be copied either, and the job says so.
        let copies = git::files_to_copy(checkout, &spec.workspace.copy).unwrap_or_default();
        let is_own = |name: &&PathBuf| !name.iter().any(|part| DEPENDENCIES.iter().any(|dir| part == *dir));
        secrets.extend(copies.iter().filter(is_own).flat_map(|name| in_file(&checkout.join(name), name)));
    }
    let from = if let Work::Session(session) = &spec.work { session.from.as_ref() } else { None };
    let repo = Repo::open(&spec.git_dir);
    secrets.extend(refused::recall(dir, &repo));
    Secrets::new(secrets, repo, from.unwrap_or(&spec.commit).clone())
}

fn in_file(file: &Path, shown: &Path) -> Vec<Secret> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= FILE_LIMIT);
    let Some(Ok(bytes)) = is_small.then(|| fs::read(file)) else { return Vec::new() };
    // One comment in another encoding must not hide a file's secrets.
    let (contents, ..) = encoding_rs::UTF_8.decode(&bytes);
    let source = text::one_line(&shown.to_string_lossy(), 200);
    find::in_file(file, &contents)
        .into_iter()
        .map(|(name, value)| Secret::new(&name, &source, value))
        .collect()
}
