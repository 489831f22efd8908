//! Variants that change the kernel's settings, each in a network namespace of its own.

use serde_json::{Value, json};

use crate::support::{BINARY, Finished, Lab, finish};

const CORK: &str = "net.ipv4.tcp_autocorking";

fn run_alone(lab: &Lab, flags: &str) -> Finished {
    let script = format!(
        "ip link set lo up && \"$0\" run exchange --backend epoll --receives 500 --out run \
         --repeat 2 {flags}"
    );
    finish(lab.program("unshare", "--net sh -c").args([&script, BINARY])).exits(0)
}

fn stored(lab: &Lab, variant: &str) -> Value {
    let record = lab.records().into_iter().find(|own| own["variant"] == variant).unwrap();
    record["processes"][0]["settings"].clone()
}

#[test]
fn the_report_has_what_a_set_up_really_changed() {
    let lab = Lab::new();
    let flags = format!(
        "--setup on= --setup 'off=sysctl {CORK}=0' --teardown 'off=sysctl {CORK}=1' \
         --setup 'small=ip link set lo mtu 1500' --teardown 'small=ip link set lo mtu 65536'"
    );
    let finished = run_alone(&lab, &flags).prints("mtu.lo 65536 65536 65536 1500");
    assert!(!finished.prints(&format!("{CORK} 1 1 0 1")).stderr.contains("is left at"));
    assert_eq!((stored(&lab, "on"), stored(&lab, "off")), (Value::Null, json!({CORK: "0"})));
    let report = lab.run("report run --format json").json();
    assert_eq!(report["experiments"][0]["settings"][1]["variants"]["off"], json!(["0"]));
}

#[test]
fn a_setting_that_no_teardown_restores_shows_in_the_other_variant_and_after_the_run() {
    let lab = Lab::new();
    let finished = run_alone(&lab, &format!("--setup on= --setup 'off=sysctl {CORK}=0'"));
    finished.says(&format!("{CORK} is left at 0, and was 1")).prints(&format!("{CORK} 1 0"));
    let gated = lab.run("report run --fail-on-regression 5%").exits(4);
    gated.prints("so another variant's set-up may still hold");
}

#[test]
fn settings_are_read_in_a_wrappers_namespace() {
    let lab = Lab::new();
    lab.write("enter", format!("ip link set lo up mtu 9000; sysctl -q {CORK}=0; exec \"$@\""));
    run_alone(&lab, "--wrapper here= --wrapper 'there=unshare --net sh enter'");
    let there = stored(&lab, "there");
    assert_eq!((&there[CORK], &there["mtu.lo"]), (&json!("0"), &json!("9000")));
}

#[test]
fn strace_and_a_new_process_namespace_can_wrap_a_trial() {
    let lab = Lab::new();
    let wrappers = "--wrapper 'a=strace -f -c -o calls' --wrapper 'b=unshare -Urpf --mount-proc'";
    run_alone(&lab, wrappers);
    assert!(lab.read("calls").contains("epoll"));
}
