//! Gemini CLI: `gemini -p`, confined by the keeper.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::event::{self, Field};
use super::program::{self, Program};
use super::{Adapter, Agent, Billing, Exit, Invocation, Launch, Pulse, Reader, Report, Trouble, Usage};

const PROGRAM: Program = Program { name: "gemini", npm_package: "@google/gemini-cli" };

pub struct Gemini;

impl Adapter for Gemini {
    fn invocation(&self, launch: &Launch) -> Result<Invocation> {
        let words = ["--output-format", "stream-json", "--approval-mode", "yolo", "--prompt", ""];
        let mut call = PROGRAM.invocation(&words, launch.agent);
        call.option("--include-directories", Some(launch.desk.display()));
        call.option("--resume", launch.conversation);
        call.args(&launch.agent.args);
        call.set("GEMINI_CLI_TRUST_WORKSPACE", true);
        call.confine = launch.policy.is_some();
        call.state = vec![home()];
        Ok(call)
    }

    fn owns_variable(&self, name: &str) -> bool {
        name.starts_with("GEMINI_") || name == "GOOGLE_API_KEY"
    }

    fn logins(&self) -> Vec<PathBuf> {
        vec![home().join("oauth_creds.json")]
    }

    fn reader(&self, _: Usage, _: bool) -> Box<dyn Reader> {
        Box::new(Stream::default())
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

    fn preflight(&self, _: bool) -> Result<Billing> {
        PROGRAM.require()?;
        Ok(Billing { text: "Gemini CLI bills its login, and reports no cost".into(), ..Billing::default() })
    }

    fn interactive(&self, agent: &Agent, conversation: Option<&str>) -> Option<Vec<String>> {
        let mut call = PROGRAM.invocation(&[], agent);
        call.option("--resume", conversation);
        Some(call.argv)
    }
}

fn home() -> PathBuf {
    program::directory("GEMINI_CLI_HOME", "").join(".gemini")
}

#[derive(Default)]
struct Stream {
    session: Option<String>,
    result: Value,
}

impl Reader for Stream {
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

    fn finish(self: Box<Self>, exit: &Exit) -> Report {
        let stats = &self.result["stats"];
        let input_tokens = stats.total(&["input_tokens"]);
        // `output_tokens` leaves out thinking, which is billed as output.
        let output_tokens = stats.total(&["total_tokens"]).saturating_sub(input_tokens);
        let mut report = Report {
            finished: self.result["status"] == "success" && exit.is_clean(),
            conversation: self.session,
            usage: Usage { cost_usd: 0.0, input_tokens, output_tokens },
            ..Report::default()
        };
        if !report.finished {
            let error = self.result["error"]["message"].text();
            report.detail = exit.detail(error);
            report.trouble = trouble(error, exit);
        }
        report
    }
}

/// The result has no code, but the exit code is the HTTP status less 256. Statuses such as 400 need the message too.
fn trouble(error: &str, exit: &Exit) -> Option<Trouble> {
    match exit.code? {
        41 => Some(Trouble::Login),
        42 if exit.stderr.contains("Error resuming session") => Some(Trouble::ConversationLost),
        _ if error.is_empty() => None,
        _ if error.contains("exceeds the maximum number of tokens") => Some(Trouble::ContextFull),
        _ if error.contains("API key not valid") || error.contains("API key expired") => Some(Trouble::Login),
        _ if error.contains("fetch failed") => Some(Trouble::Outage),
        code => Trouble::of_status(u64::try_from(code).ok()? + 256),
    }
}
