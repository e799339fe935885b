//! A repository, a home directory and a state directory, all thrown away after the test.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::RwLock;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use orchestrate::agent::{Agent, Kind, Usage};
use orchestrate::disk;
use orchestrate::git::Oid;
use orchestrate::job::{
    CheckOutcome, ChecksSpec, Confinement, Home, JobDir, JobResult, JobSpec, Outcome, Pool, Role,
    SessionOutcome, SessionSpec, Slot, Work, Workspace,
};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const HAND_OFF: &str = "printf '## Status\\nsuccess\\n' > \"$ORCHESTRATE_OUTBOX/handoff.md\"";
const GENEROUS: SignedDuration = SignedDuration::from_mins(5);

static MACHINE: RwLock<()> = RwLock::new(());
thread_local! {
    /// The test's hold on [`MACHINE`], which ends with its thread.
    static HOLD: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Keeps every other test waiting. One that binds a socket outside `/tmp` calls this first: every sandbox on the machine
/// hides that socket, and cannot start at the instant when it is deleted.
pub fn run_alone() {
    HOLD.take();
    HOLD.set(Some(Box::new(MACHINE.write())));
}

pub struct Rig {
    _scratch: TempDir,
    pub root: PathBuf,
    pub repo: PathBuf,
    /// The keeper's whole environment.
    pub env: Vec<(String, String)>,
    pub workspace: Workspace,
    pub confinement: Confinement,
    jobs: Cell<u32>,
}

impl Rig {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(dir: &Path) -> Self {
        HOLD.with_borrow_mut(|hold| _ = hold.get_or_insert_with(|| Box::new(MACHINE.read())));
        let scratch = tempfile::tempdir_in(dir).unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let mut rig = Self {
            repo: root.join("repo"),
            root,
            _scratch: scratch,
            env: Vec::new(),
            workspace: Workspace::default(),
            confinement: Confinement::default(),
            jobs: Cell::new(0),
        };
        rig.set("PATH", format!("{}/bin:{}", rig.root.display(), std::env::var("PATH").unwrap()));
        rig.set("HOME", rig.root.join("home").display());
        rig.set("RIG", rig.root.clone().display());
        rig.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        rig.write("repo/a.txt", "one\n");
        rig.git(&["init", "-q", "-b", "main"]);
        rig.commit(&[]);
        rig
    }

    pub fn sandboxed() -> Self {
        let mut rig = Self::new();
        rig.confinement.sandbox = true;
        rig
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    pub fn write(&self, path: &str, contents: &str) {
        disk::replace(&self.root.join(path), contents).unwrap();
    }

    /// Puts a shell script on the keeper's `PATH`.
    pub fn program(&self, name: &str, script: &str) {
        self.write(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.root.join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.repo).env_clear().envs(self.env.clone());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.run("git", arguments)
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        for (path, contents) in files {
            self.write(&format!("repo/{path}"), contents);
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "Change files"]);
    }

    /// A file as a session's snapshot has it.
    pub fn saved(&self, outcome: &SessionOutcome, path: &str) -> String {
        self.git(&["show", &format!("{}:{path}", outcome.work.as_ref().unwrap().commit)])
    }

    pub fn changed(&self, outcome: &SessionOutcome) -> String {
        self.git(&["diff", "--name-only", "HEAD", outcome.work.as_ref().unwrap().commit.as_str()])
    }

    /// Waits for a script to write a line to `$RIG/<name>`, and gives it.
    pub fn line(&self, name: &str) -> String {
        eventually(name, || read(&self.root.join(name)).ends_with('\n'));
        read(&self.root.join(name)).trim().to_owned()
    }

    pub fn session(&self, script: &str) -> Job {
        self.session_with(script, |_| {})
    }

    pub fn session_with(&self, script: &str, adjust: impl FnOnce(&mut SessionSpec)) -> Job {
        let mut session = SessionSpec {
            needs_setup: false,
            commit_hook: None,
            role: Role::Worker,
            task: "api/routes".into(),
            target: None,
            agent: Agent { kind: Kind::Command, model: None, args: Vec::new(), command: Some(script.into()) },
            conversation: None,
            used_before: Usage::default(),
            reservation: None,
            may_use_overage: false,
            timeout: GENEROUS,
            idle_timeout: GENEROUS,
            work_ref: format!("refs/orchestrate/demo/work/{}", self.jobs.get()),
            from: None,
            lane_files: Vec::new(),
            left_out: Vec::new(),
            unresolved: Vec::new(),
        };
        adjust(&mut session);
        self.job(Pool::Work, Work::Session(Box::new(session)))
    }

    pub fn checks(&self, commands: &[&str]) -> Job {
        self.checks_within(commands, GENEROUS)
    }

    pub fn checks_within(&self, commands: &[&str], timeout: SignedDuration) -> Job {
        let commands = commands.iter().map(|&command| command.to_owned()).collect();
        self.job(
            Pool::Check,
            Work::Checks(ChecksSpec {
                commands,
                timeout,
                test_reports: Vec::new(),
                protect: Vec::new(),
                known_failures: false,
            }),
        )
    }

    fn job(&self, pool: Pool, work: Work) -> Job {
        let name = format!("{:04}-job", self.jobs.replace(self.jobs.get() + 1));
        let kind = if pool == Pool::Check { "checks" } else { "sessions" };
        let dir = JobDir(self.repo.join(".git/orchestrate/demo").join(kind).join(&name));
        let spec = JobSpec {
            min_free_mb: 0,
            name,
            slug: "demo".into(),
            git_dir: self.repo.join(".git"),
            checkout: Some(self.repo.clone()),
            home: Home(self.root.join("home/.local/state/orchestrate/demo")),
            slot: Slot { pool, number: 0 },
            port: 20_000 + fastrand::u16(..1000) * 10,
            commit: Oid::new(self.git(&["rev-parse", "HEAD"])),
            base: None,
            merge: None,
            shared_paths: Vec::new(),
            before: None,
            fresh: false,
            empty_cache: false,
            workspace: self.workspace.clone(),
            confinement: self.confinement.clone(),
            work,
        };
        disk::replace(&dir.prompt(), "Do the task.\n").unwrap();
        Job { dir, spec, env: self.env.clone() }
    }
}

pub struct Job {
    pub dir: JobDir,
    pub spec: JobSpec,
    pub env: Vec<(String, String)>,
}

impl Job {
    pub fn spawn(&self) -> Keeper {
        disk::replace(&self.dir.spec(), disk::json(&self.spec).unwrap()).unwrap();
        let mut command = Command::new(binary());
        command.arg("keep").arg(&self.dir.0).env_clear().envs(self.env.clone()).stdin(Stdio::null());
        Keeper(command.spawn().unwrap())
    }

    pub fn keep(&self) -> JobResult {
        self.spawn().finish();
        self.result()
    }

    pub fn result(&self) -> JobResult {
        disk::read_json::<Outcome>(&self.dir.exit()).unwrap().result
    }

    /// Runs a keeper, which does nothing if one has finished, and gives the session's outcome.
    pub fn outcome(&self) -> SessionOutcome {
        match self.keep() {
            JobResult::Session(outcome) => *outcome,
            other => panic!("not a session's outcome: {other:?}"),
        }
    }

    pub fn verdicts(&self) -> Vec<CheckOutcome> {
        match self.keep() {
            JobResult::Checks(outcomes) => outcomes,
            other => panic!("not the outcome of checks: {other:?}"),
        }
    }

    pub fn assert_green(&self) {
        for (index, verdict) in self.verdicts().iter().enumerate() {
            assert!(
                verdict.passed,
                "check {index}, {}: {}",
                verdict.ending,
                read(&self.dir.check_output(index))
            );
        }
    }

    /// Runs the session, and gives its standard output.
    pub fn printed(&self) -> String {
        self.outcome();
        read(&self.dir.output())
    }

    pub fn outbox(&self) -> PathBuf {
        self.spec.home.outbox(&self.spec.name)
    }
}

pub struct Keeper(Child);

impl Keeper {
    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }

    pub fn kill(mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Drop for Keeper {
    /// A test that fails leaves no process behind.
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
            let _ = self.0.wait();
        }
    }
}

/// A user who cannot reach the checkout is given a copy, by cargo's own variable.
pub fn binary() -> String {
    std::env::var("CARGO_BIN_EXE_orchestrate").unwrap_or(env!("CARGO_BIN_EXE_orchestrate").into())
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

pub fn lives(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "state=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
