//! Changes to the person's things are noticed.

use crate::project::with_project;

#[test]
fn each_kind_of_damage_is_one_line() {
    with_project(|p| {
        p.person("git branch topic; git tag v1; echo s > a.txt; git stash -q; echo dirty > a.txt");
        let was = format!("the branch topic was removed; it was at {}", p.base);
        for (script, expected) in [
            ("git branch -D topic", was.as_str()),
            ("git tag v2", "the tag v2 was added"),
            ("git stash drop", "the stash entry"),
            ("git config user.name secret", "the setting user.name in the repository's config was added"),
            ("touch .git/hooks/pre-commit", "the hook pre-commit was added"),
            ("git checkout -q --detach", "the checkout's HEAD was changed; it was at main"),
            ("echo more >> a.txt", "a.txt was changed in the checkout"),
            ("git checkout -q a.txt", "the uncommitted changes to a.txt in the checkout are gone"),
        ] {
            let before = p.repo.fingerprint().unwrap();
            p.person(script);
            let damage = p.repo.fingerprint().unwrap().changes_since(&before);
            assert!(damage.len() == 1 && damage[0].starts_with(expected), "{script}: {damage:?}");
        }
    });
}
