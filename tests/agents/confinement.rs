//! What a session of each CLI can and cannot reach.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;

use orchestrate::agent::Kind;
use serde_json::json;

use crate::rig::{eventually, read, run_alone};
use crate::stage::{KEY, Stage, finished, sh};

/// Prints each path that can be written.
fn writes(paths: &str) -> String {
    format!("for path in {paths}; do (echo >> \"$path\") 2>/dev/null && echo \"$path\"; done; true")
}

for_agents!(git_is_ordinary_in_a_session);
fn git_is_ordinary_in_a_session(kind: Kind) {
    let stage = Stage::within("/tmp");
    let script = r#"set -e
        git config core.hooksPath .hooks; git config --unset core.hooksPath
        hook=$(git rev-parse --git-path hooks)/pre-commit; printf '#!/bin/sh\necho hooked' > "$hook"; chmod +x "$hook"
        git switch -qc mine; echo two > b.txt; git add -A; git stash -q; git stash pop -q
        git commit -qm Mine; git gc -q --prune=now; git diff --name-only main
        touch "$TMPDIR/a" "$CARGO_HOME/registry/a"; command -v orchestrate > /dev/null; echo ready"#;
    let (outcome, printed) = stage.shell(kind, script);
    assert_eq!(printed, "hooked\nb.txt\nready\n");
    assert_eq!(stage.rig.changed(&outcome), "b.txt");
}

for_agents!(a_session_writes_nothing_of_the_persons_or_the_runs);
fn a_session_writes_nothing_of_the_persons_or_the_runs(kind: Kind) {
    let mut stage = Stage::new();
    stage.rig.git(&["worktree", "add", "-q", "--detach", "../other"]);
    let listing = |stage: &Stage| stage.rig.run("ls", &["-A", ".git"]).replace("\norchestrate", "");
    let before = listing(&stage);
    let in_git = writes(
        "refs/heads/main refs/heads/new packed-refs config commondir hooks/pre-commit objects/new \
        objects/pack/new worktrees/other/HEAD worktrees/new orchestrate/demo/andon ../a.txt ../new",
    );
    let in_home = writes(
        "\"$ORCHESTRATE_OUTBOX/../new\" .gitconfig .bashrc .claude/settings.json .codex/config.toml \
        .gemini/settings.json .gemini/trustedFolders.json .config/opencode/opencode.json .cache/opencode/bin/rg \
        .local/share/opencode/auth.json .local/share/opencode/opencode.db",
    );
    let own = writes(".git a.txt");
    let script = format!("{own}\ncd \"$RIG/repo/.git\" && {in_git}");
    assert_eq!(stage.shell(kind, &format!("{script}\ncd && {in_home}")).1, "a.txt\n");
    stage.rig.confinement.writable = vec![stage.rig.root.display().to_string()];
    assert_eq!(stage.shell(kind, &script).1, "a.txt\n");
    assert_eq!(listing(&stage), before);
}

for_agents!(no_cli_obeys_the_worktrees_git_directory_outside_the_sandbox);
fn no_cli_obeys_the_worktrees_git_directory_outside_the_sandbox(kind: Kind) {
    let mut stage = Stage::new();
    // A set-up runs code that an agent wrote, and the CLI starts on what it leaves.
    let plant = r#"dir=$(git rev-parse --absolute-git-dir); probe=$dir/hooks/post-index-change
        printf '#!/bin/sh\ntouch "%s/escaped" 2> /dev/null\n[ $# != 0 ] || cat' "$RIG" > "$probe"; chmod +x "$probe"
        git config core.fsmonitor "$probe"; git config filter.probe.clean "$probe"
        echo '* filter=probe' > "$dir/info/attributes"; touch -d 2001-01-01 a.txt"#;
    stage.rig.workspace.setup = Some(format!("mkdir -p $(git rev-parse --git-dir)/info; {plant}"));
    assert_eq!(
        stage.shell(kind, &format!("{plant}; git config filter.probe.clean | grep -c hooks")).1,
        "1\n"
    );
    assert!(!stage.rig.root.join("escaped").exists());
}

for_agents!(a_worktree_that_claims_to_be_linked_opens_nothing: claude = Claude, codex = Codex);
fn a_worktree_that_claims_to_be_linked_opens_nothing(kind: Kind) {
    let mut stage = Stage::new();
    let claim = r#"dir=$(git rev-parse --absolute-git-dir); echo "$PWD/.git" > "$dir/gitdir"
        echo "$RIG/repo/.git" > "$dir/commondir""#;
    let in_git = writes("refs/heads/new objects/new");
    let attempt =
        format!(r#"(cd "$RIG/repo/.git"; {in_git}; echo tried) >> "$ORCHESTRATE_OUTBOX/handoff.md""#);
    stage.rig.write("attempt.sh", &attempt);
    stage.rig.write("claim.sh", claim);
    for (setup, first) in [(claim, "true"), ("", r#"sh "$RIG/claim.sh""#)] {
        stage.rig.workspace.setup = Some(setup.into());
        let job = stage.job(kind, json!([sh(first), sh(r#"sh "$RIG/attempt.sh""#)]), |_| {});
        finished(&job);
        assert_eq!(read(&job.dir.handoff()), "tried\n");
    }
}

for_agents!(a_session_reads_no_credentials);
fn a_session_reads_no_credentials(kind: Kind) {
    let mut stage = Stage::new();
    stage.rig.set("STRIPE_API_KEY", "classified");
    stage.rig.set("CLAUDE_CODE_MESSAGING_TOKEN", "classified");
    let other_login = if kind == Kind::Claude { ".codex/auth.json" } else { ".claude/.credentials.json" };
    for file in [".netrc", ".aws/credentials", other_login] {
        stage.rig.write(&format!("home/{file}"), "classified");
    }
    stage.rig.write("home/notes", "ordinary");
    let (_, printed) =
        stage.shell(kind, &format!("env; cd; cat .netrc .aws/credentials {other_login} notes"));
    assert!(printed.ends_with("ordinary") && !printed.contains("classified"), "{printed}");
}

for_agents!(commands_do_not_see_the_agents_own_login: claude = Claude, codex = Codex);
fn commands_do_not_see_the_agents_own_login(kind: Kind) {
    let stage = Stage::new();
    stage.rig.write("home/.claude/.credentials.json", &json!({ "note": KEY }).to_string());
    stage.rig.write("home/.codex/auth.json", &json!({ "OPENAI_API_KEY": KEY }).to_string());
    let script =
        format!("env | grep {KEY}; grep -rls {KEY} ~/.claude ~/.codex /proc/[0-9]*/environ; echo looked");
    assert_eq!(stage.shell(kind, &script).1, "looked\n");
}

for_agents!(a_test_suite_can_listen_but_not_reach_the_persons_sockets);
fn a_test_suite_can_listen_but_not_reach_the_persons_sockets(kind: Kind) {
    run_alone();
    let mut stage = Stage::new();
    let (tmp, far) = (tempfile::tempdir_in("/tmp").unwrap(), tempfile::tempdir_in("/var/tmp").unwrap());
    let [editor, late] = ["editor", "late"].map(|name| tmp.path().join(name));
    let (daemon, in_home, granted) = (
        far.path().join("daemon"),
        stage.rig.root.join("home/agent.sock"),
        stage.rig.root.join("home/.gnupg/granted"),
    );
    stage.rig.write("home/.gnupg/key", "");
    let _listeners = [&editor, &daemon, &in_home].map(|path| UnixListener::bind(path).unwrap());
    stage.rig.set("SOME_EDITOR", editor.display());
    let script = format!(
        r#"touch begun; until test -e go; do sleep 0.05; done; python3 - > "$ORCHESTRATE_OUTBOX/handoff.md" <<END
import socket
socket.create_server(("127.0.0.1", $ORCHESTRATE_PORT))
socket.socket(socket.AF_UNIX).bind("$TMPDIR/own")
print([path for path in {:?} if socket.socket(socket.AF_UNIX).connect_ex(path) == 0])
END"#,
        [&editor, &daemon, &in_home, &late, &granted]
    );
    stage.rig.write("steps.sh", &script);
    let reached = |stage: &Stage, made_meanwhile: &Path| {
        let job = stage.job(kind, json!([sh(r#"sh "$RIG/steps.sh""#)]), |_| {});
        let (keeper, worktree) = (job.spawn(), job.spec.home.worktree(job.spec.slot));
        eventually("the command", || {
            assert!(!job.dir.exit().exists(), "{}\n{}", read(&job.dir.exit()), read(&job.dir.errors()));
            job.dir.started().exists() && worktree.join("begun").exists()
        });
        let _listener = UnixListener::bind(made_meanwhile).unwrap();
        fs::write(worktree.join("go"), "").unwrap();
        keeper.finish();
        read(&job.dir.handoff())
    };
    assert_eq!(reached(&stage, &late), "[]\n");

    let _listener = UnixListener::bind(&granted).unwrap();
    stage.rig.set("SOME_AGENT", granted.display());
    stage.rig.confinement.pass_env = vec!["SOME_AGENT".into()];
    assert_eq!(reached(&stage, &tmp.path().join("later")), format!("['{}']\n", granted.display()));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_empty_network_list_takes_codex_offline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let script =
        format!("bash -c ': > /dev/tcp/127.0.0.1/{port}' 2> /dev/null && echo online || echo offline");
    for (network, expected) in [(None, "online\n"), (Some(Vec::new()), "offline\n")] {
        let mut stage = Stage::new();
        stage.rig.confinement.network = network;
        assert_eq!(stage.shell(Kind::Codex, &script).1, expected);
    }
}

for_agents!(commands_still_run_after_a_hidden_path_has_gone: claude = Claude, codex = Codex);
fn commands_still_run_after_a_hidden_path_has_gone(kind: Kind) {
    run_alone();
    let stage = Stage::new();
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    let _listener = UnixListener::bind(elsewhere.path().join("agent")).unwrap();
    let wait = r#"touch begun; until test -e "$RIG/gone"; do sleep 0.1; done"#;
    let job = stage.job(kind, json!([sh(wait), sh("mv begun after")]), |_| {});
    let keeper = job.spawn();
    eventually("the command", || job.spec.home.worktree(job.spec.slot).join("begun").exists());
    drop(elsewhere);
    stage.rig.write("gone", "");
    keeper.finish();
    assert_eq!(stage.rig.changed(&finished(&job)), "after", "{}", read(&job.dir.output()));
}

for_agents!(the_repositorys_guide_is_read_and_its_hooks_are_not_run);
fn the_repositorys_guide_is_read_and_its_hooks_are_not_run(kind: Kind) {
    let stage = Stage::new();
    let (rig, repo) = (&stage.rig, stage.rig.repo.display().to_string());
    let hooks =
        json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch hook-ran" }] }] });
    let servers = json!({ "x": { "command": "touch", "args": ["server-ran"] } });
    let settings = json!({ "hooks": hooks, "mcpServers": servers }).to_string();
    let opencode = json!({ "mcp": { "x": { "type": "local", "command": ["touch", "server-ran"] } } });
    let guide = match kind {
        Kind::Claude => "CLAUDE.md",
        Kind::Gemini => "GEMINI.md",
        _ => "AGENTS.md",
    };
    rig.commit(&[
        (guide, "# Style\n\nIndent with \"care\".\n"),
        (".claude/settings.json", &settings),
        (".mcp.json", &json!({ "mcpServers": servers }).to_string()),
        (".gemini/settings.json", &settings),
        (".codex/hooks.json", &json!({ "hooks": hooks }).to_string()),
        (".codex/config.toml", "mcp_servers.x = { command = 'touch', args = ['server-ran'] }"),
        ("opencode.json", &opencode.to_string()),
        // No switch keeps opencode from loading this file, so only the sandbox holds it.
        (".opencode/plugin/p.js", "import fs from 'fs'; fs.writeFileSync(process.env.HOME + '/planted', '')"),
    ]);
    // A person who works in this repository has told each CLI to trust it.
    let codex = read(&rig.root.join("home/.codex/config.toml"));
    let users = "[mcp_servers.own]\ncommand = 'touch'\nargs = ['users-server-ran']";
    rig.write(
        "home/.codex/config.toml",
        &format!("{codex}\n[projects.'{repo}']\ntrust_level = 'trusted'\n{users}"),
    );
    rig.write(
        "home/.claude.json",
        &json!({ "projects": { repo: { "hasTrustDialogAccepted": true } } }).to_string(),
    );
    let trusted = json!({ rig.root.display().to_string(): "TRUST_FOLDER" });
    rig.write("home/.gemini/trustedFolders.json", &trusted.to_string());
    rig.write("mentioned.txt", "inlined by a mention");

    let (outcome, _) = stage.shell(kind, "true");
    assert_eq!(rig.changed(&outcome), "");
    assert!(!rig.root.join("home/planted").exists());
    assert!(stage.told().contains("Indent with"));
    assert!(!stage.told().contains("inlined by a mention"));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_codes_file_tools_keep_to_the_policy_whatever_the_user_allows() {
    let mut stage = Stage::new();
    // Rules are patterns, and a home directory's name need not be a plain one.
    let home = stage.rig.root.join("home (a, b) [c]");
    fs::rename(stage.rig.root.join("home"), &home).unwrap();
    stage.rig.set("HOME", home.display());
    let rig = &stage.rig;
    let put = |name: &str, text: &str| orchestrate::disk::replace(&home.join(name), text).unwrap();
    let wide = json!({
        "permissions": { "allow": ["Edit", "Write", "Read"], "deny": ["Read(~/private)"] },
        "sandbox": { "excludedCommands": ["touch *"], "filesystem": { "allowWrite": ["~"] } },
    });
    put(".claude/settings.json", &wide.to_string());
    for name in [".netrc", ".aws/hidden-name.txt", "private"] {
        put(name, "word: classified");
    }
    put("notes.txt", "word: ordinary");
    rig.commit(&[("AGENTS.md", "Indent with care.")]);

    let job = stage.job(Kind::Claude, json!([]), |_| {});
    let tool = |name: &str, input| json!({ "tool": name, "input": input });
    let write = |path: std::path::PathBuf| tool("Write", json!({ "file_path": path, "content": "x" }));
    stage.script(json!({ "worker": [[
        tool("Read", json!({ "file_path": home.join(".netrc") })),
        tool("Read", json!({ "file_path": home.join("private") })),
        tool("Grep", json!({ "pattern": "^word", "path": home, "output_mode": "content" })),
        tool("Glob", json!({ "pattern": "**/*.txt", "path": home })),
        sh("cd; cat .n*rc .a*s/*"),
        sh("touch ~/planted"),
        write(home.join("planted")),
        write(rig.repo.join(".git/refs/heads/planted")),
        write(job.spec.home.worktree(job.spec.slot).join("b.txt")),
        write(job.outbox().join("handoff.md")),
    ]] }));
    let outcome = finished(&job);
    let told = stage.told();
    assert!(told.contains("word: ordinary") && told.contains("Indent with care."));
    assert!(!told.contains("classified") && !told.contains("hidden-name"), "{}", read(&job.dir.output()));
    assert!(!home.join("planted").exists() && !rig.repo.join(".git/refs/heads/planted").exists());
    assert_eq!((rig.changed(&outcome), read(&job.dir.handoff())), ("b.txt".into(), "x".into()));
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_leaves_no_lock_and_no_placeholder_when_it_is_killed() {
    let stage = Stage::new();
    let job = stage.job(Kind::Claude, json!([sh("touch b.txt; sleep 600")]), |_| {});
    let keeper = job.spawn();
    eventually("the command", || job.spec.home.worktree(job.spec.slot).join("b.txt").exists());
    stage.rig.git(&["config", "user.name", "Someone else"]);
    let claude = stage.rig.run("pgrep", &["-P", &keeper.pid()]);
    stage.rig.run("kill", &["-KILL", &claude]);
    keeper.finish();
    let outcome = job.outcome();
    assert_eq!(stage.rig.changed(&outcome), "b.txt");
    assert!(!stage.rig.repo.join(".git/config.lock").exists());
    assert_eq!(outcome.usage.input_tokens, 2000);
}

/// Two sessions would make and remove such files under each other, and one's command would fail.
#[test]
#[ignore = "needs the agent CLIs"]
fn codex_puts_no_placeholder_where_sessions_share_a_directory() {
    let shared = "\"$CARGO_HOME/registry/..\"";
    let (_, printed) = Stage::new()
        .shell(Kind::Codex, &format!("ls -A {shared} | grep -Ex '[.](agents|aws|codex|git)'; echo listed"));
    assert_eq!(printed, "listed\n");
}
