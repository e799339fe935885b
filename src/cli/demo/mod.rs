//! `orchestrate demo`: a real run, on a throw-away project, with a scripted agent.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::exit::Exit;
use super::print;
use crate::disk;
use crate::settings::Span;
use crate::text::shell_path;

const GOAL: &str = "Add spending reports and a CSV export, with tests and docs";
const SLUG: &str = "demo";

/// Watch a whole run on a throw-away project. The agent is scripted, so it needs no account
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate demo --pace 2s")]
pub struct Args {
    /// A new or empty directory to work in [default: a temporary one, which is kept]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How long each session takes. Slow it down to watch from another terminal
    #[arg(long, value_name = "DUR", default_value = "200ms")]
    pace: Span,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let dir = self.directory()?;
        let (project, agent) = (dir.join("spend"), dir.join("agent.sh"));
        fs::create_dir(&project).with_context(|| format!("cannot create {}", project.display()))?;
        disk::replace(&agent, include_str!("agent.sh"))?;
        let made = isolated("sh", &dir, &project).args(["-c", include_str!("project.sh")]).output();
        let made = made.context("cannot run sh")?;
        ensure!(
            made.status.success(),
            "cannot make the demo's project, which needs git: {}",
            String::from_utf8_lossy(&made.stderr)
        );
        print::aside(format!(
            "This is a demo. The agent is scripted: no model is called, and nothing is spent or sandboxed.\n\
             The engine, the worktrees, the checks and the merges are real.\n\n\
             Project: {} (an expense log in sh)\nGoal:    {GOAL}",
            project.display()
        ));
        print::aside("");

        let agent = format!("sh {} {}", shell_path(&agent), self.pace.0.as_secs_f64());
        let mut run = isolated(env::current_exe()?, &dir, &project);
        run.args(["run", GOAL, "--slug", SLUG, "--yes", "--no-sandbox", "--agent-cmd", &agent]);
        // Ctrl-C is for the run, which must have stopped before the shell's prompt comes back.
        signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default())?;
        let code = run.status().context("cannot start the demo's run")?.code();
        let exit = [Exit::Done, Exit::Refused, Exit::Stopped].into_iter().find(|&it| code == Some(it as i32));
        print::result(tour(&dir, &project, exit == Some(Exit::Done))?);
        Ok(exit.unwrap_or(Exit::Failed))
    }

    fn directory(&self) -> Result<PathBuf> {
        let Some(dir) = &self.dir else {
            let dir = tempfile::Builder::new().prefix("orchestrate-demo-").tempdir();
            return Ok(dir.context("cannot make a temporary directory; choose one with --dir")?.keep());
        };
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        ensure!(
            dir.read_dir()?.next().is_none(),
            "{} is not empty; give --dir a new or empty directory",
            dir.display()
        );
        Ok(dir.canonicalize()?)
    }
}

/// A command that reads none of the person's settings, git's or ours, and keeps its state in `dir`.
fn isolated(program: impl AsRef<Path>, dir: &Path, project: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        command.env_remove(name);
    }
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("XDG_CONFIG_HOME", dir.join("config")).env("XDG_STATE_HOME", dir.join("state"));
    command.current_dir(project).stdin(Stdio::null());
    command
}

fn tour(dir: &Path, project: &Path, is_done: bool) -> Result<String> {
    // Whoever started this by a path, as `cargo run` does, may not have it on PATH.
    let is_on_path = env::args_os().next().is_some_and(|name| name == "orchestrate");
    let program = if is_on_path { "orchestrate".into() } else { shell_path(env::current_exe()?) };
    let story = match is_done {
        true => "The script made two mistakes. A check caught one, and a verifier the other.\n",
        false => "",
    };
    Ok(format!(
        "\n{story}To look around:\n  cd {}\n  {program} status\n  git log --stat orch/{SLUG}/result\n  \
         cat .orchestrate/{SLUG}/report.md\n  cat .orchestrate/{SLUG}/handoffs/export.md\n\
         All of the demo is in {}. Delete that when you are done.",
        shell_path(project),
        dir.display()
    ))
}
