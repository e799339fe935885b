//! The keeper's children that stay up while its other commands come and go.

use std::io::{ErrorKind, PipeReader, Read};
use std::process::ExitStatus;

use rustix::process::Pid;

use super::output::{CHUNK, Log};
use super::secrets::{Masking, Secrets};

pub struct Background {
    pub pid: Pid,
    pub status: Option<ExitStatus>,
    /// Both of its streams, until they close.
    pub pipe: Option<PipeReader>,
    masking: Masking,
    log: Log,
}

impl Background {
    pub fn new(pid: Pid, pipe: PipeReader, log: Log) -> Self {
        Self { pid, status: None, pipe: Some(pipe), masking: Masking::default(), log }
    }

    /// Reads once from a pipe that is ready.
    pub fn pump(&mut self, secrets: &Secrets) {
        let mut chunk = [0; CHUNK];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(length @ 1..)) => self.log.write(&self.masking.feed(secrets, &chunk[..length])),
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
            _ => {
                self.pipe = None;
                self.log.write(&std::mem::take(&mut self.masking).finish(secrets));
            }
        }
    }
}
