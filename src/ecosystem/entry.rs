//! What there is to know about an ecosystem.

use super::project::Project;

type Names = &'static [&'static str];

/// In a file's name, a leading `*` stands for any text.
pub struct Ecosystem {
    /// One of these makes its directory a project.
    pub manifests: Names,
    /// Each with the manifests that it is generated from.
    pub lockfiles: &'static [(&'static str, Names)],
    /// The other files that an install reads.
    pub settings: Names,
    /// The first of these files that a directory has picks its default set-up.
    pub installs: &'static [(&'static str, &'static str)],
    /// Such a file is often a side matter, as a `Gemfile.lock` for a project's web pages is.
    pub may_be_incidental: bool,

    /// The directories of a project that an install fills.
    pub dependencies: Names,
    /// Directories that are generated beside a manifest. Anywhere else they may be source.
    pub outputs: Names,
    /// Names that only its tools give to a directory.
    pub generated: Names,
    /// Files by which a directory says that one of its tools made it.
    pub tags: Names,

    /// The variables that move what its tools keep in the home directory. Tools that follow `XDG_CACHE_HOME` need one
    /// only for macOS, or because a person may have set it.
    pub caches: Names,
    /// The same, where a variable alone will not do.
    pub relocations: &'static [Relocation],

    /// Globs of the JUnit XML files that its checks write.
    pub test_reports: Names,
    /// The variables to put before a check, given whether it comes from CI.
    pub variables: fn(Project, &str, bool) -> &'static str,
    /// Whether the project's commands also cover the projects below it.
    pub is_workspace: fn(Project) -> bool,
    /// The checks that its files show a project to have. A red one refuses a run, so each needs evidence.
    pub checks: fn(Project) -> Vec<String>,
    /// What the command with these words checks, if it is a check that needs no more than the set-up.
    pub kind: fn(Project, &[&str]) -> Option<CheckKind>,
    /// The set-up that these checks need, given the default one.
    pub setup: fn(Project, &[&str], Option<&str>) -> Option<String>,
}

/// A tool's directory in the person's home, and how a job gets one of its own.
pub struct Relocation {
    /// From the home directory. If jobs may write it, it is used as it is.
    pub usual: &'static str,
    /// The variable by which the person may have moved it.
    pub moved_by: Option<&'static str>,
    /// In a value, `{own}` is the job's directory, `{usual}` the person's, and `{NAME}` the person's variable.
    pub variables: &'static [(&'static str, &'static str)],
    /// The person's settings: each one's path in the job's directory, and in theirs.
    pub links: &'static [(&'static str, &'static str)],
}

/// In the order in which checks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckKind {
    Format,
    Build,
    Lint,
    Types,
    Test,
    /// Such as `test:size` or `verify`. It does not take the place of the tests.
    Other,
}

impl Ecosystem {
    pub const EMPTY: Ecosystem = Ecosystem {
        manifests: &[],
        lockfiles: &[],
        settings: &[],
        installs: &[],
        may_be_incidental: false,
        dependencies: &[],
        outputs: &[],
        generated: &[],
        tags: &[],
        caches: &[],
        relocations: &[],
        test_reports: &[],
        variables: |_, _, _| "",
        is_workspace: |_| false,
        checks: |_| Vec::new(),
        kind: |_, _| None,
        setup: |_, _, default| default.map(String::from),
    };
}

impl CheckKind {
    /// By the name of a script or a target, such as `test:unit` or `run_tests.sh`.
    pub fn named(name: &str) -> Option<CheckKind> {
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
        let has = |list: &str| list.split(' ').any(|word| words.contains(&word));
        let kinds = [
            (
                "fix write watch update e2e browser bench docs docker release publish deploy install setup",
                None,
            ),
            ("typecheck types type tsc", Some(CheckKind::Types)),
            ("lint", Some(CheckKind::Lint)),
            ("format fmt prettier", has("check").then_some(CheckKind::Format)),
            ("test tests runtests spec", Some(CheckKind::Test)),
            ("check verify validate ci unit", Some(CheckKind::Other)),
            ("build", Some(CheckKind::Build)),
        ];
        kinds.into_iter().find(|(list, _)| has(list))?.1
    }
}

/// The commands whose conditions hold.
pub fn those<const N: usize>(commands: [(bool, &str); N]) -> Vec<String> {
    commands.into_iter().filter(|(is_used, _)| *is_used).map(|(_, command)| command.to_owned()).collect()
}
