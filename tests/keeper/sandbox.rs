//! What a confined job can and cannot reach. Every secret and socket here is the test's own.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use orchestrate::agent::Kind;
use orchestrate::job::{Ending, Grant};
use orchestrate::session::probe_sandbox;

use crate::rig::{HAND_OFF, Rig, eventually, read, run_alone};

/// Runs each command as a check and in a session.
fn assert_each(rig: &Rig, commands: &[&str], succeeds: bool) {
    let checks = rig.checks(commands);
    for (index, (verdict, command)) in checks.verdicts().iter().zip(commands).enumerate() {
        assert_eq!(verdict.passed, succeeds, "check `{command}`: {}", read(&checks.dir.check_output(index)));
    }
    let script: String =
        commands.iter().map(|command| format!("({command}) >&2 && echo true || echo false\n")).collect();
    let printed = rig.session(&script).printed();
    assert_eq!(printed.lines().count(), commands.len());
    for (line, command) in printed.lines().zip(commands) {
        assert_eq!(line, succeeds.to_string(), "session `{command}`");
    }
}

fn grant(path: &str) -> Grant {
    Grant { paths: vec![path.into()], ..Grant::default() }
}

#[test]
fn claude_code_is_told_to_close_the_run_and_never_a_parent_of_what_it_must_write() {
    let mut rig = Rig::sandboxed();
    rig.confinement.writable = vec!["~".into()];
    rig.program("claude", r#"cat "$ORCHESTRATE_OUTBOX/../claude.json""#);
    let printed = rig.session_with("", |session| session.agent.kind = Kind::Claude).printed();
    let settings: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let [open, closed] = ["allowWrite", "denyWrite"].map(|list| {
        serde_json::from_value::<Vec<PathBuf>>(settings["sandbox"]["filesystem"][list].clone()).unwrap()
    });
    assert!(closed.iter().any(|path| path.ends_with("demo/slots")));
    assert_eq!(closed.iter().find(|path| open.iter().any(|open| open.starts_with(path))), None);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_probe_passes() {
    probe_sandbox().unwrap();
}

#[test]
#[ignore = "needs bubblewrap"]
fn ordinary_work_succeeds() {
    let mut rig = Rig::sandboxed();
    rig.write("home/.aws/credentials", "granted");
    rig.write("home/.ssh/deploy", "granted");
    rig.write("home/.npmrc", "fund=false\n//npm.example/:_authToken=secret\n");
    rig.confinement.granted = vec![grant("~/.aws"), grant("~/.ssh/deploy")];
    rig.confinement.writable = vec!["~/.cache/new".into()];
    let commands = [
        "echo two > a.txt && git commit -qam Edit && git log",
        "touch $TMPDIR/x /tmp/x ~/.cache/new/x ~/.aws/x",
        "mkdir -p $npm_config_cache/x $CARGO_HOME/registry/x && touch $CARGO_HOME/.package-cache",
        "grep granted ~/.aws/credentials && grep granted ~/.ssh/deploy",
        "grep fund $npm_config_userconfig && ! grep secret $npm_config_userconfig",
    ];
    assert_each(&rig, &commands, true);
    let job = rig.session(&format!("echo new > b.txt; orchestrate ask Why; {HAND_OFF}"));
    let outcome = job.outcome();
    assert_eq!((rig.changed(&outcome).as_str(), &outcome.questions[..]), ("b.txt", &["Why".to_owned()][..]));
    assert!(job.dir.handoff().exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_of_the_users_or_the_runs_can_be_written() {
    let mut rig = Rig::sandboxed();
    rig.write("home/.cargo/bin/tool", "");
    rig.write("home/.cargo/registry/src/lib.rs", "");
    rig.set("STATE", rig.root.join("home/.local/state/orchestrate/demo").display());
    rig.write("home/.local/state/orchestrate/demo/worktrees/work-9/a.txt", "");
    rig.write("home/.local/state/orchestrate/demo/desks/other/outbox/handoff.md", "");
    let never = [
        "touch $RIG/repo/a.txt",
        "touch $RIG/repo/.git/hooks/pre-commit",
        "touch $RIG/repo/.git/orchestrate/demo/andon",
        "git -C $RIG/repo branch other",
        "git -C $RIG/repo config user.name Other",
        "touch $RIG/repo/.git/objects/x",
        "echo > .git",
        "rm .git",
        "touch $STATE/worktrees/work-9/a.txt",
        "touch $STATE/desks/other/outbox/handoff.md",
        "touch $STATE/slots/x",
        "touch ${PATH%%:*}/x",
        "touch $CARGO_HOME/config.toml",
    ];
    assert_each(&rig, &never, false);
    let home = [
        "touch ~/x",
        "touch ~/.cargo/bin/tool",
        "touch $CARGO_HOME/bin/tool",
        "touch ~/.cargo/registry/src/lib.rs",
    ];
    assert_each(&rig, &home, false);
    rig.confinement.writable = vec![rig.root.display().to_string()];
    assert_each(&rig, &never, false);
}

#[test]
#[ignore = "needs bubblewrap"]
fn credentials_and_sockets_are_hidden() {
    let mut rig = Rig::sandboxed();
    let files = [
        ".ssh/id_ed25519",
        ".netrc",
        ".config/gh/hosts.yml",
        ".cargo/credentials.toml",
        "prod/key",
        "sa.json",
    ];
    for file in files {
        rig.write(&format!("home/{file}"), "canary");
    }
    rig.write("home/.npmrc", "_authToken=canary");
    rig.write("runtime/x", "");
    let _sockets = ["runtime/bus", "agent"].map(|name| UnixListener::bind(rig.root.join(name)).unwrap());
    rig.set("XDG_RUNTIME_DIR", rig.root.join("runtime").display());
    rig.set("SSH_AUTH_SOCK", rig.root.join("agent").display());
    rig.set("GOOGLE_APPLICATION_CREDENTIALS", rig.root.join("home/sa.json").display());
    rig.confinement.withheld = vec![grant("~/prod")];
    let reads = files.map(|file| format!("grep canary ~/{file}"));
    let mut commands: Vec<&str> = reads.iter().map(String::as_str).collect();
    let sees_this_test = format!("test -e /proc/{}/environ", std::process::id());
    commands.extend([
        "grep canary ~/.npmrc",
        "test -S $RIG/runtime/bus",
        "test -S $RIG/agent",
        &sees_this_test,
    ]);
    commands.push("grep '^CapEff:.*[1-9a-f]$' /proc/self/status");
    assert_each(&rig, &commands, false);

    rig.write("home/.codex/auth.json", "canary");
    rig.checks(&["! grep canary ~/.codex/auth.json"]).assert_green();
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_a_worker_leaves_in_a_package_cache_reaches_no_check() {
    let rig = Rig::sandboxed();
    rig.session("echo edited > $CARGO_HOME/registry/x").outcome();
    assert_eq!(rig.session("cat $CARGO_HOME/registry/x").printed(), "edited\n");
    rig.checks(&["test ! -e $CARGO_HOME/registry/x"]).assert_green();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_agent_has_time_to_tidy_up_and_can_crash() {
    let rig = Rig::sandboxed();
    let job =
        rig.session("trap 'sleep 0.2; echo tidied > b.txt; exit' TERM; echo up; while :; do sleep 1; done");
    let _keeper = job.spawn();
    eventually("output", || !read(&job.dir.output()).is_empty());
    std::fs::write(job.dir.cancel(), "").unwrap();
    assert_eq!(rig.saved(&job.outcome(), "b.txt"), "tidied");
    assert_eq!(rig.session("setsid sleep 600 & kill -9 $$").outcome().ending, Ending::Crashed);
}

/// A command that succeeds if it can connect to a Unix socket. A leading `@` names an abstract one.
fn connect(path: impl std::fmt::Display) -> String {
    let address = "sys.argv[1].replace('@', chr(0))";
    format!(r#"python3 -c "import socket, sys; socket.socket(socket.AF_UNIX).connect({address})" {path}"#)
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_socket_is_open_without_a_grant() {
    run_alone();
    let mut rig = Rig::sandboxed();
    let (tmp, far) = (tempfile::tempdir_in("/tmp").unwrap(), tempfile::tempdir_in("/var/tmp").unwrap());
    rig.write("home/.tool/bin/program", "");
    let paths =
        [tmp.path().join("editor"), far.path().join("daemon"), rig.root.join("home/.tool/docker.sock")];
    let _listeners = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
    rig.set("SOME_EDITOR", paths[0].display());
    rig.set("SOME_DAEMON", format!("unix://{}", paths[1].display()));
    let connects = paths.each_ref().map(|path| connect(path.display()));
    let connects = connects.each_ref().map(String::as_str);
    assert_each(&rig, &[&connects[..], &["env | grep SOME_"]].concat(), false);
    assert_each(&rig, &["test -e ~/.tool/bin/program"], true);
    rig.confinement.writable = vec!["~".into()];
    assert_each(&rig, &connects, false);

    let env = vec!["SOME_EDITOR".into(), "SOME_DAEMON".into()];
    rig.confinement.granted = vec![Grant { env, ..grant("~/.tool/docker.sock") }];
    assert_each(&rig, &connects, true);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap"]
fn a_sandbox_that_cannot_start_because_a_hidden_path_has_just_gone_blames_the_machine() {
    let mut rig = Rig::within("/var/tmp".as_ref());
    rig.confinement.sandbox = true;
    let real = orchestrate::disk::find_program("bwrap").unwrap();
    rig.program("bwrap", &format!(r#"rm -r "$HOME/.ssh"; exec {} "$@""#, real.display()));

    rig.write("home/.ssh/id", "");
    let outcome = rig.session(HAND_OFF).outcome();
    assert_eq!((outcome.ending, &*outcome.detail), (Ending::Lost, "its sandbox did not start"));
    rig.write("home/.ssh/id", "");
    assert!(matches!(rig.checks(&["true"]).keep(), orchestrate::job::JobResult::Interrupted));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap"]
fn an_abstract_socket_is_closed_where_the_kernel_can() {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    use std::os::linux::net::SocketAddrExt;

    let can =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::AbstractUnixSocket);
    let name = format!("orchestrate-test-{}", std::process::id());
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
    let _listener = UnixListener::bind_addr(&address).unwrap();
    assert_each(&Rig::new(), &[&connect(format!("@{name}"))], true);
    assert_each(&Rig::sandboxed(), &[&connect(format!("@{name}"))], can.is_err());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_hidden_file_stays_hidden_when_it_is_replaced_from_outside() {
    let rig = Rig::sandboxed();
    let files = ["home/.git-credentials", "home/.codex/auth.json"];
    files.iter().for_each(|file| rig.write(file, "old"));
    rig.write("home/.codex/notes", "ordinary\n");
    std::os::unix::fs::symlink(".codex/notes", rig.root.join("home/link")).unwrap();
    let job =
        rig.session("echo up; until test -e go; do sleep 0.02; done; cd; cat .git-credentials .codex/* link");
    let keeper = job.spawn();
    eventually("output", || !read(&job.dir.output()).is_empty());
    files.iter().for_each(|file| rig.write(file, "canary"));
    std::fs::write(job.spec.home.worktree(job.spec.slot).join("go"), "").unwrap();
    keeper.finish();
    assert_eq!(job.printed(), "up\nordinary\nordinary\n");
}

#[test]
#[ignore = "needs bubblewrap"]
#[cfg(target_os = "linux")]
fn a_failure_that_the_sandbox_caused_names_the_path_and_the_setting() {
    let mut rig = Rig::sandboxed();
    rig.write("home/.aws/credentials", "");
    let job = rig.checks(&[
        "mkdir ~/.tool",
        "cat ~/.aws/credentials",
        "touch $RIG/repo/x",
        "ls ~/.gitconfig /none",
        "touch ~/x.log",
    ]);
    job.keep();
    let said = |index| read(&job.dir.check_output(index));
    assert!(said(0).contains(r#"`writable = ["~/.tool"]` in your user config"#), "{}", said(0));
    assert!(said(1).contains("hides ~/.aws") && said(1).contains("grant"), "{}", said(1));
    assert!(said(2).contains("repo/x read-only, and no setting opens it"), "{}", said(2));
    assert!(said(4).contains(r#"["~/x.log"]` in your user config, and create it"#), "{}", said(4));
    assert!(!said(3).contains("sandbox"), "{}", said(3));

    rig.workspace.setup = Some("mkdir -p ~/.tool/a".into());
    assert!(format!("{:?}", rig.checks(&[]).keep()).contains("writable = "));
    rig.confinement.writable = vec!["~/.tool".into()];
    rig.checks(&["true"]).assert_green();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_that_cannot_start_a_sandbox_of_its_own_is_told_the_cure() {
    let rig = Rig::sandboxed();
    let job = rig.checks(&["echo 'sandbox-exec: sandbox_apply: Operation not permitted'; false"]);
    job.verdicts();
    assert!(read(&job.dir.check_output(0)).contains("`swift build --disable-sandbox`"));
}
