//! Git's `:(glob)` pathspecs as a small automaton, which can tell whether two of them share a path.
//!
//! Three things go beyond git, because people mean them: `{a,b}` is either one, `src/*/` covers all in
//! those directories, and `app/[id]/**` also matches a directory that is really called `[id]`.

use std::collections::{BTreeSet, HashSet};
use std::str::Chars;

use super::fault::quoted;

const PATTERN_LIMIT: usize = 4096;
const ALTERNATIVES_LIMIT: usize = 256;
/// Past this many states, a search gives the safe answer.
const SEARCH_LIMIT: usize = 4096;
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug)]
enum Token {
    Char(char),
    /// One character of a name.
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// Any characters of one name.
    Star,
    /// Any characters, `/` too.
    Deep,
    /// The next two tokens may be skipped.
    Optional,
    End,
}

/// The paths that any of some patterns match.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    /// The patterns one after another, each closed by [`Token::End`].
    tokens: Vec<Token>,
    start: Positions,
}

/// The positions that the characters so far can lead to, in order.
type Positions = Vec<usize>;

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::with_files(patterns, |_| false)
    }

    /// A literal path that `is_file` picks matches only itself. Any other may be a directory, and covers all in it.
    pub(super) fn with_files(
        patterns: impl IntoIterator<Item: AsRef<str>>,
        is_file: impl Fn(&str) -> bool,
    ) -> Self {
        let mut globs = Self::default();
        let mut starts = Vec::new();
        for pattern in
            patterns.into_iter().flat_map(|pattern| alternatives(pattern.as_ref()).unwrap_or_default())
        {
            let literal_brackets = pattern.contains('[').then_some(&['*', '?'][..]);
            for wildcards in [&['*', '?', '['][..]].into_iter().chain(literal_brackets) {
                for tokens in compile(&pattern, wildcards, is_file(&pattern)) {
                    starts.push(globs.tokens.len());
                    globs.tokens.extend(tokens.into_iter().chain([Token::End]));
                }
            }
        }
        globs.start = globs.close(starts);
        globs
    }

    pub fn matches(&self, path: &str) -> bool {
        self.accepts(&path.chars().fold(self.start.clone(), |state, c| self.step(&state, c)))
    }

    /// Whether some path matches both `self` and `other` but not `except`. In doubt, it does.
    pub(super) fn meets(&self, other: &Self, except: &Self) -> bool {
        let all = [self, other, except];
        // The flag says that a name has begun: a path has no empty name, and does not end with `/`.
        let mut open = vec![(all.map(|globs| globs.start.clone()), false)];
        let mut seen = HashSet::new();
        while let Some((states, in_name)) = open.pop() {
            let found = self.accepts(&states[0]) && other.accepts(&states[1]) && !except.accepts(&states[2]);
            if found && in_name || seen.len() > SEARCH_LIMIT {
                return true;
            }
            let mut alphabet = BTreeSet::from(['\u{1}', '/', '0']);
            alphabet.extend(all.iter().zip(&states).flat_map(|(globs, state)| globs.boundaries(state)));
            for c in alphabet.into_iter().filter(|&c| c != '/' || in_name) {
                let next = ([0, 1, 2].map(|at| all[at].step(&states[at], c)), c != '/');
                if !next.0[0].is_empty() && !next.0[1].is_empty() && seen.insert(next.clone()) {
                    open.push(next);
                }
            }
        }
        false
    }

    /// The characters at which the next step changes. Any other acts like the nearest one below it.
    fn boundaries(&self, state: &Positions) -> Vec<char> {
        let mut boundaries = Vec::new();
        let mut add = |low, high| boundaries.extend([low].into_iter().chain((high..=char::MAX).nth(1)));
        for &at in state {
            match &self.tokens[at] {
                Token::Char(c) => add(*c, *c),
                Token::Class { ranges, .. } => ranges.iter().for_each(|&(low, high)| add(low, high)),
                _ => {}
            }
        }
        boundaries
    }

    fn accepts(&self, state: &Positions) -> bool {
        state.iter().any(|&at| matches!(self.tokens[at], Token::End))
    }

    fn step(&self, state: &Positions, c: char) -> Positions {
        let moved = state.iter().filter_map(|&at| match &self.tokens[at] {
            Token::Char(own) => (*own == c).then_some(at + 1),
            Token::Class { negated, ranges } => {
                let listed = ranges.iter().any(|&(low, high)| (low..=high).contains(&c));
                (c != '/' && listed != *negated).then_some(at + 1)
            }
            Token::Star => (c != '/').then_some(at),
            Token::Deep => Some(at),
            Token::Optional | Token::End => None,
        });
        self.close(moved.collect())
    }

    /// Adds the positions that are reached without reading a character.
    fn close(&self, mut state: Positions) -> Positions {
        let mut done = 0;
        while let Some(&at) = state.get(done) {
            match self.tokens[at] {
                Token::Star | Token::Deep => state.push(at + 1),
                Token::Optional => state.extend([at + 1, at + 3]),
                _ => {}
            }
            done += 1;
        }
        state.sort_unstable();
        state.dedup();
        state
    }
}

/// Why `pattern` cannot describe paths in a repository, if it cannot.
pub fn glob_fault(pattern: &str) -> Option<String> {
    let fault = |advice: &str| Some(format!("{} {advice}", quoted(pattern)));
    let Some(alternatives) = alternatives(pattern) else {
        return fault("is too large; write several shorter patterns");
    };
    alternatives.iter().find_map(|text| {
        let escapes_letter = text.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric));
        if text.is_empty() {
            fault("is empty; write a path or a glob, or `**` for everything")
        } else if text.starts_with('/') || text.starts_with("~/") {
            fault("is absolute; write it from the repository's root, as in `src/**`")
        } else if names(text).any(|name| name == "..") {
            fault("has `..` in it; write it from the repository's root, as in `src/**`")
        } else if text.starts_with(['!', ':']) {
            fault("starts with `!` or `:`; write the pattern alone, and put exclusions in `pathsForbidden`")
        } else if escapes_letter {
            fault("has a backslash; put `/` between directories")
        } else {
            None
        }
    })
}

/// The names in a pattern or path, less those that change nothing.
pub(super) fn names(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.trim().split('/').filter(|name| !matches!(*name, "" | "."))
}

/// What every match starts with, once a `/` is put after it. Two patterns can share a path only if
/// one's stem starts with the other's.
pub(super) fn stem(pattern: &str) -> impl Iterator<Item = char> {
    names(pattern).flat_map(|name| name.chars().chain(['/'])).take_while(|c| !SPECIAL.contains(c))
}

/// The pattern with its braces expanded, or `None` if that is too much.
pub(super) fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let (mut open, mut done) = (vec![pattern.trim().to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        if text.len() > PATTERN_LIMIT || open.len() + done.len() >= ALTERNATIVES_LIMIT {
            return None;
        }
        let Some(cuts) = braces(&text) else {
            done.push(text);
            continue;
        };
        let (before, after) = (&text[..cuts[0]], &text[cuts[cuts.len() - 1] + 1..]);
        open.extend(cuts.windows(2).map(|cut| [before, text[cut[0] + 1..cut[1]].trim(), after].concat()));
    }
    Some(done)
}

/// The offsets of the braces and commas of the first group to close. Braces with no comma are ordinary text.
fn braces(text: &str) -> Option<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, groups.last_mut()) {
            ('\\', _) => _ = chars.next(),
            ('{', _) => groups.push(vec![at]),
            (',', Some(cuts)) => cuts.push(at),
            ('}', Some(cuts)) if cuts.len() > 1 => return Some([cuts.as_slice(), &[at]].concat()),
            ('}', _) => _ = groups.pop(),
            _ => {}
        }
    }
    None
}

/// The token sequences of one pattern without braces, in which only `wildcards` are special.
fn compile(pattern: &str, wildcards: &[char], is_file: bool) -> Vec<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut names = names(pattern).peekable();
    while let Some(name) = names.next() {
        let is_deep = name.len() > 1 && name.bytes().all(|byte| byte == b'*');
        match (is_deep, names.peek().is_some()) {
            (true, false) => tokens.push(Token::Deep),
            (true, true) if matches!(tokens[..], [.., Token::Optional, _, _]) => {}
            (true, true) => tokens.extend([Token::Optional, Token::Deep, Token::Char('/')]),
            (false, more) => {
                compile_name(name, wildcards, &mut tokens);
                tokens.extend(more.then_some(Token::Char('/')));
            }
        }
    }
    let inside = [tokens.as_slice(), &[Token::Char('/'), Token::Deep]].concat();
    if tokens.is_empty() {
        vec![vec![Token::Deep]]
    } else if !is_file && tokens.iter().all(|token| matches!(token, Token::Char(_))) {
        vec![tokens, inside]
    } else if pattern.ends_with('/') {
        vec![inside]
    } else {
        vec![tokens]
    }
}

fn compile_name(name: &str, wildcards: &[char], tokens: &mut Vec<Token>) {
    let mut chars = name.chars();
    while let Some(c) = chars.next() {
        let token = match c {
            '\\' => Token::Char(chars.next().unwrap_or(c)),
            _ if !wildcards.contains(&c) => Token::Char(c),
            '*' if matches!(tokens.last(), Some(Token::Star)) => continue,
            '*' => Token::Star,
            '?' => Token::Class { negated: true, ranges: Vec::new() },
            _ => class(&mut chars).unwrap_or(Token::Char(c)),
        };
        tokens.push(token);
    }
}

/// Reads the class that follows a `[`. If it is never closed, nothing is read.
fn class(chars: &mut Chars) -> Option<Token> {
    let negated = chars.as_str().starts_with(['!', '^']);
    let mut rest = chars.as_str()[usize::from(negated)..].chars();
    let mut ranges = Vec::new();
    loop {
        let named = rest.as_str().strip_prefix("[:").and_then(|text| text.split_once(":]"));
        if let Some((has, after)) = named.and_then(|(name, after)| Some((named_class(name)?, after))) {
            ranges.extend(('\0'..='\x7f').filter(has).map(|c| (c, c)));
            rest = after.chars();
            continue;
        }
        let low = match rest.next()? {
            ']' if !ranges.is_empty() => break,
            '\\' => rest.next()?,
            c => c,
        };
        let is_range = rest.as_str().starts_with('-') && !rest.as_str().starts_with("-]");
        ranges.push((low, if is_range { rest.nth(1)?.max(low) } else { low }));
    }
    *chars = rest;
    Some(Token::Class { negated, ranges })
}

fn named_class(name: &str) -> Option<fn(&char) -> bool> {
    Some(match name {
        "alnum" => char::is_ascii_alphanumeric,
        "alpha" => char::is_ascii_alphabetic,
        "digit" => char::is_ascii_digit,
        "lower" => char::is_ascii_lowercase,
        "punct" => char::is_ascii_punctuation,
        "space" => char::is_ascii_whitespace,
        "upper" => char::is_ascii_uppercase,
        "xdigit" => char::is_ascii_hexdigit,
        _ => return None,
    })
}
