//! A project beside a cluster, and ways to look at the cluster and to break it.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Project, Running, wait_until};

pub struct Cluster {
    project: Project,
    dir: PathBuf,
    pub remote: String,
}

/// Runs the calling test again inside `cluster.sh`, where `test` is called.
pub fn on_a_cluster(test: impl FnOnce(&Cluster)) {
    if let Some(dir) = env::var_os("CLUSTER").filter(|_| std::os::unix::process::parent_id() == 1) {
        return test(&Cluster::new(dir.into()));
    }
    let mut again = Command::new("sh");
    again
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm/cluster.sh"))
        .arg(env::current_exe().unwrap());
    let output = again.args(["--ignored", "--exact", thread::current().name().unwrap()]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Cluster {
    fn new(dir: PathBuf) -> Cluster {
        let mut project = Project::new().unconfined();
        project.env.push(("SLURM_CONF".into(), env::var("SLURM_CONF").unwrap()));
        project.env.push(("ONLY_HERE".into(), "hush".into()));
        let remote = project.stage("the remote.git").display().to_string();
        project.git(&["init", "-q", "--bare", &remote]);
        let cluster = Cluster { project, dir, remote };
        fs::create_dir(cluster.node_home()).unwrap();
        let (home, stage, path) = (cluster.node_home(), cluster.stage(""), env::var("PATH").unwrap());
        let login =
            format!("export HOME={}\nexport STAGE={}\nexport PATH={path}\n", home.display(), stage.display());
        fs::write(cluster.dir.join("login"), login).unwrap();
        cluster
    }

    /// The home directory that the nodes share, which is not the engine's.
    pub fn node_home(&self) -> PathBuf {
        self.home().with_file_name("node-home")
    }

    /// The arguments that put a run on the cluster, and then these.
    pub fn args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["--executor", "slurm", "--remote", &self.remote], more].concat()
    }

    /// Starts a run of these tasks, with no planner and no verifiers.
    pub fn start_workers(&self, tasks: Value, more: &[&str]) -> Running {
        self.start_tasks(tasks, &self.args(&[&["--verifiers", "planned"], more].concat()))
    }

    pub fn configure(&self, toml: &str) {
        orchestrate::disk::replace(&self.home().join(".config/orchestrate/config.toml"), toml).unwrap();
    }

    #[track_caller]
    pub fn slurm(&self, program: &str, args: &[&str]) -> String {
        Running::start(self.command(program).args(args)).finish().exits(0).stdout
    }

    /// One field of each job in these states.
    pub fn jobs(&self, states: &str, field: &str) -> Vec<String> {
        let args = ["--noheader", &format!("--states={states}"), &format!("--format={field}")];
        self.slurm("squeue", &args).lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn await_jobs(&self, states: &str, count: usize) {
        wait_until(&format!("{count} jobs are {states}"), || self.jobs(states, "%i").len() == count);
    }

    /// While the partition is down, jobs are taken and stay queued.
    pub fn set_partition(&self, state: &str) {
        self.slurm("scontrol", &["update", "PartitionName=agents", &format!("State={state}")]);
    }

    /// Signals `ctld`, `n1` or `n2`, and waits until it is gone.
    pub fn end_daemon(&self, name: &str, signal: Signal) {
        end(&fs::read_to_string(self.dir.join(format!("{name}.pid"))).unwrap(), signal);
    }

    /// The line that says where each session is, or was last.
    pub fn whereabouts(&self) -> Vec<String> {
        let sessions = fs::read_dir(self.file("sessions")).into_iter().flatten().flatten();
        let lines =
            sessions.filter_map(|session| fs::read_to_string(session.path().join("whereabouts")).ok());
        lines.map(|line| line.trim_end().to_owned()).collect()
    }

    /// The subject of each ref's commit on the remote.
    pub fn stages(&self) -> Vec<String> {
        let subjects = self.git(&["-C", &self.remote, "for-each-ref", "--format=%(subject)"]);
        subjects.lines().map(String::from).collect()
    }

    /// The files and directories of this name that the nodes have.
    pub fn on_nodes(&self, name: &str) -> Vec<PathBuf> {
        let all = walkdir::WalkDir::new(self.node_home()).into_iter().flatten();
        all.filter(|entry| entry.file_name() == name).map(walkdir::DirEntry::into_path).collect()
    }

    /// Writes a program into `$STAGE`, and returns its path.
    pub fn program(&self, name: &str, script: &str) -> String {
        fs::write(self.stage(name), script).unwrap();
        fs::set_permissions(self.stage(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.stage(name).display().to_string()
    }

    /// The lines that sessions have appended to a file in `$STAGE`.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.stage(name)).unwrap_or_default().lines().map(String::from).collect()
    }
}

pub fn end(pid: &str, signal: Signal) {
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), signal).unwrap();
    wait_until("the process is gone", || !lives(pid));
}

pub fn lives(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}
