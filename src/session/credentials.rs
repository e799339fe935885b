//! Which variables and files hold the user's authority, and which variables a job gets.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::sockets;
use crate::agent::{Kind, PARENT_VARIABLES};
use crate::job::{Confinement, Grant};

/// The usual homes of credentials, below the home directory.
pub const FILES: &[&str] = &[
    ".1password",
    ".aws",
    ".azure",
    ".bash_history",
    ".boto",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".colima",
    ".docker",
    ".fly",
    ".gem/credentials",
    ".git-credential-cache",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".oci",
    ".orbstack",
    ".password-store",
    ".pgpass",
    ".pulumi/credentials.json",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".zsh_history",
    ".cache/git/credential",
    "Library/Keychains",
];

/// The same, below `~/.config` and `$XDG_CONFIG_HOME`.
pub const CONFIG_FILES: &[&str] = &[
    "chromium",
    "containers/auth.json",
    "doctl",
    "gcloud",
    "gh",
    "git/credentials",
    "github-copilot",
    "glab-cli",
    "google-chrome",
    "hub",
    "op",
    "pypoetry/auth.toml",
    "rclone",
    "sops",
];

/// Where daemons keep their sockets. These are hidden whole, so that a socket made during a job is hidden too.
pub const SOCKETS: &[&str] = &[
    "/run/containerd",
    "/run/dbus",
    "/run/docker",
    "/run/docker.sock",
    "/run/libvirt",
    "/run/munge",
    "/run/podman",
    "/run/screen",
    "/run/secrets",
    "/run/snapd.socket",
    "/run/systemd/private",
    "/run/user",
    "/var/run/docker.sock",
];

/// Variables that lead to an agent, a daemon or a terminal of the user's.
const DOORS: &[&str] = &[
    "AWS_PROFILE",
    "CONTAINER_HOST",
    "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_CERT_PATH",
    "DOCKER_CONFIG",
    "DOCKER_HOST",
    "GNUPGHOME",
    "GPG_AGENT_INFO",
    "KRB5CCNAME",
    "KUBECONFIG",
    "NETRC",
    "NVIM",
    "REMOTE_CONTAINERS_IPC",
    "SSH_AGENT_PID",
    "STY",
    "TMUX",
    "TMUX_PANE",
    "VSCODE_GIT_IPC_HANDLE",
    "VSCODE_IPC_HOOK_CLI",
    "WAYLAND_DISPLAY",
    "WSL_INTEROP",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
];
const PREFIXES: &[&str] = &["BW_SESSION", "GIT_CONFIG_VALUE_", "OP_SESSION"];
/// These mark a credential as whole words of a name.
const WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "COOKIE",
    "CREDS",
    "DSN",
    "JWT",
    "KEY",
    "KEYS",
    "PASS",
    "PAT",
    "SECRETS",
    "WEBHOOK",
];
/// These mark one also at the end of a word, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "ASKPASS",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "TOKEN",
];

/// `~`, and any relative path, start at the home directory.
pub fn expand(path: &str) -> PathBuf {
    let path = Path::new(path);
    env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}

/// The keeper's variables, divided by whether a job gets them.
#[derive(Default)]
pub struct Variables {
    pub passed: BTreeMap<OsString, OsString>,
    pub removed: BTreeMap<OsString, OsString>,
}

impl Variables {
    /// `agent` is the one whose own credentials pass. Checks and set-up have none.
    pub fn divide(
        all: impl IntoIterator<Item = (OsString, OsString)>,
        confinement: &Confinement,
        agent: Option<Kind>,
    ) -> Self {
        let (passed, removed) = all.into_iter().partition(|(name, value)| {
            passes(&name.to_string_lossy(), &value.to_string_lossy(), confinement, agent)
        });
        Self { passed, removed }
    }
}

/// The names of this process's variables that a check would not get. An empty one is no loss, and neither are those
/// by which an agent that started the run knows itself.
pub fn withheld_variables(confinement: &Confinement) -> Vec<String> {
    let removed = Variables::divide(env::vars_os(), confinement, None).removed;
    let names = removed
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| !PARENT_VARIABLES.contains(&name.as_str())).collect()
}

/// Whether a person gave this variable to the job.
pub fn is_given(name: &str, confinement: &Confinement) -> bool {
    confinement.pass_env.iter().any(|passed| passed == name) || names(&confinement.granted, name)
}

fn names(grants: &[Grant], name: &str) -> bool {
    grants.iter().flat_map(|grant| &grant.env).any(|named| named == name)
}

fn passes(name: &str, value: &str, confinement: &Confinement, agent: Option<Kind>) -> bool {
    if is_given(name, confinement) {
        return true;
    }
    let is_own = || agent.is_some_and(|kind| kind.adapter().owns_variable(name));
    let is_door = || !sockets::named_by(value.as_ref()).is_empty();
    !names(&confinement.withheld, name) && (!(is_credential(name, value) || is_door()) || is_own())
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    // These are the public keys with which Corepack checks its downloads.
    if name == "COREPACK_INTEGRITY_KEYS" {
        return false;
    }
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    // Builds cannot fetch without their proxy or index, even where its address holds a password.
    let builds_need_it = ["PROXY", "INDEX", "REGISTRY"].iter().any(|word| name.contains(word));
    DOORS.contains(&name.as_str())
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_PWD")
        || words.any(is_credential_word)
        || (holds_password(value) && !builds_need_it)
}

/// Whether a word of a name, in capitals, marks a credential.
pub fn is_credential_word(word: &str) -> bool {
    WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn holds_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let user = authority.and_then(|authority| authority.rsplit_once('@'));
    user.is_some_and(|(user, _)| user.contains(':')) || value.contains("PRIVATE KEY-----")
}

/// An `.npmrc` without its logins, if it has any. Its registry and proxy settings must still reach builds.
pub fn npmrc_without_logins(text: &str) -> Option<String> {
    let is_login = |line: &str| {
        let key = line.split('=').next().unwrap_or_default().trim();
        key == "key" || ["_auth", "_password"].iter().any(|word| line.contains(word))
    };
    let kept = text.lines().filter(|line| !is_login(line)).flat_map(|line| [line, "\n"]);
    text.lines().any(is_login).then(|| kept.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_build_settings() {
        let credentials = "GH_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID SSH_AUTH_SOCK PGPASSWORD MYSQL_PWD \
            npm_config__authToken GOOGLE_APPLICATION_CREDENTIALS CARGO_REGISTRY_TOKEN DOCKER_HOST GIT_ASKPASS";
        for name in credentials.split_whitespace() {
            assert!(is_credential(name, "x"), "{name}");
        }
        let settings = "PATH PWD GIT_AUTHOR_NAME AWS_CA_BUNDLE SSL_CERT_FILE TOKENIZERS_PARALLELISM \
            MAX_OUTPUT_TOKENS COREPACK_INTEGRITY_KEYS PIP_CERT KEYBOARD";
        for name in settings.split_whitespace() {
            assert!(!is_credential(name, "x"), "{name}");
        }
        assert!(is_credential("DATABASE_URL", "postgres://app:pw@db.example/app"));
        assert!(!is_credential("DATABASE_URL", "postgres://app@localhost:5432/app"));
        assert!(!is_credential("https_proxy", "http://me:pw@proxy.example:3128"));
    }

    #[test]
    fn an_npmrc_keeps_its_registry_and_loses_its_token() {
        let registry = "registry=https://npm.example/\n";
        let with_token = format!("{registry}//npm.example/:_authToken=abc\r\n");
        assert_eq!(npmrc_without_logins(&with_token).as_deref(), Some(registry));
        assert_eq!(npmrc_without_logins(registry), None);
    }
}
