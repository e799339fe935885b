//! Getting `/orchestrate`: `install-skill`, and the plugin's launcher. `tests/agents/` has the real hosts use it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::Value;

use crate::harness::{BINARY, Project, Running};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn install_skill_replaces_its_own_skill_and_no_other() {
    let project = Project::new();
    let (dir, install) =
        (project.home().join(".agents/skills/orchestrate"), ["install-skill", "--agent", "codex"]);
    let skill = || fs::read_to_string(dir.join("SKILL.md")).unwrap();
    project.orchestrate(&install).exits(0).says("$orchestrate <goal>");
    let ours = skill();
    assert!(ours.starts_with("---\n") && dir.join("agents/openai.yaml").exists());

    fs::write(dir.join("SKILL.md"), ours.replace("--detach", "--older")).unwrap();
    project.orchestrate(&install).exits(0);
    assert_eq!(skill(), ours);

    fs::write(dir.join("SKILL.md"), "Someone else's").unwrap();
    project.orchestrate(&install).exits(2).says("--force");
    assert_eq!(skill(), "Someone else's");

    project.orchestrate(&[&install[..], &["--force"]].concat()).exits(0);
    assert_eq!(skill(), ours);
}

#[test]
fn the_launcher_passes_over_launchers_to_the_program_or_says_how_to_get_it() {
    let mut project = Project::new();
    let [plugin, other] = ["it's a plugin", "other"].map(|name| project.stage(name));
    for dir in [&plugin, &other] {
        fs::create_dir_all(dir.join("bin")).unwrap();
        symlink(Path::new(SOURCE).join("bin/orchestrate"), dir.join("bin/orchestrate")).unwrap();
    }
    symlink("/bin/echo", project.root.join("orchestrate")).unwrap();
    project
        .env
        .push(("PATH".into(), format!("{}/bin:.:/usr/bin:/bin:{}/bin", plugin.display(), other.display())));
    let launch = || {
        Running::start(project.command(plugin.join("bin/orchestrate")).args(["validate", "a  *"])).finish()
    };

    let advice = launch().exits(127).stderr;
    let advice = shlex::split(advice.lines().last().unwrap()).unwrap();
    assert_eq!(advice, ["cargo", "install", "--locked", "--path", plugin.to_str().unwrap()]);

    fs::create_dir_all(project.home().join(".cargo/bin")).unwrap();
    symlink(BINARY, project.home().join(".cargo/bin/orchestrate")).unwrap();
    launch().exits(2).says("cannot read a  *");
}

#[test]
fn the_plugin_has_the_programs_version() {
    let plugin: Value =
        orchestrate::disk::read_json(&Path::new(SOURCE).join(".claude-plugin/plugin.json")).unwrap();
    assert_eq!(plugin["version"], env!("CARGO_PKG_VERSION"));
}
