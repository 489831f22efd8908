//! A run to a precision, across hosts.

use super::{TWO, lab_with, launches, run};

#[test]
fn a_pilot_and_its_rounds_use_one_node_on_each_host() {
    let lab = lab_with("");
    let args = "run echo --backend epoll --rate 10k --connections 4 --precision 0.001% --budget 3s";
    let results = run(&lab, &format!("{args} {TWO} --out run --format json")).json();
    assert_eq!(launches(&lab), ["a", "b"]);
    let point = &results["points"][0];
    assert!(point["effective"]["duration"].is_string(), "{point}");
    assert!(point["hosts"][0]["cpu_per_op_ns"].is_number(), "{point}");
    assert_eq!(lab.records()[0]["calibration"]["kind"], "pilot");
}
