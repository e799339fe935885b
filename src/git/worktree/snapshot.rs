//! Saving what a session left as a commit under a ref.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::collect::{Collected, Collector};
use super::prepare::merge_message;
use super::record::Tenancy;
use super::{Worktree, files};
use crate::git::{Oid, Rev};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub work: Rev,
    /// The files that were in conflict and still hold markers.
    pub markers: Vec<String>,
}

impl Worktree {
    /// Commits what is uncommitted and points the ref `name` at it. The prepared commit and merge are its ancestors.
    ///
    /// `exclude` names the empty files that a sandbox leaves behind. `landed` is other people's work, which a move
    /// of `HEAD` does not undo. After an error the directory may hold work that is nowhere else, and must be kept.
    pub fn snapshot(
        &self,
        name: &str,
        message: &str,
        exclude: &[&str],
        landed: Option<&Oid>,
    ) -> Result<Snapshot> {
        self.save(name, message, exclude, landed)
            .with_context(|| format!("cannot save the work in {}", self.path.display()))
    }

    fn save(
        &self,
        name: &str,
        message: &str,
        placeholders: &[&str],
        landed: Option<&Oid>,
    ) -> Result<Snapshot> {
        let mut access = self.record.access(&self.repo, &self.path)?;
        let tenancy = self.record.tenancy()?;
        access.settings = self.record.settings_as_prepared(&self.repo)?;
        self.admin.mend(&tenancy.head)?;
        let real_head = self.admin.head(&tenancy.head)?;
        let head = real_head.as_ref().unwrap_or(&tenancy.head);

        let copies = self.record.copies()?;
        let collector = Collector::new(self, &access, &tenancy, &copies, placeholders)?;
        // A session that deleted its whole directory has not asked for every file to be deleted.
        let has_files = files::is_populated(&self.path);
        files::ensure_dir(&self.path)?;
        let Collected { mut tree, surely_changed, has_submodules } =
            if has_files { collector.files(head)? } else { collector.commit(head)? };

        let mut conflicts = BTreeSet::from_iter(tenancy.conflicts.clone());
        if let Some(landed) = landed
            && self.has_left(head, landed, &tenancy)?
        {
            let merged = self.repo.merge_trees(&self.repo.commit(tree, [head], message)?.commit, landed)?;
            conflicts.extend(merged.conflicts());
            tree = merged.tree;
        }
        let mut parents = self.parents(&tenancy, head, &copies)?;
        let mut unmerged = None;
        if let Some(other) = &tenancy.merging
            && !self.repo.is_ancestor(other, &parents[0])?
        {
            match has_files && (self.admin.is_merging(other) || self.repo.is_ancestor(other, head)?) {
                true => parents.push(other.clone()),
                false => unmerged = Some(other),
            }
        }
        let mut work = match parents.as_slice() {
            [only] if !surely_changed && self.has_tree(only, &tree)? => Rev { commit: only.clone(), tree },
            _ => self.repo.commit(tree, &parents, message)?,
        };
        // The session gave the merge up. To name it as a parent all the same would undo the other side's changes.
        if let Some(other) = unmerged {
            let merged = self.repo.merge_trees(&work.commit, other)?;
            conflicts.extend(merged.conflicts());
            work = self.repo.commit(merged.tree, [&work.commit, other], &merge_message(other))?;
        }
        self.repo.set_ref(name, &work.commit)?;
        self.keep_abandoned(&format!("{name}-abandoned"), &work, &tenancy, &copies)?;

        // A branch that the session checked out would stay locked to this worktree.
        self.admin.detach(head)?;
        if has_submodules {
            self.check_submodules(&self.repo.listing(&work.tree)?)?;
        }
        let markers = self.with_markers(&tenancy, &work.commit, conflicts)?;
        Ok(Snapshot { work, markers })
    }

    /// Whether the session went to a related commit that lacks `landed`. Its files are then changes to that commit.
    fn has_left(&self, head: &Oid, landed: &Oid, tenancy: &Tenancy) -> Result<bool> {
        if *head == tenancy.head {
            return Ok(false);
        }
        let fork = self.repo.git().args(["merge-base", head.as_str(), landed.as_str()]).ask()?;
        Ok(fork.is_some_and(|fork| fork.oid() != *landed) && self.repo.is_ancestor(landed, &tenancy.head)?)
    }

    /// Commits that the session made and then left, by a reset, a checkout or an amend, become the parents of one
    /// commit under a ref of their own. They are no part of the work.
    fn keep_abandoned(&self, name: &str, work: &Rev, tenancy: &Tenancy, copies: &[u8]) -> Result<()> {
        let visited = self.admin.visited()?;
        if visited.is_empty() {
            return Ok(());
        }
        let commits = visited.iter().chain([&work.commit]).map(Oid::as_str);
        let tips = self.repo.git().args(["merge-base", "--independent"]).args(commits).run()?.text();
        let mut abandoned = Vec::new();
        for tip in tips.lines().map(Oid::new).filter(|tip| *tip != work.commit) {
            if !self.touches(&tip, &tenancy.head, copies)? {
                abandoned.push(tip);
            }
        }
        if !abandoned.is_empty() {
            let keeper = self.repo.commit(
                work.tree.clone(),
                &abandoned,
                "Keep the commits that a session abandoned",
            )?;
            self.repo.set_ref(name, &keeper.commit)?;
        }
        Ok(())
    }

    fn has_tree(&self, commit: &Oid, tree: &Oid) -> Result<bool> {
        Ok(self.repo.resolve(commit.as_str())?.is_some_and(|rev| rev.tree == *tree))
    }

    /// The prepared commit and the session's own, without those that another of them contains.
    fn parents(&self, tenancy: &Tenancy, head: &Oid, copies: &[u8]) -> Result<Vec<Oid>> {
        let mut parents = vec![tenancy.head.clone()];
        for own in [Some(head.clone()), self.admin.head_before_rebase()?].into_iter().flatten() {
            // History that holds a copied file is left behind. Its files are in the snapshot all the same.
            if parents.contains(&own) || self.touches(&own, &tenancy.head, copies)? {
                continue;
            }
            if self.repo.is_ancestor(&parents[0], &own)? {
                parents[0] = own;
            } else if !self.repo.is_ancestor(&own, &parents[0])? {
                parents.push(own);
            }
        }
        Ok(parents)
    }

    /// Whether any commit of `commit` that `base` lacks changes one of these files.
    fn touches(&self, commit: &Oid, base: &Oid, names: &[u8]) -> Result<bool> {
        if names.is_empty() {
            return Ok(false);
        }
        let mut input = format!("{commit}\n^{base}\n--\n").into_bytes();
        input.extend(names.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }));
        let git = self.repo.git().env("GIT_LITERAL_PATHSPECS", "1");
        Ok(!git.args(["rev-list", "-1", "--full-history", "--stdin"]).input(input).run()?.stdout.is_empty())
    }

    fn with_markers(
        &self,
        tenancy: &Tenancy,
        work: &Oid,
        conflicts: BTreeSet<String>,
    ) -> Result<Vec<String>> {
        let mut marked = Vec::new();
        for path in conflicts {
            if self.repo.has_leftover_markers(
                work,
                &path,
                [&tenancy.head].into_iter().chain(&tenancy.merging),
            )? {
                marked.push(path);
            }
        }
        Ok(marked)
    }
}
