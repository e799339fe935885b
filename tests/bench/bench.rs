//! `cargo bench` prints the table in `docs/performance.md`. A word after `--` picks the cases whose names have it.
//!
//! It reads `/proc`, so it runs on Linux only.

#![allow(dead_code, reason = "the modules that are borrowed from the tests have more than is used here")]

mod cases;
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[path = "../simulation/history.rs"]
mod history;
mod rig;
#[path = "../simulation/scheduling.rs"]
mod scheduling;
#[path = "../simulation/world.rs"]
mod world;

fn main() {
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect::<Vec<_>>();
    println!("| Case | Target | Measured |\n|---|---|---|");
    for (name, case) in cases::ALL {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            case();
        }
    }
}
