//! How flags and files become variants, and when their commands may run.

use serde_json::{Value, json};

use super::{BRIEF, run};
use crate::support::{Lab, list};

const FILE: &str = r#"
workload = "exchange"
backend = "epoll"
receives = 500
repeat = 1
setup = "touch ran"

[[variant]]
name = "as it is"
setup = ""

[[variant]]
name = "tuned"
"#;

/// The experiment that a dry run plans.
fn plan(lab: &Lab, args: &str) -> Value {
    run(lab, &format!("run {args} --dry-run --format json")).json()["experiments"][0].take()
}

/// Each point's variant, and its value for `param`.
fn column(experiment: &Value, param: &str) -> Value {
    let pair = |point: &Value| json!([point["variant"], point["params"][param]]);
    list(&experiment["points"]).iter().map(pair).collect()
}

#[test]
fn names_make_variants_in_the_order_first_named() {
    let flags = "--setup 'b=echo 1,2' --wrapper a= --setup 'c = env A=b true' --wrapper b=nice";
    let experiment = plan(&Lab::new(), &format!("exchange --backend epoll,tokio {flags}"));
    let points = column(&experiment, "setup");
    let expected = [json!(["b", "echo 1,2"]), json!(["a", null]), json!(["c", "env A=b true"])];
    assert_eq!(list(&points).iter().step_by(2).cloned().collect::<Vec<_>>(), expected);
    assert_eq!(experiment["compare_by"], "variant");
}

#[test]
fn a_command_without_a_name_holds_for_every_point() {
    let experiment = plan(&Lab::new(), "exchange --wrapper 'env A=b' --setup a= --setup b=true");
    assert_eq!(column(&experiment, "wrapper"), json!([["a", "env A=b"], ["b", "env A=b"]]));
}

#[test]
fn backends_stand_beside_outside_servers() {
    let lab = Lab::new();
    let backends = |flags: &str| {
        let experiment = plan(&lab, &format!("echo --oversubscribe {flags}"));
        assert_eq!(experiment["swept"], json!(["variant"]));
        column(&experiment, "backend")
    };
    assert_eq!(
        backends("--backend epoll,uring --server 'x=cat {port}'"),
        json!([["epoll", "epoll"], ["io_uring", "io_uring"], ["x", null]])
    );
    assert_eq!(
        backends("--server 'x=cat {port}' --backend epoll"),
        json!([["x", null], ["epoll", "epoll"]])
    );
    assert_eq!(
        backends("--server own= --server 'x=cat {port}' --backend epoll"),
        json!([["own", "epoll"], ["x", null]])
    );
}

#[test]
fn flags_add_to_the_variants_of_a_file() {
    let lab = Lab::new();
    lab.write("a.toml", FILE);
    let experiment = plan(&lab, "a.toml --wrapper 'as it is=nice' --wrapper new=env");
    let expected = json!([["as it is", "nice"], ["tuned", null], ["new", "env"]]);
    assert_eq!(column(&experiment, "wrapper"), expected);
    let expected = json!([["as it is", null], ["tuned", "touch ran"], ["new", "touch ran"]]);
    assert_eq!(column(&experiment, "setup"), expected);
    run(&lab, "run a.toml --setup 'as it is=true'").exits(2).says("is defined by its setup");
}

#[test]
fn a_slip_is_refused_with_its_remedy_before_any_trial() {
    let lab = Lab::new();
    lab.write("plain", "");
    for (flags, remedy) in [
        ("--setup a=true --setup a=false", "'a' is given twice"),
        ("--setup true --setup b=false", "as in 'mine=true'"),
        ("--setup =true", "has no name"),
        ("--setup on= --setup off=true --teardown of=true", "write 'off=…'"),
        ("--wrapper 'a=A=b nice'", "put env in front"),
        (r#"--setup "a=echo 'b""#, "a quote is not closed"),
        ("--teardown a=no-such-program", "there is no program 'no-such-program' on the PATH"),
        ("--wrapper a=./plain", "is not executable"),
        ("--binary a=~/ringlab", "no shell expands ~"),
        ("--binary a=.", "is a folder"),
    ] {
        run(&lab, &format!("{BRIEF} {flags}")).exits(2).says(remedy);
    }
    let many: Vec<_> = (0..20_000).map(|name| format!("--setup={name}=")).collect();
    run(&lab, &format!("{BRIEF} {}", many.join(" "))).exits(2).says("at most 1,000 variants");
    let elsewhere = "--hosts far --launcher 'env -C /' --setup a=./plain";
    run(&lab, &format!("{BRIEF} {elsewhere}")).exits(2).says("host far").says("there is no /plain");
    assert_eq!(lab.names_in("."), ["plain"]);
}

#[test]
fn shell_syntax_stays_text_and_is_pointed_out() {
    let lab = Lab::new();
    let finished = run(&lab, &format!("{BRIEF} --setup 'a=touch $HOME > b'")).exits(0);
    finished.says("no shell reads --setup").prints("sh -c 'touch $HOME > b'");
    assert_eq!(lab.names_in("."), ["$HOME", ">", "b", "run"]);
}

#[test]
fn a_file_and_a_stored_run_need_leave() {
    let lab = Lab::new();
    lab.write("a.toml", FILE);
    run(&lab, "run a.toml").exits(2).says("line 6: setup: touch ran").says("--allow-commands");
    for format in ["table", "markdown", "csv", "json"] {
        let dry = format!("run a.toml --dry-run --format {format} --binary tuned=./a.toml");
        run(&lab, &dry).exits(0).prints("touch ran").says("needs --allow-commands");
    }
    lab.write("b.toml", format!("allow_commands = true\n{FILE}"));
    run(&lab, "run b.toml").exits(2).says("use --allow-commands");
    assert_eq!(lab.names_in("."), ["a.toml", "b.toml"]);
    run(&lab, "run a.toml --variant 'as it is' --out none").exits(0);

    run(&lab, "run a.toml --allow-commands --out run").exits(0);
    std::fs::remove_file(lab.path("ran")).unwrap();
    for command in ["report run", "compare run run", "run --resume run"] {
        run(&lab, command).exits(0);
    }
    lab.write("run/trials.jsonl", "");
    run(&lab, "report run").exits(0).says("--resume run --allow-commands");
    run(&lab, "run --resume run --dry-run").exits(0).prints("touch ran");
    run(&lab, "run --resume run").exits(2).says("tuned: setup: touch ran");
    assert!(!lab.path("ran").exists());
    run(&lab, "run --resume run --allow-commands").exits(0);
    assert!(lab.path("ran").exists());
}
