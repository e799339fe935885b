//! A session's prompt: `references/`, rendered with the facts of its task.
//!
//! The facts are gathered from the state at once. Reading the reports that they name can then wait for another thread.

mod facts;
mod render;
mod verifier;
mod wake;

pub use facts::Brief;
pub use verifier::before;
