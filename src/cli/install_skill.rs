//! `orchestrate install-skill`: the plugin's skill, for someone who has only the binary.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::exit::Exit;
use super::print;
use crate::agent::Kind;
use crate::disk;

const SKILL: &str = include_str!("../../skills/orchestrate/SKILL.md");
const CODEX_POLICY: &str = include_str!("../../skills/orchestrate/agents/openai.yaml");

/// A comment in the front matter, which no model is shown.
const MARK: &str =
    "# `orchestrate install-skill` replaces this file. Delete this line to keep your own edits.";

/// Add /orchestrate to Claude Code, and $orchestrate to Codex
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate install-skill --agent codex")]
pub struct Args {
    /// Only for this one [default: each that is on PATH]
    #[arg(long)]
    agent: Option<Host>,
    /// Replace a skill of the same name that this command did not write
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Host {
    Claude,
    Codex,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let found = [(Host::Claude, Kind::Claude), (Host::Codex, Kind::Codex)].into_iter();
        let found = found.filter(|(_, kind)| kind.adapter().installed()).map(|(host, _)| host);
        let hosts = self.agent.map_or_else(|| found.collect(), |host| vec![host]);
        ensure!(!hosts.is_empty(), "neither `claude` nor `codex` is on PATH; choose one with --agent");
        for host in &hosts {
            let dir = host.skill_dir()?;
            ensure!(
                self.force || is_ours_or_free(&dir),
                "{} holds a skill that this command did not write; move it away, or pass --force to replace it",
                dir.display()
            );
        }
        hosts.into_iter().try_for_each(Host::install)?;
        Ok(Exit::Done)
    }
}

impl Host {
    fn skill_dir(self) -> Result<PathBuf> {
        let home = env::home_dir().context("there is no home directory; set HOME")?;
        let moved = env::var_os("CLAUDE_CONFIG_DIR").filter(|dir| !dir.is_empty());
        let base = match self {
            Host::Claude => moved.map_or_else(|| home.join(".claude"), PathBuf::from),
            Host::Codex => home.join(".agents"),
        };
        Ok(base.join("skills/orchestrate"))
    }

    fn install(self) -> Result<()> {
        let dir = self.skill_dir()?;
        disk::replace(&dir.join("SKILL.md"), SKILL.replacen('\n', &format!("\n{MARK}\n"), 1))?;
        // One host's skills are often a link to the other's, so both get the policy.
        disk::replace(&dir.join("agents/openai.yaml"), CODEX_POLICY)?;
        let (name, command) = match self {
            Host::Claude => ("Claude Code", "/orchestrate"),
            Host::Codex => ("Codex", "$orchestrate"),
        };
        print::result(format!("Installed {}. In {name}, type `{command} <goal>`.", dir.display()));
        Ok(())
    }
}

fn is_ours_or_free(dir: &Path) -> bool {
    let is_free = fs::read_dir(dir).map_or(true, |mut entries| entries.next().is_none());
    is_free || fs::read_to_string(dir.join("SKILL.md")).is_ok_and(|skill| skill.contains(MARK))
}
