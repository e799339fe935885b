//! Servers that run beside a job's checks or its session.

use std::net::TcpListener;

use jiff::SignedDuration;
use orchestrate::job::{JobResult, Role, Service};
use orchestrate::settings::Config;

use crate::rig::{Rig, eventually, lives, read};

const WAIT: &str = "while :; do sleep 0.05; done";

fn with_service(run: &str, ready: &str) -> Rig {
    let mut rig = Rig::new();
    rig.workspace
        .services
        .insert("db".into(), Service { run: run.into(), ready: Some(ready.into()), timeout: None });
    rig
}

fn up() -> Rig {
    with_service(
        &format!(r#"echo "on $ORCHESTRATE_PORT_9"; echo $$ > "$RIG/pid"; {WAIT}"#),
        r#"test -s "$RIG/pid""#,
    )
}

fn failure(rig: &Rig) -> String {
    let job = rig.checks(&["true"]);
    let JobResult::SetupFailed(failure) = job.keep() else { panic!("the checks ran") };
    assert_eq!(read(&job.dir.setup_output()), failure);
    failure
}

#[test]
fn a_service_outlives_each_check_and_not_the_job() {
    let mut rig = up();
    rig.workspace.env.insert("LAST".into(), "${ORCHESTRATE_PORT_9}".into());
    let is_up = r#"kill -0 $(cat "$RIG/pid")"#;
    let job = rig.checks(&[
        &format!(r#"{is_up} || exit; sleep 600 & echo $! > "$RIG/stray"; echo "on $LAST""#),
        &format!(r#"{is_up} && ! kill -0 $(cat "$RIG/stray") && test $LAST = $((ORCHESTRATE_PORT + 9))"#),
    ]);
    job.assert_green();
    assert_eq!(read(&job.dir.service_output("db")), read(&job.dir.check_output(0)));
    assert!(!lives(&rig.line("pid")));
}

#[test]
fn a_service_that_ends_or_is_never_ready_fails_the_set_up_with_its_log() {
    let ended = failure(&with_service("echo no such table >&2; exit 3", "false"));
    assert!(ended.starts_with("the service `db` did not start") && ended.contains("(exit 3)"), "{ended}");
    assert!(ended.ends_with("no such table\n"), "{ended}");

    let mut rig = with_service(&format!("echo warming up; {WAIT}"), "echo refused; false");
    rig.workspace.services.get_mut("db").unwrap().timeout = Some(SignedDuration::from_secs(1));
    let slow = failure(&rig);
    assert!(slow.contains("had not passed after 1s") && slow.ends_with("warming up\n"), "{slow}");
}

#[test]
fn a_red_check_says_that_a_service_has_ended() {
    let rig = up();
    let job = rig.checks(&[r#"pid=$(cat "$RIG/pid"); kill $pid; while kill -0 $pid; do :; done; false"#]);
    assert!(!job.verdicts()[0].passed);
    assert!(read(&job.dir.check_output(0)).contains("the service `db` has ended (killed by signal 15)"));
}

#[test]
fn a_talkative_service_is_never_held_up_and_its_log_has_no_secret() {
    let talk = format!(r#"echo "$API_TOKEN"; seq 200000; touch "$RIG/said"; {WAIT}"#);
    let mut rig = with_service(&talk, r#"test -e "$RIG/said""#);
    rig.set("API_TOKEN", "x9Kq2mPz7Lw4Rt8v");
    rig.confinement.pass_env = vec!["API_TOKEN".into()];
    let job = rig.checks(&["true"]);
    job.assert_green();
    let log = read(&job.dir.service_output("db"));
    assert!(log.starts_with("[secret: API_TOKEN]\n1\n") && log.ends_with("\n200000\n"));
}

#[test]
fn a_worker_has_the_services_or_is_told_why_not_and_a_planner_has_none() {
    let look = r#"kill -0 $(cat "$RIG/pid") && echo up"#;
    assert_eq!(up().session(look).printed(), "up\n");
    assert_eq!(up().session_with(look, |session| session.role = Role::Planner).printed(), "");
    let told = with_service("echo no such table", "false").session("cat").printed();
    assert!(told.contains("the service `db` did not start") && told.contains("    no such table"), "{told}");
}

#[test]
fn the_services_of_a_keeper_that_died_are_ended_by_the_next() {
    let rig = up();
    let job = rig.session(WAIT);
    let keeper = job.spawn();
    eventually("the session", || job.dir.started().exists());
    keeper.kill();
    assert!(lives(&rig.line("pid")));
    job.outcome();
    assert!(!lives(&rig.line("pid")));
}

#[test]
fn ports_that_another_program_or_job_has_are_not_used() {
    let rigs = [(); 2].map(|()| with_service(WAIT, "true"));
    let taken = (9_000..9_900).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap();
    let first = taken.local_addr().unwrap().port() - 3;
    let mut jobs =
        rigs.each_ref().map(|rig| rig.session(&format!(r#"echo $ORCHESTRATE_PORT > "$RIG/port"; {WAIT}"#)));
    jobs.iter_mut().for_each(|job| job.spec.port = first);
    let _keepers = jobs.each_ref().map(|job| job.spawn());
    let [one, other] = rigs.each_ref().map(|rig| rig.line("port"));
    assert!(one != other && ![one, other].contains(&first.to_string()));
}

#[test]
#[ignore = "needs PostgreSQL, Redis and a sandbox"]
fn the_manuals_recipes_give_each_job_its_own_databases() {
    let blocks = include_str!("../../docs/services.md").split("```toml config\n").skip(1);
    let configs = blocks.map(|block| toml::from_str::<Config>(block.split("```").next().unwrap()).unwrap());
    let Config { env, services, .. } = configs.reduce(Config::over).unwrap();
    let rigs = [(); 2].map(|()| {
        let mut rig = Rig::sandboxed();
        (rig.workspace.env, rig.workspace.services) = (env.clone(), services.clone());
        rig
    });
    let write = r#"psql "$DATABASE_URL" -c 'create table t as select 7' && redis-cli -u "$REDIS_URL" incr n"#;
    let look = r#"psql "$DATABASE_URL" -Atc 'table t' && redis-cli -u "$REDIS_URL" get n"#;
    let jobs = rigs.each_ref().map(|rig| rig.checks(&[write, look]));
    jobs.each_ref().map(|job| job.spawn()).into_iter().for_each(|keeper| keeper.finish());
    for job in jobs {
        job.assert_green();
        assert_eq!(read(&job.dir.check_stdout(1)), "7\n1\n");
    }
}
