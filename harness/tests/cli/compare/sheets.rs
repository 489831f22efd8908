//! `--out`, which writes the files of Ludwig's benchmark summary.

use serde_json::{Value, json};

use super::{Draft, lab_of, steady};
use crate::support::{list, run_in_window};

fn named(run: Draft, name: &str) -> Draft {
    run.manifest(|manifest| manifest["name"] = json!(name))
}

#[test]
fn the_files_have_ludwigs_layout_also_when_the_gate_trips() {
    let base = named(Draft::new(200.0, 0.0), "old");
    let lab = lab_of([base, named(Draft::new(100.0, 0.0).metric("dropped", 4.0, 0.0), "new")]);
    lab.run("compare a b --out out --fail-on-regression 5%").exits(3);
    let point = "exchange-backend-epoll-cores-1";
    let added = "Interval Low Percentage,Interval High Percentage,Verdict";
    let performance = lab.read(&format!("out/performance_metrics/{point}/old-new.csv"));
    let lines: Vec<&str> = performance.split_terminator("\r\n").collect();
    let header = "Dataset Name,Output Feature Name,Metric Name,old,new,Diff,Diff Percentage";
    assert_eq!(lines[0], format!("{header},{added}"));
    assert!(lines[1..].is_sorted_by_key(|line| line.split(',').nth(2)));
    for row in ["receives_per_s,200,100,-100,-50,-50,-50,worse", "dropped,0,4,4,,,,worse"] {
        assert!(lines.contains(&format!("{point},exchange,{row}").as_str()), "{performance}");
    }
    let resources = lab.read(&format!("out/resource_usage_metrics/{point}/main-old-new.csv"));
    let header = format!("Code Block Tag,Metric Name,old,new,Diff,Diff Percentage,{added}\r\n");
    assert!(resources.starts_with(&header) && resources.contains("main,num_runs,6,6,0,0,,,\r\n"));
    assert!(resources.contains("main,max_rss_bytes,") && !performance.contains("max_rss_bytes"));
    for cell in resources.lines().skip(1).flat_map(|line| line.split(',').skip(2).take(6)) {
        assert!(cell.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)), "{cell}");
    }
}

#[test]
fn the_folders_are_there_when_nothing_matches() {
    let lab = lab_of([steady(1.0), steady(1.0).param("participants", &json!(8))]);
    lab.run("compare a b --out out --fail-on-regression 5%").exits(3);
    assert_eq!(lab.names_in("out"), ["performance_metrics", "resource_usage_metrics"]);
}

#[test]
fn any_name_stays_text_and_inside_the_folder() {
    let lab = lab_of([1.0, 2.0].map(|rate| named(steady(rate), "=../../x")));
    lab.run("compare a b --out out").exits(0);
    assert_eq!(lab.names_in("out/performance_metrics").len(), 4);
    let sheet = lab.read("out/performance_metrics/exchange-backend-epoll-cores-2/x-x.csv");
    assert!(sheet.contains(",'=../../x (base),'=../../x (experimental),"), "{sheet}");
}

#[test]
fn a_choice_of_metrics_that_would_change_nothing_is_refused() {
    let lab = lab_of([steady(1.0), steady(2.0)]);
    lab.run("compare a b --format csv --metrics all").exits(2).says("have every metric");
    lab.run("compare a b --format csv --metrics all --html page.html").exits(0);
}

#[test]
fn the_inputs_are_never_changed() {
    let lab = lab_of([steady(1.0), steady(2.0)]);
    let contents = || ["a/run.json", "b/trials.jsonl"].map(|name| lab.read(name));
    let before = contents();
    for flags in ["--out a", "--html b/trials.jsonl", "--plots a/../b/new", "--out q/../a/x"] {
        lab.run(&format!("compare a b {flags}")).exits(2).says("never changed");
    }
    lab.run("report a --html a/run.json").exits(2).says("stays as it is");
    lab.run("compare a b --out .").exits(0);
    assert_eq!(contents(), before);
    assert_eq!(["a", "b"].map(|run| lab.names_in(run).len()), [2, 2]);
}

#[test]
fn a_server_and_its_client_are_two_tags() {
    let (lab, _) =
        run_in_window("run echo --backend epoll --rate 50% --warmup 0 --oversubscribe --out a");
    lab.run("compare a a --out out")
        .exits(0)
        .prints("1 good trial against 1")
        .prints("of the client");
    let folder = "out/resource_usage_metrics/echo";
    assert_eq!(lab.names_in(folder), ["client-echo-echo.csv", "server-echo-echo.csv"]);
    let record: Value =
        serde_json::from_str(lab.read("a/trials.jsonl").lines().last().unwrap()).unwrap();
    for process in list(&record["processes"]) {
        let (role, memory) =
            (process["role"].as_str().unwrap(), &process["metrics"]["max_rss_bytes"]);
        let sheet = lab.read(&format!("{folder}/{role}-echo-echo.csv"));
        assert!(sheet.contains(&format!("{role},max_rss_bytes,{memory},{memory},0,")), "{sheet}");
    }
}
