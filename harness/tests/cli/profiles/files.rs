//! Profiles in a run's folder, and in a bucket.

use std::fs;

use serde_json::json;

use super::{EPOLL, FILE, URING, lab_where, lab_with, profiled_lab, profiles};
use crate::s3::{KEYS, Mock};
use crate::support::finish;

#[test]
fn they_travel_with_an_upload() {
    let (lab, mock) = (profiled_lab(), Mock::start());
    mock.run(&lab, &KEYS, "run --resume run --upload s3://lab/one").exits(0);
    let fetched = mock.run(&lab, &KEYS, "report s3://lab/one --format json").json();
    assert_eq!(fetched["profiles"][1]["difference"], profiles(&lab)[1]["difference"]);
    assert!(fetched["profiles"][1]["difference"].is_object());
}

#[test]
fn a_file_that_was_unpacked_is_read_once_it_is_packed_again() {
    let lab = profiled_lab();
    finish(&mut lab.program("gunzip", FILE)).exits(0);
    lab.run("report run").exits(2).says("run gzip on run/profiles.jsonl");
    finish(&mut lab.program("gzip", "run/profiles.jsonl")).exits(0);
    assert_eq!(profiles(&lab)[1]["trials"], 8);
}

#[test]
fn a_torn_record_is_left_out_and_other_damage_is_named() {
    let lab = profiled_lab();
    let mut bytes = fs::read(lab.path(FILE)).unwrap();
    for cut in [1, 30] {
        lab.write(FILE, &bytes[..bytes.len() - cut]);
        lab.run("report run").exits(0).says("is torn").prints("From 7 sampled trials");
    }
    bytes[0] = 0;
    lab.write(FILE, bytes);
    lab.run("report run").exits(2).says("profiles.jsonl.gz").says("delete it");
    for stacks in [json!([[1, [99], []]]), json!([[1, [], []]]), json!([[1, vec![0; 1025], []]])] {
        lab_where("stacks", &stacks).run("report run").exits(2).says("a stack has");
    }
    let stray = lab_with([EPOLL, URING], |record| record["point"] = json!(9));
    stray.run("report run").exits(2).says("matches no point");
}

#[test]
fn an_export_never_replaces_them() {
    profiled_lab().run(&format!("report run --html {FILE}")).exits(2).says("is a file of a run");
}
