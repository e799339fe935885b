//! The exit codes, which scripts rely on.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    /// The run ended with work missing, or a check red.
    Failed = 1,
    /// Bad usage or input, or preflight failed. Nothing was started.
    Refused = 2,
    /// Stopped, and resumable.
    Stopped = 3,
}
