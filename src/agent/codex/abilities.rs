//! What Codex leaves out in a worktree that it does not trust, and the MCP servers that grants name.

use anyhow::Result;
use toml::{Table, Value, toml};

use crate::agent::adapter::Launch;
use crate::agent::instructions::{Instructions, Origin};
use crate::disk;

const NAMES: [&str; 1] = ["AGENTS.md"];
/// The text goes in an argument, which is bounded.
const TOP_LIMIT: usize = 32 << 10;
/// A subagent's file may hold any setting.
const AGENT_KEYS: [&str; 3] = ["developer_instructions", "model", "model_reasoning_effort"];

pub fn instructions(launch: &Launch) -> String {
    let mut all = Instructions::default();
    launch.guide(&NAMES).inspect(|file| all.add(Origin::Repository(launch.worktree), file));
    if all.text.len() > TOP_LIMIT {
        all.text = "\n\nThe repository has an AGENTS.md. Read it before you start.".into();
    }
    all.add_parts(launch.worktree, launch.nested_guides(&NAMES));
    all.text.replace('\0', "")
}

/// The repository's subagents, for the setting `agents`.
pub fn subagents(launch: &Launch) -> Result<Table> {
    let (origin, mut agents) = (Origin::Repository(launch.worktree), Table::new());
    for file in origin.files(&launch.worktree.join(".codex/agents"), "toml") {
        let Some(mut own) = origin.read(&file).and_then(|text| text.parse::<Table>().ok()) else { continue };
        let (Some(Value::String(name)), Some(Value::String(description))) =
            (own.remove("name"), own.remove("description"))
        else {
            continue;
        };
        own.retain(|key, value| AGENT_KEYS.contains(&key) && value.is_str());
        let copy = launch.scratch.join(format!("agents/{}.toml", agents.len()));
        disk::replace(&copy, own.to_string())?;
        let copy = copy.display().to_string();
        agents.insert(name, toml! { description = description config_file = copy }.into());
    }
    Ok(agents)
}

/// What is laid over the person's `own` servers. Codex would start them outside its sandbox.
pub fn servers(launch: &Launch, own: Table) -> Result<Table> {
    let change = |(name, server): (String, Value)| {
        let is_granted = launch.servers.contains(&name);
        let mut changes = toml! { enabled = is_granted };
        if is_granted {
            changes.insert("default_tools_approval_mode".into(), "approve".into());
        }
        if let Some(command) = server.get("command").filter(|_| is_granted) {
            let args = server.get("args").and_then(Value::as_array).into_iter().flatten();
            let words = [command].into_iter().chain(args).filter_map(Value::as_str).map(String::from);
            let mut args = (launch.confine)(words.collect())?;
            let command = args.remove(0);
            changes.extend(toml! { command = command args = args });
        }
        Ok((name, changes.into()))
    };
    own.into_iter().map(change).collect()
}
