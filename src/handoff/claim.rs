//! The numbers that a worker claims under `## Measurements`.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::document::Handoff;
use super::markup::{after, plain};

/// What `name: before OP after` says about the value now: that it stands in `relation` to `after`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub relation: Relation,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    AtMost,
    AtLeast,
    Below,
    Above,
}

const ARROWS: [&str; 4] = ["→", "->", "=>", " to "];
/// An operator comes before those that it starts with.
const OPERATORS: [(&str, Relation); 8] = [
    ("<=", Relation::AtMost),
    (">=", Relation::AtLeast),
    ("==", Relation::Equal),
    ("≤", Relation::AtMost),
    ("≥", Relation::AtLeast),
    ("<", Relation::Below),
    (">", Relation::Above),
    ("=", Relation::Equal),
];

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let whole = r"(?<grouped>[1-9][0-9]{0,2}(?:[,_' \u{a0}\u{202f}][0-9]{3})+)(?<tail>\.[0-9]+|[^0-9]|$)";
    let simple = r"(?<simple>(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)";
    Regex::new(&format!(r"^[\s~≈$€£]*(?<sign>[-−+])?(?:{whole}|{simple})")).expect("the pattern is valid")
});
static ASIDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\([^()]*\)").expect("the pattern is valid"));

/// The number that the text starts with, and the rest. A comma separates thousands where it can, and
/// is a decimal mark otherwise.
pub fn leading_number(text: &str) -> Option<(f64, &str)> {
    let found = NUMBER.captures(text)?;
    let (digits, end) = match (found.name("grouped"), found.name("tail")) {
        (Some(whole), Some(tail)) => {
            let end = if tail.len() > 1 && tail.as_str().starts_with('.') { tail.end() } else { whole.end() };
            (text[whole.start()..end].replace(|c: char| c != '.' && !c.is_ascii_digit(), ""), end)
        }
        _ => found.name("simple").map(|simple| (simple.as_str().replace(',', "."), simple.end()))?,
    };
    let size = digits.parse().ok().filter(|size: &f64| size.is_finite())?;
    let is_negative = found.name("sign").is_some_and(|sign| sign.as_str() != "+");
    Some((if is_negative { -size } else { size }, &text[end..]))
}

impl Handoff {
    /// The last claim about the measurement called `name`.
    pub fn claim(&self, name: &str) -> Option<Claim> {
        let name = plain(name);
        let claims = self.sections("measurements").flat_map(|(_, body)| body.lines()).filter_map(|line| {
            let line = plain(line);
            let rest = after(line.trim_start_matches(['|', ' ']), &name)?.trim_start();
            match rest.strip_prefix('|') {
                Some(cells) => read(&cells.trim_end_matches('|').replace('|', "→")),
                None => read(rest.strip_prefix([':', '='])?),
            }
        });
        claims.last()
    }
}

/// Reads `before OP after`, `OP after` or `after`. Units and remarks are left aside.
fn read(text: &str) -> Option<Claim> {
    let text =
        ARROWS.iter().fold(ASIDE.replace_all(text, "").into_owned(), |text, arrow| text.replace(arrow, "→"));
    let text = [", ", "; ", " - ", " — "]
        .iter()
        .fold(text.as_str(), |text, end| text.split(end).next().unwrap_or(text));
    text.rsplit('→').take(text.matches('→').count().max(1)).find_map(|now| {
        let mut operators = now.char_indices().filter_map(|(at, _)| {
            OPERATORS.iter().find_map(|(sign, relation)| Some((*relation, now[at..].strip_prefix(sign)?)))
        });
        let (relation, value) = operators.next().unwrap_or((Relation::Equal, now));
        Some(Claim { relation, value: leading_number(value)?.0 })
    })
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self.relation {
            Relation::Equal => "",
            Relation::AtMost => "at most ",
            Relation::AtLeast => "at least ",
            Relation::Below => "less than ",
            Relation::Above => "more than ",
        };
        write!(f, "{words}{}", self.value)
    }
}
