//! What Claude Code would load together with the person's and the repository's settings, given to it without them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::agent::adapter::{Invocation, Launch};
use crate::agent::definition::Definition;
use crate::agent::event::{self, Field};
use crate::agent::instructions::{Instructions, Origin};
use crate::agent::program;
use crate::disk;

const SKILL_KEYS: &[&str] = &[
    "argument-hint",
    "arguments",
    "context",
    "description",
    "disable-model-invocation",
    "effort",
    "model",
    "name",
    "when_to_use",
];
const AGENT_KEYS: &[&str] =
    &["description", "disallowedTools", "effort", "maxTurns", "model", "name", "tools"];

/// An added directory gives its `CLAUDE.md` and none of its settings. `home` is the person's `.claude`.
pub fn give_instructions(launch: &Launch, home: &Path, call: &mut Invocation) -> Result<()> {
    let (worktree, mut all) = (launch.worktree, Instructions::default());
    let repository = Origin::Repository(worktree);
    for file in [home.join("CLAUDE.md")].into_iter().chain(Origin::Person.files(&home.join("rules"), "md")) {
        all.add(Origin::Person, &file);
    }
    let is_scoped = |rule: &Path| {
        repository.read(rule).is_some_and(|text| !Definition::parse(&text, &["paths"]).header.is_empty())
    };
    let rules = repository.files(&worktree.join(".claude/rules"), "md");
    let (scoped, rules): (Vec<_>, Vec<_>) = rules.into_iter().partition(|rule| is_scoped(rule));
    let names = ["CLAUDE.md", "AGENTS.md"];
    for file in launch.guide(&names).into_iter().chain([worktree.join(".claude/CLAUDE.md")]).chain(rules) {
        all.add(repository, &file);
    }
    all.add_parts(worktree, [launch.nested_guides(&names), scoped].concat());
    if !all.text.is_empty() {
        let dir = launch.scratch.join("guide");
        disk::replace(&dir.join("CLAUDE.md"), all.text.trim_start())?;
        call.option("--add-dir", Some(dir.display()));
        call.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", 1);
    }
    Ok(())
}

/// Skills, commands and subagents come as two plugins, `user` and `project`.
pub fn give_definitions(launch: &Launch, home: &Path, call: &mut Invocation) -> Result<()> {
    let project = launch.worktree.join(".claude");
    for (name, origin, from) in
        [("user", Origin::Person, home), ("project", Origin::Repository(launch.worktree), &project)]
    {
        let plugin = launch.scratch.join("plugins").join(name);
        let copy = |file: &Path, kept| -> Result<bool> {
            let Some(text) = origin.read(file) else { return Ok(false) };
            disk::replace(&plugin.join(file.strip_prefix(from)?), Definition::parse(&text, kept).render())?;
            Ok(true)
        };
        for (dir, kept) in [("agents", AGENT_KEYS), ("commands", SKILL_KEYS)] {
            origin.files(&from.join(dir), "md").iter().try_for_each(|file| copy(file, kept).map(drop))?;
        }
        let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
        for skill in entries(&from.join("skills")).map(|entry| entry.path()) {
            if copy(&skill.join("SKILL.md"), SKILL_KEYS)? {
                // Its scripts and references are found from the copy.
                let is_other = |name: &str| !name.starts_with('.') && !name.eq_ignore_ascii_case("SKILL.md");
                for entry in entries(&skill).filter(|it| is_other(&it.file_name().to_string_lossy())) {
                    symlink(entry.path(), plugin.join(entry.path().strip_prefix(from)?))?;
                }
            }
        }
        call.option("--plugin-dir", plugin.exists().then(|| plugin.display()));
    }
    Ok(())
}

/// The person's own MCP servers: those for every project, and those for this checkout.
pub fn servers(account: &Path, checkout: Option<&Path>) -> Map<String, Value> {
    let account = event::parse(&program::settings(account));
    let local = checkout.map(|checkout| &account["projects"][&*checkout.to_string_lossy()]);
    let lists = [&account].into_iter().chain(local).filter_map(|it| it["mcpServers"].as_object());
    lists.flatten().map(|(name, server)| (name.clone(), server.clone())).collect()
}

/// The granted ones, as `--mcp-config` takes them. Claude Code would start them outside its sandbox.
pub fn granted_servers(launch: &Launch, account: &Path) -> Result<Map<String, Value>> {
    if launch.servers.is_empty() {
        return Ok(Map::new());
    }
    let mut servers = servers(account, launch.checkout);
    servers.retain(|name, _| launch.servers.contains(name));
    for server in servers.values_mut().filter(|server| server["command"].is_string()) {
        let words = [&server["command"]].into_iter().chain(server["args"].items());
        let words = (launch.confine)(words.map(|word| word.text().to_owned()).collect())?;
        (server["command"], server["args"]) = (json!(words[0]), json!(words[1..]));
    }
    Ok(servers)
}
