//! Processes that die halfway, and processes that race.

use std::thread;

use orchestrate::git::{SaveAs, Worktree};

use crate::project::{SAVE, WORK_REF, with_project};

#[test]
fn a_half_made_worktree_is_never_saved_and_is_mended() {
    with_project(|p| {
        let start = p.commit(&p.base, "echo 'm filter=kill' > .gitattributes; echo m > m; echo z > z").commit;
        assert!(p.worktree.snapshot(&SAVE, &p.options()).is_err());
        p.prepare(&p.base);
        p.person("git config filter.kill.smudge 'kill -KILL 0'");
        assert!(p.worktree.prepare(&start, None, &p.options()).is_err());
        assert!(p.worktree.snapshot(&SAVE, &p.options()).is_err());
        assert_eq!(p.repo.resolve(WORK_REF).unwrap(), None);

        p.person("git config --unset filter.kill.smudge; git branch; git worktree list; git gc -q");
        assert_eq!(p.session(&start, "test -f z"), start);
    });
}

#[test]
fn a_torn_index_of_ours_is_made_again() {
    with_project(|p| {
        p.person("echo target >> .git/info/exclude");
        p.session(&p.base, "mkdir target; touch target/x; : > ~/état/slots/work-0/git/scratch-index");
        p.person(": > ~/état/slots/work-0/git/index");
        p.prepare(&p.base);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt target/x");
    });
}

#[test]
fn pruning_and_garbage_collection_take_nothing_from_a_session() {
    with_project(|p| {
        p.prepare(&p.base);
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
                            worktree.prepare(&p.base, None, &p.options()).unwrap();
                            std::fs::write(path.join("new"), "the same object from all").unwrap();
                            let work_ref = &format!("refs/orchestrate/run/{number}");
                            worktree.snapshot(&SaveAs { work_ref, ..SAVE }, &p.options()).unwrap();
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

#[test]
fn a_collection_takes_neither_a_prepared_merge_nor_a_branch_that_the_slot_shows() {
    with_project(|p| {
        for theirs in ["echo t > t", "echo t > a.txt"] {
            let [ours, theirs, gone] =
                ["echo w > a.txt", theirs, "echo g > g"].map(|it| p.commit(&p.base, it).commit);
            p.person(&format!(
                "git update-ref refs/ours {ours}; git update-ref refs/theirs {theirs}; git branch gone {gone}"
            ));
            p.prepare_merge(&ours, &theirs);
            p.person("git branch -qD gone; git reflog expire --expire=now --all; git gc -q --prune=now");
            p.agent("git log --all -p; git diff HEAD; git fsck; git gc -q; echo n > n");
            assert_eq!(p.read(&p.snapshot().work.commit, "n"), "n\n");
        }
    });
}

#[test]
fn a_collection_in_the_middle_of_a_snapshot_loses_nothing() {
    with_project(|p| {
        // A filter is the one program that runs amid a snapshot. Here it takes what was stored just before.
        p.person("git config filter.gc.clean 'cat; ! mkdir ~/once 2>/dev/null || env -i PATH=\"$PATH\" git -C ~/my* gc -q --prune=now'");
        let work = p.session(
            &p.base,
            "echo x > a.txt; git commit -qam own; echo 'z filter=gc' > .gitattributes; echo z > z",
        );
        assert!(p.root.join("once").exists());
        assert_eq!(p.person(&format!("git fsck --no-dangling; git log -1 --format=%s {work}~")), "own");
    });
}

#[test]
fn a_commit_that_loses_an_object_after_its_ref_is_set_is_made_again() {
    with_project(|p| {
        for lost in [":n", "^{tree}", ""] {
            let mut tries = 0;
            let write = || {
                let commit = p.commit(&p.base, "echo n > n").commit;
                p.repo.set_ref(WORK_REF, &commit)?;
                tries += 1;
                if tries == 1 {
                    p.person(&format!("rm -f .git/objects/$(git rev-parse {commit}{lost} | sed 's|..|&/|')"));
                }
                Ok((commit, vec![(WORK_REF.to_owned(), vec![p.base.clone()])]))
            };
            assert_eq!(p.read(&p.repo.despite_gc(write).unwrap(), "n"), "n\n");
        }
    });
}

#[test]
fn unsaved_work_outlives_a_move_of_the_repository() {
    with_project(|p| {
        p.prepare(&p.base);
        p.agent("echo x > a.txt; git commit -qam own; echo n > n");
        p.person("mv \"$PWD\" ~/moved");
        let p = crate::project::Project::at(&p.root, &p.root.join("moved"));
        let work = p.snapshot().work.commit;
        assert_eq!(p.changes(&p.base, &work), "M:a.txt A:n");
        assert_eq!(p.agent("git log --format=%s"), "own\nbase");
        assert_eq!(p.session(&work, "git fsck"), work);
    });
}
