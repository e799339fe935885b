//! The tests that one run of a check went through.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TestSet {
    /// An id comes more than once if two tests share it, or if the check runs one twice.
    pub tests: Vec<(TestId, TestOutcome)>,
    /// If a runner gave up at a failure, how to make it go on: `take out --bail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_early: Option<String>,
    /// Whether it gave up while tests ran side by side, so that it is chance which of them it reached.
    pub is_unordered: bool,
    /// Whether the check failed even though its failed tests were kept from counting.
    pub fails_otherwise: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestId {
    /// A file, a Go package, a Rust crate or a class.
    pub suite: String,
    /// With `::` between its parts. It is empty for the suite itself, which may fail to load or have no named tests.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestOutcome {
    Passed,
    Failed,
    Skipped,
}

impl TestSet {
    pub fn add(&mut self, suite: &str, name: &str, outcome: TestOutcome) {
        self.tests.push((TestId { suite: suite.to_owned(), name: name.to_owned() }, outcome));
    }

    /// The suite's process has died in a test, and so never reached those after it.
    pub fn note_crash(&mut self, suite: &str) {
        self.stopped_early.get_or_insert(format!("mend or skip the test that crashes `{suite}`"));
    }

    pub fn extend(&mut self, other: TestSet) {
        self.tests.extend(other.tests);
        self.stopped_early = self.stopped_early.take().or(other.stopped_early);
        self.is_unordered |= other.is_unordered;
        self.fails_otherwise |= other.fails_otherwise;
    }

    /// How often each id had this outcome.
    pub fn count(&self, outcome: TestOutcome) -> BTreeMap<&TestId, usize> {
        let mut counts = BTreeMap::new();
        for (id, _) in self.tests.iter().filter(|(_, had)| *had == outcome) {
            *counts.entry(id).or_default() += 1;
        }
        counts
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.suite.as_str(), self.name.as_str()) {
            ("", "") => f.write_str("."),
            (only, "") | ("", only) => f.write_str(only),
            (suite, name) => write!(f, "{suite}::{name}"),
        }
    }
}
