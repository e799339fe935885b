//! .NET.

use super::entry::{CheckKind, Ecosystem, Relocation};
use super::project::{Project, is_named};
use crate::text;

const PROJECTS: &[&str] = &["*.csproj", "*.fsproj", "*.vbproj"];
const MANIFESTS: &[&str] = &["*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj"];

pub static DOTNET: Ecosystem = Ecosystem {
    manifests: MANIFESTS,
    lockfiles: &[("packages.lock.json", &["*.csproj", "*.fsproj", "*.vbproj", "Directory.Packages.props"])],
    settings: &["Directory.Build.props", "NuGet.Config", "global.json", "nuget.config"],
    installs: &[("*.sln", "dotnet restore"), ("*.slnx", "dotnet restore")],
    may_be_incidental: true,
    tags: &["project.assets.json"],
    caches: &["NUGET_HTTP_CACHE_PATH", "NUGET_PACKAGES", "NUGET_PLUGINS_CACHE_PATH"],
    relocations: &[Relocation {
        usual: ".nuget",
        moved_by: None,
        variables: &[("DOTNET_CLI_HOME", "{own}"), ("MSBUILDDISABLENODEREUSE", "1")],
        links: &[(".nuget/NuGet/NuGet.Config", "NuGet/NuGet.Config")],
    }],
    test_reports: &["**/TestResults/TestResults.xml"],
    is_workspace: |project| project.first(&["*.sln", "*.slnx"]).is_some(),
    checks,
    kind: |_, words| match words {
        ["dotnet", "format", rest @ ..] if rest.contains(&"--verify-no-changes") => Some(CheckKind::Format),
        ["dotnet", "build", ..] => Some(CheckKind::Build),
        ["dotnet", "test", ..] => Some(CheckKind::Test),
        _ => None,
    },
    setup: |project, _, _| Some(format!("dotnet restore{}", target(project))),
    ..Ecosystem::EMPTY
};

fn checks(project: Project) -> Vec<String> {
    let uses = |package: &str| {
        let mut files = project.files().filter(|path| PROJECTS.iter().any(|name| is_named(path, name)));
        files.any(|path| project.text(path).contains(package))
    };
    let has_tests = ["Microsoft.NET.Test.Sdk", "MSTest", "NUnit", "xunit"].into_iter().any(uses);
    let logger = if uses("JunitXml.TestLogger") { " --logger junit" } else { "" };
    vec![format!("dotnet {}{}{logger}", if has_tests { "test" } else { "build" }, target(project))]
}

/// The file to build, where `dotnet` would find several.
fn target(project: Project) -> String {
    let is_here = |path: &&str| !path.contains('/') && MANIFESTS.iter().any(|name| is_named(path, name));
    let first = project.first(MANIFESTS).filter(|_| project.files().filter(is_here).count() > 1);
    first.map(|name| format!(" {}", text::shell_word(name))).unwrap_or_default()
}
