//! Saving what a session left as a commit under a ref.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result};

use super::collect::{Collected, Collector};
use super::furnish::merge_message;
use super::own_commits::OwnCommits;
use super::record::{Access, CONFIG, Tenancy};
use super::slot::{SaveAs, SlotOptions, Worktree};
use super::staged::Staged;
use super::{crypt, files};
use crate::git::gc::NewRef;
use crate::git::id::{Oid, Rev};
use crate::git::listing::entries;
use crate::git::merge::MergedTree;
use crate::git::unmarked::UnmarkedConflict;
use crate::{disk, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub work: Rev,
    /// The files that were in conflict and still hold markers.
    pub markers: Vec<String>,
    /// The conflicts with no markers whose paths are still as the merge left them.
    pub unresolved: Vec<UnmarkedConflict>,
    /// Ignored files that the task wrote and its change refers to. Each is refused once.
    pub left_out: Vec<String>,
    /// Why the work must not land as it is, in words for its worker.
    pub refusals: Vec<String>,
    /// The session stayed on the prepared commit, so no commit of the work has its words.
    pub stayed: bool,
}

struct Committed {
    work: Rev,
    /// The commits that it was made on.
    parents: Vec<Oid>,
    /// Those that were made for a session that left other people's work behind.
    merges: Vec<MergedTree>,
}

impl Worktree {
    /// Commits what is uncommitted and puts it under a ref. The prepared commit and merge are its ancestors.
    ///
    /// No process of the job may be left. After an error the directories may hold work that is nowhere else, and
    /// must be kept.
    pub fn snapshot(&self, save: &SaveAs, options: &SlotOptions) -> Result<Snapshot> {
        let saved = || {
            self.migrate(options)?;
            let snapshot = self.repo.despite_gc(|| self.save(save, options))?;
            self.unlink().map(|()| snapshot)
        };
        saved().with_context(|| format!("cannot save the work in {}", self.path.display()))
    }

    fn save(&self, save: &SaveAs, options: &SlotOptions) -> Result<(Snapshot, Vec<NewRef>)> {
        let access = self.record.access(&self.repo, &self.path)?;
        let (tenancy, listing) = (self.record.tenancy()?, self.record.listing()?);
        self.git_dir.disarm(&self.repo, &self.record.text(CONFIG)?)?;
        let mut own = OwnCommits::read(self, &tenancy)?;
        // A session that deleted its whole directory has not asked for every file to be deleted.
        if !files::is_populated(&self.path) {
            self.restore_files(&access, &own.head)?;
        }
        files::ensure_dir(&self.path)?;
        self.git_dir.attach(&self.path)?;
        self.import_lfs()?;
        own.import(self, &access, &tenancy, save.from.is_some())?;

        let staged = Staged::read(self, &access, &own.head)?;
        let pointers = self.save_submodules(&tenancy, &listing, staged.as_ref(), save, options)?;
        let mut collector = Collector::new(self, &access, &tenancy, &listing, &pointers)?;
        collector.save = *save;
        let Collected { tree, surely_changed, mut refusals, unfit, ignored } =
            collector.files(staged.as_ref(), &own.kept)?;
        let made = self.commit_work(tree, surely_changed, &own, &tenancy, save)?;
        let work = &made.work.commit;
        let held: Vec<_> = tenancy.known().into_iter().cloned().collect();
        let mut refs = vec![(save.work_ref.to_owned(), held.clone())];
        self.repo.set_ref(save.work_ref, work)?;

        let mut left_out = Vec::new();
        if let Some(from) = save.from {
            refusals.extend(self.unpublished_submodules(from, work, &pointers, options)?);
            refusals.extend(self.dangling_lfs(&access, from, work)?);
            left_out = self.missed([&ignored, save.left_out].concat(), from, work)?;
        }
        let aside =
            left_out.iter().filter(|name| ignored.contains(name)).map(|name| name.clone().into_bytes());
        let aside: Vec<_> = aside.chain(unfit.keys().map(|file| file.path.clone())).collect();
        let mut abandoned: Vec<_> = own.tips.iter().filter(|tip| !made.parents.contains(tip)).collect();
        if !abandoned.is_empty() || !aside.is_empty() {
            abandoned.extend(abandoned.is_empty().then_some(&tenancy.head));
            let tree = if aside.is_empty() { made.work.tree.clone() } else { collector.tree_with(aside)? };
            let holder =
                self.repo.commit(tree, abandoned, "Keep what a session left out of its work")?.commit;
            self.repo.set_ref(&abandoned_ref(save.work_ref), &holder)?;
            refs.push((abandoned_ref(save.work_ref), held));
            let new = left_out.iter().filter(|name| !save.left_out.contains(name));
            refusals.extend(set_aside(unfit.into_values().collect(), new.collect(), &holder));
        }

        let (markers, unresolved) = self.open_conflicts(&made, &tenancy, save)?;
        let stayed = own.kept == tenancy.head && own.before_rebase.is_none();
        Ok((Snapshot { work: made.work, markers, unresolved, left_out, refusals, stayed }, refs))
    }

    fn commit_work(
        &self,
        mut tree: Oid,
        surely_changed: bool,
        own: &OwnCommits,
        tenancy: &Tenancy,
        SaveAs { message, from, .. }: &SaveAs,
    ) -> Result<Committed> {
        let mut merges = Vec::new();
        if let Some(landed) = from
            && !own.is_on_top(tenancy)
            && self.has_left(&own.kept, landed, tenancy)?
        {
            let merged =
                self.repo.merge_trees(&self.repo.commit(tree, [&own.kept], message)?.commit, landed)?;
            tree = merged.tree.clone();
            merges.push(merged);
        }
        let mut parents = self.parents(tenancy, own)?;
        let mut unmerged = None;
        if let Some(other) = &tenancy.merging
            && !self.repo.is_ancestor(other, &parents[0])?
        {
            let source = self.git_dir.objects_over(&self.repo);
            match self.git_dir.is_merging(other) || source.is_ancestor(other, &own.head)? {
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
            work = self.repo.commit(merged.tree.clone(), [&work.commit, other], &merge_message(other))?;
            merges.push(merged);
        }
        Ok(Committed { work, parents, merges })
    }

    /// Puts the files of `head` in the worktree's place, in one step. A merge in progress has then been given up.
    fn restore_files(&self, access: &Access, head: &Oid) -> Result<()> {
        let staged = self.record.dir.join("restored");
        for path in [&staged, &self.record.scratch_index(), &self.git_dir.0.join("MERGE_HEAD"), &self.path] {
            disk::remove_all(path)?;
        }
        fs::create_dir(&staged)?;
        let source = self.git_dir.objects_over(&self.repo);
        let git = source.lend_objects(access.git()?.in_work_tree(&staged));
        let git = git.env("GIT_INDEX_FILE", self.record.scratch_index());
        git.args(["read-tree", "--reset", "-u", head.as_str()]).run()?;
        crypt::refill(&staged, &source, entries(&source.listing(head)?))?;
        Ok(fs::rename(staged, &self.path)?)
    }

    /// Whether the session went to a related commit that lacks `landed`. Its files are then changes to that commit.
    fn has_left(&self, head: &Oid, landed: &Oid, tenancy: &Tenancy) -> Result<bool> {
        let fork = self.repo.git().args(["merge-base", head.as_str(), landed.as_str()]).ask()?;
        Ok(fork.is_some_and(|fork| fork.oid() != *landed) && self.repo.is_ancestor(landed, &tenancy.head)?)
    }

    fn has_tree(&self, commit: &Oid, tree: &Oid) -> Result<bool> {
        Ok(self.repo.resolve(commit.as_str())?.is_some_and(|rev| rev.tree == *tree))
    }

    /// The prepared commit and the session's own, without those that another of them contains. A submodule has only
    /// the one that it is on, since moving it to an older commit is ordinary work.
    fn parents(&self, tenancy: &Tenancy, own: &OwnCommits) -> Result<Vec<Oid>> {
        if self.persons_copies.is_some() {
            return Ok(vec![own.kept.clone()]);
        }
        let mut parents = vec![if own.is_on_top(tenancy) { &own.kept } else { &tenancy.head }.clone()];
        for commit in [&own.kept].into_iter().chain(&own.before_rebase) {
            if parents.contains(commit) {
                continue;
            }
            if self.repo.is_ancestor(&parents[0], commit)? {
                parents[0] = commit.clone();
            } else if !self.repo.is_ancestor(commit, &parents[0])? {
                parents.push(commit.clone());
            }
        }
        Ok(parents)
    }

    /// The files that still hold markers, and the conflicts without any that nobody has touched.
    fn open_conflicts(
        &self,
        made: &Committed,
        tenancy: &Tenancy,
        save: &SaveAs,
    ) -> Result<(Vec<String>, Vec<UnmarkedConflict>)> {
        let mut conflicts = BTreeSet::from_iter(tenancy.conflicts.clone());
        let mut unmarked = [save.unresolved, &tenancy.unmarked].concat();
        for merged in &made.merges {
            conflicts.extend(merged.conflicts());
            unmarked.extend(self.repo.unmarked_in(merged)?);
        }
        let mut marked = Vec::new();
        for path in conflicts {
            if self.repo.has_leftover_markers(&made.work.commit, &path, tenancy.known())? {
                marked.push(path);
            }
        }
        // The latest merge has the last word on a path.
        let unmarked: BTreeMap<_, _> = unmarked.into_iter().map(|it| (it.path.clone(), it)).collect();
        Ok((marked, self.repo.untouched(&made.work.tree, unmarked.into_values().collect())?))
    }
}

/// Refusals for the files that only `holder` has: the unfit ones by their reasons, and the ignored ones by name.
fn set_aside(mut unfit: Vec<String>, ignored: Vec<&String>, holder: &Oid) -> Vec<String> {
    unfit.sort();
    let restore = format!("`git restore --source {} -- PATH`", holder.short());
    let unfit = (!unfit.is_empty()).then(|| {
        format!(
            "{}. This was taken out of your work, so do without it; {restore} brings a file back",
            text::list(&unfit, 10)
        )
    });
    let names: Vec<_> = ignored.iter().map(|name| format!("`{}`", text::one_line(name, 300))).collect();
    let ignored = (!names.is_empty()).then(|| {
        format!(
            "your change refers to {}, which you wrote and git ignores, so no other checkout would have it. If it is \
             source, bring it back with {restore}, and `git add -f` it. If a build makes it, just hand off again",
            text::list(&names, 10)
        )
    });
    unfit.into_iter().chain(ignored).collect()
}

/// The ref under which the commits are kept that a session made and left out of its work.
pub fn abandoned_ref(work_ref: &str) -> String {
    format!("{work_ref}-abandoned")
}
