//! Claude Code: `claude -p`, in its own sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::event::{self, Field};
use super::program::{self, Program};
use super::{
    Adapter, Agent, Billing, Exit, Invocation, Launch, Policy, Pulse, Reader, Report, Trouble, Usage,
};
use crate::disk;

const PROGRAM: Program = Program { name: "claude", npm_package: "@anthropic-ai/claude-code" };

/// What a Claude Code that started this run says about itself. A prefix would take the login with it.
const PARENT_VARIABLES: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_EFFORT",
    "CLAUDE_PID",
];

/// Its sandbox mounts over these names in the worktree, and makes an empty file of each that is missing.
const PLACEHOLDERS: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
];

const COMMAND_TIMEOUT_MS: u32 = 45 * 60 * 1000;

pub struct Claude;

impl Adapter for Claude {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call =
            PROGRAM.invocation(&["-p", "--output-format", "stream-json", "--verbose"], launch.agent);
        call.args(["--permission-mode", "dontAsk", "--tools", "Bash,Read,Edit,Write,Grep,Glob"]);
        call.args(["--strict-mcp-config", "--setting-sources", ""]);
        call.args(["--allowedTools", "Bash", "Read"]);
        match launch.policy {
            Some(policy) => {
                call.args(policy.writable.iter().map(|path| rule("Edit", path)));
                let settings = launch.desk.join("claude.json");
                disk::replace(&settings, disk::json(&json!({ "sandbox": sandbox(policy) }))?)?;
                call.option("--settings", Some(settings.display()));
                call.placeholders = PLACEHOLDERS;
            }
            None => call.args(["Edit", "Write"]),
        }
        call.option("--resume", launch.conversation);
        call.option("--max-budget-usd", launch.allowance);
        call.args(&launch.agent.args);
        for name in ["BACKGROUND_TASKS", "AUTO_MEMORY", "ATTACHMENTS"] {
            call.set(&format!("CLAUDE_CODE_DISABLE_{name}"), 1);
        }
        call.set("BASH_DEFAULT_TIMEOUT_MS", COMMAND_TIMEOUT_MS);
        call.set("BASH_MAX_TIMEOUT_MS", COMMAND_TIMEOUT_MS);
        call.unset = PARENT_VARIABLES.iter().map(ToString::to_string).collect();
        Ok(call)
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_")
    }

    fn logins(&self) -> Vec<PathBuf> {
        vec![program::directory("CLAUDE_CONFIG_DIR", ".claude").join(".credentials.json")]
    }

    fn reader(&self, used_before: Usage, sandboxed: bool) -> Box<dyn Reader> {
        Box::new(Stream { used_before, sandboxed, ..Stream::default() })
    }

    fn readable(&self, line: &str) -> Option<String> {
        event::readable(line, |event| match (event["type"].text(), event["subtype"].text()) {
            ("assistant" | "user", _) => {
                let blocks: Vec<_> =
                    event["message"]["content"].items().iter().filter_map(describe).collect();
                Some(blocks.join("\n"))
            }
            ("system", "api_retry") => {
                Some(format!("retrying after an API error ({})", event["error"].text()))
            }
            ("result", _) => event["errors"][0].as_str().map(str::to_owned),
            _ => None,
        })
    }

    fn installed(&self) -> bool {
        PROGRAM.installed()
    }

    fn preflight(&self, sandbox: bool) -> Result<Billing> {
        let answer = PROGRAM.ask(&["auth", "status"])?;
        let status = event::parse(&answer.text);
        let logged_in = status["loggedIn"].as_bool().ok_or_else(|| PROGRAM.broken(&answer))?;
        ensure!(logged_in, "Claude Code is not logged in; run `claude auth login`, or set ANTHROPIC_API_KEY");
        if sandbox && cfg!(target_os = "linux") {
            for tool in ["bwrap", "socat"] {
                ensure!(
                    program::on_path(tool),
                    "Claude Code's sandbox needs `{tool}`; install it with `sudo apt install bubblewrap socat` \
                     (or your system's equivalent), or pass --no-sandbox"
                );
            }
        }
        let account = match (status["apiProvider"].text(), status["apiKeySource"].as_str()) {
            ("firstParty" | "", Some(source)) => Some(format!("the API key from {source}")),
            ("firstParty" | "", None) => None,
            (provider, _) => Some(format!("your {provider} account")),
        };
        Ok(Billing {
            metered: account.is_some(),
            subscription: account.is_none(),
            text: format!("Claude Code bills {}", account.as_deref().unwrap_or("your Claude subscription")),
        })
    }

    fn models(&self) -> Option<(&'static str, &'static str)> {
        Some(("opus", "sonnet"))
    }

    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>> {
        let mut call = PROGRAM.invocation(&[], agent);
        call.option("--resume", conversation);
        Some(call.argv)
    }
}

/// A permission rule for a path and all below it.
fn rule(tool: &str, path: &Path) -> String {
    format!("{tool}(/{}/**)", path.display())
}

fn sandbox(policy: &Policy) -> Value {
    json!({
        "enabled": true,
        "failIfUnavailable": true,
        "allowUnsandboxedCommands": false,
        "filesystem": { "allowWrite": policy.writable, "denyWrite": policy.read_only, "denyRead": policy.hidden },
        "network": { "allowedDomains": policy.hosts.clone().unwrap_or(vec!["*".into()]) },
    })
}

fn describe(block: &Value) -> Option<String> {
    match block["type"].text() {
        "text" => Some(block["text"].text().to_owned()),
        "tool_use" => Some(event::call(block["name"].text(), &block["input"])),
        "tool_result" => Some(event::output(block["content"].text())),
        _ => None,
    }
}

#[derive(Default)]
struct Stream {
    used_before: Usage,
    sandboxed: bool,
    report: Report,
    /// The last `result`, unless another turn has begun since.
    result: Value,
    /// What each reply since the last result used, by its id: a reply is printed once for each of its blocks.
    replies: BTreeMap<String, Usage>,
    resets: Option<Timestamp>,
    /// Why the session was aborted.
    refusal: Option<&'static str>,
}

impl Reader for Stream {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match (event["type"].text(), event["subtype"].text()) {
            ("system", "init") => {
                self.result = Value::Null;
                self.report.conversation = event["session_id"].as_str().map(str::to_owned);
                if self.sandboxed && event["sandbox_enabled"] == false {
                    self.refusal =
                        Some("Claude Code started with its sandbox off; `claude doctor` may say why");
                }
            }
            ("system", "api_retry") => {
                self.report.trouble =
                    trouble(&event["error"], &event["error_status"]).or(Some(Trouble::Outage));
                if self.report.trouble == Some(Trouble::Login) {
                    self.refusal = Some("the API refused Claude Code's login");
                }
            }
            ("assistant", _) => {
                let message = &event["message"];
                self.report.trouble = trouble(&event["error"], &Value::Null);
                self.replies.insert(message["id"].text().to_owned(), estimate(message));
            }
            ("rate_limit_event", _) => self.note_limits(&event["rate_limit_info"]),
            ("result", _) => {
                self.settle(&event);
                self.result = event;
                return Pulse::Final;
            }
            _ => {}
        }
        if self.refusal.is_some() { Pulse::Abort } else { Pulse::Alive }
    }

    fn finish(self: Box<Self>, exit: &Exit) -> Report {
        let Stream { mut report, result, replies, resets, refusal, .. } = *self;
        replies.into_values().for_each(|reply| report.usage += reply);
        if refusal.is_none() && result["is_error"] == false && exit.is_clean() {
            return Report { finished: true, trouble: None, ..report };
        }
        let error = result["errors"][0].as_str().unwrap_or(result["result"].text());
        report.detail = exit.detail(refusal.unwrap_or(error));
        report.trouble = match result["terminal_reason"].text() {
            "prompt_too_long" => Some(Trouble::ContextFull),
            "budget_exhausted" => Some(Trouble::Allowance),
            _ if error.starts_with("No conversation found") => Some(Trouble::ConversationLost),
            _ => report.trouble.or(trouble(&Value::Null, &result["api_error_status"])),
        };
        if let Some(Trouble::Limit { .. }) = report.trouble {
            report.trouble = Some(Trouble::Limit { resets });
        }
        report
    }
}

impl Stream {
    fn note_limits(&mut self, info: &Value) {
        self.resets = info["resetsAt"].time().filter(|_| info["status"] == "rejected");
        let named = info["utilization"].as_f64().filter(|_| info["rateLimitType"] == "seven_day");
        let weekly = info["unifiedWindows"]["seven_day"]["utilization"].as_f64().or(named);
        self.report.weekly_use = weekly.or(self.report.weekly_use);
    }

    /// Replaces the estimates by the result's own figures.
    fn settle(&mut self, result: &Value) {
        self.replies.clear();
        match spent(&result["model_usage_since_last_result"]) {
            Some(usage) => self.report.usage += usage,
            None => {
                self.report.usage = spent(&result["modelUsage"]).unwrap_or_default().since(self.used_before)
            }
        }
    }
}

fn trouble(error: &Value, status: &Value) -> Option<Trouble> {
    match error.text() {
        "authentication_failed" => Some(Trouble::Login),
        "billing_error" => Some(Trouble::Credit),
        "model_not_found" => Some(Trouble::Model),
        "rate_limit" => Some(Trouble::Limit { resets: None }),
        "server_error" | "overloaded" => Some(Trouble::Outage),
        _ => Trouble::of_status(status.as_u64()?),
    }
}

/// The sum of a result's figures for each model.
fn spent(models: &Value) -> Option<Usage> {
    let mut sum = Usage::default();
    for model in models.as_object()?.values() {
        sum += Usage {
            cost_usd: model["costUSD"].as_f64().unwrap_or_default(),
            input_tokens: model.total(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
            output_tokens: model.total(&["outputTokens"]),
        };
    }
    Some(sum)
}

/// A reply's tokens at list price. Only a result states cost, and a session that is killed prints none.
fn estimate(message: &Value) -> Usage {
    let usage = &message["usage"];
    let [fresh, read, written, output] =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .map(|name| usage.total(&[name]) as f64);
    let families = [("haiku", 1.0), ("sonnet", 2.0), ("opus", 4.0)];
    let family = families.iter().find(|(name, _)| message["model"].text().contains(name));
    let usd_per_million = family.map_or(10.0, |(_, price)| *price);
    Usage {
        cost_usd: (fresh + read * 0.1 + written * 1.25 + output * 5.0) * usd_per_million / 1e6,
        input_tokens: (fresh + read + written) as u64,
        output_tokens: output as u64,
    }
}
