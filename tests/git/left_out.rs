//! What a worker leaves that cannot land as it is: ignored files that its change needs, huge files, and links that lead out.

use orchestrate::git::{SaveAs, Snapshot};

use crate::project::{Project, SAVE, WORK_REF, with_project};

const WRITE: &str =
    "mkdir src/lib; echo only > src/lib/api.js; echo l > debug.log; echo \"import './lib/api'\" > src/app.js";

fn ignoring_lib(p: &Project) -> Project {
    p.person("echo lib/ >> .gitignore; git commit -qam lib; echo secret > .env");
    p.rebased()
}

/// The command by which a refusal says that a file comes back.
fn restore(saved: &Snapshot, path: &str) -> String {
    let command = saved.refusals[0].split('`').find(|words| words.starts_with("git restore")).unwrap();
    command.replace("PATH", path)
}

#[test]
fn an_ignored_file_that_the_lane_names_is_work_unless_it_is_a_copy_or_the_setups() {
    with_project(|p| {
        let p = ignoring_lib(p);
        p.prepare(&p.base);
        p.worktree.copy_ignored(&p.checkout, &[".env".into()], false).unwrap();
        p.agent("echo made > made.log; until [ tick.log -nt made.log ]; do touch tick.log; done");
        p.worktree.note_given(&p.options()).unwrap();
        p.agent(&format!("{WRITE}; echo more >> .env; echo 'read(.env, made.log)' >> a.txt"));
        let lane_files =
            &["src/lib/api.js", ".env", "made.log", "src/lib", "absent.log", "../x"].map(String::from);
        let saved = p.snapshot_as(SaveAs { from: Some(&p.base), lane_files, ..SAVE });
        assert_eq!(p.changes(&p.base, &saved.work.commit), "M:a.txt A:src/app.js A:src/lib/api.js");
        assert_eq!(saved.refusals, [""; 0]);
    });
}

#[test]
fn any_other_that_the_change_refers_to_is_refused_once_and_then_named() {
    with_project(|p| {
        let p = ignoring_lib(p);
        let first = p.worker(&p.base, &format!("{WRITE}; echo debug.log >> .gitignore"));
        assert_eq!((first.refusals.len(), &first.left_out[..]), (1, &["src/lib/api.js".to_owned()][..]));
        let again = |script: &str| {
            p.prepare(&first.work.commit);
            p.agent(script);
            let saved = p.snapshot_as(SaveAs { from: Some(&p.base), left_out: &first.left_out, ..SAVE });
            assert_eq!(saved.refusals, [""; 0], "{script}");
            saved
        };
        let mended = again(&format!("{}; git add -f src/lib", restore(&first, "src/lib/api.js")));
        assert_eq!(
            (p.read(&mended.work.commit, "src/lib/api.js"), mended.left_out),
            ("only\n".into(), vec![])
        );
        assert!(again("rm src/app.js").left_out.is_empty());
        assert!(["true", WRITE].iter().all(|script| again(script).left_out == first.left_out));
    });
}

#[test]
fn a_huge_file_or_a_link_that_leads_out_is_refused_by_name_kept_and_in_no_history() {
    with_project(|p| {
        let commit = "git add -A; git commit -qm own";
        let huge = "head -c 53000000 /dev/zero > src/bad";
        for (script, is_refused) in [
            (huge.to_owned(), true),
            (format!("{huge}; {commit}; rm src/bad; {commit}"), false),
            (format!("ln -s /etc/hosts src/bad; {commit}"), true),
            ("ln -s ../../outside src/bad".into(), true),
            ("ln -s .. src/up; ln -s up/.. src/bad".into(), true),
        ] {
            let saved =
                p.worker(&p.base, &format!("ln -s ../a.txt src/good; {commit}; echo n > n; {script}"));
            assert_eq!(saved.refusals.iter().any(|why| why.contains("`src/bad`")), is_refused, "{script}");
            let history = |name: &str| p.person(&format!("git rev-list --objects {name}"));
            let (work, kept) = (history(WORK_REF), history(&format!("{WORK_REF}-abandoned")));
            assert!(
                !work.contains("src/bad") && work.contains("src/good") && kept.contains("src/bad"),
                "{script}"
            );
            assert_eq!(p.read(&saved.work.commit, "n"), "n\n");
        }
    });
}

#[test]
fn what_the_project_has_already_may_be_moved_or_changed() {
    with_project(|p| {
        p.person("head -c 53000000 /dev/zero > big; ln -s /etc/hosts link; git add -A; git commit -qm big");
        let p = p.rebased();
        for (script, expected) in
            [("mv big large; mv link hosts", "D:big A:hosts A:large D:link"), ("echo >> big", "M:big")]
        {
            let saved = p.worker(&p.base, script);
            assert_eq!((p.changes(&p.base, &saved.work.commit), saved.refusals), (expected.into(), vec![]));
        }
    });
}

#[test]
fn a_fixture_is_work_although_it_looks_generated() {
    with_project(|p| {
        let script = "mkdir -p tests/fixtures/env tests/fixtures/__pycache__ env; touch env/pyvenv.cfg b.pyc
            cd tests/fixtures; touch env/pyvenv.cfg old.pyc __pycache__/a.pyc";
        let saved = p.worker(&p.base, script);
        let fixtures = "A:tests/fixtures/env/pyvenv.cfg A:tests/fixtures/old.pyc";
        assert_eq!(p.changes(&p.base, &saved.work.commit), fixtures);
    });
}

#[test]
fn an_ignored_file_that_the_change_reaches_by_a_pattern_is_named() {
    with_project(|p| {
        for (file, code, is_named) in [
            ("samples/a.log", "glob('samples/*.log')", true),
            ("samples/a.log", "glob('samples/*')", true),
            ("tests/cases/a.log", "CASES = HERE / 'cases'\nCASES.glob('*.log')", true),
            ("samples/a.log", "glob('samples/*.txt')", false),
            ("out/a.log", "clean('out')\nrotate('*.log')", false),
        ] {
            let script = format!("mkdir -p $(dirname {file}); echo l > {file}; echo \"{code}\" > read.py");
            assert_eq!(p.worker(&p.base, &script).left_out == [file], is_named, "{code}");
        }
    });
}
