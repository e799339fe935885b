//! What a commit must show before it lands: protected paths, changed tests and measurements.
