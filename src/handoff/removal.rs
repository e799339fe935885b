//! The tests that a handoff declares under `## Removed tests`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::document::Handoff;
use super::markup::items;

/// One `ID: reason`, as it was written. Only the tests themselves can tell where an id with a colon in it ends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Removal(String);

impl Removal {
    /// Every id that the line can be read as declaring, with and without the marks around it.
    pub fn ids(&self) -> Vec<&str> {
        let line = self.0.as_str();
        let ends = [": ", ":\t", ":\u{a0}", ":** ", "：", " - ", " – ", " — "]
            .into_iter()
            .flat_map(|mark| line.match_indices(mark));
        let written = ends.filter(|(at, mark)| !line[at + mark.len()..].trim().is_empty());
        let mut ids = Vec::new();
        for (at, _) in written {
            let id = line[..at].trim();
            let unbolded = id.strip_prefix("**").map_or(id, |id| id.strip_suffix("**").unwrap_or(id));
            let unquoted = [("``", "``"), ("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”")]
                .iter()
                .find_map(|(open, close)| unbolded.strip_prefix(open)?.strip_suffix(close));
            ids.extend([id, unbolded].into_iter().chain(unquoted.map(str::trim)));
        }
        ids.dedup();
        ids
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Handoff {
    /// A line that gives no reason, such as `None`, declares nothing.
    pub fn removed_tests(&self) -> Vec<Removal> {
        let says_none = |id: &&str| ["none", "n/a"].contains(&id.to_lowercase().as_str());
        let removals = self.sections("removed tests").flat_map(|(_, body)| items(body)).map(Removal);
        removals.filter(|removal| !removal.ids().is_empty() && !removal.ids().iter().any(says_none)).collect()
    }
}
