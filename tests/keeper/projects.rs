//! Real projects fetch a dependency, build, and listen on loopback, in the default sandbox.

use crate::rig::{Rig, read};

/// The home directory stays the test's own. Only what finds toolchains and registries is taken from outside.
fn rig() -> Rig {
    let mut rig = Rig::sandboxed();
    let home = std::env::home_dir().unwrap();
    rig.set("RUSTUP_HOME", home.join(".rustup").display());
    let wanted = ["CERT", "CA_BUNDLE", "PROXY", "PIP_", "PYENV_", "RUSTUP_", "NPM_CONFIG_"];
    rig.env.extend(
        std::env::vars().filter(|(name, _)| wanted.iter().any(|part| name.to_uppercase().contains(part))),
    );
    rig
}

fn assert_works(rig: &Rig, test: &str) {
    rig.checks(&[test]).assert_green();
    let job = rig.session(&format!("({test}) >&2 && echo passed"));
    assert_eq!(job.printed(), "passed\n", "{}{}", read(&job.dir.setup_output()), read(&job.dir.errors()));
    assert_eq!(rig.changed(&job.outcome()), "");
}

#[test]
#[ignore = "needs bubblewrap, cargo and the network"]
fn cargo() {
    let rig = rig();
    let manifest = "[package]\nname = 'demo'\nedition = '2021'\n[dependencies]\nitoa = '1'\n";
    let library = r#"#[test] fn listens() {
        let port: u16 = std::env::var("ORCHESTRATE_PORT").unwrap().parse().unwrap();
        let address = format!("127.0.0.1:{}", itoa::Buffer::new().format(port));
        let _server = std::net::TcpListener::bind(&address).unwrap();
        std::net::TcpStream::connect(&address).unwrap();
    }"#;
    rig.commit(&[("Cargo.toml", manifest), ("src/lib.rs", library), (".gitignore", "target\n")]);
    rig.run("cargo", &["generate-lockfile"]);
    rig.commit(&[]);
    assert_works(
        &rig,
        "cargo test --offline > $TMPDIR/log 2>&1; cat $TMPDIR/log; grep '1 passed' $TMPDIR/log && ! grep warning $TMPDIR/log",
    );
}

#[test]
#[ignore = "needs bubblewrap, npm and the network"]
fn npm() {
    let rig = rig();
    rig.write("home/.npmrc", "//npm.example/:_authToken=secret\n");
    let manifest = r#"{"scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}"#;
    let test = "const net = require('net'), port = process.env.ORCHESTRATE_PORT;
        require('assert')(require('is-number')(port));
        net.createServer(() => process.exit(0)).listen(port, '127.0.0.1', () => net.connect(port, '127.0.0.1'));";
    rig.commit(&[("package.json", manifest), ("test.js", test), (".gitignore", "node_modules\n")]);
    rig.run("npm", &["install", "--package-lock-only", "--no-audit"]);
    rig.commit(&[]);
    assert_works(&rig, "npm test");
}

#[test]
#[ignore = "needs bubblewrap, Python and the network"]
fn pip() {
    let rig = rig();
    let test = "import os, socket, six
address = ('127.0.0.1', int(os.environ['ORCHESTRATE_PORT']))
with socket.create_server(address):
    socket.create_connection(address).close()
assert '.venv' in six.__file__
";
    rig.commit(&[("requirements.txt", "six==1.16.0\n"), ("check.py", test)]);
    assert_works(&rig, "python check.py");
}
