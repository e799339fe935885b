//! Keeping jobs on the nodes of a Slurm cluster, with git as the only transport.
//!
//! Each job has one ref on the remote, and every move of it is a compare-and-swap:
//!
//! ```text
//!  spec ──▶ claim ──▶ result      the engine pushes the spec, and a node the other two
//!   └─────▶ closed                the engine takes back a spec that no node has claimed
//! ```
//!
//! So a job runs at most once, however often it is submitted, and its work and outputs arrive together. The ref is
//! the truth. Slurm only says whether to keep waiting.

mod commands;
mod dispatcher;
mod lease;
mod moves;
mod node;
mod payload;
mod probe;
mod route;

pub use dispatcher::{Cluster, News, RemoteJob};
pub use node::{Assignment, serve};
pub use probe::probe;
pub use route::{Route, clean_remote, preflight};
