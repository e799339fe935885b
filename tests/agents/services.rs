//! A session's commands reach the job's services, whichever sandbox holds them.

use orchestrate::agent::Kind;
use orchestrate::job::Service;
use serde_json::json;

use crate::rig::read;
use crate::stage::{Stage, finished, sh};

fn with_redis() -> Stage {
    let mut stage = Stage::new();
    let run = r#"redis-server --port "$ORCHESTRATE_PORT_2" --bind 127.0.0.1 --save """#.into();
    let ready = Some(r#"redis-cli -p "$ORCHESTRATE_PORT_2" ping"#.into());
    stage.rig.workspace.services.insert("redis".into(), Service { run, ready, timeout: None });
    stage.rig.workspace.env.insert("REDIS_URL".into(), "redis://localhost:$ORCHESTRATE_PORT_2".into());
    stage
}

for_agents!(every_command_reaches_the_same_service_and_has_the_other_ports_to_itself);
fn every_command_reaches_the_same_service_and_has_the_other_ports_to_itself(kind: Kind) {
    let stage = with_redis();
    let listen = r#"python3 -c "import socket; socket.create_server(('127.0.0.1', $ORCHESTRATE_PORT))""#;
    stage.rig.write("steps.sh", &format!(r#"{listen} && redis-cli -u "$REDIS_URL" incr n"#));
    let step = sh(r#"sh "$RIG/steps.sh" >> "$ORCHESTRATE_OUTBOX/handoff.md" 2>&1"#);
    let job = stage.job(kind, json!([step, step]), |_| {});
    finished(&job);
    assert_eq!(read(&job.dir.handoff()), "1\n2\n");
}

#[test]
#[ignore = "needs the agent CLIs"]
#[cfg(target_os = "linux")]
fn claude_codes_way_to_the_services_leads_to_no_other_port() {
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let script = format!(
        r#"python3 - <<END
import socket
for port in $ORCHESTRATE_PORT_2, {}:
    keeper = socket.socket(socket.AF_UNIX)
    keeper.connect("$ORCHESTRATE_OUTBOX/../tmp/.services")
    keeper.send(port.to_bytes(2, "big") + (b"PING\r\n" if port == $ORCHESTRATE_PORT_2 else b""))
    keeper.settimeout(20)
    print(keeper.recv(5))
END"#,
        other.local_addr().unwrap().port()
    );
    assert_eq!(with_redis().shell(Kind::Claude, &script).1, "b'+PONG'\nb''\n");
    assert!(other.accept().is_err());
}
