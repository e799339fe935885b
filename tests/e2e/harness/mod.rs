//! A throw-away project with a hermetic environment, and ways to run `orchestrate` in it.

pub mod expect;
pub mod github;
pub mod machine;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_orchestrate");

/// The slug that [`Project::run`] gives its run, and that run's result branch.
pub const SLUG: &str = "t";
pub const RESULT: &str = "orch/t/result";

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

static HAS_SANDBOX: LazyLock<bool> = LazyLock::new(|| orchestrate::session::probe_sandbox().is_ok());

pub struct Project {
    pub dir: TempDir,
    /// The checkout.
    pub root: PathBuf,
    /// More variables for every command.
    pub env: Vec<(String, String)>,
    /// Whether its runs have the sandbox on. They do wherever the machine has one.
    sandbox: bool,
}

#[derive(Debug)]
pub struct Output {
    /// `None` if it was killed.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background. It is killed if the test ends first.
pub struct Running {
    pub child: Child,
    logs: TempDir,
}

/// A worker for a plan.
pub fn worker(name: &str) -> Value {
    json!({ "name": name, "type": "worker", "scopedGoal": format!("Do {name}") })
}

/// A task for a plan: a worker, with these fields added or changed.
pub fn task(name: &str, fields: Value) -> Value {
    let mut task = worker(name);
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

/// A script's command that answers with this revision.
pub fn revise(revision: Value) -> String {
    format!("plan {}", orchestrate::text::shell_word(&revision.to_string()))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Project {
    /// A repository on `main` with one commit, and an agent that does the plain thing.
    pub fn new() -> Project {
        let project = Project::without_repository("repo");
        project.git(&["init", "-q", "-b", "main"]);
        project.write("README.md", "A project.\n");
        project.commit();
        project
    }

    pub fn without_repository(name: &str) -> Project {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join(name);
        let project = Project { root, dir, env: Vec::new(), sandbox: *HAS_SANDBOX };
        for dir in [project.root.clone(), project.home(), project.stage("prompts"), project.stage("signals")]
        {
            fs::create_dir_all(dir).unwrap();
        }
        fs::write(project.home().join(".gitconfig"), "[user]\nname = Tester\nemail = tester@example.com\n")
            .unwrap();
        fs::write(project.stage("agent.sh"), include_str!("agent.sh")).unwrap();
        project.script("");
        project.write_user_config("");
        project
    }

    /// For a test of `--no-sandbox`, or one whose sessions must share process ids or files with it.
    pub fn unconfined(mut self) -> Project {
        self.sandbox = false;
        self
    }

    /// The arguments that turn the sandbox off, if it is to be.
    pub fn confinement(&self) -> &'static [&'static str] {
        if self.sandbox { &[] } else { &["--no-sandbox"] }
    }

    pub fn home(&self) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join("home")
    }

    /// A file in the directory that sessions know as `$STAGE`.
    pub fn stage(&self, name: &str) -> PathBuf {
        self.home().with_file_name("stage").join(name)
    }

    /// What the agent does before the plain thing. `agent.sh` says what it can use.
    pub fn script(&self, script: &str) {
        fs::write(self.stage("script.sh"), script).unwrap();
    }

    pub fn write(&self, path: &str, contents: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", "A commit"]);
    }

    /// A program in the checkout, with nothing of the tester's environment but PATH.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env_clear().stdin(Stdio::null());
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home())
            .env("STAGE", self.stage(""));
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", self.dir.path())
            .env("TZ", "UTC");
        command.envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Running::start(self.command("git").args(args)).finish().exits(0).stdout.trim_end().to_owned()
    }

    /// Runs any verb to its end.
    pub fn orchestrate(&self, args: &[&str]) -> Output {
        self.start(args).finish()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.command(BINARY).args(args))
    }

    /// Starts `run` with the scripted agent, and these arguments.
    pub fn start_run(&self, args: &[&str]) -> Running {
        let run = ["run", "--slug", SLUG, "--agent-cmd", "sh \"$STAGE/agent.sh\""];
        self.start(&[&run, self.confinement(), args].concat())
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.start_run(args).finish()
    }

    /// Writes a plan file with these fields, and returns its path.
    pub fn plan_file(&self, fields: Value) -> String {
        let mut plan = json!({ "goal": "The goal", "rootSlug": SLUG });
        plan.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        fs::write(self.stage("plan.json"), plan.to_string()).unwrap();
        self.stage("plan.json").display().to_string()
    }

    /// Starts a run of these tasks, with no root planner.
    pub fn start_tasks(&self, tasks: Value, args: &[&str]) -> Running {
        self.start_run(
            &[&["--plan", &self.plan_file(json!({ "tasks": tasks })), "--no-replan"], args].concat(),
        )
    }

    pub fn run_tasks(&self, tasks: Value, args: &[&str]) -> Output {
        self.start_tasks(tasks, args).finish()
    }

    /// A path in the run's folder, by way of the link in the checkout.
    pub fn file(&self, path: &str) -> PathBuf {
        self.root.join(".orchestrate").join(SLUG).join(path)
    }

    /// The text of a file in the run's folder, or nothing if it is not there.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.file(path)).unwrap_or_default()
    }

    /// `status --json`, or null before there is a run.
    pub fn state(&self) -> Value {
        serde_json::from_str(&self.orchestrate(&["status", "--json"]).stdout).unwrap_or_default()
    }

    /// The task's entry in [`Project::state`], or null.
    pub fn task(&self, path: &str) -> Value {
        let state = self.state();
        state["tasks"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|task| task["path"] == path)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_status(&self, path: &str, status: &str) {
        wait_until(&format!("{path} is {status}"), || self.task(path)["status"] == status);
    }

    /// The `$WHO` of each session so far, in the order in which they started.
    pub fn sessions(&self) -> Vec<String> {
        fs::read_to_string(self.stage("sessions")).unwrap_or_default().lines().map(String::from).collect()
    }

    /// The prompt of the `number`th session of `who`.
    #[track_caller]
    pub fn prompt(&self, who: &str, number: usize) -> String {
        let path = self.stage(&format!("prompts/{}.{number}", who.replace('/', ".")));
        fs::read_to_string(path)
            .unwrap_or_else(|_| panic!("no session {number} of {who} in {:?}", self.sessions()))
    }

    pub fn signal(&self, name: &str) {
        fs::write(self.stage("signals").join(name), "").unwrap();
    }

    #[track_caller]
    pub fn await_signal(&self, name: &str) {
        wait_until(name, || self.stage("signals").join(name).exists());
    }

    /// The files on the result branch.
    pub fn landed(&self) -> Vec<String> {
        self.git(&["ls-tree", "-r", "--name-only", RESULT]).lines().map(String::from).collect()
    }
}

impl Drop for Project {
    /// A detached engine and its keepers would outlive a test that failed.
    fn drop(&mut self) {
        if self.root.join(".git/orchestrate").join(SLUG).exists() && self.state()["sessions"] != json!([])
            || self.state()["status"] == "running"
        {
            self.orchestrate(&["stop", "--now"]);
            self.orchestrate(&["wait"]);
        }
    }
}

impl Running {
    /// Its output goes to files, so that nothing that it leaves behind can hold a pipe open.
    pub fn start(command: &mut Command) -> Running {
        let logs = tempfile::tempdir().unwrap();
        let log = |name| fs::File::create(logs.path().join(name)).unwrap();
        Running { child: command.stdout(log("out")).stderr(log("err")).spawn().unwrap(), logs }
    }

    /// What it has printed so far.
    pub fn output(&self) -> Output {
        let read =
            |name| String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned();
        Output { code: None, stdout: read("out"), stderr: read("err") }
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let since = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Output { code: status.code(), ..self.output() };
            }
            assert!(since.elapsed() < PATIENCE, "the command hangs:\n{}", self.output().stderr);
            std::thread::sleep(
                Duration::from_millis(2).max(since.elapsed() / 20).min(Duration::from_millis(50)),
            );
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    /// Asserts that one of its two streams has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Output {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.stderr,
            self.stdout
        );
        self
    }
}
