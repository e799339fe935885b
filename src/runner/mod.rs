//! Each test's id and outcome, from the test runners that a check starts, however deep in its scripts.
//!
//! pytest and Node.js load a hook that a variable names. Cargo and Go are started through a wrapper on `PATH`, which
//! reads their output on its way. Each call leaves one [`TestSet`](crate::job::TestSet) in a directory. Where none of
//! this takes hold, the check runs as ever, and has no ids.

mod cargo;
mod go;
mod junit;
mod libtest;
mod nextest;
mod recorder;
mod relay;
mod wrapper;

pub use junit::Reports;
pub use recorder::Recorder;
pub use wrapper::run_wrapped;
