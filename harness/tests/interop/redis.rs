//! `resp` against Redis, whose own counters must be ours.

use crate::BACKENDS;
use crate::daemons::{count, free_ports, self_sign, start, trial};
use crate::support::{Lab, finish};

const SERVER: &str = "--bind 127.0.0.1 --dir . --appendonly no";

fn cli(port: u16, command: &str) -> String {
    finish(&mut Lab::new().program("redis-cli", &format!("-h 127.0.0.1 -p {port} {command}")))
        .exits(0)
        .stdout
}

/// The number after `name` in the server's statistics, or 0 if it has none.
fn counter(port: u16, name: &str) -> u64 {
    let info = cli(port, "INFO everything");
    let rest = info.split_once(name).map_or("0", |(_, rest)| rest);
    rest.split([',', '\r']).next().unwrap().parse().unwrap()
}

#[test]
fn its_counters_equal_ours_and_other_keys_are_left_alone() {
    let (home, [port, secure]) = (Lab::new(), free_ports());
    let trust = format!("--tls-ca {} --authority lab.example", self_sign(&home));
    let tls = format!(
        "--tls-port {secure} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    );
    let _redis = start(&home, "redis-server", &format!("{SERVER} --port {port} {tls}"), port);
    cli(port, "SET theirs 1");
    let loads = [
        format!("--target redis://127.0.0.1:{port} --pipeline 16 --distribution zipf"),
        format!("--target 127.0.0.1:{port} --value-size 100k --get-share 50% --client-cores 2"),
        format!("--target 127.0.0.1:{port} --value-size 3 --rate 1k --requests-per-connection 9"),
        format!("--target rediss://127.0.0.1:{secure} {trust} --pipeline 4"),
    ];
    for (load, backend) in loads.iter().zip(BACKENDS) {
        cli(port, "CONFIG RESETSTAT");
        let record = trial(
            &format!("resp {load} --keys 300 --connections 3 --client-backend {backend}"),
            &[],
        );
        let [gets, sets, ok, offered] =
            ["get", "set", "ok", "offered"].map(|name| count(&record, name));
        assert_eq!([gets + sets, offered], [ok; 2]);
        let theirs = ["cmdstat_get:calls=", "keyspace_hits:", "cmdstat_set:calls="]
            .map(|name| counter(port, name));
        assert_eq!(theirs, [gets, gets, sets + 300], "{load}");
    }
    assert_eq!([cli(port, "DBSIZE"), cli(port, "GET theirs")], ["301\n", "1\n"]);
    assert_eq!(cli(port, "KEYS ringlab:key:*").lines().count(), 300);

    let target = format!("resp --target 127.0.0.1:{port}");
    cli(port, "CONFIG RESETSTAT");
    let unfilled = trial(&format!("{target} --keys 600 --fill off --get-share 100%"), &[]);
    assert_eq!(count(&unfilled, "misses"), counter(port, "keyspace_misses:"));
    let own = trial(&format!("{target} --keys 1"), &["--command", "INCR {key}"]);
    assert_eq!(cli(port, "GET ringlab:counter:00000000").trim(), count(&own, "ok").to_string());
    let absent = trial(&target, &["--command", "SMEMBERS {key}"]);
    assert!(absent["warnings"].to_string().contains("every read found nothing"));
    trial(&format!("{target} --keys 2 --rate 1k"), &["--command", "SADD {key} {value}"]);
    assert_eq!(cli(port, "SCARD ringlab:set:00000001"), "2\n");
    assert_eq!(
        trial(&format!("{target} --keys 2"), &["--command", "SMEMBERS {key}"])["metrics"]["hit_share"],
        1.0
    );
    let arrays =
        trial(&format!("{target} --fill --keys 9"), &["--command", "MGET {key} none {key}"]);
    assert_eq!(count(&arrays, "ok"), count(&arrays, "offered"));
    let errors = trial(&format!("{target} --fill --keys 9"), &["--command", "LPUSH {key} {value}"]);
    assert_eq!(count(&errors, "failed"), counter(port, "errorstat_WRONGTYPE:count="));
    assert!(errors["warnings"].to_string().contains("WRONGTYPE Operation"));
    Lab::new().run(&format!("run resp --target 127.0.0.1:{secure}")).exits(1).says("add --tls");
}

#[test]
fn a_password_comes_from_the_environment_and_is_stored_nowhere() {
    let (home, [port]) = (Lab::new(), free_ports());
    let users = "--requirepass made-up --user lab on >other-made-up ~ringlab:* +get +set";
    let _redis = start(&home, "redis-server", &format!("{SERVER} --port {port} {users}"), port);
    let run = |password, args, status| {
        let lab = Lab::new();
        let mut command = lab.command(&format!(
            "run resp --target 127.0.0.1:{port} --duration 100ms --out run {args}"
        ));
        let run = finish(command.env("REDISCLI_AUTH", password)).exits(status);
        let all = [
            lab.read("run/run.json"),
            lab.read("run/trials.jsonl"),
            run.stdout.clone(),
            run.stderr.clone(),
        ];
        assert!(!all.concat().contains("made-up"));
        assert!(status != 0 || lab.records()[0]["metrics"]["failed"] == 0);
        run
    };
    run("made-up", "--requests-per-connection 5", 0);
    run("other-made-up", "--user lab", 0);
    run("wrong-made-up", "", 1).says("WRONGPASS");
    run("wrong-made-up", "--fill off", 1).says("WRONGPASS");
    run("", "", 1).says("NOAUTH");
}

#[test]
fn it_is_started_and_filled_for_each_trial() {
    let server = "redis=redis-server --bind {ip} --port {port} --save \"\"";
    let record = trial("resp --pipeline 16", &["--server", server]);
    assert_eq!(record["metrics"]["hit_share"], 1.0);
    assert!(record["metrics"]["cpu_per_op_ns"].as_f64() > Some(0.0));
}
