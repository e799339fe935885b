//! When the set-up runs, and what its failure means.

use orchestrate::job::{Ending, JobResult, Role};

use crate::rig::{Rig, read};

fn with_script(script: &str) -> Rig {
    let mut rig = Rig::new();
    rig.commit(&[
        ("tools/install.sh", &format!("echo >> $RIG/runs\n{script}\n")),
        (".gitignore", "node_modules\ngen\n"),
    ]);
    rig.workspace.setup = Some("sh ./tools/install.sh".into());
    rig
}

fn runs_after(rig: &Rig, check: &str) -> usize {
    rig.checks(&[check]).assert_green();
    read(&rig.root.join("runs")).len()
}

#[test]
fn it_runs_again_only_when_its_inputs_change() {
    let rig = with_script("mkdir -p node_modules/x");
    assert_eq!(runs_after(&rig, "test -d node_modules/x"), 1);
    rig.commit(&[("a.txt", "two")]);
    assert_eq!(runs_after(&rig, "test -d node_modules/x"), 1);
    rig.commit(&[("web/package-lock.json", "{}")]);
    assert_eq!(runs_after(&rig, "true"), 2);
    rig.commit(&[("tools/install.sh", "echo >> $RIG/runs")]);
    assert_eq!(runs_after(&rig, "true"), 3);
}

#[test]
fn it_runs_again_when_what_it_made_is_gone() {
    let rig = with_script("mkdir -p node_modules");
    assert_eq!(runs_after(&rig, "rmdir node_modules"), 1);
    assert_eq!(runs_after(&rig, "test -d node_modules"), 2);
    let rig = with_script("touch tools/gen");
    assert_eq!(runs_after(&rig, "test -e tools/gen"), 1);
    runs_after(&rig, "test -e tools/gen");
}

#[test]
fn a_failure_stops_checks_but_not_sessions_and_is_tried_again() {
    let rig = with_script("echo no such package; exit 1");
    let checks = rig.checks(&["true"]).keep();
    assert!(
        matches!(&checks, JobResult::SetupFailed(why) if why == "`sh ./tools/install.sh`: exit 1\nno such package\n")
    );
    for _ in 0..2 {
        let job = rig.session("true");
        assert_eq!(job.outcome().ending, Ending::Finished);
        assert_eq!(read(&job.dir.setup_output()), "no such package\n");
    }
}

#[test]
fn the_lockfile_picks_the_default_and_planners_go_without() {
    let rig = Rig::new();
    rig.program("npm", "echo $1 >> $RIG/npm");
    rig.commit(&[("package-lock.json", "{}")]);
    rig.session_with("true", |session| session.role = Role::Planner).outcome();
    assert_eq!(read(&rig.root.join("npm")), "");
    rig.session("true").outcome();
    assert_eq!(rig.line("npm"), "ci");
}

#[test]
fn a_fresh_job_has_no_earlier_build_no_copied_dependency_and_its_own_setup() {
    let mut rig = with_script("mkdir -p node_modules");
    rig.commit(&[(".gitignore", "node_modules\ntarget\n.env\n"), ("web/package.json", "{}")]);
    rig.write("repo/.env", "");
    rig.write("repo/web/node_modules/copied/index.js", "");
    rig.workspace.copy = vec![".env".into(), "node_modules".into()];
    assert_eq!(runs_after(&rig, "test -d web/node_modules && mkdir target && touch node_modules/old"), 1);

    let mut job =
        rig.checks(&["test -e .env -a ! -e target -a ! -e node_modules/old -a ! -e web/node_modules"]);
    job.spec.fresh = true;
    job.assert_green();

    assert_eq!(read(&rig.root.join("runs")).len(), 2);
}

#[test]
fn a_sub_folders_install_must_work_once_it_has_worked_on_the_base() {
    let rig = Rig::new();
    rig.program("npm", "test ! -e broken && mkdir -p node_modules");
    rig.commit(&[("web/package-lock.json", "{}"), ("old/package-lock.json", "{}"), ("old/broken", "")]);
    let mut base = rig.checks(&["test -d web/node_modules"]);
    base.spec.base = Some(base.spec.commit.clone());
    base.assert_green();
    assert!(read(&base.dir.setup_output()).contains("goes on without `cd old && npm ci"));

    rig.commit(&[("web/package-lock.json", "{ }"), ("web/broken", "")]);

    let later = rig.checks(&["true"]).keep();
    assert!(
        matches!(&later, JobResult::SetupFailed(why) if why.starts_with("`cd web && npm ci")),
        "{later:?}"
    );
}

#[test]
fn a_fresh_job_gets_no_copied_dependency_even_with_no_set_up() {
    let mut rig = Rig::new();
    rig.commit(&[(".gitignore", "node_modules\ntarget\n.env\n"), ("web/package.json", "{}")]);
    for path in ["web/node_modules/x/index.js", "target/app", ".env"] {
        rig.write(&format!("repo/{path}"), "");
    }
    rig.workspace.copy = vec!["node_modules".into(), "target".into(), ".env".into()];

    let mut job = rig.checks(&["test ! -e web/node_modules -a ! -e target -a -e .env"]);
    job.spec.fresh = true;

    job.assert_green();
}

#[test]
fn copies_keep_their_links_and_modes_and_none_leads_to_the_checkout() {
    let mut rig = Rig::new();
    rig.commit(&[(".gitignore", "kit\n.env*\n")]);
    rig.write("repo/kit/lib/tool", "#!/bin/sh\n");
    rig.write("repo/.env.local", "local\n");
    rig.write("vault/key", "kept\n");
    let links =
        "chmod 750 kit/lib kit/lib/tool; ln -s .env.local .env; cd kit; ln -s lib/tool near; ln -s lib dir
        ln -s gone dangling; ln -s $PWD/../a.txt full; ln -s ../../vault/key key; ln -s ../../vault far";
    rig.run("sh", &["-ec", links]);
    rig.workspace.copy = vec!["kit".into(), ".env".into()];

    rig.checks(&[
        r#"test "$(readlink kit/near) $(readlink kit/dir) $(readlink kit/dangling)" = 'lib/tool lib gone'"#,
        "kit/near && test $(ls -ld kit/lib kit/lib/tool | grep -c ^.rwxr-x---) = 2",
        "test kit/full -ef a.txt",
        "test ! -L kit/key && grep kept kit/key kit/far/key && grep local .env",
    ])
    .assert_green();
}
