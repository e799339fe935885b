//! Claude Code: `claude -p`, in its own sandbox.

mod abilities;
mod reader;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;
use serde_json::{Value, json};

use self::reader::ClaudeReader;
use super::adapter::{Adapter, Billing, Invocation, Launch};
use super::choice::Agent;
use super::event::{self, Field};
use super::policy::{ALLOW_NAMESPACES, Policy};
use super::program::{self, Program};
use super::report::{Reader, Terms};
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

/// The user's settings are not loaded, since they could widen the sandbox. These say how to reach the model
/// and the web.
const KEPT_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "modelOverrides",
    "skipWebFetchPreflight",
];

/// A switch for each cloud that serves Claude, with the prefix of that cloud's credentials.
const CLOUDS: &[(&str, &str)] = &[
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS_"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "GOOGLE_"),
    ("CLAUDE_CODE_USE_BEDROCK", "AWS_"),
    ("CLAUDE_CODE_USE_FOUNDRY", "AZURE_"),
    ("CLAUDE_CODE_USE_MANTLE", "AWS_"),
    ("CLAUDE_CODE_USE_VERTEX", "GOOGLE_"),
];

/// The arguments of `bwrap` with which Claude Code says to try its sandbox.
const TRIAL: &[&str] = &["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "true"];

/// The settings for one session, on its scratch directory.
const SETTINGS: &str = "claude.json";
/// Its MCP servers, in the same place.
const SERVERS: &str = "claude-servers.json";

/// Those left out wait for a person, or start what would outlive the session or leave its worktree.
const TOOLS: &[&str] = &["Agent", "Bash", "Glob", "Grep", "Read", "Skill"];
const WEB_TOOLS: &[&str] = &["WebFetch", "WebSearch"];
/// These run outside its sandbox, so they are allowed by path.
const EDITING_TOOLS: &[&str] = &["Edit", "NotebookEdit", "Write"];

pub struct Claude;

impl Adapter for Claude {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call =
            PROGRAM.invocation(&["-p", "--output-format", "stream-json", "--verbose"], launch.agent);
        let tools = [TOOLS, if launch.may_browse() { WEB_TOOLS } else { &[] }].concat();
        call.args(["--permission-mode", "dontAsk", "--tools", &[&tools, EDITING_TOOLS].concat().join(",")]);
        call.args(["--strict-mcp-config", "--setting-sources", ""]);
        let user = user_settings();
        let mut settings = json!({
            "disableAllHooks": true,
            "permissions": { "allow": tools, "deny": user["permissions"]["deny"].items() },
        });
        // Such a subagent would work in another worktree, or in the cloud.
        permit(&mut settings, "deny", ["Agent(isolation:*)".into()]);
        let servers = abilities::granted_servers(launch, &account())?;
        if !servers.is_empty() {
            let plain = |name: &String| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            permit(&mut settings, "allow", servers.keys().map(|name| format!("mcp__{}", plain(name))));
            disk::replace(&launch.scratch.join(SERVERS), disk::json(&json!({ "mcpServers": servers }))?)?;
            call.option("--mcp-config", Some(launch.scratch.join(SERVERS).display()));
        }
        for name in KEPT_SETTINGS.iter().filter(|name| !user[name].is_null()) {
            settings[name] = user[name].clone();
        }
        let variables = user["env"].as_object().into_iter().flatten();
        for (name, value) in variables.filter(|(name, _)| self.owns_variable(name) || is_carried(name)) {
            call.set(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        launch.export_by("CLAUDE_ENV_FILE", &mut call)?;
        match launch.policy {
            Some(policy) => confine(launch, policy, &mut call, &mut settings)?,
            None => permit(&mut settings, "allow", EDITING_TOOLS.iter().map(ToString::to_string)),
        }
        let file = launch.scratch.join(SETTINGS);
        disk::replace(&file, disk::json(&settings)?)?;
        call.option("--settings", Some(file.display()));

        abilities::give_instructions(launch, &home(), &mut call)?;
        abilities::give_definitions(launch, &home(), &mut call)?;
        call.option("--resume", launch.conversation);
        call.option("--max-budget-usd", launch.reservation);
        call.args(&launch.agent.args);
        for name in ["BACKGROUND_TASKS", "AUTO_MEMORY"] {
            call.set(&format!("CLAUDE_CODE_DISABLE_{name}"), 1);
        }
        call.set("BASH_DEFAULT_TIMEOUT_MS", program::COMMAND_TIMEOUT.as_millis());
        call.set("BASH_MAX_TIMEOUT_MS", program::COMMAND_TIMEOUT.as_millis());
        Ok(call)
    }

    /// It would put the file that `@/path` names into the prompt. One in the worktree does no harm there.
    fn prompt(&self, text: String) -> String {
        static MENTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(^|\s)@([/~"]|\S*\.\./)"#).expect("it is valid"));
        MENTION.replace_all(&text, "$1\u{2060}@$2").into_owned()
    }

    fn mcp_servers(&self, checkout: Option<&Path>) -> Vec<String> {
        abilities::servers(&account(), checkout).into_iter().map(|(name, _)| name).collect()
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("ANTHROPIC_")
            || (name.starts_with("CLAUDE_") && !PARENT_VARIABLES.contains(&name))
            || CLOUDS.iter().any(|(switch, prefix)| name.starts_with(prefix) && is_set(switch))
    }

    fn logins(&self) -> Vec<PathBuf> {
        vec![home().join(".credentials.json"), home().join("settings.json"), account()]
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader> {
        Box::new(ClaudeReader::new(terms))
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
                Command::new("bwrap").args(TRIAL).output().is_ok_and(|trial| trial.status.success()),
                "Claude Code's sandbox cannot start here, because `bwrap {}` fails. {ALLOW_NAMESPACES}",
                TRIAL.join(" ")
            );
        }
        let account = metered_account(&status);
        Ok(Billing {
            metered: account.is_some(),
            subscription: account.is_none(),
            text: format!("Claude Code bills {}", account.as_deref().unwrap_or("your Claude subscription")),
        })
    }

    fn isolates_network(&self, _: &Policy) -> bool {
        cfg!(target_os = "linux")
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

fn account() -> PathBuf {
    program::directory("CLAUDE_CONFIG_DIR", "").join(".claude.json")
}

fn user_settings() -> Value {
    event::parse(&program::settings(&home().join("settings.json")))
}

/// Whether sessions get this variable, from the environment or from the user's settings.
fn is_set(name: &str) -> bool {
    program::variable(name).is_some() || !user_settings()["env"][name].is_null()
}

/// The variables of the user's settings that say how to reach the model, and what may be sent.
fn is_carried(name: &str) -> bool {
    let connection = ["API_TIMEOUT_MS", "CLOUD_ML_REGION", "NODE_EXTRA_CA_CERTS"];
    let privacy = ["DISABLE_ERROR_REPORTING", "DISABLE_TELEMETRY", "DO_NOT_TRACK"];
    name.to_uppercase().ends_with("_PROXY")
        || name.starts_with("VERTEX_REGION_")
        || connection.contains(&name)
        || privacy.contains(&name)
}

/// Who is billed by use, from `claude auth status`. Only a login that is known to be a subscription gives `None`.
fn metered_account(status: &Value) -> Option<String> {
    match (status["apiProvider"].text(), status["apiKeySource"].as_str(), status["authMethod"].text()) {
        (provider, ..) if !matches!(provider, "firstParty" | "") => Some(format!("your {provider} account")),
        (_, Some(source), _) => Some(format!("the API key from {source}")),
        // A gateway's token has the same method as a subscription's, and takes its place.
        _ if is_set("ANTHROPIC_AUTH_TOKEN") => Some("the account behind ANTHROPIC_AUTH_TOKEN".into()),
        (.., "claude.ai" | "") => None,
        (.., "oauth_token") if is_set("CLAUDE_CODE_OAUTH_TOKEN") => None,
        (.., method) => Some(format!("the account of its login ({method})")),
    }
}

/// Holds commands to the policy by the sandbox, and the file tools, which run outside it, by rules.
fn confine(launch: &Launch, policy: &Policy, call: &mut Invocation, settings: &mut Value) -> Result<()> {
    let read_only: Vec<_> = policy.read_only.iter().filter(|path| policy.opens(path)).collect();
    let mut hidden = policy.hidden_with(Claude.logins());
    hidden.push(launch.withhold_git(call)?);
    // These settings hold the command that fetches its key.
    hidden.extend(settings.get("apiKeyHelper").map(|_| launch.scratch.join(SETTINGS)));
    hidden.extend(Some(launch.scratch.join(SERVERS)).filter(|file| file.exists()));
    let secrets = program::secrets(&Claude, call.env.iter().map(|(name, _)| name.clone()));
    let secrets: Vec<_> = secrets.iter().map(|name| json!({ "name": name, "mode": "deny" })).collect();
    permit(settings, "allow", policy.writable.iter().map(|path| rule("Edit", path)));
    permit(settings, "deny", read_only.iter().map(|path| rule("Edit", path)));
    permit(settings, "deny", hidden.iter().map(|path| rule("Read", path)));
    settings["sandbox"] = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "allowUnsandboxedCommands": false,
        "filesystem": { "allowWrite": policy.writable, "denyWrite": read_only, "denyRead": policy.with_tmp(hidden), "allowRead": policy.in_tmp },
        "credentials": { "envVars": secrets },
        // Test suites listen on ports and sockets. Linux cannot filter sockets by path, so it hides them.
        "network": {
            "allowedDomains": policy.hosts.clone().unwrap_or(vec!["*".into()]),
            "allowLocalBinding": true,
            // On macOS, Go checks certificates through this service.
            "allowMachLookup": ["com.apple.trustd.agent"],
            "allowUnixSockets": policy.writable,
            "allowAllUnixSockets": cfg!(target_os = "linux"),
        },
    });
    call.placeholders = PLACEHOLDERS;
    Ok(())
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
