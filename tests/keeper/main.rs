//! The real `orchestrate keep`, on specs written by hand.

mod caches;
mod checks;
mod environment;
mod limits;
mod outbox;
mod projects;
mod recovery;
mod rig;
mod runners;
mod sandbox;
mod secrets;
mod services;
mod sessions;
mod setup;
mod siblings;
