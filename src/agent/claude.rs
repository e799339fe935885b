//! Claude Code: `claude -p`, in its own sandbox.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::event::{self, Field};
use super::program::{self, Program};
use super::{
    Adapter, Agent, Billing, Invocation, Launch, Policy, ProcessExit, ProviderError, Pulse, Reader,
    SessionReport, Terms, Usage,
};
use crate::disk;

const PROGRAM: Program = Program { name: "claude", npm_package: "@anthropic-ai/claude-code" };

/// What a Claude Code that started this run says about itself. A prefix would take the login with it.
pub const PARENT_VARIABLES: &[&str] = &[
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
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/launch.json",
    ".claude/loop.md",
    ".claude/output-styles",
    ".claude/routines",
    ".claude/scheduled_tasks.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills",
    ".claude/workflows",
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

/// The user's settings are not loaded, since they could widen the sandbox. These say how to reach the model.
const KEPT_SETTINGS: &[&str] =
    &["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "modelOverrides"];

/// A switch for each cloud that serves Claude, with the prefix of that cloud's credentials.
const CLOUDS: &[(&str, &str)] = &[
    ("CLAUDE_CODE_USE_BEDROCK", "AWS_"),
    ("CLAUDE_CODE_USE_FOUNDRY", "AZURE_"),
    ("CLAUDE_CODE_USE_VERTEX", "GOOGLE_"),
];

/// The arguments of `bwrap` with which Claude Code says to try its sandbox.
const TRIAL: &[&str] = &["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "true"];

/// The settings for one session, on its scratch directory.
const SETTINGS: &str = "claude.json";

pub struct Claude;

impl Adapter for Claude {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call =
            PROGRAM.invocation(&["-p", "--output-format", "stream-json", "--verbose"], launch.agent);
        call.args(["--permission-mode", "dontAsk", "--tools", "Bash,Read,Edit,Write,Grep,Glob"]);
        call.args(["--strict-mcp-config", "--setting-sources", ""]);
        let user = user_settings();
        let mut settings = json!({
            "disableAllHooks": true,
            "permissions": { "allow": ["Bash", "Read", "Grep", "Glob"], "deny": user["permissions"]["deny"].items() },
        });
        for name in KEPT_SETTINGS.iter().filter(|name| !user[name].is_null()) {
            settings[name] = user[name].clone();
        }
        let variables = user["env"].as_object().into_iter().flatten();
        for (name, value) in variables.filter(|(name, _)| self.owns_variable(name) || is_connection(name)) {
            call.set(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        match launch.policy {
            Some(policy) => confine(launch, policy, &mut call, &mut settings)?,
            None => permit(&mut settings, "allow", ["Edit".into(), "Write".into()]),
        }
        let file = launch.scratch.join(SETTINGS);
        disk::replace(&file, disk::json(&settings)?)?;
        call.option("--settings", Some(file.display()));

        // As an added directory, the worktree gives its CLAUDE.md and rules but none of its settings.
        call.option("--add-dir", Some(launch.worktree.display()));
        call.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", 1);
        if let Some(guide) = launch.guide().filter(|_| !launch.worktree.join("CLAUDE.md").exists()) {
            let dir = launch.scratch.join("guide");
            disk::replace(&dir.join("CLAUDE.md"), fs::read(guide)?)?;
            call.option("--add-dir", Some(dir.display()));
        }

        call.option("--resume", launch.conversation);
        call.option("--max-budget-usd", launch.reservation);
        call.args(&launch.agent.args);
        for name in ["BACKGROUND_TASKS", "AUTO_MEMORY", "ATTACHMENTS"] {
            call.set(&format!("CLAUDE_CODE_DISABLE_{name}"), 1);
        }
        call.set("BASH_DEFAULT_TIMEOUT_MS", program::COMMAND_TIMEOUT.as_millis());
        call.set("BASH_MAX_TIMEOUT_MS", program::COMMAND_TIMEOUT.as_millis());
        Ok(call)
    }

    fn owns_variable(&self, name: &str) -> bool {
        let is_on =
            |switch: &str| program::variable(switch).is_some() || !user_settings()["env"][switch].is_null();
        name.starts_with("ANTHROPIC_")
            || (name.starts_with("CLAUDE_") && !PARENT_VARIABLES.contains(&name))
            || CLOUDS.iter().any(|(switch, prefix)| name.starts_with(prefix) && is_on(switch))
    }

    fn logins(&self) -> Vec<PathBuf> {
        let account = program::directory("CLAUDE_CONFIG_DIR", "").join(".claude.json");
        vec![home().join(".credentials.json"), home().join("settings.json"), account]
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader> {
        Box::new(ClaudeReader { terms, ..ClaudeReader::default() })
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
                    disk::find_program(tool).is_some(),
                    "Claude Code's sandbox needs `{tool}`; install it with `sudo apt install bubblewrap socat` \
                     (or your system's equivalent), or pass --no-sandbox"
                );
            }
            // Claude Code would start, and bill for a session in which every command fails.
            ensure!(
                bubblewrap(TRIAL).is_some(),
                "Claude Code's sandbox cannot start here, because `bwrap {}` fails; allow bubblewrap user \
                 namespaces, or pass --no-sandbox",
                TRIAL.join(" ")
            );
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

fn home() -> PathBuf {
    program::directory("CLAUDE_CONFIG_DIR", ".claude")
}

fn user_settings() -> Value {
    event::parse(&program::settings(&home().join("settings.json")))
}

fn is_connection(name: &str) -> bool {
    name.to_uppercase().ends_with("_PROXY")
        || ["API_TIMEOUT_MS", "CLOUD_ML_REGION", "NODE_EXTRA_CA_CERTS"].contains(&name)
}

/// Holds commands to the policy by the sandbox, and the file tools, which run outside it, by rules.
fn confine(launch: &Launch, policy: &Policy, call: &mut Invocation, settings: &mut Value) -> Result<()> {
    let git_dir = launch.git_dir.canonicalize()?;
    let (in_git, elsewhere): (Vec<_>, Vec<_>) =
        policy.writable.iter().partition(|path| path.starts_with(&git_dir));
    let is_needed = |path: &&PathBuf| match path.starts_with(&git_dir) {
        true => in_git.iter().any(|open| path.starts_with(open)),
        false => policy.opens(path),
    };
    let mut read_only: Vec<_> = policy.read_only.iter().filter(is_needed).collect();

    // Its sandbox opens the whole git directory, and can only close a directory with all that is below it.
    // A read-only mount around the CLI leaves room to commit. Where sandboxes do not nest, there is none.
    match bubblewrap(&[&["--dev-bind", "/", "/", "bwrap"], TRIAL].concat()) {
        Some(bwrap) => {
            let mut outer = Invocation::default();
            outer.args([bwrap.display()]);
            outer.args(["--dev-bind", "/", "/"]);
            for (mount, path) in
                [("--ro-bind", &git_dir)].into_iter().chain(in_git.iter().map(|path| ("--bind", *path)))
            {
                outer.args([mount, &path.to_string_lossy(), &path.to_string_lossy()]);
            }
            call.argv.splice(..0, outer.argv);
        }
        None => read_only.push(&git_dir),
    }

    let mut hidden = policy.hidden_with(Claude.logins());
    // These settings hold the command that fetches its key.
    hidden.extend(settings.get("apiKeyHelper").map(|_| launch.scratch.join(SETTINGS)));
    let secrets = program::secrets(&Claude, call.env.iter().map(|(name, _)| name.clone()));
    let secrets: Vec<_> = secrets.iter().map(|name| json!({ "name": name, "mode": "deny" })).collect();
    permit(settings, "allow", elsewhere.iter().map(|path| rule("Edit", path)));
    permit(settings, "deny", read_only.iter().map(|path| rule("Edit", path)));
    permit(settings, "deny", hidden.iter().map(|path| rule("Read", path)));
    settings["sandbox"] = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "allowUnsandboxedCommands": false,
        "filesystem": { "allowWrite": policy.writable, "denyWrite": read_only, "denyRead": hidden },
        "credentials": { "envVars": secrets },
        // Test suites listen on ports and sockets. Linux cannot filter sockets by path, so it hides them.
        "network": {
            "allowedDomains": policy.hosts.clone().unwrap_or(vec!["*".into()]),
            "allowLocalBinding": true,
            "allowUnixSockets": elsewhere,
            "allowAllUnixSockets": cfg!(target_os = "linux"),
        },
    });
    call.placeholders = PLACEHOLDERS;
    Ok(())
}

/// The path of `bwrap`, if it succeeds with these arguments.
fn bubblewrap(args: &[&str]) -> Option<PathBuf> {
    disk::find_program("bwrap")
        .filter(|bwrap| Command::new(bwrap).args(args).output().is_ok_and(|it| it.status.success()))
}

fn permit(settings: &mut Value, list: &str, rules: impl IntoIterator<Item = String>) {
    if let Some(list) = settings["permissions"][list].as_array_mut() {
        list.extend(rules.into_iter().map(Value::from));
    }
}

/// A permission rule for a path and all below it. Rules are gitignore patterns, and `//` starts at the root.
fn rule(tool: &str, path: &Path) -> String {
    let pattern =
        ["[", "]", "*"].iter().fold(path.display().to_string(), |it, c| it.replace(c, &format!("\\{c}")));
    format!("{tool}(/{pattern}{})", if path.is_dir() { "/**" } else { "" })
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
struct ClaudeReader {
    terms: Terms,
    report: SessionReport,
    /// The last `result`, unless another turn has begun since.
    result: Value,
    /// What each reply since the last result used, by its id: a reply is printed once for each of its blocks.
    replies: BTreeMap<String, Usage>,
    resets: Option<Timestamp>,
    /// Whether the login is a key that no retry can renew.
    fixed_key: bool,
    /// Refusals of the login since the last reply.
    refused: u32,
    /// Why the session was aborted.
    refusal: Option<&'static str>,
}

impl Reader for ClaudeReader {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match (event["type"].text(), event["subtype"].text()) {
            ("system", "init") => {
                self.result = Value::Null;
                self.report.conversation = event["session_id"].as_str().map(str::to_owned);
                self.fixed_key = event["apiKeySource"] == "ANTHROPIC_API_KEY";
                if self.terms.sandboxed && event["sandbox_enabled"] == false {
                    self.refusal =
                        Some("Claude Code started with its sandbox off; `claude doctor` may say why");
                }
            }
            ("system", "api_retry") => {
                self.report.provider_error =
                    provider_error(&event["error"], &event["error_status"]).or(Some(ProviderError::Outage));
                self.refused += u32::from(self.report.provider_error == Some(ProviderError::Login));
                // It would retry for three minutes. Only a token that has expired is worth a second try.
                if self.refused >= if self.fixed_key { 1 } else { 3 } {
                    self.refusal = Some("the API refused Claude Code's login");
                }
            }
            ("assistant", _) => {
                let message = &event["message"];
                self.refused = 0;
                self.report.provider_error = provider_error(&event["error"], &Value::Null);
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

    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let ClaudeReader { mut report, result, replies, resets, refusal, .. } = *self;
        replies.into_values().for_each(|reply| report.usage += reply);
        if refusal.is_none() && result["is_error"] == false && exit.is_clean() {
            return SessionReport { finished: true, provider_error: None, ..report };
        }
        let error = result["errors"][0].as_str().unwrap_or(result["result"].text());
        report.detail = exit.detail(refusal.unwrap_or(error));
        report.provider_error = match result["terminal_reason"].text() {
            "prompt_too_long" => Some(ProviderError::ContextFull),
            "budget_exhausted" => Some(ProviderError::Reservation),
            _ if error.starts_with("No conversation found") => Some(ProviderError::ConversationLost),
            _ => report.provider_error.or(provider_error(&Value::Null, &result["api_error_status"])),
        };
        if let Some(ProviderError::Limit { .. }) = report.provider_error {
            report.provider_error = Some(ProviderError::limit(resets));
        }
        report
    }
}

impl ClaudeReader {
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
                self.report.usage =
                    spent(&result["modelUsage"]).unwrap_or_default().since(self.terms.used_before)
            }
        }
    }
}

fn provider_error(error: &Value, status: &Value) -> Option<ProviderError> {
    match error.text() {
        "authentication_failed" => Some(ProviderError::Login),
        "billing_error" => Some(ProviderError::Credit),
        "model_not_found" => Some(ProviderError::Model),
        "rate_limit" => Some(ProviderError::limit(None)),
        "server_error" | "overloaded" => Some(ProviderError::Outage),
        _ => ProviderError::of_status(status.as_u64()?),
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
