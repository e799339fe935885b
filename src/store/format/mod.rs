//! The journal's records, by version. The model has no stored form of its own: `v2` gives it the current one, and each
//! older version is read into its own types and converted.

mod macros;
pub mod v1;
pub mod v2;

/// Raised when an older program could no longer read what this one writes.
pub const FORMAT_VERSION: u32 = 2;
