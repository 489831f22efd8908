//! Runs that are stored packed, as the reference results are.

use std::fs;

use crate::support::{Lab, finish};

#[test]
fn a_packed_run_reads_the_same_and_is_not_continued() {
    let lab = Lab::with_stored_run();
    let report = || lab.run("report run --format json --html page.html").exits(0).stdout;
    let (plain, page) = (report(), lab.read("page.html"));
    finish(&mut lab.program("gzip", "run/trials.jsonl")).exits(0);
    assert_eq!((report(), lab.read("page.html")), (plain, page));
    lab.run("run --resume run").exits(2).says("gunzip");

    let packed = fs::read(lab.path("run/trials.jsonl.gz")).unwrap();
    lab.write("run/trials.jsonl.gz", &packed[..packed.len() / 2]);
    lab.run("report run").exits(2).says("could not read run/trials.jsonl.gz");
}
