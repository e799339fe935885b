//! Tests of the handoff reader.
