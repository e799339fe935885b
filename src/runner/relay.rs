//! Reading a program's output, line by line, on its way to where it was going.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::process::{Command, ExitStatus};
use std::thread;

use anyhow::{Result, anyhow};

/// Written to the pipe once the program has ended. The pipe's own end may never come, if a test has left a server.
const ENDED: &[u8] = b"\0orchestrate: ended\0\n";

/// Runs the command, with the streams that `connect` picks joined in one pipe.
pub(super) fn lines(
    mut command: Command,
    connect: impl FnOnce(&mut Command, PipeWriter) -> io::Result<&mut Command>,
    mut each: impl FnMut(&[u8]),
) -> Result<ExitStatus> {
    let (reader, mut writer) = io::pipe()?;
    let mut child = connect(&mut command, writer.try_clone()?)?.spawn()?;
    drop(command);
    let waiter = thread::spawn(move || {
        let status = child.wait();
        writer.write_all(ENDED).and(status)
    });
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    while reader.read_until(b'\n', &mut line)? > 0 {
        let last = line.strip_suffix(ENDED);
        if last != Some(&[]) {
            each(last.unwrap_or(&line));
        }
        if last.is_some() {
            break;
        }
        line.clear();
    }
    Ok(waiter.join().map_err(|_| anyhow!("cannot wait for it"))??)
}

/// The line as text, without colours and without its end.
pub(super) fn plain(line: &[u8]) -> String {
    String::from_utf8_lossy(&anstream::adapter::strip_bytes(line).into_vec()).trim_end().to_owned()
}

/// A reader that has gone away, as `head` does, is no reason to stop the tests.
pub(super) fn to_stdout(bytes: impl AsRef<[u8]>) {
    let _ = io::stdout().write_all(bytes.as_ref()).and_then(|()| io::stdout().flush());
}

pub(super) fn to_stderr(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}
