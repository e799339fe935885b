//! Go.

use super::entry::{CheckKind, Ecosystem};

pub static GO: Ecosystem = Ecosystem {
    manifests: &["go.mod"],
    lockfiles: &[("go.sum", &["go.mod"]), ("go.work.sum", &["go.mod"])],
    settings: &["go.work"],
    installs: &[("go.mod", "go mod download")],
    caches: &["GOCACHE", "GOLANGCI_LINT_CACHE", "GOMODCACHE", "GOPATH"],
    checks: |_| vec!["go test ./...".into()],
    kind: |_, words| match words {
        _ if words.iter().any(|word| word.starts_with("-bench") || word.starts_with("-fuzz")) => None,
        ["go", "vet", ..] => Some(CheckKind::Lint),
        ["go", "test", ..] => Some(CheckKind::Test),
        _ => None,
    },
    ..Ecosystem::EMPTY
};
