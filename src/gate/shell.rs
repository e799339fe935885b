//! A shell command line as the simple commands in it, each with the directory that it runs in. No I/O.

/// One program with its arguments.
pub(super) struct Simple {
    /// From the repository's root, which is empty.
    pub(super) directory: String,
    pub(super) words: Vec<String>,
}

/// Words that run the rest of the command, after their own options.
const WRAPPERS: &str = "! { if then else elif do while until env exec command time timeout nice nohup \
    xvfb-run cross-env npx bunx";
/// The same, in two words.
const LAUNCHERS: [[&str; 2]; 7] = [
    ["uv", "run"],
    ["poetry", "run"],
    ["pdm", "run"],
    ["pipenv", "run"],
    ["bundle", "exec"],
    ["pnpm", "exec"],
    ["npm", "exec"],
];
/// The options of those that take a value.
const VALUED: [&str; 8] = ["-u", "-s", "--signal", "--with", "--python", "--group", "--extra", "--package"];

/// The simple commands of `line`, less those that run outside the repository.
pub(super) fn commands(directory: &str, line: &str) -> Vec<Simple> {
    let mut commands = Vec::new();
    let mut directory = Some(directory.to_owned());
    let mut previous = None;
    let mut outer = Vec::new();
    for (text, separator) in pieces(line) {
        // Quotes that do not pair up are the shell's to refuse.
        let words = shlex::split(text).unwrap_or_default();
        match unwrapped(&words) {
            [] => {}
            [cd, .., to] if cd == "cd" && to == "-" => std::mem::swap(&mut directory, &mut previous),
            [popd] if popd == "popd" => std::mem::swap(&mut directory, &mut previous),
            [cd, .., to] if cd == "cd" || cd == "pushd" => {
                previous = directory;
                directory = previous.as_deref().and_then(|from| resolve(from, to));
            }
            words => commands
                .extend(directory.clone().map(|directory| Simple { directory, words: words.to_vec() })),
        }
        match separator {
            '(' => outer.push(directory.clone()),
            ')' => directory = outer.pop().unwrap_or(directory),
            _ => {}
        }
    }
    commands
}

/// Where the line's last unquoted `&&` ends.
pub fn last_and(line: &str) -> Option<usize> {
    let pieces = pieces(line);
    let pair = pieces.windows(2).rfind(|pair| pair[0].1 == '&' && pair[1] == ("", '&'))?;
    Some(pair[1].0.as_ptr().addr() - line.as_ptr().addr() + 1)
}

/// The text between unquoted operators, each piece with the character that ends it.
fn pieces(line: &str) -> Vec<(&str, char)> {
    let mut pieces = Vec::new();
    let (mut start, mut quote) = (0, None);
    let mut chars = line.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => _ = chars.next(),
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('\'' | '"', None) => quote = Some(c),
            ('#', None) if at == start || line[..at].ends_with(' ') => {
                pieces.push((&line[start..at], '\n'));
                start = chars.find(|(_, c)| *c == '\n').map_or(line.len(), |(end, _)| end + 1);
            }
            ('&', None) if line[..at].ends_with(['>', '<']) => {}
            (';' | '&' | '|' | '(' | ')' | '`' | '\n' | '\r', None) => {
                pieces.push((&line[start..at], c));
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push((&line[start..], '\n'));
    pieces
}

/// The words from the real program on, and before any redirection of its output.
fn unwrapped(mut words: &[String]) -> &[String] {
    let is_redirection = |word: &String| word.trim_start_matches(['1', '2']).starts_with('>');
    words = &words[..words.iter().position(is_redirection).unwrap_or(words.len())];
    let is_assignment = |word: &str| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    let is_amount = |word: &str| word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
    loop {
        words = match words {
            [a, b, rest @ ..] if LAUNCHERS.contains(&[a, b]) || VALUED.contains(&a.as_str()) => rest,
            [word, rest @ ..] if word.starts_with('-') || is_assignment(word) || is_amount(word) => rest,
            [word, rest @ ..]
                if WRAPPERS.split_whitespace().any(|wrapper| wrapper == base_name(word))
                    && !word.starts_with('.') =>
            {
                rest
            }
            _ => return words,
        };
    }
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` as seen from `directory`, if it is in the repository.
pub(super) fn resolve(directory: &str, path: &str) -> Option<String> {
    if path == "$(git rev-parse --show-toplevel)" {
        return Some(String::new());
    }
    let path =
        ["$PWD/", "${PWD}/", "$(pwd)/"].iter().find_map(|here| path.strip_prefix(here)).unwrap_or(path);
    if path.starts_with(['/', '~', '$']) {
        return None;
    }
    let mut names = Vec::new();
    for name in directory.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            _ => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// The path of `name` in a directory of the repository.
pub(super) fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

/// The path, and each directory above it up to the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| {
        (!path.is_empty()).then(|| &path[..path.rfind('/').unwrap_or(0)])
    })
}
