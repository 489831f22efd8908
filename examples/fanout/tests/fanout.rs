//! The example's binary has sweeps, statistics and reports without a line of its own for them.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

fn fanout(folder: &TempDir, args: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fanout"));
    command.args(args.split(' ')).args(["--format", "json"]).current_dir(folder);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_sweep_is_run_reported_and_compared() {
    let folder = TempDir::new().unwrap();
    let sweep = "run fanout --backend epoll,tokio --subscribers 1,20 --duration 100ms --warmup 0";
    let [before, _] = ["before", "after"]
        .map(|name| fanout(&folder, &format!("{sweep} --size 1k --repeat 3 --out {name}")));

    let points = before["points"].as_array().unwrap();
    assert_eq!(points.len(), 4);
    for point in points {
        assert_eq!([&point["trials"]["ok"], &point["params"]["size"]], [3, 1024], "{point}");
        let figure = |name: &str| point["metrics"][name].as_f64().unwrap();
        let copies_each = figure("copies_per_s") / figure("messages_per_s");
        assert!((copies_each - point["params"]["subscribers"].as_f64().unwrap()).abs() < 1e-6);
        assert!(figure("latency_p50_ns") > 0.0 && figure("max_rss_bytes") > 0.0, "{point}");
    }

    let report = fanout(&folder, "report before --html before.html");
    assert_eq!(report["points"], before["points"]);
    assert!(fs::read_to_string(folder.path().join("before.html")).unwrap().contains("<svg"));

    for (results, pairs) in [(report, 2), (fanout(&folder, "compare before after"), 4)] {
        let comparisons = results["comparisons"].as_array().unwrap().iter();
        let of_headline: Vec<_> =
            comparisons.filter(|own| own["metric"] == "messages_per_s").collect();
        assert_eq!(of_headline.len(), pairs, "{results}");
        for found in of_headline {
            let [low, ratio, high] =
                ["low", "ratio", "high"].map(|key| found[key].as_f64().unwrap());
            assert!(0.0 < low && low <= ratio && ratio <= high, "{found}");
        }
    }
}

#[test]
fn help_and_the_manual_call_the_program_by_its_own_name() {
    for args in ["--help", "run --help", "run fanout --help", "compare --help", "man"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fanout"));
        let text =
            String::from_utf8(command.args(args.split(' ')).output().unwrap().stdout).unwrap();
        assert!(text.contains("fanout run") || text.contains("fanout compare"), "{args}: {text}");
        assert!(!text.contains("ringlab run") && !text.contains("ringlab compare"), "{text}");
    }
}
