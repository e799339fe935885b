//! Whole runs, from a goal to a result branch.

use std::collections::BTreeSet;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use orchestrate::agent::Kind;
use serde_json::{Value, json};

use crate::rig::binary;
use crate::stage::{Stage, sh, usage_limit};

const SUCCESS: &str = "## Status\nsuccess";
const PASS: &str = "## Verification\nunit-test-verified";

fn outbox(file: &str, text: &str) -> Value {
    sh(&format!("printf '%s\\n' '{text}' > \"$ORCHESTRATE_OUTBOX/{file}\""))
}

fn hand_off(text: &str) -> Value {
    outbox("handoff.md", text)
}

/// A run in which each named worker adds a file of its name, and all goes well.
fn script(workers: &[&str]) -> Value {
    let task =
        |name| json!({ "name": name, "type": "worker", "scopedGoal": "Add it.", "pathsAllowed": [name] });
    let plan = json!({ "tasks": workers.iter().map(task).collect::<Vec<_>>() });
    json!({
        "planner": [[outbox("plan.json", &plan.to_string())], [hand_off(SUCCESS)]],
        "worker": [[sh("echo good > $ORCHESTRATE_TASK"), hand_off(SUCCESS)]],
        "verifier": [[hand_off(PASS)]],
    })
}

for_agents!(a_worker_can_try_the_gates_from_its_own_sandbox);
fn a_worker_can_try_the_gates_from_its_own_sandbox(kind: Kind) {
    let stage = Stage::new();
    let config = r#"checks = ['redis-cli -p "$PORT" ping']
        env = { PORT = "$ORCHESTRATE_PORT" }
        [services.redis]
        run = 'redis-server --port "$PORT" --bind 127.0.0.1 --save ""'
        ready = 'redis-cli -p "$PORT" ping'"#;
    stage.rig.commit(&[("orchestrate.toml", config)]);
    let task = json!({ "name": "b", "type": "worker", "scopedGoal": "Add it.", "pathsAllowed": ["b"] });
    stage
        .rig
        .write("plan.json", &json!({ "goal": "Add it.", "rootSlug": "files", "tasks": [task] }).to_string());
    let check = sh("touch b stray; orchestrate check > b 2>&1; rm stray");
    stage.script(json!({ "worker": [[check, hand_off(SUCCESS)]] }));
    let flags = ["--plan", "../plan.json", "--no-replan", "--verifiers", "planned", "--yes"];
    stage.orchestrate(0, &[&["run", "--agent", &kind.to_string()], &flags[..]].concat());
    let said = stage.rig.git(&["show", "orch/files/result:b"]);
    let refusal =
        "refused.\n- inspection: these paths are outside the task's lane, so undo their changes: stray";
    assert!(said.contains("Running `redis-cli") && said.ends_with(refusal), "{said}");
}

impl Stage {
    /// Runs a verb, checks its exit code, and gives all that it printed.
    fn orchestrate(&self, code: i32, args: &[&str]) -> String {
        let mut command = Command::new(binary());
        command.args(args).current_dir(&self.rig.repo).env_clear().envs(self.rig.env.clone());
        let output = command.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{printed}");
        printed
    }

    fn run(&self, code: i32, flags: &[&str]) -> String {
        let words = ["run", "Add the files", "--yes", "--slug", "files", "--check", "test -f a.txt"];
        self.orchestrate(code, &[&words, flags].concat())
    }

    fn result(&self, file: &str) -> String {
        self.rig.git(&["show", &format!("orch/files/result:{file}")])
    }

    fn attempts(&self, task: &str) -> Value {
        let state: Value = serde_json::from_str(&self.orchestrate(0, &["status", "--json"])).unwrap();
        state["tasks"].as_array().unwrap().iter().find(|it| it["path"] == task).unwrap()["attempts"].clone()
    }

    /// The last request of each of the sessions of `who`, in order.
    fn sessions(&self, who: &str) -> Vec<String> {
        let mut requests = self.requests();
        requests.retain(|request| request.who == who);
        requests.chunk_by(|a, b| a.job == b.job).map(|turns| turns[turns.len() - 1].body.clone()).collect()
    }
}

for_agents!(a_goal_becomes_a_result_branch);
fn a_goal_becomes_a_result_branch(kind: Kind) {
    let stage = Stage::new();
    // Neither worker writes its file until it has seen the other at work.
    let meet = |other: &str| {
        let board = "$CARGO_HOME/registry";
        format!(
            "touch {board}/$ORCHESTRATE_TASK; for _ in $(seq 250); do test -e {board}/{other} || sleep 0.1; done; test -e {board}/{other}"
        )
    };
    let mut script = script(&["one", "two"]);
    script["worker one"] = json!([
        [sh(&format!("{} && echo bad > one; echo remember-$((6 * 7))", meet("two"))), hand_off(SUCCESS)],
        [sh("sed s/bad/good/ one > fixed && mv fixed one"), hand_off(SUCCESS)],
    ]);
    let commit = format!("{} && echo good > two && git add -A && git commit -qm Two", meet("one"));
    script["worker two"] = json!([[sh(&commit), hand_off(SUCCESS)]]);
    let refusal = "## Verification\nverifier-failed\n## Findings\n- The file has the wrong word.";
    script["verifier one"] = json!([[hand_off(refusal)], [hand_off(PASS)]]);
    stage.script(script);

    let printed = stage.run(0, &["--agent", &kind.to_string()]);
    assert_eq!(stage.rig.git(&["diff", "--name-only", "main", "orch/files/result"]), "one\ntwo");
    let outputs = stage.rig.run("sh", &["-c", "tail -n 6 .git/orchestrate/*/sessions/*one*/*.log"]);
    assert_eq!([stage.result("one"), stage.result("two")], ["good", "good"], "{printed}\n{outputs}");
    assert_eq!(stage.rig.git(&["status", "--porcelain"]), "");
    let [_, sent_back] = &stage.sessions("worker one")[..] else { panic!("it was not sent back once") };
    assert!(sent_back.contains("remember-42") && sent_back.contains("the wrong word"));
    assert_eq!(["verifier one", "verifier two", "verifier"].map(|who| stage.sessions(who).len()), [2, 1, 1]);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_judges_claude_codes_work() {
    let stage = Stage::new();
    stage.rig.commit(&[("orchestrate.toml", "[verifier]\nagent = \"codex\"\nmodel = \"gpt-5.5\"\n")]);
    stage.script(script(&["one"]));
    let printed = stage.run(0, &[]);
    assert!(
        printed.contains("Claude Code bills the API key") && printed.contains("Codex bills"),
        "{printed}"
    );
    assert_eq!(stage.result("one"), "good");
    for (who, model) in
        [("planner", "claude-opus"), ("worker one", "claude-sonnet"), ("verifier one", "gpt-5.5")]
    {
        let request: Value = serde_json::from_str(&stage.sessions(who)[0]).unwrap();
        assert!(request["model"].as_str().unwrap().starts_with(model), "{who}: {}", request["model"]);
    }
}

/// A run whose one worker writes half of its file, and then meets each of `faults` in a session of its own.
fn interrupted_by(stage: &Stage, faults: &[Value]) {
    let mut sessions: Vec<_> = faults.iter().map(|fault| vec![fault.clone()]).collect();
    sessions[0].insert(0, sh("echo first > one; echo remember-$((6 * 7))"));
    sessions.push(vec![sh("echo second >> one"), hand_off(SUCCESS)]);
    let mut script = script(&["one"]);
    script["worker"] = json!(sessions);
    stage.script(script);
}

fn assert_nothing_was_lost(stage: &Stage) {
    assert_eq!(stage.result("one"), "first\nsecond");
    assert!(stage.sessions("worker one")[1].contains("remember-42"));
    assert!(stage.attempts("one").as_u64().unwrap() <= 1, "the provider's fault cost an attempt");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_waits_out_a_usage_limit() {
    let stage = Stage::subscribed();
    let resets = Timestamp::now() + SignedDuration::from_secs(20);
    interrupted_by(&stage, &[usage_limit(resets)]);
    let printed = stage.run(0, &[]);
    assert!(printed.contains("your Claude subscription"), "{printed}");
    assert!(Timestamp::now().as_second() >= resets.as_second(), "{printed}");
    assert_nothing_was_lost(&stage);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_lost_login_stops_the_run_until_it_is_resumed() {
    let stage = Stage::new();
    // A login is tried once more before the run gives up.
    interrupted_by(&stage, &vec![json!({ "status": 401, "error": { "type": "authentication_error" } }); 2]);
    let printed = stage.run(3, &[]);
    assert!(printed.contains("login"), "{printed}");
    stage.orchestrate(0, &["resume"]);
    assert_nothing_was_lost(&stage);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_code_outlasts_dropped_connections() {
    let mut stage = Stage::new();
    // Its usual ten retries take three minutes.
    stage.rig.set("CLAUDE_CODE_MAX_RETRIES", 1);
    interrupted_by(&stage, &[json!({ "drop": true })]);
    stage.run(0, &[]);
    assert_nothing_was_lost(&stage);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn in_rounds_each_role_keeps_one_conversation() {
    let stage = Stage::new();
    stage.script(script(&["one", "two"]));
    stage.run(0, &["--mode", "rounds"]);
    assert_eq!([stage.result("one"), stage.result("two")], ["good", "good"]);
    let conversations = |who: &str| -> Vec<String> {
        let id =
            |body: &String| serde_json::from_str::<Value>(body).unwrap()["metadata"]["user_id"].to_string();
        stage.sessions(who).iter().map(id).collect()
    };
    let [planner, developer, judges] = ["planner", "worker one", "verifier one"].map(conversations);
    assert_eq!(planner[0], planner[1]);
    assert_eq!((&developer, &judges), (&conversations("worker two"), &conversations("verifier two")));
    assert_eq!([planner, developer, judges].concat().iter().collect::<BTreeSet<_>>().len(), 4);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn preflight_names_the_cure_and_calls_no_model() {
    let mut stage = Stage::new();
    stage.rig.env.retain(|(name, _)| !name.ends_with("_API_KEY"));
    stage.rig.write("home/.gemini/settings.json", "{}");
    stage.rig.write("home/.config/opencode/opencode.json", r#"{"enabled_providers": []}"#);
    let cures = ["claude auth login", "set MOCK_API_KEY", "set GEMINI_API_KEY", "opencode auth login"];
    for (kind, cure) in Kind::CLIS.into_iter().zip(cures) {
        let printed = stage.run(2, &["--agent", &kind.to_string()]);
        assert!(printed.contains(cure), "{printed}");
    }
    assert!(stage.requests().is_empty());
}
