//! What a snapshot would save, as a live session asks for it.
//!
//! This runs inside the session, with its rights. So it alone uses the job's git directory, and writes nothing else.

use std::path::Path;

use anyhow::Result;

use super::collect::{Collected, Collector, Pointers};
use super::record::Access;
use super::slot::{SaveAs, Worktree};
use super::staged::Staged;
use crate::git::id::Rev;
use crate::git::listing::{Entry, entries};
use crate::git::repo::Repo;

pub struct Preview {
    /// The only repository that has `work`.
    pub repo: Repo,
    pub work: Rev,
    /// The files that were in conflict at the start.
    pub conflicts: Vec<String>,
    /// Why the work must not land as it is.
    pub refusals: Vec<String>,
    /// Ignored files that the change refers to, and for which the task has not been sent back yet.
    pub left_out: Vec<String>,
}

impl Worktree {
    /// Leaves the session's index and refs as they are. `scratch` is a directory that it can write.
    pub fn preview(&self, save: &SaveAs, scratch: &Path) -> Result<Preview> {
        let repo = Repo::open(self.git_dir());
        let worktree =
            Worktree { repo: repo.clone(), record: self.record.with_scratch(scratch), ..self.clone() };
        let access = Access::as_job(self.git_dir(), &self.path, tempfile::tempfile_in(scratch)?);
        let (tenancy, listing) = (self.record.tenancy()?, self.record.listing()?);
        let head = self.git_dir.head().unwrap_or(tenancy.head.clone());
        let staged = Staged::read(&worktree, &access, &head)?;
        let tracked: Vec<_> = match &staged {
            Some(staged) => staged.entries().map(|(entry, _)| entry).collect(),
            None => entries(&listing).collect(),
        };
        let links = tracked.into_iter().filter(Entry::is_submodule);
        let pointers: Pointers = links.map(|entry| (entry.path.to_vec(), entry.oid())).collect();

        let mut collector = Collector::new(&worktree, &access, &tenancy, &listing, &pointers)?;
        collector.save = *save;
        let Collected { tree, mut refusals, unfit, mut ignored, .. } =
            collector.files(staged.as_ref(), &head)?;
        refusals.extend(unfit.into_values());
        let merging = tenancy.merging.iter().filter(|other| self.git_dir.is_merging(other));
        let work = repo.commit(tree, [&head].into_iter().chain(merging), "The work so far")?;
        ignored.retain(|path| !save.left_out.contains(path));
        let left_out = save.from.map(|from| worktree.missed(ignored, from, &work.commit)).transpose()?;
        Ok(Preview {
            repo,
            work,
            conflicts: tenancy.conflicts,
            refusals,
            left_out: left_out.unwrap_or_default(),
        })
    }
}
