//! Whatever a session does to its worktree, its files are collected.

use std::fs;

use orchestrate::git::SaveAs;

use crate::project::{SAVE, with_project};

/// Each script runs in the slot that the one before it left, so the next `prepare` must mend that too.
fn assert_collected(cases: &[(&str, &str)]) {
    with_project(|p| {
        p.person("git config --global user.name Test; git config --global user.email test@example.com");
        let start = p.commit(&p.base, "echo c > c.txt").commit;
        for (script, expected) in cases {
            assert_eq!(p.changes(&start, &p.session(&start, script)), *expected, "{script}");
            assert_eq!(
                p.person("git branch --show-current; git status --porcelain; git worktree list >/dev/null"),
                "main"
            );
            p.prepare(&start);
            assert_eq!(p.files(), ".gitignore a.txt c.txt src/b.txt", "{script}");
            let state =
                p.agent("git status --porcelain --ignored; git branch --show-current; git rev-parse HEAD");
            assert_eq!(state, start.as_str(), "{script}");
        }
    });
}

#[test]
fn plain_edits() {
    assert_collected(&[
        ("true", ""),
        ("echo x > a.txt; rm c.txt; echo n > 'né w'; echo i > i.log", "M:a.txt D:c.txt A:né w"),
        ("chmod +x a.txt; ln -s a.txt link", "M:a.txt A:link"),
        (
            "rm a.txt; mkdir a.txt; echo x > a.txt/x; rm -r src; echo x > src",
            "D:a.txt A:a.txt/x A:src D:src/b.txt",
        ),
        ("mv src lib; ln -s lib src", "A:lib/b.txt A:src D:src/b.txt"),
        ("mkfifo pipe; rm a.txt; mkfifo a.txt", "D:a.txt"),
        ("cp -p a.txt t; echo z > a.txt; touch -r t a.txt; rm t", "M:a.txt"),
        ("echo x > ':(odd)*'; echo x > ./-n", "A:-n A::(odd)*"),
    ]);
}

#[test]
fn careless_git() {
    assert_collected(&[
        ("echo x > a.txt; git commit -qam one; echo n > n", "M:a.txt A:n"),
        ("git checkout -qb topic; echo x > a.txt; git commit -qam one; echo n > n", "M:a.txt A:n"),
        ("git checkout -q --orphan lone; echo n > n", "A:n"),
        ("git checkout -q --orphan lone; echo n > n; git add n; git commit -qm one", "A:n"),
        ("git reset -q --hard HEAD~; echo n > n", "D:c.txt A:n"),
        ("git reset -q --soft HEAD~; echo n > n", "A:n"),
        ("echo x > a.txt; git commit -q --amend -am other", "M:a.txt"),
        ("echo n > n; touch \"$(git rev-parse --git-path index.lock)\"", "A:n"),
        ("echo x > a.txt; git update-index --skip-worktree a.txt", "M:a.txt"),
        ("git update-index --assume-unchanged a.txt; echo x > a.txt", "M:a.txt"),
        ("git update-index --split-index; echo n > n", "A:n"),
        ("git sparse-checkout set other; test ! -e src; echo n > n", "A:n"),
        ("echo x > src/b.txt; git commit -qam one; git sparse-checkout set other", "M:src/b.txt"),
        ("echo i > i.log; git add -f i.log; echo later > i.log", "A:i.log"),
        (
            "echo i > i.log; git add -f i.log; git commit -qm one; rm \"$(git rev-parse --git-path index)\"",
            "A:i.log",
        ),
        ("git rm -q --cached a.txt; echo a.txt >> .gitignore", "M:.gitignore D:a.txt"),
        ("git rm -q --cached a.txt", ""),
    ]);
}

#[test]
fn a_broken_git_directory() {
    assert_collected(&[
        ("rm .git; echo n > n", "A:n"),
        ("echo 'gitdir: /nowhere' > .git; echo n > n", "A:n"),
        ("rm .git; git init -q; echo n > n; git add -A; git commit -qm one", "A:n"),
        ("echo n > n; rm -rf \"$(git rev-parse --git-dir)\"", "A:n"),
        (
            "echo n > n; cd \"$(git rev-parse --git-dir)\"; echo junk > HEAD; echo junk > index; : > commondir",
            "A:n",
        ),
        ("echo n > n; cd \"$(git rev-parse --git-dir)\"; rm HEAD index; mkfifo HEAD index", "A:n"),
    ]);
}

#[test]
fn nested_repositories() {
    assert_collected(&[
        ("git init -q in; echo x > in/x; echo i > in/i.log; echo n > n", "A:in/x A:n"),
        ("git init -q in; git init -q in/deep; echo x > in/deep/x", "A:in/deep/x"),
        (
            "git init -q in; (cd in; echo x > x; git add x; git commit -qm x); git add -A; git commit -qm in",
            "A:in/x",
        ),
        ("git init -q src; echo x > src/x", "A:src/x"),
        (
            "rm a.txt; git init -q a.txt; cd a.txt; echo x > x; git add x; git commit -qm x",
            "D:a.txt A:a.txt/x",
        ),
    ]);
}

#[test]
fn closed_files_and_directories() {
    assert_collected(&[
        ("echo n > n; echo x > a.txt; chmod 000 n a.txt", "M:a.txt A:n"),
        ("mkdir d; echo n > d/n; echo x > src/b.txt; chmod 000 d src", "A:d/n M:src/b.txt"),
        ("mkdir d; echo n > d/n; chmod 444 d", "A:d/n"),
        ("mkdir -p d/e; echo n > d/e/n; chmod -R a-w .", "A:d/e/n"),
        ("chmod 000 a.txt", ""),
    ]);
}

#[test]
fn only_what_is_surely_generated_stays_out() {
    with_project(|p| {
        let start = p.commit(&p.base, "mkdir app crate; touch app/package.json crate/Cargo.toml").commit;
        let script = "for d in node_modules app/node_modules crate/target src/__pycache__ .venv out py \
                        target src/target fixtures/node_modules env; do mkdir -p $d; echo x > $d/new; done
                      touch out/CACHEDIR.TAG py/pyvenv.cfg src/old.pyc";
        let expected = "A:env/new A:fixtures/node_modules/new A:src/target/new A:target/new";
        assert_eq!(p.changes(&start, &p.session(&start, script)), expected);
        assert_eq!(p.session(&start, "test -e crate/target/new; test ! -e target"), start);
    });
}

#[test]
fn a_deleted_directory_leaves_the_commits() {
    with_project(|p| {
        p.prepare(&p.base);
        let own = p.agent("echo x > a.txt; git commit -qam one; git rev-parse HEAD; rm -rf \"$PWD\"");
        assert_eq!(p.snapshot().work.commit.as_str(), own);
        assert_eq!(p.snapshot().work.commit.as_str(), own);
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt");
    });
}

#[test]
fn no_commit_is_made_where_nothing_is_uncommitted() {
    with_project(|p| {
        assert_eq!(p.session(&p.base, "touch a.txt"), p.base);
        let work = p.session(&p.base, "echo x > a.txt; git commit -qam own");
        assert_eq!(p.person(&format!("git log --format=%s {work}")), "own\nbase");
    });
}

#[test]
fn an_unfinished_rebase_keeps_the_commits_that_it_had_not_reached() {
    with_project(|p| {
        let other = p.commit(&p.base, "echo other > a.txt").commit;
        let script = format!(
            "echo x > a.txt; git commit -qam first; echo n > n; git add n; git commit -qm second; ! git rebase {other}"
        );
        let work = p.session(&p.base, &script);
        assert!(p.person(&format!("git log --format=%s {work}")).contains("second"));
        p.prepare(&p.base);
        assert!(!p.agent("git status").contains("rebase"));
    });
}

#[test]
fn empty_placeholders_are_left_out() {
    with_project(|p| {
        p.prepare(&p.base);
        p.agent("touch .bashrc .profile; git add .profile; echo '{}' > .mcp.json");
        let saved = p.snapshot_as(SaveAs { placeholders: &[".bashrc", ".profile", ".mcp.json"], ..SAVE });
        assert_eq!(p.changes(&p.base, &saved.work.commit), "A:.mcp.json");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_need_not_be_utf8() {
    with_project(|p| {
        let work = p.session(&p.base, "echo x > \"$(printf 'caf\\351')\"");
        assert_eq!(p.changes(&p.base, &work), "A:caf\u{fffd}");
    });
}

#[test]
fn an_edit_that_keeps_the_size_is_seen_in_the_second_of_the_checkout() {
    with_project(|p| {
        let start = p.commit(&p.base, "echo 0 > a.txt").commit;
        // A round is so short that most lie within one second.
        for digit in 1..10 {
            p.prepare(&start);
            p.prepare(&start);
            assert_eq!(fs::read_to_string(p.slot.join("a.txt")).unwrap(), "0\n");
            fs::write(p.slot.join("a.txt"), format!("{digit}\n")).unwrap();
            assert_eq!(p.read(&p.snapshot().work.commit, "a.txt"), format!("{digit}\n"));
        }
    });
}
