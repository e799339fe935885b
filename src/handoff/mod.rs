//! Handoffs: reading those that agents write, and writing one for a session that left none. No I/O.

mod claim;
mod defect;
mod document;
mod failure;
mod finding;
mod markup;
mod message;
mod outcome;
mod removal;
#[cfg(test)]
mod tests;

pub use claim::{Claim, Relation, leading_number};
pub use defect::Defect;
pub use document::{HANDOFF_LIMIT, Handoff};
pub use failure::{failure, fence};
pub use finding::Finding;
pub use outcome::{Status, Verdict};
pub use removal::Removal;
