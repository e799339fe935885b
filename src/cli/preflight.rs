//! What must work before anything is spent, and what a person should know at the start.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::print;
use crate::agent::{Billing, Kind};
use crate::engine::withheld;
use crate::git::{Oid, Repo};
use crate::plan::TaskSpec;
use crate::run::Workflow;
use crate::settings::{self, Executor, Settings};
use crate::{ecosystem, engine, session, slurm, text};

/// Proves the cluster, the sandbox and each agent that the settings or these tasks name, and says who pays for each.
pub fn check<'a>(
    repo: &Repo,
    settings: &Settings,
    tasks: impl Iterator<Item = &'a TaskSpec>,
) -> Result<Vec<Billing>> {
    settings.panes.then(crate::view::check_panes).transpose()?;
    if settings.executor == Executor::Slurm {
        slurm::preflight(repo, &settings.slurm)?;
    }
    find_agent_cmd(Some(repo), settings)?;
    let kinds =
        settings.agents.all().into_iter().map(|agent| agent.kind).chain(tasks.filter_map(|task| task.agent));
    let kinds = kinds.filter(|&kind| kind != Kind::Manual).collect::<BTreeSet<_>>();
    note_unknown_servers(repo, settings, &kinds);
    let billings =
        kinds.into_iter().map(|kind| kind.adapter().preflight(settings.sandbox)).collect::<Result<_>>()?;
    if settings.sandbox {
        session::probe_sandbox()?;
    }
    Ok(billings)
}

fn note_unknown_servers(repo: &Repo, settings: &Settings, kinds: &BTreeSet<Kind>) {
    for (name, grant) in settings.grants.iter().filter(|(_, grant)| !grant.mcp.is_empty()) {
        let known = Vec::from_iter(kinds.iter().flat_map(|kind| kind.adapter().mcp_servers(repo.checkout())));
        for server in grant.mcp.iter().filter(|server| !known.contains(server)) {
            print::aside(format!(
                "The grant `{name}` names the MCP server `{server}`, which no session can get. Add it to your own settings for the agent."
            ));
        }
    }
}

/// Fails if `--agent-cmd` starts with a program that no session would find.
pub fn find_agent_cmd(repo: Option<&Repo>, settings: &Settings) -> Result<()> {
    for command in settings.agents.all().into_iter().filter_map(|agent| agent.command.as_deref()) {
        if let Some(program) = missing_program(repo, settings, command)? {
            bail!(
                "the agent's command starts with `{program}`, which is not installed; install it, or mend --agent-cmd"
            );
        }
    }
    Ok(())
}

/// The same for the tasks' own commands, which are not tried on the base. A set-up could install their programs.
pub fn find_task_programs(repo: &Repo, base: &Oid, settings: &Settings, tasks: &[TaskSpec]) -> Result<()> {
    let own = |task: &'_ TaskSpec| {
        [task.checks.clone(), task.measurements.iter().map(|it| it.command.clone()).collect()].concat()
    };
    let mut seen = BTreeSet::new();
    for (task, command) in tasks.iter().flat_map(|task| own(task).into_iter().map(move |it| (task, it))) {
        let is_new = seen.insert(command.split_whitespace().next().map(String::from));
        let Some(program) =
            is_new.then(|| missing_program(Some(repo), settings, &command)).transpose()?.flatten()
        else {
            continue;
        };
        let has_setup = match &settings.workspace.setup {
            Some(script) => !script.trim().is_empty(),
            None => !ecosystem::installs(repo.files(base)?.iter().map(String::as_str)).is_empty(),
        };
        ensure!(
            has_setup,
            "`{command}`, of the task {}, needs `{program}`, which is not installed; install it, or have `setup` do so",
            task.name
        );
    }
    Ok(())
}

/// The program with which the command starts, or the script that it gives a shell, if no job would find that.
fn missing_program(repo: Option<&Repo>, settings: &Settings, command: &str) -> Result<Option<String>> {
    if settings.executor == Executor::Slurm
        || settings.workspace.env.contains_key("PATH")
        || command.contains("PATH=")
    {
        return Ok(None);
    }
    let is_plain = |word: &String| word.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    let mut words = shlex::Shlex::new(command).skip_while(|word| word.contains('='));
    // A relative path leads into the worktree, where the set-up may make the program.
    let Some(program) =
        words.next().filter(|word| is_plain(word) && (word.starts_with('/') || !word.contains('/')))
    else {
        return Ok(None);
    };
    let is_in_venv =
        repo.and_then(Repo::checkout).is_some_and(|it| it.join(".venv/bin").join(&program).exists());
    // Every job is given this program.
    let is_supplied = is_in_venv || program == "orchestrate";
    let search = Command::new("/bin/sh").args(["-c", r#"command -v -- "$0""#, &program]).output()?;
    let is_interpreter = ["sh", "bash", "python", "python3", "node"].contains(&program.as_str());
    let script = words
        .next()
        .filter(|it| is_interpreter && is_plain(it) && it.starts_with('/') && !Path::new(it).exists());
    Ok(if search.status.success() || is_supplied { script } else { Some(program) })
}

/// Where runs' homes go.
pub fn state_dir(repo: &Repo) -> Result<PathBuf> {
    let state_dir = settings::state_dir()?;
    let nearest = state_dir.ancestors().find_map(|dir| dir.canonicalize().ok()).unwrap_or_default();
    ensure!(
        repo.checkout().is_none_or(|checkout| !nearest.starts_with(checkout)),
        "worktrees would go in {}, inside your checkout, where build tools would find its files; set XDG_STATE_HOME to a directory outside it",
        state_dir.display()
    );
    fs::create_dir_all(&state_dir).with_context(|| format!("cannot create {}", state_dir.display()))?;
    Ok(state_dir.canonicalize()?)
}

pub fn announce(settings: &Settings, billings: &[Billing]) {
    let limits = &settings.limits;
    for billing in billings {
        print::aside(format!("Billing: {}.", billing.text));
    }
    let parts = [
        Some(format!("{} at once", Workflow(settings).sessions_at_once())),
        Some(text::count(limits.max_sessions, "session")),
        limits.budget.map(|usd| format!("{usd:.2} USD")),
        limits.until.map(|until| format!("until {}", text::local_time(until, "%a %H:%M"))),
    ];
    print::aside(format!("Limits: {}.", parts.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    if let (Executor::Slurm, Some(remote)) = (settings.executor, &settings.slurm.remote) {
        print::aside(format!(
            "Workers, verifiers and checks run on Slurm's nodes, with the logins and the sandbox there. Commits and \
             prompts go through {remote}. Ignored files, such as those in `copy`, stay here."
        ));
    }
    if let Some(notice) = withheld::notice(settings) {
        print::aside(format!("Withheld from checks: {notice}."));
    }
    if !settings.sandbox {
        print::aside("The sandbox is off: sessions and checks can write whatever you can.");
    }
    if engine::on_battery() {
        print::aside("This machine is on battery. Plug it in before you leave, and leave its lid open.");
    }
}
