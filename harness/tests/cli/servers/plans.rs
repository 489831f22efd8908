//! Outside servers beside the other options.

use super::{PROGRAM, figure, light, run, server};
use crate::support::{BINARY, Lab, await_in_window, finish};

#[test]
fn own_backends_stand_in_one_table_with_outside_servers() {
    let lab = Lab::new();
    let flags = light("--backend epoll,tokio --repeat 1 --format json");
    let report = run(&lab, &flags, &[server("")]).json();
    let points = crate::support::list(&report["points"]).iter();
    assert_eq!(points.map(|own| &own["variant"]).collect::<Vec<_>>(), ["epoll", "tokio", "s0"]);
    let outside = lab.records().into_iter().find(|record| record["variant"] == "s0").unwrap();
    assert!(outside["params"].get("backend").is_none());
    let cpu_of = |thread: usize| &outside["effective"]["threads"][thread]["cpu"];
    assert_ne!(cpu_of(0), cpu_of(1));
}

#[test]
fn a_share_of_its_capacity_and_an_objective_are_calibrated() {
    for load in ["--rate 50%", "--slo p50=1s --keep-server all"] {
        await_in_window(load, |duration| {
            let (lab, duration) = (Lab::new(), duration.replace("250", "50"));
            let flags = format!("run echo --connections 2 {load} --warmup 0 --out run");
            let finished =
                run(&lab, &format!("{flags} --duration {duration}"), &[server("burn=50")]);
            (!finished.needs_longer_window()).then(|| finished.exits(0))?;
            lab.records().pop()?["metrics"]["cpu_per_op_ns"].as_f64()
        });
    }
}

#[test]
fn it_runs_on_the_first_host_whose_output_comes_back() {
    let lab = Lab::new();
    let mut command = super::command(&lab, &light(""), &[server("")]);
    command.args([
        "--hosts",
        "a=127.0.0.2,b=127.0.0.3,c=127.0.0.4",
        "--launcher",
        "env HOST={host}",
    ]);
    finish(&mut command).exits(0);
    let record = lab.records().remove(0);
    assert_eq!(record["processes"][0]["host"], "a");
    assert_eq!(figure(&record, "ok") as u64, 10);
    assert!(lab.read("run/servers/s0.log").contains("listening on 127.0.0.2:"));
}

#[test]
fn grpc_and_serialize_load_an_outside_server_too() {
    for (load, served) in [
        ("admission --rate 200 --duration 50ms", "grpc"),
        ("serialize --mode round-trip --batches 20 --batch-size 10", "serialize"),
    ] {
        let lab = Lab::new();
        let command = format!(
            "'{BINARY}' serve {served} --listen {{ip}}:{{port}} --cores {{cores}} --backend epoll"
        );
        run(&lab, &format!("run {load} --connections 1 --warmup 0 --out run"), &[command]).exits(0);
        assert!(figure(&lab.records()[0], "max_rss_bytes") > 1e6);
    }
}

#[test]
fn runs_match_although_their_server_had_another_number() {
    let lab = Lab::new();
    for name in ["before", "after"] {
        let home = Lab::new();
        // No other test uses this address, so its port stays free.
        let running = home.start(home.program(&*PROGRAM, "127.16.0.2 7007"));
        let flags =
            format!("--target {} --target-pid {}", running.address().unwrap(), running.pid());
        lab.run(&light(&flags).replace("--out run", &format!("--out {name}"))).exits(0);
    }
    let compared = lab.run("compare before after --format json").json();
    assert_eq!(crate::support::list(&compared["points"]).len(), 1, "{compared}");
}

#[test]
fn mistakes_are_refused_before_any_trial() {
    let own = std::process::id();
    for (args, has_server, cause) in [
        ("echo --keep-server 3", false, "--server"),
        ("echo --target-pid 1", false, "needs --target"),
        ("echo --target 127.0.0.1:9 --binary a=x --binary b=y", false, "ringlab starts none"),
        ("echo --target 7 --target-pid 4194304", false, "no process 4194304"),
        ("echo --target 7 --target-pid 1,2", false, "the number of one process"),
        (&format!("echo --target 7 --target-pid {own}"), false, "ringlab itself runs below"),
        ("echo --target 7 --target-pid 1", true, "already running"),
        ("echo --settle 1s", true, "needs --keep-server"),
        ("echo --server x=a{prot}", false, "no placeholder {prot}"),
        ("admission --service-time 1ms", true, "ringlab's own server"),
    ] {
        let (lab, servers) = (Lab::new(), Vec::from_iter(has_server.then(|| server(""))));
        run(&lab, &format!("run {args}"), &servers).exits(2).says(cause);
        assert!(lab.is_empty());
    }
}
