//! Submodules are filled, and work inside one is never dropped in silence.

use crate::project::{Project, with_project};

/// The base with `vendor/lib`, which has `inner` in it. The person has both.
fn with_submodules(p: &Project) -> Project {
    p.person(
        "git config --global protocol.file.allow always
         for name in inner lib; do (git init -q ~/$name; cd ~/$name; echo 1 > $name.txt; git add .; git commit -qm 1); done
         (cd ~/lib; git submodule -q add ../inner; git commit -qm inner)
         git submodule -q add ../lib vendor/lib; git submodule -q update --init --recursive
         git commit -qm lib",
    );
    p.rebased()
}

const FILES: &str = "vendor/lib/lib.txt vendor/lib/inner/inner.txt";

#[test]
fn they_are_filled_from_the_persons_copies_and_reset() {
    with_project(|p| {
        let (before, p) = (&p.base, with_submodules(p));
        let start = p.base.clone();
        p.person("rm -rf ~/lib ~/inner");
        let fingerprint = p.repo.fingerprint().unwrap();
        let work = p.session(&start, &format!("cat {FILES}; test -z \"$(git status -s)\"; echo n > n"));
        assert_eq!(p.changes(&start, &work), "A:n");
        p.agent("echo x > vendor/lib/inner/inner.txt; touch vendor/lib/junk");
        p.prepare(&start);
        assert_eq!(p.agent(&format!("cat {FILES}; git status -s")), "1\n1");
        p.prepare(before);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt");
        p.worktree.remove().unwrap();
        assert_eq!(p.person("find .git -name 'orchestrate-*'"), "");
        assert_eq!(p.repo.fingerprint().unwrap().changes_since(&fingerprint), [""; 0]);
    });
}

#[test]
fn they_are_fetched_if_the_person_has_none() {
    with_project(|p| {
        let p = with_submodules(p);
        let start = p.base.clone();
        p.person("git clone -q \"$PWD\" ~/clone");
        let clone = Project::at(&p.root, &p.root.join("clone"));
        p.person("git config --global --unset protocol.file.allow");
        let error = format!("{:#}", clone.worktree.prepare(&start, None, &clone.options()).unwrap_err());
        assert!(error.contains("submodule vendor/lib") && error.contains("not allowed"), "{error}");
        p.person("git config --global protocol.file.allow always");
        clone.prepare(&start);
        assert_eq!(clone.agent(&format!("cat {FILES}")), "1\n1");
    });
}

#[test]
fn work_inside_one_is_kept_given_back_and_refused_until_it_is_gone() {
    with_project(|p| {
        let p = with_submodules(p);
        for (script, file) in [
            ("echo x > vendor/lib/lib.txt", "lib.txt"),
            ("echo x > vendor/lib/inner/new", "inner/new"),
            (
                "cd vendor/lib; echo x > lib.txt; git commit -qam own; cd ../..; git commit -qam moved",
                "lib.txt",
            ),
            ("cd vendor/lib; rm .git; echo x > lib.txt", "lib.txt"),
            (
                "cd vendor/lib; echo x > lib.txt; cd \"$(git rev-parse --git-dir)\"; rm HEAD; mkfifo HEAD",
                "lib.txt",
            ),
        ] {
            let first = p.worker(&p.base, &format!("echo n > n; {script}"));
            p.worktree.remove().unwrap();
            let second = p.worker(&first.work.commit, &format!("grep -x x vendor/lib/{file}"));
            assert!(first.refusals.len() == 1 && second.refusals == first.refusals, "{script}: {second:?}");
            let cure = first.refusals[0].split('`').find(|words| words.starts_with("git -C")).unwrap();
            let third =
                p.worker(&second.work.commit, &format!("{cure}; git -C vendor/lib submodule -q update"));
            assert_eq!(
                (p.changes(&p.base, &third.work.commit), third.refusals),
                ("A:n".into(), vec![]),
                "{script}"
            );
        }
    });
}

#[test]
fn a_commit_that_the_session_has_published_may_land() {
    with_project(|p| {
        let p = with_submodules(p);
        let script =
            "cd vendor/lib; echo x > lib.txt; git commit -qam own; git -C ~/lib fetch -q \"$PWD\" HEAD:own";
        let saved = p.worker(&p.base, script);
        assert_eq!((p.changes(&p.base, &saved.work.commit), saved.refusals), ("M:vendor/lib".into(), vec![]));
    });
}

#[test]
fn only_the_bases_addresses_get_the_persons_login() {
    with_project(|p| {
        // This stands in for ssh, and opens no connection.
        p.person(
            "printf '#!/bin/sh\\ncase $NO_LOGIN$2 in 1*private*) echo denied >&2; exit 255;; esac\\ncd; eval $2\\n' > ~/ssh
             chmod +x ~/ssh; git config --global core.sshCommand ~/ssh; git config --global ssh.variant simple
             for name in private private-too public; do
               (git init -q ~/$name; cd ~/$name; echo $name > text; git add .; git commit -qm 1)
             done
             git submodule -q add host:private lib; git commit -qm lib; git submodule -q deinit lib; rm -rf .git/modules",
        );
        let p = p.rebased();
        let point = |path: &str, name: &str| {
            format!(
                "git config -f .gitmodules submodule.{path}.path {path}; git config -f .gitmodules submodule.{path}.url host:{name}
                 mkdir -p {path}; git update-index --add --cacheinfo 160000,$(git -C ~/{name} rev-parse HEAD),{path}"
            )
        };
        for (path, name, seen) in
            [("new", "public", "public"), ("new", "private-too", ""), ("lib", "private-too", "")]
        {
            let saved = p.worker(&p.base, &format!("grep -x private lib/text; {}", point(path, name)));
            assert_eq!(saved.refusals.iter().any(|why| why.contains("denied")), seen.is_empty(), "{saved:?}");
            // Another machine has not fetched it yet.
            p.person("rm -rf .git/orchestrate/run/git/modules");
            p.prepare(&saved.work.commit);
            assert_eq!(p.agent(&format!("cat {path}/text 2>/dev/null || true")), seen);
        }
    });
}

#[test]
fn one_can_be_moved_added_or_removed() {
    with_project(|p| {
        let p = with_submodules(p);
        let start = p.base.clone();
        p.person("cd ~/lib; echo 2 > lib.txt; git commit -qam 2");
        for (script, expected) in [
            ("cd vendor/lib; git fetch -q origin HEAD; git checkout -q FETCH_HEAD", "M:vendor/lib"),
            ("git submodule -q add ~/inner extra", "M:.gitmodules A:extra"),
            ("git -C vendor/lib checkout -q HEAD~; rm -rf vendor/lib/inner", "M:vendor/lib"),
            ("git clone -q ~/inner extra; git submodule -q add ~/inner extra", "M:.gitmodules A:extra"),
            ("git mv vendor/lib moved", "M:.gitmodules A:moved D:vendor/lib"),
            ("rm -rf vendor/lib", "D:vendor/lib"),
        ] {
            let saved = p.worker(&start, script);
            let work = saved.work.commit;
            assert_eq!((p.changes(&start, &work), saved.refusals), (expected.into(), vec![]), "{script}");
            p.prepare(&work);
            assert_eq!(p.agent("git status -s"), "");
        }
    });
}
