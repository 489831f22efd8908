//! Which build made a run, and which may resume it.

use serde_json::{Value, json};

use crate::support::{BRIEF, FIXTURE, Lab, finish};

const OWN: &str = if cfg!(debug_assertions) { "debug" } else { "release" };
const OTHER: &str = if cfg!(debug_assertions) { "release" } else { "debug" };

#[test]
fn a_debug_build_is_recorded_and_warned_of_but_fails_no_strict_run() {
    let lab = Lab::new();
    let run = lab.run(&format!("{BRIEF} --backend epoll")).exits(0);
    assert_eq!(lab.manifest()["profile"], OWN);
    assert_eq!(run.stderr.contains("warning: this is a debug build"), cfg!(debug_assertions));
    assert!(!lab.records()[0]["warnings"].to_string().contains("debug"));

    let lab = Lab::with_stored_run();
    lab.edit_records(|record| record["warnings"] = json!([]));
    let with_profile = |profile: &str| {
        let mut manifest = lab.manifest();
        manifest["profile"] = json!(profile);
        lab.write("run/run.json", manifest.to_string());
    };
    let against_fixture = || finish(lab.command("compare run").arg(FIXTURE)).exits(0);
    with_profile("release");
    against_fixture().prints("Nothing that ringlab records.");
    with_profile("quick");
    against_fixture().prints("ringlab profile: quick → none");
    with_profile("debug");
    against_fixture()
        .prints("ringlab profile: debug → none")
        .prints("run was made by a debug build");
    lab.run("report run --strict --html page.html").exits(0).prints("made by a debug build");
    assert!(lab.read("page.html").contains("<aside><ul><li>The run was made by a debug build"));
    assert_eq!(lab.run("report run --format json").json()["profile"], "debug");
}

#[test]
fn only_the_build_that_began_a_run_resumes_it() {
    let lab = Lab::new();
    lab.run(&format!("{BRIEF} --backend epoll")).exits(0);
    let manifest = lab.manifest();
    assert!(manifest["build_id"].is_string());
    let resume = |edit: &dyn Fn(&mut Value)| {
        let mut manifest = manifest.clone();
        edit(&mut manifest);
        lab.write("run/run.json", manifest.to_string());
        lab.write("run/trials.jsonl", "");
        lab.run("run --resume run")
    };
    resume(&|own| own["profile"] = json!(OTHER))
        .exits(2)
        .says(&format!("the build profile {OTHER}"));

    // A clean commit says what the sources were, unless the workload is a lab's own.
    let is_clean = manifest["commit"].as_str().is_some_and(|commit| !commit.ends_with("-dirty"));
    let rebuilt = resume(&|own| own["build_id"] = json!("0123"));
    assert_eq!(rebuilt.stderr.contains("the build ID 0123"), !is_clean);
    rebuilt.exits(if is_clean { 0 } else { 2 });
    resume(&|own| {
        own["build_id"] = json!("0123");
        own["experiments"][0]["workload"] = json!("timers");
    })
    .exits(2)
    .says("the build ID 0123");

    let older = |own: &mut Value| {
        own.as_object_mut().unwrap().retain(|name, _| name != "profile" && name != "build_id");
    };
    resume(&older).exits(0);
    assert_eq!(lab.statuses(), ["ok"]);
}
