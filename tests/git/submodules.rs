//! Submodules are filled, and work inside one is never dropped in silence.

use orchestrate::git::Oid;

use crate::project::{Project, WORK_REF, with_project};

/// The base with `vendor/lib`, which has `inner` in it. The person has both.
fn with_submodules(p: &Project) -> Oid {
    Oid::new(p.person(
        "git config --global protocol.file.allow always
         for name in inner lib; do (git init -q ~/$name; cd ~/$name; echo 1 > $name.txt; git add .; git commit -qm 1); done
         (cd ~/lib; git submodule -q add ../inner; git commit -qm inner)
         git submodule -q add ../lib vendor/lib; git submodule -q update --init --recursive
         git commit -qm lib; git rev-parse HEAD",
    ))
}

const FILES: &str = "vendor/lib/lib.txt vendor/lib/inner/inner.txt";

#[test]
fn they_are_filled_from_the_persons_copies_and_reset() {
    with_project(|p| {
        let start = with_submodules(p);
        p.person("rm -rf ~/lib ~/inner");
        let fingerprint = p.repo.fingerprint().unwrap();
        let work = p.session(&start, &format!("cat {FILES}; test -z \"$(git status -s)\"; echo n > n"));
        assert_eq!(p.changes(&start, &work), "A:n");
        p.agent("echo x > vendor/lib/inner/inner.txt; touch vendor/lib/junk");
        p.prepare(&start);
        assert_eq!(p.agent(&format!("cat {FILES}; git status -s")), "1\n1");
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt");
        p.worktree.remove().unwrap();
        assert_eq!(p.person("find .git -name 'orchestrate-*'"), "");
        assert_eq!(p.repo.fingerprint().unwrap().changes_since(&fingerprint), [""; 0]);
    });
}

#[test]
fn they_are_fetched_if_the_person_has_none() {
    with_project(|p| {
        let start = with_submodules(p);
        p.person("git clone -q \"$PWD\" ~/clone");
        let clone = Project::at(&p.root, &p.root.join("clone"));
        p.person("git config --global --unset protocol.file.allow");
        let error = format!("{:#}", clone.worktree.prepare(&start, None, &[]).unwrap_err());
        assert!(error.contains("submodule vendor/lib") && error.contains("not allowed"), "{error}");
        p.person("git config --global protocol.file.allow always");
        clone.prepare(&start);
        assert_eq!(clone.agent(&format!("cat {FILES}")), "1\n1");
    });
}

#[test]
fn work_inside_one_fails_the_snapshot_after_the_rest_is_saved() {
    with_project(|p| {
        let start = with_submodules(p);
        for script in [
            "echo x > vendor/lib/lib.txt",
            "echo x > vendor/lib/inner/new",
            "cd vendor/lib; echo x > lib.txt; git commit -qam own",
            "cd vendor/lib; rm .git; echo x > lib.txt",
        ] {
            p.prepare(&start);
            p.agent(&format!("echo n > n; {script}"));
            let error = format!("{:#}", p.worktree.snapshot(WORK_REF, "Save", &[], None).unwrap_err());
            assert!(error.contains("has work that no commit"), "{script}: {error}");
            assert_eq!(p.person(&format!("git show {WORK_REF}:n")), "n");
        }
    });
}

#[test]
fn one_can_be_moved_added_or_removed() {
    with_project(|p| {
        let start = with_submodules(p);
        p.person("cd ~/lib; echo 2 > lib.txt; git commit -qam 2");
        for (script, expected) in [
            ("cd vendor/lib; git fetch -q origin HEAD; git checkout -q FETCH_HEAD", "M:vendor/lib"),
            ("git submodule -q add ~/inner extra", "M:.gitmodules A:extra"),
            ("rm -rf vendor/lib", "D:vendor/lib"),
        ] {
            let work = p.session(&start, script);
            assert_eq!(p.changes(&start, &work), expected);
            p.prepare(&work);
            assert_eq!(p.agent("git status -s"), "");
        }
    });
}
