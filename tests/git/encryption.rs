//! A job reads and writes git-crypt's files in the clear, and the repository never holds them so.

use crate::project::{Project, with_project};

fn unlocked(p: &Project) -> Project {
    p.person(
        "git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes
         echo hush-first > 'src/a b.key'; git add -A; git commit -qm keys",
    );
    p.rebased()
}

#[test]
#[ignore = "needs git-crypt"]
fn a_session_commits_as_a_person_does() {
    with_project(|p| {
        let p = unlocked(p);
        let script = "grep -x hush-first src/*.key; test -z \"$(git status -s)\"; echo hush-new > new.key
                      git add -A; git commit -qm own";
        let saved = p.worker(&p.base, script);
        assert_eq!((p.changes(&p.base, &saved.work.commit), saved.refusals), ("A:new.key".into(), vec![]));
        let read = format!("git checkout -q {}; git log -1 --format=%s; cat new.key", saved.work.commit);
        assert_eq!(p.person(&read), "own\nhush-new");
    });
}

#[test]
#[ignore = "needs git-crypt"]
fn no_plaintext_reaches_the_repository_whatever_the_session_breaks() {
    with_project(|p| {
        let p = unlocked(p);
        let (unfilter, edit) =
            ("git config --remove-section filter.git-crypt", "echo hush-edited > src/a\\ b.key");
        let commit = "git add -A; git commit -qm own";
        for (script, file, is_refused) in [
            (format!("{unfilter}; {edit}; {commit}"), "src/a b.key", false),
            (format!("{unfilter}; {edit}; git stash -q; {edit}; git add -A"), "src/a b.key", false),
            (
                format!("{unfilter}; echo hush-new > new.key; {commit}; git sparse-checkout set x"),
                "new.key",
                false,
            ),
            (format!("{unfilter}; {edit}; {commit}; git sparse-checkout set x"), "src/a b.key", false),
            (format!("{unfilter}; {edit}; {commit}; rm -rf \"$PWD\""), "src/a b.key", false),
            (format!("rm .gitattributes; {edit}; {commit}"), "src/a b.key", true),
            ("echo '*.key -filter' > src/.gitattributes".into(), "src/a b.key", true),
            (format!("mv src/*.key moved.txt; {commit}"), "moved.txt", true),
        ] {
            let saved = p.worker(&p.base, &script);
            assert_eq!(saved.refusals.iter().any(|why| why.contains(file)), is_refused, "{script}");
            let leaks = p.person("git cat-file --batch-all-objects --batch | grep -ac hush- || true");
            assert_eq!(leaks, "0", "{script}");
            assert!(
                p.worker(&saved.work.commit, &format!("grep ^hush- '{file}' # after: {script}"))
                    .refusals
                    .is_empty()
            );
        }
    });
}
