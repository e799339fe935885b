//! All that is known about languages' tools: one [`Ecosystem`] for each, and what they make of a repository's files.

mod cargo;
mod ci;
mod dotnet;
mod entry;
mod go;
mod installs;
mod jvm;
mod make;
mod node;
mod others;
mod project;
mod python;
mod recipe;
mod ruby;
mod table;
#[cfg(test)]
mod tests;

pub use entry::{Ecosystem, Relocation};
pub use installs::{Install, installs};
pub use project::{Sources, is_named};
pub use recipe::{Recipe, Suggestion, reads};
pub use table::{all, is_install_input, listed, manifests_of};
