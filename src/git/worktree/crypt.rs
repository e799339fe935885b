//! git-crypt. A job sees the files in the clear, and no commit may hold them so, whatever it does to its own git.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::files;
use super::import::NewFile;
use super::record::Access;
use crate::disk;
use crate::git::command::{joined, path};
use crate::git::id::Oid;
use crate::git::listing::{Entry, entries};
use crate::git::repo::Repo;

/// Where the keys are, in a git directory.
pub const KEYS: &str = "git-crypt/keys";

const CIPHERTEXT: &[u8] = b"\0GITCRYPT\0";

/// A shorter file says too little to be known by its contents.
const TELLING_SIZE: u64 = 8;

/// The id that each encrypted file would have in the clear, with its filter. By this it is known under another name.
pub type Plaintexts = BTreeMap<Oid, String>;

pub struct Crypt<'a> {
    pub access: &'a Access,
    pub plaintexts: &'a Plaintexts,
}

/// Of a worktree that has just been checked out.
pub fn plaintexts(access: &Access, listing: &[u8]) -> Result<Plaintexts> {
    let mut filters = filters(access, entries(listing).map(|entry| entry.path), true)?;
    let size =
        |name: &[u8]| fs::symlink_metadata(access.work_tree.join(path(name))).map_or(0, |file| file.len());
    filters.retain(|name, _| size(name) >= TELLING_SIZE);
    let ids = ids(access, filters.keys().map(Vec::as_slice))?;
    Ok(ids.into_iter().map(|(name, id)| (id, filters[name].clone())).collect())
}

/// git-crypt checks out a short file as empty if a job committed it in the clear. This writes such files as they are.
pub fn refill<'a>(root: &Path, source: &Repo, written: impl Iterator<Item = Entry<'a>>) -> Result<()> {
    for entry in written.filter(Entry::is_file) {
        let is_empty = |file: &PathBuf| files::read_small(file, 0).is_some();
        if let Some(file) = files::within(root, entry.path).filter(is_empty) {
            let blob = source.blob(&entry.oid())?;
            if !blob.starts_with(CIPHERTEXT) {
                fs::write(file, blob)?;
            }
        }
    }
    Ok(())
}

impl Crypt<'_> {
    /// Those of a job's committed files that are in the clear and should not be.
    pub fn exposed(&self, source: &Repo, committed: &HashSet<&NewFile>) -> Result<HashSet<NewFile>> {
        let names = || committed.iter().map(|file| file.path.as_slice());
        let mut secret = filters(self.access, names(), true)?;
        secret.extend(filters(self.access, names(), false)?);
        let is_clear = |file: &NewFile| {
            !source.blob(&file.blob).is_ok_and(|blob| blob.is_empty() || blob.starts_with(CIPHERTEXT))
        };
        let is_exposed = |file: &&NewFile| {
            self.plaintexts.contains_key(&file.blob)
                || (!file.is_link && secret.contains_key(&file.path) && is_clear(file))
        };
        Ok(committed.iter().copied().filter(is_exposed).cloned().collect())
    }

    /// Gives the filter back to each of these files that was encrypted and no longer would be, by a line in the
    /// `.gitattributes` beside it. Among the `changed` it is also known by its contents. Returns those files.
    pub fn restore_attributes(
        &self,
        names: &BTreeSet<&[u8]>,
        changed: &BTreeSet<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut wanted = filters(self.access, names.iter().copied(), true)?;
        let now = filters(self.access, names.iter().copied(), false)?;
        for (name, id) in
            ids(self.access, changed.iter().map(Vec::as_slice).filter(|name| !now.contains_key(*name)))?
        {
            wanted.extend(self.plaintexts.get(&id).map(|filter| (name.to_vec(), filter.clone())));
        }
        wanted.retain(|name, _| !now.contains_key(name) && is_plain_file(self.access, name));
        for (name, filter) in &wanted {
            let file = self.access.work_tree.join(path(name));
            let attributes = file.with_file_name(".gitattributes");
            let rules = if files::is_file(&attributes) { fs::read(&attributes)? } else { Vec::new() };
            let pattern = files::as_pattern(&file.file_name().unwrap_or_default().to_string_lossy());
            let pattern = pattern.replace('\\', r"\\").replace('"', "\\\"");
            let rule = format!("\n\"/{pattern}\" filter={filter} diff={filter}\n");
            disk::replace(
                &attributes,
                [rules.trim_ascii_end(), rule.as_bytes()].concat().trim_ascii_start(),
            )?;
        }
        let restored = filters(self.access, wanted.keys().map(Vec::as_slice), false)?;
        ensure!(restored.len() == wanted.len(), "a file that git-crypt encrypts would be saved in the clear");
        Ok(wanted.into_keys().collect())
    }
}

/// The git-crypt filter of each of these files that has one: by the prepared commit's attributes, or by those on disk.
fn filters<'a>(
    access: &Access,
    names: impl Iterator<Item = &'a [u8]>,
    as_prepared: bool,
) -> Result<BTreeMap<Vec<u8>, String>> {
    let git = access.git()?.arg("check-attr");
    // Git would look in the index for a file of attributes that was deleted.
    let git = if as_prepared { git.arg("--cached") } else { git.env("GIT_INDEX_FILE", access.no_index()) };
    let said = git.args(["-z", "--stdin", "filter"]).input(joined(names)).run()?;
    let fields: Vec<_> = said.stdout.split(|&byte| byte == 0).collect();
    let encrypted = fields.chunks_exact(3).filter(|answer| answer[2].starts_with(b"git-crypt"));
    Ok(encrypted
        .map(|answer| (answer[0].to_vec(), String::from_utf8_lossy(answer[2]).into_owned()))
        .collect())
}

/// The ids that these files have as they stand on disk.
fn ids<'a>(access: &Access, names: impl Iterator<Item = &'a [u8]>) -> Result<Vec<(&'a [u8], Oid)>> {
    let names: Vec<_> = names.filter(|name| is_plain_file(access, name)).collect();
    let mut ids = Vec::new();
    for some in names.chunks(500) {
        let hash = access.git()?.args(["hash-object", "--no-filters", "--"]);
        ids.extend(hash.args(some.iter().map(|name| path(name))).run()?.text().lines().map(Oid::new));
    }
    Ok(names.into_iter().zip(ids).collect())
}

fn is_plain_file(access: &Access, name: &[u8]) -> bool {
    files::within(&access.work_tree, name).is_some_and(|file| files::is_file(&file))
}
