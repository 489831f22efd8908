//! What flags and files say of precision, and the order of its rounds.

use serde_json::{Value, json};

use super::{EXACT, judged, trials};
use crate::support::{Lab, list};

#[test]
fn a_group_stops_at_its_precision_and_its_points_run_side_by_side() {
    let lab = Lab::new();
    let sweep =
        "--payload-size 64,128 --participants 2,4 --precision 50% --budget 10m --format json";
    let results = lab.run(&format!("{EXACT} {sweep}")).json();
    assert_eq!(
        judged(&results).iter().map(|own| &own["conclusion"]).collect::<Vec<_>>(),
        ["same"; 2]
    );
    assert_eq!(results["experiments"][0]["margin"], 1.0);
    let (trials, mut firsts) = (trials(&lab), [0; 2]);
    assert_eq!(trials.len(), 4 * 20);
    for pair in trials.chunks(2) {
        for same in ["/round", "/seed", "/params/participants"] {
            assert_eq!(pair[0].pointer(same), pair[1].pointer(same));
        }
        firsts[usize::from(pair[0]["params"]["payload_size"] == 64)] += 1;
    }
    assert_eq!(firsts, [20, 20]);
    assert_eq!(lab.manifest()["experiments"][0]["points"][0]["stop"]["cause"], "precision");
}

#[test]
fn a_point_that_is_skipped_or_has_no_ratio_takes_none_of_the_budget() {
    let lab = Lab::new();
    let args = EXACT.replace("--metrics receives", "--metrics sq_full");
    let results =
        lab.run(&format!("{args} --cores 1,1000 --participants-per-core 1 --precision 1% --budget 1h --format json")).json();
    assert_eq!(lab.statuses(), ["skipped", "ok", "ok", "ok", "ok", "ok", "ok"]);
    assert_eq!(results["missing_trials"], 0);
}

#[test]
fn a_file_has_a_precision_for_each_experiment_and_a_budget_for_the_run() {
    let lab = Lab::new();
    let file = "workload = 'exchange'\nbackend = 'epoll'\nbudget = '3m'\nmargin = '7%'\n\
                [[experiment]]\nname = 'a'\nprecision = '2 %'\nbudget = '1m'\n\
                [[experiment]]\nname = 'b'\nrepeat = 2\nduration = '1s'";
    lab.write("two.toml", file);
    let plan =
        |flags: &str| lab.run(&format!("run two.toml --dry-run --format json{flags}")).json();
    let of = |plan: &Value, key: &str| -> Value {
        list(&plan["experiments"]).iter().map(|own| own.pointer(key).cloned()).collect()
    };
    let own = plan("");
    assert_eq!(
        (&own["budget_ns"], &own["expected_ns"]),
        (&json!(180_000_000_000_u64), &Value::Null)
    );
    assert_eq!(of(&own, "/precision"), json!([0.02, null]));
    assert_eq!(of(&own, "/margin"), json!([0.07, 0.07]));
    assert_eq!(of(&own, "/points/0/params/duration"), json!(["auto", "1s"]));
    assert_eq!(of(&own, "/points/0/params/warmup"), json!(["auto", "500ms"]));
    let overridden = plan(" --precision 1% --budget 5m");
    assert_eq!(of(&overridden, "/precision"), json!([0.01, 0.01]));
    assert_eq!(of(&overridden, "/budget_ns"), json!([null, null]));
    lab.run("run exchange --cores 1 --backend epoll --participants 2,4 --precision 2% --dry-run")
        .exits(0)
        .prints("for 2m at most");
}

#[test]
fn mistakes_are_refused_before_any_trial() {
    let lab = Lab::new();
    lab.write("variant.toml", "workload = 'exchange'\n[[variant]]\nname = 'a'\nprecision = '1%'");
    lab.write("bare.toml", "workload = 'exchange'\nprecision = 0.02");
    for (args, cause) in [
        ("exchange --precision 2", "with its sign, such as 2%"),
        ("exchange --precision 1%,2%", "doesn't sweep"),
        ("exchange --margin -1%", "--margin"),
        ("exchange --budget 1m", "such as --precision 2%"),
        ("exchange --precision 2% --budget 60", "with its unit"),
        ("exchange --backend epoll --precision 2% --duration 2m", "give a longer --budget"),
        ("exchange --backend epoll --precision 2% --warmup 1s --budget 500ms", "too short"),
        ("echo --backend epoll --precision 2% --slo p99=1ms --budget 1s", "too short"),
        ("admission --scenario backpressure --precision 2%", "only pass or fail"),
        ("variant.toml", "it belongs to the experiment"),
        ("bare.toml", "precision: '0.02' is not a percentage"),
    ] {
        lab.run(&format!("run {args} --out run")).exits(2).says(cause);
        assert!(!lab.path("run").exists());
    }
}
