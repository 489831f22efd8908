//! A lab's own crate, written against what `ringlab` promises and nothing else. It tests the
//! command line that `ringlab::main` gives it by running itself.

mod command_names;
mod faulty;
mod late_names;
mod pair;
mod promise;
mod promised_protocol;

use std::process::{Command, ExitCode};
use std::{env, fs};

use faulty::{Faulty, MISDECLARED};
use ringlab::Entry;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Set for the copies of this program that act as ringlab, perhaps to a place in [`MISDECLARED`].
const AS_RINGLAB: &str = "OWN_WORKLOAD_AS_RINGLAB";

fn main() -> ExitCode {
    if let Ok(place) = env::var(AS_RINGLAB) {
        let own = match place.parse::<usize>() {
            Ok(place) => vec![MISDECLARED[place].0],
            Err(_) => vec![
                Entry::of::<Faulty>(),
                Entry::of::<late_names::Early>(),
                Entry::of::<command_names::Shell>(),
                Entry::of_pair::<pair::Source>(),
                promised_protocol::ENTRY,
            ],
        };
        return ringlab::main(&[&own, ringlab::BUILT_IN].concat());
    }
    its_declarations_serve_flags_and_verdicts();
    its_own_fail_on_regression_holds();
    wrong_declarations_are_refused();
    each_fault_costs_only_its_trial();
    one_file_holds_two_workloads();
    late_names::its_parameters_keep_their_names();
    promised_protocol::its_parameters_keep_their_names();
    command_names::its_parameters_are_no_commands();
    a_pair_runs_on_one_host_or_two();
    println!("test own_workload ... ok");
    ExitCode::SUCCESS
}

/// Gives stdout and stderr.
fn ringlab(folder: &TempDir, place: &str, args: &str, status: i32) -> [String; 2] {
    let mut command = Command::new(env::current_exe().unwrap());
    let words = args.split(' ').map(|word| word.replace("LAUNCHER", "sh -c {command} {host}"));
    command.args(words).env(AS_RINGLAB, place).current_dir(folder);
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{args}: {}", texts[1]);
    texts
}

fn run(folder: &TempDir, args: &str, status: i32) -> Value {
    let window = if args.contains(".toml") { "" } else { " --duration 10ms" };
    let args = format!("run {args} --backend epoll --warmup 0 --format json{window}");
    serde_json::from_str(&ringlab(folder, "", &args, status)[0]).unwrap()
}

fn its_declarations_serve_flags_and_verdicts() {
    let results = run(&TempDir::new().unwrap(), "faulty --price 4,2 --repeat 3", 0);
    let found = &results["comparisons"][0];
    assert_eq!([&found["metric"], &found["verdict"]], ["cost_ns", "better"]);
    assert!((found["ratio"].as_f64().unwrap() - 0.5).abs() < 1e-9, "{found}");
}

fn its_own_fail_on_regression_holds() {
    let results = run(&TempDir::new().unwrap(), "faulty --fail-on-regression 7", 0);
    let own = &results["points"][0]["params"]["fail_on_regression"];
    assert_eq!(json!([own, results["gate"]]), json!([7, null]));
}

fn wrong_declarations_are_refused() {
    let folder = TempDir::new().unwrap();
    for (place, (_, cause)) in MISDECLARED.iter().enumerate() {
        let [_, error] = ringlab(&folder, &place.to_string(), "--help", 2);
        assert!(error.contains(cause), "{error}");
    }
    let [_, error] = ringlab(&folder, "", "run faulty --fault unsized --backend epoll", 2);
    assert!(error.contains("Limits::reads_per_turn is 0"), "{error}");
}

fn each_fault_costs_only_its_trial() {
    let args = "faulty --fault prints,panics,fails,unavailable --repeat 2";
    let results = run(&TempDir::new().unwrap(), args, 1);
    let expected = [
        ("ok", "", json!(1)),
        ("failed", "a bug in the workload", Value::Null),
        ("failed", "the books don't balance", Value::Null),
        ("skipped", "the device is missing", Value::Null),
    ];
    for (index, (status, cause, cost)) in expected.into_iter().enumerate() {
        let point = &results["points"][index];
        assert_eq!((&point["trials"][status], &point["metrics"]["cost_ns"]), (&json!(2), &cost));
        assert!(point["notes"].to_string().contains(cause), "{}", point["notes"]);
    }
}

fn one_file_holds_two_workloads() {
    let folder = TempDir::new().unwrap();
    let experiment = |name| format!("[[experiment]]\nname = '{name}'\nworkload = '{name}'\n");
    // A count, since a busy machine may receive nothing in a short window.
    let [faulty, exchange] = ["faulty", "exchange"].map(experiment);
    let study = format!("price = 7\n{faulty}duration = '10ms'\n{exchange}receives = 100\n");
    fs::write(folder.path().join("study.toml"), study).unwrap();
    let points = &run(&folder, "study.toml --participants 32", 0)["points"];
    let own = |index: usize| ["price", "participants"].map(|name| &points[index]["params"][name]);
    assert_eq!(json!([own(0), own(1)]), json!([[7, null], [null, 32]]));
}

fn a_pair_runs_on_one_host_or_two() {
    let folder = TempDir::new().unwrap();
    let hosts = "--launcher LAUNCHER --hosts a=127.0.0.2,b=127.0.0.3";
    for hosts in ["", hosts] {
        let results = run(&folder, format!("upload --oversubscribe {hosts}").trim_end(), 0);
        let metrics = &results["points"][0]["metrics"];
        let bytes = [&metrics["sent_bytes"], &metrics["received_bytes"]];
        assert_eq!(bytes, [pair::BYTES; 2], "{results}");
    }
    let args = format!("run upload --oversubscribe --backend epoll {hosts},c=127.0.0.4");
    let [_, error] = ringlab(&folder, "", &args, 2);
    assert!(error.contains("has one generator"), "{error}");
}
