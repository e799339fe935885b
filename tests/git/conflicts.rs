//! A merge that is left for a session to finish.

use orchestrate::git::{Merge, Oid, Rev, SaveAs, UnmarkedConflict};

use crate::project::{Project, SAVE, with_project};

fn in_conflict(p: &Project) -> (Oid, Rev) {
    let work = p.commit(&p.base, "echo work > a.txt").commit;
    let tip = p.commit(&p.base, "echo tip > a.txt; echo landed > landed.txt");
    p.prepare_merge(&work, &tip.commit);
    (work, tip)
}

#[test]
fn the_session_sees_an_ordinary_merge() {
    with_project(|p| {
        in_conflict(p);
        assert_eq!(p.agent("git status --porcelain"), "UU a.txt\nA  landed.txt");
        assert!(p.agent("git status").contains("You have unmerged paths"));
        assert_eq!(p.agent("cut -c1-7 a.txt"), "<<<<<<<\nwork\n=======\ntip\n>>>>>>>");
    });
}

#[test]
fn however_it_is_resolved_it_lands_as_one_commit() {
    with_project(|p| {
        for ending in
            ["", "git add -A", "git commit -qam done", "git commit -qam done; echo i > i.log", "rm .git"]
        {
            let (work, tip) = in_conflict(p);
            p.agent(&format!("echo both > a.txt; {ending}"));
            let saved = p.snapshot();
            assert!(saved.markers.is_empty(), "{ending}");
            let parents = p.person(&format!("git log -1 --format=%P {}", saved.work.commit));
            assert_eq!(parents, format!("{work} {}", tip.commit), "{ending}");

            let later = p.commit(&tip.commit, "echo later > landed.txt");
            let Merge::Clean(landed) = p.repo.merge(&later, &saved.work.commit, "Land", false).unwrap()
            else {
                panic!("conflict after: {ending}");
            };
            assert_eq!(p.changes(&later.commit, &landed.commit), "M:a.txt");
        }
    });
}

#[test]
fn leftover_markers_are_listed() {
    with_project(|p| {
        in_conflict(p);
        assert_eq!(p.snapshot().markers, ["a.txt"]);
        p.agent("printf 'Title\\n=======\\n' > a.txt");
        assert!(p.snapshot().markers.is_empty());
    });
}

#[test]
fn markers_that_a_file_shows_on_purpose_are_not() {
    with_project(|p| {
        let work = p.commit(&p.base, "echo '<<<<<<< HEAD' > a.txt").commit;
        let tip = p.commit(&p.base, "echo tip > a.txt").commit;
        p.prepare_merge(&work, &tip);
        p.agent("printf '<<<<<<< HEAD\\ntip\\n' > a.txt");
        assert!(p.snapshot().markers.is_empty());
    });
}

#[test]
fn giving_up_the_merge_does_not_undo_the_other_side() {
    with_project(|p| {
        for script in ["git reset -q --hard", "git merge --abort", "rm -rf \"$PWD\""] {
            let (_, tip) = in_conflict(p);
            p.agent(script);
            let saved = p.snapshot();
            assert_eq!(p.changes(&tip.commit, &saved.work.commit), "M:a.txt", "{script}");
            assert!(p.repo.is_ancestor(&tip.commit, &saved.work.commit).unwrap());
            assert_eq!(saved.markers, ["a.txt"], "{script}");
        }
    });
}

#[test]
fn a_clean_merge_is_committed() {
    with_project(|p| {
        let (work, tip) = (p.commit(&p.base, "echo w > w").commit, p.commit(&p.base, "echo t > t").commit);
        p.prepare_merge(&work, &tip);
        assert_eq!(p.agent("git status --porcelain; git log -1 --format=%P"), format!("{work} {tip}"));
        assert_eq!(p.snapshot().work.commit.as_str(), p.agent("git rev-parse HEAD"));
    });
}

#[test]
fn a_file_that_one_side_deleted_can_be_kept_or_deleted() {
    with_project(|p| {
        let (work, tip) = (p.commit(&p.base, "echo w > a.txt").commit, p.commit(&p.base, "rm a.txt").commit);
        for (script, expected) in [("true", "A:a.txt"), ("rm a.txt", "")] {
            p.prepare_merge(&work, &tip);
            assert_eq!(p.agent("git status --porcelain"), "UD a.txt");
            p.agent(script);
            assert_eq!(p.changes(&tip, &p.snapshot().work.commit), expected);
        }
    });
}

#[test]
fn a_conflict_with_no_markers_stays_open_until_its_path_is_changed() {
    with_project(|p| {
        let start = p.commit(&p.base, "printf 'A\\0' > logo; seq 50 > old; echo t > text").commit;
        let work =
            p.commit(&start, "echo w > a.txt; printf 'W\\0' > logo; mv old mine; echo w > text").commit;
        let tip = p.commit(&start, "rm a.txt; printf 'T\\0' > logo; mv old theirs; echo x > text").commit;
        let paths =
            |open: &[UnmarkedConflict]| Vec::from_iter(open.iter().map(|it| it.path.clone())).join(" ");
        let told = p.repo.unmarked_conflicts(&work, &tip).unwrap();
        assert_eq!(paths(&told), "a.txt logo mine theirs");
        assert!(told[0].to_string().contains("the other side has no file there"), "{}", told[0]);
        let both_names = "your side has renamed `old` to `mine`, the other side to `theirs`";
        assert!(told[2..].iter().all(|it| it.to_string().contains(both_names)), "{}", told[2]);

        for script in ["git add -A; git commit -qm done", "git merge --abort"] {
            p.prepare_merge(&work, &tip);
            p.agent(script);
            assert_eq!(paths(&p.snapshot().unresolved), paths(&told), "{script}");
        }
        let first = p.snapshot();
        p.prepare(&first.work.commit);
        let show_theirs = told[1].to_string().split('`').nth(5).unwrap().to_owned();
        p.agent(&format!("rm a.txt; {show_theirs} > logo; grep -aq T logo"));
        assert_eq!(
            paths(&p.snapshot_as(SaveAs { unresolved: &first.unresolved, ..SAVE }).unresolved),
            "mine theirs"
        );
    });
}
