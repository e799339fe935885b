//! Merges without a checkout.

use orchestrate::git::{Merge, Oid, Rev};

use crate::project::{Project, with_project};

fn land(p: &Project, tip: &Rev, work: &Oid, keep_history: bool) -> Rev {
    match p.repo.merge(tip, work, "Land é\n\nTask: a", keep_history).unwrap() {
        Merge::Clean(rev) => rev,
        conflict => panic!("{conflict:?}"),
    }
}

#[test]
fn a_clean_merge_is_one_commit_on_the_tip() {
    with_project(|p| {
        let (tip, work) = (p.commit(&p.base, "echo t > t"), p.commit(&p.base, "echo w > w").commit);
        let show = |rev: Rev| p.person(&format!("git log -1 --format='%P %B' {}", rev.commit));
        assert_eq!(show(land(p, &tip, &work, false)), format!("{} Land é\n\nTask: a", tip.commit));
        assert!(show(land(p, &tip, &work, true)).starts_with(&format!("{} {work} ", tip.commit)));
        let landed = land(p, &tip, &work, false);
        assert_eq!(p.changes(&tip.commit, &landed.commit), "A:w");
        assert_eq!(land(p, &landed, &work, false), landed);
    });
}

#[test]
fn a_missing_commit_is_an_error_and_no_conflict() {
    with_project(|p| {
        let (tip, missing) = (p.commit(&p.base, "true"), Oid::new("1".repeat(40)));
        assert!(p.repo.merge(&tip, &missing, "Land", false).is_err());
        assert!(p.repo.is_ancestor(&missing, &p.base).is_err());
        assert!(!p.repo.is_ancestor(&tip.commit, &p.base).unwrap());
    });
}

#[test]
fn the_tips_attributes_count_and_the_checkouts_do_not() {
    with_project(|p| {
        let (tip, work) = (p.commit(&p.base, "echo t >> a.txt"), p.commit(&p.base, "echo w >> a.txt").commit);
        let union = p.commit(&tip.commit, "echo 'a.txt merge=union' > .gitattributes");
        assert_eq!(p.read(&land(p, &union, &work, false).commit, "a.txt"), "a\nt\nw\n");
        p.person("echo 'a.txt merge=union' > .gitattributes; git add .gitattributes");
        assert_eq!(p.repo.merge(&tip, &work, "Land", false).unwrap(), Merge::Conflict(vec!["a.txt".into()]));
    });
}

#[test]
fn changes_count_from_the_merge_base_and_show_both_sides_of_a_rename() {
    with_project(|p| {
        let tip = p.commit(&p.base, "echo t > t").commit;
        let work = p.commit(&p.base, "mv a.txt é.txt; chmod +x src/b.txt").commit;
        assert_eq!(p.changes(&tip, &work), "D:a.txt M:src/b.txt A:é.txt");
    });
}
