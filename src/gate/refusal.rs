//! What is wrong with a check's tests, in the words of a send-back. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::declared::own_name;
use crate::job::TestId;
use crate::text;

/// How many tests of one kind a refusal names. A worker must be able to declare them all at its first try.
const NAMED: usize = 60;
const NAMED_SUITES: usize = 300;

/// It ends a reason that a declaration could answer.
pub const HOW_TO_DECLARE: &str = "bring them back or, if the task calls for it, declare each under `## Removed tests` in \
                                  the handoff, as `- ID: reason`, where an id may end in `*` after a file or a module";

#[derive(Default)]
pub(super) struct TestFaults<'a> {
    /// The ending is a fault in itself, with what more there is to say of it.
    pub(super) ending: Option<String>,
    pub(super) failing: BTreeSet<&'a TestId>,
    pub(super) skipped: BTreeSet<&'a TestId>,
    pub(super) gone: BTreeSet<&'a TestId>,
    /// No fault: the passing tests that the tip lacks, to which one that is gone may have moved.
    pub(super) new: Vec<&'a TestId>,
    pub(super) unreached: BTreeSet<&'a TestId>,
    /// Skipped tests of a suite that had failed as a whole.
    pub(super) untried: BTreeSet<&'a TestId>,
    /// Red tests that were to be mended, and are skipped or gone.
    pub(super) dodged: BTreeSet<&'a TestId>,
}

impl<'a> TestFaults<'a> {
    pub(super) fn describe(&self, ending: &str, passed: bool) -> Option<String> {
        let (moved, lost) = self.moved_and_lost();
        let kinds = [
            ("these tests fail", &self.failing),
            ("these tests passed before and are now skipped", &self.skipped),
            ("these tests passed before and are gone", &lost),
            ("these tests passed before and are gone, though new ones have their names", &moved),
            (
                "these tests are skipped, in a file that failed to load and must be made to pass",
                &self.untried,
            ),
            ("these tests passed before and are no longer reached", &self.unreached),
            (
                "these red tests must be made to pass, and no declaration excuses that they are skipped or gone",
                &self.dodged,
            ),
        ];
        let found = kinds.into_iter().filter(|(_, ids)| !ids.is_empty());
        let mut parts: Vec<_> =
            found.map(|(kind, ids)| format!("{kind}: {}", names(ids.iter().copied()))).collect();
        if !self.skipped.is_empty() || !self.gone.is_empty() || !self.untried.is_empty() {
            parts.push(HOW_TO_DECLARE.into());
        }
        let is_red = !parts.is_empty() || self.ending.is_some();
        parts.splice(..0, self.ending.clone().filter(|more| !more.is_empty()));
        let link = if passed { ", but " } else { "; " };
        is_red.then(|| {
            if parts.is_empty() { ending.into() } else { format!("{ending}{link}{}", parts.join("; ")) }
        })
    }

    /// They are named apart, or a few that are lost would drown among hundreds that have moved.
    fn moved_and_lost(&self) -> (BTreeSet<&'a TestId>, BTreeSet<&'a TestId>) {
        let mut namesakes = BTreeMap::<_, Vec<_>>::new();
        for id in self.new.iter().filter(|id| !id.name.is_empty()) {
            namesakes.entry(own_name(id)).or_default().push(id);
        }
        self.gone.iter().partition(|id| namesakes.get_mut(own_name(id)).and_then(Vec::pop).is_some())
    }
}

/// Where there are too many, each suite is still named, so that it can be declared whole.
pub(super) fn names<'a>(ids: impl IntoIterator<Item = &'a TestId>) -> String {
    let quoted = |id: &TestId| match text::one_line(&id.to_string(), 300) {
        id if id.contains('`') => format!("`` {id} ``"),
        id => format!("`{id}`"),
    };
    let whole_suite = |id: &&TestId| quoted(&TestId { suite: id.suite.clone(), name: "*".into() });
    let ids: Vec<_> = ids.into_iter().collect();
    let (named, rest) = ids.split_at(ids.len().min(NAMED));
    let named: Vec<_> = named.iter().map(|id| quoted(id)).collect();
    let suites: BTreeSet<_> = rest.iter().map(whole_suite).collect();
    match rest.len() {
        0 => named.join(", "),
        more => {
            format!(
                "{} and {more} more among {}",
                named.join(", "),
                text::list(&Vec::from_iter(suites), NAMED_SUITES)
            )
        }
    }
}
