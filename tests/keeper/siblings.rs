//! A project that depends on checkouts beside its own.

use crate::rig::{Rig, read};

#[test]
fn those_that_the_person_names_are_beside_the_worktree_with_those_that_they_name() {
    let rig = Rig::new();
    rig.write("common code/Cargo.toml", "deep = { path = '../deep' }\nback = { path = '../repo' }");
    for dir in ["deep", "unnamed", "agents"] {
        rig.write(&format!("{dir}/file"), "");
    }
    rig.commit(&[
        ("crates/a/Cargo.toml", "a = { path = \"../../../common code\" }"),
        ("go.mod", "replace a => ../agents"),
    ]);
    rig.write("repo/go.mod", "");
    rig.program("go", "true");

    let printed = rig.session("cat ../deep/file && ls ..").printed();

    assert_eq!(printed, "common code\ndeep\nwork-0\nwork-0.git\n");
}

#[test]
fn a_committed_link_reaches_one() {
    let rig = Rig::new();
    rig.write("protos/a.proto", "");
    rig.run("ln", &["-s", "../protos", "protos"]);
    rig.commit(&[]);
    rig.checks(&["test -e protos/a.proto"]).assert_green();
}

#[test]
fn one_that_cannot_be_beside_the_worktree_is_named_in_a_failure() {
    let rig = Rig::new();
    rig.write("slots/file", "");
    rig.commit(&[("Makefile", "include ../slots/file")]);
    let job = rig.checks(&["cat ../slots/file"]);
    job.keep();
    assert!(read(&job.dir.check_output(0)).contains("../slots is beside your checkout"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_the_sandbox_they_are_read_only() {
    let rig = Rig::sandboxed();
    rig.write("common/index.js", "theirs");
    rig.commit(&[("package.json", r#"{"dependencies": {"common": "file:../common"}}"#)]);
    rig.checks(&["grep theirs ../common/index.js && ! touch ../common/index.js && ! rm ../common"])
        .assert_green();
}
