//! The sandbox on macOS: a profile for `sandbox-exec`, in which the last rule that matches wins. Pure.

use std::path::Path;

use super::policy::Permission;

/// `xcrun` and clang keep their caches below `/var/folders` whatever `TMPDIR` says. Launch Services, Apple events and
/// launchd's jobs would start programs outside the sandbox, and so might any Unix socket but the resolver's and the
/// log's. A signal could end the keeper, or a program of the person's.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (subpath "/dev") (regex #"^/private/var/folders/[^/]+/[^/]+/(T/xcrun_db|C/clang)"))
(deny lsopen appleevent-send job-creation)
(deny signal)
(allow signal (target self) (target same-sandbox))
(deny network-outbound (subpath "/"))
(allow network-outbound (literal "/private/var/run/mDNSResponder") (literal "/private/var/run/syslog"))
"#;

pub fn profile(rules: &[(&Path, Permission)]) -> String {
    let rule = |(path, access): &(&Path, Permission)| {
        let filter =
            format!("(subpath \"{}\")", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\""));
        match access {
            Permission::Write => {
                format!("(allow file-read* file-write* {filter})\n(allow network-outbound {filter})\n")
            }
            Permission::Read => format!("(allow file-read* {filter})\n(deny file-write* {filter})\n"),
            Permission::Hidden => {
                format!("(deny file-read* file-write* {filter})\n(deny network-outbound {filter})\n")
            }
        }
    };
    rules.iter().map(rule).fold(BASE.to_owned(), |profile, rule| profile + &rule)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Policy;
    use crate::session::policy::rules;

    #[test]
    fn deeper_rules_come_later_and_paths_stay_text() {
        let policy = Policy {
            writable: vec!["/w".into()],
            read_only: vec!["/w/.git".into()],
            hidden: vec![r#"/a"))(allow \"#.into()],
            ..Policy::default()
        };
        let expected = r#"(deny file-read* file-write* (subpath "/a\"))(allow \\"))
(deny network-outbound (subpath "/a\"))(allow \\"))
(allow file-read* file-write* (subpath "/w"))
(allow network-outbound (subpath "/w"))
(allow file-read* (subpath "/w/.git"))
(deny file-write* (subpath "/w/.git"))
"#;
        assert_eq!(profile(&rules(&policy)), format!("{BASE}{expected}"));
    }
}
