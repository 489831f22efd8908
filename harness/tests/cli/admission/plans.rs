//! Which options go together, and how they may be spelled.

use super::ADMISSION;
use super::mock::{Mock, PLAIN};
use crate::support::Lab;

const TARGET: &str = "run admission --dry-run --target 127.0.0.1:1";

#[test]
fn an_option_without_an_effect_is_refused() {
    let (own, scenario) = (
        format!("{ADMISSION} --dry-run"),
        format!("{ADMISSION} --dry-run --scenario backpressure"),
    );
    for (base, flag, reason) in [
        (TARGET, "--max-ongoing-requests 2", "describes the server"),
        (TARGET, "--service-time 1ms", "describes the server"),
        (&own, "--method /a.B/C", "needs --target"),
        (&own, "--metadata a=b", "needs --target"),
        (&own, "--rejected-status 14", "needs --target"),
        (&own, "--settle 1s", "needs --target"),
        (&own, "--burst 3", "needs --scenario backpressure"),
        (&scenario, "--rate 100", "shapes a load"),
        (&scenario, "--duration 1s", "shapes a load"),
        (&scenario, "--warmup 1s", "shapes a load"),
        (&scenario, "--target 127.0.0.1:1", "can't serve --scenario backpressure"),
    ] {
        let name = flag.split(' ').next().unwrap();
        Lab::new().run(&format!("{base} {flag}")).exits(2).says(&format!("{name} {reason}"));
    }
}

#[test]
fn a_point_has_only_the_parameters_that_apply() {
    let names = |args: &str| Lab::new().run(&format!("{args} --format json")).json().to_string();
    let (target, own) = (names(TARGET), names(&format!("{ADMISSION} --backend epoll --dry-run")));
    assert!(target.contains("\"method\":") && !target.contains("\"queue_policy\":"));
    assert!(
        own.contains("\"queue_policy\":")
            && !own.contains("\"method\":")
            && !own.contains("\"burst\":")
    );
}

#[test]
fn a_bad_call_is_refused_with_its_cause() {
    for (flags, cause) in [
        ("--method Check", "write /package.Service/Method"),
        ("--request-body absent.bin", "could not read absent.bin"),
        ("--request-body .", "not a plain file"),
        ("--metadata a", "write KEY=VALUE"),
        ("--metadata grpc-timeout=1S", "is reserved"),
        ("--metadata id-bin=!", "not base64"),
        ("--secret-metadata a=RINGLAB_TEST_UNSET", "$RINGLAB_TEST_UNSET holds no text"),
        ("--rejected-status 0", "from 1 to 16"),
    ] {
        Lab::new().run(&format!("{TARGET} {flags}")).exits(2).says(cause);
    }
}

#[test]
fn a_target_has_one_spelling_whatever_its_prefix() {
    let plan = |target: &str| {
        Lab::new().run(&format!("run admission --dry-run --format json --target {target}"))
    };
    for prefix in ["grpc://", "http://", "tcp://", "dns:///", "ipv4:"] {
        let plan = plan(&format!("{prefix}127.0.0.1:1")).json();
        assert_eq!(plan["experiments"][0]["points"][0]["params"]["target"], "127.0.0.1:1");
    }
    plan("udp://127.0.0.1:1").exits(2).says("doesn't speak udp://");
    plan("grpcs://127.0.0.1:1").exits(0);
}

#[test]
fn a_call_as_ghz_names_it_carries_all_the_metadata_that_is_allowed() {
    for size in [16_000, (64 << 10) - 33] {
        let (lab, mock, value) = (Lab::new(), Mock::start(PLAIN), "~".repeat(size));
        let load = "--rate 20 --connections 1 --warmup 0 --duration 200ms --request-timeout 50s";
        let call = format!("--target {} --method shop.Cart.Get --metadata k:{value}", mock.address);
        lab.run(&format!("run admission --out run {load} {call}")).exits(0);
        crate::echo::assert_all_ok(&lab.records()[0]);
        let call = &mock.log.lock().unwrap().calls[0];
        assert_eq!(call.uri().path(), "/shop.Cart/Get");
        assert!(call.headers()["k"] == value);
    }
}
