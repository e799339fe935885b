//! What surrounds a run: variables, programs on PATH, processes, and the refs that outlast it.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use super::{Project, Running, SLUG, wait_until};

pub fn send(pid: Pid, signal: Signal) {
    rustix::process::kill_process(pid, signal).unwrap();
}

/// A process that has died counts as gone, even where nobody reaps it.
pub fn is_gone(pid: Pid) -> bool {
    let state = || {
        Command::new("ps")
            .args(["-o", "state=", "-p", &pid.as_raw_pid().to_string()])
            .output()
            .unwrap()
            .stdout
    };
    rustix::process::test_kill_process(pid).is_err() || state().trim_ascii().starts_with(b"Z")
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    #[track_caller]
    pub fn await_words(&self, words: &str) {
        wait_until(words, || self.output().stderr.contains(words));
    }
}

impl Project {
    pub fn set_variable(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    /// Runs a script in the checkout, as the person.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Running::start(self.command("sh").args(["-ec", script]))
            .finish()
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    /// Puts a script first on PATH. A child writes it, since a file that this process had open for writing could
    /// not be run until every concurrent child had started.
    pub fn install(&mut self, name: &str, script: &str) {
        fs::write(self.stage(name), script).unwrap();
        self.shell(&format!("cd $STAGE; mkdir -p bin; cp {name} bin; chmod +x bin/{name}"));
        let path = std::env::var("PATH").unwrap();
        self.set_variable("PATH", format!("{}:{path}", self.stage("bin").display()));
    }

    /// A project whose `claude` is the scripted agent, on an API key. `claude.sh` says what a script can use.
    pub fn billed() -> Project {
        let mut project = Project::new();
        project.install("claude", include_str!("claude.sh"));
        project.set_variable("ANTHROPIC_API_KEY", "dummy");
        project
    }

    /// Starts `run` with the `claude` of [`Project::billed`]. The real one confines itself, and this one cannot.
    pub fn start_billed(&self, args: &[&str]) -> Running {
        self.start(&[&["run", "--slug", SLUG, "--no-sandbox", "--agent", "claude"], args].concat())
    }

    pub fn start_billed_tasks(&self, tasks: Value, args: &[&str]) -> Running {
        let plan = self.plan_file(json!({ "tasks": tasks }));
        self.start_billed(&[&["--plan", &plan, "--no-replan"], args].concat())
    }

    /// The lines that sessions have written to this file in `$STAGE`.
    pub fn noted(&self, name: &str) -> Vec<String> {
        self.staged(name).lines().map(String::from).collect()
    }

    /// Waits for a process to write its id to this file in `$STAGE`.
    #[track_caller]
    pub fn await_pid(&self, name: &str) -> Pid {
        assert!(!self.sandbox, "an id from inside the sandbox names another process here; use `unconfined`");
        wait_until(name, || !self.noted(name).is_empty());
        Pid::from_raw(self.noted(name)[0].parse().unwrap()).unwrap()
    }

    /// Whether a commit under one of the run's refs has this file.
    pub fn keeps(&self, file: &str) -> bool {
        !self.git(&["rev-list", "--full-history", "--glob=refs/orchestrate", "--", file]).is_empty()
    }

    /// How many worktrees the project's runs have.
    pub fn spare_worktrees(&self) -> usize {
        let runs = fs::read_dir(self.home().join(".local/state/orchestrate")).into_iter().flatten().flatten();
        let slots = runs.flat_map(|run| fs::read_dir(run.path().join("worktrees"))).flatten().flatten();
        slots.filter(|slot| slot.path().extension().is_none()).count()
    }
}
