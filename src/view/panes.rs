//! `--panes`: a tmux pane for each live session, stacked on the right.
//!
//! A pane runs `orchestrate pane`, which ends with its session. So panes close by themselves, with or without an engine.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::run::{JobId, State};
use crate::store::Folder;

/// The pane option that marks a pane as ours. It holds the session's directory.
const MARK: &str = "@orchestrate";

/// A pane with fewer lines than this is not split again. Later sessions wait for room.
const LEAST_TO_SPLIT: usize = 7;

/// Refuses a run that asks for panes where there can be none.
pub fn check_panes() -> Result<()> {
    let home =
        home().context("--panes works only inside tmux; start `tmux` first, or use `orchestrate watch`")?;
    stack(&home).map(drop).context("--panes cannot reach tmux")
}

/// The pane that the run was started in.
fn home() -> Option<String> {
    env::var_os("TMUX").and(env::var("TMUX_PANE").ok())
}

pub struct Panes {
    folder: Folder,
    live: Vec<JobId>,
    sender: Sender<Vec<PathBuf>>,
}

impl Panes {
    /// A thread talks to tmux, so that the engine never waits for it.
    pub fn new(folder: &Folder) -> Option<Panes> {
        let (home, (sender, updates)) = (home()?, mpsc::channel());
        thread::Builder::new().spawn(move || keep_up(&home, &updates)).ok()?;
        Some(Panes { folder: folder.clone(), live: Vec::new(), sender })
    }

    pub fn show(&mut self, state: &State) {
        let sessions = || state.jobs.open().filter(|(_, job)| job.session().is_some() && !job.is_manual());
        if !sessions().map(|(id, _)| id).eq(self.live.iter().copied()) {
            self.live = sessions().map(|(id, _)| id).collect();
            let _ = self.sender.send(sessions().map(|(_, job)| self.folder.job(job).0).collect());
        }
    }
}

/// Each session gets a pane once, so one that the person has closed stays closed.
fn keep_up(home: &str, updates: &Receiver<Vec<PathBuf>>) {
    let mut opened = BTreeSet::new();
    while let Ok(live) = updates.recv() {
        let live = updates.try_iter().last().unwrap_or(live);
        opened.retain(|dir| live.contains(dir));
        for dir in &live {
            if !opened.contains(dir) && open(home, dir, &live).is_err() {
                break;
            }
            opened.insert(dir.clone());
        }
    }
}

struct Pane {
    id: String,
    height: usize,
    dir: PathBuf,
}

/// Our panes in the window. An earlier engine may have opened them.
fn stack(home: &str) -> Result<Vec<Pane>> {
    let listing =
        tmux(["list-panes", "-t", home, "-F", &format!("#{{pane_id}} #{{pane_height}} #{{{MARK}}}")])?;
    let pane = |line: &str| {
        let (id, rest) = line.split_once(' ')?;
        let (height, dir) = rest.split_once(' ').filter(|(_, dir)| !dir.is_empty())?;
        Some(Pane { id: id.into(), height: height.parse().ok()?, dir: dir.into() })
    };
    Ok(listing.lines().filter_map(pane).collect())
}

fn open(home: &str, dir: &Path, live: &[PathBuf]) -> Result<()> {
    let mut stack = stack(home)?;
    if stack.iter().any(|pane| pane.dir == dir) {
        return Ok(());
    }
    // A pane whose session has ended is about to close, and must not be the one that is split.
    for ended in stack.extract_if(.., |pane| pane.dir.parent() == dir.parent() && !live.contains(&pane.dir)) {
        let _ = tmux(["kill-pane", "-t", &ended.id]);
    }
    let (direction, target) = match stack.iter().max_by_key(|pane| pane.height) {
        Some(tallest) => {
            ensure!(tallest.height >= LEAST_TO_SPLIT, "there is no room");
            ("-v", tallest.id.as_str())
        }
        None => ("-fh", home),
    };
    let program = env::current_exe()?;
    let split = ["split-window", direction, "-d", "-P", "-F", "#{pane_id}", "-t", target].map(OsStr::new);
    let id = tmux(split.into_iter().chain([program.as_os_str(), "pane".as_ref(), dir.as_os_str()]))?;
    let id = id.trim();
    // A session may be over, and its pane gone, before these are set.
    let _ = tmux(["set-option", "-p", "-t", id, MARK, &dir.to_string_lossy()]);
    let _ = tmux(["set-option", "-p", "-t", id, "remain-on-exit", "off"]);
    if !stack.is_empty() {
        let _ = tmux(["select-layout", "-E", "-t", id]);
    }
    Ok(())
}

fn tmux(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let output = Command::new("tmux").args(args).stdin(Stdio::null()).output().context("cannot run tmux")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
