//! The keeper: the process that runs one session or one set of checks, confined, and records how it ended.
