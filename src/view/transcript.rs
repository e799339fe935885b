//! What a session or a set of checks has printed, as readable text, and as it comes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::screen::{Line, Style};
use crate::agent::Kind;
use crate::disk;
use crate::job::{JobDir, JobSpec, Work};

pub struct Transcript {
    dir: JobDir,
    /// Empty until the job's spec has been written.
    logs: Vec<FollowedFile>,
    /// The most bytes of a log that one reading takes. Those before them are skipped.
    limit: u64,
    is_over: bool,
}

struct FollowedFile {
    path: PathBuf,
    /// Shown once, when the file appears.
    title: Option<String>,
    /// The agent whose events these are.
    agent: Option<Kind>,
    offset: u64,
}

impl Transcript {
    pub fn new(dir: JobDir) -> Self {
        Self::last(dir, u64::MAX)
    }

    /// Only about the last `limit` bytes of each log.
    pub fn last(dir: JobDir, limit: u64) -> Self {
        Self { dir, logs: Vec::new(), limit, is_over: false }
    }

    /// The job has ended, and all that it printed has been read.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// The lines that have come since the last call.
    pub fn read(&mut self) -> Vec<Line> {
        self.is_over = self.dir.exit().exists();
        if self.logs.is_empty()
            && let Ok(spec) = disk::read_json(&self.dir.spec())
        {
            self.logs = logs(&self.dir, spec);
        }
        self.logs.iter_mut().filter_map(|log| log.read(self.limit, self.is_over)).flatten().collect()
    }
}

fn logs(dir: &JobDir, spec: JobSpec) -> Vec<FollowedFile> {
    let log = |path, title, agent| FollowedFile { path, title, agent, offset: 0 };
    let mut logs = vec![log(dir.setup_output(), Some("set-up:".into()), None)];
    match spec.work {
        Work::Session(session) => {
            logs.extend([log(dir.output(), None, Some(session.agent.kind)), log(dir.errors(), None, None)]);
        }
        Work::Checks(checks) => {
            let commands = checks.commands.iter().enumerate();
            logs.extend(
                commands
                    .map(|(index, command)| log(dir.check_output(index), Some(format!("$ {command}")), None)),
            );
        }
    }
    logs
}

impl FollowedFile {
    /// A line that is still being written is left for later, unless the job `is_over`.
    fn read(&mut self, limit: u64, is_over: bool) -> Option<Vec<Line>> {
        let mut file = File::open(&self.path).ok()?;
        // A full log is cut down, and so can get shorter.
        let length = file.metadata().ok()?.len();
        let start = self.offset.clamp(length.saturating_sub(limit), length);
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
        if !is_over {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        let starts_midway = start > self.offset;
        self.offset = start + bytes.len() as u64;
        let mut lines = Vec::from_iter(self.title.take().map(|title| Line::of(Style::Busy, title)));
        for line in String::from_utf8_lossy(&bytes).lines().skip(starts_midway.into()) {
            // A progress bar redraws its line, and only the last drawing is worth reading.
            let line = anstream::adapter::strip_str(line.rsplit('\r').next().unwrap_or_default()).to_string();
            match self.agent {
                None => lines.push(Line::of(Style::Plain, line)),
                Some(kind) => lines.extend(
                    kind.adapter().readable(&line).iter().flat_map(|text| text.split('\n')).map(event),
                ),
            }
        }
        Some(lines)
    }
}

/// Adapters mark a tool call with `>`, and indent what it returned.
fn event(line: &str) -> Line {
    match line.get(..2) {
        Some("> ") => Line::of(Style::Busy, line),
        Some("  ") => Line::of(Style::Faint, line),
        _ => Line::of(Style::Plain, line),
    }
}
