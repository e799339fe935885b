//! Reading what a session left in its outbox, as data that cannot be trusted.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::secrets::Secrets;
use crate::disk;
use crate::handoff::HANDOFF_LIMIT;
use crate::job::JobDir;
use crate::plan::PLAN_LIMIT;

const HANDOFF: &str = "handoff.md";
/// One JSON string on each line.
const QUESTIONS: &str = "questions.jsonl";
/// In the job's directory.
const RELAYED: &str = "questions.json";
const MOST_QUESTIONS: usize = 20;
const QUESTION_CHARS: usize = 4000;
/// Room for the most questions at the greatest length, with every character escaped.
const QUESTIONS_LIMIT: u64 = 512 * 1024;

/// Leaves a question for the engine, from inside a session.
pub fn ask(outbox: &Path, text: &str) -> Result<()> {
    let text = text.trim();
    ensure!(!text.is_empty(), "the question is empty");
    ensure!(
        text.chars().count() <= QUESTION_CHARS,
        "a question has at most {QUESTION_CHARS} characters; put the details in your handoff"
    );
    ensure!(
        asked(outbox).len() < MOST_QUESTIONS,
        "a session asks at most {MOST_QUESTIONS} questions; put the rest in your handoff"
    );
    let (path, line) = (outbox.join(QUESTIONS), serde_json::to_string(text)? + "\n");
    let file = File::options().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// What the session has asked so far, oldest first.
pub fn asked(outbox: &Path) -> Vec<String> {
    let text = read(outbox, QUESTIONS, QUESTIONS_LIMIT).ok().flatten().unwrap_or_default();
    let asked = text.lines().filter_map(|line| serde_json::from_str::<String>(line).ok());
    asked.take(MOST_QUESTIONS).map(|question| question.chars().take(QUESTION_CHARS).collect()).collect()
}

/// The same for the engine, which knows no secret to mask: what the job's keeper has passed on.
pub fn questions(dir: &JobDir) -> Vec<String> {
    disk::read_json(&dir.0.join(RELAYED)).unwrap_or_default()
}

/// Brings a running session's questions to its job's directory.
pub struct Relay<'a> {
    outbox: PathBuf,
    dir: &'a JobDir,
    secrets: &'a Secrets,
    /// The length of the outbox's file when it was last passed on.
    seen: Cell<u64>,
}

impl<'a> Relay<'a> {
    pub fn new(outbox: PathBuf, dir: &'a JobDir, secrets: &'a Secrets) -> Self {
        Self { outbox, dir, secrets, seen: Cell::new(0) }
    }

    /// After a failure, the questions still come with the outcome.
    pub fn pass_on(&self) {
        let length = self.outbox.join(QUESTIONS).symlink_metadata().map_or(0, |file| file.len());
        if self.seen.replace(length) != length && self.dir.spec().exists() {
            let questions: Vec<_> = asked(&self.outbox).iter().map(|text| self.secrets.mask(text)).collect();
            let _ = disk::json(&questions).and_then(|text| disk::replace(&self.dir.0.join(RELAYED), text));
        }
    }
}

/// Stores the handoff and plan of a session that finished, and says why if one could not be.
pub fn collect(outbox: &Path, dir: &JobDir, secrets: &Secrets) -> Vec<String> {
    let files = [(HANDOFF, HANDOFF_LIMIT, dir.handoff()), ("plan.json", PLAN_LIMIT, dir.plan())];
    let fault = |(name, limit, to): (&str, u64, PathBuf)| {
        store(outbox, name, limit, &to, secrets)
            .err()
            .map(|error| format!("{name} was not collected: {error:#}"))
    };
    files.into_iter().filter_map(fault).collect()
}

/// Keeps the handoff of a session that did not finish, for people to read. Only its defects count.
pub fn keep_draft(outbox: &Path, dir: &JobDir, secrets: &Secrets) {
    let _ = store(outbox, HANDOFF, HANDOFF_LIMIT, &dir.draft(), secrets);
    // A keeper that died just before its exit record may have collected these.
    for collected in [dir.handoff(), dir.plan()] {
        let _ = std::fs::remove_file(collected);
    }
}

pub fn is_empty_handed(outbox: &Path) -> bool {
    // On a full disk a file can be made, but not filled.
    [HANDOFF, "plan.json"].iter().all(|name| !outbox.join(name).metadata().is_ok_and(|file| file.len() > 0))
}

fn store(outbox: &Path, name: &str, limit: u64, to: &Path, secrets: &Secrets) -> Result<()> {
    read(outbox, name, limit)?.map_or(Ok(()), |text| disk::replace_durably(to, secrets.mask(&text)))
}

/// Everything is checked on open descriptors, since a live session can swap a file at any moment.
fn read(outbox: &Path, name: &str, limit: u64) -> Result<Option<String>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let Ok(dir) = rustix::fs::open(outbox, flags | OFlags::DIRECTORY, Mode::empty()) else {
        bail!("the outbox directory was removed or replaced");
    };
    let file = match rustix::fs::openat(dir, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(None),
        Err(Errno::LOOP) => bail!("it is a link; write a regular file"),
        opened => File::from(opened?),
    };
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.nlink() <= 1, "it is a link; write a regular file");
    disk::read_text(file, limit).map(Some)
}
