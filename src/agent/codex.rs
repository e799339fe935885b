//! Codex: `codex exec`, in its own sandbox.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use toml::{Table, toml};
use walkdir::WalkDir;

use super::event::{self, Field};
use super::program::{self, Program};
use super::{
    Adapter, Agent, Billing, Invocation, Launch, Policy, ProcessExit, ProviderError, Pulse, Reader,
    SessionReport, Terms, Usage,
};
use crate::disk;

const PROGRAM: Program = Program { name: "codex", npm_package: "@openai/codex" };

/// `turn.failed` has no code. Its message holds a fixed phrase of Codex's own for each kind of error.
const FAILURES: &[(&str, ProviderError)] = &[
    ("hit your usage limit", ProviderError::limit(None)),
    ("Quota exceeded", ProviderError::Credit),
    ("ran out of room in the model's context window", ProviderError::ContextFull),
    ("experiencing high demand", ProviderError::Outage),
    ("model is at capacity", ProviderError::Outage),
    ("Connection failed", ProviderError::Outage),
    ("stream disconnected", ProviderError::Outage),
    ("Missing environment variable", ProviderError::Login),
    ("sign in again", ProviderError::Login),
    ("The model `", ProviderError::Model),
];

pub struct Codex;

impl Adapter for Codex {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call = PROGRAM.invocation(&["exec", "--json"], launch.agent);
        // A rule that allows a command also runs it outside the sandbox.
        call.args(["--ignore-rules"]);
        let mut settings = settings(launch)?;
        match launch.policy {
            Some(policy) => settings.extend(permissions(policy)),
            None => call.args(["--sandbox", "danger-full-access"]),
        }
        for (key, value) in settings {
            call.args(["-c", &format!("{key}={value}")]);
        }
        call.args(&launch.agent.args);
        call.option("resume", launch.conversation);
        call.args(["-"]);
        Ok(call)
    }

    /// `$orchestrate` anywhere in a prompt would load the skill that starts a run.
    fn prompt(&self, text: String) -> String {
        text.replace("$orchestrate", "$\u{2060}orchestrate")
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("OPENAI_")
            || name.starts_with("CODEX_")
            || provider_key().is_some_and(|key| key == name)
    }

    fn logins(&self) -> Vec<PathBuf> {
        vec![home().join("auth.json")]
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader> {
        Box::new(CodexReader { used_before: terms.used_before, ..CodexReader::default() })
    }

    fn readable(&self, line: &str) -> Option<String> {
        event::readable(line, |event| {
            let item = &event["item"];
            match (event["type"].text(), item["type"].text()) {
                ("item.started", "command_execution") => Some(event::call("shell", item)),
                ("item.completed", "command_execution") => {
                    Some(event::output(item["aggregated_output"].text()))
                }
                ("item.completed", "file_change") => Some(event::call("edit", &item["changes"][0])),
                ("item.completed", "agent_message") => Some(item["text"].text().to_owned()),
                ("error", _) => Some(event["message"].text().to_owned()),
                _ => None,
            }
        })
    }

    fn installed(&self) -> bool {
        PROGRAM.installed()
    }

    fn preflight(&self, _: bool) -> Result<Billing> {
        let login = PROGRAM.ask(&["login", "status"])?;
        if !login.success && !login.text.contains("Not logged in") {
            return Err(PROGRAM.broken(&login));
        }
        if let Some(key) = provider_key() {
            ensure!(program::variable(&key).is_some(), "Codex's model provider needs a key; set {key}");
        }
        let keyed = provider().is_some() || program::variable("CODEX_API_KEY").is_some();
        ensure!(keyed || login.success, "Codex is not logged in; run `codex login`, or set CODEX_API_KEY");
        let subscription = !keyed && login.text.contains("ChatGPT");
        let account = if subscription { "your ChatGPT plan" } else { "an API key" };
        Ok(Billing {
            metered: false,
            subscription,
            text: format!("Codex bills {account}, and reports no cost"),
        })
    }

    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>> {
        let mut call = PROGRAM.invocation(&[], agent);
        call.option("resume", conversation);
        Some(call.argv)
    }
}

fn home() -> PathBuf {
    program::directory("CODEX_HOME", ".codex")
}

fn user_config() -> Table {
    program::settings(&home().join("config.toml")).parse().unwrap_or_default()
}

/// The user's own model provider, if Codex's configuration chooses one.
fn provider() -> Option<toml::Value> {
    let config = user_config();
    config.get("model_providers")?.get(config.get("model_provider")?.as_str()?).cloned()
}

fn provider_key() -> Option<String> {
    Some(provider()?.get("env_key")?.as_str()?.to_owned())
}

/// Switches off all that would run outside the sandbox: hooks, MCP servers and the repository's settings.
fn settings(launch: &Launch) -> Result<Table> {
    let config = user_config();
    let servers = config.get("mcp_servers").and_then(toml::Value::as_table).into_iter().flatten();
    let servers: Table = servers.map(|(name, _)| (name.clone(), toml! { enabled = false }.into())).collect();
    let worktree = launch.worktree.canonicalize()?.display().to_string();
    let projects = Table::from_iter([(worktree, toml! { trust_level = "untrusted" }.into())]);
    // Its own filter would also take `GIT_CONFIG_KEY_0`, without which git does not start.
    let secrets: Vec<_> = program::secrets(&Codex, None).into_iter().chain(provider_key()).collect();
    let mut settings = toml! {
        approval_policy = "never"
        allow_login_shell = false
        projects = projects
        mcp_servers = servers
        features = { hooks = false, plugins = false, apps = false, unbounded_connection_retries = false }
        shell_environment_policy = { inherit = "all", ignore_default_excludes = true, exclude = secrets }
    };
    if let Some(guide) = launch.guide() {
        // An argument is bounded, and the model can read a long file for itself.
        let text =
            disk::read_text_file(&guide, 32 << 10).unwrap_or_else(|_| "Read it before you start.".into());
        let own = config.get("developer_instructions").and_then(toml::Value::as_str).unwrap_or_default();
        let instructions = format!("{own}\n\nThe repository has an AGENTS.md:\n\n{text}");
        settings.insert("developer_instructions".into(), instructions.trim().into());
    }
    Ok(settings)
}

/// Codex closes these names in each writable directory, with placeholders that it removes after each command.
const PLACEHOLDERS: [&str; 4] = [".agents", ".aws", ".codex", ".git"];

/// The policy as a permission profile. The longest path that matches decides.
fn permissions(policy: &Policy) -> Table {
    // In a directory that sessions share, one would remove a placeholder under another, whose command then fails.
    let opened = policy.shared.iter().flat_map(|dir| PLACEHOLDERS.map(|name| dir.join(name))).collect();
    let read_only = policy.read_only.iter().filter(|path| policy.opens(path)).cloned().collect();
    let hidden = policy.hidden_with(Codex.logins());
    let mut filesystem = toml! { ":root" = "read" };
    for (paths, access) in
        [(&policy.writable, "write"), (&opened, "write"), (&read_only, "read"), (&hidden, "none")]
    {
        filesystem.extend(paths.iter().map(|path| (path.display().to_string(), access.into())));
    }
    let online = policy.hosts.as_ref().is_none_or(|hosts| !hosts.is_empty());
    toml! {
        default_permissions = "orchestrate"
        permissions = { orchestrate = { filesystem = filesystem, network = { enabled = online } } }
    }
}

#[derive(Default)]
struct CodexReader {
    used_before: Usage,
    thread: Option<String>,
    /// The thread's running total, once the turn is complete.
    total: Option<Usage>,
    /// The last error, unless work went on after it.
    error: String,
}

impl Reader for CodexReader {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match event["type"].text() {
            "thread.started" => self.thread = event["thread_id"].as_str().map(str::to_owned),
            "item.started" | "item.completed" => self.error.clear(),
            "error" => self.error = event["message"].text().to_owned(),
            "turn.failed" => {
                self.error = event["error"]["message"].text().to_owned();
                return Pulse::Final;
            }
            "turn.completed" => {
                self.total = Some(tokens(&event["usage"]));
                return Pulse::Final;
            }
            _ => {}
        }
        Pulse::Alive
    }

    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let counts = self.thread.as_deref().map(token_counts).unwrap_or_default();
        let recorded = || counts.iter().find_map(|count| count["info"].get("total_token_usage")).map(tokens);
        let total = self.total.or_else(recorded).unwrap_or_default();
        let mut windows =
            counts.iter().flat_map(|count| ["primary", "secondary"].map(|it| &count["rate_limits"][it]));
        let week = windows.find(|window| window["window_minutes"] == 7 * 24 * 60);
        let mut report = SessionReport {
            finished: self.total.is_some() && exit.is_clean(),
            conversation: self.thread,
            usage: total.since(self.used_before),
            weekly_use: week.and_then(|week| week["used_percent"].as_f64()).map(|percent| percent / 100.0),
            ..SessionReport::default()
        };
        if !report.finished {
            report.detail = exit.detail(&self.error);
            let lost = report.conversation.is_none() && exit.stderr.contains("no rollout found");
            report.provider_error =
                provider_error(&self.error, exit.now).or(lost.then_some(ProviderError::ConversationLost));
        }
        report
    }
}

fn tokens(usage: &Value) -> Usage {
    Usage {
        cost_usd: 0.0,
        input_tokens: usage.total(&["input_tokens"]),
        output_tokens: usage.total(&["output_tokens"]),
    }
}

/// The token counts in the thread's transcript, newest first. Standard output has no limits, and no tokens for
/// a turn that failed.
fn token_counts(thread: &str) -> Vec<Value> {
    let name = format!("-{thread}.jsonl");
    let newest_first = WalkDir::new(home().join("sessions")).sort_by(|a, b| b.file_name().cmp(a.file_name()));
    let transcript =
        newest_first.into_iter().flatten().find(|file| file.path().to_string_lossy().ends_with(&name));
    let end = transcript.map(|file| disk::read_tail(file.path(), 1 << 22)).unwrap_or_default();
    let payloads = end.lines().rev().map(|line| event::parse(line)["payload"].clone());
    payloads.filter(|payload| payload["type"] == "token_count").collect()
}

fn provider_error(message: &str, now: Timestamp) -> Option<ProviderError> {
    let status =
        message.split_once("status").and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).get(..3));
    let by_status = status.and_then(|status| ProviderError::of_status(status.parse().ok()?));
    let by_phrase =
        || FAILURES.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, kind)| kind.clone());
    Some(match by_status.or_else(by_phrase)? {
        ProviderError::Limit { .. } => ProviderError::limit(reset(message, now, TimeZone::system())),
        other => other,
    })
}

/// Reads `try again at 9:25 AM.` or `try again at Jan 3rd, 2027 9:25 AM.`, which are in local time.
fn reset(message: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    let stated = message.rsplit_once("again at ")?.1.trim_end_matches('.');
    let local = match stated.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => zone.to_datetime(now).date().to_datetime(Time::strptime("%I:%M %p", stated).ok()?),
    };
    // The seconds were cut off, so only the end of that minute is certain.
    zone.to_timestamp(local).ok()?.checked_add(SignedDuration::from_mins(1)).ok()
}
