//! Maven and Gradle. Both download as they build, so neither has a set-up.

use super::entry::{CheckKind, Ecosystem, Relocation};
use super::project::Project;

const GRADLE_BUILDS: &[&str] =
    &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

pub static MAVEN: Ecosystem = Ecosystem {
    manifests: &["pom.xml"],
    outputs: &["target"],
    relocations: &[Relocation {
        usual: ".m2",
        moved_by: None,
        variables: &[
            // From 3.9 Maven also reads the tail, which has what the person has installed by hand.
            (
                "MAVEN_OPTS",
                "{MAVEN_OPTS} -Dmaven.repo.local={own}/repository -Dmaven.repo.local.tail={usual}/repository",
            ),
            ("MAVEN_USER_HOME", "{own}"),
        ],
        links: &[],
    }],
    test_reports: &["**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"],
    is_workspace: |project| project.text("pom.xml").contains("<module>"),
    checks: |project| vec![format!("{} -B test", wrapped(project, "mvnw", "mvn"))],
    kind: |_, words| match words {
        ["mvn" | "./mvnw", rest @ ..] => tests(rest, &["test", "package", "verify"]),
        _ => None,
    },
    ..Ecosystem::EMPTY
};

pub static GRADLE: Ecosystem = Ecosystem {
    manifests: GRADLE_BUILDS,
    lockfiles: &[("gradle.lockfile", &["build.gradle", "build.gradle.kts", "libs.versions.toml"])],
    generated: &[".gradle"],
    relocations: &[Relocation {
        usual: ".gradle",
        moved_by: Some("GRADLE_USER_HOME"),
        // A daemon would serve other jobs from inside this one's sandbox.
        variables: &[
            ("GRADLE_USER_HOME", "{own}"),
            ("GRADLE_OPTS", "{GRADLE_OPTS} -Dorg.gradle.daemon=false"),
        ],
        links: &[
            ("gradle.properties", "gradle.properties"),
            ("init.d", "init.d"),
            ("init.gradle", "init.gradle"),
        ],
    }],
    test_reports: &["**/build/test-results/**/TEST-*.xml"],
    is_workspace: |_| true,
    // Without `cleanTest` it runs no test whose inputs are unchanged, and writes no report.
    checks: |project| match project.has("pom.xml") {
        true => Vec::new(),
        false => vec![format!("{} cleanTest test", wrapped(project, "gradlew", "gradle"))],
    },
    kind: |project, words| match words {
        ["gradle" | "./gradlew", rest @ ..] if !project.has("pom.xml") => {
            tests(rest, &["test", "check", "build"])
        }
        _ => None,
    },
    ..Ecosystem::EMPTY
};

fn wrapped(project: Project, wrapper: &str, program: &str) -> String {
    if project.has(wrapper) { format!("./{wrapper}") } else { program.to_owned() }
}

/// A test, if there is one of these goals and no other that might publish or install.
fn tests(arguments: &[&str], goals: &[&str]) -> Option<CheckKind> {
    let skips = arguments
        .iter()
        .any(|word| *word == "-x" || word.contains("skipTests") || word.contains("test.skip"));
    let is_goal =
        |word: &&&str| !word.starts_with('-') && !word.ends_with(".xml") && !word.starts_with("clean");
    let mut named = arguments.iter().filter(is_goal).peekable();
    (!skips && named.peek().is_some() && named.all(|goal| goals.contains(goal))).then_some(CheckKind::Test)
}
