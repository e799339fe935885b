//! The only module that runs git.

mod id;

pub use id::{Oid, Rev};
