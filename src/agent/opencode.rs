//! opencode: `opencode run`, confined by the keeper.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use json_comments::StripComments;
use serde_json::{Value, json};

use super::adapter::{Adapter, Billing, GUIDES, Invocation, Launch, store_of};
use super::choice::Agent;
use super::definition::Definition;
use super::event::{self, Field};
use super::instructions::Origin;
use super::program::{self, Program, lay_over};
use super::report::{ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms, Usage};
use crate::{disk, text};

const PROGRAM: Program = Program { name: "opencode", npm_package: "opencode-ai" };

/// It answers an overflow by compacting and trying again, without end. This many in a row show that it will not help.
const OVERFLOWS: u32 = 3;

/// The providers whose `<NAME>_API_KEY` it gets. Any other such key may be for something else altogether.
const PROVIDERS: &[&str] = &[
    "ANTHROPIC",
    "AZURE",
    "CEREBRAS",
    "DEEPSEEK",
    "FIREWORKS",
    "GEMINI",
    "GOOGLE_GENERATIVE_AI",
    "GROQ",
    "MISTRAL",
    "MOONSHOT",
    "OPENAI",
    "OPENROUTER",
    "TOGETHER",
    "XAI",
];

const LIST_MODELS: &[&str] = &["models", "--pure"];
const DATABASE: &str = "opencode.db";

pub struct Opencode;

impl Adapter for Opencode {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call = PROGRAM.invocation(&["run", "--format", "json", "--auto", "--pure"], launch.agent);
        // A title spares the model call that would make one up.
        call.args(["--title", "orchestrate"]);
        call.args(["--print-logs", "--log-level", "ERROR"]);
        call.option("--dir", Some(launch.worktree.display()));
        call.option("--session", launch.conversation);
        call.args(&launch.agent.args);
        call.set("OPENCODE_DISABLE_PROJECT_CONFIG", true);
        call.set("OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS", program::COMMAND_TIMEOUT.as_millis());
        call.set("OPENCODE_CONFIG_CONTENT", config(launch)?);

        // Its first start writes among the user's settings, which it could not do from inside the sandbox.
        if !program::directory("XDG_CONFIG_HOME", ".config").join("opencode/.gitignore").exists() {
            PROGRAM.ask(LIST_MODELS)?;
        }
        // The user's own database, snapshots and caches all hold things that opencode later runs.
        let store = launch.store(&stores())?;
        call.set("OPENCODE_DB", store.join(DATABASE).display());
        let locks = program::directory("XDG_STATE_HOME", ".local/state").join("opencode/locks");
        call.state = vec![store, locks, data().join("log"), data().join("tool-output")];
        // Refreshing a token spends the old one, so the new one must be saved.
        call.state.extend(has_subscription().then(login));
        launch.export_by("BASH_ENV", &mut call)?;
        if let Some(bash) = disk::find_program("bash").filter(|_| !launch.command_env.is_empty()) {
            call.set("SHELL", bash.display());
        }
        call.confine = launch.policy.is_some();
        Ok(call)
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("OPENCODE_")
            || name.strip_suffix("_API_KEY").is_some_and(|it| PROVIDERS.contains(&it))
    }

    fn logins(&self) -> Vec<PathBuf> {
        vec![login()]
    }

    fn mcp_servers(&self, _: Option<&Path>) -> Vec<String> {
        let dir = program::directory("XDG_CONFIG_HOME", ".config").join("opencode");
        let dirs = [dir].into_iter().chain(program::variable("OPENCODE_CONFIG_DIR").map(PathBuf::from));
        let files = dirs
            .flat_map(|dir| ["config.json", "opencode.json", "opencode.jsonc"].map(|name| dir.join(name)));
        let files = files.chain(program::variable("OPENCODE_CONFIG").map(PathBuf::from));
        let texts =
            files.map(|file| program::settings(&file)).chain(program::variable("OPENCODE_CONFIG_CONTENT"));
        // Its JSON may have comments, and commas at the ends of lists, which YAML allows too.
        let read = |text: String| {
            let plain = io::read_to_string(StripComments::new(text.as_bytes())).ok()?;
            serde_json::from_str::<Value>(&plain)
                .ok()
                .or_else(|| serde_saphyr::from_str(&plain.replace('\t', " ")).ok())
        };
        texts.filter_map(read).flat_map(|config| config["mcp"].keys()).collect()
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader> {
        Box::new(OpencodeReader { terms, ..OpencodeReader::default() })
    }

    fn readable(&self, line: &str) -> Option<String> {
        event::readable(line, |event| {
            let (part, state) = (&event["part"], &event["part"]["state"]);
            match event["type"].text() {
                "text" => Some(part["text"].text().to_owned()),
                "tool_use" => {
                    let output = state["output"].as_str().unwrap_or(state["error"].text());
                    Some(format!(
                        "{}\n{}",
                        event::call(part["tool"].text(), &state["input"]),
                        event::output(output)
                    ))
                }
                "error" => Some(event["error"]["data"]["message"].text().to_owned()),
                _ => None,
            }
        })
    }

    fn installed(&self) -> bool {
        PROGRAM.installed()
    }

    fn preflight(&self, _: bool) -> Result<Billing> {
        let models = PROGRAM.ask(LIST_MODELS)?;
        if !models.success {
            return Err(PROGRAM.broken(&models));
        }
        let names = models.text.lines().filter(|line| !line.contains(' '));
        let mut providers: Vec<_> = names.filter_map(|name| Some(name.split_once('/')?.0)).collect();
        providers.dedup();
        ensure!(!providers.is_empty(), "opencode has no model to use; run `opencode auth login`");
        let text = format!("opencode bills the provider of its model ({})", text::list(&providers, 6));
        // It reports a cost of zero on a subscription, so a budget does no harm there.
        Ok(Billing { metered: true, subscription: has_subscription(), text })
    }

    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>> {
        let mut call = PROGRAM.invocation(&[], agent);
        call.option("--session", conversation);
        if conversation.is_some() {
            let script = format!(r#"OPENCODE_DB="$0$(pwd -P)/{DATABASE}" exec "$@""#);
            call.argv.splice(..0, ["sh".into(), "-c".into(), script, stores().display().to_string()]);
        }
        Some(call.argv)
    }
}

/// The settings that override all others, on top of any that the user gives in the same way.
fn config(launch: &Launch) -> Result<Value> {
    let given = program::variable("OPENCODE_CONFIG_CONTENT").unwrap_or("{}".into());
    let mut config =
        Value::Object(serde_json::from_str(&given).context("OPENCODE_CONFIG_CONTENT is not a JSON object")?);
    config["snapshot"] = false.into();
    config["share"] = "disabled".into();
    let guide = launch.guide(&GUIDES).map(|file| json!(file));
    config["instructions"] = config["instructions"].items().iter().cloned().chain(guide).collect();
    for name in Opencode.mcp_servers(None) {
        let enabled = launch.servers.contains(&name);
        lay_over(&mut config, json!({ "mcp": { name: { "enabled": enabled } } }));
    }
    if !launch.may_browse() {
        lay_over(&mut config, json!({ "permission": { "webfetch": "deny", "websearch": "deny" } }));
    }
    give_definitions(launch, &mut config)?;
    Ok(config)
}

/// The skills and subagents in the repository's `.opencode`, which go when its settings do.
fn give_definitions(launch: &Launch, config: &mut Value) -> Result<()> {
    let (origin, dir) = (Origin::Repository(launch.worktree), launch.worktree.join(".opencode"));
    let skills = ["skill", "skills"].map(|name| dir.join(name)).into_iter().filter(|dir| dir.is_dir());
    let skills =
        Vec::from_iter(config["skills"]["paths"].items().iter().cloned().chain(skills.map(|dir| json!(dir))));
    lay_over(config, json!({ "skills": { "paths": skills } }));
    let files = ["agent", "agents"].map(|name| origin.files(&dir.join(name), "md")).concat();
    for (index, file) in files.iter().enumerate() {
        let Definition { header, body } =
            Definition::parse(&origin.read(file).unwrap_or_default(), &["description", "mode"]);
        let (header, name) = (Value::Object(header), file.file_stem().unwrap_or_default().to_string_lossy());
        if header["mode"] != "primary" && !["build", "plan"].contains(&&*name) {
            // It would expand `{env:NAME}` and `{file:PATH}` anywhere in its settings, but not in what such a file holds.
            let text = |part: &str, text: &str| {
                let copy = launch.scratch.join(format!("agents/{index}.{part}"));
                disk::replace(&copy, text).map(|()| format!("{{file:{}}}", copy.display()))
            };
            let (description, prompt) =
                (text("description", header["description"].text())?, text("prompt", &body)?);
            let agent = json!({ "mode": "subagent", "description": description, "prompt": prompt });
            lay_over(config, json!({ "agent": { name.replace('{', ""): agent } }));
        }
    }
    Ok(())
}

fn login() -> PathBuf {
    data().join("auth.json")
}

fn has_subscription() -> bool {
    let logins = event::parse(&program::settings(&login()));
    logins.as_object().is_some_and(|logins| logins.values().any(|login| login["type"] == "oauth"))
}

/// Where sessions keep their conversations.
fn stores() -> PathBuf {
    data().join("orchestrate")
}

fn data() -> PathBuf {
    program::directory("XDG_DATA_HOME", ".local/share").join("opencode")
}

#[derive(Default)]
struct OpencodeReader {
    terms: Terms,
    /// Once a subagent has run, what such have cost in USD. Its output has only the session's own steps.
    subagents: Option<f64>,
    report: SessionReport,
    /// The last error, unless a tool ran after it.
    error: Value,
    overflows: u32,
    /// When the last event was printed, in milliseconds since the epoch.
    last_event: Option<i64>,
}

impl Reader for OpencodeReader {
    /// No event closes the stream, so no line is final.
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        if let Some(session) = event["sessionID"].as_str() {
            self.report.conversation.get_or_insert_with(|| session.to_owned());
        }
        self.last_event = event["timestamp"].as_i64().or(self.last_event);
        match event["type"].text() {
            "step_finish" => {
                let tokens = &event["part"]["tokens"];
                self.report.usage += Usage {
                    cost_usd: event["part"]["cost"].as_f64().unwrap_or_default(),
                    input_tokens: tokens
                        .total(&["input"])
                        .saturating_add(tokens["cache"].total(&["read", "write"])),
                    output_tokens: tokens.total(&["output", "reasoning"]),
                };
                // It has no cap of its own. A last step is let be, since the work is paid for and done.
                let spent = self.terms.reservation.is_some_and(|most| {
                    self.report.usage.cost_usd + self.subagents.unwrap_or_default() >= most
                });
                if spent && event["part"]["reason"] != "stop" {
                    self.report.provider_error = Some(ProviderError::Reservation);
                    self.report.detail = "it has spent its allowance".into();
                    return Pulse::Abort;
                }
            }
            "tool_use" => {
                (self.error, self.overflows) = (Value::Null, 0);
                if event["part"]["tool"] == "task" {
                    self.subagents = Some(self.recorded().since(self.report.usage).cost_usd);
                }
            }
            "error" => {
                self.error = event["error"].clone();
                self.overflows += u32::from(self.error["name"] == "ContextOverflowError");
            }
            _ => {}
        }
        if self.overflows >= OVERFLOWS { Pulse::Abort } else { Pulse::Alive }
    }

    fn finish(mut self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        // A subagent shows only once it has ended, so a session that was killed may have had one.
        if self.subagents.is_some() || exit.code.is_none() {
            let unseen = self.recorded().since(self.report.usage);
            self.report.usage += unseen;
        }
        let OpencodeReader { report, error, last_event, .. } = *self;
        if report.provider_error.is_some() {
            return report;
        }
        if exit.code == Some(0) {
            return SessionReport { finished: true, ..report };
        }
        // It waits out a `Retry-After` of any length without an event, and logs only that a request failed.
        let waiting = exit.stderr.lines().rfind(|line| line.contains(r#"message="stream error""#));
        let waiting =
            waiting.filter(|line| error.is_null() && exit.code.is_none() && logged_at(line) > last_event);
        let lost = report.conversation.is_none() && exit.stderr.contains("Session not found");
        let from_log =
            waiting.map(|_| ProviderError::Outage).or(lost.then_some(ProviderError::ConversationLost));
        SessionReport {
            provider_error: provider_error(&error, exit.now).or(from_log),
            detail: exit.detail(waiting.unwrap_or(error["data"]["message"].text())),
            ..report
        }
    }
}

impl OpencodeReader {
    /// What its database has for this session and its subagents, or nothing if that cannot be read.
    fn recorded(&self) -> Usage {
        let ask = || {
            let is_plain = |id: &&String| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let id = self.report.conversation.as_ref().filter(is_plain)?;
            // The session can put a link in its place, and this query has no sandbox. So it gets a copy.
            let (store, copy) = (store_of(&stores(), &self.terms.worktree).ok()?, tempfile::tempdir().ok()?);
            let take = |name: &str| {
                let mut file = program::open_untrusted(&store.join(name))?;
                io::copy(&mut file, &mut File::create(copy.path().join(name)).ok()?).ok()
            };
            take(DATABASE)?;
            take(&format!("{DATABASE}-wal"));
            let database = copy.path().join(DATABASE);
            let query = format!(
                "with recursive tree(id) as (select '{id}' union select session.id from session, tree where parent_id = tree.id) \
                 select sum(cost) as costUsd, sum(tokens_input + tokens_cache_read + tokens_cache_write) as inputTokens, \
                 sum(tokens_output + tokens_reasoning) as outputTokens from session where id in tree"
            );
            let answer = PROGRAM
                .ask_with(&["db", "--pure", "--format", "json", &query], &[("OPENCODE_DB", &database)])
                .ok()?;
            serde_json::from_str::<Vec<Usage>>(&answer.text).ok()?.pop()
        };
        ask().unwrap_or_default().since(self.terms.used_before)
    }
}

fn logged_at(line: &str) -> Option<i64> {
    let (time, _) = line.strip_prefix("timestamp=")?.split_once(' ')?;
    Some(time.parse::<Timestamp>().ok()?.as_millisecond())
}

fn provider_error(error: &Value, now: Timestamp) -> Option<ProviderError> {
    let data = &error["data"];
    let code = &event::parse(data["responseBody"].text())["error"]["code"];
    match (error["name"].text(), data["statusCode"].as_u64()) {
        ("ContextOverflowError", _) => Some(ProviderError::ContextFull),
        ("ProviderAuthError", _) => Some(ProviderError::Login),
        _ if code == "insufficient_quota" => Some(ProviderError::Credit),
        (_, Some(429)) => {
            let wait =
                data["responseHeaders"]["retry-after"].text().parse().ok().map(SignedDuration::from_secs);
            Some(ProviderError::limit(wait.and_then(|wait| now.checked_add(wait).ok())))
        }
        (_, Some(status)) => ProviderError::of_status(status),
        (_, None) => (data["isRetryable"] == true).then_some(ProviderError::Outage),
    }
}
