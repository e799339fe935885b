//! The names of runs and tasks, which become parts of refs, file names and command lines.

const NAME_LIMIT: usize = 80;
const SLUG_LIMIT: usize = 32;
const SLUG_WORDS: usize = 5;

/// Whether `name` is kebab-case, of bounded length, and cannot be read as a flag.
pub fn is_name(name: &str) -> bool {
    (1..=NAME_LIMIT).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Why `name` is not a name, if it is not.
pub(super) fn name_fault(name: &str) -> Option<String> {
    (!is_name(name)).then(|| {
        format!(
            "{} is not a name: use 1 to {NAME_LIMIT} of a-z, 0-9 and `-`, with no `-` first, as in `{}`",
            super::fault::quoted(name),
            slug_of(name)
        )
    })
}

/// A short name made of the goal's first words, or `run` if they have no Latin spelling.
pub fn slug_of(goal: &str) -> String {
    let opening: String = goal.trim_start().chars().take(200).filter(|c| !matches!(c, '\'' | '’')).collect();
    let latin = deunicode::deunicode_with_tofu(&opening, " ").to_ascii_lowercase();
    let words = latin.split(|c: char| !c.is_ascii_alphanumeric());
    let mut slug = String::new();
    for word in words.filter(|word| !matches!(*word, "" | "a" | "an" | "the")).take(SLUG_WORDS) {
        if slug.is_empty() {
            slug.extend(word.chars().take(SLUG_LIMIT));
        } else if slug.len() + word.len() < SLUG_LIMIT {
            slug.extend(["-", word]);
        } else {
            break;
        }
    }
    if slug.is_empty() { "run".to_owned() } else { slug }
}
