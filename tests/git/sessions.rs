//! Git as a session finds it.

use crate::project::{Project, WORK_REF, hermetic, with_project};

#[test]
fn a_push_to_a_remote_fails_but_a_fetch_and_a_test_suites_push_work() {
    with_project(|p| {
        p.person(
            "for name in origin fork scratch; do git clone -q --bare . ~/$name.git; done
             git remote add origin ~/origin.git; git remote add fork ~/origin.git; git config remote.fork.pushurl ~/fork.git",
        );
        p.prepare(&p.base);
        for remote in ["origin", "fork", "~/origin.git"] {
            let said = p.agent(&format!("git push {remote} HEAD:refs/heads/new 2>&1 || true"));
            assert!(said.contains("sessions-may-not-push"), "{said}");
        }
        p.agent("git fetch -q origin; git push -q ~/scratch.git HEAD:refs/heads/new");
    });
}

#[test]
fn without_its_git_file_a_worktree_finds_no_repository_above_it() {
    with_project(|p| {
        p.person("git init -q ~");
        p.prepare(&p.base);
        assert_eq!(p.agent("rm .git; git rev-parse --git-dir || echo none"), "none");
    });
}

#[test]
fn no_setting_reaches_another_repository() {
    with_project(|p| {
        p.prepare(&p.base);
        assert_eq!(
            p.agent(
                "git init -q ~/other; git -C ~/other config --list --name-only | grep -vc '^core\\.' || true"
            ),
            "0"
        );
    });
}

#[test]
fn what_the_person_and_the_keeper_exclude_is_not_staged() {
    with_project(|p| {
        p.person("mkdir -p .git/info; printf mine > .git/info/exclude");
        p.prepare(&p.base);
        p.worktree.exclude(["a [b]*"]).unwrap();
        assert_eq!(p.agent("touch mine 'a [b]*' 'a b'; git status --porcelain"), "?? \"a b\"");
    });
}

#[test]
fn git_is_ordinary_with_nothing_of_the_persons_to_write() {
    with_project(|p| {
        p.person(
            "git tag -a v1 -m v1; git commit -q --allow-empty -m more; git branch orch/other/result
             git clone -q --bare . ~/origin.git; git remote add origin ~/origin.git; git fetch -q origin
             git remote set-head origin main; git config core.hooksPath .husky; git config odd.'a \"b\\'.key 'x\"\\ #y'",
        );
        p.prepare(&p.rebased().base);
        p.person("chmod -R a-w .git ~/état/slots");
        let said = p.agent(
            "exec 2>&1; git describe --abbrev=0; git branch --format='%(refname:short)' | grep -v '[(]'
             git rev-parse --abbrev-ref origin/HEAD; git config odd.'a \"b\\'.key; ! git config core.hooksPath
             git switch -qc topic; echo x > a.txt; git stash -q; git stash pop -q; git config user.name Agent
             hook=$(git rev-parse --git-path hooks)/pre-commit; printf '#!/bin/sh\\necho hooked\\n' > \"$hook\"
             chmod +x \"$hook\"; git commit -qam own; git tag own; git gc -q --prune=now; git fsck --no-dangling
             git diff --name-only main",
        );
        p.person("chmod -R u+w .git ~/état/slots");
        assert_eq!(said, "v1\nmain\norigin/main\nx\"\\ #y\nhooked\na.txt");
        assert_eq!(p.person(&format!("git log -1 --format=%s {}", p.snapshot().work.commit)), "own");
        assert_eq!(p.person("git tag; git branch --list topic"), "v1");

        p.person("git branch later");
        p.prepare(&p.base);
        assert_eq!(
            p.agent("git branch --list topic later; git stash list; git config user.name"),
            "  later\norchestrate"
        );
    });
}

#[test]
fn an_identity_that_depends_on_the_repositorys_place_holds_in_the_slot() {
    with_project(|p| {
        p.person(
            "git config --file ~/work user.email me@work.example; git config --global user.email me@home.example
             git config --global \"includeIf.gitdir:$PWD/.path\" ~/work; git config --global core.hooksPath ~/hooks
             mkdir ~/hooks; printf '#!/bin/sh\\nexit 1\\n' > ~/hooks/pre-commit; chmod +x ~/hooks/pre-commit",
        );
        p.prepare(&p.base);
        assert_eq!(p.agent("git commit -q --allow-empty -m own; git log -1 --format=%ae"), "me@work.example");
    });
}

#[test]
fn what_its_branches_stash_tags_and_logs_reach_is_kept() {
    with_project(|p| {
        p.session(
            &p.base,
            "commit() { touch $1; git add $1; git commit -qm $1; }; start=$(git rev-parse HEAD)
             git switch -qc side; commit branch; git switch -q --detach $start; commit tag; git tag -am t t
             git switch -q --detach $start; git reflog expire --expire=now --all; git gc -q
             commit reset; git reset -q --hard $start
             for name in older newer; do touch $name; git stash -qu; done; commit work",
        );
        p.person("git gc -q --prune=now");
        let kept = |name: &str| {
            p.person(&format!("git log -m --root --format= --name-only {name} ^main | sort -u | xargs"))
        };
        assert_eq!(kept(WORK_REF), "work");
        let abandoned = kept(&format!("{WORK_REF}-abandoned^@"));
        assert!(
            ["branch", "newer", "older", "reset", "tag"].iter().all(|name| abandoned.contains(name)),
            "{abandoned}"
        );
    });
}

#[test]
fn a_sparse_partial_clone_stays_both() {
    with_project(|p| {
        p.person(
            "mkdir far; for n in 1 2 3 4; do echo far$n > far/$n; done; git add -A; git commit -qm far
             git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true
             git clone -q --filter=blob:none --sparse \"file://$PWD\" ~/clone; git -C ~/clone sparse-checkout set src",
        );
        let p = Project::at(&p.root, &p.root.join("clone"));
        let missing = || p.person("git rev-list --objects --missing=print main | grep -c '^?'");
        for (script, expected) in [
            ("test ! -e far; test -z \"$(git status -s)\"; echo x > src/b.txt", "M:src/b.txt"),
            ("echo x > src/b.txt; git commit -qam own; git gc -q", "M:src/b.txt"),
            ("rm \"$(git rev-parse --git-path index)\" a.txt", "D:a.txt"),
            ("mkdir far; echo n > far/n", "A:far/n"),
        ] {
            assert_eq!(p.changes(&p.base, &p.session(&p.base, script)), expected, "{script}");
            assert_eq!(missing(), "4", "{script}");
        }
        let wider = p.session(&p.base, "git sparse-checkout add far; echo x > far/1; rm far/2");
        assert_eq!(p.changes(&p.base, &wider), "M:far/1 D:far/2");
        let again = p.session(&wider, "test \"$(ls far)\" = 1; test -z \"$(git status -s)\"");
        assert_eq!(again, wider);
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt");

        let other = p.session(&p.base, "mkdir far; echo y > far/1");
        p.prepare_merge(&wider, &other);
        assert_eq!(p.agent("ls far; head -c7 far/1"), "1\n<<<<<<<");
        p.agent("echo both > far/1");
        assert_eq!(p.read(&p.snapshot().work.commit, "far/1"), "both\n");
    });
}

#[test]
fn commits_come_back_to_every_kind_of_repository() {
    hermetic(|root| {
        let knows_reftable = crate::project::sh(root, "git init -h | grep -c ref-format || true") != "0";
        let kinds = ["", "--object-format=sha256"]
            .into_iter()
            .chain(knows_reftable.then_some("--ref-format=reftable"));
        for (number, options) in kinds.enumerate() {
            let root = root.join(number.to_string());
            std::fs::create_dir(&root).unwrap();
            let mut p = Project::new(&root, options);
            if options.is_empty() {
                p.person(
                    "git commit -q --allow-empty -m more; git clone -q --no-local --depth=1 . ../shallow",
                );
                p = Project::at(&root, &root.join("shallow"));
            }
            let work = p.session(
                &p.base,
                "git switch -qc own; echo x > a.txt; git commit -qam own; git log main; git gc -q",
            );
            assert_eq!(p.person(&format!("git fsck --no-dangling; git log -1 --format=%s {work}")), "own");
        }
    });
}
