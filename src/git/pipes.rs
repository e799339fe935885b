//! Talking to a child with a deadline, on the caller's thread. Most git commands are too short to be worth a thread.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Output};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

/// How many bytes are read between two looks at the clock, so that a flood cannot keep the deadline waiting.
const AT_ONCE: u64 = 1 << 20;

pub struct Pipes<'a> {
    child: Child,
    input: &'a [u8],
    /// Standard input, output and error, each until it is closed.
    open: [Option<File>; 3],
    printed: [Vec<u8>; 2],
}

impl<'a> Pipes<'a> {
    pub fn of(mut child: Child, input: &'a [u8]) -> io::Result<Self> {
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let open = [stdin.map(OwnedFd::from), stdout.map(OwnedFd::from), stderr.map(OwnedFd::from)];
        open.iter().flatten().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        Ok(Self { child, input, open: open.map(|pipe| pipe.map(File::from)), printed: Default::default() })
    }

    /// What the child has printed, once it has ended. `None` if it has not within the `limit`.
    pub fn finish(&mut self, limit: Duration) -> io::Result<Option<Output>> {
        let began = Instant::now();
        while self.exchange()? {
            let Some(left) = limit.checked_sub(began.elapsed()) else { return Ok(None) };
            let pipes = self.open.iter().zip([PollFlags::OUT, PollFlags::IN, PollFlags::IN]);
            let pipes = pipes.filter_map(|(pipe, event)| Some(PollFd::new(pipe.as_ref()?, event)));
            // An interrupted wait is a wake like any other.
            let _ = poll(&mut Vec::from_iter(pipes), Timespec::try_from(left).ok().as_ref());
        }
        let [stdout, stderr] = std::mem::take(&mut self.printed);
        Ok(Some(Output { status: self.child.wait()?, stdout, stderr }))
    }

    /// Writes and reads what it can without blocking, and says whether more may come.
    fn exchange(&mut self) -> io::Result<bool> {
        let [stdin, outputs @ ..] = &mut self.open;
        match stdin.as_mut().map(|pipe| pipe.write(self.input)) {
            Some(Ok(length)) if length < self.input.len() => self.input = &self.input[length..],
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            // A child that stops reading says why in its exit code.
            _ => *stdin = None,
        }
        for (pipe, bytes) in outputs.iter_mut().zip(&mut self.printed) {
            match pipe.as_ref().map(|pipe| pipe.take(AT_ONCE).read_to_end(bytes)).transpose() {
                Ok(Some(0)) => *pipe = None,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        Ok(outputs.iter().any(Option::is_some))
    }
}
