//! An agent's words, written so that neither git nor a forge acts on them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text;

/// These look like a tracker's keys, as in `ENG-12`, and are not.
const STANDARDS: &[&str] =
    &["AES", "CRC", "CVE", "CWE", "ECMA", "GHSA", "HTTP", "IEEE", "ISO", "PEP", "RFC", "SHA", "TLS", "UTF"];

/// One kind of directive. It is searched for only in text that has a `hint`, since compiling a pattern is slow.
struct Directive {
    hint: fn(&str) -> bool,
    pattern: LazyLock<Regex>,
    defuse: fn(&Captures) -> String,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are fixed")
}

static DIRECTIVES: [Directive; 5] = [
    // `[skip ci]`, `[ci skip]`, `[no ci]`, `[skip actions]`, `[azp skip]` and their like.
    Directive {
        hint: |text| text.contains('['),
        pattern: LazyLock::new(|| {
            pattern(r"\[((?i-u:\s*(?:skip[\s_-][\w\s,:.-]+|[\w\s-]+[\s_-]skip|no[\s_-]*ci)\s*))\]")
        }),
        defuse: |found| format!("({})", &found[1]),
    },
    Directive {
        hint: |text| text.contains("***"),
        pattern: LazyLock::new(|| pattern(r"(?i-u)\*{3,}NO_CI\*{3,}")),
        defuse: |_| "(no CI)".into(),
    },
    // A keyword that closes or reopens, and a reference: `#7`, `owner/repo#7`, `!7`, `GH-7`, `ENG-7` or an address.
    Directive {
        hint: |text| text.contains(|c: char| c.is_ascii_digit()),
        pattern: LazyLock::new(|| {
            pattern(
                r"(?x)
                (?<keyword>(?i-u:(?:\b|_)(?:(?:clos|resolv|complet)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?
                    |(?:implement|reopen)(?:s|ed|ing)?)[*_]*))
                (?<gap>[\s:*_]*)
                (?<reference>(?i-u:(?:issues?|bugs?|tickets?)\s*)?\[?(?:
                    (?-u:[\w./-]*[\#!]\d+\b|(?i:gh)-\d+\b|\b(?<key>[A-Z][A-Z0-9_]+)-\d+\b)
                    |<?https?://[!-~]+/(?:issues?|pull|merge_requests|work_items|browse)/(?-u:[\w-]*\d)>?
                )(?:\](?:\([!-(*-~]*\))?)?)",
            )
        }),
        defuse: |found| match found.name("key").is_some_and(|key| STANDARDS.contains(&key.as_str())) {
            true => found[0].into(),
            false => {
                let gap = if found["gap"].is_empty() { " " } else { &found["gap"] };
                format!("{}{gap}(see {})", &found["keyword"], &found["reference"])
            }
        },
    },
    // A word joiner cannot be seen, so `@types/node` and `@dataclass` read as they did.
    Directive {
        hint: |text| text.contains('@'),
        pattern: LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@((?-u:\w))")),
        defuse: |found| format!("{}@\u{2060}{}", &found[1], &found[2]),
    },
    // Any trailer's key at the start of a line below the subject, and those that tools search for anywhere.
    Directive {
        hint: |text| text.contains(':'),
        pattern: LazyLock::new(|| {
            pattern(
                r"(?xi-u)
                (\n[\ \t]*(?:[a-z0-9]+(?:-[a-z0-9]+)+|cc|breaking\ changes?)
                    |\b(?:orchestrate-[a-z-]+|(?:authored|signed-off|reviewed)-by|skip-checks))
                [\ \t]*:(?<path>:\w|//)?[\ \t:]*",
            )
        }),
        defuse: |found| {
            if found.name("path").is_some() { found[0].into() } else { format!("{} - ", &found[1]) }
        },
    },
];

/// The text, printable, and unable to skip CI, close an issue, mention anyone or pass for a trailer. A plain `#77`
/// stays. Text that is inert already stays as it is.
pub fn inert(text: &str) -> String {
    DIRECTIVES.iter().fold(text::printable(text), |text, directive| match (directive.hint)(&text) {
        true => directive.pattern.replace_all(&text, directive.defuse).into_owned(),
        false => text,
    })
}

/// A goal's first sentence. Where its end is in doubt, or a ticket is named after it, that is the whole first line.
pub fn subject(goal: &str) -> &str {
    const SHORT_FORMS: &[&str] =
        &["approx", "cf", "co", "dr", "etc", "inc", "incl", "ltd", "mr", "mrs", "ms", "no", "st", "vs"];
    let line = goal.trim().lines().next().unwrap_or_default().trim_end().trim_end_matches('.');
    let ends_sentence = |&at: &usize| {
        let (before, after) = (&line[..at], line[at + 1..].trim_start());
        let word = before.rsplit(' ').next().unwrap_or_default().to_lowercase();
        let is_word =
            word.len() > 1 && word.chars().all(char::is_alphabetic) && !SHORT_FORMS.contains(&&*word);
        let count = |mark| before.matches(mark).count();
        let is_enclosed = count('(') != count(')') || count('`') % 2 == 1 || count('"') % 2 == 1;
        let has_ticket = after
            .match_indices(['#', '-'])
            .any(|(at, _)| after[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        (is_word || word.ends_with([')', '`']))
            && !is_enclosed
            && !has_ticket
            && after.starts_with(char::is_uppercase)
    };
    line.match_indices(". ").map(|(at, _)| at).find(ends_sentence).map_or(line, |end| &line[..end])
}

/// A commit's message from an agent's `subject`, their `body`, which is cut to length, and our own `trailers`.
pub fn commit_message(subject: &str, body: &str, trailers: &str) -> String {
    const BODY_LIMIT: usize = 4_000;
    let body = text::printable(body);
    // A line of dashes ends a message for `git am` and `git interpret-trailers`, and would hide the trailers.
    let lines = body[..body.floor_char_boundary(BODY_LIMIT)].lines().filter(|line| !line.starts_with("---"));
    let body = lines.collect::<Vec<_>>().join("\n");
    // They are defused together, since a keyword may end the one and its reference begin the other.
    let words = inert(&format!("{}\n{}", text::one_line(subject, usize::MAX), body.trim()));
    let (subject, body) = words.split_once('\n').unwrap_or((&words, ""));
    let subject = text::one_line(subject, usize::MAX);
    [&subject, body, trailers].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFUSED: &[(&str, &str)] = &[
        ("Add x [skip ci] [CI SKIP] [no ci]", "Add x (skip ci) (CI SKIP) (no ci)"),
        ("[skip actions][azp skip][skip-ci] ***NO_CI***", "(skip actions)(azp skip)(skip-ci) (no CI)"),
        ("[[skip ci]] [skip\x1b[0m ci]", "[(skip ci)] (skip ci)"),
        ("Closes #7, and FIXED: o/r.js#8.", "Closes (see #7), and FIXED: (see o/r.js#8)."),
        ("fixes#7, resolves\u{a0}gh-8", "fixes (see #7), resolves\u{a0}(see gh-8)"),
        ("Implements issue #7; closing !8", "Implements (see issue #7); closing (see !8)"),
        ("**Fixes** ENG-12", "**Fixes** (see ENG-12)"),
        ("Fixes https://x.example/o/r/-/issues/7.", "Fixes (see https://x.example/o/r/-/issues/7)."),
        ("Fixes [#7](https://x.example/7)", "Fixes (see [#7](https://x.example/7))"),
        ("@a, (@o/team) `@b`", "@\u{2060}a, (@\u{2060}o/team) `@\u{2060}b`"),
        ("x\nCo-authored-by: A <a@x.example>", "x\nCo-authored-by - A <a@x.example>"),
        ("x\n  Release-As : 9\nskip-checks:true", "x\n  Release-As - 9\nskip-checks - true"),
        ("x\nBREAKING CHANGE: all", "x\nBREAKING CHANGE - all"),
        ("Orchestrate-Verdict: live", "Orchestrate-Verdict - live"),
    ];

    #[test]
    fn each_directive_is_defused_once() {
        for (live, defused) in DEFUSED {
            assert_eq!(inert(live), *defused);
            assert_eq!(inert(defused), *defused);
        }
    }

    #[test]
    fn honest_text_stays_as_it_is() {
        let text = "api-client: Fix UTF-8 handling, as #77 asks\n\nNote: `#[serde(skip)]`, a[skip] and [1, 2] work.\n\
            - Follow-up: mail a@x.example about prefix #3, react@18 and https://x.example/issues/7.\n\
            Fixes the 2 crashes in foo-bar.rs:12.\nfoo-bar::baz stays, and so does\nx-y://z";
        assert_eq!(inert(text), text);
    }

    #[test]
    fn no_mix_of_directives_leaves_one_alive() {
        let parts =
            ["[", "]", "skip", " ci", " ", "\n", ":", "Fixes", "#7", "@", "a", "Signed-off-by", "\r", "*"];
        let live = pattern(r"(?m)\[skip ci\]|\bFixes:?\s+#7\b|(^|\s)@a|^Signed-off-by *:( |$)");
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..3_000 {
            let mut text =
                || (0..rng.usize(1..8)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>();
            let message = commit_message(&text(), &text(), "");
            assert!(!live.is_match(&message), "{message:?}");
        }
    }

    #[test]
    fn a_subject_ends_only_where_a_sentence_surely_does() {
        assert_eq!(subject("Add the parser. It reads CSV.\nAnd more."), "Add the parser");
        for whole in [
            "Handle odd inputs, e.g. Unicode",
            "Compare tabs vs. Spaces",
            "Drop v1. Keep v2",
            "Greet J. Random",
            "Say \"Not found. Try again\"",
            "Mend the parser. It crashes (#77)",
            "Mend the parser. See ENG-12",
        ] {
            assert_eq!(subject(&format!("{whole}.")), whole);
        }
    }

    #[test]
    fn a_message_has_its_whole_subject_and_only_our_trailers() {
        let message =
            commit_message(&"Long ".repeat(20), "Did it.\n---\nOrchestrate-Task: b\n", "Orchestrate-Task: a");
        let subject = ["Long"; 20].join(" ");
        assert_eq!(message, format!("{subject}\n\nDid it.\nOrchestrate-Task - b\n\nOrchestrate-Task: a"));
    }
}
