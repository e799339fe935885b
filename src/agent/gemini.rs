//! Gemini CLI: `gemini -p`, confined by the keeper.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use json_comments::StripComments;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use super::adapter::{Adapter, Billing, Invocation, Launch};
use super::choice::Agent;
use super::definition::Definition;
use super::event::{self, Field};
use super::instructions::Origin;
use super::program::{self, Program, lay_over};
use super::report::{ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms, Usage};
use crate::disk;

const PROGRAM: Program = Program { name: "gemini", npm_package: "@google/gemini-cli" };

/// Where it keeps a typed key on a machine with no keychain.
const KEY_FILE: &str = "gemini-credentials.json";
/// The files of the user's `.gemini` that a session sees. Its list of trusted folders is not among them.
const LOGINS: &[&str] = &[".env", KEY_FILE, "oauth_creds.json"];
const SETTINGS: &[&str] = &["GEMINI.md", "google_accounts.json", "installation_id", "policies", "skills"];
const AGENT_KEYS: &[&str] =
    &["description", "max_turns", "model", "name", "temperature", "timeout_mins", "tools"];

pub struct Gemini;

impl Adapter for Gemini {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let words = ["--output-format", "stream-json", "--approval-mode", "yolo", "--prompt", ""];
        let mut call = PROGRAM.invocation(&words, launch.agent);
        // Trust given by this flag comes too late for the repository's settings, hooks and servers to load.
        call.args(["--skip-trust"]);
        let servers = if launch.servers.is_empty() { "none".into() } else { launch.servers.join(",") };
        call.option("--allowed-mcp-server-names", Some(servers));
        call.option("--include-directories", Some(launch.scratch.display()));
        call.option("--resume", launch.conversation);
        call.args(&launch.agent.args);
        call.unset = vec!["GEMINI_CLI_TRUST_WORKSPACE".into()];

        // It writes all over its home, where a session could then plant a hook. So it gets one of its own.
        let (own_home, chats) = (launch.scratch.join("gemini"), launch.store(&stores())?);
        let dir = own_home.join(".gemini");
        fs::create_dir_all(&dir)?;
        symlink(&chats, dir.join("tmp"))?;
        for name in LOGINS.iter().chain(SETTINGS).filter(|name| home().join(name).exists()) {
            symlink(home().join(name), dir.join(name))?;
        }
        symlink(home().with_file_name(".agents"), own_home.join(".agents"))?;
        give_subagents(launch, &dir)?;
        let mut settings = user_settings()?;
        if !launch.may_browse() {
            let excluded =
                [settings["tools"]["exclude"].items(), &[json!("web_fetch"), json!("google_web_search")]]
                    .concat();
            lay_over(&mut settings, json!({ "tools": { "exclude": excluded } }));
        }
        let patience = program::COMMAND_TIMEOUT.as_secs();
        lay_over(&mut settings, json!({ "tools": { "shell": { "inactivityTimeout": patience } } }));
        lay_over(&mut settings, json!({ "advanced": { "ignoreLocalEnv": true } }));
        disk::replace(&dir.join("settings.json"), disk::json(&settings)?)?;
        call.set("GEMINI_CLI_HOME", own_home.display());
        // It overrides git's settings for commands, hooks among them. A worktree's own are safe in the sandbox.
        let mut command_env = launch.command_env.clone();
        command_env.entry("GIT_CONFIG_COUNT".into()).or_insert("0".into());
        Launch { command_env: &command_env, ..*launch }.export_by("BASH_ENV", &mut call)?;
        call.confine = launch.policy.is_some();
        call.state = vec![own_home, chats];
        Ok(call)
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("GEMINI_")
            || name == "GOOGLE_API_KEY"
            || (name == "GOOGLE_APPLICATION_CREDENTIALS" && login_method() == "vertex-ai")
    }

    fn logins(&self) -> Vec<PathBuf> {
        LOGINS.iter().map(|name| home().join(name)).collect()
    }

    fn mcp_servers(&self, _: Option<&Path>) -> Vec<String> {
        user_settings().unwrap_or_default()["mcpServers"].keys()
    }

    fn reader(&self, _: Terms) -> Box<dyn Reader> {
        Box::new(GeminiReader::default())
    }

    fn readable(&self, line: &str) -> Option<String> {
        event::readable(line, |event| match event["type"].text() {
            "message" if event["role"] == "assistant" => Some(event["content"].text().to_owned()),
            "tool_use" => Some(event::call(event["tool_name"].text(), &event["parameters"])),
            "tool_result" => Some(event::output(event["output"].text())),
            "error" => Some(event["message"].text().to_owned()),
            "result" => Some(event["error"]["message"].text().to_owned()),
            _ => None,
        })
    }

    fn installed(&self) -> bool {
        PROGRAM.installed()
    }

    fn preflight(&self, sandbox: bool) -> Result<Billing> {
        PROGRAM.require()?;
        user_settings()?;
        let dotenv = program::settings(&home().join(".env"));
        let has = |name: &str| program::variable(name).is_some() || dotenv.contains(name);
        let keyed = has("GEMINI_API_KEY") || has("GOOGLE_API_KEY");
        let method = login_method();
        ensure!(
            keyed || !method.is_empty() || self.logins().iter().any(|file| file.exists()),
            "Gemini CLI is not logged in; set GEMINI_API_KEY"
        );
        // A Code Assist licence still logs in this way, and always names a project.
        ensure!(
            method != "oauth-personal" || has("GOOGLE_CLOUD_PROJECT") || has("GOOGLE_CLOUD_PROJECT_ID"),
            "Gemini CLI is set to log in with a Google account, which Google ended for individuals on 2026-06-18; \
             set GEMINI_API_KEY and choose it with `/auth` in `gemini`, or set GOOGLE_CLOUD_PROJECT for a Code \
             Assist licence"
        );
        // On Linux the keychain is behind D-Bus, whose address no job gets.
        let reaches_keychain = cfg!(target_os = "macos") && !sandbox;
        ensure!(
            method != "gemini-api-key" || keyed || reaches_keychain || home().join(KEY_FILE).exists(),
            "Gemini CLI keeps a key that you typed in the system's keychain, which sessions cannot reach; set \
             GEMINI_API_KEY"
        );
        let subscription = method == "oauth-personal";
        let account = match method.as_str() {
            "oauth-personal" => "your Code Assist licence",
            "vertex-ai" => "your Google Cloud project",
            _ => "an API key",
        };
        Ok(Billing {
            metered: false,
            subscription,
            text: format!("Gemini CLI bills {account}, and reports no cost"),
        })
    }

    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>> {
        let mut call = PROGRAM.invocation(&[], agent);
        call.option("--session-file", conversation.and_then(chat).as_deref().map(Path::display));
        Some(call.argv)
    }
}

fn home() -> PathBuf {
    program::directory("GEMINI_CLI_HOME", "").join(".gemini")
}

/// Where sessions keep their chats, apart from all that Gemini CLI reads when a person runs it.
fn stores() -> PathBuf {
    home().join("orchestrate")
}

/// A chat's file, whose name ends with the start of its id.
fn chat(id: &str) -> Option<PathBuf> {
    let name = format!("-{}.jsonl", id.get(..8)?);
    let mut files = WalkDir::new(stores()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.find(|file| file.file_name().to_string_lossy().ends_with(&name)).map(DirEntry::into_path)
}

fn user_settings() -> Result<Value> {
    let file = home().join("settings.json");
    match program::settings(&file).trim() {
        "" => Ok(json!({})),
        text => serde_json::from_reader(StripComments::new(text.as_bytes()))
            .with_context(|| format!("cannot read {}", file.display())),
    }
}

/// An untrusted folder gives its skills, but not its subagents. The repository's replace the person's of one name.
fn give_subagents(launch: &Launch, dir: &Path) -> Result<()> {
    let sources =
        [(Origin::Person, home()), (Origin::Repository(launch.worktree), launch.worktree.join(".gemini"))];
    for (origin, from) in sources {
        for file in origin.files(&from.join("agents"), "md") {
            let copy = Definition::parse(&origin.read(&file).unwrap_or_default(), AGENT_KEYS).render();
            disk::replace(&dir.join(file.strip_prefix(&from)?), copy)?;
        }
    }
    Ok(())
}

fn login_method() -> String {
    let settings = user_settings().unwrap_or_default();
    let vertex = program::variable("GOOGLE_GENAI_USE_VERTEXAI").map(|_| "vertex-ai");
    settings["security"]["auth"]["selectedType"].as_str().or(vertex).unwrap_or_default().to_owned()
}

#[derive(Default)]
struct GeminiReader {
    session: Option<String>,
    result: Value,
}

impl Reader for GeminiReader {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match event["type"].text() {
            "init" => self.session = event["session_id"].as_str().map(str::to_owned),
            "result" => {
                self.result = event;
                return Pulse::Final;
            }
            _ => {}
        }
        Pulse::Alive
    }

    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let stats = &self.result["stats"];
        let input_tokens = stats.total(&["input_tokens"]);
        // `output_tokens` leaves out thinking, which is billed as output.
        let output_tokens = stats.total(&["total_tokens"]).saturating_sub(input_tokens);
        let mut report = SessionReport {
            finished: self.result["status"] == "success" && exit.is_clean(),
            conversation: self.session,
            usage: Usage { cost_usd: 0.0, input_tokens, output_tokens },
            ..SessionReport::default()
        };
        if !report.finished {
            let error = self.result["error"]["message"].text();
            report.detail = exit.detail(error);
            report.provider_error = provider_error(error, exit);
        }
        report
    }
}

/// The result has no code, but the exit code is the HTTP status less 256. Statuses such as 400 need the message too.
fn provider_error(error: &str, exit: &ProcessExit) -> Option<ProviderError> {
    match exit.code? {
        41 => Some(ProviderError::Login),
        42 if exit.stderr.contains("Error resuming session") => Some(ProviderError::ConversationLost),
        _ if error.is_empty() => None,
        _ if error.contains("exceeds the maximum number of tokens") => Some(ProviderError::ContextFull),
        _ if error.contains("API key not valid") || error.contains("API key expired") => {
            Some(ProviderError::Login)
        }
        _ if error.contains("fetch failed") => Some(ProviderError::Outage),
        code => ProviderError::of_status(u64::try_from(code).ok()? + 256),
    }
}
