//! A command's output, kept within bounds on disk and in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A pipe's usual capacity.
pub const CHUNK: usize = 64 * 1024;
const MIB: u64 = 1024 * 1024;
/// No log grows beyond this.
const LOG_LIMIT: u64 = 32 * MIB;
/// A full log is cut down to its start and its end.
const KEPT_START: u64 = 8 * MIB;
const KEPT_END: u64 = MIB;
const CUT: &[u8] = b"\n[orchestrate: output was left out here]\n";
/// A longer line reaches the log, but is not interpreted.
const LINE_LIMIT: usize = MIB as usize;

/// A file of output, written as it comes.
pub struct Log {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.to_owned(), file, length: 0 })
    }

    /// On a full disk the output is lost, and the command goes on.
    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.append(bytes);
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.length + bytes.len() as u64 > LOG_LIMIT {
            let mut end = File::open(&self.path)?;
            end.seek(SeekFrom::Start(self.length - KEPT_END))?;
            self.file.seek(SeekFrom::Start(KEPT_START))?;
            io::copy(&mut CUT.chain(end), &mut self.file)?;
            self.file.set_len(KEPT_START + CUT.len() as u64 + KEPT_END)?;
        }
        let written = self.file.write_all(bytes);
        self.length = self.file.stream_position()?;
        written
    }
}

/// Turns chunks into lines.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    too_long: bool,
}

impl Lines {
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&str)) {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.too_long |= self.partial.len() + piece.len() > LINE_LIMIT;
            if !self.too_long {
                self.partial.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                let line = self.partial.trim_ascii_end();
                if !self.too_long && !line.is_empty() {
                    each(&String::from_utf8_lossy(line));
                }
                self.partial.clear();
                self.too_long = false;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_span_chunks_and_an_endless_one_is_skipped() {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        let endless = vec![b'x'; LINE_LIMIT];
        for chunk in [&b"caf\xc3"[..], b"\xa9\r\nx", &endless, b"x\nlast", b"\n"] {
            lines.feed(chunk, |line| seen.push(line.to_owned()));
        }
        assert_eq!(seen, ["café", "last"]);
    }
}
