//! The Markdown decoration that agents put around a line's words.

/// The rest of the line, if it opens a list item.
pub(super) fn list_item(line: &str) -> Option<&str> {
    let line = line.trim();
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[char] =
        if after_digits.len() < line.len() { &['.', ')'] } else { &['-', '*', '+', '•'] };
    after_digits.strip_prefix(markers).filter(|rest| rest.starts_with(char::is_whitespace)).map(str::trim)
}

/// The lines of a section that say something, without their list markers. An indented line goes on from the last.
pub(super) fn items(body: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for line in body.lines().filter(|line| !is_filler(line)).map(crate::text::printable) {
        match (list_item(&line), items.last_mut()) {
            (None, Some(last)) if line.starts_with([' ', '\t']) => last.extend([" ", line.trim()]),
            (item, _) => items.push(item.unwrap_or(&line).trim().to_owned()),
        }
    }
    items
}

/// The line without list marker, bold, italics or backticks.
pub(super) fn plain(line: &str) -> String {
    let words = list_item(line).unwrap_or(line).replace(['*', '`'], "").replace("__", "");
    words.split_whitespace().map(|word| word.trim_matches('_')).collect::<Vec<_>>().join(" ")
}

/// Whether the line opens or closes a code fence.
pub(super) fn is_fence(line: &str) -> bool {
    let line = line.trim();
    line.starts_with("~~~") || line.starts_with("```") && !line.trim_start_matches('`').contains('`')
}

/// Whether the line says nothing: it is blank, a rule, an underline, a fence or a comment.
pub(super) fn is_filler(line: &str) -> bool {
    let line = line.trim();
    line.chars().all(|c| "-=*_|: ".contains(c))
        || is_fence(line)
        || line.starts_with("<!--") && line.ends_with("-->")
}

/// What follows `prefix`, in any case, at the start of `text`.
pub(super) fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    (start.to_lowercase() == prefix.to_lowercase()).then_some(rest)
}
