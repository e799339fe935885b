//! Making commits and merges without a checkout.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::command::{Git, joined, path};
use super::environment::FALLBACK_IDENTITY;
use super::id::{Oid, Rev};
use super::insertions::Insertions;
use super::listing::{attribute_files, entries, stays_inside};
use super::repo::Repo;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merge {
    Clean(Rev),
    /// The paths in conflict.
    Conflict(Vec<String>),
}

/// The files of a merge, with markers where they conflict.
pub(super) struct MergedTree {
    pub tree: Oid,
    pub clean: bool,
    /// The index entries of the paths in conflict.
    pub stages: Vec<u8>,
    /// The old name, ours and theirs of each file that the sides renamed differently.
    pub renamed_apart: Vec<[String; 3]>,
    /// Whether both sides changed some file. Only then do attributes matter.
    merged_contents: bool,
    /// Whether some conflict is not about lines. One over a directory's new name may have no index entry.
    has_structural_conflict: bool,
}

impl MergedTree {
    pub fn conflicts(&self) -> Vec<String> {
        let mut paths: Vec<_> = entries(&self.stages).map(|entry| entry.name()).collect();
        paths.dedup();
        paths
    }
}

impl Repo {
    /// Merges `work` into `tip` as one commit, or returns `tip` itself if that would add nothing. No ref moves.
    pub fn merge(&self, tip: &Rev, work: &Oid, message: &str, keep_history: bool) -> Result<Merge> {
        let merged = self.merge_trees(&tip.commit, work)?;
        if !merged.clean {
            return Ok(Merge::Conflict(merged.conflicts()));
        }
        // A merge that was resolved in the tip's favour changes no file, but without it the conflict would come back.
        if merged.tree == tip.tree && (!keep_history || self.is_ancestor(work, &tip.commit)?) {
            return Ok(Merge::Clean(tip.clone()));
        }
        let parents = [&tip.commit].into_iter().chain(keep_history.then_some(work));
        Ok(Merge::Clean(self.commit(merged.tree, parents, message)?))
    }

    pub fn merge_base(&self, a: &Oid, b: &Oid) -> Result<Oid> {
        Ok(self.git().args(["merge-base", a.as_str(), b.as_str()]).run()?.oid())
    }

    pub(super) fn merge_trees(&self, ours: &Oid, theirs: &Oid) -> Result<MergedTree> {
        self.merge_keeping(ours, theirs, Insertions::OfBoth)
    }

    pub(super) fn merge_keeping(&self, ours: &Oid, theirs: &Oid, kept: Insertions) -> Result<MergedTree> {
        let mut merged = self.merge_by_attributes(ours, theirs)?;
        if !merged.clean {
            (merged.tree, merged.stages) = self.keep_insertions(&merged.tree, &merged.stages, kept)?;
            merged.clean = merged.stages.is_empty() && !merged.has_structural_conflict;
        }
        Ok(merged)
    }

    /// Merges by the attributes in `ours`, such as `merge=union`.
    fn merge_by_attributes(&self, ours: &Oid, theirs: &Oid) -> Result<MergedTree> {
        let plain = self.merge_in(self.git_dir(), ours, theirs)?;
        if !plain.merged_contents {
            return Ok(plain);
        }
        // Git 2.39 reads attributes only from a work tree, so it gets one that holds nothing else.
        let work_tree = tempfile::tempdir()?;
        let listing = self.listing(ours)?;
        let files = attribute_files(&listing).filter(|file| file.is_file() && stays_inside(file.path));
        let files: Vec<_> = files.collect();
        for file in &files {
            let copy = work_tree.path().join(path(file.path));
            fs::create_dir_all(copy.parent().unwrap_or(work_tree.path()))?;
            fs::write(copy, self.blob(&file.oid())?)?;
        }
        if files.is_empty() { Ok(plain) } else { self.merge_in(work_tree.path(), ours, theirs) }
    }

    fn merge_in(&self, work_tree: &Path, ours: &Oid, theirs: &Oid) -> Result<MergedTree> {
        let git = Git::at(self.git_dir(), work_tree).env("GIT_INDEX_FILE", work_tree.join("no-index"));
        let merge = git.uncompressed().args([
            "merge-tree",
            "--write-tree",
            "--messages",
            "-z",
            ours.as_str(),
            theirs.as_str(),
        ]);
        let output = merge.attempt()?;
        let mut fields = output.stdout.split(|&byte| byte == 0);
        // A bad name exits 1 as a conflict does, but prints no tree.
        let tree = fields.next().filter(|tree| !tree.is_empty() && matches!(output.code, Some(0 | 1)));
        let tree = Oid::new(String::from_utf8_lossy(tree.ok_or_else(|| output.error())?));
        let stages = joined(fields.by_ref().take_while(|field| !field.is_empty()));
        let messages = Vec::from_iter(fields.filter(|field| !field.is_empty()));
        let is_structural = |message: &&[u8]| {
            let kind = message.strip_prefix(b"CONFLICT").map(<[u8]>::trim_ascii_start);
            kind.is_some_and(|kind| !kind.starts_with(b"(content") && !kind.starts_with(b"(add/add)"))
        };
        let renamed_apart = |fields: &[&[u8]]| match *fields {
            [old, ours, theirs, b"CONFLICT (rename/rename)"] => {
                Some([old, ours, theirs].map(|name| String::from_utf8_lossy(name).into_owned()))
            }
            _ => None,
        };
        Ok(MergedTree {
            tree,
            clean: output.succeeded(),
            stages,
            renamed_apart: messages.windows(4).filter_map(renamed_apart).collect(),
            merged_contents: !messages.is_empty(),
            has_structural_conflict: messages.iter().any(is_structural),
        })
    }

    /// An unsigned commit, in the person's name if git knows it.
    pub fn commit<'a>(
        &self,
        tree: Oid,
        parents: impl IntoIterator<Item = &'a Oid>,
        message: &str,
    ) -> Result<Rev> {
        let parents: Vec<_> = parents.into_iter().flat_map(|parent| ["-p", parent.as_str()]).collect();
        let message = format!("{}\n", message.replace('\0', "").trim_end());
        let commit_tree = || {
            let git = self.git().config("i18n.commitEncoding", "UTF-8");
            git.args(["commit-tree", tree.as_str()]).args(&parents).input(message.as_str())
        };
        let mut made = commit_tree().attempt()?;
        if !made.succeeded() {
            made = FALLBACK_IDENTITY
                .iter()
                .fold(commit_tree(), |git, (name, value)| git.env(name, value))
                .run()?;
        }
        Ok(Rev { commit: made.oid(), tree })
    }
}
