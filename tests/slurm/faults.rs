//! The engine, a node, the controller and the remote may each go away.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::cluster::on_a_cluster;
use crate::harness::{BINARY, RESULT, revise, task, wait_until, worker};

#[test]
#[ignore = "needs Slurm and root"]
fn a_tree_of_sixteen_workers_outlasts_the_engine_the_controller_and_a_node() {
    on_a_cluster(|cluster| {
        let workers = (0..16).map(|number| worker(&format!("w{number}"))).collect::<Vec<_>>();
        let root = revise(json!({ "tasks": [task("sub", json!({ "type": "subplanner" }))] }));
        let sub = revise(json!({ "tasks": workers }));
        cluster.script(&format!(
            r#"echo "$ORCHESTRATE_ROLE ${{SLURMD_NODENAME-here}}" >>"$STAGE/places"
            case $WHO.$N in
            planner.1) {root} ;;
            subplanner:sub.1) {sub} ;;
            worker:*) await "go-$SLURMD_NODENAME"; echo "$SLURMD_NODENAME" >"${{ORCHESTRATE_TASK#sub/}}.txt"; handoff success ;;
            esac"#
        ));
        let check = r#"test -n "$SLURM_JOB_ID""#;
        let run = cluster.start_run(&cluster.args(&["Sixteen files", "--yes", "-j", "16", "--check", check]));
        wait_until("eight workers run", || cluster.sessions().len() == 2 + 8);
        cluster.await_jobs("PENDING", 8);

        drop(run);
        cluster.end_daemon("ctld", Signal::TERM);
        let run = cluster.start(&["resume"]);
        wait_until("the engine misses it", || cluster.whereabouts().concat().contains("waiting for Slurm"));
        cluster.slurm("slurmctld", &[]);
        wait_until("the engine has found its jobs", || {
            let count = |start| cluster.whereabouts().iter().filter(|line| line.starts_with(start)).count();
            (count("on n1"), count("on n2"), count("queued: ")) == (4, 4, 8)
        });

        cluster.end_daemon("n2", Signal::KILL);
        wait_until("four jobs are lost", || {
            cluster.read("attention.log").matches("was lost on n2").count() == 4
        });
        let results = || cluster.stages().iter().filter(|stage| stage.contains("result")).count();
        let before = results();
        cluster.signal("go-n2");
        wait_until("the lost attempts have pushed", || results() == before + 4);
        cluster.signal("go-n1");
        run.finish().exits(0);

        for number in 0..16 {
            assert_eq!(cluster.git(&["show", &format!("{RESULT}:w{number}.txt")]), "n1");
            assert_eq!(cluster.task(&format!("sub/w{number}"))["attempts"], 0);
        }
        assert_eq!(cluster.sessions().iter().filter(|who| who.starts_with("worker")).count(), 16 + 4);
        let places = cluster.lines("places").into_iter().collect::<BTreeSet<_>>();
        assert_eq!(
            Vec::from_iter(places),
            ["planner here", "subplanner here", "verifier n1", "worker n1", "worker n2"]
        );
        let names = cluster.jobs("all", "%j");
        assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), names.len(), "{names:?}");
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_engine_killed_on_either_side_of_sbatch_submits_the_job_once() {
    on_a_cluster(|cluster| {
        let sbatch = r#"#!/bin/sh
            PATH=${PATH#*:}
            case "$*" in *--test-only*) exit ;; esac
            mkdir "$STAGE/before" 2>/dev/null && exec kill -9 $PPID
            sbatch "$@" && mkdir "$STAGE/after" 2>/dev/null && kill -9 $PPID"#;
        let path = format!("{}:{}", cluster.stage("").display(), std::env::var("PATH").unwrap());
        cluster.program("sbatch", sbatch);
        cluster.set_partition("DOWN");
        let plan = cluster.plan_file(json!({ "tasks": [worker("a")] }));
        let run = ["run", "--plan", &plan, "--no-replan", "--no-sandbox", "--verifiers", "planned"];
        let run = [&run[..], &cluster.args(&["--agent-cmd", "sh \"$STAGE/agent.sh\""])].concat();
        for (args, queued) in [(&run[..], 0), (&["resume"], 1)] {
            let killed = cluster.command(BINARY).args(args).env("PATH", &path).output().unwrap();
            assert_eq!((killed.status.code(), cluster.jobs("all", "%i").len()), (None, queued));
        }

        let run = cluster.start(&["resume"]);
        wait_until("the job is found", || cluster.whereabouts() == ["queued: PartitionDown"]);
        cluster.set_partition("UP");
        run.finish().exits(0);
        assert_eq!((cluster.jobs("all", "%i").len(), cluster.sessions().len()), (1, 1));
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_job_that_is_submitted_twice_runs_once() {
    on_a_cluster(|cluster| {
        cluster.set_partition("DOWN");
        let run = cluster.start_workers(json!([worker("a")]), &[]);
        cluster.await_jobs("PENDING", 1);
        let script = cluster.stage("job.sh").display().to_string();
        cluster.slurm("scontrol", &["write", "batch_script", &cluster.jobs("all", "%i")[0], &script]);
        let name = format!("--job-name={}", cluster.jobs("all", "%j")[0]);
        for node in ["--nodelist=n1", "--nodelist=n2"] {
            cluster.slurm("sbatch", &[&name, node, "--export=NONE", "--output=/dev/null", &script]);
        }

        cluster.set_partition("UP");
        run.finish().exits(0);
        cluster.await_jobs("COMPLETED", 3);
        assert_eq!(cluster.sessions(), ["worker:a"]);
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_job_that_slurm_ends_keeps_its_work_and_costs_no_attempt() {
    on_a_cluster(|cluster| {
        cluster.script(
            "if [ $N = 1 ]; then echo half >half.txt; trap 'exit 1' TERM; signal working; await never; fi",
        );
        let run = cluster.start_workers(json!([task("a", json!({ "maxAttempts": 1 }))]), &[]);
        cluster.await_signal("working");

        cluster.slurm("scancel", &["--me"]);

        run.finish().exits(0).says("lost to the machine");
        assert_eq!(cluster.landed(), ["README.md", "a.txt", "half.txt"]);
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_remote_that_is_away_is_waited_for_at_both_ends() {
    on_a_cluster(|cluster| {
        cluster.script("if [ $WHO = worker:a ]; then signal working; await go; fi");
        let run =
            cluster.start_workers(json!([worker("a"), task("b", json!({ "needsApproval": true }))]), &[]);
        cluster.await_signal("working");

        fs::rename(&cluster.remote, cluster.stage("away")).unwrap();
        cluster.signal("go");
        cluster.orchestrate(&["approve", "b"]).exits(0);
        wait_until("the node has a result", || !cluster.on_nodes("exit.json").is_empty());
        wait_until("b waits", || cluster.whereabouts().concat().contains("waiting for the remote"));
        fs::rename(cluster.stage("away"), &cluster.remote).unwrap();

        run.finish().exits(0);
        assert_eq!(cluster.sessions(), ["worker:a", "worker:b"]);
    });
}
