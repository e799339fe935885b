//! Each pool's cache home: what it starts with, and whom it serves.

use orchestrate::agent::Kind;
use orchestrate::job::Pool;

use crate::rig::{Job, Rig, read};

fn on_base(mut job: Job) -> Job {
    job.spec.base = Some(job.spec.commit.clone());
    job
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_bases_downloads_reach_every_pool_and_a_workers_edit_no_other() {
    let mut rig = Rig::sandboxed();
    let download =
        "cd $XDG_CACHE_HOME; test -e package || { echo downloaded | tee package; ln -s $PWD/package link; }";
    rig.workspace.setup = Some(download.into());
    let base = on_base(rig.checks(&["touch $CARGO_HOME/registry/crate"]));
    base.assert_green();
    assert_eq!(read(&base.dir.setup_output()), "downloaded\n");

    let worker = rig.session("ls $CARGO_HOME/registry; cd $XDG_CACHE_HOME; echo edited > link; cat package");
    assert_eq!(worker.printed(), "crate\nedited\n");
    let mut verifier = rig.session("cat $XDG_CACHE_HOME/link");
    verifier.spec.slot.pool = Pool::Verify;
    assert_eq!(verifier.printed(), "downloaded\n");

    assert_eq!(read(&worker.dir.setup_output()) + &read(&verifier.dir.setup_output()), "");
    rig.checks(&["grep downloaded $XDG_CACHE_HOME/package"]).assert_green();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_cache_that_a_session_has_used_is_copied_nowhere() {
    let rig = Rig::sandboxed();
    rig.session("touch $XDG_CACHE_HOME/planted").outcome();
    let mut base = on_base(rig.checks(&["test -e $XDG_CACHE_HOME/planted"]));
    base.spec.slot.pool = Pool::Work;
    base.assert_green();

    rig.checks(&["test ! -e $XDG_CACHE_HOME/planted"]).assert_green();
}

#[test]
#[ignore = "needs bubblewrap"]
fn any_tool_can_write_its_cache_and_read_the_persons_browsers_and_programs() {
    let mut rig = Rig::sandboxed();
    for path in [
        ".cache/ms-playwright/chromium-1/chrome",
        ".cache/other/x",
        ".local/share/mise/node",
        ".gradle/gradle.properties",
    ] {
        rig.write(&format!("home/{path}"), "theirs");
    }
    rig.confinement.writable = vec!["~/.cache/open".into(), "~/.m2".into()];

    rig.checks(&[
        "mkdir $XDG_CACHE_HOME/other $XDG_CACHE_HOME/ms-playwright/lock $XDG_DATA_HOME/new $XDG_STATE_HOME/new",
        "cat $XDG_CACHE_HOME/ms-playwright/chromium-1/chrome $XDG_DATA_HOME/mise/node $GRADLE_USER_HOME/*.properties",
        "! touch $XDG_CACHE_HOME/ms-playwright/chromium-1/chrome && ! touch $XDG_DATA_HOME/mise/node",
        r#"test "${GEM_PATH%:}" != "$GEM_PATH""#,
        "echo shared > $XDG_CACHE_HOME/open/x",
        r#"test -z "$MAVEN_OPTS$YARN_CACHE_FOLDER$MISE_IGNORED_CONFIG_PATHS" -a "$MISE_TRUSTED_CONFIG_PATHS" = "$PWD""#,
    ])
    .assert_green();

    assert_eq!(read(&rig.root.join("home/.cache/open/x")), "shared\n");
}

#[test]
fn a_cli_outside_the_sandbox_is_led_to_no_cache_that_a_session_can_write() {
    let rig = Rig::sandboxed();
    rig.program("claude", r#"env | grep -c '/caches/\|MISE_TRUSTED'; test "$MISE_IGNORED_CONFIG_PATHS" = "$PWD" || echo heeded"#);
    assert_eq!(rig.session_with("", |session| session.agent.kind = Kind::Claude).printed(), "0\n");
}
