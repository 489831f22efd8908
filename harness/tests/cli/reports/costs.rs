//! With `--target` the costs are the generator's, and every output says so.

use serde_json::{Value, json};

use crate::support::{Lab, list};

const LOAD: &str = "--rate 100 --connections 1 --duration 100ms --warmup 0 --repeat 3";
const CPU: &str = "--metrics cpu_per_op_ns";

/// Runs each of `runs`, in which `TARGET` stands for a server's address.
fn lab_with(file: &str, runs: &[&str]) -> Lab {
    let (home, lab) = (Lab::new(), Lab::new());
    let server = home.start(home.command("serve echo --backend epoll --listen 127.0.0.1:0"));
    let target = server.address().unwrap().to_string();
    lab.write("study.toml", file.replace("TARGET", &target));
    for run in runs {
        lab.run(&format!("run {} {LOAD}", run.replace("TARGET", &target))).exits(0);
    }
    lab
}

/// Figures without noise or failures, so that only the owner of a cost can stand in a verdict's way.
fn set_figures(lab: &Lab, cpu: impl Fn(&Value) -> f64) {
    lab.edit_records(|record| {
        let figures = json!({"ok_per_s": 100, "failure_share": 0, "cpu_per_op_ns": cpu(record), "idle_share": 0.5});
        record["metrics"] = figures;
    });
}

fn of_cpu(result: &Value) -> &Value {
    list(&result["comparisons"]).iter().find(|own| own["metric"] == "cpu_per_op_ns").unwrap()
}

#[test]
fn every_output_says_that_a_cost_is_the_generators() {
    let lab = lab_with("", &["echo --target TARGET --out run"]);
    set_figures(&lab, |_| 5000.0);
    let note = "With --target, costs are the load generator's";
    for flags in ["", CPU, "--format markdown"] {
        lab.run(&format!("report run {flags}")).exits(0).prints("generator CPU/op").prints(note);
    }
    let all = lab.run("report run --metrics all --html page.html --plots plots").exits(0);
    all.prints("generator peak memory").prints("generator idle").prints("generator host CPU/op");
    assert!(lab.read("page.html").contains(note));
    assert!(lab.read("plots/echo-cpu-per-op.svg").contains("generator CPU/op"));
    assert_eq!(lab.run("report run --format json").json()["points"][0]["costs_of"], "generator");
    let csv = lab.run("report run --format csv").exits(0).stdout;
    assert!(
        csv.contains(",notes,costs_of,conclusion\n") && csv.ends_with(",generator,\n"),
        "{csv}"
    );

    let gate = "compare run run --fail-on-regression cpu_per_op_ns=5%";
    let caveat = "cpu_per_op_ns is the load generator's, and says nothing of the server";
    lab.run(gate).exits(0).prints("generator CPU/op").prints(caveat).says(caveat);
    let result = lab.run(&format!("{gate} --format json")).json();
    assert!(result["gate"]["notes"][0].as_str().unwrap().contains(caveat));
    assert_eq!(result["points"][0]["other"]["costs_of"], "generator");
}

#[test]
fn a_generators_cost_gets_no_verdict_against_a_servers() {
    let variants = "[[variant]]\nname = 'own'\nbackend = 'epoll'\noversubscribe = true\n\
                    [[variant]]\nname = 'other'\ntarget = 'TARGET'";
    let runs = [
        "study.toml --out run",
        "study.toml --variant own --out own",
        "study.toml --variant other --out other",
    ];
    let lab = lab_with(&format!("workload = 'echo'\n{variants}"), &runs);
    set_figures(&lab, |record| if record["variant"] == "own" { 8000.0 } else { 4000.0 });
    let result = lab.run(&format!("report run {CPU} --format json")).json();
    let withheld = json!([null, "generator_against_server"]);
    assert_eq!(json!([of_cpu(&result)["verdict"], of_cpu(&result)["withheld"]]), withheld);
    lab.run(&format!("report run {CPU}"))
        .exits(0)
        .prints("8.00 µs (server)")
        .prints("4.00 µs (generator)")
        .prints("not comparable");
    let of_rate = lab.run("report run --format json").json();
    assert_eq!(of_rate["comparisons"][0]["verdict"], "no_difference_shown");

    let unmatched = lab.run("compare own other").exits(1).stdout;
    let ignored =
        unmatched.split_whitespace().skip_while(|word| *word != "--ignore").nth(1).unwrap();
    let compare = format!("compare own other --ignore {ignored}");
    let result = lab.run(&format!("{compare} --format json")).json();
    assert_eq!(json!([of_cpu(&result)["verdict"], of_cpu(&result)["withheld"]]), withheld);
    lab.run(&format!("{compare} --fail-on-regression cpu_per_op_ns=500%"))
        .exits(3)
        .says("can't be judged");
}

#[test]
fn a_workloads_own_parameter_called_target_changes_no_heading() {
    let lab = Lab::with_stored_run();
    let mut manifest = lab.manifest();
    for point in manifest["experiments"][0]["points"].as_array_mut().unwrap() {
        point["params"]["target"] = json!(7);
    }
    lab.write("run/run.json", manifest.to_string());
    lab.edit_records(|record| record["params"]["target"] = json!(7));
    let table = lab.run("report run").exits(0).prints("CPU/op").stdout;
    assert!(!table.contains("generator"), "{table}");
}
