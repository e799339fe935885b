//! What git needs in a job that no config can say.

use std::path::Path;

pub(super) const NAME: &str = "orchestrate";
pub(super) const EMAIL: &str = "orchestrate@localhost";

/// Who commits when git knows nobody.
pub(super) const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", NAME),
    ("GIT_AUTHOR_EMAIL", EMAIL),
    ("GIT_COMMITTER_NAME", NAME),
    ("GIT_COMMITTER_EMAIL", EMAIL),
];

/// Variables under which git never waits for a person, and finds no repository above the worktree.
pub fn session_env(worktree: &Path) -> Vec<(String, String)> {
    vec![
        ("GIT_CEILING_DIRECTORIES".into(), worktree.parent().unwrap_or(worktree).display().to_string()),
        ("GIT_TERMINAL_PROMPT".into(), "0".into()),
        ("GIT_EDITOR".into(), "true".into()),
    ]
}
