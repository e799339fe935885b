//! Finding and reading repositories of every shape.

use std::path::Path;

use orchestrate::git::{Merge, Repo};

use crate::project::{Project, hermetic, sh, with_project};

/// One task's whole life.
pub fn assert_a_task_lands(p: &Project) {
    p.repo.preflight(&p.base, "run").unwrap();
    let first = p.session(&p.base, "echo 1 > one");
    let second = p.session(&p.base, "echo x > a.txt; git commit -qam own; echo 2 > twö");
    let mut tip = p.repo.resolve(p.base.as_str()).unwrap().unwrap();
    for work in [first, second] {
        let Merge::Clean(landed) = p.repo.merge(&tip, &work, "Land", false).unwrap() else {
            panic!("conflict")
        };
        tip = landed;
    }
    assert_eq!(p.repo.move_branch("refs/heads/orch/run/result", &tip.commit).unwrap(), None);
    assert_eq!(p.changes(&p.base, &tip.commit), "M:a.txt A:one A:twö");
    p.person("git fsck --no-dangling");
    p.worktree.remove().unwrap();
}

fn assert_works_in(script: &str) {
    with_project(|p| {
        p.person(&format!("git commit -q --allow-empty -m second; {script}"));
        assert_a_task_lands(&Project::at(&p.root, &p.root.join("other")));
    });
}

#[test]
fn sha256() {
    hermetic(|root| assert_a_task_lands(&Project::new(root, "--object-format=sha256")));
}

#[test]
fn reftable_where_git_has_it() {
    hermetic(|root| {
        let has_it = sh(root, "git init -h 2>&1 || true").contains("ref-format");
        let p = Project::new(root, if has_it { "--ref-format=reftable" } else { "" });
        assert_a_task_lands(&p);
        assert!(p.repo.move_branch("refs/heads/main", &p.commit(&p.base, "true").commit).unwrap().is_some());
    });
}

#[test]
fn a_shallow_clone() {
    assert_works_in("git clone -q --depth 1 \"file://$PWD\" ~/other");
}

#[test]
fn a_linked_worktree_on_a_detached_head() {
    assert_works_in("git worktree add -q --detach ~/other HEAD~");
}

#[test]
fn a_bare_repository() {
    assert_works_in("git clone -q --bare . ~/other");
}

#[test]
fn a_worktree_of_a_bare_repository() {
    assert_works_in("git clone -q --bare . ~/bare; git -C ~/bare worktree add -q ~/other");
}

#[test]
fn a_git_directory_apart_from_its_checkout() {
    assert_works_in(
        "git clone -q --separate-git-dir ~/apart . ~/other; git -C ~/other config core.worktree ~/other",
    );
}

#[test]
fn a_sparse_checkout() {
    assert_works_in("git clone -q --sparse . ~/other");
}

#[test]
fn discovery_from_a_subdirectory_or_from_nowhere() {
    with_project(|p| {
        let repo = Repo::discover(&p.checkout.join("src")).unwrap();
        assert_eq!((repo.git_dir(), repo.checkout()), (&*p.checkout.join(".git"), Some(&*p.checkout)));
        let error = Repo::discover(Path::new("/")).unwrap_err();
        assert!(error.to_string().contains("not in a git repository"), "{error}");
    });
}

#[test]
fn names_files_and_the_checkouts_state() {
    with_project(|p| {
        for name in ["nothing", "--all", "", "a b", "HEAD:a.txt", "HEAD^{tree}"] {
            assert_eq!(p.repo.resolve(name).unwrap(), None, "{name}");
        }
        assert_eq!(p.read(&p.base, "./src/b.txt"), "b\n");
        for path in ["src", "src/", "missing", "../a.txt", "/a.txt", "*.txt", "", "."] {
            assert_eq!(p.repo.read_file(&p.base, path).unwrap(), None, "{path}");
        }
        assert_eq!(p.repo.current_branch().unwrap().as_deref(), Some("main"));
        p.person("git checkout -q --detach; git mv a.txt é.txt; mkdir d; touch d/new x.log");
        assert_eq!(p.repo.current_branch().unwrap(), None);
        assert_eq!(p.repo.uncommitted().unwrap(), ["a.txt", "é.txt", "d/new"]);
    });
}
