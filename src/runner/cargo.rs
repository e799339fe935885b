//! `cargo test`. Cargo names each binary on one stream and the binary names its tests on the other, so the two are read
//! as one, and parted again.

use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::libtest::{TestBinary, pattern};
use super::relay;
use crate::job::{TestOutcome, TestSet};

/// Cargo's word that a binary has failed, or that the next one starts. A binary's hash is left out of its name.
static TURN: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"     Running [^`].* \(.*/(\w+)-[0-9a-f]{16}\)$|   Doc-tests (\S+)$";
    let starts_verbosely = r"     Running `[^`=]*/(\w+)-[0-9a-f]{16}[ `]";
    pattern(&format!("{starts}|{starts_verbosely}|error: (?:doc)?test failed, to rerun"))
});
static UNBUILT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^error: could not compile `.*` \(test "(.*)"\)"#));
/// What Cargo leaves out when it is quiet.
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?: {1,8}[A-Z][a-z-]+ |warning: `.*` \(.*\) generated \d)"));
const DOTS_IN_A_LINE: usize = 87;

pub(super) fn runs_tests(args: &[&str]) -> bool {
    let others = ["--no-run", "--list", "--help", "-h", "--message-format", "--format"];
    !args.iter().any(|arg| others.contains(&arg.split('=').next().unwrap_or(arg)))
}

pub(super) fn test(mut command: Command, args: &[&str]) -> Result<(ExitStatus, TestSet)> {
    // Quiet output names no test, so it is made here from the full output.
    let is_quiet = |arg: &&str| matches!(*arg, "-q" | "--quiet");
    let (own, binaries) = args.split_at(args.iter().position(|arg| *arg == "--").unwrap_or(args.len()));
    // One red binary would otherwise hide the tests of those after it.
    let goes_on = Some(&"--no-fail-fast").filter(|flag| !own.contains(flag));
    command.args(own.iter().chain(goes_on).chain(binaries).filter(|arg| !is_quiet(arg)));
    let hides_status = own.iter().any(is_quiet);
    let mut dots = args.iter().any(is_quiet).then(Dots::default);
    let mut reader = CargoReader::default();
    let status = relay::lines(
        command,
        |command, pipe| Ok(command.stdout(pipe.try_clone()?).stderr(pipe)),
        |line| {
            let text = relay::plain(line);
            match (reader.read(&text), &mut dots) {
                (Speaker::Cargo, _) if hides_status && STATUS.is_match(&text) => {}
                (Speaker::Cargo, _) => relay::to_stderr(line),
                (Speaker::Test { name, outcome, total }, Some(dots)) => {
                    relay::to_stdout(dots.show(&name, outcome, total))
                }
                _ => relay::to_stdout(line),
            }
        },
    )?;
    let is_built = reader.is_built;
    let mut set = reader.finish();
    if !status.success() && !is_built {
        set.stopped_early = Some("mend the build first".into());
    }
    Ok((status, set))
}

/// Who printed a line.
enum Speaker {
    Cargo,
    Binary,
    Test { name: String, outcome: TestOutcome, total: usize },
}

#[derive(Default)]
struct CargoReader {
    set: TestSet,
    is_built: bool,
    /// The crate whose binary runs, and what it has printed. Doctests may come as two.
    running: Option<(String, Vec<TestBinary>)>,
}

impl CargoReader {
    fn read(&mut self, line: &str) -> Speaker {
        let binaries = self.running.as_mut().map(|(_, binaries)| binaries);
        let open = binaries.and_then(|binaries| binaries.last_mut()).filter(|binary| !binary.is_finished);
        // A binary that ends in the middle of a line leaves the rest of it to Cargo.
        let is_quoted = open.as_ref().is_some_and(|binary| binary.is_quoting());
        let turn = TURN.captures(line).filter(|_| !is_quoted);
        if let Some(binary) = open {
            let own = &line[..turn.as_ref().map_or(line.len(), |turn| turn.get_match().start())];
            let (total, test) = (binary.total, binary.read(own));
            if turn.is_none() {
                return test.map_or(Speaker::Binary, |(name, outcome)| Speaker::Test {
                    name,
                    outcome,
                    total,
                });
            }
        }
        if let Some(turn) = turn {
            let next = turn.iter().skip(1).flatten().next();
            self.is_built = true;
            self.close(next.is_none());
            self.running = next.map(|name| (name.as_str().replace('-', "_"), Vec::new()));
        } else if let Some((_, binaries)) = &mut self.running {
            binaries.extend(TestBinary::start(line));
            return Speaker::Binary;
        } else if let Some(found) = UNBUILT.captures(line) {
            self.set.add(&found[1].replace('-', "_"), "", TestOutcome::Failed);
        }
        Speaker::Cargo
    }

    fn close(&mut self, has_failed: bool) {
        let Some((suite, binaries)) = self.running.take() else { return };
        let mut is_explained = false;
        for (name, outcome) in binaries.iter().flat_map(TestBinary::outcomes) {
            self.set.add(&suite, &name, outcome);
            is_explained |= outcome == TestOutcome::Failed;
        }
        let has_crashed = has_failed && binaries.iter().any(|binary| !binary.is_finished);
        if has_crashed {
            self.set.note_crash(&suite);
        }
        if has_crashed || has_failed && !is_explained {
            self.set.add(&suite, "", TestOutcome::Failed);
        } else if binaries.is_empty() {
            // It has a harness of its own.
            self.set.add(&suite, "", TestOutcome::Passed);
        }
    }

    fn finish(mut self) -> TestSet {
        self.close(false);
        self.set
    }
}

/// A binary's quiet output.
#[derive(Default)]
struct Dots {
    shown: usize,
    column: usize,
}

impl Dots {
    fn show(&mut self, name: &str, outcome: TestOutcome, total: usize) -> String {
        let mut text = String::new();
        if outcome == TestOutcome::Failed {
            if std::mem::take(&mut self.column) > 0 {
                text = format!(" {}/{total}\n", self.shown);
            }
            text += &format!("{name} --- FAILED\n");
        } else {
            text.push(if outcome == TestOutcome::Passed { '.' } else { 'i' });
            self.column = (self.column + 1) % DOTS_IN_A_LINE;
            if self.column == 0 {
                text += &format!(" {}/{total}\n", self.shown + 1);
            }
        }
        self.shown += 1;
        if self.shown == total {
            *self = Self::default();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> Vec<String> {
        let mut reader = CargoReader::default();
        output.lines().for_each(|line| drop(reader.read(line)));
        reader.finish().tests.iter().map(|(id, outcome)| format!("{id} {outcome:?}")).collect()
    }

    #[test]
    fn what_tests_print_is_not_taken_for_results() {
        let output = "     Running tests/api.rs (target/debug/deps/api-0123456789abcdef)
running 3 tests
test loud ... hello
ok
noisetest nests ... oops
FAILED
test plain ... ok
failures:
---- nests stdout ----
     Running tests/inner.rs (target/debug/deps/inner-0123456789abcdef)
running 1 test
test inner ... FAILED
failures:
    loud
test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out
error: test failed, to rerun pass `--test inner`
failures:
    nests
test result: FAILED. 2 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out
error: test failed, to rerun pass `--test api`";
        assert_eq!(read(output), ["api::loud Passed", "api::nests Failed", "api::plain Passed"]);
    }

    #[test]
    fn a_binary_that_dies_or_leaves_early_passes_only_what_it_finished() {
        let output = "     Running `/t/debug/deps/dies-0123456789abcdef --nocapture`
running 2 tests
test a ... ok
error: test failed, to rerun pass `--test dies`
     Running tests/leaves.rs (target/debug/deps/leaves-0123456789abcdef)
running 2 tests
test a ...      Running tests/own.rs (target/debug/deps/own-0123456789abcdef)
all is well";
        assert_eq!(read(output), ["dies::a Passed", "dies Failed", "leaves::a Failed", "own Passed"]);
    }
}
