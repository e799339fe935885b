//! Each worktree is ready to work in, and apart from the others and from the person's checkout.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has};
use crate::harness::{Project, RESULT, task, wait_until, worker};

fn with_check(check: &str) -> [&str; 4] {
    ["--check", check, "--verifiers", "planned"]
}

fn write_program(project: &Project, path: &str, script: &str) {
    project.write(path, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn worktrees_never_share_an_inherited_cargo_target_directory() {
    let mut project = Project::new();
    project.env.push(("CARGO_TARGET_DIR".into(), project.stage("target").display().to_string()));
    let is_own = r#"case ${CARGO_TARGET_DIR:-$PWD/target} in "$PWD"/*) ;; *) exit 1 ;; esac"#;
    project.script(is_own);

    project.run_tasks(json!([worker("a")]), &["--check", is_own]).exits(0);
}

#[test]
fn no_job_can_attach_to_another_jobs_server() {
    let project = Project::new().unconfined();
    let listen = "echo $ORCHESTRATE_PORT >> $STAGE/ports; sleep 600 & echo $! >> $STAGE/servers
        until [ -e $STAGE/signals/go ] || [ ! -d $STAGE ]; do sleep 0.05; done";
    project.acts(&[("worker:[ab].1", listen)]);
    let checked = |name| task(name, json!({ "checks": [listen] }));
    let run =
        project.start_tasks(json!([worker("a"), worker("b"), checked("c"), checked("d")]), &[UNVERIFIED]);
    wait_until("two sessions and two checks listen", || project.staged("servers").lines().count() == 4);
    project.signal("go");
    run.finish().exits(0);

    let ports = project.staged("ports");
    let leased: BTreeSet<u16> = ports.lines().flat_map(|port| (port.parse().unwrap()..).take(10)).collect();
    assert_eq!(leased.len(), 40, "{ports}");
    for pid in project.staged("servers").lines() {
        let alive = project.command("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap();
        assert!(!alive.status.success(), "the server {pid} has outlived its job");
    }
}

#[test]
fn checks_that_use_one_fixed_port_can_run_one_at_a_time() {
    let project = Project::new();
    project.write("orchestrate.toml", "check_jobs = 1");
    let check = "mkdir $STAGE/port || touch $STAGE/clash; sleep 0.2; rmdir $STAGE/port";
    let tasks = ["a", "b", "c"].map(|name| task(name, json!({ "checks": [check] })));

    project.run_tasks(json!(tasks), &[UNVERIFIED]).exits(0);

    assert!(!project.stage("clash").exists());
}

#[test]
fn the_base_is_pinned_and_dependants_start_with_the_work_that_they_build_on() {
    let project = Project::new();
    project.git(&["update-ref", "refs/remotes/origin/HEAD", "HEAD"]);
    project.git(&["switch", "-qc", "feature"]);
    project.write("ahead", "");
    project.commit();
    project.acts(&[("worker:a.1", "signal working; await go"), ("worker:b.1", "ls > seen")]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a")]), &[UNVERIFIED]);
    project.await_signal("working");

    project.write("later", "");
    project.commit();
    project.git(&["switch", "-q", "main"]);
    project.signal("go");

    run.finish().exits(0);
    assert_eq!(project.delivered("seen"), "README.md\na.txt\nahead\nseen");
    assert_eq!(project.git(&["branch", "--show-current"]), "main");
}

#[test]
fn an_uncommitted_config_is_said_to_hold_and_does() {
    let project = Project::new();
    project.write("orchestrate.toml", "checks = ['false']\n");

    let output = project.run_tasks(json!([worker("a")]), &[UNVERIFIED]);

    output.exits(2).says("The settings in orchestrate.toml hold all the same.").says("`false`");
}

#[test]
fn uncommitted_edits_are_left_alone_and_said_to_be_left_out() {
    let project = Project::new();
    project.write("README.md", "Stashed.\n");
    project.git(&["stash", "-q"]);
    project.write("staged", "Mine.\n");
    project.git(&["add", "staged"]);
    project.write("README.md", "Unsaved.\n");
    project.write("a.txt", "Untracked.\n");
    project.acts(&[("worker:a.1", "echo More. >> README.md")]);
    let checkout = || {
        let asked =
            [&["status", "--porcelain"][..], &["diff", "HEAD"], &["stash", "list"], &["config", "-l"]];
        (asked.map(|args| project.git(args)), fs::read(project.root.join("a.txt")).unwrap())
    };
    let before = checkout();

    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0).says("not included").says("README.md");

    assert_eq!(checkout(), before);
    assert_eq!(project.delivered("README.md"), "A project.\nMore.");
    assert_eq!(project.landed(), ["README.md", "a.txt"]);
}

#[test]
fn thirty_two_worktrees_at_once_collide_on_no_lock_and_leave_no_branch() {
    let project = Project::new();
    project.git(&["remote", "add", "origin", "."]);
    project.git(&["fetch", "-q", "origin"]);
    let config = project.git(&["config", "-l"]);
    let scouts =
        Vec::from_iter((0..32).map(|number| task(&format!("s{number}"), json!({ "readOnly": true }))));

    let run = project.run_tasks(json!(scouts), &["-j", "32", "--base", "origin/main"]).exits(0);

    assert!(project.sessions().len() == 32 && !run.stderr.contains("trying again"), "{}", run.stderr);
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), format!("main\n{RESULT}"));
    assert_eq!(
        (project.git(&["config", "-l"]), project.git(&["worktree", "list"]).lines().count()),
        (config, 1)
    );
}

#[test]
fn a_killed_runs_leftovers_do_not_block_the_same_goal() {
    let project = Project::new();
    project.acts(&[("worker:a.1", "signal working; await go")]);
    let killed = project.start_tasks(json!([worker("a")]), &[UNVERIFIED]);
    project.await_signal("working");
    drop(killed);

    let plan = project.plan_file(json!({ "rootSlug": "again", "tasks": [worker("a")] }));
    let again = ["run", "--plan", &plan, "--no-replan", "--no-sandbox", "--agent-cmd", "sh $STAGE/agent.sh"];
    project.orchestrate(&[&again[..], &[UNVERIFIED]].concat()).exits(0);

    project.signal("go");
    project.orchestrate(&["resume", "--slug", "t"]).exits(0);
    assert_eq!(project.times("worker:a"), 2);
}

#[test]
fn a_result_branch_that_a_person_has_checked_out_is_not_moved_under_them() {
    let project = Project::new();
    project.acts(&[("worker:b.1", "signal working; await go")]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a"), after("c", "b")]), &[UNVERIFIED]);
    project.await_signal("working");

    project.git(&["switch", "-q", RESULT]);
    project.signal("go");
    run.finish().exits(3).says("checked out");
    assert_eq!((project.landed().len(), project.git(&["status", "--porcelain"])), (2, String::new()));

    project.git(&["switch", "-q", "main"]);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!((project.landed().len(), project.sessions().len()), (4, 3));
}

#[test]
fn submodules_are_not_left_empty() {
    let (project, library) = (Project::new(), Project::new());
    project.git(&["config", "--global", "protocol.file.allow", "always"]);
    project.git(&["submodule", "-q", "add", library.root.to_str().unwrap(), "lib"]);
    project.commit();
    project.script("test -s lib/README.md || exit 1");

    project.run_tasks(json!([worker("a")]), &["--check", "test -s lib/README.md"]).exits(0);

    assert_eq!(project.git(&["diff", "--name-only", "main", RESULT]), "a.txt");
}

#[test]
fn a_missing_filter_program_is_named_before_any_session() {
    let project = Project::new();
    project.write(".gitattributes", "*.bin filter=large\n");
    project.write("data.bin", "x");
    project.commit();
    project.git(&["config", "filter.large.process", "git-large-files filter-process"]);
    project.git(&["config", "filter.large.required", "true"]);

    project.run_tasks(json!([worker("a")]), &[]).exits(2).says("git-large-files");

    assert!(project.sessions().is_empty());
}

#[test]
#[ignore = "needs git-lfs"]
fn large_files_are_whole_in_worktrees_and_pointers_in_commits() {
    let project = Project::new();
    project.git(&["lfs", "install", "--skip-repo"]);
    project.git(&["lfs", "track", "*.bin"]);
    project.write("old.bin", "large\n");
    project.commit();
    project.acts(&[("worker:a.1", "grep -x large old.bin > new.bin")]);

    project.run_tasks(json!([worker("a")]), &with_check("! grep -L '^large$' *.bin | grep .")).exits(0);

    assert_has(&project.delivered("new.bin"), &["oid sha256:"]);
    project.git(&["switch", "-q", RESULT]);
    assert_eq!(fs::read_to_string(project.root.join("new.bin")).unwrap(), "large\n");
}

#[test]
fn ignored_settings_are_copied_and_set_up_but_never_committed() {
    let project = Project::new();
    project.write(".gitignore", ".env\n*.local\ndeps/\n");
    project.write(".worktreeinclude", "app.local\n");
    project.write("orchestrate.toml", "copy = ['.env']\nsetup = 'mkdir -p deps && cp .env deps/ready'\n");
    project.commit();
    [".env", "app.local", "unlisted.local"].iter().for_each(|path| project.write(path, "private\n"));
    let is_ready = "test -s .env -a -s app.local -a -s deps/ready -a ! -e unlisted.local";
    project.script(&format!("{is_ready} || exit 1; git add -f .env app.local; git commit -qm oops"));

    project.run_tasks(json!([worker("a")]), &["--check", is_ready]).exits(0);

    assert_eq!(project.git(&["diff", "--name-only", "main", RESULT]), "a.txt");
    assert_eq!(project.git(&["log", "--oneline", RESULT, "--", ".env", "app.local"]), "");
}

#[test]
fn a_base_that_cannot_be_set_up_fails_before_any_agent_is_paid() {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = 'echo no mirror $((6 * 7)); false'");
    project.commit();

    project.start_planning(&[]).finish().exits(2).says("no mirror 42");

    assert!(project.sessions().is_empty());
}

#[test]
fn the_lockfiles_own_install_is_the_default_setup_and_a_task_that_breaks_it_goes_back() {
    let mut project = Project::new();
    write_program(
        &project,
        "../bin/npm",
        "[ \"$1\" = ci ] && grep -q sound package-lock.json && mkdir -p node_modules",
    );
    let path = format!("{}:{}", project.root.with_file_name("bin").display(), std::env::var("PATH").unwrap());
    project.env.push(("PATH".into(), path));
    project.write(".gitignore", "node_modules\n");
    project.write("package-lock.json", "sound");
    project.commit();
    project.acts(&[
        ("worker:a.1", "test -d node_modules && echo broken > package-lock.json"),
        ("worker:a.2", "echo sound again > package-lock.json"),
    ]);

    project.run_tasks(json!([worker("a")]), &with_check("test -d node_modules")).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["set-up failed"]);
    assert_eq!(project.delivered("package-lock.json"), "sound again");
}

#[test]
fn a_hook_that_fails_or_hangs_stops_no_commit() {
    let project = Project::new();
    for hook in ["pre-commit", "commit-msg", "post-checkout", "post-merge", "reference-transaction"] {
        let ending = if hook == "post-checkout" { "sleep 600" } else { "exit 127" };
        write_program(
            &project,
            &format!(".git/hooks/{hook}"),
            &format!("echo {hook} >> $STAGE/hooks; {ending}"),
        );
    }

    project.run_tasks(json!([worker("a")]), &with_check("true")).exits(0);

    assert_eq!((project.staged("hooks").as_str(), project.landed().len()), ("commit-msg\n", 2));
}

#[test]
fn no_commit_waits_for_a_signing_prompt() {
    let project = Project::new();
    write_program(&project, "../signer", "touch $STAGE/prompted; exit 1");
    project.git(&["config", "gpg.program", project.root.with_file_name("signer").to_str().unwrap()]);
    project.git(&["config", "commit.gpgsign", "true"]);
    project.acts(&[("worker:own.1", "touch own; git add own; git commit -qm own")]);

    let run = project.run_tasks(json!([worker("a"), worker("own")]), &[UNVERIFIED]).exits(0);

    assert!(!project.stage("prompted").exists());
    run.says("not signed");
}

#[test]
fn a_workers_build_cache_reaches_the_next_worker_and_no_verifier_or_check() {
    let project = Project::new();
    project.write(".gitignore", "target\nscratch\n");
    project.commit();
    project.script(
        "[ ! -e target/built ] || echo $WHO >>$STAGE/warm; [ ! -e scratch ] || echo scratch >>$STAGE/warm
         [ $ORCHESTRATE_ROLE != worker ] || { mkdir -p target; touch target/built scratch; }",
    );
    let tasks = json!([worker("a"), task("b", json!({ "dependsOn": ["a"] }))]);

    project.run_tasks(tasks, &["--check", "test ! -e target/built"]).exits(0);

    assert_eq!(std::fs::read_to_string(project.stage("warm")).unwrap(), "worker:b\n");
}

#[test]
fn worktrees_are_bounded_by_the_job_limit_however_many_conversations_are_idle() {
    let project = Project::billed();
    let awaiting_its_verifier = |number| {
        let verifier = json!({ "type": "verifier", "verifies": format!("w{number}"), "needsApproval": true });
        [task(&format!("w{number}"), json!({})), task(&format!("v{number}"), verifier)]
    };
    let tasks = Vec::from_iter((0..12).flat_map(awaiting_its_verifier));

    project.start_billed_tasks(json!(tasks), &["-j2"]).finish().exits(3).says("approve");

    assert_eq!((project.sessions().len(), project.spare_worktrees()), (12, 4));
}
