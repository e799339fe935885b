//! Ruby, with Bundler.

use super::entry::{CheckKind, Ecosystem, Relocation, those};
use super::project::Project;

pub static BUNDLER: Ecosystem = Ecosystem {
    manifests: &["Gemfile"],
    lockfiles: &[("Gemfile.lock", &["Gemfile", "*.gemspec"])],
    settings: &[".ruby-version"],
    installs: &[("Gemfile.lock", "bundle install")],
    may_be_incidental: true,
    dependencies: &["vendor"],
    caches: &["BUNDLE_USER_CACHE", "GEM_SPEC_CACHE"],
    relocations: &[
        Relocation {
            usual: ".gem",
            moved_by: Some("GEM_HOME"),
            // The empty entry at the end stands for the usual places, so the gems that are installed stay in sight.
            variables: &[("GEM_PATH", "{GEM_PATH}:{GEM_HOME}:"), ("GEM_HOME", "{own}")],
            links: &[],
        },
        Relocation {
            usual: ".bundle",
            moved_by: Some("BUNDLE_USER_HOME"),
            variables: &[("BUNDLE_USER_HOME", "{own}")],
            links: &[("config", "config")],
        },
    ],
    checks,
    kind,
    setup: |_, _, _| Some("bundle install".into()),
    ..Ecosystem::EMPTY
};

fn checks(project: Project) -> Vec<String> {
    let has_below = |dir: &str| project.files().any(|path| path.starts_with(dir) && path.ends_with(".rb"));
    let uses = |gem: &str| {
        let mut files = ["Gemfile", "Gemfile.lock"].into_iter().chain(project.first(&["*.gemspec"]));
        files.any(|path| project.text(path).contains(gem))
    };
    let (is_rails, has_tests) = (project.has("bin/rails"), has_below("test/"));
    those([
        (project.has(".rubocop.yml") && uses("rubocop"), "bundle exec rubocop"),
        (has_below("spec/") && uses("rspec"), "bundle exec rspec"),
        (has_tests && is_rails, "bin/rails test"),
        (has_tests && !is_rails && project.has("Rakefile"), "bundle exec rake test"),
    ])
}

fn kind(_: Project, words: &[&str]) -> Option<CheckKind> {
    match words {
        ["bundle", "exec", "rubocop" | "standardrb"] => Some(CheckKind::Lint),
        ["bundle", "exec", "rspec", ..] | ["bundle", "exec", "rake"] => Some(CheckKind::Test),
        ["bundle", "exec", "rake", "test" | "spec"] | ["bin/rails", "test"] => Some(CheckKind::Test),
        _ => None,
    }
}
