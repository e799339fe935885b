//! A job's ten ports. The engine keeps apart those of one run, but knows neither other runs nor other programs.

use std::env;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use rustix::fs::{Mode, OFlags};

use crate::job::{JobSpec, PORTS};

const COUNT: u16 = 10;
/// Between those that the engine leases and those that systems pick for themselves.
const SPARE: Range<u16> = PORTS.end..32_760;

pub struct Ports {
    first: u16,
    claim: Option<File>,
}

impl Ports {
    /// A job with services gets other ports if its own are in use, or it would take another's database for its own.
    pub fn of(spec: &JobSpec) -> Self {
        let mut choices = [spec.port].into_iter().chain(SPARE.step_by(COUNT.into()));
        let claimed = (!spec.workspace.services.is_empty()).then(|| choices.find_map(Self::claim)).flatten();
        claimed.unwrap_or(Self { first: spec.port, claim: None })
    }

    fn claim(first: u16) -> Option<Self> {
        let path = env::temp_dir().join(format!("orchestrate-port-{first}.lock"));
        let flags = OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // Any user can open and lock a file that all may read.
        let opened = rustix::fs::open(&path, flags, Mode::from_raw_mode(0o644));
        let file = opened.or_else(|_| rustix::fs::open(&path, flags - OFlags::CREATE, Mode::empty()));
        let file = File::from(file.ok()?);
        file.try_lock().ok()?;
        let ports = Self { first, claim: Some(file) };
        ports.all().all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).then_some(ports)
    }

    /// Whether they were free, and no other job can take them.
    pub fn are_claimed(&self) -> bool {
        self.claim.is_some()
    }

    pub fn all(&self) -> Range<u16> {
        self.first..self.first + COUNT
    }

    /// `ORCHESTRATE_PORT`, and `ORCHESTRATE_PORT_1` to `_9`.
    pub fn variables(&self) -> impl Iterator<Item = (String, u16)> {
        self.all().enumerate().map(|(index, port)| match index {
            0 => ("ORCHESTRATE_PORT".into(), port),
            _ => (format!("ORCHESTRATE_PORT_{index}"), port),
        })
    }
}
