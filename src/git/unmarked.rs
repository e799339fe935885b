//! Conflicts that leave no markers: a deletion against an edit, a binary file, a rename. Git just leaves one side there.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::id::Oid;
use super::listing::entries;
use super::merge::MergedTree;
use super::repo::Repo;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnmarkedConflict {
    pub path: String,
    /// What the task has there; `None` if it has deleted or moved the file.
    ours: Option<Oid>,
    /// The same for the work that is merged in.
    theirs: Option<Oid>,
    /// The mode and object that the merge left there.
    left: Option<String>,
    /// The old name, ours and theirs, if the sides renamed one file differently.
    names: Option<[String; 3]>,
}

impl Repo {
    /// Those of merging `theirs` into `ours`.
    pub fn unmarked_conflicts(&self, ours: &Oid, theirs: &Oid) -> Result<Vec<UnmarkedConflict>> {
        self.unmarked_in(&self.merge_trees(ours, theirs)?)
    }

    pub(super) fn unmarked_in(&self, merged: &MergedTree) -> Result<Vec<UnmarkedConflict>> {
        let listing = if merged.clean { Vec::new() } else { self.listing(&merged.tree)? };
        let mut unmarked = Vec::new();
        for path in merged.conflicts() {
            let side = |stage| {
                let mut sides = entries(&merged.stages).filter(|entry| entry.stage() == stage);
                sides.find(|entry| entry.name() == path).map(|entry| entry.oid())
            };
            let (ours, theirs) = (side(2), side(3));
            // The old name of a file that both sides moved holds nothing to decide on.
            if (ours.is_some() || theirs.is_some()) && !self.has_leftover_markers(&merged.tree, &path, [])? {
                let names = merged.renamed_apart.iter().find(|[_, new @ ..]| new.contains(&path)).cloned();
                unmarked.push(UnmarkedConflict {
                    left: state_of(&listing, &path),
                    path,
                    ours,
                    theirs,
                    names,
                });
            }
        }
        Ok(unmarked)
    }

    /// Those of these conflicts whose paths are in `tree` as the merge left them.
    pub(super) fn untouched(
        &self,
        tree: &Oid,
        mut conflicts: Vec<UnmarkedConflict>,
    ) -> Result<Vec<UnmarkedConflict>> {
        if !conflicts.is_empty() {
            let listing = self.listing(tree)?;
            conflicts.retain(|conflict| state_of(&listing, &conflict.path) == conflict.left);
        }
        Ok(conflicts)
    }
}

fn state_of(listing: &[u8], path: &str) -> Option<String> {
    let entry = entries(listing).find(|entry| entry.name() == path)?;
    Some(format!("{} {}", String::from_utf8_lossy(&entry.line[.."100644".len()]), entry.oid()))
}

impl UnmarkedConflict {
    /// Where a directory has taken a file's place, git calls the file `NAME~COMMIT`.
    fn is_put_aside(&self) -> bool {
        let (_, end) = self.path.rsplit_once('~').unwrap_or_default();
        end.len() >= 40 && end.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// Whether a handoff takes it as it is, by naming the whole path and not just a longer one that contains it.
    pub fn is_named_in(&self, text: &str) -> bool {
        let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '/');
        !self.is_put_aside()
            && text.match_indices(&self.path).any(|(at, path)| {
                let (before, after) = (&text[..at], &text[at + path.len()..]);
                !before.trim_end_matches("./").ends_with(|c| in_name(c) || c == '.')
                    && !after.trim_start_matches('.').starts_with(in_name)
            })
    }
}

/// The path and both sides, for a worker.
impl fmt::Display for UnmarkedConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = text::one_line(&self.path, 300);
        if self.is_put_aside() {
            return write!(
                f,
                "`{path}`: one side's file, where the other has a directory; give it a name of its own, or delete it"
            );
        }
        if let Some(names) = &self.names {
            let [old, ours, theirs] = names.each_ref().map(|name| text::one_line(name, 300));
            return write!(
                f,
                "`{path}`: your side has renamed `{old}` to `{ours}`, the other side to `{theirs}`, and the worktree \
                 holds both"
            );
        }
        let side = |blob: &Option<Oid>| match blob {
            Some(blob) => format!("has changed it or put it there (`git show {}`)", blob.short()),
            None => "has no file there, having deleted it or given it another name".into(),
        };
        let is_left = |blob: &Option<Oid>| {
            self.left.as_ref().map(|left| &left["100644 ".len()..]) == blob.as_ref().map(Oid::as_str)
        };
        let left = match (is_left(&self.ours), is_left(&self.theirs)) {
            (true, _) => "yours",
            (_, true) => "theirs",
            _ => "a mix of both",
        };
        let (ours, theirs) = (side(&self.ours), side(&self.theirs));
        write!(f, "`{path}`: your side {ours}, the other side {theirs}, and the worktree holds {left}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_path_does_not_name_a_shorter_one() {
        let conflict =
            UnmarkedConflict { path: "a.txt".into(), ours: None, theirs: None, left: None, names: None };
        assert!(
            ["I kept a.txt.", "- `a.txt`: mine", "./a.txt"].iter().all(|text| conflict.is_named_in(text))
        );
        assert!(
            !["data.txt", "src/a.txt", "a.txt.bak", "old.a.txt"]
                .iter()
                .any(|text| conflict.is_named_in(text))
        );
    }
}
