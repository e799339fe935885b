//! Conflicts in a shared file, such as a changelog, where both sides only inserted lines at one place. Both are kept.

use std::fs;

use anyhow::Result;

use super::command::joined;
use super::id::Oid;
use super::listing::{Entry, entries};
use super::repo::Repo;

/// The conflicts that are resolved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Insertions {
    OfBoth,
    /// For a replay, where the lines beside theirs may have been a task's that is now gone.
    OfTheirs,
}

impl Repo {
    /// Takes a merged tree and the index entries of its conflicts, and gives both without those that this resolves.
    pub(super) fn keep_insertions(
        &self,
        tree: &Oid,
        stages: &[u8],
        kept: Insertions,
    ) -> Result<(Oid, Vec<u8>)> {
        let (all, mut resolved, mut left) = (Vec::from_iter(entries(stages)), Vec::new(), Vec::new());
        for sides in all.chunk_by(|a, b| a.path == b.path) {
            match self.resolve_insertions(tree, sides, kept)? {
                Some(entry) => resolved.push(entry),
                None => left.extend(sides.iter().map(|side| side.line)),
            }
        }
        if resolved.is_empty() {
            return Ok((tree.clone(), stages.to_vec()));
        }
        let dir = tempfile::tempdir()?;
        let git = || self.with_index(&dir.path().join("index"));
        git().args(["read-tree", tree.as_str()]).run()?;
        git().args(["update-index", "-z", "--index-info"]).input(joined(resolved)).run()?;
        Ok((git().args(["write-tree", "--missing-ok"]).run()?.oid(), joined(left)))
    }

    /// The index entry of one path with both sides' lines.
    fn resolve_insertions(&self, tree: &Oid, sides: &[Entry], kept: Insertions) -> Result<Option<Vec<u8>>> {
        let [base, ours, theirs] = [1, 2, 3].map(|stage| sides.iter().find(|side| side.stage() == stage));
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return Ok(None) };
        let (mode, name) = (&ours.line[.."100644 ".len()], ours.name());
        // Without markers, git did not take it for text.
        if !self.is_shared(&name)
            || !mode.starts_with(b"10")
            || !theirs.line.starts_with(mode)
            || !self.has_leftover_markers(tree, &name, [])?
        {
            return Ok(None);
        }
        let base = base.map(|base| self.blob(&base.oid())).transpose()?.unwrap_or_default();
        let mut texts = [self.blob(&ours.oid())?, base, self.blob(&theirs.oid())?];
        if texts[0].starts_with(b"version https://git-lfs") {
            return Ok(None);
        }
        let dir = tempfile::tempdir()?;
        let files = ["ours", "base", "theirs"].map(|name| dir.path().join(name));
        for (file, text) in files.iter().zip(&mut texts) {
            // To add a line after one that has no end is no change to that one.
            if text.last().is_some_and(|last| *last != b'\n') {
                text.extend(if text.windows(2).any(|pair| pair == b"\r\n") { &b"\r\n"[..] } else { b"\n" });
            }
            fs::write(file, text)?;
        }
        // No line of the file can then pass for a marker.
        let size = texts.iter().flat_map(|text| lines(text)).map(<[u8]>::len).max().unwrap_or(0) + 7;
        let merge = self.git().args(["merge-file", "-p", "--diff3", &format!("--marker-size={size}")]);
        let marked = merge.args(files).attempt()?;
        let Some(text) =
            keep_both(&marked.stdout, size, kept).filter(|_| matches!(marked.code, Some(0..=127)))
        else {
            return Ok(None);
        };
        let blob = self.git().args(["hash-object", "-w", "--stdin"]).input(text).run()?.oid();
        Ok(Some([mode, blob.as_str().as_bytes(), b"\t", ours.path].concat()))
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// `None` if some conflict is about more than `insertions`. Unlike git's `union`, this keeps each insertion whole, so two
/// functions do not share one closing brace.
fn keep_both(marked: &[u8], size: usize, insertions: Insertions) -> Option<Vec<u8>> {
    let is_marker = |line: &&[u8]| line.len() > size;
    let (mut lines, mut kept) = (lines(marked), Vec::new());
    while let Some(line) = lines.next() {
        if !is_marker(&line) {
            kept.push(line);
            continue;
        }
        let [ours, base, theirs] =
            [(); 3].map(|()| Vec::from_iter(lines.by_ref().take_while(|it| !is_marker(it))));
        if !base.is_empty() {
            let at = theirs
                .windows(base.len())
                .position(|it| it == base)
                .filter(|_| insertions == Insertions::OfTheirs)?;
            kept.extend(theirs[..at].iter().chain(&ours).chain(&theirs[at + base.len()..]));
            continue;
        }
        // Whole paragraphs with which both begin, such as a new heading, are kept once.
        let is_blank = |line: &&[u8]| line.trim_ascii().is_empty();
        let common = &ours[..ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count()];
        let ends = common.windows(2).rposition(|pair| !is_blank(&pair[0]) && is_blank(&pair[1]));
        kept.extend(ours.iter().chain(&theirs[ends.map_or(0, |at| at + 2)..]));
    }
    Some(kept.concat())
}
