//! What one Rust test binary prints, from `running 3 tests` to `test result:`. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::job::TestOutcome;

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running (\d+) tests?$"));
/// What a test prints may come before this on its line, and in place of its last word.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"test (\S+|\S+ - (?:.* )?\(line \d+\))(?: - (?:should panic|compile fail|compile))? \.\.\. ?(ok$|FAILED$|ignored)?",
    )
});
static END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; (\d+) measured")
});
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?: -)? \(line \d+\)$"));

pub(super) struct TestBinary {
    pub(super) total: usize,
    /// `None` where the outcome was lost among the test's own output.
    tests: BTreeMap<String, Option<TestOutcome>>,
    /// The doctests with `no_run`, which are only compiled.
    unrun: BTreeSet<String>,
    /// The names under the latest `failures:`. Before the last of those comes what the tests printed.
    failures: Option<Vec<String>>,
    pub(super) is_finished: bool,
}

impl TestBinary {
    pub(super) fn start(line: &str) -> Option<Self> {
        let total = START.captures(line)?[1].parse().ok()?;
        Some(Self {
            total,
            tests: BTreeMap::new(),
            unrun: BTreeSet::new(),
            failures: None,
            is_finished: false,
        })
    }

    /// Gives the test and its outcome, if the line says just that.
    pub(super) fn read(&mut self, line: &str) -> Option<(String, TestOutcome)> {
        if let Some(counts) = END.captures(line) {
            let counted: usize =
                counts.iter().skip(1).filter_map(|count| count?.as_str().parse::<usize>().ok()).sum();
            // A test may print the output of other tests.
            self.is_finished = counted == self.total;
        } else if self.tests.len() < self.total {
            let found = TEST.captures(line)?;
            let outcome = found.get(2).map(|word| match word.as_str() {
                "ok" => TestOutcome::Passed,
                "FAILED" => TestOutcome::Failed,
                _ => TestOutcome::Skipped,
            });
            self.tests.insert(found[1].to_owned(), outcome);
            self.unrun.extend(found[0].contains(") - compile ...").then(|| found[1].to_owned()));
            return Some((found[1].to_owned(), outcome?)).filter(|_| line.starts_with("test "));
        } else if line == "failures:" {
            self.failures = Some(Vec::new());
        } else if let Some(failures) = &mut self.failures {
            failures.extend(line.strip_prefix("    ").map(String::from));
        }
        None
    }

    /// Whether what follows is the output of failed tests, which may look like anything.
    pub(super) fn is_quoting(&self) -> bool {
        self.failures.is_some() && !self.is_finished
    }

    /// A doctest's name is given without its line, which any edit above it changes. One that is not run is another test.
    pub(super) fn outcomes(&self) -> impl Iterator<Item = (String, TestOutcome)> {
        self.tests.iter().map(|(name, outcome)| {
            let is_listed = self.failures.iter().flatten().any(|failure| failure == name);
            let unsaid =
                if self.is_finished && !is_listed { TestOutcome::Passed } else { TestOutcome::Failed };
            let kind = if self.unrun.contains(name) { " - compile" } else { "" };
            (LINE_NUMBER.replace(name, kind).into_owned(), outcome.unwrap_or(unsaid))
        })
    }
}
