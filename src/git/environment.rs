//! How git behaves inside a session.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use super::command::{Git, UNATTENDED};

const NAME: &str = "orchestrate";
const EMAIL: &str = "orchestrate@localhost";

/// Who commits when git knows nobody.
pub(super) const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", NAME),
    ("GIT_AUTHOR_EMAIL", EMAIL),
    ("GIT_COMMITTER_NAME", NAME),
    ("GIT_COMMITTER_EMAIL", EMAIL),
];

/// A transport that does not exist. Git's complaint about it tells the agent the rule.
const NO_PUSH: &str = "url.sessions-may-not-push://";

/// Variables under which git never waits for a person, signs, collects garbage or runs a hook, and pushes only if it may.
///
/// A push to a local path that is not one of the repository's remotes still works, since test suites do that.
pub fn session_env(worktree: &Path, excludes: Option<&Path>, may_push: bool) -> Vec<(String, String)> {
    let read = Git::new(worktree).args(["config", "-z", "--get-regexp", r"^user\.|^remote\..*url$"]);
    let read = read.deadline(Duration::from_secs(30)).run();
    let known: Vec<_> = read.map(|output| output.settings().collect()).unwrap_or_default();

    let mut config: Vec<_> =
        UNATTENDED.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    // The log of `HEAD` is how a snapshot finds the commits that the session abandoned.
    config.push(("core.logAllRefUpdates".into(), "true".into()));
    config.extend(excludes.map(|file| ("core.excludesFile".into(), file.display().to_string())));
    for (key, fallback) in [("user.name", NAME), ("user.email", EMAIL)] {
        if !known.iter().any(|(known, value)| known == key && !value.is_empty()) {
            config.push((key.into(), fallback.into()));
        }
    }
    let urls =
        |suffix| known.iter().filter(move |(key, _)| key.ends_with(suffix)).map(|(_, url)| url.as_str());
    if !may_push {
        for prefix in urls(".url").chain(["https://", "http://", "ssh://", "git://", "git@"]) {
            config.push((format!("{NO_PUSH}.pushInsteadOf"), prefix.into()));
        }
        // Git does not apply `pushInsteadOf` to an explicit push address.
        config.extend(urls(".pushurl").map(|url| (format!("{NO_PUSH}.insteadOf"), url.into())));
    }

    let mut env = vec![
        ("GIT_CONFIG_COUNT".into(), config.len().to_string()),
        ("GIT_CEILING_DIRECTORIES".into(), worktree.parent().unwrap_or(worktree).display().to_string()),
        ("GIT_TERMINAL_PROMPT".into(), "0".into()),
        ("GIT_EDITOR".into(), "true".into()),
    ];
    for (number, (key, value)) in config.into_iter().enumerate() {
        env.extend([
            (format!("GIT_CONFIG_KEY_{number}"), key),
            (format!("GIT_CONFIG_VALUE_{number}"), value),
        ]);
    }
    env
}

/// The person's own ignore rules. An `excludes` file takes their place, so it must repeat them.
pub fn users_excludes(worktree: &Path) -> Vec<u8> {
    let set = Git::new(worktree).args(["config", "--path", "core.excludesFile"]).ask().ok().flatten();
    let usual = || {
        let config = env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        Some(config.or_else(|| Some(env::home_dir()?.join(".config")))?.join("git/ignore"))
    };
    // A relative path is in the worktree, where a session may have put a link to anything.
    let file = set.map(|set| PathBuf::from(set.text())).or_else(usual).filter(|file| file.is_absolute());
    file.and_then(|file| fs::read(file).ok()).unwrap_or_default()
}
