//! Failures against speed, on a real run with known figures put in.

use serde_json::{Value, json};

use super::ECHO;
use crate::support::{Lab, list};

#[test]
fn a_point_with_more_failures_is_never_called_better() {
    let lab = Lab::new();
    let brief = "--rate 100 --connections 1 --duration 100ms --warmup 0";
    lab.run(&format!("{ECHO} --backend epoll,tokio --repeat 4 {brief}")).exits(0);
    // The second point is twice as good in everything. Each fails only in its first round.
    let with_failures = |of_base: f64, of_other: f64| {
        lab.edit_records(|record| {
            let is_base = record["params"]["backend"] == "epoll";
            let (gain, failures) = if is_base { (1.0, of_base) } else { (2.0, of_other) };
            let failures = if record["round"] == 0 { failures } else { 0.0 };
            record["metrics"] = json!({
                "ok_per_s": 100.0 * gain,
                "latency_p99_ns": 1e6 / gain,
                "cpu_per_op_ns": 1e3 / gain,
                "failure_share": failures,
            });
        });
        let report = lab.run("report run --format json").json();
        let verdict = |comparison: &Value| json!([comparison["verdict"], comparison["vetoed"]]);
        list(&report["comparisons"]).iter().map(verdict).collect::<Vec<_>>()
    };
    assert_eq!(with_failures(0.2, 0.2), vec![json!(["better", false]); 3]);
    assert_eq!(with_failures(0.0, 0.2), vec![json!(["no_difference_shown", true]); 3]);

    for flags in ["", "--format markdown", "--metrics latency_p99_ns"] {
        let report = lab.run(&format!("report run {flags}")).exits(0);
        let report = report.prints("5.0%").prints("more failures than its baseline");
        assert_eq!(report.stdout.matches("better").count(), 1, "{}", report.stdout);
    }
    assert!(!lab.run("report run --format csv").exits(0).stdout.contains("better"));

    let table = lab.run("report run").stdout;
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
    assert!(table.lines().any(|line| line.contains("p99") && line.contains("fail")), "{table}");
}
