//! `/orchestrate` in the real Claude Code and `$orchestrate` in the real Codex. The mock plays a model that does
//! as the skill says, so these prove the hosts' side and ours, and not that a model obeys.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::stage::{Stage, sh};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
const BINARY: &str = env!("CARGO_BIN_EXE_orchestrate");
const SKILL: &str = include_str!("../../skills/orchestrate/SKILL.md");

const GOAL: &str = "Add a file: \"$(touch ran)\", `touch ran`; it's $0 & $HOME > * \\ é\nEOF\n!`touch ran`";

/// The mock knows a session by the last outbox that it has heard of, and a host has none of its own.
const I_AM_THE_HOST: &str = "/desks/zz/outbox is host @@";

const START: &str = "orchestrate run --goal-file .orchestrate/goal.md --detach";
const WAIT: &str = "orchestrate wait --plan --slug NAME";
const APPROVE: &str = "orchestrate approve --detach --slug NAME";
const CONFIRM: &str = "orchestrate status --json --slug NAME";

/// The CLI in which the person types the command.
struct Host(Stage);

impl Host {
    /// The program is where `cargo install` would put it, which is not on PATH.
    fn new() -> Host {
        let stage = Stage::new();
        fs::create_dir_all(stage.rig.root.join("home/.cargo/bin")).unwrap();
        symlink(BINARY, stage.rig.root.join("home/.cargo/bin/orchestrate")).unwrap();
        Host(stage)
    }

    fn with_skill(agent: &str) -> Host {
        let host = Host::new();
        host.0.rig.program("orchestrate", r#"exec "$HOME/.cargo/bin/orchestrate" "$@""#);
        // Codex runs commands in a login shell, and Debian's resets PATH.
        host.0.rig.write("home/.profile", &format!("PATH='{}'", host.0.rig.run("printenv", &["PATH"])));
        host.0.rig.run(BINARY, &["install-skill", "--agent", agent]);
        host.0.rig.write("home/.config/orchestrate/config.toml", &format!("agent = '{agent}'"));
        host
    }

    /// The host takes these steps, over all of its turns. The run's planner has a second plan, for after a comment.
    fn script(&self, steps: &[Value]) {
        let write = |file: &str, text: &str| sh(&format!("printf '{text}' > \"$ORCHESTRATE_OUTBOX/{file}\""));
        let plan = |goal: &str| {
            let task = json!({ "name": "file", "type": "worker", "scopedGoal": goal });
            write("plan.json", &json!({ "tasks": [task], "checks": ["test -f a.txt"] }).to_string())
        };
        let success = write("handoff.md", r"## Status\nsuccess\n");
        self.0.script(json!({
            "host": [steps],
            "planner": [[plan("The first idea")], [plan("The second idea")], [success]],
            "worker": [[sh("env > env.txt"), success]],
            "verifier": [[write("handoff.md", r"## Verification\nunit-test-verified\n")]],
        }));
    }

    /// Each gives all that the host's model has been told by the end of the turn.
    fn claude(&self, prompt: &str, flags: &[&str]) -> String {
        let words = ["-p", prompt, "--permission-mode", "dontAsk", "--append-system-prompt", I_AM_THE_HOST];
        self.0.rig.run("claude", &[&words, flags].concat());
        self.told()
    }

    fn codex(&self, sandbox: &str, words: &[&str]) -> String {
        let instructions = format!("developer_instructions='{I_AM_THE_HOST}'");
        let flags = ["exec", "-s", sandbox, "-c", "approval_policy=never", "-c", &instructions];
        self.0.rig.run("codex", &[&flags, words].concat());
        self.told()
    }

    fn told(&self) -> String {
        self.0.requests().into_iter().rfind(|request| request.who == "host").unwrap().body
    }

    fn save_with_claude(&self) -> Value {
        let path = self.0.rig.repo.join(".orchestrate/goal.md");
        json!({ "tool": "Write", "input": { "file_path": path, "content": GOAL } })
    }

    fn assert_result(&self) -> String {
        let rig = &self.0.rig;
        rig.run(BINARY, &["wait"]);
        let state: Value = serde_json::from_str(&rig.run(BINARY, &["status", "--json"])).unwrap();
        assert_eq!(state["goal"], GOAL);
        assert_eq!(rig.git(&["status", "--porcelain"]), "", "the goal was run, or left behind");
        rig.git(&["show", &format!("orch/{}/result:env.txt", slug())])
    }
}

impl Drop for Host {
    /// A detached engine would outlive a test that failed.
    fn drop(&mut self) {
        self.0.rig.run("sh", &["-c", r#""$0" stop --now; "$0" wait; true"#, BINARY]);
    }
}

fn slug() -> String {
    orchestrate::plan::slug_of(GOAL)
}

fn step(command: &str) -> Value {
    assert!(SKILL.contains(command), "the skill does not say `{command}`");
    sh(&command.replace("NAME", &slug()).replace("their words", r"It'\''s too $(touch ran) plain"))
}

/// Three turns: the first plan, a comment and the second plan, and the approval.
fn whole_flow(save: Value) -> Vec<Value> {
    let (tell, end) = (step("orchestrate tell --slug NAME -- 'their words'"), json!({ "say": "Your turn." }));
    vec![save, step(START), step(WAIT), end.clone(), tell, step(WAIT), end, step(APPROVE), step(CONFIRM)]
}

fn save_with_codex() -> Value {
    let lines = GOAL.lines().map(|line| format!("+{line}\n")).collect::<String>();
    sh(&format!(
        "apply_patch <<'PATCH'\n*** Begin Patch\n*** Add File: .orchestrate/goal.md\n{lines}*** End Patch\nPATCH"
    ))
}

#[track_caller]
fn assert_has(told: &str, text: &str) {
    let escaped = Value::from(text).to_string();
    assert!(told.contains(&escaped[1..escaped.len() - 1]), "no `{text}` in {told}");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_plugin_takes_a_goal_through_a_comment_and_an_approval_to_a_result_branch() {
    let host = Host::new();
    let (rig, clone) = (&host.0.rig, host.0.rig.root.join("clone"));
    for file in rig.git(&["-C", SOURCE, "-c", "safe.directory=*", "ls-files"]).lines() {
        fs::create_dir_all(clone.join(file).parent().unwrap()).unwrap();
        fs::copy(Path::new(SOURCE).join(file), clone.join(file)).unwrap();
    }
    let clone = clone.to_str().unwrap();
    for manifest in ["marketplace", "plugin"] {
        rig.run(
            "claude",
            &["plugin", "validate", "--strict", &format!("{clone}/.claude-plugin/{manifest}.json")],
        );
    }
    rig.run("claude", &["plugin", "marketplace", "add", clone]);
    rig.run("claude", &["plugin", "install", "orchestrate@orchestrate"]);
    host.script(&whole_flow(host.save_with_claude()));

    // Nothing is allowed in the first turn but what the skill itself allows.
    let session = "5f0c7b1e-3a52-4d0b-9c41-7e2a6d8f1b90";
    let told = host.claude(&format!("/orchestrate {GOAL}"), &["--session-id", session]);
    [GOAL, START, "The first idea"].iter().for_each(|text| assert_has(&told, text));
    let allowed = ["--resume", session, "--allowedTools", "Bash(orchestrate *)"];
    assert_has(&host.claude("It's too plain", &allowed), "The second idea");
    assert_has(&host.claude("Yes", &allowed), r#""status": "running""#);

    assert!(!host.assert_result().contains(session), "the host's variables reached a worker");
    let planner = host.0.requests().into_iter().filter(|request| request.who == "planner");
    assert_has(&planner.map(|request| request.body).collect::<String>(), "It's too $(touch ran) plain");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_can_neither_see_the_skill_nor_approve_by_itself() {
    let host = Host::with_skill("claude");
    let end = json!({ "say": "Hello." });
    host.script(&[end, host.save_with_claude(), step(START), step(WAIT), step(APPROVE)]);

    assert!(!host.claude("Hello", &[]).contains("tree of coding-agent sessions"));
    assert_has(&host.claude(&format!("/orchestrate {GOAL}"), &[]), "The first idea");

    let state: Value = serde_json::from_str(&host.0.rig.run(BINARY, &["status", "--json"])).unwrap();
    assert_eq!(state["awaitsApproval"], true);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_codex_skill_is_explicit_only_and_takes_a_goal_to_a_result_branch() {
    let host = Host::with_skill("codex");
    host.script(&[vec![json!({ "say": "Hello." })], whole_flow(save_with_codex())].concat());
    let codex = |words: &[&str]| host.codex("danger-full-access", words);

    assert!(!codex(&["Hello"]).contains("tree of coding-agent sessions"));
    let told = codex(&[&format!("$orchestrate {GOAL}")]);
    [GOAL, START, "The first idea"].iter().for_each(|text| assert_has(&told, text));
    assert_has(&codex(&["resume", "--last", "It's too plain"]), "The second idea");
    assert_has(&codex(&["resume", "--last", "Yes"]), "formatVersion");

    host.assert_result();
}

/// What the skill tells the person to type. With no terminal to ask on, the approval is given another way.
fn in_a_terminal(host: &Host, command: &str, approval: &str) {
    assert!(SKILL.contains(&format!("`{command}`")));
    host.0.rig.run("sh", &["-c", &format!("{} {approval}", command.replace("NAME", &slug()))]);
    host.assert_result();
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codexs_sandbox_lets_nothing_start_and_the_command_for_a_terminal_works() {
    let host = Host::with_skill("codex");
    host.script(&[save_with_codex(), step(START)]);

    assert_has(&host.codex("workspace-write", &[&format!("$orchestrate {GOAL}")]), "exited with code 2");

    in_a_terminal(&host, "orchestrate run --goal-file .orchestrate/goal.md", "--yes");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_engine_that_dies_with_claude_codes_sandbox_is_noticed_and_resumed_from_a_terminal() {
    let host = Host::with_skill("claude");
    // Only with ours off, and the home directory open, does a run start in there at all.
    host.0.rig.write("home/.config/orchestrate/config.toml", "sandbox = false");
    let sandbox =
        json!({ "enabled": true, "failIfUnavailable": true, "filesystem": { "allowWrite": ["~"] } });
    host.script(&[host.save_with_claude(), step(START), step(WAIT)]);

    let settings = json!({ "sandbox": sandbox }).to_string();
    let told = host.claude(&format!("/orchestrate {GOAL}"), &["--settings", &settings]);

    assert_has(&told, "its engine is gone");
    in_a_terminal(&host, "orchestrate resume --slug NAME", "; orchestrate approve");
}
