//! Tests of the gates.

mod comparison;
mod measurement;
mod protected;
mod written;
