//! Git LFS. A job's git borrows the person's large files, and keeps those that it adds in its own directory.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::files;
use super::record::Access;
use super::slot::{SlotOptions, Worktree};
use crate::git::command::{joined, path};
use crate::git::id::Oid;
use crate::git::listing::{Entry, attribute_files, entries};
use crate::text;

/// The format's limit on the size of a pointer.
const POINTER_LIMIT: u64 = 1024;

/// The file in which a commit may name a server. Some file systems find it under any case.
pub fn address_files(listing: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    entries(listing).filter(|entry| entry.path.eq_ignore_ascii_case(b".lfsconfig"))
}

impl Worktree {
    /// Whether the person's login may go to the server that this listing leads to.
    pub(super) fn trusts_lfs_address(&self, listing: &[u8], options: &SlotOptions) -> Result<bool> {
        let Some(base) = options.base else { return Ok(false) };
        if address_files(listing).next().is_none() {
            return Ok(true);
        }
        let top = self.repo.git().args(["ls-tree", "-z", base.as_str()]).run()?.stdout;
        Ok(address_files(listing).eq(address_files(&top)))
    }

    /// LFS reads its address when the first large file is written, which may be before git has written this one.
    pub(super) fn write_lfs_address(&self, listing: &[u8]) -> Result<()> {
        let missing = |file: &Entry| file.is_file() && !files::exists(&self.path.join(path(file.path)));
        for file in address_files(listing).filter(missing) {
            fs::write(self.path.join(path(file.path)), self.repo.blob(&file.oid())?)?;
        }
        Ok(())
    }

    /// Fills in the large files that a checkout left as pointers. One that cannot be had stays a pointer.
    pub(super) fn pull_lfs_confined(&self, listing: &[u8], options: &SlotOptions) -> Result<()> {
        if self.uses_lfs(listing) {
            (options.confined)(&format!("git -C {} lfs pull", text::shell_path(&self.path)))?;
        }
        Ok(())
    }

    /// Copies the job's large files to the repository, each under the name that its contents have.
    pub(super) fn import_lfs(&self) -> Result<()> {
        let own = WalkDir::new(self.git_dir.0.join("lfs/objects")).into_iter().flatten();
        let own: Vec<_> = own.filter(|entry| entry.file_type().is_file()).collect();
        if own.is_empty() {
            return Ok(());
        }
        let store = self.lfs_store()?;
        for entry in own {
            let name = entry.file_name().to_string_lossy();
            if let Some(place) = place_of(&store, &name).filter(|place| !place.exists()) {
                copy_verified(entry.path(), &name, &place)
                    .with_context(|| format!("cannot write {}", place.display()))?;
            }
        }
        Ok(())
    }

    /// A refusal for the files that `work` has changed to point at contents that are nowhere.
    pub(super) fn dangling_lfs(&self, access: &Access, from: &Oid, work: &Oid) -> Result<Option<String>> {
        if !self.uses_lfs(&self.record.listing()?) && !mentions_lfs(&self.path.join(".gitattributes")) {
            return Ok(None);
        }
        let store = self.lfs_store()?;
        let changed = self.repo.changes(from, work)?.into_iter().map(|change| change.path);
        let dangling = changed.filter(|name| {
            let pointed_at = pointer_in(&self.path.join(name));
            pointed_at.and_then(|oid| place_of(&store, &oid)).is_some_and(|place| !place.exists())
        });
        // A project may keep a pointer as an ordinary file, for its tests.
        let ask = access.git()?.args(["check-attr", "-z", "--stdin", "filter"]);
        let answers: Vec<_> = ask.input(joined(dangling)).run()?.texts().collect();
        let names: Vec<_> = answers.chunks_exact(3).filter(|it| it[2] == "lfs").map(|it| &it[0]).collect();
        Ok((!names.is_empty()).then(|| {
            format!(
                "these files are Git LFS pointers to contents that this repository does not have: {}; put the real \
                 contents in them",
                text::list(&names, 5)
            )
        }))
    }

    fn uses_lfs(&self, listing: &[u8]) -> bool {
        attribute_files(listing).any(|file| mentions_lfs(&self.path.join(path(file.path))))
    }

    fn lfs_store(&self) -> Result<PathBuf> {
        let storage = self.repo.setting("lfs.storage")?.unwrap_or_else(|| "lfs".into());
        Ok(self.repo.git_dir().join(storage).join("objects"))
    }
}

fn mentions_lfs(attributes: &Path) -> bool {
    files::read_small(attributes, 1 << 20).is_some_and(|rules| rules.contains("filter=lfs"))
}

fn pointer_in(file: &Path) -> Option<String> {
    let pointer =
        files::read_small(file, POINTER_LIMIT).filter(|text| text.starts_with("version https://"))?;
    pointer.lines().find_map(|line| line.strip_prefix("oid sha256:")).map(String::from)
}

fn place_of(store: &Path, oid: &str) -> Option<PathBuf> {
    let is_oid = oid.len() == 64 && oid.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_oid.then(|| store.join(&oid[..2]).join(&oid[2..4]).join(oid))
}

/// Copies nothing if the contents are not what the name says.
fn copy_verified(from: &Path, oid: &str, to: &Path) -> Result<()> {
    let dir = to.parent().unwrap_or(to);
    fs::create_dir_all(dir)?;
    let (mut source, mut copy) = (BufReader::new(File::open(from)?), tempfile::NamedTempFile::new_in(dir)?);
    let mut hash = Sha256::new();
    while let chunk @ [_, ..] = source.fill_buf()? {
        hash.update(chunk);
        copy.write_all(chunk)?;
        let length = chunk.len();
        source.consume(length);
    }
    let mut found = String::new();
    hash.finalize().iter().try_for_each(|byte| write!(found, "{byte:02x}"))?;
    if found == oid {
        copy.as_file().sync_data()?;
        copy.persist(to)?;
    }
    Ok(())
}
