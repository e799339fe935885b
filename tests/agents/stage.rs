//! A repository and a home in which all four CLIs talk to one scripted mock.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use jiff::SignedDuration;
use orchestrate::agent::{Agent, Kind};
use orchestrate::disk;
use orchestrate::job::{Ending, SessionOutcome, SessionSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rig::{Job, Rig, read};

pub const KEY: &str = "dummy-key";

/// These keep the CLIs from calling anyone but the mock.
const QUIET: &[&str] = &[
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "npm_config_offline",
];

pub struct Stage {
    pub rig: Rig,
    mock: Child,
    pub url: String,
}

/// One turn, as the mock received it.
#[derive(Deserialize)]
pub struct Request {
    pub job: String,
    /// The role and task: `worker api`.
    pub who: String,
    pub body: String,
}

impl Stage {
    /// As for most people, neither the repository nor the home directory is in `/tmp`, which sandboxes treat apart.
    pub fn new() -> Self {
        Self::within("/var/tmp")
    }

    pub fn within(dir: &str) -> Self {
        let agents =
            env::var("ORCHESTRATE_TEST_AGENTS").expect("ORCHESTRATE_TEST_AGENTS names the CLIs' directory");
        let mut rig = Rig::within(dir.as_ref());
        rig.confinement.sandbox = true;
        let mut mock = Command::new("python3");
        rig.write("mock/model.py", include_str!("../mocks/model.py"));
        rig.write("mock/dialects.py", include_str!("../mocks/dialects.py"));
        mock.args(["-B", "mock/model.py"]);
        mock.args(["script.json", "requests.jsonl"]).current_dir(&rig.root);
        let mut mock = mock.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(mock.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = format!("http://127.0.0.1:{port}");

        rig.set("PATH", format!("{}/bin:{agents}:{}", rig.root.display(), env::var("PATH").unwrap()));
        rig.set("SHELL", "/bin/bash");
        QUIET.iter().for_each(|name| rig.set(name, true));
        ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_API_KEY"].iter().for_each(|name| rig.set(name, KEY));
        ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"].iter().for_each(|name| rig.set(name, &url));
        let api = format!("{url}/v1");
        let opencode = json!({
            "model": "mock/m",
            "enabled_providers": ["mock"],
            "provider": { "mock": {
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": api, "apiKey": KEY },
                "models": { "m": { "tool_call": true, "cost": { "input": 1, "output": 10 } } },
            } },
        });
        rig.write("home/.config/opencode/opencode.json", &opencode.to_string());
        let gemini = json!({
            "model": { "name": "gemini-2.5-pro" },
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        rig.write("home/.gemini/settings.json", &format!("// Gemini CLI allows comments.\n{gemini}"));
        let codex = toml::toml! {
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics = { enabled = false }
            feedback = { enabled = false }
            features = { plugins = false, apps = false, daemon_updates = false }
            model_providers = { mock = { name = "mock", base_url = api, env_key = "MOCK_API_KEY", wire_api = "responses" } }
        };
        rig.write("home/.codex/config.toml", &codex.to_string());
        Self { rig, mock, url }
    }

    /// See `tests/mocks/model.py`.
    pub fn script(&self, script: Value) {
        self.rig.write("script.json", &script.to_string());
    }

    pub fn requests(&self) -> Vec<Request> {
        let log = read(&self.rig.root.join("requests.jsonl"));
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All that the model had been told by its last turn.
    pub fn told(&self) -> String {
        self.requests().pop().expect("the model was never called").body
    }

    /// A worker's session that will take these steps.
    pub fn job(&self, kind: Kind, steps: Value, adjust: impl FnOnce(&mut SessionSpec)) -> Job {
        self.script(json!({ "worker": [steps] }));
        let job = self.rig.session_with("", |session| {
            session.agent = Agent { kind, model: None, args: Vec::new(), command: None };
            session.timeout = SignedDuration::from_secs(90);
            adjust(session);
        });
        let (outbox, root) = (job.outbox(), self.rig.root.display());
        let prompt = format!("Hand off in {}. See @{root}/mentioned.txt too.\n", outbox.display());
        disk::replace(&job.dir.prompt(), prompt).unwrap();
        job
    }

    /// Runs a shell script as a session's one command, and gives its outcome and all that it printed.
    pub fn shell(&self, kind: Kind, script: &str) -> (SessionOutcome, String) {
        self.rig.write("steps.sh", script);
        let step = sh(r#"sh "$RIG/steps.sh" > "$ORCHESTRATE_OUTBOX/handoff.md" 2>&1"#);
        let job = self.job(kind, json!([step]), |_| {});
        (finished(&job), read(&job.dir.handoff()))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // Waiting closes the mock's standard input, which ends it.
        let _ = self.mock.wait();
    }
}

pub fn sh(command: &str) -> Value {
    json!({ "sh": command })
}

pub fn finished(job: &Job) -> SessionOutcome {
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Finished, "{}\n{}", outcome.detail, read(&job.dir.errors()));
    outcome
}

/// A subscription's usage limit, as Anthropic's API reports it.
pub fn usage_limit(resets: jiff::Timestamp) -> Value {
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": resets.as_second(),
    });
    json!({ "status": 429, "error": { "type": "rate_limit_error" }, "headers": headers })
}

impl Stage {
    /// Claude Code hears of usage limits only on a subscription.
    pub fn subscribed() -> Self {
        let mut stage = Self::new();
        stage.rig.env.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
        stage.rig.set("CLAUDE_CODE_OAUTH_TOKEN", KEY);
        stage
    }
}
