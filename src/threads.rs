//! Doing two things at once, where each mostly waits for a process or the disk.

use std::panic::resume_unwind;
use std::thread;

/// Runs `here` on this thread and `beside` on another.
pub fn both<A, B: Send>(here: impl FnOnce() -> A, beside: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let beside = scope.spawn(beside);
        (here(), beside.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
