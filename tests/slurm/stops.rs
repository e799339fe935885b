//! Whatever stops a run also reaches its jobs, running or queued.

use serde_json::json;

use crate::cluster::on_a_cluster;
use crate::harness::{task, wait_until, worker};

#[test]
#[ignore = "needs Slurm and root"]
fn the_andon_and_a_stop_take_queued_jobs_back_at_no_cost() {
    on_a_cluster(|cluster| {
        cluster.set_partition("DOWN");
        let run = cluster.start_workers(json!([worker("a")]), &["--max-sessions", "1"]);
        for _ in 0..3 {
            cluster.await_jobs("PENDING", 1);
            cluster.orchestrate(&["andon", "raise"]).exits(0);
            cluster.await_jobs("PENDING", 0);
            wait_until("the task is held", || cluster.task("a")["why"].to_string().contains("andon"));
            cluster.orchestrate(&["andon", "clear"]).exits(0);
        }
        cluster.await_jobs("PENDING", 1);
        cluster.orchestrate(&["stop"]).exits(0);
        run.finish().exits(3).says("you asked for it");
        assert_eq!((cluster.jobs("PENDING", "%i"), cluster.sessions()), (vec![], vec![]));

        cluster.set_partition("UP");
        cluster.orchestrate(&["resume"]).exits(0);
        assert!(!cluster.prompt("worker:a", 1).contains("interrupted"));
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn stopping_now_brings_the_work_home_with_or_without_an_engine() {
    on_a_cluster(|cluster| {
        cluster.script("if [ $N -lt 3 ]; then echo part >$N.txt; signal working-$N; await never; fi");
        let run = cluster.start_workers(json!([task("a", json!({ "maxAttempts": 1 }))]), &[]);
        cluster.await_signal("working-1");
        cluster.orchestrate(&["stop", "--now"]).exits(0);
        run.finish().exits(3).says("the run ended it early");

        let run = cluster.start(&["resume"]);
        cluster.await_signal("working-2");
        drop(run);
        cluster.orchestrate(&["clean", "--force"]).says("still running");
        cluster.orchestrate(&["stop", "--now"]).exits(0);
        assert_eq!(cluster.stages(), ["Return its result"; 2]);

        cluster.orchestrate(&["resume"]).exits(0);
        assert_eq!(cluster.landed(), ["1.txt", "2.txt", "README.md", "a.txt"]);
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_deadline_empties_the_queue_and_time_in_it_is_not_session_time() {
    on_a_cluster(|cluster| {
        cluster.set_partition("DOWN");
        let run = cluster.start_workers(json!([worker("a")]), &["--until", "15s", "--timeout", "5s"]);
        run.finish().exits(3).says("deadline");

        assert_eq!(cluster.jobs("all", "%T"), ["CANCELLED"]);
        assert_eq!(
            (&cluster.task("a")["status"], &cluster.task("a")["attempts"]),
            (&json!("pending"), &json!(0))
        );
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_usage_limit_takes_queued_sessions_back_and_one_tries_first() {
    on_a_cluster(|cluster| {
        cluster.configure("[slurm]\ncpus = 4\nargs = ['--nodelist=n1']");
        cluster.script(
            r#"if mkdir "$STAGE/limited"; then await go; echo 3 >"$ORCHESTRATE_OUTBOX/retry-after"; exit 75; fi"#,
        );
        let run = cluster.start_workers(json!([worker("a"), worker("b"), worker("c")]), &[]);
        wait_until("one runs", || cluster.sessions().len() == 1);
        cluster.await_jobs("PENDING", 2);
        cluster.set_partition("DOWN");
        cluster.signal("go");

        cluster.await_jobs("CANCELLED", 2);
        cluster.await_jobs("PENDING", 1);
        cluster.set_partition("UP");
        run.finish().exits(0).says("answering again");
        assert_eq!(cluster.sessions().len(), 4);
    });
}
