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

#[test]
fn lines_that_both_sides_insert_into_a_shared_file_are_kept_whole() {
    let cases = [
        // The base, the tip, the work, and what they merge to.
        (r"a\n", r"a\nf {\n}\n", r"a\ng {\n}\n", Some("a\nf {\n}\ng {\n}\n")),
        (r"a\nb\nc\n", r"A\nb\nc\nt\n", r"a\nb\nc\nw\n", Some("A\nb\nc\nt\nw\n")),
        (r"a\r\nb", r"a\r\nb\r\nt", r"a\r\nb\r\nw\r\n", Some("a\r\nb\r\nt\r\nw\r\n")),
        ("", r"New\n=======\n\nt\n", r"New\n=======\n\nw\n", Some("New\n=======\n\nt\nw\n")),
        (r"a\n", r"a\n\n@x\nt\n", r"a\n\n@x\nw\n", Some("a\n\n@x\nt\n\n@x\nw\n")),
        (r"a\n", r"A\n", r"a\nw\n", None),
        (r"a\nb\n", r"a\n", r"a\nb\nw\n", None),
        (r"\0a\n", r"\0a\nt\n", r"\0a\nw\n", None),
    ];
    with_project(|p| {
        let repo = p.repo.sharing(|path| path == "NEWS é");
        for (base, tip, work, expected) in cases {
            let write = |text: &str| format!("printf '{text}' > 'NEWS é'; [ -s 'NEWS é' ] || rm 'NEWS é'");
            let base = p.commit(&p.base, &write(base)).commit;
            let [tip, work] = [tip, work].map(|text| p.commit(&base, &write(text)));
            let found = match repo.merge(&tip, &work.commit, "Land", false).unwrap() {
                Merge::Clean(merged) => Some(p.read(&merged.commit, "NEWS é")),
                Merge::Conflict(_) => None,
            };
            assert_eq!(found.as_deref(), expected);
        }
        let [tip, work] =
            ["t", "w"].map(|it| p.commit(&p.base, &format!("echo {it} | tee -a a.txt > 'NEWS é'")));
        assert_eq!(
            repo.merge(&tip, &work.commit, "Land", false).unwrap(),
            Merge::Conflict(vec!["a.txt".into()])
        );
    });
}
