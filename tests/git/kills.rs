//! Processes that die halfway, and processes that race.

use std::thread;

use orchestrate::git::Worktree;

use crate::project::{WORK_REF, with_project};

#[test]
fn a_half_made_worktree_is_never_saved_and_is_mended() {
    with_project(|p| {
        let start = p.commit(&p.base, "echo 'm filter=kill' > .gitattributes; echo m > m; echo z > z").commit;
        assert!(p.worktree.snapshot(WORK_REF, "Save", &[], None).is_err());
        p.prepare(&p.base);
        p.person("git config filter.kill.smudge 'kill -KILL 0'");
        assert!(p.worktree.prepare(&start, None, &[]).is_err());
        assert!(p.worktree.snapshot(WORK_REF, "Save", &[], None).is_err());
        assert_eq!(p.repo.resolve(WORK_REF).unwrap(), None);

        p.person("git config --unset filter.kill.smudge; git branch; git worktree list; git gc -q");
        assert_eq!(p.session(&start, "test -f z"), start);
    });
}

#[test]
fn a_torn_index_of_ours_is_made_again() {
    with_project(|p| {
        p.session(&p.base, "mkdir target; touch target/x; : > ~/état/slots/work-0/git/scratch-index");
        p.person(": > ~/état/slots/work-0/git/index");
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt target/x");
    });
}

#[test]
fn pruning_and_garbage_collection_take_nothing_from_a_session() {
    with_project(|p| {
        p.prepare(&p.commit(&p.base, "echo c > c").commit);
        let own = p.agent("echo x > a.txt; git commit -qam own; git rev-parse HEAD; rm .git");
        p.person("git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now");
        assert_eq!(p.snapshot().work.commit.as_str(), own);
    });
}

#[test]
fn many_slots_come_and_go_at_once_beside_a_pruning_person() {
    with_project(|p| {
        thread::scope(|scope| {
            let slots: Vec<_> = (0..16)
                .map(|number| {
                    scope.spawn(move || {
                        let (path, record) =
                            (p.root.join(format!("w{number}")), p.root.join(format!("r{number}")));
                        let worktree = Worktree::new(&p.repo, &path, &record);
                        for _ in 0..3 {
                            worktree.prepare(&p.base, None, &[]).unwrap();
                            std::fs::write(path.join("new"), "the same object from all").unwrap();
                            worktree
                                .snapshot(&format!("refs/orchestrate/run/{number}"), "Save", &[], None)
                                .unwrap();
                            worktree.remove().unwrap();
                        }
                    })
                })
                .collect();
            while !slots.iter().all(|slot| slot.is_finished()) {
                p.person("git worktree prune");
            }
        });
        assert_eq!(p.repo.refs("refs/orchestrate/run/").unwrap().len(), 16);
        assert_eq!(p.person("git fsck --no-dangling; git worktree list | wc -l").trim(), "1");
    });
}
