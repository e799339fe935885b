//! The secrets that a run hands to its jobs, and masking them in all that a job leaves.
//!
//! They exist only in the keeper's memory. It knows those of every job of the run, since one job may pass on what
//! another was given.

mod find;
mod mask;
mod refused;
mod sources;

pub use mask::{Masking, Secret, Secrets};
pub use refused::{SecretPlace, remember};
pub use sources::secrets_of;
