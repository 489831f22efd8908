//! Figures from several hosts, each of which is an address of this machine's loopback.

use ringlab_engine::histogram;
use serde_json::{Value, json};

use crate::support::{Finished, Lab, assert_close, finish, list, skip};

const THREE: &str = "a=127.0.0.2,b=127.0.0.3,c=127.0.0.4";
const TWO: &str = "a=127.0.0.2,b=127.0.0.3";

fn run_on(lab: &Lab, hosts: &str, args: &str) -> Finished {
    let mut command = lab.command(&format!("run {args}"));
    finish(command.args(["--hosts", hosts, "--launcher", "env HOST={host}"]))
}

/// The last record of a run that went well.
fn trial(hosts: &str, args: &str) -> Value {
    let lab = Lab::new();
    run_on(&lab, hosts, &format!("{args} --repeat 1 --out run")).exits(0);
    lab.records().pop().unwrap()
}

fn of_generators(record: &Value, name: &str) -> Vec<f64> {
    let generators = list(&record["processes"]).iter().filter(|own| own["role"] == "client");
    generators.map(|own| own["metrics"][name].as_f64().unwrap()).collect()
}

fn total(record: &Value, name: &str) -> f64 {
    of_generators(record, name).iter().sum()
}

fn assert_adds_up(record: &Value) {
    for name in ["offered", "ok", "rejected", "failed", "timed_out"] {
        assert_eq!(record["metrics"][name], total(record, name), "{name}");
    }
    let latency = histogram::decode(record["histograms"]["latency"].as_str().unwrap()).unwrap();
    assert_eq!(record["metrics"]["ok"], latency.len());
    let slowest = of_generators(record, "latency_max_ns").into_iter().fold(0.0, f64::max);
    assert_eq!(record["metrics"]["latency_max_ns"], slowest);
    assert!(record["metrics"]["window_skew_ns"].as_f64() > Some(0.0));
}

#[test]
fn generators_share_a_rate_and_connections_exactly() {
    for shape in ["--protocol tcp", "--protocol udp", "--requests-per-connection 9"] {
        let record = trial(
            THREE,
            &format!("echo {shape} --connections 5 --rate 1005 --duration 200ms --warmup 50ms"),
        );
        assert_adds_up(&record);
        assert_eq!(of_generators(&record, "offered"), [101.0, 100.0]);
        assert_eq!(
            (&record["metrics"]["ok"], &record["effective"]["rate"]),
            (&json!(201), &json!(1005))
        );
        assert_close(&record["metrics"]["ok_per_s"], 1005.0);
        assert_close(&record["metrics"]["client_cpu_per_op_ns"], total(&record, "cpu_ns") / 201.0);
        assert_eq!(record["metrics"]["cpu_ns"], record["processes"][0]["metrics"]["cpu_ns"]);
        if shape == "--protocol tcp" {
            assert_eq!(record["metrics"]["connections_opened"], 5);
            assert_eq!(record["processes"][0]["cores"][0]["connections"], 5);
        }
    }
}

#[test]
fn a_count_is_shared_and_the_server_agrees() {
    let record = trial(
        THREE,
        "serialize --mode round-trip --batch-size 2 --connections 2 --batches 301 --rate 1000",
    );
    assert_adds_up(&record);
    assert_eq!(of_generators(&record, "batches"), [151.0, 150.0]);
    let figure = |name: &str| record["metrics"][name].as_f64().unwrap();
    assert_close(&record["metrics"]["batches_per_s"], 301.0 * 1e9 / figure("elapsed_ns"));
    let encode = of_generators(&record, "encode_ns");
    assert_close(&record["metrics"]["encode_ns"], (151.0 * encode[0] + 150.0 * encode[1]) / 301.0);
    for name in ["latency_mean_ns", "latency_std_ns", "encoded_bytes", "codec_ns"] {
        assert!(figure(name) > 0.0, "{name}");
    }
    assert!(record["metrics"]["allocations_per_batch"].is_number());
    // It misses only what came before its own window opened, at one request a millisecond.
    let served = record["processes"][0]["cores"][0]["operations"].as_f64().unwrap();
    assert!((300.0 - figure("window_skew_ns") / 1e6..=301.0).contains(&served), "{served}");
}

#[test]
fn refusals_of_all_generators_merge() {
    let record = trial(
        THREE,
        "admission --max-ongoing-requests 1 --max-queued-requests 1 --service-time 10ms --rate 500 --duration 400ms --warmup 50ms",
    );
    assert_adds_up(&record);
    let refused = total(&record, "rejected");
    assert!(refused > 100.0);
    assert_close(&record["metrics"]["status_resource_exhausted"], refused);
    assert_close(&record["metrics"]["rejected_share"], refused / 200.0);
    let refusals = histogram::decode(record["histograms"]["rejected_latency"].as_str().unwrap());
    assert_close(&refusals.unwrap().len().into(), refused);
}

#[test]
fn a_calibration_may_have_fewer_connections_than_generators() {
    let lab = Lab::new();
    let args = "admission --max-ongoing-requests 1 --service-time 200ms --request-timeout 2s --rate 50% --duration 2s --warmup 0 --repeat 1 --out run";
    run_on(&lab, &format!("{THREE},d=127.0.0.5"), args).exits(0);
    let records = lab.records();
    assert_eq!(records[0]["params"]["connections"], 2);
    assert_eq!(of_generators(&records[0], "offered").last(), Some(&0.0));
    assert_close(&records[0]["metrics"]["offered"], total(&records[0], "offered"));
}

#[test]
fn routes_keeps_its_servers_times() {
    let record = trial(THREE, "routes --endpoints 8 --rate 200 --duration 300ms --warmup 50ms");
    assert_adds_up(&record);
    for name in ["updates", "updates_per_s", "update_ack_p50_ns"] {
        assert_eq!(record["metrics"][name], record["processes"][0]["metrics"][name]);
    }
    assert!(record["metrics"]["updates"].is_number());
}

#[test]
fn all_hosts_load_a_target_and_say_when_datagrams_are_cut_up() {
    let lab = Lab::new();
    let server = lab.start(lab.command("serve echo --protocol udp --listen [::1]:0"));
    let Some(target) = server.address() else { return skip("there is no IPv6") };
    // Loopback's MTU of 65,536 has room for 65,488 bytes behind IPv6's and UDP's headers.
    for (size, is_cut) in [(65_488, false), (65_489, true)] {
        let load = "--protocol udp --connections 2 --rate 100 --duration 100ms --warmup 0";
        let record = trial(TWO, &format!("echo --target {target} --payload-size {size} {load}"));
        assert_adds_up(&record);
        assert_eq!(of_generators(&record, "offered"), [5.0, 5.0]);
        let warning = "--payload-size 65488 or less, or raise the MTU (on a, b)";
        assert_eq!(record["warnings"].to_string().contains(warning), is_cut);
    }
}

#[test]
fn what_cannot_be_shared_is_refused_before_any_trial() {
    for (args, words) in [
        ("echo --connections 1", "--connections 1 is a total, and too few for 2 load generators"),
        ("serialize --mode round-trip --connections 2 --batches 1", "--batches 1 is a total"),
        ("admission --scenario backpressure", "give two --hosts"),
    ] {
        let lab = Lab::new();
        run_on(&lab, THREE, args).exits(2).says(words);
        assert!(lab.is_empty());
    }
    assert_eq!(trial(TWO, "admission --scenario backpressure")["metrics"]["rejected"], 9);
}

#[test]
fn each_side_has_all_the_cpus_of_its_host() {
    let record =
        trial(TWO, "echo --cores all --client-cores all --rate 100 --duration 50ms --warmup 0");
    assert_eq!(record["effective"]["cores"], record["effective"]["client_cores"]);
    let threads = list(&record["effective"]["threads"]);
    assert!(
        threads.iter().all(|own| own["host"] == if own["role"] == "server" { "a" } else { "b" })
    );
}

#[test]
fn results_show_each_hosts_share_and_compare_names_the_hosts() {
    const LOAD: &str = "echo --rate 1000 --duration 100ms --warmup 20ms --repeat 2";
    let lab = Lab::new();
    let hosts = "a=127.0.0.2,<i>|b=127.0.0.3,c=127.0.0.4";
    let ran = run_on(&lab, hosts, &format!("{LOAD} --out three")).exits(0);
    ran.prints("<i>|b client 50 50.0% 100 ms")
        .prints("windows apart")
        .prints("3 hosts (a, <i>|b, c)");
    lab.run("report three --format markdown --html page.html")
        .exits(0)
        .prints(r"| &lt;i&gt;\|b | client | 50 |");
    let page = lab.read("page.html");
    assert!(page.contains("a, &lt;i&gt;|b, c") && !page.contains("<i>"));
    let report = lab.run("report three --format json").json();
    let shares = list(&report["points"][0]["hosts"])
        .iter()
        .map(|own| json!([own["host"], own["work_share"]]));
    // The server comes first. On a busy machine it may have served nothing within its window.
    assert_eq!(shares.skip(1).collect::<Value>(), json!([["<i>|b", 0.5], ["c", 0.5]]));

    let local = lab.run(&format!("run {LOAD} --oversubscribe --out one")).exits(0).stdout;
    assert!(!local.contains("Hosts") && !local.contains("windows apart"), "{local}");
    let compared = lab.run("compare one three --ignore oversubscribe --format json").json();
    let differences = list(&compared["differences"])
        .iter()
        .map(|own| json!([own["name"], own["base"], own["other"]]));
    assert_eq!(
        differences.collect::<Value>(),
        json!([["number of hosts", "1", "3"], ["hosts", null, "a, <i>|b, c"]])
    );
    // One generator of two doesn't stand for both.
    assert!(list(&compared["resource_usage"]).iter().all(|own| own["process"] == "server"));
}
