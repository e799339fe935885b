//! Codex: `codex exec`, in its own sandbox.

mod abilities;
mod reader;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use toml::{Table, toml};

use self::reader::CodexReader;
use super::adapter::{Adapter, Billing, Invocation, Launch};
use super::choice::Agent;
use super::event::{self, Field};
use super::policy::{ALLOW_NAMESPACES, Policy, around};
use super::program::{self, Program};
use super::report::{Reader, Terms};
use crate::text;

const PROGRAM: Program = Program { name: "codex", npm_package: "@openai/codex" };

const TESTED_VERSION: &str = "0.177.4";

pub struct Codex;

impl Adapter for Codex {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let mut call = PROGRAM.invocation(&["exec", "--json"], launch.agent);
        // A rule that allows a command also runs it outside the sandbox.
        call.args(["--ignore-rules"]);
        let mut settings = settings(launch)?;
        match launch.policy {
            Some(policy) => {
                let hidden = [&policy.hidden[..], &[launch.withhold_git(&mut call)?]].concat();
                settings.extend(permissions(&Policy { hidden, ..policy.clone() }));
            }
            None => call.args(["--sandbox", "danger-full-access"]),
        }
        call.args(overrides(settings));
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

    fn mcp_servers(&self, _: Option<&Path>) -> Vec<String> {
        own_servers(&user_config()).into_iter().map(|(name, _)| name).collect()
    }

    fn reader(&self, terms: Terms) -> Box<dyn Reader> {
        Box::new(CodexReader::new(terms, home().join("sessions")))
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
                ("item.started", "mcp_tool_call" | "collab_tool_call") => {
                    Some(event::call(item["tool"].text(), &item["arguments"]))
                }
                ("item.completed", "agent_message") => Some(item["text"].text().to_owned()),
                ("error", _) => Some(event["message"].text().to_owned()),
                _ => None,
            }
        })
    }

    fn installed(&self) -> bool {
        PROGRAM.installed()
    }

    fn preflight(&self, sandbox: bool) -> Result<Billing> {
        let login = PROGRAM.ask(&["login", "status"])?;
        if !login.success && !login.text.contains("Not logged in") {
            return Err(PROGRAM.broken(&login));
        }
        if let Some(key) = provider_key() {
            ensure!(program::variable(&key).is_some(), "Codex's model provider needs a key; set {key}");
        }
        let keyed = provider().is_some() || program::variable("CODEX_API_KEY").is_some();
        ensure!(keyed || login.success, "Codex is not logged in; run `codex login`, or set CODEX_API_KEY");
        if sandbox {
            prove_profile()?;
        }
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

fn own_servers(config: &Table) -> Table {
    config.get("mcp_servers").and_then(toml::Value::as_table).cloned().unwrap_or_default()
}

/// The user's own model provider, if Codex's configuration chooses one.
fn provider() -> Option<toml::Value> {
    let config = user_config();
    config.get("model_providers")?.get(config.get("model_provider")?.as_str()?).cloned()
}

fn provider_key() -> Option<String> {
    Some(provider()?.get("env_key")?.as_str()?.to_owned())
}

/// Switches off all that would run outside the sandbox: hooks, MCP servers with no grant, and the repository's settings.
fn settings(launch: &Launch) -> Result<Table> {
    let config = user_config();
    let servers = abilities::servers(launch, own_servers(&config))?;
    let worktree = launch.worktree.canonicalize()?.display().to_string();
    let projects = Table::from_iter([(worktree, toml! { trust_level = "untrusted" }.into())]);
    // Its own filter would also take `GIT_CONFIG_KEY_0`, without which git does not start.
    let secrets: Vec<_> = program::secrets(&Codex, None).into_iter().chain(provider_key()).collect();
    // It starts its sandbox's own program with a command's variables, so those that load code into one stay out.
    let loads_code =
        |name: &str| ["LD_", "DYLD_", "GCONV_"].iter().any(|start| name.starts_with(start)) || name == "PATH";
    let set = launch.command_env.iter().filter(|(name, _)| launch.policy.is_none() || !loads_code(name));
    let set: Table = set.map(|(name, value)| (name.clone(), value.as_str().into())).collect();
    let mut settings = toml! {
        approval_policy = "never"
        allow_login_shell = false
        projects = projects
        mcp_servers = servers
        features = { hooks = false, plugins = false, apps = false, shell_snapshot = false, unbounded_connection_retries = false }
        shell_environment_policy = { inherit = "all", ignore_default_excludes = true, exclude = secrets, set = set }
    };
    if !launch.may_browse() {
        settings.insert("web_search".into(), "disabled".into());
    }
    let guides = abilities::instructions(launch);
    if !guides.is_empty() {
        let own = config.get("developer_instructions").and_then(toml::Value::as_str).unwrap_or_default();
        settings.insert("developer_instructions".into(), format!("{own}{guides}").trim().into());
    }
    let agents = abilities::subagents(launch)?;
    settings.extend((!agents.is_empty()).then(|| ("agents".into(), agents.into())));
    Ok(settings)
}

fn overrides(settings: Table) -> impl Iterator<Item = String> {
    settings.into_iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={value}")])
}

/// Sees that a profile given with `-c` binds. Codex calls that flag deprecated, and offers nothing in its place but
/// files among the user's settings.
fn prove_profile() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    let (open, closed) = (root.join("open"), root.join("closed"));
    std::fs::create_dir(&open)?;
    let script = format!("echo > {}/x; echo > {}", text::shell_path(&open), text::shell_path(&closed));
    let profile = overrides(permissions(&Policy { writable: vec![open.clone()], ..Policy::default() }));
    let words: Vec<_> = profile.chain(["--".into(), "/bin/sh".into(), "-c".into(), script]).collect();
    let answer =
        PROGRAM.ask(&["sandbox"].into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>())?;
    ensure!(
        open.join("x").exists() || !answer.text.contains("bwrap:"),
        "Codex's sandbox cannot start here ({}). {ALLOW_NAMESPACES}",
        text::one_line(&answer.text, 300)
    );
    ensure!(
        open.join("x").exists() && !closed.exists(),
        "Codex does not hold a test command to the permissions that it is given ({}); install a version that \
         does with `npm install -g {}@{TESTED_VERSION}`, or pass --no-sandbox",
        text::one_line(&answer.text, 300),
        PROGRAM.npm_package
    );
    Ok(())
}

/// Codex closes these names in each writable directory, with placeholders that it removes after each command.
const PLACEHOLDERS: [&str; 4] = [".agents", ".aws", ".codex", ".git"];

/// The policy as a permission profile. The longest path that matches decides.
fn permissions(policy: &Policy) -> Table {
    // In a directory that sessions share, one would remove a placeholder under another, whose command then fails.
    let opened = policy.shared.iter().flat_map(|dir| PLACEHOLDERS.map(|name| dir.join(name))).collect();
    let read_only = policy.read_only.iter().filter(|path| policy.opens(path)).cloned().collect();
    // It cannot start a command with a socket among its writable paths, and to connect is no write.
    let (writable, sockets): (Vec<_>, Vec<_>) =
        policy.writable.iter().cloned().partition(|path| path.is_dir() || path.is_file());
    // Below a hidden directory it shows only what is writable. So one that holds a granted socket is hidden entry by
    // entry, and `/tmp` stays if the repository, say, is there.
    let mut hidden: Vec<_> =
        policy.hidden_with(Codex.logins()).iter().flat_map(|path| around(path, &sockets)).collect();
    if policy.in_tmp.iter().all(|path| writable.contains(path)) {
        hidden = policy.with_tmp(hidden);
    }
    let mut filesystem = toml! { ":root" = "read" };
    for (paths, access) in [
        (&writable, "write"),
        (&sockets, "read"),
        (&opened, "write"),
        (&read_only, "read"),
        (&hidden, "none"),
    ] {
        filesystem.extend(paths.iter().map(|path| (path.display().to_string(), access.into())));
    }
    let online = policy.hosts.as_ref().is_none_or(|hosts| !hosts.is_empty());
    toml! {
        default_permissions = "orchestrate"
        permissions = { orchestrate = { filesystem = filesystem, network = { enabled = online } } }
    }
}
