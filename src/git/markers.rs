//! Telling conflict markers that were left behind from those that a file shows on purpose, as a manual does.

use anyhow::Result;

use super::id::Oid;
use super::repo::Repo;

impl Repo {
    /// Whether the file has a marker in `commit` that none of the merge's `sides` had.
    pub fn has_leftover_markers<'a>(
        &self,
        commit: &Oid,
        path: &str,
        sides: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<bool> {
        let mut markers = self.marker_lines(commit, path)?;
        for side in sides {
            if !markers.is_empty() {
                let known = self.marker_lines(side, path)?;
                markers.retain(|line| !known.contains(line) || is_labelled_by_us(line));
            }
        }
        Ok(!markers.is_empty())
    }

    /// `=======` is left out, since it also underlines headings.
    fn marker_lines(&self, commit: &Oid, path: &str) -> Result<Vec<String>> {
        let contents = self.read_file(commit, path)?.unwrap_or_default();
        let is_marker =
            |line: &&str| ["<<<<<<<", ">>>>>>>", "|||||||"].iter().any(|marker| line.starts_with(marker));
        Ok(String::from_utf8_lossy(&contents).lines().filter(is_marker).map(String::from).collect())
    }
}

/// Our merges label their markers with whole commit names. Such a line is a leftover even if an earlier round saved it.
fn is_labelled_by_us(marker: &str) -> bool {
    marker.split([' ', ':']).any(|word| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
