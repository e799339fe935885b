//! What a new cache home holds: links to those of the person's files that tools look for beside their caches.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::credentials::expand;
use crate::ecosystem::{self, Relocation};
use crate::job::Confinement;

/// Each base directory's variable, and its usual place in a home.
pub const BASE_DIRS: [(&str, &str); 3] =
    [("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share"), ("XDG_STATE_HOME", ".local/state")];

/// Directories of the person's whose entries stay readable, while a tool can add others: browsers and models, which are
/// too large to fetch for a run; installed programs; and the projects that they have told mise to trust.
const LENT: [(&str, &str); 3] = [
    (
        "XDG_CACHE_HOME",
        "Cypress huggingface/datasets huggingface/hub lm-studio ms-playwright ms-playwright-go prisma puppeteer \
         selenium torch/hub torch/sentence_transformers whisper",
    ),
    ("XDG_DATA_HOME", "."),
    ("XDG_STATE_HOME", "mise/trusted-configs"),
];

pub const CARGO_CONFIGS: [&str; 2] = ["config", "config.toml"];

/// Fills `writable`, which no job has used yet.
pub fn furnish(writable: &Path, confinement: &Confinement) -> io::Result<()> {
    let grants = confinement.granted.iter().chain(&confinement.withheld).flat_map(|grant| &grant.paths);
    let opened: Vec<_> = confinement.writable.iter().chain(grants).map(|path| expand(path)).collect();
    for (variable, usual) in BASE_DIRS {
        let (theirs, own) = (persons_base_dir(variable, usual), writable.join(usual));
        fs::create_dir_all(&own)?;
        let lent = LENT.iter().filter(|it| it.0 == variable).flat_map(|it| it.1.split_whitespace());
        let entries = lent.flat_map(|dir| fs::read_dir(theirs.join(dir))).flatten().flatten();
        // These are a tool's locks and notes, which it must be able to write.
        let entries = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
        for path in opened.iter().cloned().chain(entries.map(|entry| entry.path())) {
            if let Ok(rest) = path.strip_prefix(&theirs) {
                lend(&path, &own, rest)?;
            }
        }
    }
    for relocation in ecosystem::listed(|it| it.relocations) {
        let own = writable.join(relocation.usual);
        fs::create_dir_all(&own)?;
        for (link, name) in relocation.links {
            let theirs = persons_dir(relocation).join(name);
            theirs.exists().then(|| lend(&theirs, &own, Path::new(link))).transpose()?;
        }
    }
    ["registry", "git"].iter().try_for_each(|name| fs::create_dir_all(writable.join(name)))
}

/// Links `name` below `own`, unless it is there already, if only through a link above it.
fn lend(theirs: &Path, own: &Path, name: &Path) -> io::Result<()> {
    let link = own.join(name);
    if link.exists() || name.ancestors().any(|above| own.join(above).is_symlink()) {
        return Ok(());
    }
    fs::create_dir_all(link.parent().unwrap_or(own))?;
    symlink(theirs, link)
}

/// Cargo keeps programs, config, locks and downloads side by side, so its home is a read-only directory of links.
pub fn furnish_cargo(cargo_home: &Path, writable: &str, worktree: &Path) -> io::Result<()> {
    fs::create_dir(cargo_home)?;
    for name in ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"] {
        symlink(Path::new("..").join(writable).join(name), cargo_home.join(name))?;
    }
    let own = users_cargo_home();
    // Cargo finds a config above the worktree by itself, and would apply a second copy twice.
    let found_anyway = worktree.ancestors().any(|dir| dir.join(".cargo") == own);
    let mut names = CARGO_CONFIGS.iter().filter(|_| !found_anyway).chain(&["bin", "credentials.toml"]);
    names.try_for_each(|name| symlink(own.join(name), cargo_home.join(name)))
}

pub fn persons_base_dir(variable: &str, usual: &str) -> PathBuf {
    env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute()).unwrap_or_else(|| expand(usual))
}

/// Where the person's tool has its directory: at the usual place, unless they have moved it.
pub fn persons_dir(relocation: &Relocation) -> PathBuf {
    relocation.moved_by.map_or_else(|| expand(relocation.usual), |it| persons_base_dir(it, relocation.usual))
}

pub fn users_cargo_home() -> PathBuf {
    persons_base_dir("CARGO_HOME", ".cargo")
}
