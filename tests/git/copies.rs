//! Ignored files are copied in, and never come out in a commit.

use crate::project::{WORK_REF, with_project};

#[test]
fn only_ignored_files_that_are_asked_for_are_copied() {
    with_project(|p| {
        p.person(
            "echo s > .env; echo s > src/.env; mkdir logs; echo l > logs/é.log; echo l > other.log; echo n > notes
             printf '\\357\\273\\277logs/\\r\\n# comment\\r\\nnotes\\r\\n\\r\\n' > .worktreeinclude",
        );
        p.prepare(&p.base);
        let copied = p.worktree.copy_ignored(&p.checkout, &[".env".into()], false).unwrap();
        assert_eq!(copied, [".env", "logs/é.log", "src/.env"]);
        assert_eq!(p.agent("cat .env"), "s");
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt");
    });
}

#[test]
fn a_copy_is_in_no_commit_of_the_work() {
    with_project(|p| {
        p.person("echo secret > .env");
        for script in [
            "rm .gitignore",
            "git add -f .env",
            "git add -f .env n; git commit -qm oops",
            "git add -f .env n; git commit -qm oops; git rm -q .env; git commit -qm undo",
            "git add -f .env n; git commit -qm oops; rm -rf \"$PWD\"",
        ] {
            p.prepare(&p.base);
            p.worktree.copy_ignored(&p.checkout, &[".env".into()], false).unwrap();
            p.agent(&format!("echo n > n; {script}"));
            let work = p.snapshot().work.commit;
            assert!(!p.person(&format!("git rev-list --objects {work}")).contains(".env"), "{script}");
            assert_eq!(p.read(&work, "n"), "n\n");
        }
    });
}

#[test]
fn a_copy_replaces_no_file_and_follows_no_link() {
    with_project(|p| {
        let start =
            p.commit(&p.base, "mkdir ~/outside; ln -s ~/outside conf; echo own > .env; git add -f .env");
        p.person("mkdir conf; echo s > conf/.env; echo s > .env");
        p.prepare(&start.commit);
        assert!(p.worktree.copy_ignored(&p.checkout, &[".env".into()], false).unwrap().is_empty());
        assert_eq!(p.agent("cat .env; ls -A ~/outside"), "own");
    });
}

#[test]
fn a_stash_or_a_branch_that_holds_a_copy_is_kept_without_it() {
    with_project(|p| {
        p.person("echo hush > .env");
        for script in [
            "git stash -aq",
            "git checkout -qb try; git add -f .env n; git commit -qm try; git mv .env moved
             git commit -qm move; git checkout -q --detach HEAD~2",
        ] {
            p.prepare(&p.base);
            p.worktree.copy_ignored(&p.checkout, &[".env".into()], false).unwrap();
            p.agent(&format!("echo precious > n; {script}"));
            p.snapshot();
            assert!(p.person(&format!("git log -p {WORK_REF}-abandoned")).contains("+precious"), "{script}");
            assert_eq!(p.person("git cat-file --batch-all-objects --batch | grep -ac hush || true"), "0");
        }
    });
}
