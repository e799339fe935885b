//! The tools of which less is known.

use super::entry::{CheckKind, Ecosystem, those};

pub static COMPOSER: Ecosystem = Ecosystem {
    manifests: &["composer.json"],
    lockfiles: &[("composer.lock", &["composer.json"])],
    installs: &[("composer.lock", "composer install --no-interaction")],
    may_be_incidental: true,
    dependencies: &["vendor"],
    caches: &["COMPOSER_CACHE_DIR"],
    checks: |project| those([(project.has_any(&["phpunit.xml", "phpunit.xml.dist"]), "vendor/bin/phpunit")]),
    kind: |_, words| matches!(words, ["vendor/bin/phpunit", ..]).then_some(CheckKind::Test),
    setup: |_, _, _| Some("composer install --no-interaction".into()),
    ..Ecosystem::EMPTY
};

pub static SBT: Ecosystem = Ecosystem { manifests: &["build.sbt"], outputs: &["target"], ..Ecosystem::EMPTY };

/// These have no checks and no set-up.
pub static REST: Ecosystem = Ecosystem {
    lockfiles: &[
        ("deno.lock", &["deno.json"]),
        ("flake.lock", &["flake.nix"]),
        ("mix.lock", &["mix.exs"]),
        ("Package.resolved", &["Package.swift"]),
        ("Podfile.lock", &["Podfile"]),
        ("pubspec.lock", &["pubspec.yaml"]),
    ],
    dependencies: &["Pods", "bower_components"],
    generated: &[".zig-cache"],
    caches: &["DENO_DIR", "PRE_COMMIT_HOME", "ZIG_GLOBAL_CACHE_DIR"],
    ..Ecosystem::EMPTY
};
