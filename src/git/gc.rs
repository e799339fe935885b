//! Writing commits beside a `git gc --prune=now`, which takes new objects until a ref holds them, and for a moment after.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustix::process::{Pid, test_kill_process};

use super::id::Oid;
use super::refs::read_line;
use super::repo::Repo;

const TRIES: usize = 20;

/// How long one collection is waited for. Its file may be a dead one's, whose process id is in use again.
const PATIENCE: Duration = Duration::from_secs(600);

/// A ref that was just set, with the commits in its history that other refs held already.
pub type NewRef = (String, Vec<Oid>);

impl Repo {
    /// Runs `write`, and runs it again if a collection took any of what it made. It returns its result, and the refs
    /// that it set. With no collection about, this starts no process.
    pub fn despite_gc<T>(&self, mut write: impl FnMut() -> Result<(T, Vec<NewRef>)>) -> Result<T> {
        // A collection's lock file comes and goes in the git directory, which little else changes.
        let changed = || fs::metadata(self.git_dir()).and_then(|dir| dir.modified()).ok();
        let mut failure = anyhow!("`git gc` keeps deleting new commits");
        for _ in 0..TRIES {
            let before = changed();
            let written = write();
            if !self.await_gc() && changed() == before {
                return written.map(|(result, _)| result);
            }
            match written {
                Ok((result, refs)) => {
                    let broken = refs.into_iter().filter(|(name, held)| !self.is_whole(name, held));
                    let broken: Vec<_> = broken.map(|(name, _)| name).collect();
                    if broken.is_empty() {
                        return Ok(result);
                    }
                    self.delete_refs(&broken)?;
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Returns whether one was running.
    fn await_gc(&self) -> bool {
        let lock = || read_line(&self.git_dir().join("gc.pid"));
        let (holder, since) = (lock(), Instant::now());
        let pid = holder.split(' ').next().and_then(|pid| Pid::from_raw(pid.parse::<i32>().ok()?.max(0)));
        let runs = || pid.is_some_and(|pid| test_kill_process(pid).is_ok()) && lock() == holder;
        let was_running = runs();
        while runs() && since.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        was_running
    }

    fn is_whole(&self, name: &str, held: &[Oid]) -> bool {
        let input = held.iter().fold(format!("{name}\n"), |input, commit| format!("{input}^{commit}\n"));
        let walk =
            self.git().args(["rev-list", "--objects", "--quiet", "--exclude-promisor-objects", "--stdin"]);
        walk.input(input).run().is_ok()
    }
}
