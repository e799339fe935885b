//! The run's refs move, and no one else's.

use crate::project::with_project;

const RESULT: &str = "refs/heads/orch/run/result";

#[test]
fn refs_are_set_listed_and_deleted() {
    with_project(|p| {
        let names = ["refs/orchestrate/run/a", "refs/orchestrate/run/b", "refs/orchestrate/runner/a"]
            .map(String::from);
        for name in &names {
            p.repo.set_ref(name, &p.base).unwrap();
        }
        assert_eq!(p.repo.refs("refs/orchestrate/run").unwrap().len(), 2);
        p.repo.delete_refs(&names[..2]).unwrap();
        p.repo.delete_refs(&names[..2]).unwrap();
        p.repo.delete_refs(&[]).unwrap();
        assert_eq!(p.repo.refs("refs/orchestrate/").unwrap(), [(names[2].clone(), p.base.clone())]);
    });
}

#[test]
fn a_stale_lock_or_a_symbolic_ref_under_our_name_is_replaced() {
    with_project(|p| {
        let next = p.commit(&p.base, "true").commit;
        p.person(&format!("git symbolic-ref {RESULT} refs/heads/main; touch .git/{RESULT}.lock"));
        p.repo.set_ref(RESULT, &next).unwrap();
        assert_eq!(p.person(&format!("git rev-parse {RESULT} main")), format!("{next}\n{}", p.base));
    });
}

#[test]
fn a_branch_that_a_checkout_is_on_stays() {
    with_project(|p| {
        let old = p.commit(&p.commit(&p.base, "echo 1 > a.txt").commit, "echo 2 > a.txt").commit;
        let next = p.commit(&old, "true").commit;
        assert_eq!(p.repo.move_branch(RESULT, &old).unwrap(), None);
        let linked = p.root.join("linked");
        let cases = [
            ("git checkout -q orch/run/result", &p.checkout),
            ("git checkout -q main; git worktree add -q ~/linked orch/run/result", &linked),
            ("cd ~/linked; ! git rebase -x false main", &linked),
            ("cd ~/linked; git rebase --abort; git bisect start HEAD main", &linked),
        ];
        for (script, checkout) in cases {
            p.person(script);
            assert_eq!(p.repo.move_branch(RESULT, &next).unwrap().as_ref(), Some(checkout), "{script}");
            assert_eq!(p.repo.move_branch(RESULT, &old).unwrap(), None, "{script}");
        }
        p.person("git worktree remove -f ~/linked");
        assert_eq!(p.repo.move_branch(RESULT, &next).unwrap(), None);
        assert_eq!(p.repo.resolve(RESULT).unwrap().unwrap().commit, next);
    });
}
