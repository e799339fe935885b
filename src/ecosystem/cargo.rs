//! Rust. Cargo's home is moved by the keeper, since it holds programs and settings as well.

use super::entry::{CheckKind, Ecosystem, those};
use super::project::Project;

pub static CARGO: Ecosystem = Ecosystem {
    manifests: &["Cargo.toml"],
    lockfiles: &[("Cargo.lock", &["Cargo.toml"])],
    installs: &[("Cargo.lock", "cargo fetch --locked")],
    outputs: &["target"],
    tags: &["CACHEDIR.TAG"],
    is_workspace,
    checks,
    kind,
    ..Ecosystem::EMPTY
};

fn is_workspace(project: Project) -> bool {
    project.toml("Cargo.toml")["workspace"].is_object()
}

fn checks(project: Project) -> Vec<String> {
    let manifest = project.toml("Cargo.toml");
    let all = if is_workspace(project) { " --workspace" } else { "" };
    let has_lints = [&manifest, &manifest["workspace"]].iter().any(|it| it["lints"]["clippy"].is_object());
    let uses_clippy = has_lints || project.has_any(&["clippy.toml", ".clippy.toml"]);
    those([
        (project.has_any(&["rustfmt.toml", ".rustfmt.toml"]), "cargo fmt --all --check"),
        (uses_clippy, &format!("cargo clippy{all} --all-targets")),
        (true, &format!("cargo test{all}")),
    ])
}

fn kind(project: Project, words: &[&str]) -> Option<CheckKind> {
    // These need another toolchain or target, or leave the tests out.
    let is_special = |word: &&str| {
        ["-Z", "--target=", "--bench"].iter().any(|start| word.starts_with(start))
            || ["--target", "--doc", "--no-run", "--fix", "--ignored"].contains(word)
            || (*word == "--locked" && !project.has("Cargo.lock"))
    };
    match words {
        _ if words.iter().any(is_special) => None,
        ["cargo", "fmt", rest @ ..] if rest.contains(&"--check") => Some(CheckKind::Format),
        ["cargo", "clippy", ..] => Some(CheckKind::Lint),
        ["cargo", "test", ..] => Some(CheckKind::Test),
        _ => None,
    }
}
