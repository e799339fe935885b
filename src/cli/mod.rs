//! The command line: one file for each verb, or for a few that differ only in what they ask.

mod andon;
mod approve;
mod ask;
mod attach;
mod base_checks;
mod check;
mod ci;
mod clean;
mod completions;
mod context;
mod demo;
mod diff;
mod doctor;
mod drive;
mod exit;
mod feedback;
mod github;
mod handoff;
mod help;
mod init;
mod install_skill;
mod limits;
mod list;
mod logs;
mod merge;
mod merge_checks;
mod offer;
mod outcome;
mod outgoing;
mod pr;
mod preflight;
mod print;
mod prompt;
mod publish;
mod report;
mod resume;
mod reviews;
mod rewind;
mod run;
mod stacks;
mod status;
mod steer;
mod stop;
mod sync;
mod tickets;
mod trial;
mod validate;
mod wait;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::job::JobDir;
use context::RunContext;
use exit::Exit;

/// Turns one large goal into a tree of coding-agent sessions, and leaves one branch that passes your checks.
#[derive(Parser)]
#[command(name = "orchestrate", version, max_term_width = 100)]
#[command(after_help = "Example:\n  orchestrate run \"Add a REST API with tests\" --check \"cargo test\"")]
pub struct Cli {
    /// The run's name. Left out, it is the only live run, else the latest
    #[arg(long, global = true, value_name = "NAME")]
    slug: Option<String>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Run(Box<run::Args>),
    Resume(resume::Args),
    Stop(stop::Args),
    Wait(wait::Args),
    Status(status::Args),
    Watch(watch::Args),
    List(list::Args),
    Logs(logs::Args),
    Handoff(handoff::Args),
    Prompt(prompt::Args),
    Andon(andon::Args),
    Approve(approve::Args),
    Tell(steer::TellArgs),
    Ask(ask::Args),
    Answer(steer::AnswerArgs),
    Retry(steer::RetryArgs),
    Drop(steer::DropArgs),
    Attach(attach::Args),
    Grant(steer::GrantArgs),
    Revoke(steer::RevokeArgs),
    Report(report::Args),
    Diff(diff::Args),
    Sync(sync::Args),
    Merge(merge::Args),
    Pr(pr::Args),
    Clean(clean::Args),
    Check(check::Args),
    Validate(validate::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Demo(demo::Args),
    InstallSkill(install_skill::Args),
    Completions(completions::Args),
    /// Keep one job: the engine starts this
    #[command(hide = true)]
    Keep {
        dir: PathBuf,
    },
    /// Run a tool and record its tests: a check's wrappers start this
    #[command(hide = true)]
    Wrap {
        hooks: PathBuf,
        tool: String,
        #[arg(last = true)]
        args: Vec<std::ffi::OsString>,
    },
    /// Bring a job's services into a command's own network: the command's shell starts this
    #[command(hide = true)]
    Bridge {
        socket: PathBuf,
    },
    /// Keep one job on a node of a cluster: Slurm starts this
    #[command(hide = true)]
    Node(crate::slurm::Assignment),
    /// Show one session until it ends: `--panes` starts this
    #[command(hide = true)]
    Pane {
        dir: PathBuf,
    },
    /// Be the engine of a detached run: `--detach` starts this
    #[command(hide = true)]
    Engine,
}

impl Verb {
    /// Whether a session may use it. The rest start runs, give a person's consent, or go outward.
    fn is_for_agents_too(&self) -> bool {
        matches!(
            self,
            Verb::Ask(_)
                | Verb::Check(_)
                | Verb::Validate(_)
                | Verb::Status(_)
                | Verb::List(_)
                | Verb::Logs(_)
                | Verb::Handoff(_)
                | Verb::Prompt(_)
                | Verb::Keep { .. }
                | Verb::Wrap { .. }
                | Verb::Bridge { .. }
        )
    }
}

/// The command line as people see it.
pub fn command() -> clap::Command {
    help::grouped(Cli::command())
}

pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let exit = dispatch(cli).unwrap_or_else(|error| {
        print::error(&error);
        if error.is::<merge_checks::Interruption>() { Exit::Stopped } else { Exit::Refused }
    });
    ExitCode::from(exit as u8)
}

fn dispatch(Cli { slug, verb }: Cli) -> Result<Exit> {
    if std::env::var_os("ORCHESTRATE_ROLE").is_some_and(|role| !role.is_empty()) && !verb.is_for_agents_too()
    {
        bail!(
            "this command is for the person who runs orchestrate, and ORCHESTRATE_ROLE says that this is a session. \
             Write your handoff, or use `orchestrate ask`"
        );
    }
    let context = || RunContext::find(slug.as_deref());
    match verb {
        Verb::Run(args) => args.run(slug),
        Verb::Resume(args) => args.run(&context()?),
        Verb::Stop(args) => args.run(&context()?),
        Verb::Wait(args) => args.run(&context()?),
        Verb::Status(args) => args.run(&context()?),
        Verb::Watch(args) => args.run(&context()?),
        Verb::List(args) => args.run(),
        Verb::Logs(args) => args.run(&context()?),
        Verb::Handoff(args) => args.run(&context()?),
        Verb::Prompt(args) => args.run(&context()?),
        Verb::Andon(args) => args.run(&context()?),
        Verb::Approve(args) => args.run(&context()?),
        Verb::Tell(args) => args.run(&context()?),
        Verb::Ask(args) => args.run(),
        Verb::Answer(args) => args.run(&context()?),
        Verb::Retry(args) => args.run(&context()?),
        Verb::Drop(args) => args.run(&context()?),
        Verb::Attach(args) => args.run(&context()?),
        Verb::Grant(args) => args.run(&context()?),
        Verb::Revoke(args) => args.run(&context()?),
        Verb::Report(args) => args.run(&context()?),
        Verb::Diff(args) => args.run(&context()?),
        Verb::Sync(args) => args.run(&context()?),
        Verb::Merge(args) => args.run(&context()?),
        Verb::Pr(args) => args.run(&context()?),
        Verb::Clean(args) => args.run(slug.as_deref()),
        Verb::Check(args) => args.run(),
        Verb::Validate(args) => args.run(),
        Verb::Init(args) => args.run(),
        Verb::Doctor(args) => args.run(),
        Verb::Demo(args) => args.run(),
        Verb::InstallSkill(args) => args.run(),
        Verb::Completions(args) => args.run(&Cli::command()),
        Verb::Keep { dir } => crate::session::keep(&JobDir(dir)).map(|()| Exit::Done),
        Verb::Wrap { hooks, tool, args } => {
            std::process::exit(crate::runner::run_wrapped(&hooks, &tool, &args)?)
        }
        Verb::Bridge { socket } => crate::session::serve_bridge(&socket).map(|()| Exit::Done),
        Verb::Node(assignment) => crate::slurm::serve(&assignment).map(|()| Exit::Done),
        Verb::Pane { dir } => Ok(logs::pane(&JobDir(dir))),
        Verb::Engine => drive::as_daemon(&context()?),
    }
}
