//! The list of ecosystems, and the questions that span it.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::entry::Ecosystem;
use super::project::split;
use super::{cargo, dotnet, go, jvm, make, node, others, python, ruby};

static ALL: [&Ecosystem; 12] = [
    &cargo::CARGO,
    &node::NODE,
    &python::PYTHON,
    &go::GO,
    &jvm::MAVEN,
    &jvm::GRADLE,
    &ruby::BUNDLER,
    &dotnet::DOTNET,
    &others::COMPOSER,
    &others::SBT,
    &others::REST,
    &make::MAKE,
];

pub fn all() -> impl Iterator<Item = &'static Ecosystem> {
    ALL.into_iter()
}

/// One field of every ecosystem.
pub fn listed<T: 'static>(field: fn(&Ecosystem) -> &'static [T]) -> impl Iterator<Item = &'static T> {
    all().flat_map(field)
}

/// The manifests that a lockfile of this name is generated from. Any other file has none.
pub fn manifests_of(name: &str) -> &'static [&'static str] {
    listed(|it| it.lockfiles).find(|(lockfile, _)| *lockfile == name).map_or(&[], |(_, manifests)| manifests)
}

/// Whether a change to this file could change what an install does. It is asked of every file of every job.
pub fn is_install_input(path: &str) -> bool {
    static INPUTS: LazyLock<(Vec<&str>, HashSet<&str>)> = LazyLock::new(|| {
        let locked =
            listed(|it| it.lockfiles).flat_map(|(lockfile, manifests)| manifests.iter().chain([lockfile]));
        let names: HashSet<_> =
            listed(|it| it.manifests).chain(listed(|it| it.settings)).chain(locked).copied().collect();
        (names.iter().filter_map(|name| name.strip_prefix('*')).collect(), names)
    });
    let ((ends, names), name) = (&*INPUTS, split(path).1);
    names.contains(name) || ends.iter().any(|end| name.ends_with(end))
}
