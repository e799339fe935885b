//! Which of a session's own commits the repository gets.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use anyhow::Result;

use super::crypt::Crypt;
use super::import::{self, Commits, NewFile};
use super::record::{Access, COPIES, REFS, Tenancy};
use super::slot::Worktree;
use crate::git::command::fields;
use crate::git::id::Oid;

pub struct OwnCommits {
    commits: Commits,
    /// Where the session ended. The repository may never get this one.
    pub head: Oid,
    /// The nearest commit to `head` that the work may be built on.
    pub kept: Oid,
    /// The same for where an unfinished rebase began.
    pub before_rebase: Option<Oid>,
    /// These reach all that the repository got.
    pub tips: Vec<Oid>,
}

impl OwnCommits {
    /// Of a git directory that is disarmed. It starts no process if the session stayed where it began.
    pub fn read(worktree: &Worktree, tenancy: &Tenancy) -> Result<OwnCommits> {
        let Worktree { git_dir, repo, record, .. } = worktree;
        let (source, known) = (git_dir.objects_over(repo), tenancy.known());
        let (head, before_rebase) = (git_dir.head(), git_dir.head_before_rebase());
        let mut tips = git_dir.tips(&record.text(REFS)?);
        tips.extend(head.iter().chain(&before_rebase).cloned());
        let commits = match Commits::read(&source, &tips, &known)? {
            Some(commits) => commits,
            None => {
                // One damaged commit must not cost the others.
                let is_sound = |tip: &Oid| Commits::read(&source, &BTreeSet::from([tip.clone()]), &known);
                tips.retain(|tip| !matches!(is_sound(tip), Ok(None)));
                Commits::read(&source, &tips, &known)?.unwrap_or_default()
            }
        };
        let ids = commits.ids();
        let real = |named: Option<Oid>| match named {
            Some(id) if !known.contains(&&id) && !ids.contains(&id) => {
                repo.resolve(id.as_str()).map(|rev| rev.map(|rev| rev.commit))
            }
            named => Ok(named),
        };
        let (head, before_rebase) =
            (real(head)?.unwrap_or_else(|| tenancy.head.clone()), real(before_rebase)?);
        Ok(OwnCommits { commits, kept: head.clone(), head, before_rebase, tips: Vec::new() })
    }

    /// Whether the session only added to the prepared commit, as most do.
    pub fn is_on_top(&self, tenancy: &Tenancy) -> bool {
        self.kept == tenancy.head || self.commits.built_on(&tenancy.head).contains(&self.kept)
    }

    /// History that holds a malformed object is left behind. Its files are in the snapshot all the same.
    /// History that holds a copied file, or one of git-crypt's in the clear, is brought in without that file.
    /// Neither that nor history that is to land and holds an unfit file is part of the work.
    pub fn import(
        &mut self,
        worktree: &Worktree,
        access: &Access,
        tenancy: &Tenancy,
        is_to_land: bool,
    ) -> Result<()> {
        let Worktree { git_dir, repo, record, .. } = worktree;
        let (source, known, committed) = (git_dir.objects_over(repo), tenancy.known(), self.commits.files());
        let copies = record.read(COPIES)?;
        let copies: HashSet<_> = fields(&copies).collect();
        let exposed = match tenancy.plaintexts.as_ref().filter(|_| !committed.is_empty()) {
            Some(plaintexts) => Crypt { access, plaintexts }.exposed(&source, &committed)?,
            None => HashSet::new(),
        };
        let is_private = |file: &NewFile| copies.contains(file.path.as_slice()) || exposed.contains(file);
        let mut unfit = self.commits.with(is_private);
        self.tips = self.commits.tips(&unfit);
        // Each round takes the tips that are sound, and steps back from the others.
        let mut waiting = self.tips.clone();
        while !waiting.is_empty() && !import::bring_in(repo, &source, &waiting, &known)? {
            for tip in &waiting {
                if !import::bring_in(repo, &source, slice::from_ref(tip), &known)? {
                    unfit.insert(tip.clone());
                }
            }
            let earlier = std::mem::replace(&mut self.tips, self.commits.tips(&unfit));
            waiting = self.tips.iter().filter(|tip| !earlier.contains(tip)).cloned().collect();
        }
        let blobs: HashSet<_> =
            committed.iter().filter(|file| is_private(file)).map(|file| &file.blob).collect();
        if !blobs.is_empty() {
            // By contents, since a later commit may have renamed the file.
            let private = committed.iter().copied().filter(|file| blobs.contains(&file.blob)).collect();
            let scratch = tempfile::tempdir_in(&record.dir)?;
            for tip in self.commits.remake_without(&private, &source, &scratch.path().join("index"))? {
                if import::bring_in(repo, &source, slice::from_ref(&tip), &known)? {
                    self.tips.push(tip);
                }
            }
        }
        if is_to_land && !committed.is_empty() {
            let files = worktree.unfit(committed, &record.listing()?)?;
            unfit.extend(self.commits.with(|file| files.contains_key(file)));
        }
        self.kept = self.commits.last_fit(&self.head, &unfit).unwrap_or(&tenancy.head).clone();
        self.before_rebase =
            self.before_rebase.as_ref().and_then(|id| self.commits.last_fit(id, &unfit).cloned());
        Ok(())
    }
}
