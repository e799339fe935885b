//! Git as a session finds it.

use orchestrate::git::session_env;

use crate::project::with_project;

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
fn an_excludes_file_is_passed_on() {
    with_project(|p| {
        let env = session_env(&p.checkout, Some(&p.root.join("excludes")), false);
        let exports: String = env.iter().map(|(name, value)| format!("export {name}='{value}'\n")).collect();
        assert_eq!(
            p.person(&format!("{exports}echo new > ~/excludes; touch new; git status --porcelain")),
            ""
        );
    });
}

#[test]
fn a_commit_needs_nothing_but_the_writable_paths() {
    with_project(|p| {
        p.prepare(&p.base);
        p.person("chmod -R a-w .git ~/état/slots");
        for path in p.worktree.writable().unwrap() {
            p.person(&format!("chmod -R u+w '{}'", path.display()));
        }
        let subject = p.agent("echo x > a.txt; git commit -qam own; git log -1 --format=%s");
        p.person("chmod -R u+w .git ~/état/slots");
        assert_eq!(subject, "own");
    });
}
