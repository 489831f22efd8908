//! `--html`, `--plots` and `--hlog`. `make interop` puts the same files before other programs.

use ringlab_engine::histogram;
use serde_json::json;

use crate::support::{Lab, list, skip};

const BLUE: &str = "#0072B2";
const ORANGE: &str = "#E69F00";

#[test]
fn the_page_has_every_part_and_needs_no_other_file() {
    let lab = Lab::with_stored_run();
    lab.run("report run --html new/page.html").exits(0).prints("receives/s");
    let page = lab.read("new/page.html");
    let topics = ["Throughput", "Scaling", "Latency by percentile", "Cost per operation"];
    for heading in topics.into_iter().chain(["Throughput over time", "Machine", "Repeat this run"])
    {
        assert!(page.contains(&format!("<h2>{heading}</h2>")), "{heading}");
    }
    assert!(page.contains("io_uring is undecided at 2 of 2 points"));
    assert!(page.contains("--duration 10ms --warmup 50ms --seed 1 -q</pre>"));
    assert!(["src=", "href=", "url(", "<script"].iter().all(|link| !page.contains(link)));
}

#[test]
fn every_trial_is_a_dot_and_backends_keep_their_colours() {
    let lab = Lab::with_stored_run();
    lab.run("report run --plots plots").exits(0);
    let chart = lab.read("plots/exchange-receives-per-s-by-cores.svg");
    let dots = |colour| {
        chart.lines().filter(|own| own.starts_with("<circle") && own.contains(colour)).count()
    };
    assert_eq!([BLUE, ORANGE].map(dots), [12, 12]);
    lab.run("run exchange --receives 500 --backend epoll --out alone").exits(0);
    lab.run("report alone --plots alone/plots").exits(0);
    for name in lab.names_in("alone/plots") {
        let chart = lab.read(&format!("alone/plots/{name}"));
        assert!(chart.contains(ORANGE) && !chart.contains(BLUE), "{name}");
    }
}

#[test]
fn dev_shm_is_a_folder_like_any_other_and_a_descriptor_is_written_to() {
    let lab = Lab::with_stored_run();
    lab.run_after("exec >printed", "report run --format csv --html /dev/fd/1").exits(0);
    assert!(lab.read("printed").contains("</html>"));

    let Ok(memory) = tempfile::tempdir_in("/dev/shm") else { return skip("there is no /dev/shm") };
    let new = memory.path().display();
    lab.run(&format!("report run --plots {new}/a --html {new}/b/page.html --hlog {new}/c"))
        .exits(0);
    lab.run(&format!("compare run run --out {new}/d")).exits(0);
    for folder in ["a", "b", "c", "d/performance_metrics"] {
        assert!(memory.path().join(folder).read_dir().unwrap().next().is_some(), "{folder}");
    }
}

#[test]
fn a_sweep_of_rates_shows_latency_against_load() {
    let lab = Lab::new();
    // Rates that are given, since a busy machine may measure no capacity to take shares of.
    let echo = "run echo --backend epoll --duration 200ms --warmup 0 --oversubscribe --repeat 1";
    lab.run(&format!("{echo} --rate 100,200 --out run")).exits(0);
    lab.run("report run --plots plots").exits(0);
    assert_eq!(lab.read("plots/echo-p99-latency-against-load.svg").matches("<circle").count(), 2);
}

#[test]
fn users_text_stays_text() {
    let lab = Lab::with_stored_run();
    let name = "</text></svg><script>&\u{1b}\u{ffff}";
    let mut manifest = lab.manifest();
    manifest["name"] = json!(name);
    manifest["command"][3] = json!(name);
    manifest["machine"]["hostname"] = json!(name);
    manifest["experiments"][0]["metrics"][0]["label"] = json!(name);
    lab.write("run/run.json", manifest.to_string());
    lab.edit_records(|record| record["warnings"] = json!([name]));
    for command in ["report run", "compare run run"] {
        lab.run(&format!("{command} --html page.html")).exits(0);
        let page = lab.read("page.html");
        assert!(page.contains("&lt;script&gt;&amp;") && !page.contains("<script"));
        assert!(!page.contains(['\u{1b}', '\u{ffff}']));
    }
}

#[test]
fn a_run_without_figures_still_gets_its_page() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        (record["status"], record["cause"]) = (json!("failed"), json!("no luck"));
    });
    lab.run("report run --html page.html --plots plots").exits(0).says("there is no chart");
    assert!(lab.read("page.html").contains("failed in 24 of 24 trials: no luck"));
    lab.run("report run --hlog logs").exits(1).says("no good trial has latencies");
}

#[test]
fn a_log_has_every_interval_of_its_trial() {
    let lab = Lab::new();
    // An open loop files each latency under when it was due, however busy the machine is.
    let load = "--rate 100 --duration 450ms --warmup 0 --oversubscribe";
    lab.run(&format!("run echo --backend epoll {load} --out run")).exits(0);
    lab.edit_records(|record| record["intervals"][1]["latency"] = json!(null));
    lab.run("report run --hlog logs").exits(0);
    let (log, record) = (lab.read("logs/echo.round-0.hlog"), lab.records().remove(0));
    let lines: Vec<Vec<&str>> = log.lines().skip(4).map(|line| line.split(',').collect()).collect();
    assert_eq!((lines.len(), &lines[4][..2]), (5, &["0.400000", "0.050000"][..]));
    for (index, (line, interval)) in lines.iter().zip(list(&record["intervals"])).enumerate() {
        let expected = if index == 1 { json!(0) } else { interval["count"].clone() };
        assert_eq!(histogram::decode(line[3]).unwrap().len(), expected);
    }
}
