//! Tests of reading and reviewing plans, and of lanes.
