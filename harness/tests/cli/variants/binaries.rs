//! Other builds as the side under test. A script that edits what this build says stands in for one.

use std::fs;

use super::{BRIEF, run, script};
use crate::support::{BINARY, Lab, list};

/// `input` and `output` are `sed` programs for its messages. `sed` would outlast it without the FIFO.
fn build(lab: &Lab, name: &str, input: &str, output: &str) {
    let body = format!(
        "exec 3<&0; mkfifo in.$$; sed -u '{input}' <&3 > in.$$ &\n\
         '{BINARY}' \"$@\" < in.$$ | sed -u '{output}'"
    );
    script(lab, name, &body);
}

const OTHER_ID: &str = r#"s/"build_id":"/&feed/"#;

#[test]
fn each_build_is_recorded_and_what_differs_is_shown() {
    let lab = Lab::new();
    // A later build says more, and has a parameter that this one lacks.
    let unknown = r#"s/"participants",//; s/"participants":2,//"#;
    let later = format!(r#"{OTHER_ID}; s/"measured":{{/&"new":1,/; s/"version":/"new":[],&/"#);
    build(&lab, "later", unknown, &later);
    let binaries = format!("--binary main={BINARY} --binary change=later --repeat 1");
    let finished = run(&lab, &format!("{BRIEF} {binaries}")).exits(0);
    let manifest = lab.manifest();
    let id = manifest["build_id"].as_str().unwrap();
    let finished = finished.prints(&format!("later feed{id}")).prints("All binaries have version");
    assert_eq!(finished.stderr.contains("later is a debug build"), cfg!(debug_assertions));
    let [main, change] = list(&manifest["binaries"]) else { panic!("{manifest}") };
    assert_eq!(
        (&main["build_id"], &change["commit"]),
        (&manifest["build_id"], &manifest["commit"])
    );
    let sent = |variant: &str| {
        let record = lab.records().into_iter().find(|own| own["variant"] == variant).unwrap();
        record["effective"].clone()
    };
    assert_ne!(sent("main"), sent("change"));
}

#[test]
fn one_that_cannot_take_part_is_refused_by_name_before_any_trial() {
    let lab = Lab::new();
    build(&lab, "old", "s/identify/nonsense/", "");
    build(&lab, "future", "", r#"s/"protocol":/&9/"#);
    build(&lab, "other", "", r#"s/"exchange"/"timers"/"#);
    build(&lab, "poorer", "", r#"s/"participants",//; s/"in_flight",//"#);
    for (path, cause) in [
        ("/bin/true", "can't talk to this ringlab: when asked which build it is, it exited"),
        ("./old", "can't talk to this ringlab"),
        ("./future", "can't talk to this ringlab: it has the trial protocol 91"),
        ("./other", "lacks the workload exchange"),
        ("./poorer", "has no option --participants"),
    ] {
        let binaries = format!("--binary a= --binary b={path}");
        run(&lab, &format!("{BRIEF} {binaries}")).exits(2).says(&format!("{path} {cause}"));
    }
    assert!(!lab.path("run").exists());
    // What it lacks is then at its default.
    run(&lab, "run exchange --backend epoll --receives 500 --binary ./poorer").exits(0);
}

#[test]
fn one_that_hangs_is_refused_and_ended() {
    let lab = Lab::new();
    script(&lab, "hang", "sleep 600 & echo $! > child; wait");
    run(&lab, &format!("{BRIEF} --binary ./hang --dry-run")).exits(0);
    assert!(!lab.path("child").exists());
    run(&lab, &format!("{BRIEF} --binary ./hang")).exits(2).says("gave no answer in 10 s");
    assert!(!crate::support::is_alive(super::await_pid(&lab, "child")));
}

#[test]
fn trials_of_a_binary_that_has_changed_are_not_mixed() {
    let lab = Lab::new();
    build(&lab, "first", "", "");
    build(&lab, "second", "", OTHER_ID);
    std::os::unix::fs::symlink("first", lab.path("link")).unwrap();
    let flags = "--binary link --teardown 'ln -sf second link' --repeat 2";
    run(&lab, &format!("{BRIEF} {flags}")).exits(1).says("link began the run with the build ID");
    let resume = "run --resume run --allow-commands";
    run(&lab, resume).exits(2).says("can't be mixed");
    assert_eq!(lab.statuses(), ["ok"]);
    fs::copy(lab.path("first"), lab.path("second")).unwrap();
    run(&lab, resume).exits(0);
    assert_eq!(lab.statuses(), ["ok", "ok"]);
}

#[test]
fn a_file_names_its_binary_from_its_own_folder() {
    let lab = Lab::new();
    fs::create_dir(lab.path("study")).unwrap();
    std::os::unix::fs::symlink(BINARY, lab.path("study/base")).unwrap();
    lab.write("study/a.toml", "workload = 'exchange'\nreceives = 500\nbinary = 'base'");
    run(&lab, "run study/a.toml --backend epoll").exits(2).says("binary: study/base");
    run(&lab, "run study/a.toml --backend epoll --allow-commands").exits(0);
}
