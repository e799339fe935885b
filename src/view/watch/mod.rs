//! `watch`. It changes nothing; a key only yields a [`KeyAction`].

mod draw;
mod keys;
mod model;

pub use keys::KeyAction;
pub use model::Watch;
