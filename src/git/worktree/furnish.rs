//! Giving a job's git directory what tools expect of a clone.

use anyhow::Result;

use super::borrowed::BorrowedRefs;
use super::config::PersonsConfig;
use super::record::{Access, CONFIG, REFS, SPARSE_PATTERNS, STAGES, Tenancy};
use super::slot::{SlotOptions, Worktree};
use super::{crypt, files};
use crate::git::command::joined;
use crate::git::id::Oid;
use crate::git::listing::entries;

/// What a slot takes from the git directory that the person's checkouts share. `crypt` has transcrypt's filters.
const SHARED_FILES: [&str; 4] = ["shallow", "info/exclude", "info/attributes", "crypt"];

impl Worktree {
    /// Makes the job's git directory anew. That needs no checked-out file.
    pub(super) fn furnish(&self, head: &Oid, person: &PersonsConfig, options: &SlotOptions) -> Result<()> {
        let (git_dir, record) = (&self.git_dir, &self.record);
        let config = person.for_slot(&git_dir.0, head, options.may_push);
        let refs = BorrowedRefs::of(&self.repo, options, head)?;
        record.write(CONFIG, &config)?;
        record.write(REFS, &refs.packed)?;
        git_dir.create(&self.repo, &config, head)?;
        refs.lend(git_dir)?;
        SHARED_FILES.iter().try_for_each(|name| git_dir.copy(self.repo.git_dir(), name))?;
        [SPARSE_PATTERNS, crypt::KEYS].iter().try_for_each(|name| git_dir.copy(&record.file(""), name))
    }

    /// Ties that directory to the files, once they are checked out.
    pub(super) fn attach(&self, access: &Access, tenancy: &Tenancy) -> Result<()> {
        let (git_dir, record) = (&self.git_dir, &self.record);
        git_dir.attach(&self.path)?;
        files::copy_index(&record.index(), &git_dir.index())?;
        if let Some(other) = &tenancy.merging {
            let stages = record.read(STAGES)?;
            let unmerged = [joined(entries(&stages).map(|entry| entry.removal())), stages].concat();
            let git = access.git()?.env("GIT_INDEX_FILE", git_dir.index());
            git.args(["update-index", "-z", "--index-info"]).input(unmerged).run()?;
            git_dir.write("MERGE_HEAD", format!("{other}\n"))?;
            git_dir.write("MERGE_MSG", merge_message(other) + "\n")?;
        }
        Ok(())
    }

    pub(super) fn persons_config(&self, options: &SlotOptions) -> Result<PersonsConfig> {
        PersonsConfig::read(options.persons_git_dir(&self.repo))
    }
}

pub fn merge_message(other: &Oid) -> String {
    format!("Merge {}", other.short())
}
